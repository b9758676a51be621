//! Launching kernels, early where the card can.
//!
//! On sm_90 and later, a kernel may be set up while the one before it still runs (CUDA's programmatic dependent
//! launch). Each of ours starts by waiting for that one's results, so order is kept and only the gap goes.

use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;

use super::context::Card;
use super::driver::*;
use crate::Result;
use crate::device::Launch;

/// The first driver that can also record early launches in a graph.
const EARLY_DRIVER: i32 = 12_030;
const PROGRAMMATIC_STREAM_SERIALIZATION: c_uint = 6;

/// The driver's `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: c_uint,
    value: [u64; 8],
}

/// The driver's `CUlaunchConfig`.
#[repr(C)]
struct Config<'a> {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    stream: CUstream,
    attribute: &'a Attribute,
    attributes: c_uint,
}

type LaunchKernelEx = unsafe extern "C" fn(&Config<'_>, CUfunction, *mut *const c_void, *mut *mut c_void) -> u32;

pub struct Launcher {
    /// Looked up rather than linked, so that programs still start on drivers that lack it.
    early: Option<LaunchKernelEx>,
}

impl Launcher {
    pub fn new(card: &Card) -> Result<Self> {
        if !card.takes_sm90() || card.driver < EARLY_DRIVER {
            return Ok(Self { early: None });
        }
        let name = c"cuLaunchKernelEx".as_ptr();
        // SAFETY: the name is a C string, and the driver writes null or that function, whose type this is.
        let early = unsafe {
            fetch(|early: *mut Option<LaunchKernelEx>| cuGetProcAddress(name, early.cast(), EARLY_DRIVER, 0))?
        };
        Ok(Self { early })
    }

    /// # Safety
    /// The card's context must be current, and `parameters` point to the struct that `function` takes, whose contract
    /// holds.
    pub unsafe fn launch(
        &self,
        function: CUfunction,
        &Launch { blocks, threads, shared_bytes, .. }: &Launch,
        stream: CUstream,
        mut parameters: *const c_void,
    ) -> Result<()> {
        let attribute = &Attribute { id: PROGRAMMATIC_STREAM_SERIALIZATION, value: [1, 0, 0, 0, 0, 0, 0, 0] };
        let config =
            Config { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes, stream, attribute, attributes: 1 };
        let (parameters, extra) = (&raw mut parameters, null_mut());
        // SAFETY: the caller's contract; the driver copies the struct before it returns. A card that launches early
        // has the sm_90 form of the kernel, which waits.
        unsafe {
            match self.early {
                Some(early) => checked("cuLaunchKernelEx", early(&config, function, parameters, extra)),
                None => cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, extra),
            }
        }
    }
}
