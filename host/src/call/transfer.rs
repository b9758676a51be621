//! Filling, copying, uploading and downloading tensors of any layout and storage.

use gradiance_kernels::arithmetic::Fill;
use gradiance_kernels::buffer::{Output, Write};
use gradiance_kernels::runtime::Identity;
use gradiance_kernels::runtime::WriteWords;

use super::arg::Arg;
use super::{copy, map};
use crate::device::ScalarType;
use crate::tensor::{RawView, shape_of_slice};
use crate::{Device, Element, Error, Float, HostElement, Result, Storage, Tensor, View, ViewMut};

impl Device {
    /// Copies `data`, in row-major order, into a new tensor. The slice has been read when this returns.
    pub fn upload<H: HostElement>(&self, data: &[H], shape: impl AsRef<[usize]>) -> Result<Tensor<H::Element>> {
        self.produce(shape_of_slice("upload", data.len(), shape.as_ref())?, |mut tensor| tensor.upload(data))
    }

    /// A new tensor of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.full(T::zeroed(), shape)
    }

    /// A new tensor with `value` in every element.
    pub fn full<T: Element>(&self, value: T, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.produce(shape, |mut tensor| tensor.fill(value))
    }
}

impl<T: Element> Tensor<T> {
    /// Downloads the elements in row-major order, waiting for the work queued so far.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// Downloads the only element, such as a loss.
    pub fn item(&self) -> Result<T> {
        self.view().item()
    }

    /// A new tensor of zeros with its device and shape. Floats are f32 whatever its storage, so it suits a gradient.
    pub fn zeros_like(&self) -> Result<Self> {
        self.device().zeros(self.shape())
    }
}

impl<'a, T: Element> View<'a, T> {
    /// A contiguous copy on the same device, in the same storage.
    pub fn to_tensor(self) -> Result<Tensor<T>> {
        self.copy_as(self.raw.kind)
    }

    fn copy_as(self, kind: ScalarType) -> Result<Tensor<T>> {
        let mut tensor = Tensor::unwritten(self.device(), self.shape(), kind)?;
        tensor.view_mut().copy_from(self)?;
        Ok(tensor)
    }

    /// Downloads the elements in row-major order, waiting for the work queued so far.
    pub fn to_vec(self) -> Result<Vec<T>> {
        self.download()
    }

    /// Like [`View::to_vec`], into plain arrays or nalgebra's types.
    pub fn download<H: HostElement<Element = T>>(self) -> Result<Vec<H>> {
        let mut host = crate::host_memory::host_zeros(self.shape().count())?;
        self.raw.download(bytemuck::cast_slice_mut(&mut host))?;
        Ok(host)
    }

    /// Downloads the only element, such as a loss.
    pub fn item(self) -> Result<T> {
        if self.shape().count() != 1 {
            return Err(Error::shape("item", "self", &self.shape(), "exactly one element"));
        }
        Ok(self.to_vec()?[0])
    }
}

impl<T: Float> View<'_, T> {
    /// A contiguous copy on the same device, in the given precision.
    pub fn to_storage(self, storage: Storage) -> Result<Tensor<T>> {
        self.copy_as(storage.kind())
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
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
            return unsafe { self.device().copy(source.raw.start(), self.raw.start(), self.raw.bytes()) };
        }
        let inputs = [Arg::input("source", source)];
        let outputs = [Arg::output("self", Some(self.view_mut()))];
        if T::KIND == ScalarType::U8 {
            map::onto("copy_from", Identity::<u8>::default(), &inputs, &outputs)
        } else {
            map::onto("copy_from", Identity::<f32>::default(), &inputs, &outputs)
        }
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        // SAFETY: this view is exclusive.
        unsafe { fill(self.raw, bytemuck::bytes_of(&value)) }
    }
}

/// # Safety
/// `target` must be writable, and `value` one of its elements.
unsafe fn fill(target: RawView<'_>, value: &[u8]) -> Result<()> {
    if value.iter().all(|&byte| byte == 0) && target.layout.is_dense() {
        // SAFETY: a dense exclusive view is that many writable bytes.
        return unsafe { target.device.clear(target.start(), target.bytes()) };
    }
    let source = [Arg::ABSENT];
    let output = |view| [Arg::raw("self", view, Write::Set)];
    let (words, []) = value.as_chunks::<4>() else {
        return map::onto("fill", Fill(value[0]), &source, &output(target));
    };
    if words.iter().all(|word| word == &words[0]) {
        return map::onto("fill", Fill(f32::from_ne_bytes(words[0])), &source, &output(target));
    }
    if target.is_plain() && target.bytes() == value.len() && words.len() <= WriteWords::MOST {
        let kernel = WriteWords {
            words: std::array::from_fn(|place| words.get(place).map_or(0, |&word| u32::from_ne_bytes(word))),
            target: Output::new(target.start().cast(), words.len()),
        };
        // SAFETY: a plain view of one element is that many writable words.
        return unsafe { target.device.launch(&kernel) };
    }
    words.iter().enumerate().try_for_each(|(lane, &word)| {
        map::onto("fill", Fill(f32::from_ne_bytes(word)), &source, &output(target.lanes(lane..lane + 1)))
    })
}

impl RawView<'_> {
    /// Copies the elements, in row-major order, into `host`, which is as large as the plain twin.
    fn download(self, host: &mut [u8]) -> Result<()> {
        if self.is_plain() {
            // SAFETY: a plain view is that many readable bytes.
            return unsafe { self.device.copy_to_host(self.start(), &mut host[..self.bytes()]) };
        }
        let (_buffer, twin) = self.plain_twin()?;
        // SAFETY: the twin is new memory.
        unsafe { copy::copy(self, twin, Write::Set)? };
        twin.download(host)
    }

    /// The reverse of [`RawView::download`].
    ///
    /// # Safety
    /// The view must be writable.
    unsafe fn upload(self, host: &[u8]) -> Result<()> {
        // SAFETY: this view is writable, and the twin is new memory.
        unsafe {
            if self.is_plain() {
                return self.device.copy_from_host(&host[..self.bytes()], self.start());
            }
            let (_buffer, twin) = self.plain_twin()?;
            twin.upload(host)?;
            copy::copy(twin, self, Write::Set)
        }
    }
}
