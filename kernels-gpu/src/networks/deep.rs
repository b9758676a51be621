//! The GPU's backward pass for any network, a stretch of rows at a time.
//!
//! [`Unfold`] takes the rows forwards and back, and leaves the hidden values and slopes on a trail in global memory.
//! A thread block of [`SumPanels`] then sums one matrix's gradient over a slab of them. A first or last matrix that is
//! larger than the hidden ones is cut into panels of their size.

use super::block::{BLOCK_WORDS, Block};
use super::chain::{Chain, Hidden, PADDED_ROWS, TILES, Way, own_row, read_input};
use super::gradients::{Gradients, SUMS};
use super::network::Network;
use super::outer::{Panel, Patch, Shelf, WARPS, in_common_unit, own_warp};
use super::seed::seed_index;
use crate::buffer::{Input, Output};
use crate::gpu::form::{self, Form, has_path};
use crate::gpu::shared::Shared;
use crate::gpu::{memory, thread, warp};
use crate::kernel::Kernel;
use crate::math::Divisor;
use crate::matrix::{Access, Slot};

const MAX_TRAIL_BYTES: usize = 512 << 20;
/// The slabs of a stretch, times the width: enough to fill a large card, and few partial sums to add.
const SLABS_BY_WIDTH: usize = 104 * 128;

/// How the tiles of a pass are cut. Slabs are multiples of 8 tiles, and stretches of slabs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Cuts {
    pub tiles: u32,
    pub per_stretch: u32,
    per_slab: u32,
}

impl Cuts {
    pub fn new(network: &Network, rows: usize) -> Self {
        let tiles = Chain::tiles(rows);
        let most = tiles.min(MAX_TRAIL_BYTES / (4 * Self::trail_words(network))).max(1);
        let per_slab = most.div_ceil(SLABS_BY_WIDTH / network.width as usize).next_multiple_of(8);
        Self { tiles: tiles as u32, per_stretch: most.next_multiple_of(per_slab) as u32, per_slab: per_slab as u32 }
    }

    /// For each tile of a stretch.
    #[inline(always)]
    pub fn trail_words(network: &Network) -> usize {
        (2 * network.hidden_layers * network.width / 16 * BLOCK_WORDS) as usize
    }

    pub fn slabs(&self) -> usize {
        self.tiles.div_ceil(self.per_slab) as usize
    }
}

/// What both kernels know of a stretch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Stretch {
    pub pass: Gradients,
    /// From [`Seed`](super::Seed).
    pub seeds: Input<u32>,
    pub units: Input<f32>,
    /// `[cuts.per_stretch, trail_words]`, if weights or biases get a gradient.
    pub trail: Output<u32>,
    pub cuts: Cuts,
    /// A multiple of `cuts.per_stretch`.
    pub first_tile: u32,
}

impl Stretch {
    fn tiles(&self) -> u32 {
        self.cuts.per_stretch.min(self.cuts.tiles - self.first_tile)
    }

    /// The first step each way is cheaper to take again, from the input or the seeds.
    #[inline(always)]
    fn is_on_trail(&self, way: Way, layer: u32) -> bool {
        layer != if way == Way::Forth { 0 } else { self.pass.chain.network.hidden_layers - 1 }
    }

    /// Where this lane's part of a hidden layer's values, or on the way back of its slopes, starts on the trail.
    #[inline(always)]
    fn trail_index<const B: usize>(&self, tile: u32, way: Way, layer: u32) -> usize {
        let layers = self.pass.chain.network.hidden_layers;
        let run = (2 * (tile - self.first_tile) + u32::from(way == Way::Back)) * layers + layer;
        form::opaque(run * B as u32 * BLOCK_WORDS + 4 * warp::lane_id()) as usize
    }

    /// # Safety
    /// The tiles must exist.
    #[inline(always)]
    unsafe fn units<const T: usize>(&self, tile: u32) -> [[f32; 2]; T] {
        // SAFETY: the caller's contract.
        let unit = |slot| unsafe { self.units.read(own_row(tile, slot) as usize) };
        core::array::from_fn(|own| [unit(2 * own), unit(2 * own + 1)])
    }

    /// # Safety
    /// The tiles and the block must exist.
    #[inline(always)]
    unsafe fn seeds<const T: usize>(&self, tile: u32, block: u32) -> [Block; T] {
        let network = &self.pass.chain.network;
        // SAFETY: the caller's contract.
        core::array::from_fn(|own| unsafe { self.seeds.read_wide(seed_index(network, tile + own as u32, block)) })
    }
}

