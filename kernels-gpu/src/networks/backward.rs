//! The GPU's backward pass.
//!
//! A thread block sums one matrix's gradient over a slab of rows, in registers. It comes to that layer from both sides:
//! forwards from the input, and back from the seeds through the masks. So no activation goes to global memory. A first or
//! last matrix that is larger than the hidden ones is cut into panels of their size.

use super::block::{self, BLOCK_WORDS, Block, Sums, ZEROS};
use super::chain::{Chain, Hidden, Way, own_row, read_input};
use super::network::Network;
use super::seed::{inverse, seed_index};
use crate::buffer::{Input, Output, Sink};
use crate::gpu::form::{self, Form, has_path};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::kernel::Kernel;
use crate::math::{Divisor, half};
use crate::matrix::{Matrix, Slot};

/// They stand two by two over the matrix.
const WARPS: usize = 4;
/// Two f16 ones.
const ONES: u32 = 0x3c00_3c00;

const SUMS: u32 = 1 << 17;
const SUMS_BIAS: u32 = 1 << 18;
const REACHES_X: u32 = 1 << 19;
/// The rows of `d_x` are no whole number of 16 bytes.
const RAGGED: u32 = 1 << 20;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Gradients {
    /// With its masks, and both orders of the weights.
    pub chain: Chain,
    pub x: Matrix,
    /// From [`Seed`](super::Seed).
    pub seeds: Input<u32>,
    pub units: Input<f32>,
    /// `[rows, inputs]`.
    pub d_x: Sink,
    /// Optional: `[slabs, weights]` and `[slabs, biases]`.
    pub d_weights: Output<f32>,
    pub d_bias: Output<f32>,
}

impl Gradients {
    /// Longer slabs leave fewer partial sums to add, and shorter ones less of the card idle at the end.
    fn tiles_per_slab(network: &Network, rows: usize) -> usize {
        let tiles = Chain::tiles(rows);
        (tiles.isqrt() * network.width.max(64) as usize / 180).max(1).next_multiple_of(8)
    }

    pub fn slabs(network: &Network, rows: usize) -> usize {
        Chain::tiles(rows).div_ceil(Self::tiles_per_slab(network, rows))
    }

    fn has_sums(&self) -> bool {
        self.d_weights.is_present() | self.d_bias.is_present()
    }
}

/// For a width of `B` blocks, with `T` tiles to a warp.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Backward<const B: usize, const T: usize> {
    pass: Gradients,
    tiles: u32,
    tiles_per_slab: u32,
    panels: u32,
    slabs: u32,
    inner: Divisor,
}

/// A part of one layer's matrix, in blocks.
#[derive(Clone, Copy)]
struct Panel {
    layer: u32,
    first_row: u32,
    rows: u32,
    first_column: u32,
    columns: u32,
}

/// A warp's blocks of a panel: every second row and column. Those past half the width are unused.
struct Totals {
    weights: [[Sums; 4]; 4],
    /// Column `i` holds the bias's gradient for the rows of `weights[i]`.
    bias: Sums,
}

impl<const B: usize, const T: usize> Backward<B, T> {
    /// Panels of one slab run together and share its rows in the L2 cache, unless their weights would crowd the L1.
    const IS_BY_SLAB: bool = B <= 4;
    const VALUES: Shared<u32> = Shared::at(0);
    const SLOPES: Shared<u32> = Shared::at(Self::SHARED_BYTES / 2);

    pub fn new(pass: Gradients) -> Self {
        let (network, rows) = (pass.chain.network, pass.chain.rows as usize);
        let first = network.columns(0).div_ceil(network.width);
        let others = network.hidden_layers - 1 + network.rows(network.hidden_layers).div_ceil(network.width);
        let (panels, slabs) =
            (first + if pass.has_sums() { others } else { 0 }, Gradients::slabs(&network, rows) as u32);
        let inner = Divisor::new(if Self::IS_BY_SLAB { panels } else { slabs } as usize);
        let (tiles, tiles_per_slab) = (Chain::tiles(rows) as u32, Gradients::tiles_per_slab(&network, rows) as u32);
        Self { pass, tiles, tiles_per_slab, panels, slabs, inner }
    }

    #[inline(always)]
    fn panel(&self, number: u32) -> Panel {
        let (network, size) = (&self.pass.chain.network, B as u32);
        let first = (network.columns(0) / 16).div_ceil(size);
        let past_first = (number + 1).saturating_sub(first);
        let layer = past_first.min(network.hidden_layers);
        let (first_row, first_column) = ((past_first - layer) * size, if layer == 0 { number * size } else { 0 });
        let rows = (network.rows(layer) / 16 - first_row).min(size);
        Panel { layer, first_row, rows, first_column, columns: (network.columns(layer) / 16 - first_column).min(size) }
    }

