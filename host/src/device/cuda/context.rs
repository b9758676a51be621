//! Finding a card, and holding its context.

use std::ffi::CStr;

use super::driver::*;
use crate::error::{Error, Result};

/// The first driver with stream-ordered pools and graphs that allocate.
const MIN_DRIVER: i32 = 11_040;
/// The first driver that reads the sm_90 form of the kernels.
const SM90_DRIVER: i32 = 12_010;
/// The first driver that can also record early launches in a graph.
const EARLY_DRIVER: i32 = 12_030;
const MIN_CAPABILITY: (i32, i32) = (7, 5);
/// Set to 1, it makes every card take the path of those before sm_90.
const BASELINE_SWITCH: &str = "GRADIANCE_CUDA_BASELINE";

pub struct Context {
    pub handle: CUcontext,
    pub card: Card,
    /// Ours to release, rather than borrowed.
    retained: bool,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

pub struct Card {
    pub device: CUdevice,
    pub name: String,
    pub capability: (i32, i32),
    pub memory_bytes: usize,
    pub driver: i32,
    /// It gets the sm_90 form of the kernels.
    pub takes_sm90: bool,
    pub launches_early: bool,
}

/// Keeps a context current on this thread, and then restores the caller's.
pub struct Current(());

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed a context on this thread.
        let _ = unsafe { fetch(|popped| cuCtxPopCurrent_v2(popped)) };
    }
}

/// # Safety
/// The context must be live.
unsafe fn enter(context: CUcontext) -> Result<Current> {
    // SAFETY: the caller's contract.
    unsafe { cuCtxPushCurrent_v2(context) }.map(|()| Current(()))
}

fn unavailable<T>(needed: impl ToString, found: impl ToString) -> Result<T> {
    Err(Error::Unavailable { needed: needed.to_string(), found: found.to_string() })
}

pub fn version_name(driver: i32) -> String {
    format!("CUDA {}.{}", driver / 1000, driver % 1000 / 10)
}

/// Starts the driver and returns its version.
fn start_driver() -> Result<i32> {
    let needed = || format!("an NVIDIA GPU with a driver for {} or later", version_name(MIN_DRIVER));
    // SAFETY: neither call has a precondition.
    match unsafe { cuInit(0).and_then(|()| fetch(|version| cuDriverGetVersion(version))) } {
        Ok(version) if version >= MIN_DRIVER => check_functions().map(|_| version),
        Ok(version) => unavailable(needed(), format_args!("a driver for {}", version_name(version))),
        Err(error @ Error::Driver { .. }) => unavailable(needed(), format_args!("that {error}")),
        Err(missing) => Err(missing),
    }
}

impl Card {
    fn inspect(device: CUdevice, driver: i32) -> Result<Self> {
        let mut name = [0u8; 256];
        // SAFETY: `device` came from the driver, and the name's buffer is as long as stated.
        unsafe {
            let attribute = |attribute| fetch(|value| cuDeviceGetAttribute(value, attribute, device));
            cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device)?;
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
            let capability = (attribute(CAPABILITY_MAJOR)?, attribute(CAPABILITY_MINOR)?);
            if capability < MIN_CAPABILITY {
                let needed = format_args!("compute capability {}.{} or later", MIN_CAPABILITY.0, MIN_CAPABILITY.1);
                return unavailable(needed, format_args!("{name} with {}.{}", capability.0, capability.1));
            }
            if attribute(MEMORY_POOLS_SUPPORTED)? == 0 {
                return unavailable("stream-ordered memory pools", format_args!("{name} without them"));
            }
            let is_baseline = std::env::var_os(BASELINE_SWITCH).is_some_and(|value| value == "1");
            let takes_sm90 = capability >= (9, 0) && driver >= SM90_DRIVER && !is_baseline;
            Ok(Self {
                takes_sm90,
                launches_early: takes_sm90 && driver >= EARLY_DRIVER && check_functions()?,
                device,
                name,
                capability,
                memory_bytes: fetch(|bytes| cuDeviceTotalMem_v2(bytes, device))?,
                driver,
            })
        }
    }
}

impl Context {
    pub fn primary(ordinal: usize) -> Result<Self> {
        let driver = start_driver()?;
        // SAFETY: the driver has started, and the ordinal is checked.
        unsafe {
            let count = fetch(|count| cuDeviceGetCount(count))?;
            if ordinal >= count as usize {
                return unavailable(
                    format_args!("GPU number {ordinal}"),
                    format_args!("{count} GPUs, numbered from 0"),
                );
            }
            let card = Card::inspect(fetch(|device| cuDeviceGet(device, ordinal as i32))?, driver)?;
            Ok(Self { handle: fetch(|context| cuDevicePrimaryCtxRetain(context, card.device))?, card, retained: true })
        }
    }

    /// # Safety
    /// `handle` must be a context that outlives the result.
    pub unsafe fn borrow(handle: CUcontext) -> Result<Self> {
        let driver = start_driver()?;
        // SAFETY: the caller's contract.
        let _current = unsafe { enter(handle)? };
        // SAFETY: a context is current.
        let card = Card::inspect(unsafe { fetch(|device| cuCtxGetDevice(device))? }, driver)?;
        Ok(Self { handle, card, retained: false })
    }

    pub fn enter(&self) -> Result<Current> {
        // SAFETY: it is retained, or its lender vouches for it.
        unsafe { enter(self.handle) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.retained {
            // SAFETY: this matches the retain in `primary`.
            let _ = unsafe { cuDevicePrimaryCtxRelease_v2(self.card.device) };
        }
    }
}
