//! Tensors, views and gradient requests whose element type is known only at run time.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;

use super::element::ElementType;
use super::layout::Layout;
use super::raw::RawView;
use super::shape::Sizes;
use crate::device::{Buffer, ScalarType};
use crate::error::require;
use crate::{Device, Element, Error, Float, Grad, Result, Shape, Tensor, View, ViewMut};

/// A [`View`] of any element type. A vector or a matrix is the same to it as last axes of scalars.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct AnyView<'a>(pub(crate) RawView<'a>);

/// A [`ViewMut`] of any element type.
pub struct AnyViewMut<'a>(pub(crate) RawView<'a>);

/// A [`Grad`] of any element type.
#[derive(Debug)]
pub struct AnyGrad<'a> {
    target: AnyViewMut<'a>,
    adds: bool,
}

/// A [`Tensor`] of any element type.
pub struct AnyTensor {
    buffer: Buffer,
    kind: ScalarType,
    /// Always dense. The strides are kept, since the tape views a tensor many times.
    layout: Layout,
}

/// The axes of an element of this many scalars.
fn element_axes(width: usize) -> Sizes {
    match width {
        1 => Sizes::default(),
        16 => Sizes::from_iter([4, 4]),
        _ => Sizes::from_iter([width]),
    }
}

/// `view` with elements of this type. Errors name `op` and its `argument`.
fn retyped<'a>(
    op: &'static str,
    argument: &'static str,
    view: RawView<'a>,
    element: ElementType,
) -> Result<RawView<'a>> {
    let found = format_args!("a tensor of {:?}", view.kind);
    require(op, argument, found, view.kind.widened() == element.scalar, format_args!("one of {:?}", element.scalar))?;
    if view.layout.width == element.axes.iter().product() {
        return Ok(view);
    }
    let scalars = view.layout.scalars(&element_axes(view.layout.width))?;
    scalars.elements(element.axes).map(|layout| view.with(layout)).map_err(|error| match error {
        Error::Shape { found, expected, .. } => Error::Shape { op, argument, found, expected },
        Error::Argument { found, expected, .. } => {
            Error::Argument { op, argument, found: format!("laid out with strides {found}"), expected }
        }
        other => other,
    })
}

impl<'a> AnyView<'a> {
    /// Borrows scalars that belong to someone else. On the [meta](Device::meta) device, `start` is not used.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`].
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        start: *const c_void,
        shape: &[usize],
        strides: &[usize],
        scalars: ScalarType,
    ) -> Result<Self> {
        RawView::strided(device, start.cast_mut().cast(), [shape, strides], scalars, 1).map(Self)
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &'a Device {
        self.0.device
    }

    /// The sizes of the axes, with those of the element last.
    pub fn shape(&self) -> Vec<usize> {
        [&self.0.shape()[..], &element_axes(self.0.layout.width)[..]].concat()
    }

    /// What its scalars are in memory.
    pub fn scalar_type(&self) -> ScalarType {
        self.0.kind
    }

    /// The typed view, if the scalars and the last axes are those of `T`.
    pub fn typed<T: Element>(self) -> Result<View<'a, T>> {
        self.typed_as("typed", "self")
    }

    #[inline]
    pub(crate) fn typed_as<T: Element>(self, op: &'static str, argument: &'static str) -> Result<View<'a, T>> {
        self.cast().map_or_else(|| retyped(op, argument, self.0, ElementType::of::<T>()).map(View::new), Ok)
    }

    /// Gives it this element. It works in place, since a view is large and nearly always has that element already.
    #[inline]
    pub(crate) fn retype(&mut self, op: &'static str, argument: &'static str, element: ElementType) -> Result<()> {
        if !self.has_element(element) {
            self.0 = retyped(op, argument, self.0, element)?;
        }
        Ok(())
    }

    #[inline]
    fn has_element(&self, element: ElementType) -> bool {
        self.0.kind.widened() == element.scalar && self.0.layout.width == element.axes.iter().product()
    }

    /// The same view, if it already has elements of `T`.
    #[inline]
    pub(crate) fn cast<T: Element>(&self) -> Option<View<'a, T>> {
        self.has_element(ElementType::of::<T>()).then(|| View::new(self.0))
    }

    /// The same views, if all of them already have elements of `T`.
    pub(crate) fn cast_slice<'s, T: Element>(views: &'s [Self]) -> Option<&'s [View<'a, T>]> {
        let has_element = |view: &Self| view.has_element(ElementType::of::<T>());
        // SAFETY: both types are transparent wrappers of a `RawView`, and these have the elements of `T`.
        views.iter().all(has_element).then(|| unsafe { std::slice::from_raw_parts(views.as_ptr().cast(), views.len()) })
    }
}

