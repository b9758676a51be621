//! Working on cust's streams and buffers.

use cust::context::Context;
use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;

use super::raw::{RawView, shape_of_slice};
use crate::error::require;
use crate::{Device, Element, HostElement, Result, View, ViewMut};

impl Device {
    /// A device on a stream of cust's: see [`Device::from_cuda_stream`].
    ///
    /// # Safety
    /// The stream must belong to the context. Both must outlive this device, its clones and its tensors.
    pub unsafe fn from_cust_stream(context: &Context, stream: &Stream) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::from_cuda_stream(context.as_raw().cast(), stream.as_inner().cast()) }
    }
}

fn raw<'a, H: HostElement + DeviceCopy>(
    device: &'a Device,
    data: &DeviceSlice<H>,
    shape: &[usize],
) -> Result<RawView<'a>> {
    const OP: &str = "from_cust";
    require(OP, "device", device, device.cuda_stream().is_some(), "a CUDA device")?;
    let element = super::element::ElementType::of::<H::Element>();
    let strides = shape_of_slice(OP, data.len(), shape)?.dense_strides(H::Element::WIDTH);
    let start = data.as_device_ptr().as_raw() as *mut u8;
    RawView::strided(device, start, [shape, &strides], element.scalar, H::Element::WIDTH)
}

impl<'a, T: Element> View<'a, T> {
    /// Borrows a buffer or slice of cust's, in row-major order, without copying it.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`]. The borrow cannot vouch for that: it ends when the work is queued, and cust's
    /// own copies run on the default stream, so wait for the device before them.
    pub unsafe fn from_cust<H: HostElement<Element = T> + DeviceCopy>(
        device: &'a Device,
        data: &'a DeviceSlice<H>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        raw(device, data, shape.as_ref()).map(Self::new)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Like [`View::from_cust`], to write.
    ///
    /// # Safety
    /// As for [`View::from_cust`] and [`ViewMut::from_raw_parts`].
    pub unsafe fn from_cust<H: HostElement<Element = T> + DeviceCopy>(
        device: &'a Device,
        data: &'a mut DeviceSlice<H>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        raw(device, data, shape.as_ref()).map(Self::new)
    }
}
