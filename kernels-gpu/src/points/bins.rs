//! Sorting discs into a pyramid of grids, so that a tile of pixels finds its own in a few contiguous runs.
//!
//! The cells of level `l` are `4 · 2ˡ` pixels wide. A disc goes to the lowest level at which it reaches at most one
//! cell's width past its top left pixel, and there to the cell of that pixel. Each disc is thus stored once, whatever
//! its size and however many share its cell, and the host knows the size of the scratch without asking the device.
//! The order within the store varies from run to run; the keys that rank the discs do not.

use core::ops::Range;

use super::disc::{Disc, Screen, Span};
use crate::buffer::{Input, Output};
use crate::gpu::{atomic, thread, warp};
use crate::kernel::{ItemKernel, Kernel, task_range};

pub const FINEST_SHIFT: u32 = 2;
pub const MAX_LEVELS: u32 = 16;
pub const MAX_SIDE: usize = 1 << (FINEST_SHIFT + MAX_LEVELS - 1);
const NO_CELL: u32 = u32::MAX;

/// The layout `[images, rows of all levels, pitch]` of a number for each cell, which must be fewer than 2³².
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Cells {
    pub screen: Screen,
    pub images: u32,
    pub levels: u32,
    pub rows: u32,
    /// The cells in a row of the finest level, and one more for the end of the last.
    pub pitch: u32,
}

/// The lowest level whose cells are `reach` pixels wide.
#[inline(always)]
fn level_for(reach: u32) -> u32 {
    u32::BITS - (reach.saturating_sub(1) >> FINEST_SHIFT).leading_zeros()
}

impl Cells {
    /// Both sides must be from 1 to [`MAX_SIDE`].
    pub fn new(screen: Screen, images: u32) -> Self {
        let levels = level_for(screen.height.max(screen.width) - 1) + 1;
        let cells = Self { screen, images, levels, rows: 0, pitch: ((screen.width - 1) >> FINEST_SHIFT) + 2 };
        Self { rows: cells.first_row(levels), ..cells }
    }

    #[inline(always)]
    fn first_row(&self, level: u32) -> u32 {
        // The sum of `n >> l` over all `l`.
        let halvings = |n: u32| 2 * n - n.count_ones();
        let last = (self.screen.height - 1) >> FINEST_SHIFT;
        halvings(last) - halvings(last >> level) + level
    }

    #[inline(always)]
    fn row_start(&self, image: u32, level: u32, row: u32) -> u32 {
        (image * self.rows + self.first_row(level) + row) * self.pitch
    }

    /// The cells of a level, along one axis, whose discs can reach these pixels.
    #[inline(always)]
    pub(super) fn near([first, last]: Span, level: u32) -> Range<u32> {
        (first >> (FINEST_SHIFT + level)).saturating_sub(1)..(last >> (FINEST_SHIFT + level)) + 1
    }

    /// The stored discs of one row of cells that can reach these columns.
    ///
    /// # Safety
    /// `starts` must come from [`PlaceRows`], and the other arguments be in range.
    #[inline(always)]
    pub(super) unsafe fn run(&self, starts: Input<u32>, image: u32, level: u32, row: u32, columns: Span) -> Range<u32> {
        let first = self.row_start(image, level, row);
        let cells = Self::near(columns, level);
        // SAFETY: the caller's contract, and a row has one more entry than cells.
        unsafe { starts.read((first + cells.start) as usize)..starts.read((first + cells.end) as usize) }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Cloud {
    pub count: usize,
    /// `[count, 3]`.
    pub points: Input<f32>,
    pub radius: Input<f32>,
}

impl Cloud {
    /// # Safety
    /// The point must be in range.
    #[inline(always)]
    unsafe fn read(&self, point: usize) -> [f32; 4] {
        // SAFETY: the caller passes a point in range.
        let ([x, y, z], radius) = unsafe { (self.points.read_array(3 * point), self.radius.read(point)) };
        [x, y, z, radius]
    }
}

/// Counts the discs of each cell.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CountPoints {
    pub cloud: Cloud,
    pub cells: Cells,
    /// The least and the greatest depth to draw: finite, and not negative.
    pub depths: [f32; 2],
    /// `[images + 1]`.
    pub offsets: Input<i32>,
    /// Zeroed.
    pub counts: Output<u32>,
    /// `[points, 2]`: the cell, and the disc's rank within it.
    pub tickets: Output<u32>,
}

impl CountPoints {
    /// Some image in range, even if the offsets are malformed.
    ///
    /// # Safety
    /// There must be at least one image, and an offset for each.
    #[inline(always)]
    unsafe fn image_of(&self, point: usize) -> u32 {
        let (mut low, mut high) = (0, self.cells.images);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            // SAFETY: `middle < images`.
            let starts_before = unsafe { self.offsets.read(middle as usize) } <= point as i32;
            (low, high) = if starts_before { (middle, high) } else { (low, middle) };
        }
        low
    }
}

impl ItemKernel for CountPoints {
    fn items(&self) -> usize {
        self.cloud.count
    }

