//! Moving between candle's tensors and gradiance's, without a copy.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, DType, Device, Error, Layout, Result, Shape, Storage, StorageRef, Tensor};
use gradiance::operator::{Allocation, Allocator, AnyTensor, AnyView, Place, ScalarType};

/// The errors of both libraries.
pub type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub type Named = BTreeMap<Place, Tensor>;

/// A result in candle's memory, which is not yet in its graph.
pub struct Computed(pub Storage, pub Shape);

impl Computed {
    pub fn into_tensor(self) -> Tensor {
        Tensor::from_storage(self.0, self.1, BackpropOp::none(), false)
    }
}

/// Makes each tensor a [`Storage`] of candle's on the CPU.
struct Vectors;

fn zeroed<T: bytemuck::Zeroable, Owner: Send + Sync + 'static>(
    bytes: usize,
    own: impl FnOnce(Vec<T>) -> Owner,
) -> Option<Allocation> {
    let mut values = bytemuck::allocation::try_zeroed_vec::<T>(bytes.div_ceil(size_of::<T>())).ok()?;
    Some(Allocation::new(values.as_mut_ptr().cast(), Box::new(own(values))))
}

// SAFETY: each vector is new, zeroed, aligned to its type, and lives as long as its owner.
unsafe impl Allocator for Vectors {
    fn allocate(&self, bytes: usize, scalars: Option<ScalarType>) -> Option<Allocation> {
        match scalars {
            Some(ScalarType::F32) => zeroed(bytes, |values| Storage::Cpu(CpuStorage::F32(values))),
            Some(ScalarType::I32) => zeroed(bytes, |values| Storage::Cpu(CpuStorage::I32(values))),
            Some(ScalarType::U8) => zeroed(bytes, |values| Storage::Cpu(CpuStorage::U8(values))),
            _ => zeroed::<u128, _>(bytes, |scratch| scratch),
        }
    }
}

/// Runs `work` with the gradiance device that shares the queue and the memory of candle's.
pub fn on_device<R>(device: &Device, work: impl FnOnce(&gradiance::Device) -> Fallible<R>) -> Result<R> {
    static CPU: LazyLock<gradiance::Device> =
        LazyLock::new(|| gradiance::Device::cpu().with_allocator(Arc::new(Vectors)));
    let result = match device {
        Device::Cpu => work(&CPU),
        #[cfg(feature = "cuda")]
        Device::Cuda(cuda) => crate::cuda::device_for(cuda).map_err(Into::into).and_then(|ours| work(&ours)),
        _ => Err(format!("gradiance runs on the CPU, and on CUDA with the `cuda` feature, not on {device:?}").into()),
    };
    result.map_err(Error::msg)
}

/// Takes over a result of [`on_device`]'s device.
pub fn into_candle(device: &Device, tensor: AnyTensor) -> Fallible<Computed> {
    let shape = Shape::from(tensor.view().shape());
    let dtype = match tensor.view().scalar_type() {
        ScalarType::I32 => DType::I32,
        ScalarType::U8 => DType::U8,
        _ => DType::F32,
    };
    if shape.elem_count() == 0 {
        let empty = Tensor::zeros(0, dtype, device)?;
        return Ok(Computed(empty.storage_and_layout().0.try_clone(empty.layout())?, shape));
    }
    let storage = tensor.into_owner().and_then(|owner| owner.downcast::<Storage>().ok());
    Ok(Computed(*storage.ok_or("a result is not in candle's memory")?, shape))
}

/// candle tensors, locked for reading.
pub struct Borrowed<'a> {
    device: &'a gradiance::Device,
    tensors: Vec<(Place, &'a Tensor, StorageRef<'a>)>,
}

impl<'a> Borrowed<'a> {
    /// The scalars of a vector or a matrix must be adjacent; any other strides are fine.
    pub fn adjacent(tensors: &Named) -> Result<Named> {
        let is_adjacent = |tensor: &Tensor| match (tensor.dims(), tensor.stride()) {
            ([.., 4, 4], [.., outer, _]) if *outer != 4 => false,
            (_, strides) => strides.last() == Some(&1),
        };
        let adjacent =
            |tensor: &Tensor| if is_adjacent(tensor) { Ok(tensor.clone()) } else { tensor.detach().contiguous() };
        tensors.iter().map(|(&place, tensor)| Ok((place, adjacent(tensor)?))).collect()
    }

    /// `ours` must stand for `device`.
    pub fn new(op: &str, device: &Device, ours: &'a gradiance::Device, tensors: &'a Named) -> Fallible<Self> {
        if let Some((place, _)) = tensors.iter().find(|(_, tensor)| !tensor.device().same_device(device)) {
            return Err(format!("{op}: `{}` is on another device than the other tensors", place.name).into());
        }
        Ok(Self {
            device: ours,
            tensors: tensors.iter().map(|(&place, tensor)| (place, tensor, tensor.storage_and_layout().0)).collect(),
        })
    }

    pub fn views(&self) -> Fallible<Vec<(Place, AnyView<'_>)>> {
        self.tensors
            .iter()
            .map(|(place, tensor, storage)| Ok((*place, self.view(place.name, tensor, storage)?)))
            .collect()
    }

    fn view(&self, name: &str, tensor: &Tensor, storage: &Storage) -> Fallible<AnyView<'_>> {
        let scalars = match tensor.dtype() {
            DType::F32 => ScalarType::F32,
            DType::BF16 => ScalarType::Bf16,
            DType::F16 => ScalarType::F16,
            DType::I32 | DType::U32 => ScalarType::I32,
            DType::U8 => ScalarType::U8,
            other => return Err(format!("`{name}` holds {other:?}, expected F32, BF16, F16, I32, U32 or U8").into()),
        };
        let (address, len) = extent(storage)?;
        if !lies_within(tensor.layout(), len) {
            return Err(format!("`{name}` has {:?}, which reaches past its storage of {len}", tensor.layout()).into());
        }
        let start = address.wrapping_byte_add(tensor.layout().start_offset().wrapping_mul(scalars.bytes()));
        // SAFETY: the layout lies within the storage, which is locked while the view lives. On CUDA, candle
        // frees and writes it on the stream that our work is queued on.
        let view = unsafe { AnyView::from_raw_parts(self.device, start, tensor.dims(), tensor.stride(), scalars) };
        view.map_err(|error| format!("`{name}`: {error}").into())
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
        Storage::Cpu(CpuStorage::F16(values)) => (values.as_ptr().cast(), values.len()),
        Storage::Cpu(CpuStorage::I32(values)) => (values.as_ptr().cast(), values.len()),
        Storage::Cpu(CpuStorage::U32(values)) => (values.as_ptr().cast(), values.len()),
        Storage::Cpu(CpuStorage::U8(values)) => (values.as_ptr().cast(), values.len()),
        #[cfg(feature = "cuda")]
        Storage::Cuda(storage) => crate::cuda::extent(storage)?,
        _ => candle_core::bail!("gradiance cannot read {:?} on {:?}", storage.dtype(), storage.device()),
    })
}
