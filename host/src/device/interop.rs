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
