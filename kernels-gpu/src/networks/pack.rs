//! Rounds the weights to f16, in the order that the tensor cores take them.

use super::block::{BLOCK_WORDS, true_column};
use super::network::Network;
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::half;

/// Each matrix becomes its blocks. If `packed` has room, all follow once more, each transposed. Blocks that a warp takes
/// in a row are neighbours: they run across the hidden units that a layer reads, or else across those that it makes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pack {
    pub network: Network,
    pub weights: Input<f32>,
    pub packed: Output<u32>,
}

impl ItemKernel for Pack {
    fn items(&self) -> usize {
        self.packed.count() / 4
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let network = &self.network;
        let (lane, block, blocks) = (index as u32 % 32, index as u32 / 32, network.weights() as u32 / 256);
        let is_transposed = block >= blocks;
        let first = if is_transposed { block - blocks } else { block } * 2 * BLOCK_WORDS;
        let mut layer = 0;
        while layer < network.hidden_layers && first >= network.start(layer + 1) {
            layer += 1;
        }
        let (start, columns) = (network.start(layer), network.columns(layer));
        let (place, across) = ((first - start) / 256, (network.width / 16).max(1));
        let runs_down = layer == 0 || is_transposed && layer < network.hidden_layers;
        let corner = if runs_down { [place % across, place / across] } else { [place / across, place % across] };
        let weight = |word: usize, half: u32| {
            let (result, term) = (true_column(lane / 4, word / 2), lane % 4 * 4 + word as u32 % 2 * 2 + half);
            let (row, column) = if is_transposed { (term, result) } else { (result, term) };
            let (row, column) = (16 * corner[0] + row, 16 * corner[1] + column);
            // SAFETY: the block lies within the layer's matrix.
            let weight = unsafe { self.weights.read((start + row * columns + column) as usize) };
            if row < network.units(layer) { weight } else { 0.0 }
        };
        let word = |word| half::pack_f16(weight(word, 0), weight(word, 1));
        // SAFETY: the four words are this item's.
        unsafe { self.packed.write_wide(4 * index, [word(0), word(1), word(2), word(3)]) }
    }
}
