//! The GPU's backward pass in one kernel, for a network whose gradients all fit a thread block's registers.
//!
//! A block takes 128 rows at a time forwards, and shelves the hidden values. On the way back it sums each matrix's
//! gradient, and then puts the next slopes where the values were. Nothing but the results goes to global memory.

use super::block::ZEROS;
use super::chain::{Hidden, PADDED_ROWS, TILES, Way, own_row, read_input};
use super::gradients::{Gradients, Units};
use super::network::Network;
use super::outer::{Panel, Patch, Shelf, WARPS, in_common_unit, own_warp};
use super::seed::{Upstream, in_units, inverse, unit_of, widen};
use crate::gpu::form::{self, Form, has_path};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::kernel::Kernel;
use crate::matrix::{Access, Slot};

/// The blocks that the largest cards hold at once. More would only leave more partial sums to add.
const MAX_SLABS: usize = 396;

const TWO_LAYERS: u32 = 1 << 21;
/// More than 32 inputs.
const MANY_INPUTS: u32 = 1 << 22;

type Wide = Shelf<4, TILES>;
const EARLIER: Wide = Shelf(Shared::at(0));
const LATER: Wide = Shelf(Shared::at(Wide::BYTES));
const SEEDS: Shelf<1, TILES> = Shelf(Shared::at(2 * Wide::BYTES));
const FEW_INPUTS: Shelf<2, TILES> = Shelf(Shared::at(2 * Wide::BYTES + Shelf::<1, TILES>::BYTES));
const SHELF_BYTES: u32 = 2 * Wide::BYTES + Shelf::<3, TILES>::BYTES;
/// The largest unit of each warp's rows.
const PEAKS: Shared<f32> = Shared::at(SHELF_BYTES);

pub fn is_shallow(network: &Network) -> bool {
    network.width <= 64 && network.hidden_layers <= 2 && network.inputs <= 64 && network.outputs <= 16
}

pub fn shallow_slabs(rows: usize) -> usize {
    rows.div_ceil(PADDED_ROWS).min(MAX_SLABS)
}

/// For a network that [`is_shallow`], with a width of `B` blocks. Weights or biases must get a gradient.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Shallow<const B: usize> {
    pub pass: Gradients,
    pub upstream: Upstream,
    /// From [`shallow_slabs`].
    pub slabs: u32,
}

impl<const B: usize> Shallow<B> {
    /// The upstream gradient of a warp's tiles, and their rows' units.
    ///
    /// # Safety
    /// The whole warp must call it.
    #[inline(always)]
    unsafe fn seeds(&self, tile: u32) -> (Hidden<1, TILES>, Units) {
        let (mut values, mut seeds, mut units) = ([ZEROS; TILES], [[0; 4]; TILES], [[0.0; 2]; TILES]);
        for own in 0..TILES {
            // SAFETY: a kernel with no rows has no threads.
            values[own] = unsafe { self.upstream.gradients([own_row(tile, 2 * own), own_row(tile, 2 * own + 1)], 0) };
        }
        for own in 0..TILES {
            let mut largest = [0; 2];
            widen(&mut largest, &values[own]);
            units[own] = [unit_of(largest[0]), unit_of(largest[1])];
            seeds[own] = in_units(values[own], units[own]);
        }
        ([seeds], units)
    }
}

/// The largest unit of all the block's rows.
///
/// # Safety
/// The whole block must call it, with a barrier before the next call.
#[inline(always)]
unsafe fn peak_of(units: &Units, warp: u32) -> f32 {
    let mut peak = units[0][0].max(units[0][1]).max(units[1][0].max(units[1][1]));
    for level in 2..5 {
        peak = peak.max(warp::shuffle_xor(peak, 1 << level));
    }
    // SAFETY: each warp has a slot, and barriers part the writes from the reads.
    let [a, b, c, d] = unsafe {
        if warp::lane_id() == 0 {
            PEAKS.write(warp, peak);
        }
        thread::sync_threads();
        PEAKS.read4(0)
    };
    a.max(b).max(c.max(d))
}

impl<const B: usize> Kernel for Shallow<B> {
    const THREADS: u32 = WARPS as u32 * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = 3;
    /// The usual form spills a few addresses, for half as many warps again. Biases and many inputs cost the rest.
    const SPILL_BYTES: u32 = 512;
    const SHARED_BYTES: u32 = SHELF_BYTES + 4 * WARPS as u32;

