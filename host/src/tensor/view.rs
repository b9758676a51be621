use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::raw::RawView;
use crate::device::ScalarType;
use crate::{Device, Element, Float, HostElement, Result, Scalar, Shape, Storage};

/// A shared borrow of elements on a device, with a stride for each axis. Rearranging one copies nothing.
///
/// ```
/// use gradiance::{Device, Vec2};
/// let tensor = Device::cpu().upload(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], [3, 2])?;
/// assert_eq!(tensor.view().permute([1, 0])?.slice(1, 1..)?.to_vec()?, [2.0, 4.0, 3.0, 5.0]);
/// assert_eq!(tensor.view().elements::<Vec2>()?.index(0, 2)?.item()?, Vec2::new(4.0, 5.0));
/// # Ok::<(), gradiance::Error>(())
/// ```
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct View<'a, T: Element> {
    pub(crate) raw: RawView<'a>,
    element: PhantomData<&'a T>,
}

/// The methods that shared and exclusive views have in common.
macro_rules! view_methods {
    ($view:ident) => {
        impl<'a, T: Element> $view<'a, T> {
            pub(crate) fn new(raw: RawView<'a>) -> Self {
                Self { raw, element: PhantomData }
            }

            /// The device that holds the elements.
            pub fn device(&self) -> &'a Device {
                self.raw.device
            }

            /// The sizes of the axes.
            pub fn shape(&self) -> Shape {
                self.raw.shape()
            }

            /// The distance between neighbours along each axis, in scalars.
            pub fn strides(&self) -> &[usize] {
                &self.raw.layout.strides
            }

            /// Whether the elements lie in row-major order without gaps.
            pub fn is_contiguous(&self) -> bool {
                self.raw.layout.is_dense()
            }

            /// The part in which `axis` runs over `range`.
            pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
                Ok(Self::new(self.raw.part(self.raw.layout.slice(axis, range)?)))
            }

            /// The part in which `axis` is `index`, without that axis.
            pub fn index(self, axis: usize, index: usize) -> Result<Self> {
                Ok(Self::new(self.raw.part(self.raw.layout.index(axis, index)?)))
            }

            /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this view.
            pub fn permute(self, axes: impl AsRef<[usize]>) -> Result<Self> {
                Ok(Self::new(self.raw.with(self.raw.layout.permute(axes.as_ref())?)))
            }

            /// The same elements, in row-major order, under another shape. It is an error if that needs a copy.
            pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
                Ok(Self::new(self.raw.with(self.raw.layout.reshape(shape.as_ref())?)))
            }

            /// Opens the elements into trailing axes: `[..]` of `Vec3` becomes `[.., 3]` of `f32`, and `Mat4`
            /// becomes `[.., column, row]`. Scalars stay as they are.
            pub fn scalars(self) -> Result<$view<'a, T::Scalar>> {
                Ok($view::new(self.raw.with(self.raw.layout.scalars(T::AXES)?)))
            }
        }

        impl<'a, S: Scalar> $view<'a, S> {
            /// The reverse of [`scalars`](Self::scalars). The scalars of each element must be adjacent.
            pub fn elements<T: Element<Scalar = S>>(self) -> Result<$view<'a, T>> {
                Ok($view::new(self.raw.with(self.raw.layout.elements(T::AXES)?)))
            }
        }

        impl<'a> $view<'a, $crate::Vec4> {
            /// The first three lanes of each element, such as a colour without its mask.
            pub fn xyz(self) -> $view<'a, $crate::Vec3> {
                $view::new(self.raw.lanes(0..3))
            }
        }

        impl<'a, T: Float> $view<'a, T> {
            /// Opens a vector or matrix into one last axis of channels. A view of `f32` has that axis already.
            pub(crate) fn open_channels(self) -> Result<$view<'a, f32>> {
                Ok($view::new(self.raw.with(self.raw.layout.scalars(super::element::channel_axis::<T>())?)))
            }

            /// The precision in which the floats are kept.
            pub fn storage(&self) -> Storage {
                Storage::of(self.raw.kind)
            }
        }

        impl<T: Element> fmt::Debug for $view<'_, T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.raw.describe(stringify!($view), formatter)
            }
        }
    };
}
pub(super) use view_methods;

view_methods!(View);

impl<'a, T: Element> View<'a, T> {
    /// Borrows a slice, in row-major order, without copying it. `device` must be a CPU.
    pub fn from_slice<H: HostElement<Element = T>>(
        device: &'a Device,
        data: &'a [H],
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        RawView::of_slice(device, data.as_ptr().cast_mut().cast(), data.len(), shape.as_ref(), T::KIND, T::WIDTH)
            .map(Self::new)
    }

    /// Borrows memory that belongs to someone else. `strides` count scalars; `storage` applies to floats only.
    ///
    /// # Safety
    /// Every element must lie in initialised memory that `device` can read. It must stay valid, and be written only
    /// by work that is ordered with the device's stream, until all work queued on this view is done, that of a
    /// recording's replays included.
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        start: *const c_void,
        shape: &[usize],
        strides: &[usize],
        storage: Storage,
    ) -> Result<Self> {
        let kind = if T::KIND == ScalarType::F32 { storage.kind() } else { T::KIND };
        RawView::strided(device, start.cast_mut().cast(), [shape, strides], kind, T::WIDTH).map(Self::new)
    }

    /// The address of the first element: a device pointer on CUDA, which work on [`Device::cuda_stream`] may read.
    pub fn as_ptr(&self) -> *const c_void {
        self.raw.start().cast()
    }

    /// Repeats axes of size 1, and adds axes in front, to reach `shape`.
    pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self::new(self.raw.with(self.raw.layout.broadcast(shape.as_ref())?)))
    }
}

impl<'a> View<'a, f32> {
    /// The reverse of [`View::open_channels`].
    pub(crate) fn close_channels<T: Float>(self) -> Result<View<'a, T>> {
        Ok(View::new(self.raw.with(self.raw.layout.elements(super::element::channel_axis::<T>())?)))
    }
}
