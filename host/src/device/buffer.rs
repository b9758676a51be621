//! Device memory, and the copies to and from it.

use gradiance_kernels::buffer::Output;
use gradiance_kernels::runtime::Clear;

use super::{Backend, Device, cpu};
use crate::{Error, Result};

/// An allocation, aligned to 16 bytes. On CUDA it is freed in stream order, after the work already queued.
pub(crate) struct Buffer {
    device: Device,
    start: *mut u8,
    bytes: usize,
}

// SAFETY: it owns plain bytes, and both pools are thread-safe.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer only hands out its address.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the memory came from this pool with this size, and nothing borrows it any more.
        unsafe {
            match &self.device.0.backend {
                _ if self.bytes == 0 => {}
                Backend::Cpu { pool, .. } => pool.free(self.start, self.bytes),
                Backend::Cuda(stream) => stream.free(self.start),
            }
        }
    }
}

impl Device {
    /// Memory with unspecified contents.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let start = match &self.0.backend {
            _ if bytes == 0 => Some(std::ptr::dangling_mut::<u128>().cast()),
            Backend::Cpu { pool, .. } => pool.allocate(bytes),
            Backend::Cuda(stream) => stream.allocate(bytes)?,
        };
        let start = start.ok_or_else(|| Error::OutOfMemory { device: self.name().into(), bytes })?;
        Ok(Buffer { device: self.clone(), start, bytes })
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
            match self.stream() {
                _ if bytes == 0 => {}
                Some(stream) => stream.copy(source, target, bytes)?,
                None => {
                    cpu::copy(std::slice::from_raw_parts(source, bytes), std::slice::from_raw_parts_mut(target, bytes))
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `target` must be on this device, as long as `host`, and borrowed exclusively.
    pub(crate) unsafe fn copy_from_host(&self, host: &[u8], target: *mut u8) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.stream() {
                _ if host.is_empty() => {}
                Some(stream) => stream.copy_from_host(host, target)?,
                None => target.copy_from_nonoverlapping(host.as_ptr(), host.len()),
            }
        }
        Ok(())
    }

    /// # Safety
    /// `source` must be on this device and as long as `host`.
    pub(crate) unsafe fn copy_to_host(&self, source: *const u8, host: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.stream() {
                _ if host.is_empty() => {}
                Some(stream) => stream.copy_to_host(source, host)?,
                None => source.copy_to_nonoverlapping(host.as_mut_ptr(), host.len()),
            }
        }
        Ok(())
    }
}
