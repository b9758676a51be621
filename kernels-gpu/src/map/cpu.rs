//! The CPU driver. It gathers a tile of items into one plain array for each lane, runs the map over the arrays in a
//! loop that vectorises, and scatters the results. Only that loop is compiled for each operator.

use core::ops::Range;

use super::formula::{Map, apply_all};
use super::operands::{Access, MAX_OUTPUTS, MapKernel, Operand};
use super::tiling::Chunk;
use super::value::{MAX_LANES, MAX_ROWS, Value, Values, Visitor};
use crate::kernel::vectorized;
use crate::math::half;

const TILE: usize = 64;

type Row = [u32; TILE];

#[repr(align(64))]
struct Rows([Row; MAX_ROWS]);

/// Running sums of a chunk, a column each, so that adding a tile vectorises.
type Sums = [[f32; TILE]; MAX_LANES];

/// The items `first..first + len` of a chunk.
struct Tile<'a> {
    chunk: &'a Chunk,
    first: usize,
    len: usize,
}

impl Tile<'_> {
    #[inline(always)]
    fn address(&self, operand: &Operand) -> *mut u8 {
        operand.locate(self.chunk, false).wrapping_add(self.first * operand.step as usize)
    }
}

/// # Safety
/// The operands must cover the tiling as their `access` says, and the chunks be in range and this task's.
#[inline(always)]
pub unsafe fn run<M: Map>(kernel: &MapKernel<M>, chunks: Range<usize>) {
    let mut inputs = Rows([[0; TILE]; MAX_ROWS]);
    let mut outputs = Rows([[0; TILE]; MAX_ROWS]);
    let mut sums = [[[0.0; TILE]; MAX_LANES]; MAX_OUTPUTS];
    // A copy, so that the compiler knows that the parameters stay fixed while the loop stores.
    let map = kernel.map;
    for number in chunks {
        let chunk = kernel.tiling.chunk(number as u32);
        for first in (0..chunk.len as usize).step_by(TILE) {
            let tile = Tile { chunk: &chunk, first, len: TILE.min(chunk.len as usize - first) };
            // SAFETY: the caller's contract, and the tile lies within the chunk.
            unsafe { M::In::visit(&mut Gather { operands: &kernel.inputs, tile: &tile, rows: &mut inputs }, 0, 0) };
            // In this form the compiler sees the bound, and leaves no scalar loop behind the vector one.
            apply_variant(map, &inputs, &mut outputs, tile.len.div_ceil(16).min(TILE / 16) * 16);
            // SAFETY: as above.
            unsafe {
                M::Out::visit(
                    &mut Scatter { operands: &kernel.outputs, tile: &tile, rows: &outputs, sums: &mut sums },
                    0,
                    0,
                )
            };
        }
    }
}

/// Gives each formula a loop of its own, in which the compiler knows the choice.
#[inline(always)]
fn apply_variant<M: Map>(map: M, inputs: &Rows, outputs: &mut Rows, items: usize) {
    macro_rules! loops {
        ($($variant:literal)*) => {{
            const { assert!(M::VARIANTS as usize <= [$($variant),*].len()) };
            $(if const { $variant < M::VARIANTS } && map.variant() == $variant {
                apply_all(&map.with_variant($variant), &inputs.0, &mut outputs.0, items);
            })*
        }};
    }
    loops!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

struct Gather<'a> {
    operands: &'a [Operand],
    tile: &'a Tile<'a>,
    rows: &'a mut Rows,
}

impl Visitor for Gather<'_> {
    #[inline(always)]
    unsafe fn visit<V: Value>(&mut self, operand: usize, lane: usize) {
        let operand = &self.operands[operand];
        // An input that is constant along the row is still in its rows from the chunk's first tile.
        if operand.access != Access::Absent && (operand.step != 0 || self.tile.first == 0) {
            let address = self.tile.address(operand);
            let len = self.tile.len;
            let rows = &mut self.rows.0[lane..];
            // SAFETY: the operand covers the tile.
            vectorized(
                #[inline(always)]
                move || unsafe { gather::<V>(operand, address, len, rows) },
            );
        }
    }
}

/// # Safety
/// `address` must be that of `len` items of the operand, of the type that its `access` says.
#[inline(always)]
unsafe fn gather<V: Value>(operand: &Operand, address: *mut u8, len: usize, rows: &mut [Row]) {
    let step = operand.step as usize;
    // SAFETY: the caller passes the address of `len` items, `step` apart, of the type that `access` says.
    unsafe {
        if V::SCALAR_BYTES == 1 {
            gather_as::<V, u8>(address, step, len, rows, u32::from);
        } else if operand.is_f16 {
            gather_as::<V, u16>(address, step, len, rows, |bits| half::from_f16(bits.into()).to_bits());
        } else if operand.access == Access::Half {
            gather_as::<V, u16>(address, step, len, rows, |bits| u32::from(bits) << 16);
        } else {
            gather_as::<V, u32>(address, step, len, rows, |word| word);
        }
    }
}

