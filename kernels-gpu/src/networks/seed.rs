//! The start of the GPU's backward pass: the gradient before the last activation, as f16.
//!
//! Each row is divided by a power of two of its own, its *unit*, so that a faint row loses no more than a strong one.

use super::block::{self, BLOCK_WORDS, Block, Sums};
use super::chain::{Chain, own_row};
use super::network::{Activation, Network};
use crate::buffer::Output;
use crate::gpu::form::{Form, has_path};
use crate::gpu::{thread, warp};
use crate::kernel::Kernel;
use crate::matrix::{Access, Format, Matrix, Slot};

/// A row's largest value becomes about 2 to this power. The layers may then grow it a thousand times, or shrink it
/// half a million times, within the normal f16s.
const HEADROOM: u32 = 5;

const ACTIVATED: u32 = 1 << 9;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Upstream {
    pub network: Network,
    pub rows: u32,
    /// `[rows, outputs]`.
    pub d_y: Matrix,
    /// The same shape, of f32. It is absent without an activation.
    pub y: Matrix,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Seed {
    pub upstream: Upstream,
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

/// Raises the bits of the largest magnitude in each of this lane's two rows.
#[inline(always)]
pub(super) fn widen(largest: &mut [u32; 2], values: &Sums) {
    for slot in 0..8 {
        largest[slot / 4] = values[slot / 4][slot % 4].abs().to_bits().max(largest[slot / 4]);
    }
}

/// A row's unit, from what [`widen`] found in each of its four lanes. NaN if the row is not finite.
#[inline(always)]
pub(super) fn unit_of(largest: u32) -> f32 {
    let of_two = warp::shuffle_xor(largest, 1).max(largest);
    let exponent = warp::shuffle_xor(of_two, 2).max(of_two) >> 23;
    if exponent == 255 { f32::NAN } else { f32::from_bits((exponent.max(HEADROOM + 1) - HEADROOM) << 23) }
}

#[inline(always)]
pub(super) fn in_units(values: Sums, units: [f32; 2]) -> Block {
    block::rounded(core::array::from_fn(|half| values[half].map(|value| value * inverse(units[half]))))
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
}

impl Upstream {
    pub(super) fn paths(&self) -> u32 {
        self.d_y.paths(Slot::Written) | if self.network.activation == Activation::None { 0 } else { ACTIVATED }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, row: u32) {
        self.d_y.prefetch(Access::of(Slot::Written), row);
    }

    /// # Safety
    /// There must be a row.
    #[inline(always)]
    pub(super) unsafe fn gradients(&self, rows: [u32; 2], block: u32) -> Sums {
        let (clamped, columns) = (rows.map(|row| row.min(self.rows - 1)), [16 * block + block::own_column(), 4]);
        // SAFETY: the rows are clamped.
        let mut values = unsafe { self.d_y.read(Access::of(Slot::Written), clamped, columns, 0.0) };
        if has_path(ACTIVATED) {
            // SAFETY: as above.
            let y = unsafe { self.y.read(self.y.access(Format::F32), clamped, columns, 0.0) };
            for known in [Activation::Relu, Activation::Sigmoid, Activation::Exp] {
                if self.network.activation == known {
                    for slot in 0..8 {
                        values[slot / 4][slot % 4] = known.backward(y[slot / 4][slot % 4], values[slot / 4][slot % 4]);
                    }
                }
            }
        }
        core::array::from_fn(|half| if rows[half] < self.rows { values[half] } else { [0.0; 4] })
    }
}

impl Kernel for Seed {
    fn form(&self) -> Form {
        Form { paths: self.upstream.paths(), variant: 0 }
    }

    fn blocks(&self) -> usize {
        Chain::tiles(self.upstream.rows as usize) / (Self::THREADS / warp::SIZE) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let tile = (thread::global_idx(Self::THREADS as usize) / warp::SIZE as usize) as u32;
        let network = &self.upstream.network;
        let (rows, blocks) = ([own_row(tile, 0), own_row(tile, 1)], network.rows(network.hidden_layers) / 16);
        let (mut largest, mut values) = ([0; 2], block::ZEROS);
        // SAFETY: the tile is this warp's, and within the padded rows.
        unsafe {
            for block in (0..blocks).rev() {
                values = self.upstream.gradients(rows, block);
                widen(&mut largest, &values);
            }
            let units = largest.map(unit_of);
            for half in 0..2 {
                if block::own_column() == 0 {
                    self.units.write(rows[half] as usize, units[half]);
                }
            }
            for block in 0..blocks {
                if block > 0 {
                    values = self.upstream.gradients(rows, block);
                }
                self.seeds.write_wide(seed_index(network, tile, block), in_units(values, units));
            }
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}
