//! Sharing a CUDA context and stream with another library, and CUDA graphs.

use std::ffi::c_void;
use std::fmt;

use super::cuda;
use super::handle::{Backend, Device};
use crate::error::{Error, Result};

impl Device {
    /// A device on the caller's `CUcontext` and `CUstream`, so that both sides' work is ordered without waiting.
    ///
    /// Dropping it destroys neither. No call leaves the thread's current context changed.
    ///
    /// # Safety
    /// `stream` must belong to `context`, or be one of its default streams. Both must outlive this device, its clones
    /// and its tensors. With the per-thread default stream, all of those must stay on the calling thread.
    pub unsafe fn from_cuda_stream(context: *mut c_void, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's contract.
        Ok(Self::new(Backend::Cuda(unsafe { cuda::Stream::borrow(context, stream)? })))
    }

    /// Runs `work` with this thread's calls queued on the caller's `CUstream`, in place of the device's own.
    ///
    /// This suits a framework with many streams: they share the device's compiled kernels, its tensors and its plans.
    /// Uploads within `work` wait, whatever their size. A device that is not CUDA just runs `work`.
    ///
    /// # Safety
    /// `stream` must belong to the device's context, or be one of its default streams, and live through `work`, within
    /// which no other device may be diverted. The caller must order the streams wherever they share memory, its freeing
    /// included.
    pub unsafe fn on_cuda_stream<R>(&self, stream: *mut c_void, work: impl FnOnce() -> R) -> R {
        match self.stream() {
            // SAFETY: the caller's contract.
            Some(own) => unsafe { own.divert(stream, work) },
            None => work(),
        }
    }

    /// The `CUcontext` of a CUDA device.
    pub fn cuda_context(&self) -> Option<*mut c_void> {
        self.stream().map(|stream| stream.handles().0)
    }

    /// The `CUstream` on which a CUDA device queues all its work, or that on which this thread's is being recorded.
    pub fn cuda_stream(&self) -> Option<*mut c_void> {
        self.stream().map(|stream| self.queue(stream))
    }

    /// Records the calls that `work` makes as a CUDA graph, without running them. [`Device::record`] is the safe way.
    ///
    /// Addresses and parameters are recorded as they are, Adam's step number among them. Calls that wait (uploads,
    /// downloads, and operators whose output size depends on the data) cannot be recorded, and return an error.
    ///
    /// # Safety
    /// No other thread may use the device meanwhile. Tensors that `work` creates must be dropped within it, and no
    /// others. All other memory that it uses must stay alive for as long as the graph is replayed, and not be
    /// borrowed during a call to [`Graph::replay`].
    pub unsafe fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let stream = self.stream().ok_or_else(|| Error::argument("capture", "self", self, "a CUDA device"))?;
        self.refuse_if_recording("capture")?;
        Ok(Graph { executable: stream.capture(work)?, device: self.clone() })
    }
}

/// Calls recorded by [`Device::capture`], which replay for the cost of one launch.
pub struct Graph {
    // Dropped first, while the device still holds the kernels' modules.
    executable: cuda::Executable,
    device: Device,
}

impl Graph {
    /// Queues the recorded calls.
    pub fn replay(&mut self) -> Result<()> {
        self.device.refuse_if_recording("replay")?;
        self.device.stream().map_or(Ok(()), |stream| stream.replay(&mut self.executable))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Graph").field("device", &self.device).finish_non_exhaustive()
    }
}
