//! A warp's way through the layers, forwards or back, with `T` tiles of 16 rows and a width of `B` blocks.

use super::block::{self, BLOCK_WORDS, Block, Sums, ZEROS};
use super::network::Network;
use crate::buffer::{Input, Output};
use crate::gpu::{form, memory, warp};
use crate::matrix::{Access, Matrix, Slot};

/// The rows of masks and seeds are padded to a multiple of this, which the rows of every thread block divide.
pub const PADDED_ROWS: usize = 128;

/// A warp takes two tiles, which halves the loads of weights. They would otherwise take longer than the products.
pub(super) const TILES: usize = 2;

/// The input needs no padding.
const WHOLE_BLOCKS: u32 = 1 << 15;
const BIASED: u32 = 1 << 16;

/// One hidden layer's values, or their gradients.
pub(super) type Hidden<const B: usize, const T: usize> = [[Block; T]; B];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Chain {
    pub network: Network,
    pub rows: u32,
    /// From [`Pack`](super::Pack).
    pub packed: Input<u32>,
    /// Optional.
    pub bias: Input<f32>,
    /// Which hidden units are active, in [`Chain::mask_shape`]. The forward pass writes them if they are present.
    pub masks: Output<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Forth,
    Back,
}

impl Chain {
    /// The bits from 17 on are the kernel's own.
    pub(super) fn paths(&self) -> u32 {
        u32::from(self.bias.is_present()) * BIASED
    }

    pub fn tiles(rows: usize) -> usize {
        rows.next_multiple_of(PADDED_ROWS) / 16
    }

    pub fn mask_shape(network: &Network, rows: usize) -> [usize; 4] {
        [Self::tiles(rows), network.hidden_layers as usize, network.width.div_ceil(64) as usize, warp::SIZE as usize]
    }

    #[inline(always)]
    fn mask_index<const B: usize>(&self, tile: u32, layer: u32, word: usize) -> usize {
        let layers = (tile * self.network.hidden_layers + layer) as usize;
        (layers * B.div_ceil(4) + word) * warp::SIZE as usize + warp::lane_id() as usize
    }

    /// Asks the cache for a warp's masks, if these tiles exist.
    #[inline(always)]
    pub(super) fn prefetch_masks<const B: usize>(&self, first_tile: u32) {
        let words = TILES as u32 * self.network.hidden_layers * B.div_ceil(4) as u32 * warp::SIZE;
        if 16 * first_tile < self.rows && 8 * warp::lane_id() < words {
            let index = self.mask_index::<B>(first_tile, 0, 0) + 7 * warp::lane_id() as usize;
            memory::prefetch(self.masks.address(index, 1).cast());
        }
    }

    /// The word at which this lane's part of one of a layer's blocks starts.
    #[inline(always)]
    fn first_word(&self, way: Way, layer: u32, block: u32) -> usize {
        let skipped = if way == Way::Back { self.network.weights() as u32 } else { 0 };
        // Opaque, so that the next blocks are offsets in the instructions, and not addresses in registers.
        form::opaque((skipped + self.network.start(layer)) / 2 + 4 * warp::lane_id()) as usize
            + (block * BLOCK_WORDS) as usize
    }

    /// What a block of a hidden layer's results starts from.
    ///
    /// # Safety
    /// The layer and the block must exist.
    #[inline(always)]
    unsafe fn offsets(&self, way: Way, layer: u32, result: usize) -> Sums {
        if way == Way::Back || !form::has_path(BIASED) {
            return ZEROS;
        }
        let first = form::opaque(layer * self.network.width + block::own_column()) as usize;
        // SAFETY: the caller's contract.
        [unsafe { self.bias.read_wide(first + 16 * result) }; 2]
    }

