//! A step that is recorded once and replayed, safely.

use std::fmt;

use super::cuda;
use super::handle::Device;
use crate::error::{Result, require};

/// A step on some state, from [`Device::record`]. On CUDA it replays as a graph, for the cost of one launch.
pub struct Recording<'a, S> {
    /// Without CUDA there is none, and a replay calls `step` again.
    graph: Option<(cuda::Executable, OpenLedger)>,
    state: S,
    /// Kept on CUDA too, since it may own or borrow tensors that the graph uses.
    step: Box<Step<'a, S>>,
    device: Device,
}

type Step<'a, S> = dyn FnMut(&mut S) -> Result<()> + 'a;

/// Frees a recording's own memory when it is dropped.
struct OpenLedger {
    device: Device,
    number: u64,
}

impl Drop for OpenLedger {
    fn drop(&mut self) {
        let closed = self.device.ledgers().open.remove(&self.number);
        for memory in closed.into_iter().flat_map(|ledger| ledger.into_idle()) {
            // SAFETY: no tensor holds it, and the graph's replays are ahead of this in the stream.
            unsafe { self.device.free(memory) }
        }
    }
}

impl Device {
    /// Runs `step` once, and records its calls so that [`Recording::replay`] can repeat them.
    ///
    /// The recording owns `state`, which may be a borrow. On CUDA, a replay reads and writes the very tensors that the
    /// step did, with the same parameters, and runs none of its Rust. So whatever changes from step to step must live in
    /// a tensor, as the step number and learning rate do in a [`Clock`](crate::optim::Clock). A tensor that the step
    /// makes and keeps, such as a loss, is filled again. Only this thread's calls are recorded. Other threads
    /// may go on using the device, but CUDA fails a recording during which any waits for the whole context.
    ///
    /// # Errors
    /// Those of `step`. On CUDA none of its work has then run, and [`Error::Argument`](crate::Error::Argument) is among
    /// them if it waits, as uploads and downloads do, or if it drops an older tensor that it has used.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::optim::*;
    /// let device = Device::best()?;
    /// let (mut value, grad) = (device.full(1.0, [1])?, device.full(5.0, [1])?);
    /// let mut adam = AdamState::new(&device, [1])?;
    /// let mut step = device.record(Clock::new(&device)?, |clock| {
    ///     let op = AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.1 }).clock(clock.view());
    ///     op.apply(value.view_mut(), &mut adam)
    /// })?;
    /// step.state_mut().advance(0.5)?; // Step 2, at half the rate.
    /// step.replay()?;
    /// drop(step);
    /// approx::assert_relative_eq!(value.item()?, 0.85, epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn record<'a, S>(
        &self,
        mut state: S,
        mut step: impl FnMut(&mut S) -> Result<()> + 'a,
    ) -> Result<Recording<'a, S>> {
        let record_on = |stream: &cuda::Stream| {
            let ledger = OpenLedger { device: self.clone(), number: self.ledgers().open_new() };
            let graph = stream.record(|queue| self.as_recorder(Some((ledger.number, queue)), || step(&mut state)))?;
            Ok((graph, ledger))
        };
        let graph = self.stream().map(record_on).transpose()?;
        let mut recording = Recording { graph, state, step: Box::new(step), device: self.clone() };
        recording.replay().map(|()| recording)
    }
}

impl<S> Recording<'_, S> {
    /// Queues the step again.
    ///
    /// # Errors
    /// On CUDA, [`Error::Argument`](crate::Error::Argument) if an older tensor that the step used has been dropped.
    /// Record the step again then. On other devices, those of the step.
    pub fn replay(&mut self) -> Result<()> {
        let Some((graph, ledger)) = &mut self.graph else {
            return self.device.as_recorder(None, || (self.step)(&mut self.state));
        };
        self.device.refuse_if_recording("replay")?;
        // Locked until the graph is queued, so that nothing that it uses is freed ahead of it.
        let ledgers = self.device.ledgers();
        let is_whole = ledgers.open.get(&ledger.number).is_some_and(|ledger| !ledger.has_lost_memory);
        let found = format_args!("a step on a tensor that has been dropped since it was used");
        require("replay", "self", found, is_whole, "one whose tensors live on: write into them, or record it again")?;
        self.device.stream().map_or(Ok(()), |stream| stream.replay(graph))
    }

    /// The state, with the results of the replays so far.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The state, to write the next step's inputs into its tensors.
    ///
    /// Do not swap those tensors for others: on CUDA, a replay goes on using the ones that were recorded.
    pub fn state_mut(&mut self) -> &mut S {
        &mut self.state
    }

    /// Ends the recording.
    pub fn into_state(self) -> S {
        self.state
    }
}

impl<S: fmt::Debug> fmt::Debug for Recording<'_, S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Recording");
        fields.field("state", &self.state).field("device", &self.device).finish_non_exhaustive()
    }
}
