//! Where each ray's samples lie in a packed list.

use core::ops::Range;

use crate::buffer::{Input, Output};
use crate::gpu::warp;
use crate::kernel::ItemKernel;

/// Parts into which each round of the search cuts its range. Their probes are loaded together.
const PARTS: u32 = 4;

/// Fills `offsets`, of length `rays + 1`, by searching the `samples` numbers in `ray_index`.
///
/// All rays follow one decision tree, in which a later ray never turns to the left of an earlier one. So the offsets
/// rise from 0 to `samples` whatever `ray_index` holds, and every sample belongs to exactly one ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindSegments {
    pub ray_index: Input<i32>,
    pub samples: u32,
    pub rays: usize,
    pub offsets: Output<u32>,
}

impl ItemKernel for FindSegments {
    const ITEMS_PER_TASK: usize = 1024;

    fn items(&self) -> usize {
        self.rays + 1
    }

    #[inline(always)]
    unsafe fn item(&self, ray: usize) {
        // The offset is in `low..=low + len`.
        let (mut low, mut len) = match ray {
            0 => (0, 0),
            _ if ray == self.rays => (self.samples, 0),
            _ => (0, self.samples),
        };
        while len > 0 {
            let (part, mut passed) = (len / PARTS + 1, 0);
            for probe in 1..PARTS {
                // SAFETY: the index is in `low..low + len`, which stays within the samples.
                let owner = unsafe { self.ray_index.read((low + (probe * part).min(len) - 1) as usize) };
                passed += if (probe * part <= len) & (owner < ray as i32) { part } else { 0 };
            }
            (low, len) = (low + passed, (len - passed).min(part - 1));
        }
        // SAFETY: the offset is this item's.
        unsafe { self.offsets.write(ray, low) }
    }
}

/// What [`FindSegments`] found.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Segments {
    pub offsets: Input<u32>,
    pub rays: usize,
}

impl Segments {
    /// # Safety
    /// `ray` must be below `rays`.
    #[inline(always)]
    pub(super) unsafe fn of(&self, ray: usize) -> Segment {
        // SAFETY: there are `rays + 1` offsets.
        let [start, end] = unsafe { self.offsets.read_array(ray) };
        Segment { start, end }
    }
}

/// One ray's samples.
#[derive(Clone, Copy)]
pub struct Segment {
    pub start: u32,
    pub end: u32,
}

impl Segment {
    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub fn contains(self, sample: u32) -> bool {
        sample.wrapping_sub(self.start) < self.end - self.start
    }

    /// Where a warp starts, so that its accesses cover whole cache lines; `end` if there are no samples.
    #[inline(always)]
    pub fn aligned_start(self) -> u32 {
        if self.start == self.end { self.end } else { self.start / warp::SIZE * warp::SIZE }
    }
}
