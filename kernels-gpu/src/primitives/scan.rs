//! Exclusive prefix sums, which saturate, and their inverse.

use super::{Count, PER_THREAD, THREADS, TILE};
use crate::buffer::{Input, Output};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::kernel::{ItemKernel, Kernel, task_range};

const WARPS: u32 = THREADS / warp::SIZE;
pub(super) const SCAN_BYTES: u32 = WARPS * 4;

/// The sum of `value` over the threads before this one, and over the whole block.
///
/// # Safety
/// The whole block must call it, and the first [`SCAN_BYTES`] of shared memory be free.
#[inline(always)]
pub(super) unsafe fn scan_block(value: u32) -> (u32, u32) {
    let totals = Shared::<u32>::at(0);
    let lane = warp::lane_id();
    let own_warp = thread::thread_idx() / warp::SIZE;
    let mut through = value;
    for level in 0..5 {
        let below = warp::shuffle_up(through, 1 << level);
        through = through.saturating_add(if lane >= 1 << level { below } else { 0 });
    }
    let below = warp::shuffle_up(through, 1);
    let mut before = if lane == 0 { 0 } else { below };
    let mut total = 0u32;
    // SAFETY: each warp has a word, and barriers part its write from the reads.
    unsafe {
        if lane == warp::SIZE - 1 {
            totals.write(own_warp, through);
        }
        thread::sync_threads();
        for other in 0..WARPS {
            let sum = totals.read(other);
            before = before.saturating_add(if other < own_warp { sum } else { 0 });
            total = total.saturating_add(sum);
        }
        thread::sync_threads();
    }
    (before, total)
}

/// Replaces at most a [`TILE`] of `values` by their prefix sums from `carry` on, and returns the sum after the last.
///
/// # Safety
/// As for [`scan_block`], and the values must be this block's.
#[inline(always)]
unsafe fn scan_tile_on_gpu(values: Output<u32>, start: usize, end: usize, carry: u32) -> u32 {
    let first = start + thread::thread_idx() as usize * PER_THREAD;
    // SAFETY: the caller's contract, and each value has one thread.
    unsafe {
        let own: [u32; PER_THREAD] = core::array::from_fn(|i| if first + i < end { values.read(first + i) } else { 0 });
        let (before, total) = scan_block(own.iter().fold(0, |sum, &value| value.saturating_add(sum)));
        let mut sum = carry.saturating_add(before);
        for i in 0..PER_THREAD {
            if first + i < end {
                values.write(first + i, sum);
            }
            sum = sum.saturating_add(own[i]);
        }
        carry.saturating_add(total)
    }
}

#[inline(always)]
fn scan_slice(values: &mut [u32], carry: u32) -> u32 {
    values.iter_mut().fold(carry, |sum, value| sum.saturating_add(core::mem::replace(value, sum)))
}

/// Copies `values[order[i]]`, or without `order` `values[i]`, to `sums[i]`, and adds up each tile.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SumTiles {
    pub values: Input<u32>,
    pub order: Input<u32>,
    pub count: Count,
    pub sums: Output<u32>,
    pub tile_sums: Output<u32>,
}

impl SumTiles {
    /// # Safety
    /// `index` must be below the count.
    #[inline(always)]
    unsafe fn value(&self, index: usize) -> u32 {
        // SAFETY: the caller's contract, and `order` holds places in `values`.
        unsafe { self.values.read(if self.order.is_present() { self.order.read(index) as usize } else { index }) }
    }
}

impl Kernel for SumTiles {
    const SHARED_BYTES: u32 = SCAN_BYTES;

    fn blocks(&self) -> usize {
        self.count.most_tiles()
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let tile = thread::block_idx() as usize;
        let place = |turn| tile * TILE + turn * THREADS as usize + thread::thread_idx() as usize;
        // SAFETY: the tile is this block's, which returns as a whole or not at all.
        unsafe {
            let count = self.count.get();
            if tile * TILE >= count {
                return;
            }
            let own: [u32; PER_THREAD] = core::array::from_fn(|turn| self.value(place(turn).min(count - 1)));
            let mut sum = 0u32;
            for turn in 0..PER_THREAD {
                if place(turn) < count {
                    self.sums.write(place(turn), own[turn]);
                    sum = sum.saturating_add(own[turn]);
                }
            }
            let (_, total) = scan_block(sum);
            if thread::thread_idx() == 0 {
                self.tile_sums.write(tile, total);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.blocks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let mut total = 0u32;
        // SAFETY: the tile is this task's.
        unsafe {
            for index in task_range(task, TILE, self.count.get()) {
                let value = self.value(index);
                self.sums.write(index, value);
                total = total.saturating_add(value);
            }
            self.tile_sums.write(task, total);
        }
    }
}

/// Scans each row of a `table` that has a column for each tile of `count`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScanRows {
    pub table: Output<u32>,
    pub rows: usize,
    pub count: Count,
    /// `[rows]`.
    pub totals: Output<u32>,
}

impl ScanRows {
    /// Such rows take a thread each, and not a block.
    #[inline(always)]
    fn are_short(&self) -> bool {
        self.count.most_tiles() <= PER_THREAD
    }

