//! One pass of a stable radix sort: count each tile's digits, scan the counts, and scatter.

use super::scan::{SCAN_BYTES, scan_block};
use super::{Count, PER_THREAD, THREADS, TILE};
use crate::buffer::{Input, Output};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};

pub const DIGIT_BITS: u32 = 8;
/// A thread for each.
pub const DIGITS: usize = THREADS as usize;
/// A key that a pass leaves out, which compacts the rest at no cost.
pub const DROPPED: u32 = u32::MAX;
const WARPS: u32 = THREADS / warp::SIZE;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pass {
    pub keys: Input<u32>,
    pub count: Count,
    pub shift: u32,
    /// At most [`DIGIT_BITS`].
    pub bits: u32,
    /// `[2^bits, tiles]`.
    pub table: Output<u32>,
}

impl Pass {
    #[inline(always)]
    fn digit(&self, key: u32) -> u32 {
        key >> self.shift & ((1 << self.bits) - 1)
    }

    #[inline(always)]
    fn cell(&self, digit: usize, tile: usize) -> usize {
        digit * self.count.most_tiles() + tile
    }

    /// Each warp takes a run of the tile, 32 keys at a turn.
    #[inline(always)]
    fn place(turn: usize) -> usize {
        let run = (thread::thread_idx() / warp::SIZE) as usize * PER_THREAD;
        thread::block_idx() as usize * TILE + (run + turn) * warp::SIZE as usize + warp::lane_id() as usize
    }

    /// # Safety
    /// `count` must be the pass's.
    #[inline(always)]
    unsafe fn own_keys(&self, count: usize) -> [u32; PER_THREAD] {
        core::array::from_fn(|turn| {
            // SAFETY: the place is in range.
            if Self::place(turn) < count { unsafe { self.keys.read(Self::place(turn)) } } else { DROPPED }
        })
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct CountDigits(pub Pass);

impl Kernel for CountDigits {
    const SHARED_BYTES: u32 = DIGITS as u32 * 4;

    fn blocks(&self) -> usize {
        self.0.count.most_tiles()
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Self(pass) = self;
        let counts = Shared::<u32>::at(0);
        let tile = thread::block_idx() as usize;
        let digit = thread::thread_idx();
        // SAFETY: the column is this block's, and barriers part the plain accesses from the atomic ones.
        unsafe {
            let count = pass.count.get();
            if tile * TILE >= count {
                return;
            }
            let keys = pass.own_keys(count);
            counts.write(digit, 0);
            thread::sync_threads();
            for turn in 0..PER_THREAD {
                if keys[turn] != DROPPED {
                    counts.fetch_add(pass.digit(keys[turn]), 1);
                }
            }
            thread::sync_threads();
            if digit < 1 << pass.bits {
                pass.table.write(pass.cell(digit as usize, tile), counts.read(digit));
            }
        }
    }

    fn tasks(&self) -> usize {
        self.blocks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let Self(pass) = self;
        let mut counts = [0; DIGITS];
        // SAFETY: the column is this task's.
        unsafe {
            let items = task_range(task, TILE, pass.count.get());
            if items.is_empty() {
                return;
            }
            for &key in pass.keys.slice(items) {
                counts[pass.digit(key) as usize % DIGITS] += u32::from(key != DROPPED);
            }
            (0..1 << pass.bits).for_each(|digit| pass.table.write(pass.cell(digit, task), counts[digit]));
        }
    }
}

/// Follows the scan of the pass's table, which gave `totals`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScatterByDigit {
    pub pass: Pass,
    pub totals: Input<u32>,
    /// If absent, each key's place.
    pub values: Input<u32>,
    pub sorted_keys: Output<u32>,
    pub sorted_values: Output<u32>,
    /// One word for the number of keys that were not dropped, or absent.
    pub kept: Output<u32>,
}

impl ScatterByDigit {
    const WARP_COUNTS: u32 = SCAN_BYTES;
    const SHIFTS: u32 = Self::WARP_COUNTS + WARPS * THREADS * 4;
    const KEYS: u32 = Self::SHIFTS + THREADS * 4;
    const VALUES: u32 = Self::KEYS + TILE as u32 * 4;

    /// # Safety
    /// `place` must be below the count.
    #[inline(always)]
    unsafe fn value(&self, place: usize) -> u32 {
        // SAFETY: the caller's contract.
        if self.values.is_present() { unsafe { self.values.read(place) } } else { place as u32 }
    }