    fn form(&self) -> Form {
        let network = &self.pass.chain.network;
        let own = form::chosen([(TWO_LAYERS, network.hidden_layers == 2), (MANY_INPUTS, network.inputs > 32)]);
        Form { paths: self.pass.paths() | self.upstream.paths() | own, variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.slabs as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let mut pass = self.pass;
        let layers = 1 + u32::from(has_path(TWO_LAYERS));
        (pass.chain.network.hidden_layers, pass.chain.network.width, pass.chain.network.outputs) =
            (layers, 16 * B as u32, pass.chain.network.outputs.min(16));
        let Gradients { chain, x, .. } = &pass;
        let (warp, slab, inputs) = (own_warp(), thread::block_idx(), chain.network.columns(0) / 16);
        let panel = |layer, rows, columns| Panel { layer, first_row: 0, rows, first_column: 0, columns };
        let panels = [panel(0, B as u32, inputs), panel(1, B as u32, B as u32), panel(layers, 1, B as u32)];
        let (mut first, mut first_rest) = (Patch::<1, 2>::at([warp, 0]), Patch::<1, 2>::at([warp, 2]));
        let (mut middle, mut last) = (Patch::<2, 2>::at([warp / 2 * 2, warp % 2 * 2]), Patch::<1, 1>::at([0, warp]));
        let (mut common, mut step) = (f32::MIN_POSITIVE, slab);
        // SAFETY: the steps are within the padded rows, and barriers part the writes of each shelf from its reads.
        unsafe {
            while step * (PADDED_ROWS as u32) < chain.rows {
                let tile = (step * WARPS as u32 + warp) * TILES as u32;
                step += self.slabs;
                let next_row = form::opaque(step * PADDED_ROWS as u32 + thread::thread_idx());
                x.prefetch(Access::of(Slot::Read), next_row);
                self.upstream.prefetch(next_row);
                chain.prefetch_masks::<B>((step * WARPS as u32 + warp) * TILES as u32);

                // Read now, so that their wait overlaps that of the upstream gradient.
                let mut few = [[[0; 4]; TILES]; 2];
                if !has_path(MANY_INPUTS) {
                    few = [read_input(chain, x, tile, 0), read_input(chain, x, tile, inputs - 1)];
                }
                let ([seeds], units) = self.seeds(tile);
                let peak = peak_of(&units, warp);
                if peak > common {
                    let factor = common * inverse(peak);
                    first.scale(factor);
                    first_rest.scale(factor);
                    middle.scale(factor);
                    last.scale(factor);
                    common = peak;
                }
                SEEDS.put_slopes(warp, 0, in_common_unit(seeds, &units, common));
                if !has_path(MANY_INPUTS) {
                    FEW_INPUTS.put(warp, 0, few[0]);
                    FEW_INPUTS.put(warp, 1, few[1]);
                }
                let mut values = chain.run::<B, TILES>(
                    Way::Forth,
                    tile,
                    1,
                    #[inline(always)]
                    |term| match term {
                        _ if has_path(MANY_INPUTS) => read_input(chain, x, tile, term),
                        0 => few[0],
                        _ => few[1],
                    },
                    |_, _| {},
                );
                if has_path(TWO_LAYERS) {
                    for place in 0..B {
                        EARLIER.put(warp, place as u32, values[place]);
                    }
                    // Keeps the assembler from loading the next weights so early that it must spill.
                    warp::sync_warp();
                    values = chain.step(Way::Forth, tile, 1, &values);
                }
                for place in 0..B {
                    LATER.put(warp, place as u32, values[place]);
                }
                thread::sync_threads();
                last.add::<1, 4, TILES, 8>(&panels[2], SEEDS, LATER);
                let mut slopes = chain.run::<B, TILES>(Way::Back, tile, 1, |_| seeds, |_, _| {});
                thread::sync_threads();
                if has_path(TWO_LAYERS) {
                    for place in 0..B {
                        LATER.put_slopes(warp, place as u32, in_common_unit(slopes[place], &units, common));
                    }
                    slopes = chain.step(Way::Back, tile, 0, &slopes);
                    thread::sync_threads();
                    middle.add::<4, 4, TILES, 2>(&panels[1], LATER, EARLIER);
                    thread::sync_threads();
                }
                // Many inputs are read again, since a shelf of their own would not fit.
                for term in 0..if has_path(MANY_INPUTS) { form::opaque(inputs) } else { 0 } {
                    EARLIER.put(warp, term, read_input(chain, x, tile, term));
                }
                for place in 0..B {
                    LATER.put_slopes(warp, place as u32, in_common_unit(slopes[place], &units, common));
                }
                pass.put_input_gradient(tile, &slopes, &units);
                thread::sync_threads();
                if has_path(MANY_INPUTS) {
                    first.add::<4, 4, TILES, 4>(&panels[0], LATER, EARLIER);
                    first_rest.add::<4, 4, TILES, 4>(&panels[0], LATER, EARLIER);
                } else {
                    first.add::<4, 2, TILES, 8>(&panels[0], LATER, FEW_INPUTS);
                }
            }
            first.write(&pass, &panels[0], slab, common);
            if has_path(MANY_INPUTS) {
                first_rest.write(&pass, &panels[0], slab, common);
            }
            if has_path(TWO_LAYERS) {
                middle.write(&pass, &panels[1], slab, common);
            }
            last.write(&pass, &panels[2], slab, common);
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}
