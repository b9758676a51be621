use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use gradiance_kernels::arithmetic::Fill;
use gradiance_kernels::buffer::Write;
use gradiance_kernels::runtime::Identity;

use super::raw::shape_of_slice;
use super::view::view_methods;
use super::{Kind, RawView};
use crate::call::{Arg, map};
use crate::{Device, Element, Float, HostElement, Result, Scalar, Shape, Storage, View};

/// An exclusive borrow of elements on a device. Unlike a [`View`] it never holds an element twice.
pub struct ViewMut<'a, T: Element> {
    pub(crate) raw: RawView<'a>,
    element: PhantomData<&'a mut T>,
}

view_methods!(ViewMut);

impl<'a, T: Element> ViewMut<'a, T> {
    /// Borrows a slice, in row-major order, without copying it. `device` must be a CPU.
    pub fn from_slice<H: HostElement<Element = T>>(
        device: &'a Device,
        data: &'a mut [H],
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        RawView::of_slice(device, data.as_mut_ptr().cast(), data.len(), shape.as_ref(), T::KIND, T::WIDTH)
            .map(Self::new)
    }

    /// Borrows memory that belongs to someone else. `strides` count scalars; `storage` applies to floats only.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`], and the memory must be writable. No two elements may overlap, and no other
    /// view may cover them while this one lives.
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        start: *mut c_void,
        shape: &[usize],
        strides: &[usize],
        storage: Storage,
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { View::<T>::from_raw_parts(device, start, shape, strides, storage) }.map(|view| Self::new(view.raw))
    }

    /// The address of the first element: a device pointer on CUDA, which work on [`Device::cuda_stream`] may write.
    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        self.raw.start.cast()
    }

    /// Borrows it to read.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.raw)
    }

    /// Gives up the right to write.
    pub fn into_view(self) -> View<'a, T> {
        View::new(self.raw)
    }

    /// Borrows it to write, for a call that would otherwise consume it.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.raw)
    }

    /// The parts before `index` along `axis`, and from there on.
    pub fn split_at(self, axis: usize, index: usize) -> Result<(Self, Self)> {
        Ok((Self::new(self.raw).slice(axis, ..index)?, self.slice(axis, index..)?))
    }

    /// Overwrites the elements, in row-major order. The slice has been read when this returns.
    pub fn upload<H: HostElement<Element = T>>(&mut self, data: &[H]) -> Result<()> {
        shape_of_slice("upload", data.len(), &self.shape())?;
        // SAFETY: this view is exclusive.
        unsafe { self.raw.upload(bytemuck::cast_slice(data)) }
    }

    /// Overwrites the elements with those of `source`, repeated along its axes of size 1 and converted in storage.
    pub fn copy_from(&mut self, source: View<'_, T>) -> Result<()> {
        let alike = (self.device(), self.shape(), self.raw.kind) == (source.device(), source.shape(), source.raw.kind);
        if alike && self.is_contiguous() && source.is_contiguous() {
            // SAFETY: both are that many bytes on one device, and this view is exclusive.
            return unsafe { self.device().copy(source.raw.start, self.raw.start, self.raw.bytes()) };
        }
        let (inputs, outputs) = ([Arg::input("source", source)], [Arg::output("self", Some(self.view_mut()))]);
        if T::KIND == Kind::U8 {
            map::onto("copy_from", Identity::<u8>::default(), &inputs, &outputs)
        } else {
            map::onto("copy_from", Identity::<f32>::default(), &inputs, &outputs)
        }
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        fill(self.raw, bytemuck::bytes_of(&value))
    }
}

/// `target` comes from an exclusive view.
fn fill(target: RawView<'_>, value: &[u8]) -> Result<()> {
    if value.iter().all(|&byte| byte == 0) && target.layout.is_dense() {
        // SAFETY: a dense exclusive view is that many writable bytes.
        return unsafe { target.device.clear(target.start, target.bytes()) };
    }
    let source = [Arg::ABSENT];
    let output = |view| [Arg::raw("self", view, Write::Set)];
    let (words, []) = value.as_chunks::<4>() else {
        return map::onto("fill", Fill(value[0]), &source, &output(target));
    };
    if words.iter().all(|word| word == &words[0]) {
        return map::onto("fill", Fill(f32::from_ne_bytes(words[0])), &source, &output(target));
    }
    words.iter().enumerate().try_for_each(|(lane, &word)| {
        map::onto("fill", Fill(f32::from_ne_bytes(word)), &source, &output(target.lanes(lane..lane + 1)))
    })
}
