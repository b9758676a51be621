use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::raw::RawView;
use super::view::view_methods;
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
        self.raw.start().cast()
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
}
