//! The device itself: opening one, its settings, and launching kernels on it.

use std::cell::RefCell;
use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gradiance_kernels::kernel::Entry;
use gradiance_kernels::runtime::Delay;

use super::allocator::Allocator;
use super::grid::{Function, Grid};
use super::ledger::{Ledger, Ledgers};
use super::thread_state::{IS_REHEARSING, RECORDER, Recorder, with_value};
use super::{cpu, cuda};
use crate::error::{Error, Result, limit, require};

/// The CPU, or one stream on a CUDA card.
///
/// A clone is the same device, and may be used from any thread. Two devices opened separately are different, even
/// on one card, and their tensors do not mix. On the CPU every call has finished when it returns, and runs on the
/// current rayon pool. On CUDA calls are queued in order; downloads wait, as do uploads above 1 MiB.
/// Smaller uploads wait only while 2 to 4 MiB are in flight.
#[derive(Clone)]
pub struct Device {
    shared: Arc<Shared>,
    pub(super) allocator: Option<Arc<dyn Allocator>>,
}

// An allocator is the caller's, and ours is never left half changed.
impl std::panic::UnwindSafe for Device {}
impl std::panic::RefUnwindSafe for Device {}

struct Shared {
    backend: Backend,
    deterministic: AtomicBool,
    /// Spares a device that has never recorded the lock on its ledgers.
    has_recorded: AtomicBool,
    ledgers: Mutex<Ledgers>,
}

#[allow(clippy::large_enum_variant, reason = "a device has one, which never moves")]
pub(super) enum Backend {
    Cpu { pool: cpu::Pool, emulates_gpu: bool },
    Cuda(cuda::Stream),
    Meta,
}

thread_local! {
    /// The kernels that a rehearsal would have launched.
    static REHEARSED: RefCell<Vec<Function>> = const { RefCell::new(Vec::new()) };
}

impl Device {
    pub(super) fn new(backend: Backend) -> Self {
        let [deterministic, has_recorded] = Default::default();
        Self {
            shared: Arc::new(Shared { backend, deterministic, has_recorded, ledgers: Mutex::default() }),
            allocator: None,
        }
    }

    /// The CPU.
    pub fn cpu() -> Self {
        Self::new(Backend::Cpu { pool: cpu::Pool::default(), emulates_gpu: false })
    }

