//! A thread's place in the one-dimensional grid, and the block's barrier.

use super::gpu_only;

#[inline(always)]
pub fn thread_idx() -> u32 {
    gpu_only!(ptx: super::ptx_value!("mov.u32 {}, %tid.x;", reg32), emulated: emulator::thread_idx())
}

#[inline(always)]
pub fn block_idx() -> u32 {
    gpu_only!(ptx: super::ptx_value!("mov.u32 {}, %ctaid.x;", reg32), emulated: emulator::block_idx())
}

/// Its place in a grid whose blocks have `threads` each.
#[inline(always)]
pub fn global_idx(threads: usize) -> usize {
    block_idx() as usize * threads + thread_idx() as usize
}

/// Waits for every thread of the block that has not returned, and orders their memory accesses.
#[inline(always)]
pub fn sync_threads() {
    gpu_only!(
        // SAFETY: a barrier has no operands; as a compiler fence it may clobber memory.
        ptx: unsafe { core::arch::asm!("barrier.sync 0;", options(nostack)) },
        emulated: emulator::sync_threads(),
    )
}

/// Nanoseconds on the GPU's clock.
#[inline(always)]
pub fn nanoseconds() -> u64 {
    gpu_only!(
        ptx: {
            let now;
            // SAFETY: reads a special register.
            unsafe { core::arch::asm!("mov.u64 {}, %globaltimer;", out(reg64) now, options(nomem, nostack)) };
            now
        },
        emulated: emulator::nanoseconds(),
    )
}