    /// The lanes whose key is kept and has this digit.
    #[inline(always)]
    fn peers(&self, key: u32) -> u32 {
        let digit = self.pass.digit(key);
        let mut peers = warp::ballot(key != DROPPED);
        for bit in 0..DIGIT_BITS {
            let is_set = digit >> bit & 1 == 1;
            peers &= warp::ballot(is_set) ^ if is_set { 0 } else { u32::MAX };
        }
        peers
    }
}

impl Kernel for ScatterByDigit {
    const SHARED_BYTES: u32 = Self::VALUES + TILE as u32 * 4;

    fn blocks(&self) -> usize {
        self.pass.count.most_tiles()
    }

    /// Sorts the tile in shared memory first, so that each digit's keys leave side by side.
    #[inline(always)]
    unsafe fn gpu(&self) {
        let pass = &self.pass;
        let [warp_counts, shifts, tile_keys, tile_values] =
            [Self::WARP_COUNTS, Self::SHIFTS, Self::KEYS, Self::VALUES].map(Shared::<u32>::at);
        let tile = thread::block_idx() as usize;
        let member = thread::thread_idx();
        let counter = |key| member / warp::SIZE * THREADS + pass.digit(key);
        // SAFETY: the scanned counts give each kept key a place of its own, here and in the result. Barriers part
        // the phases in shared memory.
        unsafe {
            let count = pass.count.get();
            if tile * TILE >= count {
                return;
            }
            let keys = pass.own_keys(count);
            let values: [u32; PER_THREAD] = core::array::from_fn(|turn| self.value(Pass::place(turn).min(count - 1)));
            let is_digit = member < 1 << pass.bits;
            let total = if is_digit { self.totals.read(member as usize) } else { 0 };
            let in_earlier_tiles = if is_digit { pass.table.read(pass.cell(member as usize, tile)) } else { 0 };
            (0..WARPS).for_each(|other| warp_counts.write(other * THREADS + member, 0));
            let (digit_start, kept) = scan_block(total);

            let mut ranks = [0; PER_THREAD];
            for turn in 0..PER_THREAD {
                let peers = self.peers(keys[turn]);
                let earlier = (peers & ((1 << warp::lane_id()) - 1)).count_ones();
                ranks[turn] = warp_counts.read(counter(keys[turn])) + earlier;
                warp::sync_warp();
                if keys[turn] != DROPPED && earlier == 0 {
                    warp_counts.write(counter(keys[turn]), ranks[turn] + peers.count_ones());
                }
                warp::sync_warp();
            }
            thread::sync_threads();

            let counts: [u32; WARPS as usize] =
                core::array::from_fn(|other| warp_counts.read(other as u32 * THREADS + member));
            let (mut start, in_tile) = scan_block(counts.iter().sum());
            shifts.write(member, (digit_start + in_earlier_tiles).wrapping_sub(start));
            for other in 0..WARPS {
                warp_counts.write(other * THREADS + member, start);
                start += counts[other as usize];
            }
            thread::sync_threads();

            for turn in 0..PER_THREAD {
                if keys[turn] != DROPPED {
                    let place = warp_counts.read(counter(keys[turn])) + ranks[turn];
                    tile_keys.write(place, keys[turn]);
                    tile_values.write(place, values[turn]);
                }
            }
            thread::sync_threads();

            for turn in 0..PER_THREAD as u32 {
                let place = turn * THREADS + member;
                if place < in_tile {
                    let key = tile_keys.read(place);
                    let target = shifts.read(pass.digit(key)).wrapping_add(place) as usize;
                    self.sorted_keys.write(target, key);
                    self.sorted_values.write(target, tile_values.read(place));
                }
            }
            if tile == 0 && member == 0 && self.kept.is_present() {
                self.kept.write(0, kept);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.blocks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let pass = &self.pass;
        let mut next = [0; DIGITS];
        let mut kept = 0;
        // SAFETY: the scanned counts give each kept key a place of its own.
        unsafe {
            let items = task_range(task, TILE, pass.count.get());
            if items.is_empty() {
                return;
            }
            for digit in 0..1 << pass.bits {
                next[digit] = (kept + pass.table.read(pass.cell(digit, task))) as usize;
                kept += self.totals.read(digit);
            }
            for place in items {
                let key = pass.keys.read(place);
                if key != DROPPED {
                    let target = &mut next[pass.digit(key) as usize % DIGITS];
                    self.sorted_keys.write(*target, key);
                    self.sorted_values.write(*target, self.value(place));
                    *target += 1;
                }
            }
            if task == 0 && self.kept.is_present() {
                self.kept.write(0, kept);
            }
        }
    }
}
