//! Device memory, and the copies to and from it.

use std::any::Any;

use gradiance_kernels::buffer::Output;
use gradiance_kernels::runtime::Clear;

use super::allocator::ScalarType;
use super::cpu;
use super::handle::{Backend, Device};
use super::ledger::Memory;
use crate::error::{Error, Result};

/// An allocation. On CUDA it is aligned to 16 bytes, and freed in stream order, after the work already queued.
pub(crate) struct Buffer {
    device: Device,
    memory: Memory,
}

// An allocator's owner is only ever dropped or handed back, so a panic cannot leave it half changed.
impl std::panic::UnwindSafe for Buffer {}
impl std::panic::RefUnwindSafe for Buffer {}

/// What holds no byte, or belongs to the meta device.
const NO_MEMORY: Memory = Memory { start: std::ptr::dangling_mut::<u128>().cast(), bytes: 0, owner: None };

impl Buffer {
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn start(&self) -> *mut u8 {
        self.memory.start
    }

    /// Its memory, unless a recording owns that.
    fn let_go(&mut self) -> Option<Memory> {
        let memory = Some(std::mem::replace(&mut self.memory, NO_MEMORY)).filter(|memory| memory.bytes > 0)?;
        if self.device.has_recorded() { self.device.ledgers().release(memory) } else { Some(memory) }
    }

    /// The owner that an allocator gave with it.
    pub fn into_owner(mut self) -> Option<Box<dyn Any + Send + Sync>> {
        self.memory.owner.as_ref()?;
        self.let_go()?.owner
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(memory) = self.let_go() {
            // SAFETY: it came from this device, nothing borrows it any more, and no recording that uses it can replay.
            unsafe { self.device.free(memory) }
        }
    }
}

impl Device {
    /// Memory with unspecified contents, for a tensor of `scalars` or else for scratch.
    pub(crate) fn allocate(&self, bytes: usize, scalars: Option<ScalarType>) -> Result<Buffer> {
        let buffer = |memory| Buffer { device: self.clone(), memory };
        if bytes == 0 || self.is_meta() {
            return Ok(buffer(NO_MEMORY));
        }
        if let Some(Some(idle)) = self.with_ledger(|ledger| ledger.reuse(bytes)) {
            return Ok(buffer(idle));
        }
        let memory = self.new_memory(bytes, scalars)?;
        let new = buffer(memory.ok_or_else(|| Error::OutOfMemory { device: self.name().into(), bytes })?);
        if let (Some(()), Some(stream)) = (self.with_ledger(|ledger| ledger.adopt(&new.memory)), self.stream()) {
            // SAFETY: the memory is new. If the recording fails, the work that would have filled it never runs.
            unsafe { stream.zero_now(new.start(), bytes)? };
        }
        Ok(new)
    }

    /// Memory that holds `value` for as long as the device lives, which spares a CUDA device a launch each time.
    /// `None` on other devices, within a recording, and once the device holds many.
    ///
    /// # Safety
    /// It must never be written.
    pub(crate) unsafe fn constant(&self, value: f32) -> Option<Buffer> {
        let start = self.stream().filter(|_| !self.is_recording())?.constant(value)?;
        // It owns no bytes, so it frees none.
        Some(Buffer { device: self.clone(), memory: Memory { start, ..NO_MEMORY } })
    }

    fn new_memory(&self, bytes: usize, scalars: Option<ScalarType>) -> Result<Option<Memory>> {
        if let Some(allocator) = &self.allocator {
            let given = allocator.allocate(bytes, scalars);
            return Ok(given.map(|given| Memory { start: given.start.cast(), bytes, owner: Some(given.owner) }));
        }
        let start = match self.backend() {
            Backend::Cpu { pool, .. } => pool.allocate(bytes),
            Backend::Cuda(stream) => stream.allocate(bytes)?,
            Backend::Meta => None,
        };
        Ok(start.map(|start| Memory { start, bytes, owner: None }))
    }

    /// # Safety
    /// The memory must come from this device, and be used by no later work.
    pub(super) unsafe fn free(&self, memory: Memory) {
        // SAFETY: the caller's contract. An allocator's memory goes with its owner.
        unsafe {
            match self.backend() {
                _ if memory.owner.is_some() => {}
                Backend::Cpu { pool, .. } => pool.free(memory.start, memory.bytes),
                Backend::Cuda(stream) => stream.free(memory.start),
                Backend::Meta => {}
            }
        }
    }

    /// Zeroes memory.
    ///
    /// # Safety
    /// The bytes must be on this device and borrowed exclusively.
    pub(crate) unsafe fn clear(&self, start: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.launch(&Clear(Output::new(start, bytes))) }
    }

    /// # Safety
    /// Both ranges must be on this device and apart, and `target` borrowed exclusively.
    pub(crate) unsafe fn copy(&self, source: *const u8, target: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.backend() {
                _ if bytes == 0 || self.is_rehearsing() => {}
                Backend::Cuda(stream) => stream.copy(source, target, bytes, self.queue(stream))?,
                Backend::Cpu { .. } => {
                    cpu::copy(std::slice::from_raw_parts(source, bytes), std::slice::from_raw_parts_mut(target, bytes))
                }
                Backend::Meta => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// `target` must be on this device, as long as `host`, and borrowed exclusively.
    pub(crate) unsafe fn copy_from_host(&self, host: &[u8], target: *mut u8) -> Result<()> {
        self.refuse_if_recording("upload")?;
        // SAFETY: the caller's contract.
        unsafe {
            match self.backend() {
                _ if host.is_empty() => {}
                Backend::Cuda(stream) => stream.copy_from_host(host, target)?,
                Backend::Cpu { .. } => target.copy_from_nonoverlapping(host.as_ptr(), host.len()),
                Backend::Meta => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// `source` must be on this device and as long as `host`.
    pub(crate) unsafe fn copy_to_host(&self, source: *const u8, host: &mut [u8]) -> Result<()> {
        self.refuse_if_recording("download")?;
        // SAFETY: the caller's contract.
        unsafe {
            match self.backend() {
                Backend::Meta => return Err(Error::argument("download", "device", self, "one that holds data")),
                _ if host.is_empty() => {}
                Backend::Cuda(stream) => stream.copy_to_host(source, host)?,
                Backend::Cpu { .. } => source.copy_to_nonoverlapping(host.as_mut_ptr(), host.len()),
            }
        }
        Ok(())
    }
}
