//! The CPU's schedule. A task walks down its tile with the last 11 rows in a ring, and filters in the GPU's order.

use super::stage::{Place, RADIUS, Stage, TAPS, WINDOW};
use super::tiles::{COLUMNS, Column, Tiles, pixels};
use crate::math::float::mul_add;

/// Floats that are loaded and finished together.
const LANES: usize = 8;

/// One row of each quantity.
type Row = [[f32; COLUMNS]; 4];

/// The places of a vector's floats, if they are adjacent, in the image, and all in the map or all outside it.
#[inline(always)]
fn vector_at<const GROUP: usize>(tiles: &Tiles, columns: &[Column], row: u32) -> Option<Place> {
    let (first_is_inside, first) = tiles.locate(columns[0], row);
    let (last_is_inside, last) = tiles.locate(columns[LANES - 1], row);
    // A map narrower than the vector may lie between its ends.
    let is_uniform = if first.is_in_map { last.is_in_map } else { !tiles.has_map_row(row) };
    (tiles.is_contiguous::<GROUP>() && first_is_inside && last_is_inside && is_uniform).then_some(first)
}

/// # Safety
/// The floats must lie in the images.
#[inline(always)]
unsafe fn load<S: Stage, const L: usize>(stage: &S, index: usize, row: &mut Row, slot: usize) {
    let mut sources = [[0.0; L]; 3];
    for source in 0..S::SOURCES {
        // SAFETY: the caller's contract.
        sources[source] = unsafe { stage.sources()[source].read_array(index) };
    }
    let mut quantities = [[0.0; L]; 4];
    for lane in 0..L {
        [quantities[0][lane], quantities[1][lane], quantities[2][lane], quantities[3][lane]] =
            S::quantities([sources[0][lane], sources[1][lane], sources[2][lane]]);
    }
    for quantity in 0..S::QUANTITIES {
        row[quantity][slot..slot + L].copy_from_slice(&quantities[quantity]);
    }
}

/// # Safety
/// As for [`Stage::finish`].
#[inline(always)]
unsafe fn finish<S: Stage, const L: usize>(stage: &S, place: Place, row: &Row, slot: usize, factor: f32) -> [f32; L] {
    let mut blurred = [[0.0; L]; 4];
    for quantity in 0..S::QUANTITIES {
        blurred[quantity].copy_from_slice(&row[quantity][slot..slot + L]);
    }
    // SAFETY: the caller's contract.
    unsafe { stage.finish(place, blurred, stage.fetch(place.index), factor, |path| stage.paths() & path != 0) }
}

/// Writes the weighted sum of `taps`, each at least as long as `sums`.
#[inline(always)]
fn filter(taps: [&[f32]; TAPS], sums: &mut [f32]) {
    let taps: [&[f32]; TAPS] = core::array::from_fn(|tap| &taps[tap][..sums.len()]);
    for slot in 0..sums.len() {
        let mut sum = 0.0;
        for tap in 0..TAPS {
            sum = mul_add(WINDOW[tap], taps[tap][slot], sum);
        }
        sums[slot] = sum;
    }
}

/// # Safety
/// As for [`Kernel::cpu`](crate::kernel::Kernel::cpu).
#[inline(always)]
pub(super) unsafe fn run<S: Stage, const GROUP: usize>(tiles: &Tiles, stage: &S, task: usize) {
    let tile = tiles.tile::<GROUP>(task as u32, S::RUNS_BACKWARDS);
    let sources: [Column; COLUMNS] = core::array::from_fn(|slot| tiles.source::<GROUP>(tile, slot as u32));
    let targets: [Column; COLUMNS] = core::array::from_fn(|slot| tiles.target::<GROUP>(tile, slot as u32));
    let outputs = pixels(GROUP) * GROUP;
    let mut ring = [[[0.0; COLUMNS]; 4]; TAPS];
    let (mut down, mut blurred) = ([0.0; COLUMNS], [[0.0; COLUMNS]; 4]);
    let mut total = 0.0f64;

    // SAFETY: indices come from `locate`, and the targets are this task's.
    unsafe {
        let factor = stage.factor();
        for step in 0..(tile.bottom - tile.top) as usize + TAPS - 1 {
            let row = (tile.top + step as u32).wrapping_sub(RADIUS as u32);
            let newest = &mut ring[step % TAPS];
            for start in (0..COLUMNS).step_by(LANES) {
                if let Some(place) = vector_at::<GROUP>(tiles, &sources[start..], row) {
                    load::<S, LANES>(stage, place.index, newest, start);
                    continue;
                }
                for slot in start..start + LANES {
                    match tiles.locate(sources[slot], row) {
                        (true, place) => load::<S, 1>(stage, place.index, newest, slot),
                        (false, _) => newest.iter_mut().for_each(|quantity| quantity[slot] = 0.0),
                    }
                }
            }
            if step < TAPS - 1 {
                continue;
            }

            for quantity in 0..S::QUANTITIES {
                filter(core::array::from_fn(|tap| &ring[(step + 1 + tap) % TAPS][quantity][..]), &mut down);
                filter(core::array::from_fn(|tap| &down[tap * GROUP..]), &mut blurred[quantity][..outputs]);
            }

            let row = row - RADIUS as u32;
            let mut sums = [0.0; LANES];
            for start in (0..outputs).step_by(LANES) {
                if let Some(place) = vector_at::<GROUP>(tiles, &targets[start..], row) {
                    let terms = finish::<S, LANES>(stage, place, &blurred, start, factor);
                    (0..LANES).for_each(|lane| sums[lane] += terms[lane]);
                    continue;
                }
                for slot in start..start + LANES {
                    if let (true, place) = tiles.locate(targets[slot], row) {
                        total += f64::from(finish::<S, 1>(stage, place, &blurred, slot, factor)[0]);
                    }
                }
            }
            total += f64::from(sums.iter().sum::<f32>());
        }
        if stage.total().partials.is_present() {
            stage.total().put(task, total as f32);
        }
    }
}