    /// # Safety
    /// The row must be in range and this thread's.
    #[inline(always)]
    unsafe fn scan_alone(&self, row: usize) {
        let start = row * self.count.most_tiles();
        let mut total = 0u32;
        // SAFETY: the caller's contract.
        unsafe {
            for cell in start..start + self.count.get().div_ceil(TILE) {
                let value = self.table.read(cell);
                self.table.write(cell, total);
                total = total.saturating_add(value);
            }
            self.totals.write(row, total);
        }
    }
}

impl Kernel for ScanRows {
    const SHARED_BYTES: u32 = SCAN_BYTES;

    fn blocks(&self) -> usize {
        if self.are_short() { self.rows.div_ceil(THREADS as usize) } else { self.rows }
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        if self.are_short() {
            let row = thread::global_idx(THREADS as usize);
            if row < self.rows {
                // SAFETY: the row is in range and this thread's.
                unsafe { self.scan_alone(row) }
            }
            return;
        }
        let row = thread::block_idx() as usize;
        let mut start = row * self.count.most_tiles();
        let mut total = 0;
        // SAFETY: the row is this block's.
        unsafe {
            let end = start + self.count.get().div_ceil(TILE);
            while start < end {
                total = scan_tile_on_gpu(self.table, start, end, total);
                start += TILE;
            }
            if thread::thread_idx() == 0 {
                self.totals.write(row, total);
            }
        }
    }

    fn tasks(&self) -> usize {
        1
    }

    #[inline(always)]
    unsafe fn cpu(&self, _: usize) {
        // SAFETY: there is one task.
        (0..self.rows).for_each(|row| unsafe { self.scan_alone(row) });
    }
}

/// Scans each tile of `sums` from its start on.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScanTiles {
    pub sums: Output<u32>,
    pub tile_starts: Input<u32>,
    pub count: Count,
}

impl Kernel for ScanTiles {
    const SHARED_BYTES: u32 = SCAN_BYTES;

    fn blocks(&self) -> usize {
        self.count.most_tiles()
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let tile = thread::block_idx() as usize;
        // SAFETY: the tile is this block's.
        unsafe {
            let count = self.count.get();
            if tile * TILE < count {
                scan_tile_on_gpu(self.sums, tile * TILE, count, self.tile_starts.read(tile));
            }
        }
    }

    fn tasks(&self) -> usize {
        self.blocks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the tile is this task's.
        unsafe {
            let items = task_range(task, TILE, self.count.get());
            if !items.is_empty() {
                scan_slice(self.sums.slice(items), self.tile_starts.read(task));
            }
        }
    }
}

/// The last of the first `count` ascending `starts` that is at most `place`, or 0 if there is none.
///
/// # Safety
/// `starts` must hold `count` words.
#[inline(always)]
pub unsafe fn owner_of(starts: Input<u32>, count: u32, place: u32) -> u32 {
    let mut low = 0;
    let mut left = count;
    while left > 1 {
        let half = left / 2;
        // SAFETY: `low + left <= count`.
        low += if unsafe { starts.read((low + half) as usize) } <= place { half } else { 0 };
        left -= half;
    }
    low
}

/// Lists each of `count` items as often as its share of the prefix sums `starts`. With shares of 0 and 1 that compacts.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Expand {
    pub starts: Input<u32>,
    pub count: u32,
    pub items: Output<u32>,
}

impl ItemKernel for Expand {
    fn items(&self) -> usize {
        self.items.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: the place is this item's.
        unsafe { self.items.write(index, owner_of(self.starts, self.count, index as u32)) }
    }
}