    /// The same for the last layer, whose bias has no padding.
    #[inline(always)]
    pub(super) fn output_offsets(&self, result: u32) -> Sums {
        if !form::has_path(BIASED) {
            return ZEROS;
        }
        let first = self.network.hidden_layers * self.network.width + 16 * result + block::own_column();
        // SAFETY: the index is clamped.
        let bias =
            |offset: u32| unsafe { self.bias.read((first + offset).min(self.network.biases() as u32 - 1) as usize) };
        [[bias(0), bias(1), bias(2), bias(3)]; 2]
    }

    /// `start` plus block `result` of what a layer makes of hidden values.
    ///
    /// # Safety
    /// The whole warp must call it, for a layer that has this block and reads hidden values when taken this way.
    #[inline(always)]
    pub(super) unsafe fn product<const B: usize, const T: usize>(
        &self,
        way: Way,
        layer: u32,
        hidden: &Hidden<B, T>,
        result: u32,
        start: Sums,
    ) -> [Sums; T] {
        // SAFETY: the caller's contract.
        unsafe {
            let mut sums = [start; T];
            let first = self.first_word(way, layer, result * B as u32);
            for term in 0..B {
                let weights = self.packed.read_wide(first + term * BLOCK_WORDS as usize);
                for tile in 0..T {
                    sums[tile] = block::multiply_add(hidden[term][tile], weights, sums[tile]);
                }
            }
            sums
        }
    }

    /// Takes the blocks that `source` gives, the input's or the seeds', through this many layers, and shows `visit`
    /// what each step makes.
    ///
    /// # Safety
    /// The whole warp must call it, with `layers` from 1 to the hidden ones, and tiles within the padded rows. Going back
    /// needs the masks.
    #[inline(always)]
    pub(super) unsafe fn run<const B: usize, const T: usize>(
        &self,
        way: Way,
        first_tile: u32,
        layers: u32,
        source: impl Fn(u32) -> [Block; T],
        visit: impl Fn(u32, &Hidden<B, T>),
    ) -> Hidden<B, T> {
        let last = self.network.hidden_layers;
        let (outer, terms) = match way {
            Way::Forth => (0, self.network.columns(0) / 16),
            Way::Back => (last, self.network.rows(last) / 16),
        };
        // Which hidden layer's values the step with this number makes.
        let made = |step: u32| if way == Way::Forth { step } else { last - 1 - step };
        let mut hidden = [[[0; 4]; T]; B];
        // SAFETY: the caller's contract, and the blocks are those of each layer's matrix.
        unsafe {
            let bits = self.read_masks::<B, T>(way, first_tile, made(0));
            let mut sums = [[ZEROS; T]; B];
            for result in 0..B {
                sums[result] = [self.offsets(way, outer, result); T];
            }
            for term in 0..terms.max(1) {
                let blocks = source(term);
                let first = self.first_word(way, outer, term * B as u32);
                for result in 0..B {
                    let weights = self.packed.read_wide(first + result * BLOCK_WORDS as usize);
                    for tile in 0..T {
                        sums[result][tile] = block::multiply_add(blocks[tile], weights, sums[result][tile]);
                    }
                }
            }
            for result in 0..B {
                hidden[result] = activate(way, sums[result], &bits, result);
            }
            let mut step = 0;
            loop {
                visit(step, &hidden);
                step += 1;
                if step >= layers {
                    return hidden;
                }
                hidden = self.step(way, first_tile, made(step), &hidden);
            }
        }
    }

    /// Makes hidden layer `made`, or its gradient, from its neighbour's.
    ///
    /// # Safety
    /// As for [`Chain::run`], and that neighbour must be a hidden layer too.
    #[inline(always)]
    pub(super) unsafe fn step<const B: usize, const T: usize>(
        &self,
        way: Way,
        first_tile: u32,
        made: u32,
        before: &Hidden<B, T>,
    ) -> Hidden<B, T> {
        let layer = if way == Way::Forth { made } else { made + 1 };
        let mut hidden = [[[0; 4]; T]; B];
        // SAFETY: the caller's contract.
        unsafe {
            let bits = self.read_masks::<B, T>(way, first_tile, made);
            for result in 0..B {
                let sums = self.product(way, layer, before, result as u32, self.offsets(way, layer, result));
                hidden[result] = activate(way, sums, &bits, result);
            }
        }
        hidden
    }

