//! Launching kernels that add to shared gradients.

use gradiance_kernels::accumulator::{Accumulator, Mode, ResolveFixedPoint};
use gradiance_kernels::buffer::{Output, Sink, Write};
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::runtime::SumRows;

use super::buffers::Call;
use crate::device::cpu;
use crate::{Float, Grad, Result};

/// CPU threads get private copies of a gradient while all of them fit in this; past it they share one, atomically.
const PRIVATE_BYTES: usize = 64 << 20;

/// A sum that many threads add to, through [`Call::scatter`].
#[derive(Clone, Copy)]
pub(crate) struct Scattered(Accumulator);

impl Scattered {
    pub fn is_wanted(self) -> bool {
        self.0.is_wanted()
    }

    /// The sums, for kernels that run after a `scatter` into them.
    pub fn buffer(self) -> Output<f32> {
        self.0.target
    }

    fn accumulator(self, mode: Mode) -> Accumulator {
        if self.is_wanted() { Accumulator { mode, ..self.0 } } else { Accumulator::SKIP }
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
        self.scattered_into(sink)
    }

    /// Like [`Call::scattered`], for an output or scratch.
    pub fn scattered_into(&mut self, Sink { target, write }: Sink) -> Result<Scattered> {
        if !target.is_present() {
            return Ok(Scattered(Accumulator::SKIP));
        }
        let mut sums = Accumulator { target, mode: Mode::Atomic, ..Accumulator::SKIP };
        if self.deterministic {
            (sums.largest, sums.fixed) = (self.scratch(&[target.count()])?, self.scratch(&[target.count()])?);
        }
        if write == Write::Set {
            self.uncleared.push(target);
        }
        Ok(Scattered(sums))
    }

    /// Runs the kernel that `build` makes from an accumulator for each of `targets`: twice in deterministic mode.
    ///
    /// The kernel must make the same additions each time, whatever the order of its threads: sum through shuffles
    /// and registers in a fixed order, and never with float atomics of its own.
    ///
    /// It never runs out of memory, so other results may be written before it.
    ///
    /// # Safety
    /// As for [`Call::launch`].
    pub unsafe fn scatter<K: Entry, const N: usize>(
        &mut self,
        targets: [Scattered; N],
        build: impl Fn([Accumulator; N], Pass) -> K,
    ) -> Result<()> {
        let last = Pass { measuring: false };
        let in_mode = |mode| targets.map(|target| target.accumulator(mode));
        // SAFETY: the caller's contract; the accumulators' other buffers are this call's, and as long as their targets.
        unsafe {
            self.clear_once(&targets)?;
            if self.deterministic && targets.iter().any(|target| target.is_wanted()) {
                for Scattered(sums) in targets {
                    self.clear(sums.largest)?;
                    self.clear(sums.fixed)?;
                }
                self.launch(&build(in_mode(Mode::Measure), Pass { measuring: true }))?;
                self.launch(&build(in_mode(Mode::Fixed), last))?;
                let resolve = |sums: Accumulator| self.launch(&ResolveFixedPoint { sums, len: sums.target.count() });
                return in_mode(Mode::Fixed).into_iter().try_for_each(resolve);
            }
            let kernel = build(in_mode(Mode::Atomic), last);
            if self.device.is_gpu() || K::SCATTERS_SPARSELY && cpu::workers_for(kernel.tasks()) > 1 {
                return self.launch(&kernel);
            }

            let mut workers = vec![in_mode(Mode::Atomic); cpu::workers_for(kernel.tasks())];
            let mut merges = Vec::new();
            for (slot, target) in targets.into_iter().enumerate().filter(|(_, target)| target.is_wanted()) {
                // Without room for copies, the threads share the target.
                let Some((copies, merge)) = self.private_copies(target.buffer(), workers.len() - 1) else { continue };
                for (worker, target) in workers.iter_mut().zip([target.buffer()].into_iter().chain(copies)) {
                    worker[slot] = Accumulator { target, mode: Mode::Exclusive, ..Accumulator::SKIP };
                }
                merges.push(merge);
            }
            cpu::run(&workers.into_iter().map(|accumulators| build(accumulators, last)).collect::<Vec<_>>());
            self.run_trees(&merges)
        }
    }

    /// Zeroed copies of `target`, and the tree that adds them to it.
    fn private_copies(&mut self, target: Output<f32>, copies: usize) -> Option<(Vec<Output<f32>>, Vec<SumRows>)> {
        let len = target.count();
        if copies == 0 || copies * len * size_of::<f32>() > PRIVATE_BYTES {
            return (copies == 0).then(Default::default);
        }
        let all = self.zeroed_scratch::<f32>(&[copies, len]).ok()?;
        let merge = self.sum_tree(all.as_input(), copies, Sink { target, write: Write::Add }).ok()?;
        Some(((0..copies).map(|copy| all.part(copy * len, len)).collect(), merge))
    }

    fn clear_once(&mut self, targets: &[Scattered]) -> Result<()> {
        let listed = |pending: &mut Output<f32>| {
            targets.iter().any(|target| target.buffer().address(0, 0) == pending.address(0, 0))
        };
        let due: Vec<_> = self.uncleared.extract_if(.., listed).collect();
        // SAFETY: the targets came from this call.
        due.into_iter().try_for_each(|target| unsafe { self.clear(target) })
    }
}
