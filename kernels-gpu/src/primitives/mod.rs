//! Device-wide scan, radix sort and compaction. Each is a chain of kernels, so no block ever waits for another.

mod radix;
mod scan;

pub use radix::{CountDigits, DIGIT_BITS, DIGITS, DROPPED, Pass, ScatterByDigit};
pub use scan::{Expand, ScanRows, ScanTiles, SumTiles, owner_of};

use crate::buffer::Input;

/// The items of a block, or of a CPU task.
pub const TILE: usize = 2048;
const THREADS: u32 = 256;
const PER_THREAD: usize = TILE / THREADS as usize;

entries!("primitives":
    sum_tiles = SumTiles,
    scan_rows = ScanRows,
    scan_tiles = ScanTiles,
    expand = Expand,
    count_digits = CountDigits,
    scatter_by_digit = ScatterByDigit,
);

/// A number of items that perhaps only the device knows. Grids are sized for `most`, and spare blocks return.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Count {
    pub most: usize,
    /// One word, or absent.
    pub actual: Input<u32>,
}

impl Count {
    pub fn exactly(most: usize) -> Self {
        Self { most, actual: Input::ABSENT }
    }

    #[inline(always)]
    pub fn most_tiles(self) -> usize {
        self.most.div_ceil(TILE)
    }

    /// # Safety
    /// `actual` must be absent or live.
    #[inline(always)]
    pub unsafe fn get(self) -> usize {
        // SAFETY: the caller's contract.
        if self.actual.is_present() { self.most.min(unsafe { self.actual.read(0) } as usize) } else { self.most }
    }
}
