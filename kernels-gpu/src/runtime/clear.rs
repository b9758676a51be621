use crate::buffer::Output;
use crate::gpu::{memory, thread};
use crate::kernel::{Kernel, task_range};

const THREADS: usize = 256;
const TURNS: usize = 4;
const QUAD: usize = 16;
const BLOCK_BYTES: usize = THREADS * TURNS * QUAD;
const TASK_BYTES: usize = 1 << 20;

/// Zeroes bytes at any alignment. Unlike the driver's memset, it overlaps its launch with its neighbours'.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Clear(pub Output<u8>);

impl Kernel for Clear {
    fn blocks(&self) -> usize {
        self.0.count().div_ceil(BLOCK_BYTES)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let block = thread::block_idx() as usize;
        let index = thread::thread_idx() as usize;
        let len = self.0.count();
        let head = (self.0.address(0, 0).addr().wrapping_neg() % QUAD).min(len);
        let tail = (len - head) % QUAD;
        // SAFETY: the quads between head and tail are aligned, and each quad and each other byte has one writer.
        unsafe {
            for turn in 0..TURNS {
                let first = head + block * BLOCK_BYTES + (turn * THREADS + index) * QUAD;
                if first < len - tail {
                    memory::store(self.0.address(first, QUAD).cast(), [0u32; 4]);
                }
            }
            if block == 0 && index < head + tail {
                self.0.write(if index < head { index } else { len - 1 - (index - head) }, 0);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.0.count().div_ceil(TASK_BYTES)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the bytes are in range and this task's.
        unsafe { self.0.slice(task_range(task, TASK_BYTES, self.0.count())) }.fill(0);
    }
}
