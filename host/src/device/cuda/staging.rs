//! Small transfers pass through pinned memory of ours: uploads then need not wait, and downloads arrive sooner.

use super::driver::*;
use crate::error::Result;

pub const MAX_UPLOAD_BYTES: usize = 1 << 20;
pub const MAX_DOWNLOAD_BYTES: usize = 256 << 10;
const HALF_BYTES: usize = 2 * MAX_UPLOAD_BYTES;

/// Allocated on first use.
#[derive(Default)]
struct Pinned(Option<*mut u8>);

impl Pinned {
    /// # Safety
    /// The owning context must be current, and `bytes` always the same.
    unsafe fn start(&mut self, bytes: usize) -> Result<*mut u8> {
        match self.0 {
            Some(start) => Ok(start),
            // SAFETY: the caller's contract.
            None => Ok(*self.0.insert(unsafe { fetch(|start| cuMemAllocHost_v2(start, bytes))? })),
        }
    }

    /// # Safety
    /// The owning context must be current, and no queued copy use the memory.
    unsafe fn release(&mut self) {
        // SAFETY: the caller's contract.
        let _ = self.0.take().map(|start| unsafe { cuMemFreeHost(start) });
    }
}

/// A ring of two halves. Going on to one waits for that half's copies alone, so the stream never runs dry.
#[derive(Default)]
pub struct Uploads {
    ring: Pinned,
    half: usize,
    used: usize,
    /// Each follows the last copy from its half.
    ends: [Option<CUevent>; 2],
}

impl Uploads {
    /// # Safety
    /// The owning context must be current, and `stream` always the same. `host` must have at most [`MAX_UPLOAD_BYTES`],
    /// and `target` be as much writable device memory.
    pub unsafe fn upload(&mut self, host: &[u8], target: *mut u8, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's contract; a half is reused only after its copies have ended.
        unsafe {
            let ring = self.ring.start(2 * HALF_BYTES)?;
            if self.used + host.len() > HALF_BYTES {
                let end = match self.ends[self.half] {
                    Some(end) => end,
                    None => *self.ends[self.half].insert(fetch(|event| cuEventCreate(event, 0))?),
                };
                cuEventRecord(end, stream)?;
                self.ends[1 - self.half].map_or(Ok(()), |end| cuEventSynchronize(end))?;
                (self.half, self.used) = (1 - self.half, 0);
            }
            let slot = ring.add(self.half * HALF_BYTES + self.used);
            self.used += host.len().next_multiple_of(16);
            slot.copy_from_nonoverlapping(host.as_ptr(), host.len());
            cuMemcpyHtoDAsync_v2(target, slot, host.len(), stream)
        }
    }

    /// # Safety
    /// The owning context must be current, and the stream have drained.
    pub unsafe fn release(&mut self) {
        // SAFETY: the caller's contract, and each event is destroyed once.
        unsafe {
            self.ends.iter_mut().filter_map(Option::take).for_each(|end| drop(cuEventDestroy_v2(end)));
            self.ring.release();
        }
    }
}

/// Room for one, since each ends before the next starts.
#[derive(Default)]
pub struct Downloads(Pinned);

impl Downloads {
    /// # Safety
    /// The owning context must be current. `host` must have at most [`MAX_DOWNLOAD_BYTES`], and `source` be as much device
    /// memory.
    pub unsafe fn download(&mut self, source: *const u8, host: &mut [u8], stream: CUstream) -> Result<()> {
        // SAFETY: the caller's contract; the slot is read once the copy has ended.
        unsafe {
            let slot = self.0.start(MAX_DOWNLOAD_BYTES)?;
            cuMemcpyDtoHAsync_v2(slot, source, host.len(), stream).and(cuStreamSynchronize(stream))?;
            slot.copy_to_nonoverlapping(host.as_mut_ptr(), host.len());
        }
        Ok(())
    }

    /// # Safety
    /// The owning context must be current.
    pub unsafe fn release(&mut self) {
        // SAFETY: the caller's contract, and every download has ended.
        unsafe { self.0.release() }
    }
}
