//! What every operator does around its kernels: check arguments, get dense buffers, launch, and write results back.
//!
//! Check and acquire everything first, then launch, then [`Call::finish`]. Nothing of the caller's is written before
//! the first launch, so an error up to there leaves it untouched.

pub(crate) mod map;
mod plan;
mod scatter;
mod strided;

use std::fmt::Display;

use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::runtime::{SumBatch, SumRows};
pub(crate) use map::Arg;
pub(crate) use scatter::Scattered;
pub(crate) use strided::Strided;

use crate::device::Buffer;
use crate::error::limit;
use crate::tensor::{Kind, RawView};
use crate::{Device, Element, Error, Float, Grad, Result, Shape, View, ViewMut};

/// One call of an operator. The buffers that it hands out are valid until it is dropped.
pub(crate) struct Call<'a> {
    op: &'static str,
    device: &'a Device,
    /// Read once, since another thread may switch it.
    deterministic: bool,
    scratch: Vec<Buffer>,
    /// Scattered gradients that still need zeroing.
    uncleared: Vec<Output<f32>>,
    /// Summation trees, each listed from its first level on.
    sums: Vec<Vec<SumRows>>,
    /// Dense stand-ins for results, with where and how they go.
    staged: Vec<(RawView<'a>, RawView<'a>, Write)>,
}

/// The sizes of a shape that must have as many axes as there are `names`.
pub(crate) fn axes<const N: usize>(
    op: &'static str,
    argument: &'static str,
    shape: Shape,
    names: [&str; N],
) -> Result<[usize; N]> {
    shape[..].try_into().map_err(|_| Error::shape(op, argument, &shape, format_args!("[{}]", names.join(", "))))
}

/// Refuses a shape unless `valid`.
pub(crate) fn require_shape(
    op: &'static str,
    argument: &'static str,
    shape: Shape,
    valid: bool,
    expected: impl Display,
) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::shape(op, argument, &shape, expected)) }
}

fn output_of<S: Copy>(view: RawView<'_>) -> Output<S> {
    Output::new(view.start.cast(), view.scalar_count())
}

impl<'a> Call<'a> {
    pub fn new(op: &'static str, device: &'a Device) -> Self {
        Self {
            op,
            device,
            deterministic: device.is_deterministic(),
            scratch: Vec::new(),
            uncleared: Vec::new(),
            sums: Vec::new(),
            staged: Vec::new(),
        }
    }

