//! The GPU's schedule. A block walks down its tile, 8 rows at a time.
//!
//! Each thread filters one column downwards, out of registers. It then filters 8 pixels of one row and channel across,
//! out of shared memory, which takes 18 reads rather than 88. The results go back to the columns' threads, so that all
//! accesses to global memory are coalesced.

use super::stage::{Place, RADIUS, Stage, TAPS, WINDOW};
use super::tiles::{COLUMNS, Column, RUN, Tiles, pixels};
use crate::gpu::form::opaque;
use crate::gpu::{block, form, shared::Shared, thread};
use crate::math::float::mul_add;

/// What a run of outputs reads.
const SPAN: usize = RUN + TAPS - 1;
/// Slots of four floats in a row. It is odd, so that the 8 rows of a column lie in different banks.
const PITCH: u32 = COLUMNS as u32 + 1;
const SLOT_BYTES: u32 = RUN as u32 * PITCH * 16;
pub(super) const SHARED_BYTES: u32 = SLOT_BYTES + block::sum_bytes(COLUMNS as u32, 1);

const SLOTS: Shared<f32> = Shared::at(0);
const PARTIALS: Shared<f32> = Shared::at(SLOT_BYTES);

#[inline(always)]
fn slot(row: u32, column: u32) -> u32 {
    4 * (row * PITCH + column)
}

/// The outputs that [`SPAN`] inputs give, handed to `output` as each is complete.
#[inline(always)]
fn filter<S: Stage>(input: impl Fn(usize) -> [f32; 4], mut output: impl FnMut(usize, [f32; 4])) {
    let mut sums = [[0.0; 4]; RUN];
    for step in 0..SPAN {
        let values = input(step);
        for place in 0..RUN {
            let tap = step.wrapping_sub(place);
            if tap < TAPS {
                for quantity in 0..S::QUANTITIES {
                    sums[place][quantity] = mul_add(WINDOW[tap], values[quantity], sums[place][quantity]);
                }
            }
            if tap == TAPS - 1 {
                output(place, sums[place]);
            }
        }
    }
}

/// The sources in `N` rows of a column from `top` on, or zeros outside the image.
///
/// # Safety
/// The sources must have the tiles' shape.
#[inline(always)]
unsafe fn load<S: Stage, const N: usize>(tiles: &Tiles, stage: &S, column: Column, top: u32) -> [[f32; 3]; N] {
    let mut rows = [[0.0; 3]; N];
    let mut read = |row: usize, place: Place| {
        for source in 0..S::SOURCES {
            // SAFETY: it is called only with places in the images.
            rows[row][source] = unsafe { stage.sources()[source].read(place.index) };
        }
    };
    let locate = |row: usize| tiles.locate(column, top.wrapping_add(row as u32));
    if locate(0).0 & locate(N - 1).0 {
        for row in 0..N {
            read(row, locate(row).1);
        }
    } else {
        for row in 0..N {
            if let (true, place) = locate(row) {
                read(row, place);
            }
        }
    }
    rows
}

/// Finishes a run of a column from `top` on, and gives the sum of its terms.
///
/// # Safety
/// The column must be this thread's target, and the thread's slots hold its blurred values.
#[inline(always)]
unsafe fn finish<S: Stage>(
    tiles: &Tiles,
    stage: &S,
    column: Column,
    top: u32,
    fetched: [[[f32; 1]; 2]; RUN],
    factor: f32,
) -> f32 {
    let mut sum = 0.0;
    let locate = |row: usize| tiles.locate(column, top + row as u32);
    // SAFETY: the caller's contract; only places in the images are finished.
    let mut finish_row = |row: usize, place| unsafe {
        let [a, b, c, d] = SLOTS.read4(slot(row as u32, thread::thread_idx()));
        sum += stage.finish(place, [[a], [b], [c], [d]], fetched[row], factor, form::has_path)[0];
    };
    // Away from the borders no row needs a branch, so their latencies overlap.
    if locate(0).0 & locate(0).1.is_in_map & locate(RUN - 1).1.is_in_map {
        for row in 0..RUN {
            finish_row(row, Place { is_in_map: true, ..locate(row).1 });
        }
    } else {
        for row in 0..RUN {
            if let (true, place) = locate(row) {
                finish_row(row, place);
            }
        }
    }
    sum
}

/// # Safety
/// As for [`Kernel::gpu`](crate::kernel::Kernel::gpu).
#[inline(always)]
pub(super) unsafe fn run<S: Stage, const GROUP: usize>(tiles: &Tiles, stage: &S) {
    let own = thread::thread_idx();
    let tile = tiles.tile::<GROUP>(thread::block_idx(), S::RUNS_BACKWARDS);
    let source = tiles.source::<GROUP>(tile, own);
    let target = tiles.target::<GROUP>(tile, own);
    let filters_across = own < (pixels(GROUP) * GROUP) as u32;
    let run = own / (RUN * GROUP) as u32;
    let channel = own / RUN as u32 % GROUP as u32;
    let first = slot(own % RUN as u32, run * (RUN * GROUP) as u32 + channel);
    let along = |pixel: usize| first + slot(0, (pixel * GROUP) as u32);

    // SAFETY: global indices come from `locate`, and a target has one thread. Between two barriers a slot is either only
    // read, or touched by one thread: that of its column, or that of its run.
    unsafe {
        let factor = stage.factor();
        let mut sum = 0.0;
        let mut window = load::<S, SPAN>(tiles, stage, source, tile.top.wrapping_sub(RADIUS as u32));
        let mut top = tile.top;
        while top < tile.bottom {
            filter::<S>(
                #[inline(always)]
                |row| S::quantities(window[row]),
                #[inline(always)]
                |row, sums| SLOTS.write4(slot(row as u32, own), sums),
            );
            let mut fetched = [[[0.0]; 2]; RUN];
            for row in 0..RUN {
                let (is_inside, place) = tiles.locate(target, opaque(top) + row as u32);
                fetched[row] = stage.fetch(if is_inside { place.index as u32 } else { 0 } as usize);
            }
            thread::sync_threads();

            let mut blurred = [[0.0; 4]; RUN];
            if filters_across {
                filter::<S>(
                    #[inline(always)]
                    |pixel| SLOTS.read4(along(pixel)),
                    #[inline(always)]
                    |pixel, sums| blurred[pixel] = sums,
                );
            }
            thread::sync_threads();
            if filters_across {
                for pixel in 0..RUN {
                    SLOTS.write4(along(pixel), blurred[pixel]);
                }
            }
            // The next rows are on their way while these are finished.
            let is_last = top + RUN as u32 >= tile.bottom;
            let next_top = opaque(top) + (RUN + RADIUS) as u32;
            let next = if is_last { [[0.0; 3]; RUN] } else { load::<S, RUN>(tiles, stage, source, next_top) };
            for row in 0..SPAN {
                window[row] = if row < TAPS - 1 { window[RUN + row] } else { next[row + 1 - TAPS] };
            }
            thread::sync_threads();
            sum += finish(tiles, stage, target, opaque(top), fetched, factor);
            top += RUN as u32;
        }

        if stage.total().partials.is_present() {
            block::deposit(PARTIALS, &[sum]);
            thread::sync_threads();
            if own == 0 {
                stage.total().put(thread::block_idx() as usize, block::collect(PARTIALS, 1, COLUMNS as u32, 0));
            }
        }
    }
}
