//! The mean of each 2 × 2 block of a cube map, and its adjoint.
//!
//! The textures' kernels make many levels of any size. These do a single even one, which runs at the speed of a copy.

use crate::buffer::{Input, Output, Sink};
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

const THREADS: u32 = 256;
/// Coarse floats for each GPU thread, to keep enough loads in flight.
const TURNS: usize = 4;
const FLOATS_PER_TASK: usize = 8192;

/// The coarse map as rows of floats, all faces stacked. The fine map must have fewer than 2³² floats.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MipShape {
    rows: usize,
    row_len: Divisor,
    channels: Divisor,
}

impl MipShape {
    pub fn new(coarse_size: usize, channels: usize) -> Self {
        let rows = if channels == 0 { 0 } else { 6 * coarse_size };
        Self { rows, row_len: Divisor::new(coarse_size * channels), channels: Divisor::new(channels) }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.rows * self.row_len.get()
    }

    fn blocks(&self) -> usize {
        self.len().div_ceil(THREADS as usize * TURNS)
    }

    /// This GPU thread's item for `turn`, clamped into range, and whether it was in range.
    #[inline(always)]
    fn item(&self, turn: usize) -> (u32, bool) {
        let index = (thread::block_idx() * TURNS as u32 + turn as u32) * THREADS + thread::thread_idx();
        (index.min(self.len() as u32 - 1), index < self.len() as u32)
    }

    #[inline(always)]
    fn rows_per_task(&self) -> usize {
        FLOATS_PER_TASK.div_ceil(self.row_len.get())
    }

    /// Calls `block` with each coarse float of a CPU task and the four fine floats under it.
    #[inline(always)]
    fn for_each_block(&self, task: usize, mut block: impl FnMut(usize, [usize; 4])) {
        let row_len = self.row_len.get();
        let channels = self.channels.get();
        for row in task_range(task, self.rows_per_task(), self.rows) {
            for texel in (0..row_len).step_by(channels) {
                for channel in 0..channels {
                    block(row * row_len + texel + channel, self.block_at(4 * row * row_len + 2 * texel + channel));
                }
            }
        }
    }

    #[inline(always)]
    fn block_at(&self, corner: usize) -> [usize; 4] {
        let across = self.channels.get();
        let down = 2 * self.row_len.get();
        [corner, corner + across, corner + down, corner + down + across]
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Mip {
    pub fine: Input<f32>,
    pub coarse: Output<f32>,
    pub shape: MipShape,
}

impl Mip {
    /// # Safety
    /// The block must be in bounds.
    #[inline(always)]
    unsafe fn mean(&self, [a, b, c, d]: [usize; 4]) -> f32 {
        // SAFETY: the caller's contract.
        unsafe { 0.25 * ((self.fine.read(a) + self.fine.read(b)) + (self.fine.read(c) + self.fine.read(d))) }
    }
}

impl Kernel for Mip {
    const THREADS: u32 = THREADS;

    fn blocks(&self) -> usize {
        self.shape.blocks()
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let MipShape { row_len, channels, .. } = self.shape;
        let mut means = [0.0; TURNS];
        for turn in 0..TURNS {
            let (index, _) = self.shape.item(turn);
            let corner = 4 * index - 2 * row_len.div_rem32(index).1 - channels.div_rem32(index).1;
            // SAFETY: the item is in range, and so is its block.
            means[turn] = unsafe { self.mean(self.shape.block_at(corner as usize)) };
        }
        for turn in 0..TURNS {
            if let (index, true) = self.shape.item(turn) {
                // SAFETY: the item is in range and this thread's.
                unsafe { self.coarse.write(index as usize, means[turn]) }
            }
        }
    }

    fn tasks(&self) -> usize {
        self.shape.rows.div_ceil(self.shape.rows_per_task())
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the rows are in range and this task's.
        self.shape.for_each_block(task, |index, block| unsafe { self.coarse.write(index, self.mean(block)) });
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct MipBackward {
    pub d_coarse: Input<f32>,
    pub d_fine: Sink,
    pub shape: MipShape,
}

impl Kernel for MipBackward {
    const THREADS: u32 = THREADS;

    fn blocks(&self) -> usize {
        self.shape.blocks()
    }

    /// An item is two adjacent floats of a fine row and the two below them, so that a warp writes whole sectors.
    #[inline(always)]
    unsafe fn gpu(&self) {
        let MipShape { row_len, channels, .. } = self.shape;
        let mut pairs = [[0.0; 2]; TURNS];
        for turn in 0..TURNS {
            let (index, _) = self.shape.item(turn);
            for side in 0..2 {
                // The float's place among the upper rows alone.
                let (texel, channel) = channels.div_rem32(2 * index + side as u32);
                // SAFETY: the item is in range, and so is the coarse float over it.
                pairs[turn][side] =
                    0.25 * unsafe { self.d_coarse.read((texel / 2 * channels.get() as u32 + channel) as usize) };
            }
        }
        for turn in 0..TURNS {
            if let (index, true) = self.shape.item(turn) {
                let upper = (4 * index - 2 * row_len.div_rem32(index).1) as usize;
                // SAFETY: both pairs are in range, at even indices, and this thread's.
                unsafe {
                    self.d_fine.put_wide(upper, pairs[turn]);
                    self.d_fine.put_wide(upper + 2 * row_len.get(), pairs[turn]);
                }
            }
        }
    }

    fn tasks(&self) -> usize {
        self.shape.rows.div_ceil(self.shape.rows_per_task())
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the rows are in range and this task's.
        self.shape.for_each_block(task, |index, block| unsafe {
            let share = 0.25 * self.d_coarse.read(index);
            block.into_iter().for_each(|fine| self.d_fine.put(fine, [share]));
        });
    }
}
