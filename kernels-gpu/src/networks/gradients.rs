//! What the GPU's two backward schedules share: their buffers, and the input's gradient.

use super::block::{self, ZEROS};
use super::chain::{Chain, Hidden, TILES, Way, input_paths, own_row};
use crate::buffer::{Output, Sink, Write};
use crate::gpu::form::{self, has_path};
use crate::gpu::memory;
use crate::matrix::Matrix;

pub(super) const SUMS: u32 = 1 << 17;
pub(super) const SUMS_BIAS: u32 = 1 << 18;
const REACHES_X: u32 = 1 << 19;
/// `d_x` is added to, or its rows are no whole number of 16 bytes.
const PIECEMEAL: u32 = 1 << 20;

/// Of this lane's two rows in each of a warp's tiles.
pub(super) type Units = [[f32; 2]; TILES];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Gradients {
    /// With its masks, and both orders of the weights.
    pub chain: Chain,
    pub x: Matrix,
    /// `[rows, inputs]`.
    pub d_x: Sink,
    /// Optional: `[slabs, weights]` and `[slabs, biases]`.
    pub d_weights: Output<f32>,
    pub d_bias: Output<f32>,
}

impl Gradients {
    /// The bits from 21 on are the kernel's own.
    pub(super) fn paths(&self) -> u32 {
        let flags = [
            (SUMS, self.d_weights.is_present() | self.d_bias.is_present()),
            (SUMS_BIAS, self.d_bias.is_present()),
            (REACHES_X, self.d_x.is_wanted()),
            (PIECEMEAL, self.d_x.write == Write::Add || !self.chain.network.inputs.is_multiple_of(4)),
        ];
        self.chain.paths() | input_paths(&self.x) | form::chosen(flags)
    }

    /// Takes the first hidden layer's gradient on to `d_x`, if that is wanted.
    ///
    /// # Safety
    /// The whole warp must call it, for tiles of its own.
    #[inline(always)]
    pub(super) unsafe fn put_input_gradient<const B: usize>(
        &self,
        tile: u32,
        hidden: &Hidden<B, TILES>,
        units: &Units,
    ) {
        if has_path(REACHES_X) {
            for result in 0..form::opaque(self.chain.network.columns(0) / 16) {
                // SAFETY: the caller's contract, and the block is one of the input's.
                unsafe { self.put_block(tile, result, hidden, units) }
            }
        }
    }

    /// # Safety
    /// The whole warp must call it, for a block of tiles that is its own.
    #[inline(always)]
    unsafe fn put_block<const B: usize>(&self, tile: u32, result: u32, hidden: &Hidden<B, TILES>, units: &Units) {
        let Gradients { chain, d_x, .. } = self;
        let (inputs, column) = (chain.network.inputs as usize, (16 * result + block::own_column()) as usize);
        // SAFETY: the caller's contract, and padding is left out.
        unsafe {
            let sums = chain.product(Way::Back, 0, hidden, result, ZEROS);
            for slot in 0..2 * TILES {
                let row = own_row(form::opaque(tile), slot);
                let values = sums[slot / 2][slot % 2].map(|sum| sum * units[slot / 2][slot % 2]);
                if row >= chain.rows || column >= inputs {
                } else if !has_path(PIECEMEAL) {
                    let start = d_x.target.address(column, 4).cast();
                    memory::store_once(memory::offset(start, row, 4 * inputs as u32).cast(), values);
                } else {
                    for offset in 0..4 {
                        if column + offset < inputs {
                            d_x.put(row as usize * inputs + column + offset, [values[offset]]);
                        }
                    }
                }
            }
        }
    }
}