    /// A new stream in the primary context of CUDA card number `ordinal`.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with what was needed and what was found, without the `cuda` feature, NVIDIA's driver
    /// for CUDA 11.4 or later, or such a card of compute capability 7.5 or later.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Ok(Self::new(Backend::Cuda(cuda::Stream::open(ordinal)?)))
    }

    /// The first CUDA card if CUDA is available, else the CPU.
    ///
    /// # Errors
    /// Those of a suitable card that fails to open, such as one without free memory.
    pub fn best() -> Result<Self> {
        match Self::cuda(0) {
            Err(Error::Unavailable { .. }) => Ok(Self::cpu()),
            opened => opened,
        }
    }

    /// A device whose tensors have shapes but no memory. Operators check their arguments as on a GPU and do no work,
    /// which gives the shapes of their results. Downloads are refused.
    pub fn meta() -> Self {
        Self::new(Backend::Meta)
    }

    /// The same device, with results and scratch in memory from `allocator`.
    ///
    /// A call allocates through the handle that its first input was made or viewed with. Tensors of both handles mix.
    pub fn with_allocator(&self, allocator: Arc<dyn Allocator>) -> Self {
        Self { shared: self.shared.clone(), allocator: Some(allocator) }
    }

    /// Runs the GPU schedules on the CPU, slowly, for this project's tests.
    #[cfg(feature = "emulator")]
    #[doc(hidden)]
    pub fn emulated_gpu() -> Self {
        Self::new(Backend::Cpu { pool: cpu::Pool::default(), emulates_gpu: true })
    }

    /// `CPU`, or the card's name.
    pub fn name(&self) -> &str {
        match &self.shared.backend {
            Backend::Cpu { emulates_gpu: false, .. } => "CPU",
            Backend::Cpu { .. } => "emulated GPU",
            Backend::Cuda(stream) => stream.card_name(),
            Backend::Meta => "meta device",
        }
    }

    /// Whether this is a GPU.
    pub fn is_gpu(&self) -> bool {
        !matches!(self.shared.backend, Backend::Cpu { emulates_gpu: false, .. })
    }

    /// Makes every later call on this device give the same bits on every run, at any number of CPU threads.
    ///
    /// Only scattered sums, such as the gradient of a texture, vary otherwise. In this mode they take two passes and
    /// 12 bytes of scratch for each float. Each term is rounded to within 2⁻³¹ of the largest one in its sum, and the
    /// sum is then exact. The CPU and a GPU still differ in rounding.
    pub fn set_deterministic(&self, deterministic: bool) {
        self.shared.deterministic.store(deterministic, Ordering::Relaxed);
    }

    /// See [`Device::set_deterministic`]. It is off at first.
    pub fn is_deterministic(&self) -> bool {
        self.shared.deterministic.load(Ordering::Relaxed)
    }

    /// Waits for all work queued so far, and reports any fault in it.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_if_recording("synchronize")?;
        self.stream().map_or(Ok(()), cuda::Stream::synchronize)
    }

    /// The bytes that this device's pool holds, in use or kept for reuse.
    pub fn reserved_bytes(&self) -> Result<usize> {
        match &self.shared.backend {
            Backend::Cpu { pool, .. } => Ok(pool.reserved_bytes()),
            Backend::Cuda(stream) => stream.reserved_bytes(),
            Backend::Meta => Ok(0),
        }
    }

    /// Waits for queued work, then hands the memory that the pool keeps for reuse back to the system.
    pub fn release_unused_memory(&self) -> Result<()> {
        match &self.shared.backend {
            Backend::Cpu { pool, .. } => {
                pool.release_unused();
                Ok(())
            }
            Backend::Cuda(stream) => stream.release_unused(),
            Backend::Meta => Ok(()),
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
        self.refuse_if_recording("time")?;
        // SAFETY: the kernel touches no memory.
        unsafe { self.launch(&Delay { nanoseconds: 500_000 })? };
        stream.time(work)
    }

    pub(super) fn backend(&self) -> &Backend {
        &self.shared.backend
    }

    pub(crate) fn is_meta(&self) -> bool {
        matches!(self.shared.backend, Backend::Meta)
    }

    pub(super) fn stream(&self) -> Option<&cuda::Stream> {
        match &self.shared.backend {
            Backend::Cuda(stream) => Some(stream),
            Backend::Cpu { .. } | Backend::Meta => None,
        }
    }

    /// The `CUstream` that takes this thread's work.
    pub(super) fn queue(&self, stream: &cuda::Stream) -> *mut c_void {
        self.recorder().and_then(|recorder| recorder.graph).map_or_else(|| stream.handles().1, |(_, queue)| queue)
    }

    #[inline]
    fn recorder(&self) -> Option<Recorder> {
        RECORDER.get().filter(|recorder| recorder.device == Arc::as_ptr(&self.shared).cast())
    }

    /// Whether this thread is within the step of a [`Recording`](crate::Recording) on this device.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.recorder().is_some()
    }

    /// Runs `step` as this thread's recording.
    pub(super) fn as_recorder(
        &self,
        graph: Option<(u64, *mut c_void)>,
        step: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        require("record", "step", format_args!("within another recording"), RECORDER.get().is_none(), "one at a time")?;
        with_value(&RECORDER, Some(Recorder { device: Arc::as_ptr(&self.shared).cast(), graph }), step)
    }

    /// The work so far has only been recorded, so there is nothing to wait for.
    pub(super) fn refuse_if_recording(&self, op: &'static str) -> Result<()> {
        let is_eager = self.recorder().is_none_or(|recorder| recorder.graph.is_none());
        require(op, "device", format_args!("capturing a graph"), is_eager, "one that may wait for its work")
    }

    pub(super) fn ledgers(&self) -> MutexGuard<'_, Ledgers> {
        self.shared.has_recorded.store(true, Ordering::SeqCst);
        self.shared.ledgers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn has_recorded(&self) -> bool {
        self.shared.has_recorded.load(Ordering::SeqCst)
    }

    /// Runs `change` on the ledger of the graph that this thread is recording, if it is.
    #[inline]
    pub(super) fn with_ledger<R>(&self, change: impl FnOnce(&mut Ledger) -> R) -> Option<R> {
        let (number, _) = self.recorder()?.graph?;
        self.ledgers().open.get_mut(&number).map(change)
    }

    /// Every address that is handed to a kernel or a copy must pass through here.
    #[inline]
    pub(crate) fn note_use(&self, address: *mut u8) {
        self.with_ledger(|ledger| ledger.note_use(address));
    }

    /// The first time that a CUDA device meets `chain`, runs `pass` without its work and compiles its kernels side by
    /// side. The driver would otherwise compile them one after another, as they are launched.
    ///
    /// `pass` must not download, nor keep a tensor that it makes. Its errors are left for the real pass to find.
    pub(crate) fn rehearse(&self, chain: &'static str, pass: impl FnOnce() -> Result<()>) {
        if let Some(stream) = self.stream().filter(|stream| !self.is_rehearsing() && stream.meets_first(chain)) {
            let _ = with_value(&IS_REHEARSING, true, pass);
            stream.load_all(REHEARSED.take());
        }
    }

    pub(super) fn is_rehearsing(&self) -> bool {
        IS_REHEARSING.get()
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
        let function = Function { family: K::FAMILY, name: K::NAME, form: kernel.form() };
        let grid = Grid { function, blocks, threads: K::THREADS, shared_bytes: K::SHARED_BYTES };
        match &self.shared.backend {
            Backend::Cuda(_) if blocks > 0 && self.is_rehearsing() => {
                REHEARSED.with_borrow_mut(|functions| functions.push(function));
            }
            Backend::Cuda(stream) if blocks > 0 => {
                // SAFETY: the entry takes this very struct. Buffers are freed in stream order, after the kernel.
                unsafe { stream.launch(&grid, std::ptr::from_ref(kernel).cast(), self.queue(stream))? }
            }
            #[cfg(feature = "emulator")]
            // SAFETY: the caller's contract.
            Backend::Cpu { .. } => unsafe { gradiance_kernels::gpu::emulator::run(kernel) },
            _ => {}
        }
        Ok(())
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
