//! A stream with its memory pool and its loaded kernels.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::context::Context;
use super::driver::*;
use super::launch;
use super::modules::Modules;
use super::staging::{self, Downloads, Uploads};
use crate::device::grid::{Function, Grid};
use crate::error::{Error, Result};

/// Enough for the weights of a loss, and a bound for a weight that changes at every step.
const MAX_CONSTANTS: usize = 64;

thread_local! {
    /// A stream, and the one that takes its work on this thread for now.
    static DIVERSION: Cell<Option<(*const Stream, CUstream)>> = const { Cell::new(None) };
}

pub struct Stream {
    pub(super) context: Arc<Context>,
    own: CUstream,
    /// Ours to destroy, rather than borrowed.
    created: bool,
    /// A pool of our own, so that its release threshold affects nobody else.
    pool: CUmemoryPool,
    modules: Modules,
    rehearsed: Mutex<HashSet<&'static str>>,
    /// Single floats, by their bits.
    constants: Mutex<BTreeMap<u32, *mut u8>>,
    uploads: Mutex<Uploads>,
    /// Apart, since a download holds its lock while it waits.
    downloads: Mutex<Downloads>,
}

// SAFETY: the driver's handles may be used from any thread, and every call makes the context current first.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`; the driver orders concurrent calls on one stream.
unsafe impl Sync for Stream {}