    /// The operator's name, for errors.
    pub fn op(&self) -> &'static str {
        self.op
    }

    /// Refuses a view of another device or shape.
    pub fn check(&self, argument: &'static str, view: &RawView<'_>, shape: &[usize]) -> Result<()> {
        if view.device != self.device {
            let (found, expected) = (view.device.name().into(), self.device.name().into());
            return Err(Error::Device { op: self.op, argument, found, expected });
        }
        require_shape(self.op, argument, view.shape(), view.shape()[..] == *shape, format_args!("{shape:?}"))
    }

    /// Like [`Call::check`], and refuses bf16 too.
    pub fn check_grad(&self, argument: &'static str, view: &RawView<'_>, shape: &[usize]) -> Result<()> {
        self.check(argument, view, shape)?;
        crate::error::require(self.op, argument, format_args!("stored as bf16"), view.kind != Kind::Bf16, "f32")
    }

    /// `view` itself if kernels can use it as it is, else an unwritten stand-in.
    fn dense(&mut self, view: RawView<'a>) -> Result<(RawView<'a>, bool)> {
        if view.is_plain() && (view.start.addr().is_multiple_of(16) || !self.device.is_gpu()) {
            return Ok((view, false));
        }
        let (buffer, twin) = view.plain_twin()?;
        self.scratch.push(buffer);
        Ok((twin, true))
    }

    fn read_raw(&mut self, view: RawView<'a>) -> Result<RawView<'a>> {
        let (dense, is_twin) = self.dense(view)?;
        if is_twin {
            // SAFETY: the twin is new memory.
            unsafe { map::copy(view, dense, Write::Set)? };
        }
        Ok(dense)
    }

    fn sink_raw(&mut self, view: RawView<'a>, write: Write) -> Result<(RawView<'a>, Write)> {
        let (dense, is_twin) = self.dense(view)?;
        if is_twin {
            self.staged.push((dense, view, write));
        }
        Ok((dense, if is_twin { Write::Set } else { write }))
    }

    /// An input of this shape, or an absent buffer for `None`. A view that is not dense f32 is copied first.
    pub fn read<T: Element>(
        &mut self,
        argument: &'static str,
        view: impl Into<Option<View<'a, T>>>,
        shape: &[usize],
    ) -> Result<Input<T::Scalar>> {
        let Some(View { raw, .. }) = view.into() else { return Ok(Input::ABSENT) };
        self.check(argument, &raw, shape)?;
        Ok(output_of(self.read_raw(raw)?).as_input())
    }

    /// An output of this shape, all of which the kernels must write; an absent buffer for `None`.
    pub fn write<T: Element>(
        &mut self,
        argument: &'static str,
        view: impl Into<Option<ViewMut<'a, T>>>,
        shape: &[usize],
    ) -> Result<Output<T::Scalar>> {
        let Some(ViewMut { raw, .. }) = view.into() else { return Ok(Output::ABSENT) };
        self.check(argument, &raw, shape)?;
        Ok(output_of(self.sink_raw(raw, Write::Set)?.0))
    }

    /// A tensor of this shape that the kernels change in place.
    pub fn update<T: Element>(
        &mut self,
        argument: &'static str,
        view: ViewMut<'a, T>,
        shape: &[usize],
    ) -> Result<Output<T::Scalar>> {
        self.check(argument, &view.raw, shape)?;
        let dense = self.read_raw(view.raw)?;
        if dense.start != view.raw.start {
            self.staged.push((dense, view.raw, Write::Set));
        }
        Ok(output_of(dense))
    }

    /// Like [`Call::update`], for a gradient or optimiser state, which must be f32.
    pub fn update_f32<T: Float>(
        &mut self,
        argument: &'static str,
        view: ViewMut<'a, T>,
        shape: &[usize],
    ) -> Result<Output<f32>> {
        self.check_grad(argument, &view.raw, shape)?;
        self.update(argument, view, shape)
    }

    /// A gradient of this shape, each element of which one thread computes.
    pub fn sink<T: Float>(
        &mut self,
        argument: &'static str,
        grad: Option<Grad<'a, T>>,
        shape: &[usize],
    ) -> Result<Sink> {
        let Some(grad) = grad else { return Ok(Sink::SKIP) };
        self.check_grad(argument, &grad.target.raw, shape)?;
        let (dense, write) = self.sink_raw(grad.target.raw, grad.write())?;
        Ok(Sink { target: output_of(dense), write })
    }

    /// Room for as many scalars as `shape` has, with unspecified contents.
    pub fn scratch<S: bytemuck::Pod>(&mut self, shape: &[usize]) -> Result<Output<S>> {
        let bytes = shape.iter().fold(size_of::<S>() as u128, |bytes, &size| bytes.saturating_mul(size as u128));
        let buffer =
            self.device.allocate(limit(self.op, "the scratch memory in bytes", bytes, isize::MAX as usize)?)?;
        let output = Output::new(buffer.start().cast(), bytes as usize / size_of::<S>());
        self.scratch.push(buffer);
        Ok(output)
    }

    /// Like [`Call::scratch`], filled with zeros.
    pub fn zeroed_scratch<S: bytemuck::Pod>(&mut self, shape: &[usize]) -> Result<Output<S>> {
        let scratch = self.scratch::<S>(shape)?;
        // SAFETY: the memory is new.
        unsafe { self.clear(scratch)? };
        Ok(scratch)
    }

    /// Zeroes a buffer.
    ///
    /// # Safety
    /// It must come from this call.
    pub unsafe fn clear<S: Copy>(&self, buffer: Output<S>) -> Result<()> {
        // SAFETY: this call's buffers are writable and its own.
        unsafe { self.device.clear(buffer.address(0, 0).cast(), buffer.count() * size_of::<S>()) }
    }

    /// Room for `rows` partial results, which the kernels must fill. [`Call::finish`] adds them up in a fixed tree.
    /// The buffer is absent if `total` is not wanted.
    pub fn partial_sums(&mut self, rows: usize, total: Sink) -> Result<Output<f32>> {
        if !total.is_wanted() {
            return Ok(Output::ABSENT);
        }
        let columns = total.target.count();
        let partials = self.scratch(&[rows, columns])?;
        let levels = self.sum_tree(partials.as_input(), rows, total)?;
        self.sums.push(levels);
        Ok(partials)
    }

    fn sum_tree(&mut self, mut input: Input<f32>, mut rows: usize, total: Sink) -> Result<Vec<SumRows>> {
        let (columns, mut levels) = (total.target.count(), Vec::new());
        loop {
            let mut level = SumRows::new(input, rows, columns);
            rows = level.slabs();
            level.sums = if rows == 1 { total } else { Sink::set(self.scratch(&[rows, columns])?) };
            input = level.sums.target.as_input();
            levels.push(level);
            if rows == 1 {
                return Ok(levels);
            }
        }
    }

    /// Runs trees from [`Call::sum_tree`], a level of all of them at a time.
    fn run_trees(&self, trees: &[Vec<SumRows>]) -> Result<()> {
        (0..trees.iter().map(Vec::len).max().unwrap_or(0)).try_for_each(|depth| {
            let level: Vec<_> = trees.iter().filter_map(|tree| tree.get(depth).copied()).collect();
            // SAFETY: the trees' buffers were made by this call, with the sizes that they record.
            level.chunks(SumBatch::MAX_JOBS).try_for_each(|jobs| unsafe { self.launch(&SumBatch::new(jobs)) })
        })
    }

    /// Runs or queues a kernel.
    ///
    /// # Safety
    /// Its buffers must come from this call, and be of the sizes that its fields describe.
    pub unsafe fn launch<K: Entry>(&self, kernel: &K) -> Result<()> {
        // SAFETY: the caller's contract; this call's buffers are on its device, and its outputs exclusive.
        unsafe { self.device.launch(kernel) }
    }

    /// Completes the sums, and copies results into the views that were not dense.
    pub fn finish(mut self) -> Result<()> {
        // SAFETY: all of these buffers were made by this call, with the sizes recorded here.
        unsafe {
            for target in std::mem::take(&mut self.uncleared) {
                self.clear(target)?;
            }
            self.run_trees(&self.sums)?;
            self.staged.iter().try_for_each(|&(dense, view, write)| map::copy(dense, view, write))
        }
    }
}
