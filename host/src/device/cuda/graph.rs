//! Capturing a stream's work as a graph.

use std::ptr::null_mut;
use std::sync::Arc;

use super::context::Context;
use super::driver::*;
use super::stream::{Finally, Stream};
use crate::error::Result;

pub struct Executable {
    executable: CUgraphExec,
    context: Arc<Context>,
}

// SAFETY: a graph may be used from any thread, one at a time, and every use takes `&mut`.
unsafe impl Send for Executable {}
// SAFETY: a shared reference allows nothing.
unsafe impl Sync for Executable {}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the driver keeps a graph that is still running until it is done.
        let _ = self.context.enter().and_then(|_current| unsafe { cuGraphExecDestroy(self.executable) });
    }
}

impl Stream {
    /// Captures what `work` queues on this stream.
    pub fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Executable> {
        self.capture_on(self.handle(), work)
    }

    /// Captures what `work` queues on the stream that it is given. This one stays free for allocations, and for other
    /// threads.
    pub fn record(&self, work: impl FnOnce(CUstream) -> Result<()>) -> Result<Executable> {
        let _current = self.context.enter()?;
        self.refuse_if_capturing("record")?;
        // SAFETY: the context is current.
        let queue = unsafe { fetch(|queue| cuStreamCreate(queue, STREAM_NON_BLOCKING))? };
        // SAFETY: it is destroyed once, after its capture has ended.
        let _queue = Finally(|| drop(unsafe { cuStreamDestroy_v2(queue) }));
        self.capture_on(queue, || work(queue))
    }

    fn capture_on(&self, queue: CUstream, work: impl FnOnce() -> Result<()>) -> Result<Executable> {
        let _current = self.context.enter()?;
        let mut ended = Ok(null_mut());
        // SAFETY: the context is current; the capture always ends, and its graph is destroyed once.
        unsafe {
            // Relaxed, so that a kernel's first use may load it.
            cuStreamBeginCapture_v2(queue, CAPTURE_RELAXED)?;
            let worked = {
                let _end = Finally(|| ended = fetch(|graph| cuStreamEndCapture(queue, graph)));
                work()
            };
            let graph = ended.map_err(|error| worked.clone().err().unwrap_or(error))?;
            let _graph = Finally(|| drop(cuGraphDestroy(graph)));
            worked?;
            let executable = fetch(|executable| cuGraphInstantiateWithFlags(executable, graph, 0))?;
            Ok(Executable { executable, context: self.context.clone() })
        }
    }

    pub fn replay(&self, graph: &mut Executable) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: whoever captured it vouched for the memory that it uses, or its ledger does.
        unsafe { cuGraphLaunch(graph.executable, self.handle()) }
    }
}
