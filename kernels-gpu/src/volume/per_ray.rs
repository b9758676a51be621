//! The schedule that gives each ray a warp on the GPU, and each task a run of rays on the CPU.

use core::ops::Range;

use crate::gpu::form::Form;
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};

pub const RAYS_PER_TASK: usize = 32;

pub trait RayKernel: Copy + Sync {
    /// Rays in a block: few, because it holds its registers until the longest is done.
    const WARPS: u32 = 2;
    /// See [`Kernel::SHARED_BYTES`].
    const SHARED_BYTES: u32 = 0;
    /// See [`Kernel::RESIDENT_BLOCKS`].
    const RESIDENT_BLOCKS: u32 = 0;
    /// See [`Kernel::SPILL_BYTES`].
    const SPILL_BYTES: u32 = 0;

    /// See [`Form::paths`].
    fn paths(&self) -> u32 {
        0
    }

    fn rays(&self) -> usize;

    /// # Safety
    /// As for [`Kernel::gpu`]. A whole warp calls it, with a ray in range that no other warp has.
    unsafe fn warp(&self, ray: usize);

    /// # Safety
    /// As for [`Kernel::cpu`], with rays in range that no other task has.
    unsafe fn serial(&self, rays: Range<usize>);
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PerRay<K>(pub K);

impl<K: RayKernel> Kernel for PerRay<K> {
    const THREADS: u32 = K::WARPS * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = K::RESIDENT_BLOCKS;
    const SPILL_BYTES: u32 = K::SPILL_BYTES;
    const SHARED_BYTES: u32 = K::SHARED_BYTES;

    fn form(&self) -> Form {
        Form { paths: self.0.paths(), variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.0.rays().div_ceil(K::WARPS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let ray = (thread::block_idx() * K::WARPS + thread::thread_idx() / warp::SIZE) as usize;
        if ray < self.0.rays() {
            // SAFETY: the ray is in range, and the same for this warp's lanes only.
            unsafe { self.0.warp(ray) }
        }
    }

    fn tasks(&self) -> usize {
        self.0.rays().div_ceil(RAYS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the rays are in range and this task's.
        unsafe { self.0.serial(task_range(task, RAYS_PER_TASK, self.0.rays())) }
    }
}
