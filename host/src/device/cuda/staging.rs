//! Small uploads pass through pinned memory of ours, so that they need not wait for the queued work.

use super::driver::*;
use crate::Result;

pub const MAX_BYTES: usize = 256 << 10;
const RING_BYTES: usize = 4 << 20;

/// Every method needs the owning context to be current.
#[derive(Default)]
pub struct Staging {
    ring: Option<*mut u8>,
    /// Queued copies may still read this much of the ring.
    used: usize,
}

impl Staging {
    /// # Safety
    /// `target` must be writable device memory as long as `host`, which is at most [`MAX_BYTES`], and `stream` the
    /// same in every call.
    pub unsafe fn upload(&mut self, host: &[u8], target: *mut u8, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's contract; a part of the ring is reused only after the stream has drained.
        unsafe {
            let ring = match self.ring {
                Some(ring) => ring,
                None => *self.ring.insert(fetch(|ring| cuMemAllocHost_v2(ring, RING_BYTES))?),
            };
            if self.used + host.len() > RING_BYTES {
                cuStreamSynchronize(stream)?;
                self.used = 0;
            }
            let slot = ring.add(self.used);
            self.used += host.len().next_multiple_of(16);
            slot.copy_from_nonoverlapping(host.as_ptr(), host.len());
            cuMemcpyHtoDAsync_v2(target, slot, host.len(), stream)
        }
    }

    /// # Safety
    /// The stream must have drained.
    pub unsafe fn release(&mut self) {
        // SAFETY: the caller's contract.
        let _ = self.ring.take().map(|ring| unsafe { cuMemFreeHost(ring) });
    }
}
