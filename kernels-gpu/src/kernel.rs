//! What a kernel is: a parameter struct with a GPU schedule and a CPU schedule.

use crate::gpu::form::Form;
use crate::gpu::thread;

/// A `#[repr(C)]` struct of scalars, arrays and pointers that runs on either device.
///
/// Mark `cpu` and all that it calls `#[inline(always)]`: only inlined code gets the run-time choice of AVX2.
pub trait Kernel: Copy + Sync {
    /// Threads in a block: a multiple of 32.
    const THREADS: u32 = 256;
    /// Blocks that must fit on one multiprocessor, which caps the registers. 0 leaves the choice to the assembler.
    const RESIDENT_BLOCKS: u32 = 0;
    /// The local memory that the assembler may use to stay under that cap.
    const SPILL_BYTES: u32 = 0;
    /// Bytes of shared memory for a block, at most 48 KiB.
    const SHARED_BYTES: u32 = 0;
    /// Whether it adds to so few elements that atomics cost CPU threads less than a copy of the gradient each.
    const SCATTERS_SPARSELY: bool = false;
    /// The number of values that [`Form::variant`] takes.
    const VARIANTS: u32 = 1;

    /// What the GPU schedule reads through [`form`](crate::gpu::form).
    fn form(&self) -> Form {
        Form::default()
    }

    /// Blocks in the one-dimensional grid.
    fn blocks(&self) -> usize;

    /// The work of one GPU thread.
    ///
    /// # Safety
    /// The buffers must be live and of the sizes that the kernel's fields state, and the grid as declared above.
    unsafe fn gpu(&self);

    /// Independent pieces of CPU work. How they are cut must not let results depend on the number of threads.
    fn tasks(&self) -> usize;

    /// One piece of CPU work.
    ///
    /// # Safety
    /// As for [`Kernel::gpu`], with `task < self.tasks()`, each run once.
    unsafe fn cpu(&self, task: usize);
}

/// A kernel whose items are independent: a GPU thread takes one, a CPU task a run of them.
pub trait ItemKernel: Copy + Sync {
    /// Items in a CPU task. Lower it for costly items.
    const ITEMS_PER_TASK: usize = 4096;
    /// See [`Kernel::RESIDENT_BLOCKS`].
    const MIN_RESIDENT_BLOCKS: u32 = 0;

    fn items(&self) -> usize;

    /// # Safety
    /// As for [`Kernel::gpu`], with `index < self.items()`, each run once.
    unsafe fn item(&self, index: usize);
}

impl<K: ItemKernel> Kernel for K {
    const RESIDENT_BLOCKS: u32 = K::MIN_RESIDENT_BLOCKS;

    fn blocks(&self) -> usize {
        self.items().div_ceil(Self::THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let index = thread::global_idx(Self::THREADS as usize);
        if index < self.items() {
            // SAFETY: the index is in range and belongs to this thread alone.
            unsafe { self.item(index) }
        }
    }

    fn tasks(&self) -> usize {
        self.items().div_ceil(K::ITEMS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        for index in task_range(task, K::ITEMS_PER_TASK, self.items()) {
            // SAFETY: the index is in range and belongs to this task alone.
            unsafe { self.item(index) }
        }
    }
}

/// A step that only the CPU's schedule has. `cpu_entries!` makes it a [`Kernel`], with no blocks and no PTX.
pub trait CpuKernel: Copy + Sync {
    /// See [`Kernel::tasks`].
    fn tasks(&self) -> usize;

    /// # Safety
    /// As for [`Kernel::cpu`].
    unsafe fn cpu(&self, task: usize);
}

/// The share of `0..total` that falls to `task`, when each takes `size`.
#[inline(always)]
pub fn task_range(task: usize, size: usize, total: usize) -> core::ops::Range<usize> {
    task * size..(task * size + size).min(total)
}

/// Cuts `range` into pieces of `size`, and a rest.
#[inline(always)]
pub fn pieces(range: core::ops::Range<usize>, size: usize) -> impl Iterator<Item = core::ops::Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// Where a kernel's compiled code is. Implemented by `entries!`.
pub trait Entry: Kernel {
    /// The PTX file's stem.
    const FAMILY: &'static str;
    /// The entry point in that file.
    const NAME: &'static str;

    /// [`Kernel::cpu`], compiled once and in this crate, and so at this crate's `opt-level` whoever calls it.
    ///
    /// # Safety
    /// As for [`Kernel::cpu`].
    #[cfg(not(target_os = "cuda"))]
    unsafe fn run_task(&self, task: usize);
}

/// Exports kernels from a family's PTX file: `entries!("family": entry_name = KernelType, ...)`.
macro_rules! entries {
    ($family:literal: $($name:ident = $kernel:ty),* $(,)?) => {$(
        impl $crate::kernel::Entry for $kernel {
            const FAMILY: &'static str = $family;
            const NAME: &'static str = stringify!($name);

            #[cfg(not(target_os = "cuda"))]
            unsafe fn run_task(&self, task: usize) {
                $crate::kernel::vectorized(
                    #[inline(always)]
                    // SAFETY: the caller's contract. The copy lets its fields stay in registers across stores.
                    move || unsafe { $crate::kernel::Kernel::cpu(&{ *self }, task) },
                );
            }
        }

        /// # Safety
        /// As for `Kernel::gpu`.
        #[cfg(all(target_os = "cuda", ptx_family = $family))]
        #[unsafe(no_mangle)]
        #[allow(improper_ctypes_definitions, reason = "both sides are Rust, so a map without fields is fine")]
        unsafe extern "ptx-kernel" fn $name(kernel: $kernel) {
            use $crate::kernel::Kernel;
            $crate::gpu::launch_bounds::<$kernel>();
            $crate::gpu::await_earlier_kernels();
            // SAFETY: the host's `launch` is unsafe and has the same contract.
            unsafe { kernel.gpu() }
        }
    )*};
}

/// Makes each [`CpuKernel`] launchable.
#[cfg(not(target_os = "cuda"))]
macro_rules! cpu_entries {
    ($($kernel:ty),* $(,)?) => {$(
        impl $crate::kernel::Kernel for $kernel {
            fn blocks(&self) -> usize {
                0
            }

            unsafe fn gpu(&self) {}

            fn tasks(&self) -> usize {
                $crate::kernel::CpuKernel::tasks(self)
            }

            #[inline(always)]
            unsafe fn cpu(&self, task: usize) {
                // SAFETY: the caller's contract.
                unsafe { $crate::kernel::CpuKernel::cpu(self, task) }
            }
        }

        entries!("": cpu_only = $kernel);
    )*};
}

/// Runs `body` out of line, compiled for AVX2 and FMA if this processor has them. Mark it `#[inline(always)]`.
#[inline(always)]
pub fn vectorized(body: impl FnOnce()) {
    #[inline(never)]
    fn baseline(body: impl FnOnce()) {
        body();
    }

    #[cfg(target_arch = "x86_64")]
    {
        /// # Safety
        /// The processor must have both features.
        #[inline(never)]
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(body: impl FnOnce()) {
            body();
        }

        if std::is_x86_feature_detected!("avx2") && std::is_x86_feature_detected!("fma") {
            // SAFETY: the processor has both features.
            return unsafe { with_avx2(body) };
        }
    }
    baseline(body);
}
