//! The only intrinsics, named as rust-cuda's `cuda_std` names them.
//!
//! Each has a PTX form and a host form. Memory accesses and atomics work in CPU schedules too; `thread`, `warp`,
//! `block`, `shared` and `tensor_core` belong to GPU schedules, and work on the host under the emulator only.

#![cfg_attr(not(any(feature = "emulator", target_os = "cuda")), allow(unused_variables))]

pub mod atomic;
pub mod block;
#[cfg(all(feature = "emulator", not(target_os = "cuda")))]
pub mod emulator;
pub mod form;
pub mod memory;
pub mod shared;
pub mod tensor_core;
pub mod thread;
pub mod warp;

/// Expands to `ptx` when building for the GPU and to `host` otherwise.
macro_rules! per_target {
    (ptx: $ptx:expr, host: $host:expr $(,)?) => {{
        #[cfg(target_os = "cuda")]
        {
            $ptx
        }
        #[cfg(not(target_os = "cuda"))]
        {
            $host
        }
    }};
}
pub(crate) use per_target;

/// Expands to `ptx` when building for the GPU and to a call into the emulator otherwise.
macro_rules! gpu_only {
    (ptx: $ptx:expr, emulated: $emulated:expr $(,)?) => {{
        #[cfg(target_os = "cuda")]
        {
            $ptx
        }
        #[cfg(all(feature = "emulator", not(target_os = "cuda")))]
        {
            use $crate::gpu::emulator;
            $emulated
        }
        #[cfg(not(any(feature = "emulator", target_os = "cuda")))]
        {
            unreachable!("a GPU intrinsic in a CPU schedule")
        }
    }};
}
pub(crate) use gpu_only;

/// The result of one PTX instruction that touches no memory and no other thread.
#[cfg(target_os = "cuda")]
macro_rules! ptx_value {
    ($text:literal, $class:ident $(, $argument:expr)*) => {{
        let value;
        // SAFETY: the instruction only reads its operands and writes its result.
        unsafe {
            core::arch::asm!($text, out($class) value, $(in(reg32) $argument,)* options(pure, nomem, nostack));
        }
        value
    }};
}
#[cfg(target_os = "cuda")]
pub(crate) use ptx_value;

/// Leaves a comment that `cargo xtask ptx` turns into the entry's launch bounds, which rustc cannot state.
#[cfg(target_os = "cuda")]
#[inline(always)]
pub fn launch_bounds<K: crate::kernel::Kernel>() {
    // SAFETY: a comment does nothing.
    unsafe {
        core::arch::asm!("// launch_bounds {} {} {} {}", const K::THREADS, const K::RESIDENT_BLOCKS, const K::VARIANTS,
            const K::SPILL_BYTES, options(nomem, nostack))
    }
}

/// On sm_90 a kernel may start before the one ahead of it has ended. This waits for that one's results, and must come
/// before any access to global memory. Also signalling the next kernel (`launch_dependents`) slows small blocks down.
#[cfg(target_os = "cuda")]
#[inline(always)]
pub fn await_earlier_kernels() {
    // SAFETY: the instruction has no operands; as a compiler fence it may clobber memory.
    unsafe { core::arch::asm!("/*sm_90: griddepcontrol.wait; //*/", options(nostack)) }
}
