//! The GPU schedule for long rows, where neighbouring elements have neighbouring features.

use super::{DEGREES_IN_FLIGHT, Encode, EncodeBackward};
use crate::gpu::thread;
use crate::kernel::Kernel;

const THREADS: usize = 256;

/// A thread takes `N` adjacent elements. The width must be a multiple of `N`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Direct<Pass, const N: usize>(pub Pass);

#[inline(always)]
fn own_element(per_thread: usize) -> usize {
    thread::global_idx(THREADS) * per_thread
}

impl<const N: usize> Kernel for Direct<Encode, N> {
    fn blocks(&self) -> usize {
        self.0.layout.elements.div_ceil(THREADS * N)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Encode { layout, x, y } = self.0;
        let element = own_element(N);
        if element < layout.elements {
            let first = layout.first_feature(element);
            let width = layout.width.get();
            // SAFETY: the elements are in range, aligned and in one row, and their features this thread's.
            unsafe {
                let store = |block, features| y.write_wide::<N>(first + block as usize * width, features);
                layout.bands.encode(x.read_wide(element), store);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.0.layout.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.0.cpu(task) }
    }
}

impl<const N: usize> Kernel for Direct<EncodeBackward, N> {
    /// Leaves room in registers for all loads of a step, which the assembler would otherwise spread out.
    const RESIDENT_BLOCKS: u32 = 4;

    fn blocks(&self) -> usize {
        self.0.layout.elements.div_ceil(THREADS * N)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let EncodeBackward { layout, x, d_y, d_x } = self.0;
        let element = own_element(N);
        if element < layout.elements {
            let first = layout.first_feature(element);
            let width = layout.width.get();
            // SAFETY: the elements are in range, aligned and in one row, and their gradients this thread's.
            unsafe {
                let load = |block| d_y.read_wide::<N>(first + block as usize * width);
                d_x.put_wide(element, layout.bands.encode_backward::<N, DEGREES_IN_FLIGHT>(x.read_wide(element), load));
            }
        }
    }

    fn tasks(&self) -> usize {
        self.0.layout.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.0.cpu(task) }
    }
}
