//! Compaction with a bit for each item, so that the scan is 32 times shorter than the list.

use crate::buffer::{Input, Output};
use crate::gpu::atomic;
use crate::kernel::ItemKernel;
use crate::primitives::owner_of;

pub const MARKS_PER_WORD: usize = 32;

/// Sets the bits of `pattern` from that of `item` on. They must lie within one word.
///
/// # Safety
/// `marks` must have that item, and other threads access it only atomically.
#[inline(always)]
pub(super) unsafe fn mark(marks: Output<u32>, item: u32, pattern: u32) {
    // SAFETY: the caller's contract.
    unsafe { atomic::or_u32(marks.address(item as usize / MARKS_PER_WORD, 1), pattern << (item % 32)) };
}

/// Counts the bits of each word.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CountMarks {
    pub marks: Input<u32>,
    pub counts: Output<u32>,
}

impl ItemKernel for CountMarks {
    const ITEMS_PER_TASK: usize = 1 << 16;

    fn items(&self) -> usize {
        self.counts.count()
    }

    #[inline(always)]
    unsafe fn item(&self, word: usize) {
        // SAFETY: the word is in range and this item's.
        unsafe { self.counts.write(word, self.marks.read(word).count_ones()) }
    }
}

/// Numbers the marked items in their order. `starts` has the number of marks before each of the `words`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Ranks {
    pub marks: Input<u32>,
    pub starts: Input<u32>,
    pub words: u32,
}

impl Ranks {
    /// The number of marked items before this one.
    ///
    /// # Safety
    /// The item must lie within the words.
    #[inline(always)]
    pub(super) unsafe fn rank_of(&self, item: u32) -> u32 {
        let word = item as usize / MARKS_PER_WORD;
        // SAFETY: the caller's contract.
        unsafe { self.starts.read(word) + (self.marks.read(word) & ((1 << (item % 32)) - 1)).count_ones() }
    }

    /// The inverse of [`Ranks::rank_of`].
    ///
    /// # Safety
    /// `rank` must be below the number of marks.
    #[inline(always)]
    pub(super) unsafe fn item_at(&self, rank: u32) -> u32 {
        // SAFETY: the owner is one of the words.
        unsafe {
            let word = owner_of(self.starts, self.words, rank);
            let marks = self.marks.read(word as usize);
            let earlier = rank - self.starts.read(word as usize);
            let mut bit = 0;
            for level in 0..5 {
                let further = bit + (16 >> level);
                bit = if (marks & ((1 << further) - 1)).count_ones() <= earlier { further } else { bit };
            }
            word * MARKS_PER_WORD as u32 + bit
        }
    }
}
