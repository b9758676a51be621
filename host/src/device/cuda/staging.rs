//! Small transfers pass through pinned memory of ours: uploads then need not wait, and downloads arrive sooner.

use super::driver::*;
use crate::error::Result;

pub const MAX_BYTES: usize = 256 << 10;

/// Every method needs the owning context to be current.
pub struct Staging {
    ring: Option<*mut u8>,
    /// At least [`MAX_BYTES`].
    ring_bytes: usize,
    /// Queued copies may still use this much of the ring.
    used: usize,
}

impl Staging {
    /// Room for many to be queued before one must wait.
    pub const UPLOADS: Self = Self { ring: None, ring_bytes: 16 * MAX_BYTES, used: 0 };
    /// Room for one, since each ends before the next starts.
    pub const DOWNLOADS: Self = Self { ring: None, ring_bytes: MAX_BYTES, used: 0 };

    /// A part of the ring that no queued copy uses.
    ///
    /// # Safety
    /// `bytes` must be at most [`MAX_BYTES`], and `stream` the one that all unfinished copies are queued on.
    unsafe fn take(&mut self, bytes: usize, stream: CUstream) -> Result<*mut u8> {
        // SAFETY: the caller's contract; a part of the ring is reused only after the stream has drained.
        unsafe {
            let ring = match self.ring {
                Some(ring) => ring,
                None => *self.ring.insert(fetch(|ring| cuMemAllocHost_v2(ring, self.ring_bytes))?),
            };
            if self.used + bytes > self.ring_bytes {
                cuStreamSynchronize(stream)?;
                self.used = 0;
            }
            let slot = ring.add(self.used);
            self.used += bytes.next_multiple_of(16);
            Ok(slot)
        }
    }

    /// # Safety
    /// As for [`Staging::take`], and `target` must be writable device memory as long as `host`.
    pub unsafe fn upload(&mut self, host: &[u8], target: *mut u8, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's contract, and the slot is as long as `host`.
        unsafe {
            let slot = self.take(host.len(), stream)?;
            slot.copy_from_nonoverlapping(host.as_ptr(), host.len());
            cuMemcpyHtoDAsync_v2(target, slot, host.len(), stream)
        }
    }

    /// # Safety
    /// As for [`Staging::take`], and `source` must be device memory as long as `host`.
    pub unsafe fn download(&mut self, source: *const u8, host: &mut [u8], stream: CUstream) -> Result<()> {
        // SAFETY: the caller's contract; the slot is as long as `host`, and read once the copy has ended.
        unsafe {
            let slot = self.take(host.len(), stream)?;
            cuMemcpyDtoHAsync_v2(slot, source, host.len(), stream).and(cuStreamSynchronize(stream))?;
            slot.copy_to_nonoverlapping(host.as_mut_ptr(), host.len());
        }
        self.used = 0;
        Ok(())
    }

    /// # Safety
    /// The stream must have drained.
    pub unsafe fn release(&mut self) {
        // SAFETY: the caller's contract.
        let _ = self.ring.take().map(|ring| unsafe { cuMemFreeHost(ring) });
    }
}
