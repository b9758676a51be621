//! A list of the few pairs of neighbouring pixels that need work: its length, and then room for two for each pixel.

use crate::buffer::{Input, Output};
use crate::gpu::{atomic, thread};
use crate::kernel::{Kernel, task_range};

/// Tasks are counted before the pairs are known, so there is one for this many pixels.
const TASK_PIXELS: usize = 1 << 14;

/// A pixel and its neighbour in the next column or row.
#[derive(Clone, Copy)]
pub struct Pair(pub u32);

impl Pair {
    #[inline(always)]
    pub fn new(pixel: u32, in_column: bool) -> Self {
        Self(pixel << 1 | u32::from(in_column))
    }
}

/// The first of `count` new places in a list.
///
/// # Safety
/// The list's length must have been cleared, and be accessed only atomically.
#[inline(always)]
pub unsafe fn reserve(pairs: Output<i32>, count: u32) -> usize {
    // SAFETY: the list starts with its length, which all threads access atomically.
    1 + unsafe { atomic::add_u32(pairs.address(0, 1).cast(), count) } as usize
}

pub trait PairPass: Copy + Sync {
    /// # Safety
    /// The pair's first pixel must lie in the pass's frame, and no other thread have the pair.
    unsafe fn visit(&self, pair: Pair);
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ForEachPair<P> {
    pub pass: P,
    /// Filled, for a frame of the size of the pass's own.
    pub pairs: Input<i32>,
    /// Of that frame.
    pub pixels: u32,
}

impl<P: PairPass> ForEachPair<P> {
    /// # Safety
    /// The list of pairs must have been filled.
    #[inline(always)]
    unsafe fn count(&self) -> usize {
        // SAFETY: the list starts with its length.
        unsafe { self.pairs.read(0) as u32 as usize }
    }

    /// # Safety
    /// `index` must be below the list's count, and this thread's.
    #[inline(always)]
    unsafe fn visit(&self, index: usize) {
        // SAFETY: the caller passes an index below `count`, and the list's pairs are in range and distinct.
        unsafe { self.pass.visit(Pair(self.pairs.read(1 + index) as u32)) }
    }
}

impl<P: PairPass> Kernel for ForEachPair<P> {
    const THREADS: u32 = 128;
    const SCATTERS_SPARSELY: bool = true;

    /// The host does not know how many pairs there are. This gives each a thread unless silhouettes are everywhere.
    #[inline(always)]
    fn blocks(&self) -> usize {
        self.pixels.div_ceil(16 * Self::THREADS).min(1024) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let mut index = (thread::block_idx() * Self::THREADS + thread::thread_idx()) as usize;
        let step = self.blocks() * Self::THREADS as usize;
        // SAFETY: the caller's contract, and the index is tested.
        unsafe {
            while index < self.count() {
                self.visit(index);
                index += step;
            }
        }
    }

    fn tasks(&self) -> usize {
        (self.pixels as usize).div_ceil(TASK_PIXELS)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the caller's contract, and the range ends at the count.
        unsafe {
            let count = self.count();
            for index in task_range(task, count.div_ceil(self.tasks()), count) {
                self.visit(index);
            }
        }
    }
}