    /// The largest unit of these tiles' rows.
    ///
    /// # Safety
    /// The whole warp must call it, for tiles that exist.
    #[inline(always)]
    unsafe fn common_unit(&self, [first, end]: [u32; 2]) -> f32 {
        let mut largest = f32::MIN_POSITIVE;
        for quad in 0..(end - first) / 8 {
            // SAFETY: eight tiles have four rows for each lane.
            let units: [f32; 4] =
                unsafe { self.pass.units.read_wide((16 * first + 4 * (32 * quad + warp::lane_id())) as usize) };
            largest = largest.max(units[0].max(units[1])).max(units[2].max(units[3]));
        }
        for level in 0..5 {
            largest = largest.max(warp::shuffle_xor(largest, 1 << level));
        }
        largest
    }

    /// # Safety
    /// `place` must be below `B`, and no other warp be reading.
    #[inline(always)]
    unsafe fn share(region: Shared<u32>, warp: u32, place: u32, blocks: [Block; T]) {
        let first = form::opaque(warp * (T * B) as u32 * BLOCK_WORDS + warp::lane_id());
        for slot in 0..4 * T {
            let index = first + ((slot / 4 * B) as u32 + place) * BLOCK_WORDS + slot as u32 % 4 * warp::SIZE;
            // SAFETY: the word is this thread's.
            unsafe { region.write(index, blocks[slot / 4][slot % 4]) }
        }
    }

    /// Shares what the panel's layer reads.
    ///
    /// # Safety
    /// The whole warp must call it, for tiles of its own, while no other warp reads.
    #[inline(always)]
    unsafe fn share_values(&self, panel: &Panel, warp: u32, tile: u32) {
        let Gradients { chain, x, .. } = &self.pass;
        // SAFETY: the caller's contract.
        unsafe {
            if panel.layer == 0 {
                for place in 0..form::opaque(panel.columns) {
                    Self::share(Self::VALUES, warp, place, read_input(chain, x, tile, panel.first_column + place));
                }
            } else {
                let hidden = chain.run::<B, T>(
                    Way::Forth,
                    tile,
                    panel.layer,
                    false,
                    #[inline(always)]
                    |term| read_input(chain, x, tile, term),
                );
                for place in 0..B {
                    Self::share(Self::VALUES, warp, place as u32, hidden[place]);
                }
            }
        }
    }

    /// Shares the gradient of what the panel's layer gives, in the `common` unit. The first layer goes on to `d_x`.
    ///
    /// # Safety
    /// As for [`Backward::share_values`].
    #[inline(always)]
    unsafe fn share_slopes(&self, panel: &Panel, warp: u32, tile: u32, common: f32) {
        let Gradients { chain, seeds, units, .. } = &self.pass;
        let network = &chain.network;
        // SAFETY: the caller's contract.
        unsafe {
            let units: [[f32; 2]; T] =
                core::array::from_fn(|own| [0, 1].map(|half| units.read(own_row(tile, 2 * own + half) as usize)));
            let seed =
                |block| core::array::from_fn(|own| seeds.read_wide(seed_index(network, tile + own as u32, block)));
            let share = |place, mut blocks: [Block; T]| {
                for slot in 0..4 * T {
                    let factor = u32::from(half::to_f16(units[slot / 4][slot % 2] * inverse(common))) * 0x1_0001;
                    blocks[slot / 4][slot % 4] = half::multiply_f16(blocks[slot / 4][slot % 4], factor);
                }
                Self::share(Self::SLOPES, warp, place, blocks);
            };
            if panel.layer == network.hidden_layers {
                for place in 0..form::opaque(panel.rows) {
                    share(place, seed(panel.first_row + place));
                }
                return;
            }
            let hidden = chain.run::<B, T>(Way::Back, tile, network.hidden_layers - panel.layer, false, seed);
            for place in 0..B {
                share(place as u32, hidden[place]);
            }
            if panel.layer == 0 && has_path(REACHES_X) {
                for place in 0..form::opaque(panel.columns) {
                    self.put_input_gradient(tile, panel.first_column + place, &hidden, &units);
                }
            }
        }
    }

