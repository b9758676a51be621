//! Moving between candle's tensors and gradiance's, without leaving the device.

use std::collections::BTreeMap;
use std::ffi::c_void;

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, DType, Device, Error, Layout, Result, Storage, StorageRef, Tensor, bail};
use gradiance::{Element, View};

use crate::graph::{Name, Named};

/// The errors of both libraries.
pub type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The scalars that both libraries have.
pub trait Scalar: gradiance::Scalar + Shared {
    /// candle's types that can be read as this one.
    const DTYPES: &[DType];
}

#[cfg(feature = "cuda")]
pub trait Shared: candle_core::WithDType + crate::cuda::Scalar {}
#[cfg(not(feature = "cuda"))]
pub trait Shared: candle_core::WithDType {}

macro_rules! scalars {
    ($($scalar:ty: $($dtype:ident),*;)*) => {$(
        impl Shared for $scalar {}

        impl Scalar for $scalar {
            const DTYPES: &[DType] = &[$(DType::$dtype),*];
        }
    )*};
}

scalars! {
    f32: F32, BF16;
    i32: I32, U32;
    u8: U8;
}

/// Runs `work` with the gradiance device that shares the queue of candle's.
pub fn on_device<R>(device: &Device, work: impl FnOnce(&gradiance::Device) -> Result<R>) -> Result<R> {
    static CPU: std::sync::LazyLock<gradiance::Device> = std::sync::LazyLock::new(gradiance::Device::cpu);
    match device {
        Device::Cpu => work(&CPU),
        #[cfg(feature = "cuda")]
        Device::Cuda(cuda) => crate::cuda::on_device(cuda, work),
        _ => bail!("gradiance runs on the CPU, and on CUDA with the `cuda` feature, not on {device:?}"),
    }
}

/// candle tensors, locked for reading, to be viewed by name.
pub struct Borrowed<'a> {
    pub device: &'a gradiance::Device,
    tensors: BTreeMap<Name, (&'a Tensor, StorageRef<'a>)>,
}

impl<'a> Borrowed<'a> {
    /// All of `tensors` must be on the candle device that `device` stands for.
    pub fn new(device: &'a gradiance::Device, tensors: &'a Named) -> Self {
        Self {
            device,
            tensors: tensors.iter().map(|(&name, tensor)| (name, (tensor, tensor.storage_and_layout().0))).collect(),
        }
    }

    /// The tensors of one argument: none if it was left out, several if it is a list.
    pub fn list(&self, argument: &str) -> impl Iterator<Item = Name> {
        self.tensors.keys().copied().filter(move |name| name.0 == argument)
    }

    pub fn view<T: Element<Scalar: Scalar>>(&self, name: Name) -> Fallible<View<'_, T>> {
        let (tensor, storage) = &self.tensors[&name];
        let dtype = tensor.dtype();
        if !T::Scalar::DTYPES.contains(&dtype) {
            return Err(format!("`{}` holds {dtype:?}, expected one of {:?}", name.0, T::Scalar::DTYPES).into());
        }
        let (address, len) = extent(storage)?;
        if !lies_within(tensor.layout(), len) {
            return Err(
                format!("`{}` has {:?}, which reaches past its storage of {len}", name.0, tensor.layout()).into()
            );
        }
        let start = address.wrapping_byte_add(tensor.layout().start_offset().wrapping_mul(dtype.size_in_bytes()));
        let precision = if dtype == DType::BF16 { gradiance::Storage::Bf16 } else { gradiance::Storage::F32 };
        // SAFETY: the layout lies within the storage, which is locked while the view lives. On CUDA, candle
        // frees and writes it on the stream that our work is queued on.
        let scalars =
            unsafe { View::<T::Scalar>::from_raw_parts(self.device, start, tensor.dims(), tensor.stride(), precision) };
        scalars.and_then(View::elements).map_err(|error| format!("`{}`: {error}", name.0).into())
    }
}

/// `Tensor::from_storage` is safe, and takes any shape for any storage.
fn lies_within(layout: &Layout, len: usize) -> bool {
    let reach = |last: usize, (&size, &stride): (&usize, &usize)| last.checked_add((size - 1).checked_mul(stride)?);
    layout.dims().contains(&0)
        || layout
            .dims()
            .iter()
            .zip(layout.stride())
            .try_fold(layout.start_offset(), reach)
            .is_some_and(|last| last < len)
}

/// The address of a storage, and the number of its elements.
fn extent(storage: &Storage) -> Result<(*const c_void, usize)> {
    Ok(match storage {
        Storage::Cpu(CpuStorage::F32(values)) => (values.as_ptr().cast(), values.len()),
        Storage::Cpu(CpuStorage::BF16(values)) => (values.as_ptr().cast(), values.len()),
        Storage::Cpu(CpuStorage::I32(values)) => (values.as_ptr().cast(), values.len()),
        Storage::Cpu(CpuStorage::U32(values)) => (values.as_ptr().cast(), values.len()),
        Storage::Cpu(CpuStorage::U8(values)) => (values.as_ptr().cast(), values.len()),
        #[cfg(feature = "cuda")]
        Storage::Cuda(storage) => crate::cuda::extent(storage)?,
        _ => bail!("gradiance cannot read {:?} on {:?}", storage.dtype(), storage.device()),
    })
}

/// One storage of candle's that holds `parts`, one after another.
pub fn concatenate<S: Scalar>(device: &Device, parts: &[View<'_, S>]) -> Result<Storage> {
    #[cfg(feature = "cuda")]
    if let Device::Cuda(cuda) = device {
        return crate::cuda::concatenate(cuda, parts).map(Storage::Cuda);
    }
    debug_assert!(device.is_cpu());
    let mut values = Vec::new();
    for part in parts {
        values.append(&mut part.to_vec().map_err(Error::wrap)?);
    }
    Ok(Storage::Cpu(S::to_cpu_storage_owned(values)))
}

/// A copy that candle owns, outside its graph.
pub fn to_candle<T: Element<Scalar: Scalar>>(device: &Device, tensor: &gradiance::Tensor<T>) -> Result<Tensor> {
    let scalars = tensor.view().scalars().map_err(Error::wrap)?;
    Ok(Tensor::from_storage(concatenate(device, &[scalars])?, &scalars.shape()[..], BackpropOp::none(), false))
}
