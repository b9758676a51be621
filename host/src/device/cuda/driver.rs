//! The driver calls that we make. cust links the driver and supplies the types.
//!
//! cust's own declarations return a closed enum from CUDA 11.4, for which a newer code is undefined behaviour, and
//! its safe objects neither bind their context nor keep to one stream. So the calls are declared again here, with
//! integer results.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

pub use cust::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUevent, CUfunction, CUgraph, CUgraphExec, CUjit_option,
    CUmemAllocationHandleType, CUmemAllocationType, CUmemLocation, CUmemLocationType, CUmemPool_attribute,
    CUmemPoolProps, CUmemoryPool, CUmodule, CUstream, CUstream_flags, CUstreamCaptureMode,
};

use crate::Error;

pub const OUT_OF_MEMORY: u32 = 2;

macro_rules! driver_calls {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {
        mod raw {
            use super::*;

            unsafe extern "C" {
                pub fn cuGetErrorName(code: u32, name: *mut *const c_char) -> u32;
                $(pub fn $name($($argument: $type),*) -> u32;)*
            }
        }

        $(
            #[allow(non_snake_case, clippy::too_many_arguments, reason = "the driver's signature")]
            pub unsafe fn $name($($argument: $type),*) -> crate::Result<()> {
                // SAFETY: the caller meets the driver's contract.
                checked(stringify!($name), unsafe { raw::$name($($argument),*) })
            }
        )*
    };
}

driver_calls! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuGetProcAddress(name: *const c_char, function: *mut *mut c_void, version: c_int, flags: u64);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    fn cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    fn cuCtxPushCurrent_v2(context: CUcontext);
    fn cuCtxPopCurrent_v2(context: *mut CUcontext);
    fn cuCtxGetDevice(device: *mut CUdevice);
    fn cuStreamCreate(stream: *mut CUstream, flags: CUstream_flags);
    fn cuStreamDestroy_v2(stream: CUstream);
    fn cuStreamSynchronize(stream: CUstream);
    fn cuStreamIsCapturing(stream: CUstream, status: *mut c_uint);
    fn cuStreamBeginCapture_v2(stream: CUstream, mode: CUstreamCaptureMode);
    fn cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    fn cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    fn cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
    fn cuGraphDestroy(graph: CUgraph);
    fn cuGraphExecDestroy(executable: CUgraphExec);
    fn cuEventCreate(event: *mut CUevent, flags: c_uint);
    fn cuEventRecord(event: CUevent, stream: CUstream);
    fn cuEventSynchronize(event: CUevent);
    fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    fn cuEventDestroy_v2(event: CUevent);
    fn cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const CUmemPoolProps);
    fn cuMemPoolDestroy(pool: CUmemoryPool);
    fn cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, value: *mut u64);
    fn cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, value: *mut u64);
    fn cuMemPoolTrimTo(pool: CUmemoryPool, bytes_to_keep: usize);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuMemAllocFromPoolAsync(start: *mut *mut u8, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    fn cuMemAllocHost_v2(start: *mut *mut u8, bytes: usize);
    fn cuMemFreeHost(start: *mut u8);
    fn cuMemFreeAsync(start: *mut u8, stream: CUstream);
    fn cuMemcpyDtoDAsync_v2(target: *mut u8, source: *const u8, bytes: usize, stream: CUstream);
    fn cuMemcpyHtoDAsync_v2(target: *mut u8, host: *const u8, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoHAsync_v2(host: *mut u8, source: *const u8, bytes: usize, stream: CUstream);
    fn cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_char, count: c_uint, options: *mut CUjit_option, values: *mut *mut c_void);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuModuleUnload(module: CUmodule);
    fn cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: CUstream, parameters: *mut *const c_void, extra: *mut *mut c_void
    );
}

pub fn checked(call: &'static str, code: u32) -> crate::Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(call, code)) }
}

#[cold]
fn failure(call: &'static str, code: u32) -> Error {
    let mut name = std::ptr::null();
    // SAFETY: on success the driver points `name` at a static C string.
    let name = unsafe {
        match raw::cuGetErrorName(code, &mut name) {
            0 if !name.is_null() => CStr::from_ptr(name).to_string_lossy().into_owned(),
            // The stub library fails this call too.
            _ if code == 34 => "CUDA_ERROR_STUB_LIBRARY".into(),
            _ => "an unnamed error".into(),
        }
    };
    Error::Driver { call, code, name }
}

/// The value that a driver call writes through a pointer.
///
/// # Safety
/// All-zero bits must be a valid `T`.
pub unsafe fn fetch<T>(call: impl FnOnce(*mut T) -> crate::Result<()>) -> crate::Result<T> {
    // SAFETY: the caller's contract.
    let mut value = unsafe { std::mem::zeroed() };
    call(&mut value).map(|()| value)
}