    /// # Safety
    /// As for [`Chain::run`].
    #[inline(always)]
    unsafe fn read_masks<const B: usize, const T: usize>(
        &self,
        way: Way,
        first_tile: u32,
        layer: u32,
    ) -> [[u32; 2]; T] {
        let mut bits = [[0; 2]; T];
        for tile in 0..T {
            for word in 0..if way == Way::Back { B.div_ceil(4) } else { 0 } {
                // SAFETY: the caller's contract.
                bits[tile][word] =
                    unsafe { self.masks.read(self.mask_index::<B>(first_tile + tile as u32, layer, word)) };
            }
        }
        bits
    }

    /// # Safety
    /// The masks must be present, and these tiles this warp's.
    #[inline(always)]
    pub(super) unsafe fn write_masks<const B: usize, const T: usize>(
        &self,
        first_tile: u32,
        layer: u32,
        hidden: &Hidden<B, T>,
    ) {
        for tile in 0..T {
            let mut words = [0; 2];
            for result in 0..B {
                words[result / 4] |= block::active_bits(hidden[result][tile]) >> (result % 4 * 2);
            }
            for word in 0..B.div_ceil(4) {
                // SAFETY: the caller's contract.
                unsafe { self.masks.write(self.mask_index::<B>(first_tile + tile as u32, layer, word), words[word]) }
            }
        }
    }
}

#[inline(always)]
fn activate<const T: usize>(way: Way, sums: [Sums; T], bits: &[[u32; 2]; T], result: usize) -> [Block; T] {
    let mut blocks = [[0; 4]; T];
    for tile in 0..T {
        blocks[tile] = match way {
            Way::Forth => block::rectified(sums[tile]),
            Way::Back => block::masked(block::rounded(sums[tile]), bits[tile][result / 4] << (result % 4 * 2)),
        };
    }
    blocks
}

/// This lane's rows from a tile on: it has two slots in each.
#[inline(always)]
pub(super) fn own_row(first_tile: u32, slot: usize) -> u32 {
    16 * first_tile + block::own_row() + 8 * slot as u32
}

pub(super) fn input_paths(x: &Matrix) -> u32 {
    x.paths(Slot::Read) | if x.has_whole_blocks() { WHOLE_BLOCKS } else { 0 }
}

/// Block `term` of the input's tiles. Rows past the last repeat it.
///
/// # Safety
/// `x` must have the chain's rows, at least one, and the launch's form have its [`input_paths`].
#[inline(always)]
pub(super) unsafe fn read_input<const T: usize>(chain: &Chain, x: &Matrix, first_tile: u32, term: u32) -> [Block; T] {
    // Opaque, or the addresses of all elements would wait in registers between calls.
    let first_tile = form::opaque(first_tile);
    let row = |slot: usize| own_row(first_tile, slot % (2 * T)).min(chain.rows - 1);
    let (format, columns) = (Access::of(Slot::Read), [16 * term + block::own_column(), 4]);
    if form::has_path(WHOLE_BLOCKS) {
        // SAFETY: the rows are clamped, and the block is whole.
        let read = |slot| unsafe { x.read_halves(format.format, row(slot), columns[0]) };
        let halves = [read(0), read(1), read(2), read(3)];
        return core::array::from_fn(|tile| block::of_rows(halves[2 * tile], halves[2 * tile + 1]));
    }
    // SAFETY: the rows are clamped. They are read in one call, so that all loads are issued before the first is awaited.
    let values = unsafe { x.read(format, [row(0), row(1), row(2), row(3)], columns, chain.network.padding) };
    core::array::from_fn(|tile| block::rounded([values[2 * tile], values[2 * tile + 1]]))
}
