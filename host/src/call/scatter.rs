//! Launching kernels that add to shared gradients.

use gradiance_kernels::accumulator::{Accumulator, Mode, ResolveFixedPoint};
use gradiance_kernels::buffer::{Output, Sink, Write};
use gradiance_kernels::kernel::Entry;

use super::Call;
use crate::device::cpu;
use crate::{Float, Grad, Result};

/// CPU threads get private copies of a gradient while all of them fit in this; past it they share one, atomically.
const PRIVATE_BYTES: usize = 64 << 20;

/// A sum that many threads add to, through [`Call::scatter`].
#[derive(Clone, Copy)]
pub(crate) struct Scattered(Output<f32>);

impl Scattered {
    pub fn is_wanted(self) -> bool {
        self.0.is_present()
    }

    /// The sums, for kernels that run after a `scatter` into them.
    pub fn buffer(self) -> Output<f32> {
        self.0
    }

    fn accumulator(self, mode: Mode) -> Accumulator {
        if self.is_wanted() { Accumulator { target: self.0, mode, ..Accumulator::SKIP } } else { Accumulator::SKIP }
    }
}

/// Which run of a scattering kernel this is.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    measuring: bool,
}

impl Pass {
    /// Pass every [`Sink`] of the kernel through this, so that it is written in one run only.
    pub fn sink(self, sink: Sink) -> Sink {
        if self.measuring { Sink::SKIP } else { sink }
    }
}

impl<'a> Call<'a> {
    /// A gradient of this shape that many threads add to. If it is to be set, it is zeroed just before they do.
    pub fn scattered<T: Float>(
        &mut self,
        argument: &'static str,
        grad: Option<Grad<'a, T>>,
        shape: &[usize],
    ) -> Result<Scattered> {
        let sink = self.sink(argument, grad, shape)?;
        Ok(self.scattered_into(sink))
    }

    /// Like [`Call::scattered`], for an output or scratch.
    pub fn scattered_into(&mut self, sink: Sink) -> Scattered {
        let target = Scattered(sink.target);
        if sink.write == Write::Set {
            self.uncleared.push(target);
        }
        target
    }

    /// Runs the kernel that `build` makes from an accumulator for each of `targets`: twice in deterministic mode.
    ///
    /// The kernel must make the same additions each time, whatever the order of its threads: sum through shuffles
    /// and registers in a fixed order, and never with float atomics of its own.
    ///
    /// # Safety
    /// As for [`Call::launch`].
    pub unsafe fn scatter<K: Entry, const N: usize>(
        &mut self,
        targets: [Scattered; N],
        build: impl Fn([Accumulator; N], Pass) -> K,
    ) -> Result<()> {
        let last = Pass { measuring: false };
        // SAFETY: the caller's contract; the accumulators' other buffers are made here, as long as their targets.
        unsafe {
            if self.device.is_deterministic() && targets.iter().any(|target| target.is_wanted()) {
                let mut sums = targets.map(|target| target.accumulator(Mode::Measure));
                for sum in sums.iter_mut().filter(|sum| sum.is_wanted()) {
                    sum.largest = self.zeroed_scratch(&[sum.target.count()])?;
                    sum.fixed = self.zeroed_scratch(&[sum.target.count()])?;
                }
                self.clear_once(&targets)?;
                self.launch(&build(sums, Pass { measuring: true }))?;
                sums.iter_mut().filter(|sum| sum.is_wanted()).for_each(|sum| sum.mode = Mode::Fixed);
                self.launch(&build(sums, last))?;
                return sums
                    .iter()
                    .try_for_each(|&sums| self.launch(&ResolveFixedPoint { sums, len: sums.target.count() }));
            }

            let shared = targets.map(|target| target.accumulator(Mode::Atomic));
            let kernel = build(shared, last);
            if self.device.is_gpu() {
                self.clear_once(&targets)?;
                return self.launch(&kernel);
            }

            let mut workers = vec![shared; cpu::workers_for(kernel.tasks())];
            let (copies, mut merges) = (workers.len() - 1, Vec::new());
            for (slot, target) in targets.into_iter().enumerate() {
                let len = target.0.count();
                if !target.is_wanted() || copies * len * size_of::<f32>() > PRIVATE_BYTES {
                    continue;
                }
                let private = self.zeroed_scratch::<f32>(&[copies, len])?;
                let own = (0..copies).map(|copy| Scattered(Output::new(private.address(copy * len, len), len)));
                for (worker, own) in workers.iter_mut().zip(own.chain([target])) {
                    worker[slot] = own.accumulator(Mode::Exclusive);
                }
                if copies > 0 {
                    merges.push(self.sum_tree(
                        private.as_input(),
                        copies,
                        Sink { target: target.0, write: Write::Add },
                    )?);
                }
            }
            self.clear_once(&targets)?;
            cpu::run(&workers.into_iter().map(|accumulators| build(accumulators, last)).collect::<Vec<_>>());
            self.run_trees(&merges)
        }
    }

    fn clear_once(&mut self, targets: &[Scattered]) -> Result<()> {
        let listed =
            |pending: &mut Scattered| targets.iter().any(|target| target.0.address(0, 0) == pending.0.address(0, 0));
        let due: Vec<_> = self.uncleared.extract_if(.., listed).collect();
        // SAFETY: the targets came from this call.
        due.into_iter().try_for_each(|target| unsafe { self.clear(target.0) })
    }
}
