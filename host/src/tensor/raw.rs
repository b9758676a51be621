//! A view without its element type, so that the runtime is compiled once.

use std::fmt;
use std::ops::Range;

use gradiance_kernels::buffer::Write;

use super::layout::Layout;
use super::{Kind, Shape};
use crate::call::map;
use crate::device::Buffer;
use crate::{Device, Error, Result};

/// It carries no right to write: that comes from the `ViewMut` or the buffer that it was made from.
#[derive(Clone, Copy)]
pub(crate) struct RawView<'a> {
    pub device: &'a Device,
    pub start: *mut u8,
    pub kind: Kind,
    pub layout: Layout,
}

// SAFETY: it stands for a borrow of plain numbers, and the typed views around it follow the rules of `&` and `&mut`.
unsafe impl Send for RawView<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawView<'_> {}

impl<'a> RawView<'a> {
    pub fn dense(device: &'a Device, start: *mut u8, kind: Kind, shape: Shape, width: usize) -> Self {
        Self { device, start, kind, layout: Layout::dense(shape, width) }
    }

    /// A dense view of host memory that holds `len` elements.
    pub fn of_slice(
        device: &'a Device,
        start: *mut u8,
        len: usize,
        shape: &[usize],
        kind: Kind,
        width: usize,
    ) -> Result<Self> {
        crate::error::require("from_slice", "device", device, !device.is_gpu(), "the CPU")?;
        Ok(Self::dense(device, start, kind, shape_of_slice("from_slice", len, shape)?, width))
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

    /// Dense, and not in bf16: laid out as a host slice is.
    pub fn is_plain(&self) -> bool {
        self.kind != Kind::Bf16 && self.layout.is_dense()
    }

    /// Unwritten memory for a plain twin of this view. The twin is valid while the buffer lives.
    pub fn plain_twin(&self) -> Result<(Buffer, Self)> {
        let kind = if self.kind == Kind::Bf16 { Kind::F32 } else { self.kind };
        let buffer = self.device.allocate(self.scalar_count() * kind.bytes())?;
        let twin = Self::dense(self.device, buffer.start(), kind, self.shape(), self.layout.width);
        Ok((buffer, twin))
    }

    /// Copies the elements, in row-major order, into `host`, which is as large as the plain twin.
    pub fn download(self, host: &mut [u8]) -> Result<()> {
        if self.is_plain() {
            // SAFETY: a plain view is that many readable bytes.
            return unsafe { self.device.copy_to_host(self.start, &mut host[..self.bytes()]) };
        }
        let (_buffer, twin) = self.plain_twin()?;
        // SAFETY: the twin is new memory.
        unsafe { map::copy(self, twin, Write::Set)? };
        twin.download(host)
    }

    /// The reverse of [`RawView::download`].
    ///
    /// # Safety
    /// The view must be writable.
    pub unsafe fn upload(self, host: &[u8]) -> Result<()> {
        // SAFETY: this view is writable, and the twin is new memory.
        unsafe {
            if self.is_plain() {
                return self.device.copy_from_host(&host[..self.bytes()], self.start);
            }
            let (_buffer, twin) = self.plain_twin()?;
            twin.upload(host)?;
            map::copy(twin, self, Write::Set)
        }
    }

    pub fn describe(&self, name: &str, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct(name);
        fields.field("shape", &self.shape()).field("strides", &&self.layout.strides[..]);
        fields.field("scalar", &self.kind).field("device", self.device).finish()
    }
}

/// Checks `shape` against the length of the host slice that goes with it.
pub(super) fn shape_of_slice(op: &'static str, len: usize, shape: &[usize]) -> Result<Shape> {
    let shape = Shape::new(op, shape)?;
    if shape.count() != len {
        return Err(Error::shape(op, "data", &[len], format_args!("the {} elements of {shape:?}", shape.count())));
    }
    Ok(shape)
}
