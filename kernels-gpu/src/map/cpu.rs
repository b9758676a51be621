//! The CPU driver. It gathers a tile of items into one plain array for each lane, runs the map over the arrays in a
//! loop that vectorises, and scatters the results. Only that loop is compiled for each operator.

use core::ops::Range;

use super::value::{MAX_LANES, MAX_ROWS, Visitor};
use super::{Access, Chunk, MAX_OUTPUTS, Map, MapKernel, Operand, Value, Values};
use crate::kernel::vectorized;
use crate::math::float;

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

#[inline(always)]
pub unsafe fn run<M: Map>(kernel: &MapKernel<M>, chunks: Range<usize>) {
    let (mut inputs, mut outputs) = (Rows([[0; TILE]; MAX_ROWS]), Rows([[0; TILE]; MAX_ROWS]));
    let mut sums = [[[0.0; TILE]; MAX_LANES]; MAX_OUTPUTS];
    // A copy, so that the compiler knows that the parameters stay fixed while the loop stores.
    let map = kernel.map;
    for number in chunks {
        let chunk = kernel.tiling.chunk(number as u32);
        for first in (0..chunk.len as usize).step_by(TILE) {
            let tile = Tile { chunk: &chunk, first, len: TILE.min(chunk.len as usize - first) };
            M::In::visit(&mut Gather { operands: &kernel.inputs, tile: &tile, rows: &mut inputs }, 0, 0);
            // In this form the compiler sees the bound, and leaves no scalar loop behind the vector one.
            super::apply_all(&map, &inputs.0, &mut outputs.0, tile.len.div_ceil(16).min(TILE / 16) * 16);
            M::Out::visit(
                &mut Scatter { operands: &kernel.outputs, tile: &tile, rows: &outputs, sums: &mut sums },
                0,
                0,
            );
        }
    }
}

/// Only [`run`] builds the visitors, so its contract covers their accesses.
struct Gather<'a> {
    operands: &'a [Operand],
    tile: &'a Tile<'a>,
    rows: &'a mut Rows,
}

impl Visitor for Gather<'_> {
    #[inline(always)]
    fn visit<V: Value>(&mut self, operand: usize, lane: usize) {
        let operand = &self.operands[operand];
        // An input that is constant along the row is still in its rows from the chunk's first tile.
        if operand.access != Access::Absent && (operand.step != 0 || self.tile.first == 0) {
            let (address, len, rows) = (self.tile.address(operand), self.tile.len, &mut self.rows.0[lane..]);
            // SAFETY: the operand covers the tile.
            vectorized(
                #[inline(always)]
                move || unsafe { gather::<V>(operand, address, len, rows) },
            );
        }
    }
}

#[inline(always)]
unsafe fn gather<V: Value>(operand: &Operand, address: *mut u8, len: usize, rows: &mut [Row]) {
    let step = operand.step as usize;
    // SAFETY: the caller passes the address of `len` items, `step` apart, of the type that `access` says.
    unsafe {
        if V::SCALAR_BYTES == 1 {
            gather_as::<V, u8>(address, step, len, rows, u32::from);
        } else if operand.access == Access::Bf16 {
            gather_as::<V, u16>(address, step, len, rows, |half| u32::from(half) << 16);
        } else {
            gather_as::<V, u32>(address, step, len, rows, |word| word);
        }
    }
}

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
    fn visit<V: Value>(&mut self, index: usize, lane: usize) {
        let (operand, tile, rows, sums) =
            (&self.operands[index], self.tile, &self.rows.0[lane..], &mut self.sums[index]);
        if operand.access != Access::Absent {
            // SAFETY: the operand covers the tile, which is this task's.
            vectorized(
                #[inline(always)]
                move || unsafe { scatter::<V>(operand, tile, rows, sums) },
            );
        }
    }
}

#[inline(always)]
unsafe fn scatter<V: Value>(operand: &Operand, tile: &Tile, rows: &[Row], sums: &mut Sums) {
    // SAFETY: the caller passes a tile of the operand, whose type `access` says.
    unsafe {
        if V::SCALAR_BYTES == 1 {
            scatter_as::<V, u8>(operand, tile, rows, |slot, word| *slot = word as u8);
        } else if operand.access == Access::ChunkSum {
            add_to_sums::<V>(operand, tile, rows, sums);
        } else if operand.access == Access::Bf16 {
            scatter_as::<V, u16>(operand, tile, rows, |slot, word| *slot = float::to_bf16(f32::from_bits(word)));
        } else if matches!(operand.access, Access::Add | Access::WideAdd) {
            scatter_as::<V, f32>(operand, tile, rows, |slot, word| *slot += f32::from_bits(word));
        } else {
            scatter_as::<V, u32>(operand, tile, rows, |slot, word| *slot = word);
        }
    }
}

#[inline(always)]
unsafe fn scatter_as<V: Value, S>(operand: &Operand, tile: &Tile, rows: &[Row], put: impl Fn(&mut S, u32)) {
    let (start, step, rows) = (tile.address(operand), operand.step as usize, &rows[..V::WIDTH]);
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
#[inline(always)]
unsafe fn add_to_sums<V: Value>(operand: &Operand, tile: &Tile, rows: &[Row], sums: &mut Sums) {
    for lane in 0..V::WIDTH {
        let (row, sums) = (rows[lane], &mut sums[lane]);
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