    /// # Safety
    /// The whole warp must call it, for a block of tiles that is its own.
    #[inline(always)]
    unsafe fn put_input_gradient(&self, tile: u32, result: u32, hidden: &Hidden<B, T>, units: &[[f32; 2]; T]) {
        let Gradients { chain, d_x, .. } = &self.pass;
        let (inputs, column) = (chain.network.inputs as usize, (16 * result + block::own_column()) as usize);
        // SAFETY: the caller's contract, and padding is left out.
        unsafe {
            let sums = chain.product(Way::Back, 0, hidden, result, ZEROS);
            for slot in 0..2 * T {
                let row = own_row(form::opaque(tile), slot);
                let values = sums[slot / 2][slot % 2].map(|sum| sum * units[slot / 2][slot % 2]);
                if row >= chain.rows || column >= inputs {
                } else if !has_path(RAGGED) {
                    d_x.put_wide(row as usize * inputs + column, values);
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

    /// Adds the products of the shared slopes and values, summed over their rows.
    ///
    /// # Safety
    /// The whole warp must call it, between barriers.
    #[inline(always)]
    unsafe fn accumulate(&self, panel: &Panel, warp: u32, totals: &mut Totals) {
        for tile in 0..form::opaque((WARPS * T) as u32) {
            // SAFETY: the place is clamped to those that were shared.
            let read = |region: Shared<u32>, place: u32, count: u32| unsafe {
                region.read_transposed((tile * B as u32 + place.min(count - 1)) * BLOCK_WORDS)
            };
            let mut values = [[0; 4]; 4];
            for across in 0..B.div_ceil(2) {
                values[across] = read(Self::VALUES, 2 * across as u32 + warp % 2, panel.columns);
            }
            for down in 0..B.div_ceil(2) {
                let row = 2 * down as u32 + warp / 2;
                if row < panel.rows {
                    let [a, b, c, d] = read(Self::SLOPES, row, panel.rows);
                    for across in 0..B.div_ceil(2) {
                        if 2 * across as u32 + warp % 2 < panel.columns {
                            let sums = &mut totals.weights[down][across];
                            *sums = block::multiply_add([a, c, b, d], values[across], *sums);
                        }
                    }
                    if has_path(SUMS_BIAS) {
                        let selector = if block::own_row() == down as u32 { ONES } else { 0 };
                        totals.bias = block::multiply_add([a, c, b, d], [selector, selector, 0, 0], totals.bias);
                    }
                }
            }
        }
    }

    /// # Safety
    /// The panel of the slab must be this thread block's.
    #[inline(always)]
    unsafe fn write(&self, panel: &Panel, [slab, warp]: [u32; 2], totals: &Totals, unit: f32) {
        let Gradients { chain: Chain { network, .. }, d_weights, d_bias, .. } = &self.pass;
        let matrix = slab as usize * network.weights() + network.start(panel.layer) as usize;
        let biases = slab as usize * network.biases() + (panel.layer * network.width) as usize;
        for slot in 0..2 * B.div_ceil(2) {
            let (down, half) = (slot / 2, slot % 2);
            let place = 2 * down as u32 + warp / 2;
            let row = 16 * (panel.first_row + place) + block::true_column(block::own_row(), half);
            let is_used = row < network.units(panel.layer);
            for across in 0..B.div_ceil(2) {
                let column = 2 * across as u32 + warp % 2;
                if d_weights.is_present() && place < panel.rows && column < panel.columns {
                    let index =
                        row * network.columns(panel.layer) + 16 * (panel.first_column + column) + block::own_column();
                    let values = totals.weights[down][across][half].map(|sum| if is_used { sum * unit } else { 0.0 });
                    // SAFETY: these four weights are this thread's.
                    unsafe { d_weights.write_wide(matrix + index as usize, values) }
                }
            }
            let holds_bias = warp % 2 == 0 && panel.first_column == 0 && warp::lane_id() % 4 == down as u32 / 2;
            if has_path(SUMS_BIAS) && holds_bias && place < panel.rows && is_used {
                // SAFETY: one lane of one warp of one panel holds each bias.
                unsafe { d_bias.write(biases + row as usize, totals.bias[half][down % 2] * unit) }
            }
        }
    }
}

impl<const B: usize, const T: usize> Kernel for Backward<B, T> {
    const THREADS: u32 = WARPS as u32 * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = if B == 8 { 2 } else { 3 };
    /// The outermost loop's counters: the alternative is a third fewer warps.
    const SPILL_BYTES: u32 = 128;
    const SHARED_BYTES: u32 = 2 * (WARPS * T * B) as u32 * BLOCK_WORDS * 4;

    fn form(&self) -> Form {
        let Gradients { chain, x, d_x, d_bias, .. } = &self.pass;
        let flags = [
            (SUMS, self.pass.has_sums()),
            (SUMS_BIAS, d_bias.is_present()),
            (REACHES_X, d_x.is_wanted()),
            (RAGGED, d_x.is_wanted() && !chain.network.inputs.is_multiple_of(4)),
        ];
        Form { paths: chain.paths() | x.paths(Slot::Read) | form::chosen(flags), variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.panels as usize * self.slabs as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let (outer, inner) = self.inner.div_rem32(thread::block_idx());
        let (slab, panel) = if Self::IS_BY_SLAB { (outer, self.panel(inner)) } else { (inner, self.panel(outer)) };
        // Through a shuffle, so that the assembler knows it to be the same in all lanes.
        let warp = warp::shuffle(thread::thread_idx() / warp::SIZE, 0);
        let mut first = slab * self.tiles_per_slab;
        let end = (first + self.tiles_per_slab).min(self.tiles);
        let mut totals = Totals { weights: [[ZEROS; 4]; 4], bias: ZEROS };
        // SAFETY: a slab is whole steps of all warps, and barriers part their writes from their reads.
        unsafe {
            let unit = self.common_unit([first, end]);
            while first < end {
                let tile = first + warp * T as u32;
                if has_path(SUMS) {
                    self.share_values(&panel, warp, tile);
                }
                self.share_slopes(&panel, warp, tile, unit);
                if has_path(SUMS) {
                    thread::sync_threads();
                    self.accumulate(&panel, warp, &mut totals);
                    thread::sync_threads();
                }
                first += (WARPS * T) as u32;
            }
            self.write(&panel, [slab, warp], &totals, unit);
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}
