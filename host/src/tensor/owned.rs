use std::fmt;
use std::marker::PhantomData;

use super::raw::RawView;
use crate::device::{Buffer, ScalarType};
use crate::{Device, Element, Float, Result, Scalar, Shape, Storage, View, ViewMut};

/// A dense, row-major array of `T` that owns its memory on a [`Device`].
///
/// Operators take its [`View`] and its [`ViewMut`]. It may be dropped while work on it is still queued.
pub struct Tensor<T: Element> {
    buffer: Buffer,
    shape: Shape,
    kind: ScalarType,
    element: PhantomData<T>,
}

impl Device {
    /// A new tensor with unspecified contents, for the caller to overwrite: it spares the pass that
    /// [`Device::zeros`] makes.
    ///
    /// # Safety
    /// Every element must be written before it is read, as `forward_into` and [`Grad::set`](crate::Grad::set) do.
    pub unsafe fn uninit<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.unwritten(shape)
    }

    /// A new tensor, all of which `write` must fill.
    pub(crate) fn produce<T: Element>(
        &self,
        shape: impl AsRef<[usize]>,
        write: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
    ) -> Result<Tensor<T>> {
        let mut tensor = self.unwritten(shape)?;
        write(tensor.view_mut())?;
        Ok(tensor)
    }

    /// A new tensor, which must not leave the crate until all of it is written.
    pub(crate) fn unwritten<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        Tensor::unwritten(self, Shape::new("tensor", shape.as_ref())?, T::KIND)
    }
}

impl<T: Element> Tensor<T> {
    pub(crate) fn unwritten(device: &Device, shape: Shape, kind: ScalarType) -> Result<Self> {
        Ok(Self::from_parts(device.allocate(shape.count() * T::WIDTH * kind.bytes(), Some(kind))?, shape, kind))
    }

    /// `buffer` must hold this shape of `T`.
    pub(super) fn from_parts(buffer: Buffer, shape: Shape, kind: ScalarType) -> Self {
        Self { buffer, shape, kind, element: PhantomData }
    }

    pub(super) fn into_parts(self) -> (Buffer, Shape, ScalarType) {
        (self.buffer, self.shape, self.kind)
    }

    fn raw(&self) -> RawView<'_> {
        RawView::dense(self.device(), self.buffer.start(), self.kind, self.shape, T::WIDTH)
    }

    fn retyped<U: Element>(self, shape: Shape) -> Tensor<U> {
        Tensor::from_parts(self.buffer, shape, self.kind)
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    /// The sizes of its axes.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Borrows it to read.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.raw())
    }

    /// Borrows it to write.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.raw())
    }

    /// The first elements, as a list that keeps all of the memory.
    pub(crate) fn into_first(self, count: usize) -> Result<Self> {
        let shape = self.view().reshape([self.shape.count()])?.slice(0, ..count)?.shape();
        Ok(self.retyped(shape))
    }

    /// The same elements under another shape.
    pub fn into_shape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = self.view().reshape(shape)?.shape();
        Ok(self.retyped(shape))
    }

    /// The same memory as scalars: see [`View::scalars`].
    pub fn into_scalars(self) -> Result<Tensor<T::Scalar>> {
        let shape = self.view().scalars()?.shape();
        Ok(self.retyped(shape))
    }
}

impl<S: Scalar> Tensor<S> {
    /// The same memory as larger elements: see [`View::elements`].
    pub fn into_elements<T: Element<Scalar = S>>(self) -> Result<Tensor<T>> {
        let shape = self.view().elements::<T>()?.shape();
        Ok(self.retyped(shape))
    }
}

impl Tensor<f32> {
    /// See [`View::close_channels`].
    pub(crate) fn close_channels<T: Float>(self) -> Result<Tensor<T>> {
        let shape = self.view().close_channels::<T>()?.shape();
        Ok(self.retyped(shape))
    }
}

impl<T: Float> Tensor<T> {
    /// The precision in which it keeps its floats.
    pub fn storage(&self) -> Storage {
        Storage::of(self.kind)
    }
}

impl<'a, T: Element> From<&'a Tensor<T>> for View<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        tensor.view()
    }
}

impl<'a, T: Element> From<&'a mut Tensor<T>> for ViewMut<'a, T> {
    fn from(tensor: &'a mut Tensor<T>) -> Self {
        tensor.view_mut()
    }
}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw().describe("Tensor", formatter)
    }
}