/// # Safety
/// `start` must be the address of `len` items of `S`, `step` bytes apart.
#[inline(always)]
unsafe fn gather_as<V: Value, S: Copy>(
    start: *mut u8,
    step: usize,
    len: usize,
    rows: &mut [Row],
    widen: impl Fn(S) -> u32,
) {
    let rows = &mut rows[..V::WIDTH];
    // SAFETY: as for `gather`.
    unsafe {
        if step == V::WIDTH * size_of::<S>() && len == TILE {
            deinterleave::<V, S>(core::slice::from_raw_parts(start.cast(), TILE * V::WIDTH), rows, widen);
        } else {
            for item in 0..len.min(TILE) {
                for lane in 0..V::WIDTH {
                    rows[lane][item] = widen(start.add(item * step).cast::<S>().add(lane).read());
                }
            }
        }
    }
}

/// Takes slices so that the compiler knows that they do not overlap.
#[inline(always)]
fn deinterleave<V: Value, S: Copy>(scalars: &[S], rows: &mut [Row], widen: impl Fn(S) -> u32) {
    for item in 0..TILE {
        for lane in 0..V::WIDTH {
            rows[lane][item] = widen(scalars[item * V::WIDTH + lane]);
        }
    }
}

struct Scatter<'a> {
    operands: &'a [Operand],
    tile: &'a Tile<'a>,
    rows: &'a Rows,
    sums: &'a mut [Sums; MAX_OUTPUTS],
}

impl Visitor for Scatter<'_> {
    #[inline(always)]
    unsafe fn visit<V: Value>(&mut self, index: usize, lane: usize) {
        let operand = &self.operands[index];
        let tile = self.tile;
        let rows = &self.rows.0[lane..];
        let sums = &mut self.sums[index];
        if operand.access != Access::Absent {
            // SAFETY: the operand covers the tile, which is this task's.
            vectorized(
                #[inline(always)]
                move || unsafe { scatter::<V>(operand, tile, rows, sums) },
            );
        }
    }
}

/// # Safety
/// The operand must cover the tile as its `access` says, and the tile be this task's.
#[inline(always)]
unsafe fn scatter<V: Value>(operand: &Operand, tile: &Tile, rows: &[Row], sums: &mut Sums) {
    // SAFETY: the caller passes a tile of the operand, whose type `access` says.
    unsafe {
        if V::SCALAR_BYTES == 1 {
            scatter_as::<V, u8>(operand, tile, rows, |slot, word| *slot = word as u8);
        } else if operand.access == Access::ChunkSum {
            add_to_sums::<V>(operand, tile, rows, sums);
        } else if operand.is_f16 {
            scatter_as::<V, u16>(operand, tile, rows, |slot, word| *slot = half::to_f16(f32::from_bits(word)));
        } else if operand.access == Access::Half {
            scatter_as::<V, u16>(operand, tile, rows, |slot, word| *slot = half::to_bf16(f32::from_bits(word)));
        } else if matches!(operand.access, Access::Add | Access::WideAdd) {
            scatter_as::<V, f32>(operand, tile, rows, |slot, word| *slot += f32::from_bits(word));
        } else {
            scatter_as::<V, u32>(operand, tile, rows, |slot, word| *slot = word);
        }
    }
}

/// # Safety
/// As for [`scatter`], with scalars of `S`.
#[inline(always)]
unsafe fn scatter_as<V: Value, S>(operand: &Operand, tile: &Tile, rows: &[Row], put: impl Fn(&mut S, u32)) {
    let start = tile.address(operand);
    let step = operand.step as usize;
    let rows = &rows[..V::WIDTH];
    // SAFETY: as for `scatter`.
    unsafe {
        if step == V::WIDTH * size_of::<S>() && tile.len == TILE {
            interleave::<V, S>(rows, core::slice::from_raw_parts_mut(start.cast(), TILE * V::WIDTH), put);
        } else {
            for item in 0..tile.len.min(TILE) {
                for lane in 0..V::WIDTH {
                    put(&mut *start.add(item * step).cast::<S>().add(lane), rows[lane][item]);
                }
            }
        }
    }
}

#[inline(always)]
fn interleave<V: Value, S>(rows: &[Row], scalars: &mut [S], put: impl Fn(&mut S, u32)) {
    for item in 0..TILE {
        for lane in 0..V::WIDTH {
            put(&mut scalars[item * V::WIDTH + lane], rows[lane][item]);
        }
    }
}

/// Adds a tile to the chunk's sums, and after its last tile stores and clears them.
///
/// # Safety
/// The operand must have a sum for each chunk, and the tile's chunk be this task's.
#[inline(always)]
unsafe fn add_to_sums<V: Value>(operand: &Operand, tile: &Tile, rows: &[Row], sums: &mut Sums) {
    for lane in 0..V::WIDTH {
        let row = rows[lane];
        let sums = &mut sums[lane];
        for item in 0..TILE {
            sums[item] += if item < tile.len { f32::from_bits(row[item]) } else { 0.0 };
        }
        if tile.first + tile.len == tile.chunk.len as usize {
            let total: f64 = core::mem::replace(sums, [0.0; TILE]).into_iter().map(f64::from).sum();
            // SAFETY: the chunk's slot is this task's.
            unsafe { operand.locate(tile.chunk, true).cast::<f32>().add(lane).write(total as f32) }
        }
    }
}