/// For a width of `B` blocks. It also gives `d_x`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Unfold<const B: usize>(pub Stretch);

impl<const B: usize> Unfold<B> {
    /// # Safety
    /// The layer must exist, and the tiles be this warp's.
    #[inline(always)]
    unsafe fn leave(&self, tile: u32, way: Way, layer: u32, hidden: &Hidden<B, TILES>) {
        for own in 0..if has_path(SUMS) && self.0.is_on_trail(way, layer) { TILES } else { 0 } {
            let first = self.0.trail_index::<B>(tile + own as u32, way, layer);
            for place in 0..B {
                // SAFETY: the caller's contract.
                unsafe {
                    memory::store_once(
                        self.0.trail.address(first + place * BLOCK_WORDS as usize, 4).cast(),
                        hidden[place][own],
                    )
                }
            }
        }
    }
}

impl<const B: usize> Kernel for Unfold<B> {
    const THREADS: u32 = WARPS as u32 * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = if B == 8 { 2 } else { 4 };
    /// Only the forms for old cards spill.
    const SPILL_BYTES: u32 = 64;

    fn form(&self) -> Form {
        Form { paths: self.0.pass.paths(), variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.0.tiles() as usize * 16 / PADDED_ROWS
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Gradients { chain, x, .. } = &self.0.pass;
        let layers = chain.network.hidden_layers;
        let tile = self.0.first_tile + (thread::block_idx() * WARPS as u32 + own_warp()) * TILES as u32;
        // SAFETY: whole warps stay together, and the tiles are this warp's.
        unsafe {
            chain.prefetch_masks::<B>(tile);
            if has_path(SUMS) {
                chain.run::<B, TILES>(
                    Way::Forth,
                    tile,
                    layers,
                    #[inline(always)]
                    |term| read_input(chain, x, tile, term),
                    #[inline(always)]
                    |step, hidden| self.leave(tile, Way::Forth, step, hidden),
                );
            }
            let slopes = chain.run::<B, TILES>(
                Way::Back,
                tile,
                layers,
                #[inline(always)]
                |block| self.0.seeds(tile, block),
                #[inline(always)]
                |step, hidden| self.leave(tile, Way::Back, layers - 1 - step, hidden),
            );
            self.0.pass.put_input_gradient(tile, &slopes, &self.0.units(tile));
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}

/// For a width of `B` blocks, with `T` tiles to a warp. The warps stand two by two, each over `D` by `D` blocks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SumPanels<const B: usize, const T: usize, const D: usize>(Stretch, Divisor);

impl<const B: usize, const T: usize, const D: usize> SumPanels<B, T, D> {
    const VALUES: Shelf<B, T> = Shelf(Shared::at(0));
    const SLOPES: Shelf<B, T> = Shelf(Shared::at(Shelf::<B, T>::BYTES));

    /// The stretch must have a trail.
    pub fn new(stretch: Stretch) -> Self {
        let network = &stretch.pass.chain.network;
        let outer = [network.columns(0), network.rows(network.hidden_layers)].map(|size| size.div_ceil(network.width));
        Self(stretch, Divisor::new((outer[0] + network.hidden_layers - 1 + outer[1]) as usize))
    }

    #[inline(always)]
    fn panel(&self, number: u32) -> Panel {
        let (network, size) = (&self.0.pass.chain.network, B as u32);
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
                unsafe { self.0.units.read_wide((16 * first + 4 * (32 * quad + warp::lane_id())) as usize) };
            largest = largest.max(units[0].max(units[1])).max(units[2].max(units[3]));
        }
        for level in 0..5 {
            largest = largest.max(warp::shuffle_xor(largest, 1 << level));
        }
        largest
    }

    /// # Safety
    /// The layer and the tiles must be on the trail.
    #[inline(always)]
    unsafe fn follow(&self, tile: u32, way: Way, layer: u32) -> Hidden<B, T> {
        let mut hidden = [[[0; 4]; T]; B];
        for own in 0..T {
            let first = self.0.trail_index::<B>(tile + own as u32, way, layer);
            for place in 0..B {
                // SAFETY: the caller's contract.
                hidden[place][own] = unsafe { self.0.trail.as_input().read_wide(first + place * BLOCK_WORDS as usize) };
            }
        }
        hidden
    }

    /// Asks the cache for the small operands of a warp's tiles, each of which would be a wait of its own.
    #[inline(always)]
    fn prefetch(&self, panel: &Panel, tile: u32) {
        let (Gradients { chain, x, .. }, lane) = (&self.0.pass, warp::lane_id());
        if panel.layer <= 1 && lane < 16 * T as u32 {
            x.prefetch(Access::of(Slot::Read), 16 * tile + lane);
        }
        if panel.layer + 1 >= chain.network.hidden_layers {
            memory::prefetch(self.0.seeds.address(seed_index(&chain.network, tile, 0), 1).cast());
            chain.prefetch_masks::<B>(tile & !1);
        }
    }

    /// Shelves what the panel's layer reads, and the gradient of what it gives in the `common` unit.
    ///
    /// # Safety
    /// The whole warp must call it, for tiles of its own, while no other warp reads.
    #[inline(always)]
    unsafe fn shelve(&self, panel: &Panel, [warp, tile]: [u32; 2], common: f32) {
        let Gradients { chain, x, .. } = &self.0.pass;
        let (is_first, is_last) = (panel.layer == 0, panel.layer == chain.network.hidden_layers);
        // SAFETY: the caller's contract.
        unsafe {
            let units = self.0.units(tile);
            let put_values = |values: Hidden<B, T>| {
                for place in 0..B {
                    Self::VALUES.put(warp, place as u32, values[place]);
                }
            };
            let put_slopes = |slopes: Hidden<B, T>| {
                for place in 0..B {
                    Self::SLOPES.put_slopes(warp, place as u32, in_common_unit(slopes[place], &units, common));
                }
            };
            let has_values = !is_first && self.0.is_on_trail(Way::Forth, panel.layer - 1);
            let has_slopes = !is_last && self.0.is_on_trail(Way::Back, panel.layer);
            let (mut values, mut slopes) = ([[[0; 4]; T]; B], [[[0; 4]; T]; B]);
            if has_values {
                values = self.follow(tile, Way::Forth, panel.layer - 1);
            }
            if has_slopes {
                slopes = self.follow(tile, Way::Back, panel.layer);
            }
            if has_values {
                put_values(values);
            }
            if has_slopes {
                put_slopes(slopes);
            }
            if is_first {
                for place in 0..form::opaque(panel.columns) {
                    Self::VALUES.put(warp, place, read_input(chain, x, tile, panel.first_column + place));
                }
            } else if !has_values {
                put_values(chain.run(
                    Way::Forth,
                    tile,
                    1,
                    #[inline(always)]
                    |term| read_input(chain, x, tile, term),
                    |_, _| {},
                ));
            }
            if is_last {
                for place in 0..form::opaque(panel.rows) {
                    Self::SLOPES.put_slopes(
                        warp,
                        place,
                        in_common_unit(self.0.seeds(tile, panel.first_row + place), &units, common),
                    );
                }
            } else if !has_slopes {
                put_slopes(chain.run(
                    Way::Back,
                    tile,
                    1,
                    #[inline(always)]
                    |block| self.0.seeds(tile, block),
                    |_, _| {},
                ));
            }
        }
    }
}

impl<const B: usize, const T: usize, const D: usize> Kernel for SumPanels<B, T, D> {
    const THREADS: u32 = WARPS as u32 * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = if B == 8 { 2 } else { 3 };
    /// The outermost loop's counters: the alternative is half the warps.
    const SPILL_BYTES: u32 = 128;
    const SHARED_BYTES: u32 = 2 * Shelf::<B, T>::BYTES;

    fn form(&self) -> Form {
        Form { paths: self.0.pass.paths(), variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.1.get() * self.0.tiles().div_ceil(self.0.cuts.per_slab) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Stretch { pass, cuts, first_tile, .. } = &self.0;
        let (own_slab, number) = self.1.div_rem32(thread::block_idx());
        let (panel, warp) = (self.panel(number), own_warp());
        let mut first = first_tile + own_slab * cuts.per_slab;
        let (slab, end) = (first / cuts.per_slab.max(1), (first + cuts.per_slab).min(cuts.tiles));
        let mut patch = Patch::<D, D>::at([warp / 2 * D as u32, warp % 2 * D as u32]);
        // SAFETY: a slab is whole steps of all warps, and barriers part their writes from their reads.
        unsafe {
            let unit = self.common_unit([first, end]);
            while first < end {
                let tile = first + warp * T as u32;
                first += (WARPS * T) as u32;
                if first < end {
                    self.prefetch(&panel, first + warp * T as u32);
                }
                self.shelve(&panel, [warp, tile], unit);
                thread::sync_threads();
                patch.add::<B, B, T, 1>(&panel, Self::SLOPES, Self::VALUES);
                thread::sync_threads();
            }
            patch.write(pass, &panel, slab, unit);
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}