    #[inline(always)]
    unsafe fn item(&self, point: usize) {
        // SAFETY: the point is in range and its ticket this item's. Bounds lie within the screen, so their cell exists.
        unsafe {
            let disc = Disc::from_array(self.cloud.read(point));
            let image = self.image_of(point);
            let mut ticket = [NO_CELL, 0];
            if let Some(([top, bottom], [left, right])) =
                self.cells.screen.bounds(&disc).filter(|_| disc.is_drawn(self.depths))
            {
                let level = level_for((bottom - top).max(right - left));
                let shift = FINEST_SHIFT + level;
                let cell = self.cells.row_start(image, level, top >> shift) + (left >> shift);
                ticket = [cell, atomic::add_u32(self.counts.address(cell as usize, 1), 1)];
            }
            self.tickets.write_wide(2 * point, ticket);
        }
    }
}

/// Gives each row of cells a piece of the store, and turns its counts into the starts of its cells.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PlaceRows {
    pub cells: Cells,
    /// A number for each cell, then one zero that counts the discs placed so far.
    pub counts: Output<u32>,
}

impl PlaceRows {
    const ROWS_PER_TASK: usize = 64;
    /// Adjacent cells that a GPU thread loads together.
    const CELLS_PER_THREAD: usize = 8;

    #[inline(always)]
    fn rows(&self) -> usize {
        self.cells.images as usize * self.cells.rows as usize
    }

    /// # Safety
    /// The counts must have their extra last word, which threads access only atomically.
    #[inline(always)]
    unsafe fn reserve(&self, discs: u32) -> u32 {
        // SAFETY: the counter follows the cells, and is only accessed atomically.
        unsafe { atomic::add_u32(self.counts.address(self.rows() * self.cells.pitch as usize, 1), discs) }
    }

    /// A GPU thread's cells from `first` on, with zeros from `end` on.
    ///
    /// # Safety
    /// `end` must lie within the counts, and the cells from `first` on be this thread's.
    #[inline(always)]
    unsafe fn read_counts(&self, first: usize, end: usize) -> [u32; Self::CELLS_PER_THREAD] {
        // SAFETY: the caller passes an end within the counts, and the cells before it are this thread's.
        core::array::from_fn(|cell| if first + cell < end { unsafe { self.counts.read(first + cell) } } else { 0 })
    }
}

impl Kernel for PlaceRows {
    const THREADS: u32 = 64;

    fn blocks(&self) -> usize {
        self.rows().div_ceil((Self::THREADS / warp::SIZE) as usize)
    }

    /// A warp takes a row.
    #[inline(always)]
    unsafe fn gpu(&self) {
        const STEP: usize = PlaceRows::CELLS_PER_THREAD * warp::SIZE as usize;
        let row = (thread::block_idx() * (Self::THREADS / warp::SIZE) + thread::thread_idx() / warp::SIZE) as usize;
        let pitch = self.cells.pitch as usize;
        let lane = warp::lane_id();
        let first = row * pitch + lane as usize * Self::CELLS_PER_THREAD;
        let end = (row + 1) * pitch;
        if row >= self.rows() {
            return;
        }
        // SAFETY: the row is in range, and each of its cells has one thread.
        unsafe {
            let mut own = 0;
            for step in 0..pitch.div_ceil(STEP) {
                own += self.read_counts(first + step * STEP, end).iter().sum::<u32>();
            }
            let total = warp::shuffle(warp::running_total(own), warp::SIZE - 1);
            if total == 0 {
                return;
            }
            let mut next = warp::shuffle(if lane == 0 { self.reserve(total) } else { 0 }, 0);
            for step in 0..pitch.div_ceil(STEP) {
                let (first, counts) = (first + step * STEP, self.read_counts(first + step * STEP, end));
                let own: u32 = counts.iter().sum();
                let after = next + warp::running_total(own);
                let mut start = after - own;
                for cell in 0..Self::CELLS_PER_THREAD {
                    if first + cell < end {
                        self.counts.write(first + cell, start);
                    }
                    start += counts[cell];
                }
                next = warp::shuffle(after, warp::SIZE - 1);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.rows().div_ceil(Self::ROWS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let pitch = self.cells.pitch as usize;
        for row in task_range(task, Self::ROWS_PER_TASK, self.rows()) {
            // SAFETY: the row is in range and this task's.
            unsafe {
                let counts = self.counts.slice(row * pitch..(row + 1) * pitch);
                let mut start = self.reserve(counts.iter().sum());
                for count in counts {
                    start += core::mem::replace(count, start);
                }
            }
        }
    }
}

/// Copies each disc to its place in the store.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FillCells {
    pub cloud: Cloud,
    pub starts: Input<u32>,
    pub tickets: Input<u32>,
    /// `[points, 4]`: position and radius.
    pub discs: Output<f32>,
    /// `[points]`: where each stored disc came from.
    pub rows: Output<u32>,
}

impl ItemKernel for FillCells {
    fn items(&self) -> usize {
        self.cloud.count
    }

    #[inline(always)]
    unsafe fn item(&self, point: usize) {
        // SAFETY: the point is in range. The tickets of a cell count up from 0, so each has a place of its own.
        unsafe {
            let [cell, rank] = self.tickets.read_wide(2 * point);
            let disc = self.cloud.read(point);
            if cell != NO_CELL {
                let place = (self.starts.read(cell as usize) + rank) as usize;
                self.discs.write_wide(4 * place, disc);
                self.rows.write(place, point as u32);
            }
        }
    }
}
