//! Adding each pixel's terms to a few rows of a gradient.
//!
//! The GPU pays for each 32-byte sector that an atomic instruction touches, however few of its floats change. So a
//! warp first sums runs of lanes with the same rows. It then lists what is left in shared memory and deals it out
//! again, so that one instruction holds all the channels of a row, and the rows that lie next to it.

use super::pixels::Pixel;
use super::rows::Channels;
use super::staging::{RECORD, RECORD_ROWS, RECORD_TERMS};
use crate::accumulator::{Accumulator, Mode};
use crate::gpu::{thread, warp};
use crate::math::resize;

/// In a list of rows to add to, a place that has none.
pub const NO_ROW: u32 = u32::MAX;

impl<const WARP: bool> Pixel<WARP> {
    /// Adds each of `terms` to a chunk of its row. `N` and `W` are at most 4.
    ///
    /// # Safety
    /// Each row must be [`NO_ROW`] or one of `sums`, whose rows are `channels` and have such a chunk. The kernel's
    /// shared memory must reach to the end of the records.
    #[inline(always)]
    pub(super) unsafe fn scatter<const N: usize, const W: usize>(
        self,
        (sums, channels): (&Accumulator, Channels),
        chunk: u32,
        rows: [u32; N],
        terms: [[f32; W]; N],
    ) {
        // SAFETY: the caller's contract, and a chunk of 2 or 4 is aligned to its size.
        unsafe {
            if WARP {
                let records = list_runs(rows, terms);
                // Tested out here, which halves the loop of the usual mode.
                return match sums.mode {
                    Mode::Atomic => {
                        deal_out::<N, W>((&Accumulator { mode: Mode::Atomic, ..*sums }, channels), chunk, records)
                    }
                    _ => deal_out::<N, W>((sums, channels), chunk, records),
                };
            }
            for place in 0..N {
                if rows[place] != NO_ROW {
                    sums.add_chunk(channels.locate::<W>(rows[place] as usize, chunk), terms[place]);
                }
            }
        }
    }
}

/// The first word of one of this warp's records.
#[inline(always)]
fn record(number: u32) -> u32 {
    (thread::thread_idx() / warp::SIZE * warp::SIZE + number) * RECORD
}

/// Writes a record for each run of lanes with the same rows, and gives their number.
///
/// # Safety
/// The whole warp must call it, with room in shared memory for the records.
#[inline(always)]
unsafe fn list_runs<const N: usize, const W: usize>(rows: [u32; N], mut terms: [[f32; W]; N]) -> u32 {
    // Idle lanes stay out of runs, whose length sets the number of steps.
    let (mut differs, mut is_idle) = (false, true);
    for place in 0..N {
        differs |= warp::shuffle_up(rows[place], 1) != rows[place];
        is_idle &= rows[place] == NO_ROW;
    }
    let terms = terms.as_flattened_mut();
    let is_listed = warp::merge_marked_runs(differs | is_idle, terms) & !is_idle;
    let listed = warp::ballot(is_listed);
    warp::sync_warp();
    if is_listed {
        let start = record((listed & ((1 << warp::lane_id()) - 1)).count_ones());
        // SAFETY: the record is this lane's, and barriers part these writes from the reads before and after.
        unsafe {
            RECORD_ROWS.write4(start, resize(rows));
            for quad in 0..(N * W).div_ceil(4) {
                let term = |offset: usize| terms.get(4 * quad + offset).copied().unwrap_or(0.0);
                RECORD_TERMS.write4(start + 4 * quad as u32, [term(0), term(1), term(2), term(3)]);
            }
        }
    }
    warp::sync_warp();
    listed.count_ones()
}

/// Adds the terms of the warp's first `records`.
///
/// # Safety
/// [`list_runs`] must have written that many records, whose rows are in range, as the chunk is.
#[inline(always)]
unsafe fn deal_out<const N: usize, const W: usize>(
    (sums, channels): (&Accumulator, Channels),
    chunk: u32,
    records: u32,
) {
    // A lane takes as much of a chunk as one atomic can.
    let piece = if W.is_multiple_of(2) { W as u32 } else { 1 };
    let per_row = W as u32 / piece;
    // Each turn takes whole rows, so a lane keeps to one channel, and lanes left over stay idle.
    let rows_per_turn = warp::SIZE / per_row;
    let part = warp::lane_id() % per_row;
    let mut number = if warp::lane_id() < rows_per_turn * per_row { warp::lane_id() / per_row } else { u32::MAX };
    while number < records * N as u32 {
        let start = record(number / N as u32);
        let place = number % N as u32;
        // SAFETY: the record was written, and its rows are those that `scatter` was given.
        unsafe {
            let row = RECORD_ROWS.read(start + place);
            let term = start + place * W as u32 + part;
            let index = channels.locate::<W>(row as usize, chunk) + part as usize;
            let values = match piece {
                1 => resize([RECORD_TERMS.read(term)]),
                2 => resize([RECORD_TERMS.read(term), RECORD_TERMS.read(term + 1)]),
                _ => RECORD_TERMS.read4(term),
            };
            match piece {
                _ if row == NO_ROW => {}
                1 => sums.add(index, [values[0]]),
                2 => sums.add_wide::<2>(index, resize(values)),
                _ => sums.add_wide(index, values),
            }
        }
        number += rows_per_turn;
    }
}
