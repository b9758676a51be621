//! The driver calls that we make, looked up at run time so that a program starts without the driver.
//!
//! cust's declarations would link it, and return a closed enum from CUDA 11.4, for which a newer code is undefined
//! behaviour. Its safe objects neither bind their context nor keep to one stream.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;

use crate::error::{Error, Result};

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

pub type CUdevice = c_int;
pub type CUcontext = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUgraph = *mut c_void;
pub type CUgraphExec = *mut c_void;
pub type CUmemoryPool = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;

pub const OUT_OF_MEMORY: u32 = 2;
const STUB_LIBRARY: u32 = 34;
pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const CAPTURE_RELAXED: c_uint = 2;
pub const CAPABILITY_MAJOR: c_uint = 75;
pub const CAPABILITY_MINOR: c_uint = 76;
pub const MEMORY_POOLS_SUPPORTED: c_uint = 115;
pub const POOL_RELEASE_THRESHOLD: c_uint = 4;
pub const POOL_RESERVED_BYTES: c_uint = 5;
pub const JIT_ERROR_LOG: c_uint = 5;
pub const JIT_ERROR_LOG_BYTES: c_uint = 6;
pub const PROGRAMMATIC_STREAM_SERIALIZATION: c_uint = 6;

/// The driver's `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    allocation_type: c_uint,
    handle_types: c_uint,
    location_type: c_uint,
    location: CUdevice,
    security: *mut c_void,
    reserved: [u8; 64],
}

impl PoolProperties {
    /// Pinned memory on the device, which is not exported.
    pub fn on(location: CUdevice) -> Self {
        let security = std::ptr::null_mut();
        Self { allocation_type: 1, handle_types: 0, location_type: 1, location, security, reserved: [0; 64] }
    }
}

/// The driver's `CUlaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    pub id: c_uint,
    pub value: [u64; 8],
}

/// The driver's `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: CUstream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

macro_rules! driver_calls {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {
        /// Each function that this driver has.
        #[allow(non_snake_case, reason = "the driver's names")]
        struct Functions {
            $($name: Option<unsafe extern "system" fn($($type),*) -> u32>,)*
            _library: Library,
        }

        impl Functions {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: NVIDIA's library is sound to load, and stays loaded. The types are those of its header.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self {
                        $($name: library.get(concat!(stringify!($name), "\0").as_bytes()).ok().map(|found| *found),)*
                        _library: library,
                    })
                }
            }

            fn missing(&self) -> impl Iterator<Item = &'static str> {
                [$(self.$name.is_none().then_some(stringify!($name))),*].into_iter().flatten()
            }
        }

        $(
            /// # Safety
            /// As the driver's manual says.
            #[allow(non_snake_case, clippy::too_many_arguments, reason = "the driver's signature")]
            pub unsafe fn $name($($argument: $type),*) -> Result<()> {
                let function = functions()?.$name.ok_or_else(|| lacking(stringify!($name)))?;
                // SAFETY: the caller's contract.
                match unsafe { function($($argument),*) } {
                    0 => Ok(()),
                    code => Err(failure(stringify!($name), code)),
                }
            }
        )*
    };
}

driver_calls! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuGetErrorName(code: u32, name: *mut *const c_char);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    fn cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    fn cuCtxPushCurrent_v2(context: CUcontext);
    fn cuCtxPopCurrent_v2(context: *mut CUcontext);
    fn cuCtxGetDevice(device: *mut CUdevice);
    fn cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    fn cuStreamDestroy_v2(stream: CUstream);
    fn cuStreamSynchronize(stream: CUstream);
    fn cuStreamIsCapturing(stream: CUstream, status: *mut c_uint);
    fn cuStreamBeginCapture_v2(stream: CUstream, mode: c_uint);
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
    fn cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const PoolProperties);
    fn cuMemPoolDestroy(pool: CUmemoryPool);
    fn cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: c_uint, value: *mut u64);
    fn cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: c_uint, value: *mut u64);
    fn cuMemPoolTrimTo(pool: CUmemoryPool, bytes_to_keep: usize);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuMemAllocFromPoolAsync(start: *mut *mut u8, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    fn cuMemAllocHost_v2(start: *mut *mut u8, bytes: usize);
    fn cuMemFreeHost(start: *mut u8);
    fn cuMemFreeAsync(start: *mut u8, stream: CUstream);
    fn cuMemsetD8Async(start: *mut u8, value: u8, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoDAsync_v2(target: *mut u8, source: *const u8, bytes: usize, stream: CUstream);
    fn cuMemcpyHtoDAsync_v2(target: *mut u8, host: *const u8, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoHAsync_v2(host: *mut u8, source: *const u8, bytes: usize, stream: CUstream);
    fn cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_char, count: c_uint, options: *mut c_uint, values: *mut *mut c_void);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuModuleUnload(module: CUmodule);
    fn cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: CUstream, parameters: *mut *const c_void, extra: *mut *mut c_void
    );
    fn cuLaunchKernelEx(config: *const LaunchConfig, function: CUfunction, parameters: *mut *const c_void, extra: *mut *mut c_void);
}

#[inline(always)]
fn functions() -> Result<&'static Functions> {
    static FUNCTIONS: LazyLock<Result<Functions>> = LazyLock::new(|| {
        Functions::load().map_err(|error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            Error::Unavailable {
                needed: format!("NVIDIA's driver, {LIBRARY}"),
                found: format!("none that loads ({cause})"),
            }
        })
    });
    FUNCTIONS.as_ref().map_err(Error::clone)
}

#[cold]
fn lacking(function: &str) -> Error {
    Error::Unavailable { needed: format!("a driver that has {function}"), found: format!("a {LIBRARY} without it") }
}

/// Refuses a driver that lacks a function which we cannot do without, and says whether it has `cuLaunchKernelEx`.
pub fn check_functions() -> Result<bool> {
    let (optional, needed): (Vec<_>, Vec<_>) = functions()?.missing().partition(|&name| name == "cuLaunchKernelEx");
    needed.first().map_or(Ok(optional.is_empty()), |name| Err(lacking(name)))
}

#[cold]
fn failure(call: &'static str, code: u32) -> Error {
    let mut name = std::ptr::null();
    // SAFETY: on success the driver points `name` at a static C string.
    let name = unsafe {
        if call != "cuGetErrorName" && cuGetErrorName(code, &mut name).is_ok() && !name.is_null() {
            CStr::from_ptr(name).to_string_lossy().into_owned()
        } else if code == STUB_LIBRARY {
            // The stub fails that call too.
            "CUDA_ERROR_STUB_LIBRARY".into()
        } else {
            "an unnamed error".into()
        }
    };
    Error::Driver { call, code, name }
}

/// The value that a driver call writes through a pointer.
///
/// # Safety
/// All-zero bits must be a valid `T`.
pub unsafe fn fetch<T>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    // SAFETY: the caller's contract.
    let mut value = unsafe { std::mem::zeroed() };
    call(&mut value).map(|()| value)
}
