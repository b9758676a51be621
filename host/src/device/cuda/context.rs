//! Finding a card, and holding its context.

use std::ffi::CStr;

use super::driver::*;
use crate::{Error, Result};

/// The first driver with stream-ordered pools and graphs that allocate.
const MIN_DRIVER: i32 = 11_040;
/// The first driver that reads the sm_90 form of the kernels.
const SM90_DRIVER: i32 = 12_010;
const MIN_CAPABILITY: (i32, i32) = (7, 5);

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
}

/// Keeps a context current on this thread, and then restores the caller's.
pub struct Current(());

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed a context on this thread.
        let _ = unsafe { fetch(|popped| cuCtxPopCurrent_v2(popped)) };
    }
}

fn enter(context: CUcontext) -> Result<Current> {
    // SAFETY: callers pass a live context.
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
        Ok(version) if version >= MIN_DRIVER => Ok(version),
        Ok(version) => unavailable(needed(), format_args!("a driver for {}", version_name(version))),
        Err(error) => unavailable(needed(), format_args!("that {error}")),
    }
}

impl Card {
    pub fn takes_sm90(&self) -> bool {
        self.capability >= (9, 0) && self.driver >= SM90_DRIVER
    }

    fn inspect(device: CUdevice, driver: i32) -> Result<Self> {
        use CUdevice_attribute::*;
        let mut name = [0u8; 256];
        // SAFETY: `device` came from the driver, and the name's buffer is as long as stated.
        unsafe {
            let attribute = |attribute| fetch(|value| cuDeviceGetAttribute(value, attribute, device));
            cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device)?;
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
            let capability = (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            );
            if capability < MIN_CAPABILITY {
                let needed = format_args!("compute capability {}.{} or later", MIN_CAPABILITY.0, MIN_CAPABILITY.1);
                return unavailable(needed, format_args!("{name} with {}.{}", capability.0, capability.1));
            }
            if attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
                return unavailable("stream-ordered memory pools", format_args!("{name} without them"));
            }
            Ok(Self {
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
        let _current = enter(handle)?;
        // SAFETY: a context is current.
        let card = Card::inspect(unsafe { fetch(|device| cuCtxGetDevice(device))? }, driver)?;
        Ok(Self { handle, card, retained: false })
    }

    pub fn enter(&self) -> Result<Current> {
        enter(self.handle)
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
