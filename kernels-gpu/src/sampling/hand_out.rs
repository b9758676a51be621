//! Parting the gradient of all levels among levels that the caller supplied.

use super::staging::MAX_LEVELS;
use crate::buffer::{Input, Sink};
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};

const THREADS: usize = 256;
const FLOATS_PER_THREAD: usize = 16;
const FLOATS_PER_BLOCK: usize = THREADS * FLOATS_PER_THREAD;

#[repr(C)]
#[derive(Clone, Copy)]
struct Part {
    target: Sink,
    first_float: usize,
    first_block: usize,
}

/// Puts ranges of a buffer into sinks of their own, in one launch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HandOut {
    source: Input<f32>,
    parts: [Part; MAX_LEVELS],
    blocks: usize,
}

impl HandOut {
    /// Each target comes with the place in `source` where its floats start. Only [`MAX_LEVELS`] are taken.
    pub fn new(source: Input<f32>, mut targets: impl Iterator<Item = (usize, Sink)>) -> Self {
        let mut blocks = 0;
        let parts = core::array::from_fn(|_| {
            let (first_float, target) = targets.next().unwrap_or((0, Sink::SKIP));
            let first_block = blocks;
            blocks += target.target.count().div_ceil(FLOATS_PER_BLOCK);
            Part { target, first_float, first_block }
        });
        Self { source, parts, blocks }
    }

    /// The part that a block belongs to, and its floats within that.
    #[inline(always)]
    fn locate(&self, block: usize) -> (Part, core::ops::Range<usize>) {
        let mut part = self.parts[0];
        for number in 1..MAX_LEVELS {
            if self.parts[number].first_block > block {
                break;
            }
            part = self.parts[number];
        }
        (part, task_range(block - part.first_block, FLOATS_PER_BLOCK, part.target.target.count()))
    }
}

impl Kernel for HandOut {
    fn blocks(&self) -> usize {
        self.blocks
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let (part, floats) = self.locate(thread::block_idx() as usize);
        let float = |turn: usize| floats.start + turn * THREADS + thread::thread_idx() as usize;
        let mut values = [0.0; FLOATS_PER_THREAD];
        // SAFETY: reads are clamped to the block's floats, of which there is at least one, and each has one writer.
        unsafe {
            for turn in 0..FLOATS_PER_THREAD {
                values[turn] = self.source.read(part.first_float + float(turn).min(floats.end - 1));
            }
            for turn in 0..FLOATS_PER_THREAD {
                if float(turn) < floats.end {
                    part.target.put(float(turn), [values[turn]]);
                }
            }
        }
    }

    fn tasks(&self) -> usize {
        self.blocks
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let (part, floats) = self.locate(task);
        for float in floats {
            // SAFETY: the float lies within the part, and is this task's.
            unsafe { part.target.put(float, [self.source.read(part.first_float + float)]) }
        }
    }
}
