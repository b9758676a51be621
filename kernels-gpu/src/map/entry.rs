//! A map as a kernel.

use super::formula::Map;
use super::operands::{MAX_OUTPUTS, MapKernel, path};
use super::tiling::THREADS;
use super::{cpu, gpu, value};
use crate::gpu::form::Form;
use crate::kernel::{Kernel, task_range};

impl<M: Map> Kernel for MapKernel<M> {
    const THREADS: u32 = THREADS;
    const RESIDENT_BLOCKS: u32 = M::RESIDENT_BLOCKS;
    const SHARED_BYTES: u32 = crate::gpu::block::sum_bytes(THREADS, (value::MAX_LANES * MAX_OUTPUTS) as u32);
    const VARIANTS: u32 = M::VARIANTS;

    fn form(&self) -> Form {
        let whole_len = self.tiling.whole_chunks as usize * self.tiling.chunk_len as usize;
        let whole = if whole_len > 0 { path::WHOLE } else { 0 };
        let bounded = if whole_len < self.tiling.row_len { path::BOUNDED } else { 0 };
        let operands = self.inputs.iter().chain(&self.outputs);
        Form {
            paths: operands.fold(whole | bounded, |paths, operand| paths | operand.paths()),
            variant: self.map.variant(),
        }
    }

    fn blocks(&self) -> usize {
        ((self.tiling.chunks as usize) << self.tiling.group_shift).div_ceil(THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        // SAFETY: the caller's contract.
        unsafe { gpu::run(self) }
    }

    fn tasks(&self) -> usize {
        (self.tiling.chunks as usize).div_ceil(self.tiling.chunks_per_task())
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let chunks = task_range(task, self.tiling.chunks_per_task(), self.tiling.chunks as usize);
        // SAFETY: the caller's contract; each chunk belongs to one task.
        unsafe { cpu::run(self, chunks) }
    }
}
