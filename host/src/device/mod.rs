//! Devices: where tensors live and kernels run.

mod buffer;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(not(feature = "cuda"))]
#[path = "no_cuda.rs"]
mod cuda;
mod interop;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub(crate) use buffer::Buffer;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::runtime::Delay;
pub use interop::Graph;

use crate::Result;
use crate::error::limit;

/// The CPU, or one stream on a CUDA card.
///
/// A clone is the same device, and may be used from any thread. Two devices opened separately are different, even
/// on one card, and their tensors do not mix. On the CPU every call has finished when it returns, and runs on the
/// current rayon pool. On CUDA calls are queued in order; downloads wait, as do uploads above 256 KiB, and
/// smaller ones once in every 4 MiB.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    backend: Backend,
    deterministic: AtomicBool,
}

enum Backend {
    Cpu { pool: cpu::Pool, emulates_gpu: bool },
    Cuda(cuda::Stream),
}

/// What a launch needs besides the kernel's parameters.
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
struct Launch {
    family: &'static str,
    name: &'static str,
    blocks: u32,
    threads: u32,
    shared_bytes: u32,
}

impl Device {
    fn new(backend: Backend) -> Self {
        Self(Arc::new(Shared { backend, deterministic: AtomicBool::new(false) }))
    }

    /// The CPU.
    pub fn cpu() -> Self {
        Self::new(Backend::Cpu { pool: cpu::Pool::default(), emulates_gpu: false })
    }

    /// A new stream in the primary context of CUDA card number `ordinal`.
    ///
    /// # Errors
    /// [`Error::Unavailable`](crate::Error::Unavailable), with what was needed and what was found, without the `cuda`
    /// feature, a recent driver, or such a card of compute capability 7.5 or later.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Ok(Self::new(Backend::Cuda(cuda::Stream::open(ordinal)?)))
    }

    /// The first CUDA card if CUDA is available, else the CPU.
    ///
    /// # Errors
    /// Those of a suitable card that fails to open, such as one without free memory.
    pub fn best() -> Result<Self> {
        match Self::cuda(0) {
            Err(crate::Error::Unavailable { .. }) => Ok(Self::cpu()),
            opened => opened,
        }
    }

    /// Runs the GPU schedules on the CPU, slowly, for this project's tests.
    #[cfg(feature = "emulator")]
    #[doc(hidden)]
    pub fn emulated_gpu() -> Self {
        Self::new(Backend::Cpu { pool: cpu::Pool::default(), emulates_gpu: true })
    }

    /// `CPU`, or the card's name.
    pub fn name(&self) -> &str {
        match &self.0.backend {
            Backend::Cpu { emulates_gpu: false, .. } => "CPU",
            Backend::Cpu { .. } => "emulated GPU",
            Backend::Cuda(stream) => stream.card_name(),
        }
    }

    /// Whether this is a GPU.
    pub fn is_gpu(&self) -> bool {
        !matches!(self.0.backend, Backend::Cpu { emulates_gpu: false, .. })
    }

    /// Makes every later call on this device give the same bits on every run, at any number of CPU threads.
    ///
    /// Only scattered sums, such as the gradient of a texture, vary otherwise. In this mode they take two passes and
    /// 12 bytes of scratch for each float. Each term is rounded to within 2⁻³¹ of the largest one in its sum, and the
    /// sum is then exact. The CPU and a GPU still differ in rounding.
    pub fn set_deterministic(&self, deterministic: bool) {
        self.0.deterministic.store(deterministic, Ordering::Relaxed);
    }

    /// See [`Device::set_deterministic`]. It is off at first.
    pub fn is_deterministic(&self) -> bool {
        self.0.deterministic.load(Ordering::Relaxed)
    }

    /// Waits for all work queued so far, and reports any fault in it.
    pub fn synchronize(&self) -> Result<()> {
        self.stream().map_or(Ok(()), cuda::Stream::synchronize)
    }

    /// The bytes that this device's pool holds, in use or kept for reuse.
    pub fn reserved_bytes(&self) -> Result<usize> {
        match &self.0.backend {
            Backend::Cpu { pool, .. } => Ok(pool.reserved_bytes()),
            Backend::Cuda(stream) => stream.reserved_bytes(),
        }
    }

    /// Waits for queued work, then hands the memory that the pool keeps for reuse back to the system.
    pub fn release_unused_memory(&self) -> Result<()> {
        match &self.0.backend {
            Backend::Cpu { pool, .. } => {
                pool.release_unused();
                Ok(())
            }
            Backend::Cuda(stream) => stream.release_unused(),
        }
    }

    /// How long the device takes over the calls that `work` makes. It waits for them.
    ///
    /// On CUDA this is the time between two events. They are queued behind a delay of half a millisecond, which
    /// hides that much of the host's time.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let Some(stream) = self.stream() else {
            let start = Instant::now();
            return work().map(|()| start.elapsed());
        };
        // SAFETY: the kernel touches no memory.
        unsafe { self.launch(&Delay { nanoseconds: 500_000 })? };
        stream.time(work)
    }

    fn stream(&self) -> Option<&cuda::Stream> {
        match &self.0.backend {
            Backend::Cuda(stream) => Some(stream),
            Backend::Cpu { .. } => None,
        }
    }

    /// Runs or queues a kernel.
    ///
    /// # Safety
    /// Its buffers must be on this device and as its fields describe, and those that it writes borrowed exclusively.
    pub(crate) unsafe fn launch<K: Entry>(&self, kernel: &K) -> Result<()> {
        if !self.is_gpu() {
            // SAFETY: the caller's contract.
            unsafe { cpu::run(std::slice::from_ref(kernel)) };
            return Ok(());
        }
        let blocks = limit(K::NAME, "the number of thread blocks", kernel.blocks() as u128, i32::MAX as usize)? as u32;
        let launch =
            Launch { family: K::FAMILY, name: K::NAME, blocks, threads: K::THREADS, shared_bytes: K::SHARED_BYTES };
        match self.stream() {
            // SAFETY: the entry takes this very struct. Buffers are freed in stream order, after the kernel.
            Some(stream) if blocks > 0 => unsafe { stream.launch(&launch, std::ptr::from_ref(kernel).cast())? },
            #[cfg(feature = "emulator")]
            // SAFETY: the caller's contract.
            None => unsafe { gradiance_kernels::gpu::emulator::run(kernel) },
            _ => {}
        }
        Ok(())
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
