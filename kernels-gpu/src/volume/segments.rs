//! Where each ray's samples lie in a packed list.

use core::ops::Range;

use super::ray::March;
use crate::buffer::{Input, Output};
use crate::gpu::{thread, warp};
use crate::kernel::{ItemKernel, Kernel, task_range};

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

impl FindSegments {
    /// Where a ray's samples start, which is `samples` from `rays` on.
    ///
    /// # Safety
    /// `ray_index` must hold `samples` indices.
    #[inline(always)]
    unsafe fn search(&self, ray: usize) -> u32 {
        // The offset is in `low..=low + len`.
        let (mut low, mut len) = match ray {
            0 => (0, 0),
            _ if ray >= self.rays => (self.samples, 0),
            _ => (0, self.samples),
        };
        while len > 0 {
            let part = len / PARTS + 1;
            let mut passed = 0;
            for probe in 1..PARTS {
                // SAFETY: the index is in `low..low + len`, which stays within the samples.
                let owner = unsafe { self.ray_index.read((low + (probe * part).min(len) - 1) as usize) };
                passed += if (probe * part <= len) & (owner < ray as i32) { part } else { 0 };
            }
            (low, len) = (low + passed, (len - passed).min(part - 1));
        }
        low
    }
}

impl ItemKernel for FindSegments {
    const ITEMS_PER_TASK: usize = 1024;

    fn items(&self) -> usize {
        self.rays + 1
    }

    #[inline(always)]
    unsafe fn item(&self, ray: usize) {
        // SAFETY: the offset is this item's.
        unsafe { self.offsets.write(ray, self.search(ray)) }
    }
}

/// [`FindSegments`] for all the samples of `march`. A search ends in several misses of the cache, so only every 32nd
/// ray is searched for, and the rest follow from their counts. They stay between the offsets that were found, but
/// need not rise if the counts overflow, which only `RayGradients` tolerates.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindMarchedSegments {
    pub find: FindSegments,
    pub march: March,
}

impl FindMarchedSegments {
    const GROUP: usize = warp::SIZE as usize;

    /// # Safety
    /// The march must be for as many rays as the search.
    #[inline(always)]
    unsafe fn count(&self, ray: usize) -> u32 {
        // SAFETY: the ray is in range.
        if ray < self.find.rays { unsafe { self.march.path(ray) }.steps } else { 0 }
    }
}

impl Kernel for FindMarchedSegments {
    fn blocks(&self) -> usize {
        self.find.items().div_ceil(Self::THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let ray = thread::global_idx(Self::THREADS as usize);
        let lane = warp::lane_id() as usize;
        // SAFETY: the whole warp reaches each exchange, and the offset is this thread's.
        unsafe {
            let count = self.count(ray);
            let found = self.find.search(ray - lane + lane % 2 * Self::GROUP);
            let start = warp::shuffle(found, 0);
            let end = warp::shuffle(found, 1);
            let offset = start + warp::running_total(count).wrapping_sub(count).min(end - start);
            if ray <= self.find.rays {
                self.find.offsets.write(ray, offset);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.find.items().div_ceil(Self::GROUP)
    }

    #[inline(always)]
    unsafe fn cpu(&self, group: usize) {
        // SAFETY: the group's offsets are this task's.
        unsafe {
            let start = self.find.search(group * Self::GROUP);
            let end = self.find.search((group + 1) * Self::GROUP);
            let mut before = 0u32;
            for ray in task_range(group, Self::GROUP, self.find.items()) {
                self.find.offsets.write(ray, start + before.min(end - start));
                before = before.wrapping_add(self.count(ray));
            }
        }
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
    pub(crate) unsafe fn of(&self, ray: usize) -> Segment {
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