/// Runs a clean-up when dropped, so that it also happens on an early return or a caller's panic.
pub(super) struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stream {
    pub fn open(ordinal: usize) -> Result<Self> {
        let mut stream = Self::new(Context::primary(ordinal)?, null_mut())?;
        let _current = stream.context.enter()?;
        // SAFETY: the context is current.
        stream.own = unsafe { fetch(|handle| cuStreamCreate(handle, STREAM_NON_BLOCKING))? };
        stream.created = true;
        Ok(stream)
    }

    /// # Safety
    /// The stream must belong to the context, and both outlive the result.
    pub unsafe fn borrow(context: *mut c_void, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's contract.
        Self::new(unsafe { Context::borrow(context)? }, stream)
    }

    fn new(context: Context, handle: CUstream) -> Result<Self> {
        let properties = PoolProperties::on(context.card.device);
        let _current = context.enter()?;
        // SAFETY: the context is current, and the threshold is a `u64`.
        unsafe {
            let pool = fetch(|pool| cuMemPoolCreate(pool, &properties))?;
            let stream = Self {
                context: Arc::new(context),
                own: handle,
                created: false,
                pool,
                modules: Modules::default(),
                rehearsed: Mutex::default(),
                constants: Mutex::default(),
                uploads: Mutex::default(),
                downloads: Mutex::default(),
            };
            // By default the pool gives its memory back at every wait, and the next allocation costs 155 µs, not 2.
            cuMemPoolSetAttribute(pool, POOL_RELEASE_THRESHOLD, &mut { u64::MAX })?;
            Ok(stream)
        }
    }

    pub fn card_name(&self) -> &str {
        &self.context.card.name
    }

    /// The `CUstream` that takes this thread's work.
    pub(super) fn handle(&self) -> CUstream {
        DIVERSION.get().filter(|&(stream, _)| std::ptr::eq(stream, self)).map_or(self.own, |(_, other)| other)
    }

    /// # Safety
    /// As for [`Device::on_cuda_stream`](crate::Device::on_cuda_stream).
    pub unsafe fn divert<R>(&self, other: CUstream, work: impl FnOnce() -> R) -> R {
        let before = DIVERSION.replace(Some((self, other)));
        let _restore = Finally(|| DIVERSION.set(before));
        work()
    }

    pub fn handles(&self) -> (*mut c_void, *mut c_void) {
        (self.context.handle, self.handle())
    }

    /// Waiting while recording would void the capture, and a recorded copy would keep a dangling host address.
    pub(super) fn refuse_if_capturing(&self, op: &'static str) -> Result<()> {
        // SAFETY: the stream is live. Without its context current, the driver returns an error.
        match unsafe { fetch(|status| cuStreamIsCapturing(self.handle(), status))? } {
            0 => Ok(()),
            _ => {
                Err(Error::argument(op, "device", format_args!("capturing a graph"), "one that may wait for its work"))
            }
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        let _current = self.context.enter()?;
        self.refuse_if_capturing("synchronize")?;
        // SAFETY: the stream is live.
        unsafe { cuStreamSynchronize(self.handle()) }
    }

    pub fn reserved_bytes(&self) -> Result<usize> {
        let _current = self.context.enter()?;
        // SAFETY: the pool is live, and the attribute is a `u64`.
        unsafe { fetch(|bytes| cuMemPoolGetAttribute(self.pool, POOL_RESERVED_BYTES, bytes)) }
            .map(|bytes| bytes as usize)
    }

    pub fn release_unused(&self) -> Result<()> {
        self.synchronize()?;
        let _current = self.context.enter()?;
        // SAFETY: the pool is live.
        unsafe { cuMemPoolTrimTo(self.pool, 0) }
    }

    /// `None` if there is no memory.
    pub fn allocate(&self, bytes: usize) -> Result<Option<*mut u8>> {
        if bytes > self.context.card.memory_bytes {
            return Ok(None);
        }
        let _current = self.context.enter()?;
        // SAFETY: the pool and the stream are live.
        let attempt = || match unsafe { fetch(|start| cuMemAllocFromPoolAsync(start, bytes, self.pool, self.handle())) }
        {
            Err(Error::Driver { code: OUT_OF_MEMORY, .. }) => Ok(None),
            other => other.map(Some),
        };
        if let Some(start) = attempt()? {
            return Ok(Some(start));
        }
        if self.refuse_if_capturing("allocate").is_err() {
            return Ok(None);
        }
        self.release_unused()?;
        let retried = attempt()?;
        // A failed attempt can leave the pool holding all that it could get.
        self.release_unused().map(|()| retried)
    }

    /// # Safety
    /// `start` must come from `allocate`, and be used by no work queued later.
    pub unsafe fn free(&self, start: *mut u8) {
        // SAFETY: the caller's contract. It fails only on a broken context, which other calls report.
        let _ = self.context.enter().and_then(|_current| unsafe { cuMemFreeAsync(start, self.handle()) });
    }

    /// The address of a float with this value, which lasts as long as the stream. `None` if it cannot be had now.
    pub fn constant(&self, value: f32) -> Option<*mut u8> {
        // Another stream could read it ahead of its upload.
        if self.handle() != self.own {
            return None;
        }
        let mut constants = lock(&self.constants);
        let known = constants.get(&value.to_bits()).copied();
        if known.is_some() || constants.len() == MAX_CONSTANTS {
            return known;
        }
        let _current = self.context.enter().ok()?;
        self.refuse_if_capturing("constant").ok()?;
        let start = self.allocate(size_of::<f32>()).ok()??;
        // SAFETY: the memory is new and as long as a float, and nothing else has its address yet.
        unsafe { self.copy_from_host(&value.to_ne_bytes(), start).inspect_err(|_| self.free(start)).ok()? };
        constants.insert(value.to_bits(), start);
        Some(start)
    }

    /// # Safety
    /// The bytes must be writable device memory.
    pub unsafe fn zero_now(&self, start: *mut u8, bytes: usize) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the caller's contract.
        unsafe { cuMemsetD8Async(start, 0, bytes, self.handle()) }
    }

    /// # Safety
    /// Both ranges must be device memory and apart, `target` writable, and `queue` this stream or one that it records on.
    pub unsafe fn copy(&self, source: *const u8, target: *mut u8, bytes: usize, queue: CUstream) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the caller's contract.
        unsafe { cuMemcpyDtoDAsync_v2(target, source, bytes, queue) }
    }

    /// # Safety
    /// `target` must be writable device memory as long as `host`.
    pub unsafe fn copy_from_host(&self, host: &[u8], target: *mut u8) -> Result<()> {
        let _current = self.context.enter()?;
        self.refuse_if_capturing("upload")?;
        // SAFETY: the caller's contract; either way `host` has been read on return.
        unsafe {
            // The ring's events follow our own stream, so it serves no other.
            if host.len() <= staging::MAX_UPLOAD_BYTES && self.handle() == self.own {
                return lock(&self.uploads).upload(host, target, self.own);
            }
            cuMemcpyHtoDAsync_v2(target, host.as_ptr(), host.len(), self.handle())
                .and(cuStreamSynchronize(self.handle()))
        }
    }

    /// # Safety
    /// `source` must be device memory as long as `host`.
    pub unsafe fn copy_to_host(&self, source: *const u8, host: &mut [u8]) -> Result<()> {
        let _current = self.context.enter()?;
        self.refuse_if_capturing("download")?;
        // SAFETY: the caller's contract; we wait even after an error, so nothing writes `host` later.
        unsafe {
            if host.len() <= staging::MAX_DOWNLOAD_BYTES {
                return lock(&self.downloads).download(source, host, self.handle());
            }
            cuMemcpyDtoHAsync_v2(host.as_mut_ptr(), source, host.len(), self.handle())
                .and(cuStreamSynchronize(self.handle()))
        }
    }

    /// # Safety
    /// `parameters` must point to the struct that the entry takes, whose contract holds. `queue` must be this
    /// stream, or one that it records on.
    pub unsafe fn launch(&self, grid: &Grid, parameters: *const c_void, queue: CUstream) -> Result<()> {
        let _current = self.context.enter()?;
        let function = self.modules.function(&self.context.card, grid.function)?;
        // SAFETY: the caller's contract; the context is current, and the function was loaded for this card.
        unsafe { launch::launch(&self.context.card, function, grid, queue, parameters) }
    }

    pub fn meets_first(&self, chain: &'static str) -> bool {
        lock(&self.rehearsed).insert(chain)
    }

    /// Loads kernels on a thread each. One that fails to load is tried again, and reported, when it is launched.
    pub fn load_all(&self, functions: Vec<Function>) {
        let load = |function| {
            let _current = self.context.enter()?;
            self.modules.function(&self.context.card, function).map(drop)
        };
        std::thread::scope(|scope| {
            for function in HashSet::<Function>::from_iter(functions) {
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || load(function));
            }
        });
    }

    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let _current = self.context.enter()?;
        self.refuse_if_capturing("time")?;
        // SAFETY: the context is current, and each event is destroyed once, after its last use.
        unsafe {
            let start = fetch(|event| cuEventCreate(event, 0))?;
            let _start = Finally(|| drop(cuEventDestroy_v2(start)));
            let end = fetch(|event| cuEventCreate(event, 0))?;
            let _end = Finally(|| drop(cuEventDestroy_v2(end)));
            cuEventRecord(start, self.handle())?;
            work()?;
            cuEventRecord(end, self.handle())?;
            cuEventSynchronize(end)?;
            let milliseconds = fetch(|elapsed| cuEventElapsedTime(elapsed, start, end))?;
            Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: every buffer held the device, so none is left; after the wait nothing uses the modules.
        unsafe {
            lock(&self.constants).values().for_each(|&start| self.free(start));
            let _ = cuStreamSynchronize(self.handle());
            self.modules.unload();
            lock(&self.uploads).release();
            lock(&self.downloads).release();
            let _ = cuMemPoolDestroy(self.pool);
            if self.created {
                let _ = cuStreamDestroy_v2(self.own);
            }
        }
    }
}
