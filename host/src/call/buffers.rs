//! One call's buffers: dense stand-ins for views, scratch, and partial sums.

use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::runtime::{SumBatch, SumRows};

use super::checks::require_shape;
use super::copy::copy;
use crate::device::Buffer;
use crate::error::limit;
use crate::tensor::RawView;
use crate::{Device, Element, Error, Float, Grad, Result, Storage, View, ViewMut};

/// One call of an operator. The buffers that it hands out are valid until it is dropped.
pub(crate) struct Call<'a> {
    pub(super) op: &'static str,
    pub(super) device: &'a Device,
    /// Read once, since another thread may switch it.
    pub(super) deterministic: bool,
    scratch: Vec<Buffer>,
    /// Scattered gradients that still need zeroing.
    pub(super) uncleared: Vec<Output<f32>>,
    /// Summation trees, each listed from its first level on.
    sums: Vec<Vec<SumRows>>,
    /// Dense stand-ins for results, with where and how they go.
    staged: Vec<(RawView<'a>, RawView<'a>, Write)>,
}

pub(super) fn output_of<S: Copy>(view: RawView<'_>) -> Output<S> {
    Output::new(view.start().cast(), view.scalar_count())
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

    pub fn device(&self) -> &'a Device {
        self.device
    }

    #[inline]
    pub(super) fn check_device(&self, argument: &'static str, view: &RawView<'_>) -> Result<()> {
        if view.device != self.device {
            let found = view.device.name().into();
            let expected = self.device.name().into();
            return Err(Error::Device { op: self.op, argument, found, expected });
        }
        Ok(())
    }

    /// Refuses a view of another device or shape.
    pub fn check(&self, argument: &'static str, view: &RawView<'_>, shape: &[usize]) -> Result<()> {
        self.check_device(argument, view)?;
        require_shape(self.op, argument, view.shape(), view.layout.shape[..] == *shape, format_args!("{shape:?}"))
    }

    /// Like [`Call::check`], and refuses 16-bit floats too.
    pub fn check_grad(&self, argument: &'static str, view: &RawView<'_>, shape: &[usize]) -> Result<()> {
        self.check(argument, view, shape)?;
        let storage = match Storage::of(view.kind) {
            Storage::F32 => return Ok(()),
            Storage::Bf16 => "bf16",
            Storage::F16 => "f16",
        };
        Err(Error::argument(self.op, argument, format_args!("stored as {storage}"), "f32"))
    }

    /// `view` itself if kernels can use it as it is, else an unwritten stand-in.
    fn dense(&mut self, view: RawView<'a>) -> Result<(RawView<'a>, bool)> {
        if view.is_plain() && (view.start().addr().is_multiple_of(16) || !self.device.is_gpu()) {
            return Ok((view, false));
        }
        let (buffer, twin) = view.plain_twin()?;
        self.scratch.push(buffer);
        Ok((twin, true))
    }

    pub(super) fn read_raw(&mut self, view: RawView<'a>) -> Result<RawView<'a>> {
        let (dense, is_twin) = self.dense(view)?;
        if is_twin {
            // SAFETY: the twin is new memory.
            unsafe { copy(view, dense, Write::Set)? };
        }
        Ok(dense)
    }

    pub(super) fn sink_raw(&mut self, view: RawView<'a>, write: Write) -> Result<(RawView<'a>, Write)> {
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
        // A plan that was built on a real device also serves to find shapes.
        let raw = raw.seen_from(self.device);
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
        if dense.start() != view.raw.start() {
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
            self.device.allocate(limit(self.op, "the scratch memory in bytes", bytes, isize::MAX as usize)?, None)?;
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

    pub(super) fn sum_tree(&mut self, mut input: Input<f32>, mut rows: usize, total: Sink) -> Result<Vec<SumRows>> {
        let columns = total.target.count();
        let mut levels = Vec::new();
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
    pub(super) fn run_trees(&self, trees: &[Vec<SumRows>]) -> Result<()> {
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

    /// Waits for a count that a kernel left.
    ///
    /// # Safety
    /// The word must come from this call, and have been written.
    pub unsafe fn download_count(&self, word: Output<u32>) -> Result<usize> {
        let mut bytes = [0; 4];
        // SAFETY: the caller's contract.
        unsafe { self.device.copy_to_host(word.address(0, 1).cast(), &mut bytes)? };
        Ok(u32::from_ne_bytes(bytes) as usize)
    }

    /// Completes the sums, and copies results into the views that were not dense.
    pub fn finish(mut self) -> Result<()> {
        // SAFETY: all of these buffers were made by this call, with the sizes recorded here.
        unsafe {
            for target in std::mem::take(&mut self.uncleared) {
                self.clear(target)?;
            }
            self.run_trees(&self.sums)?;
            self.staged.iter().try_for_each(|&(dense, view, write)| copy(dense, view, write))
        }
    }
}
