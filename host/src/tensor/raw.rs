//! A view without its element type, so that the runtime is compiled once.

use std::fmt;
use std::ops::Range;

use super::layout::Layout;
use super::shape::Shape;
use crate::device::{Buffer, ScalarType};
use crate::{Device, Error, Result};

/// It carries no right to write: that comes from the `ViewMut` or the buffer that it was made from.
#[derive(Clone, Copy)]
pub(crate) struct RawView<'a> {
    pub device: &'a Device,
    start: *mut u8,
    pub kind: ScalarType,
    pub layout: Layout,
}

// SAFETY: it stands for a borrow of plain numbers, and the typed views around it follow the rules of `&` and `&mut`.
unsafe impl Send for RawView<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawView<'_> {}

impl<'a> RawView<'a> {
    pub fn dense(device: &'a Device, start: *mut u8, kind: ScalarType, shape: Shape, width: usize) -> Self {
        Self::new(device, start, kind, Layout::dense(shape, width))
    }

    #[inline]
    pub fn new(device: &'a Device, start: *mut u8, kind: ScalarType, layout: Layout) -> Self {
        Self { device, start, kind, layout }
    }

    /// Foreign memory, whose `strides` count scalars.
    pub fn strided(
        device: &'a Device,
        start: *mut u8,
        [shape, strides]: [&[usize]; 2],
        kind: ScalarType,
        width: usize,
    ) -> Result<Self> {
        const OP: &str = "from_raw_parts";
        let layout = Layout::strided(OP, shape, strides, width)?;
        if layout.shape.count() == 0 || device.is_meta() {
            return Ok(Self { device, start: std::ptr::dangling_mut::<u128>().cast(), kind, layout });
        }
        let usable = !start.is_null() && start.addr().is_multiple_of(kind.bytes());
        crate::error::require(OP, "start", start, usable, "a non-null address, aligned to a scalar")?;
        Ok(Self { device, start, kind, layout })
    }

    /// A dense view of host memory that holds `len` elements.
    pub fn of_slice(
        device: &'a Device,
        start: *mut u8,
        len: usize,
        shape: &[usize],
        kind: ScalarType,
        width: usize,
    ) -> Result<Self> {
        crate::error::require("from_slice", "device", device, !device.is_gpu(), "the CPU")?;
        Ok(Self::dense(device, start, kind, shape_of_slice("from_slice", len, shape)?, width))
    }

    /// The address of the first element. This is the only way to it, so that a recording learns what it uses.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        if self.device.is_recording() && self.scalar_count() > 0 {
            self.device.note_use(self.start);
        }
        self.start
    }

    /// The same view, for a call on `device` if that is the meta device, which touches no memory.
    pub fn seen_from(self, device: &'a Device) -> Self {
        if device.is_meta() { Self { device, ..self } } else { self }
    }

    pub fn shape(&self) -> Shape {
        self.layout.shape
    }

    pub fn scalar_count(&self) -> usize {
        self.shape().count() * self.layout.width
    }

    /// The size of a dense copy.
    pub fn bytes(&self) -> usize {
        self.scalar_count() * self.kind.bytes()
    }

    pub fn with(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub fn part(self, (layout, offset): (Layout, usize)) -> Self {
        Self { start: self.start.wrapping_add(offset.wrapping_mul(self.kind.bytes())), layout, ..self }
    }

    /// The same part of every element, which must lie within it.
    pub fn lanes(self, lanes: Range<usize>) -> Self {
        self.part((Layout { width: lanes.len(), ..self.layout }, lanes.start))
    }

    /// Dense, and not of 16-bit floats: laid out as a host slice is.
    pub fn is_plain(&self) -> bool {
        !self.kind.is_narrow() && self.layout.is_dense()
    }

    /// Unwritten memory for a plain twin of this view. The twin is valid while the buffer lives.
    pub fn plain_twin(&self) -> Result<(Buffer, Self)> {
        let kind = self.kind.widened();
        let buffer = self.device.allocate(self.scalar_count() * kind.bytes(), None)?;
        let twin = Self::dense(self.device, buffer.start(), kind, self.shape(), self.layout.width);
        Ok((buffer, twin))
    }

    pub fn describe(&self, name: &str, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct(name);
        fields.field("shape", &self.shape()).field("strides", &&self.layout.strides[..]);
        fields.field("scalar", &self.kind).field("device", self.device).finish()
    }
}

/// Checks `shape` against the length of the host slice that goes with it.
pub(crate) fn shape_of_slice(op: &'static str, len: usize, shape: &[usize]) -> Result<Shape> {
    let shape = Shape::new(op, shape)?;
    if shape.count() != len {
        return Err(Error::shape(op, "data", &[len], format_args!("the {} elements of {shape:?}", shape.count())));
    }
    Ok(shape)
}
