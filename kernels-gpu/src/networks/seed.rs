//! The start of the GPU's backward pass: the gradient before the last activation, as f16.
//!
//! Each row is divided by a power of two of its own, its *unit*, so that a faint row loses no more than a strong one.

use super::block::{self, BLOCK_WORDS, Sums};
use super::chain::{Chain, own_row};
use super::network::{Activation, Network};
use crate::buffer::Output;
use crate::gpu::form::Form;
use crate::gpu::{thread, warp};
use crate::kernel::Kernel;
use crate::matrix::{Access, Format, Matrix, Slot};

/// A row's largest value becomes about 2 to this power. The layers may then grow it a thousand times, or shrink it
/// half a million times, within the normal f16s.
const HEADROOM: u32 = 5;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Seed {
    pub network: Network,
    pub rows: u32,
    /// `[rows, outputs]`.
    pub d_y: Matrix,
    /// The same shape, of f32. It is absent without an activation.
    pub y: Matrix,
    /// [`Seed::shape`], with zeros in the padding.
    pub seeds: Output<u32>,
    /// One for each padded row: NaN if the row is not finite.
    pub units: Output<f32>,
}

/// `1 / unit`.
#[inline(always)]
pub(super) fn inverse(unit: f32) -> f32 {
    f32::from_bits(0x7f00_0000u32.wrapping_sub(unit.to_bits()))
}

/// Where this lane's part of a block of seeds is.
#[inline(always)]
pub(super) fn seed_index(network: &Network, tile: u32, block: u32) -> usize {
    let blocks = network.rows(network.hidden_layers) / 16;
    (tile * blocks + block) as usize * BLOCK_WORDS as usize + 4 * warp::lane_id() as usize
}

impl Seed {
    pub fn shape(network: &Network, rows: usize) -> [usize; 3] {
        [Chain::tiles(rows), network.rows(network.hidden_layers) as usize / 16, BLOCK_WORDS as usize]
    }

    /// # Safety
    /// There must be a row.
    #[inline(always)]
    unsafe fn gradients(&self, rows: [u32; 2], block: u32) -> Sums {
        let (clamped, columns) = (rows.map(|row| row.min(self.rows - 1)), [16 * block + block::own_column(), 4]);
        // SAFETY: the rows are clamped.
        let mut values = unsafe { self.d_y.read(Access::of(Slot::Read), clamped, columns, 0.0) };
        if self.network.activation != Activation::None {
            // SAFETY: as above.
            let y = unsafe { self.y.read(self.y.access(Format::F32), clamped, columns, 0.0) };
            for slot in 0..8 {
                let value = &mut values[slot / 4][slot % 4];
                *value = self.network.activation.backward(y[slot / 4][slot % 4], *value);
            }
        }
        core::array::from_fn(|half| if rows[half] < self.rows { values[half] } else { [0.0; 4] })
    }
}

impl Kernel for Seed {
    fn form(&self) -> Form {
        Form { paths: self.d_y.paths(Slot::Read), variant: 0 }
    }

    fn blocks(&self) -> usize {
        Chain::tiles(self.rows as usize) / (Self::THREADS / warp::SIZE) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let tile = (thread::global_idx(Self::THREADS as usize) / warp::SIZE as usize) as u32;
        let (rows, blocks) = ([own_row(tile, 0), own_row(tile, 1)], self.network.rows(self.network.hidden_layers) / 16);
        let (mut largest, mut values) = ([0; 2], block::ZEROS);
        // SAFETY: the tile is this warp's, and within the padded rows.
        unsafe {
            for block in (0..blocks).rev() {
                values = self.gradients(rows, block);
                for slot in 0..8 {
                    largest[slot / 4] = values[slot / 4][slot % 4].abs().to_bits().max(largest[slot / 4]);
                }
            }
            let mut factors = [0.0; 2];
            for half in 0..2 {
                let of_two = warp::shuffle_xor(largest[half], 1).max(largest[half]);
                let exponent = warp::shuffle_xor(of_two, 2).max(of_two) >> 23;
                let unit = f32::from_bits((exponent.max(HEADROOM + 1) - HEADROOM) << 23);
                factors[half] = inverse(unit);
                if block::own_column() == 0 {
                    self.units.write(rows[half] as usize, if exponent == 255 { f32::NAN } else { unit });
                }
            }
            for block in 0..blocks {
                if block > 0 {
                    values = self.gradients(rows, block);
                }
                let scaled = core::array::from_fn(|half| values[half].map(|value| value * factors[half]));
                self.seeds.write_wide(seed_index(&self.network, tile, block), block::rounded(scaled));
            }
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}
