//! Working on candle's CUDA stream and memory.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;

use candle_core::cuda_backend::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceRepr};
use candle_core::cuda_backend::{CudaDType, CudaStorageSlice};
use candle_core::{CudaDevice, CudaStorage, Result, Storage, bail};
use gradiance::operator::{Allocation, Allocator, ScalarType};

/// Makes each tensor a [`Storage`] of candle's, from its stream's pool.
struct Slices(CudaDevice);

impl Slices {
    fn of<S: CudaDType + DeviceRepr>(&self, bytes: usize) -> Option<Allocation> {
        let stream = self.0.cuda_stream();
        // SAFETY: gradiance writes all of a result before it hands that over.
        let mut values = unsafe { self.0.alloc::<S>(bytes.div_ceil(size_of::<S>())) }.ok()?;
        let start = values.device_ptr_mut(&stream).0 as *mut c_void;
        Some(Allocation::new(start, Box::new(Storage::Cuda(CudaStorage::wrap_cuda_slice(values, self.0.clone())))))
    }
}

// SAFETY: the driver aligns each slice to 256 bytes, and candle allocates and frees on the stream that our device uses.
unsafe impl Allocator for Slices {
    fn allocate(&self, bytes: usize, scalars: Option<ScalarType>) -> Option<Allocation> {
        match scalars {
            Some(ScalarType::F32) => self.of::<f32>(bytes),
            Some(ScalarType::I32) => self.of::<i32>(bytes),
            _ => self.of::<u8>(bytes),
        }
    }
}

thread_local! {
    /// For each thread, because candle's default stream is. The device is dropped before the stream that it borrows.
    static DEVICES: RefCell<Vec<(gradiance::Device, Arc<CudaStream>)>> = const { RefCell::new(Vec::new()) };
}

/// Neither the result nor a tensor of it may outlive the pass that asks for it, or leave its thread.
pub fn device_for(cuda: &CudaDevice) -> gradiance::Result<gradiance::Device> {
    let stream = cuda.cuda_stream();
    let device = DEVICES.with_borrow_mut(|devices| {
        if let Some((device, _)) = devices.iter().find(|(_, known)| Arc::ptr_eq(known, &stream)) {
            return Ok(device.clone());
        }
        // SAFETY: the list keeps the stream and its context alive, and no tensor outlives its pass or leaves the
        // thread, since no code of the caller's runs in a pass.
        let device =
            unsafe { gradiance::Device::from_cuda_stream(stream.context().cu_ctx().cast(), stream.cu_stream().cast()) };
        device.inspect(|device| devices.push((device.clone(), stream)))
    });
    Ok(device?.with_allocator(Arc::new(Slices(cuda.clone()))))
}

pub fn extent(storage: &CudaStorage) -> Result<(*const c_void, usize)> {
    let stream = storage.device.cuda_stream();
    let (address, len) = match &storage.slice {
        CudaStorageSlice::F32(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::BF16(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::F16(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::I32(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::U32(values) => (values.device_ptr(&stream).0, values.len()),
        CudaStorageSlice::U8(values) => (values.device_ptr(&stream).0, values.len()),
        _ => bail!("gradiance cannot read this type"),
    };
    Ok((address as *const c_void, len))
}
