//! Working on candle's CUDA stream and memory.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;

use candle_core::cuda_backend::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceRepr};
use candle_core::cuda_backend::{CudaDType, CudaStorageSlice};
use candle_core::{CudaDevice, CudaStorage, Error, Result, bail};
use gradiance::{Storage, View, ViewMut};

pub trait Scalar: CudaDType + DeviceRepr {}

impl<S: CudaDType + DeviceRepr> Scalar for S {}

thread_local! {
    /// For each thread, because candle's default stream is. The device is dropped before the stream that it borrows.
    static DEVICES: RefCell<Vec<(gradiance::Device, Arc<CudaStream>)>> = const { RefCell::new(Vec::new()) };
}

pub fn on_device<R>(cuda: &CudaDevice, work: impl FnOnce(&gradiance::Device) -> Result<R>) -> Result<R> {
    let stream = cuda.cuda_stream();
    let device = DEVICES.with_borrow_mut(|devices| {
        if let Some((device, _)) = devices.iter().find(|(_, known)| Arc::ptr_eq(known, &stream)) {
            return Ok(device.clone());
        }
        // SAFETY: the list keeps the stream and its context alive, and no tensor outlives `work` or leaves the thread:
        // the only code of the caller's that runs in it sees `Options`, which lead to neither a tensor nor the device.
        let device =
            unsafe { gradiance::Device::from_cuda_stream(stream.context().cu_ctx().cast(), stream.cu_stream().cast()) };
        device.inspect(|device| devices.push((device.clone(), stream)))
    });
    work(&device.map_err(Error::wrap)?)
}

pub fn extent(storage: &CudaStorage) -> Result<(*const c_void, usize)> {
    let stream = storage.device.cuda_stream();
    let (address, len) = match &storage.slice {
        CudaStorageSlice::F32(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::BF16(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::I32(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::U32(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::U8(values) => (values.device_ptr(&stream).0, values.len()),
        _ => bail!("gradiance cannot read this type"),
    };
    Ok((address as *const c_void, len))
}

pub fn concatenate<S: gradiance::Scalar + Scalar>(cuda: &CudaDevice, parts: &[View<'_, S>]) -> Result<CudaStorage> {
    let stream = cuda.cuda_stream();
    // SAFETY: the loop writes every element.
    let mut values = unsafe { cuda.alloc::<S>(parts.iter().map(|part| part.shape().count()).sum())? };
    let (start, written) = values.device_ptr_mut(&stream);
    let mut next = start as *mut S;
    for &part in parts {
        let count = part.shape().count();
        // SAFETY: these elements are within the new memory, which is on the stream that the part's device uses.
        let target = unsafe { ViewMut::from_raw_parts(part.device(), next.cast(), &[count], &[1], Storage::F32) };
        target.and_then(|target| target.reshape(part.shape())?.copy_from(part)).map_err(Error::wrap)?;
        next = next.wrapping_add(count);
    }
    drop(written);
    Ok(CudaStorage::wrap_cuda_slice(values, cuda.clone()))
}
