//! A matrix's gradient: the outer products of slopes and values, summed over the rows that a thread block has shared.

use super::block::{self, BLOCK_WORDS, Block, Sums, ZEROS};
use super::chain::Chain;
use super::gradients::{Gradients, SUMS_BIAS};
use super::seed::inverse;
use crate::gpu::form::{self, has_path};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::math::half;

pub const WARPS: usize = 4;
/// Two f16 ones.
const ONES: u32 = 0x3c00_3c00;

/// Through a shuffle, so that the assembler knows it to be the same in all lanes.
#[inline(always)]
pub fn own_warp() -> u32 {
    warp::shuffle(thread::thread_idx() / warp::SIZE, 0)
}

/// Slopes in their rows' `units`, in the `common` one.
#[inline(always)]
pub fn in_common_unit<const T: usize>(mut blocks: [Block; T], units: &[[f32; 2]; T], common: f32) -> [Block; T] {
    for slot in 0..4 * T {
        let factor = u32::from(half::to_f16(units[slot / 4][slot % 2] * inverse(common))) * 0x1_0001;
        blocks[slot / 4][slot % 4] = half::multiply_f16(blocks[slot / 4][slot % 4], factor);
    }
    blocks
}

/// Shared memory for `P` blocks of each of the `T` tiles of every warp.
#[derive(Clone, Copy)]
pub struct Shelf<const P: usize, const T: usize>(pub Shared<u32>);

impl<const P: usize, const T: usize> Shelf<P, T> {
    pub const BYTES: u32 = (WARPS * T * P) as u32 * BLOCK_WORDS * 4;

    /// # Safety
    /// `place` must be below `P`, and no other warp be reading.
    #[inline(always)]
    pub unsafe fn put(self, warp: u32, place: u32, blocks: [Block; T]) {
        let first = form::opaque(warp * (T * P) as u32 * BLOCK_WORDS) + warp::lane_id();
        for slot in 0..4 * T {
            let index = first + ((slot / 4 * P) as u32 + place) * BLOCK_WORDS + slot as u32 % 4 * warp::SIZE;
            // SAFETY: the word is this thread's.
            unsafe { self.0.write(index, blocks[slot / 4][slot % 4]) }
        }
    }

    /// Like [`Shelf::put`], in the order of words that a left operand needs once it is transposed.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn put_slopes(self, warp: u32, place: u32, blocks: [Block; T]) {
        // SAFETY: the caller's contract.
        unsafe { self.put(warp, place, blocks.map(|[a, b, c, d]| [a, c, b, d])) }
    }

    /// # Safety
    /// The whole warp must call it, for a block that was put before a barrier.
    #[inline(always)]
    unsafe fn transposed(self, tile: u32, place: u32) -> [u32; 4] {
        // SAFETY: the caller's contract.
        unsafe { self.0.read_transposed((tile * P as u32 + place) * BLOCK_WORDS) }
    }
}

/// A part of one layer's matrix, in blocks. Its slopes and values lie on their shelves from place 0 on.
#[derive(Clone, Copy)]
pub struct Panel {
    pub layer: u32,
    pub first_row: u32,
    pub rows: u32,
    pub first_column: u32,
    pub columns: u32,
}

/// A warp's `D` by `A` blocks of a panel. Those past its edges are unused.
pub struct Patch<const D: usize, const A: usize> {
    /// Its first row and column within the panel.
    corner: [u32; 2],
    weights: [[Sums; A]; D],
    /// Column `i` holds the bias's gradient for the rows of `weights[i]`.
    bias: Sums,
}

impl<const D: usize, const A: usize> Patch<D, A> {
    #[inline(always)]
    pub fn at(corner: [u32; 2]) -> Self {
        Self { corner, weights: [[ZEROS; A]; D], bias: ZEROS }
    }

    #[inline(always)]
    pub fn scale(&mut self, factor: f32) {
        let scaled = |sums: Sums| [sums[0].map(|sum| sum * factor), sums[1].map(|sum| sum * factor)];
        for slot in 0..D * A {
            self.weights[slot / A][slot % A] = scaled(self.weights[slot / A][slot % A]);
        }
        self.bias = scaled(self.bias);
    }

    /// It takes `STRIDE` tiles in each turn of its loop.
    ///
    /// # Safety
    /// The whole warp must call it, between barriers, with the panel's blocks on the shelves.
    #[inline(always)]
    pub unsafe fn add<const S: usize, const V: usize, const T: usize, const STRIDE: usize>(
        &mut self,
        panel: &Panel,
        slopes: Shelf<S, T>,
        values: Shelf<V, T>,
    ) {
        let [top, left] = self.corner;
        if top >= panel.rows || left >= panel.columns {
            return;
        }
        for turn in 0..form::opaque((WARPS * T / STRIDE) as u32) {
            for tile in 0..STRIDE as u32 {
                let tile = turn * STRIDE as u32 + tile;
                let mut columns = [[0; 4]; A];
                // SAFETY: places are clamped to those that were put. What is summed in their stead is never written.
                unsafe {
                    for across in 0..A {
                        columns[across] = values.transposed(tile, (left + across as u32).min(panel.columns - 1));
                    }
                    for down in 0..D {
                        let row = slopes.transposed(tile, (top + down as u32).min(panel.rows - 1));
                        for across in 0..A {
                            let sums = &mut self.weights[down][across];
                            *sums = block::multiply_add(row, columns[across], *sums);
                        }
                        if has_path(SUMS_BIAS) {
                            let selector = if block::own_row() == down as u32 { ONES } else { 0 };
                            self.bias = block::multiply_add(row, [selector, selector, 0, 0], self.bias);
                        }
                    }
                }
            }
        }
    }

    /// # Safety
    /// These blocks of the slab's partial sums must be this warp's.
    #[inline(always)]
    pub unsafe fn write(&self, pass: &Gradients, panel: &Panel, slab: u32, unit: f32) {
        let Gradients { chain: Chain { network, .. }, d_weights, d_bias, .. } = pass;
        let matrix = slab as usize * network.weights() + network.start(panel.layer) as usize;
        let biases = slab as usize * network.biases() + (panel.layer * network.width) as usize;
        for slot in 0..2 * D {
            let (down, half) = (slot / 2, slot % 2);
            let place = self.corner[0] + down as u32;
            let row = 16 * (panel.first_row + place) + block::true_column(block::own_row(), half);
            let is_used = row < network.units(panel.layer);
            for across in 0..A {
                let column = self.corner[1] + across as u32;
                if d_weights.is_present() && place < panel.rows && column < panel.columns {
                    let index =
                        row * network.columns(panel.layer) + 16 * (panel.first_column + column) + block::own_column();
                    let values = self.weights[down][across][half].map(|sum| if is_used { sum * unit } else { 0.0 });
                    // SAFETY: these four weights are this thread's.
                    unsafe { d_weights.write_wide(matrix + index as usize, values) }
                }
            }
            let holds_bias = self.corner[1] + panel.first_column == 0 && warp::lane_id() % 4 == down as u32 / 2;
            if has_path(SUMS_BIAS) && holds_bias && place < panel.rows && is_used {
                // SAFETY: one lane of one warp of one panel holds each bias.
                unsafe { d_bias.write(biases + row as usize, self.bias[half][down % 2] * unit) }
            }
        }
    }
}