impl<'a> AnyViewMut<'a> {
    /// Borrows scalars that belong to someone else.
    ///
    /// # Safety
    /// As for [`ViewMut::from_raw_parts`].
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        start: *mut c_void,
        shape: &[usize],
        strides: &[usize],
        scalars: ScalarType,
    ) -> Result<Self> {
        RawView::strided(device, start.cast(), [shape, strides], scalars, 1).map(Self)
    }

    /// Gives up the right to write.
    pub fn into_view(self) -> AnyView<'a> {
        AnyView(self.0)
    }

    /// The typed view, if the scalars and the last axes are those of `T`.
    pub fn typed<T: Element>(self) -> Result<ViewMut<'a, T>> {
        self.typed_as("typed", "self")
    }

    #[inline]
    pub(crate) fn typed_as<T: Element>(self, op: &'static str, argument: &'static str) -> Result<ViewMut<'a, T>> {
        if AnyView(self.0).has_element(ElementType::of::<T>()) {
            return Ok(ViewMut::new(self.0));
        }
        retyped(op, argument, self.0, ElementType::of::<T>()).map(ViewMut::new)
    }
}

impl<'a> AnyGrad<'a> {
    /// Overwrites `target` with the gradient.
    pub fn set(target: impl Into<AnyViewMut<'a>>) -> Self {
        Self { target: target.into(), adds: false }
    }

    /// Adds the gradient to `target`.
    pub fn add(target: impl Into<AnyViewMut<'a>>) -> Self {
        Self { target: target.into(), adds: true }
    }

    #[inline]
    pub(crate) fn typed_as<T: Float>(self, op: &'static str, argument: &'static str) -> Result<Grad<'a, T>> {
        Ok(Grad { target: self.target.typed_as(op, argument)?, adds: self.adds })
    }
}

impl AnyTensor {
    /// A new tensor of f32 with the device, shape and element of `like`, and unspecified contents: room for a gradient.
    ///
    /// # Safety
    /// As for [`Device::uninit`].
    pub unsafe fn uninit_gradient(like: AnyView<'_>) -> Result<Self> {
        let kind = ScalarType::F32;
        let buffer = like.device().allocate(like.0.scalar_count() * kind.bytes(), Some(kind))?;
        Ok(Self { buffer, kind, layout: Layout::dense(like.0.shape(), like.0.layout.width) })
    }

    /// The one number `value` under `shape`, if the device keeps it as a constant.
    ///
    /// # Safety
    /// It must never be written, since other tensors may share its memory.
    pub(crate) unsafe fn constant(device: &Device, value: f32, shape: Shape) -> Option<Self> {
        // SAFETY: the caller's contract.
        let buffer = (shape.count() == 1).then(|| unsafe { device.constant(value) })??;
        Some(Self { buffer, kind: ScalarType::F32, layout: Layout::dense(shape, 1) })
    }

    pub(crate) fn device(&self) -> &Device {
        self.buffer.device()
    }

    #[inline]
    fn raw(&self) -> RawView<'_> {
        RawView::new(self.buffer.device(), self.buffer.start(), self.kind, self.layout)
    }

    /// Borrows it to read.
    #[inline]
    pub fn view(&self) -> AnyView<'_> {
        AnyView(self.raw())
    }

    /// Borrows it to write.
    pub fn view_mut(&mut self) -> AnyViewMut<'_> {
        AnyViewMut(self.raw())
    }

    /// The typed tensor, if the scalars and the last axes are those of `T`.
    pub fn typed<T: Element>(self) -> Result<Tensor<T>> {
        let shape = self.view().typed::<T>()?.shape();
        Ok(Tensor::from_parts(self.buffer, shape, self.kind))
    }

    /// The [owner](crate::operator::Allocation::owner) that an allocator gave for its memory, at whose start its
    /// scalars lie. `None` if the tensor has no such memory, as an empty one may not, or if a recording keeps it.
    pub fn into_owner(self) -> Option<Box<dyn Any + Send + Sync>> {
        self.buffer.into_owner()
    }
}

impl<'a, T: Element> From<View<'a, T>> for AnyView<'a> {
    fn from(view: View<'a, T>) -> Self {
        Self(view.raw)
    }
}

impl<'a, T: Element> From<ViewMut<'a, T>> for AnyViewMut<'a> {
    fn from(view: ViewMut<'a, T>) -> Self {
        Self(view.raw)
    }
}

impl<T: Element> From<Tensor<T>> for AnyTensor {
    fn from(tensor: Tensor<T>) -> Self {
        let (buffer, shape, kind) = tensor.into_parts();
        Self { buffer, kind, layout: Layout::dense(shape, T::WIDTH) }
    }
}

impl fmt::Debug for AnyView<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("AnyView", formatter)
    }
}

impl fmt::Debug for AnyViewMut<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("AnyViewMut", formatter)
    }
}

impl fmt::Debug for AnyTensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw().describe("AnyTensor", formatter)
    }
}
