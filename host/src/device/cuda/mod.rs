//! The CUDA back end: one stream, on which everything is allocated, copied, launched and freed.

mod context;
mod driver;
mod launch;
mod modules;
mod sm90;
mod staging;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use context::Context;
use driver::*;
use launch::Launcher;
use modules::Modules;
use staging::Staging;

use super::Launch;
use crate::{Error, Result};

pub(super) struct Stream {
    context: Arc<Context>,
    handle: CUstream,
    /// Ours to destroy, rather than borrowed.
    created: bool,
    /// A pool of our own, so that its release threshold affects nobody else.
    pool: CUmemoryPool,
    launcher: Launcher,
    modules: Mutex<Modules>,
    uploads: Mutex<Staging>,
    /// Apart, since a download holds its lock while it waits.
    downloads: Mutex<Staging>,
}

// SAFETY: the driver's handles may be used from any thread, and every call makes the context current first.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`; the driver orders concurrent calls on one stream.
unsafe impl Sync for Stream {}

/// Runs a clean-up when dropped, so that it also happens on an early return or a caller's panic.
struct Finally<F: FnMut()>(F);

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
        stream.handle = unsafe { fetch(|handle| cuStreamCreate(handle, CUstream_flags::CU_STREAM_NON_BLOCKING))? };
        stream.created = true;
        Ok(stream)
    }

    /// # Safety
    /// The stream must belong to the context, and both outlive the result.
    pub unsafe fn borrow(context: *mut c_void, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's contract.
        Self::new(unsafe { Context::borrow(context.cast())? }, stream.cast())
    }

    fn new(context: Context, handle: CUstream) -> Result<Self> {
        let properties = CUmemPoolProps {
            allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: context.card.device },
            win32SecurityAttributes: null_mut(),
            reserved: [0; 64],
        };
        let (_current, launcher) = (context.enter()?, Launcher::new(&context.card)?);
        // SAFETY: the context is current, and the threshold is a `u64`.
        unsafe {
            let pool = fetch(|pool| cuMemPoolCreate(pool, &properties))?;
            let stream = Self {
                context: Arc::new(context),
                handle,
                created: false,
                pool,
                launcher,
                modules: Mutex::default(),
                uploads: Mutex::new(Staging::UPLOADS),
                downloads: Mutex::new(Staging::DOWNLOADS),
            };
            // By default the pool gives its memory back at every wait, and the next allocation costs 155 µs, not 2.
            cuMemPoolSetAttribute(pool, CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &mut { u64::MAX })?;
            Ok(stream)
        }
    }

    pub fn card_name(&self) -> &str {
        &self.context.card.name
    }

    pub fn handles(&self) -> (*mut c_void, *mut c_void) {
        (self.context.handle.cast(), self.handle.cast())
    }

    /// Waiting while recording would void the capture, and a recorded copy would keep a dangling host address.
    fn refuse_if_capturing(&self, op: &'static str) -> Result<()> {
        // SAFETY: callers have made the context current.
        match unsafe { fetch(|status| cuStreamIsCapturing(self.handle, status))? } {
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
        unsafe { cuStreamSynchronize(self.handle) }
    }

    pub fn reserved_bytes(&self) -> Result<usize> {
        let _current = self.context.enter()?;
        let attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
        // SAFETY: the pool is live, and the attribute is a `u64`.
        unsafe { fetch(|bytes| cuMemPoolGetAttribute(self.pool, attribute, bytes)) }.map(|bytes| bytes as usize)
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
        let attempt = || match unsafe { fetch(|start| cuMemAllocFromPoolAsync(start, bytes, self.pool, self.handle)) } {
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
        let _ = self.context.enter().and_then(|_current| unsafe { cuMemFreeAsync(start, self.handle) });
    }

    /// # Safety
    /// Both ranges must be device memory and apart, and `target` writable.
    pub unsafe fn copy(&self, source: *const u8, target: *mut u8, bytes: usize) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the caller's contract.
        unsafe { cuMemcpyDtoDAsync_v2(target, source, bytes, self.handle) }
    }

    /// # Safety
    /// `target` must be writable device memory as long as `host`.
    pub unsafe fn copy_from_host(&self, host: &[u8], target: *mut u8) -> Result<()> {
        let _current = self.context.enter()?;
        self.refuse_if_capturing("upload")?;
        // SAFETY: the caller's contract; either way `host` has been read on return.
        unsafe {
            if host.len() <= staging::MAX_BYTES {
                return lock(&self.uploads).upload(host, target, self.handle);
            }
            cuMemcpyHtoDAsync_v2(target, host.as_ptr(), host.len(), self.handle).and(cuStreamSynchronize(self.handle))
        }
    }

    /// # Safety
    /// `source` must be device memory as long as `host`.
    pub unsafe fn copy_to_host(&self, source: *const u8, host: &mut [u8]) -> Result<()> {
        let _current = self.context.enter()?;
        self.refuse_if_capturing("download")?;
        // SAFETY: the caller's contract; we wait even after an error, so nothing writes `host` later.
        unsafe {
            if host.len() <= staging::MAX_BYTES {
                return lock(&self.downloads).download(source, host, self.handle);
            }
            cuMemcpyDtoHAsync_v2(host.as_mut_ptr(), source, host.len(), self.handle)
                .and(cuStreamSynchronize(self.handle))
        }
    }

    /// # Safety
    /// `parameters` must point to the struct that the entry takes, whose contract holds.
    pub unsafe fn launch(&self, launch: &Launch, parameters: *const c_void) -> Result<()> {
        let (_current, card) = (self.context.enter()?, &self.context.card);
        let function = lock(&self.modules).function(card, launch.family, launch.name)?;
        // SAFETY: the caller's contract, and the context is current.
        unsafe { self.launcher.launch(function, launch, self.handle, parameters) }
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
            cuEventRecord(start, self.handle)?;
            work()?;
            cuEventRecord(end, self.handle)?;
            cuEventSynchronize(end)?;
            let milliseconds = fetch(|elapsed| cuEventElapsedTime(elapsed, start, end))?;
            Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
        }
    }

    pub fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Recording> {
        let _current = self.context.enter()?;
        let mut ended = Ok(null_mut());
        // SAFETY: the context is current; the capture always ends, and its graph is destroyed once.
        unsafe {
            // Relaxed, so that a family's first use may load its module.
            cuStreamBeginCapture_v2(self.handle, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
            let worked = {
                let _end = Finally(|| ended = fetch(|graph| cuStreamEndCapture(self.handle, graph)));
                work()
            };
            let graph = ended.map_err(|error| worked.clone().err().unwrap_or(error))?;
            let _graph = Finally(|| drop(cuGraphDestroy(graph)));
            worked?;
            let executable = fetch(|executable| cuGraphInstantiateWithFlags(executable, graph, 0))?;
            Ok(Recording { executable, context: self.context.clone() })
        }
    }

    pub fn replay(&self, recording: &mut Recording) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: whoever captured it vouched for the memory that it uses.
        unsafe { cuGraphLaunch(recording.executable, self.handle) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: every buffer held the device, so all are freed; after the wait nothing uses the modules.
        unsafe {
            let _ = cuStreamSynchronize(self.handle);
            lock(&self.modules).unload();
            lock(&self.uploads).release();
            lock(&self.downloads).release();
            let _ = cuMemPoolDestroy(self.pool);
            if self.created {
                let _ = cuStreamDestroy_v2(self.handle);
            }
        }
    }
}

pub(super) struct Recording {
    executable: CUgraphExec,
    context: Arc<Context>,
}

// SAFETY: a graph may be used from any thread, one at a time, and every use takes `&mut`.
unsafe impl Send for Recording {}
// SAFETY: a shared reference allows nothing.
unsafe impl Sync for Recording {}

impl Drop for Recording {
    fn drop(&mut self) {
        // SAFETY: the driver keeps a graph that is still running until it is done.
        let _ = self.context.enter().and_then(|_current| unsafe { cuGraphExecDestroy(self.executable) });
    }
}
