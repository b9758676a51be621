//! The committed PTX, loaded a kernel at a time on first use.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::without_provenance_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::{Card, version_name};
use super::driver::*;
use super::source::kernel_source;
use crate::device::grid::Function;
use crate::error::{Error, Result};

macro_rules! families {
    ($($family:literal,)*) => {
        [$(($family, include_str!(concat!("../../../ptx/", $family, ".ptx")))),*]
    };
}

static FAMILIES: &[(&str, &str)] = &families![
    "arithmetic",
    "cubemap",
    "densify",
    "encoding",
    "fields",
    "hashgrid",
    "mesh",
    "networks",
    "optim",
    "points",
    "primitives",
    "raster",
    "runtime",
    "sampling",
    "shading",
    "ssim",
    "splats",
    "surfaces",
    "volume",
];

/// Every method needs the owning context to be current.
#[derive(Default)]
pub struct Modules(Mutex<Loaded>);

#[derive(Default)]
struct Loaded {
    modules: Vec<CUmodule>,
    functions: HashMap<Function, CUfunction>,
}

impl Modules {
    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn function(&self, card: &Card, wanted: Function) -> Result<CUfunction> {
        if let Some(&function) = self.loaded().functions.get(&wanted) {
            return Ok(function);
        }
        // Unlocked, so that other threads go on while this one compiles. Two may then load the same kernel.
        let module = load(card, wanted)?;
        self.loaded().modules.push(module);
        let symbol = CString::new(wanted.name).unwrap_or_default();
        // SAFETY: the module is loaded, and the name is a C string.
        let function = unsafe { fetch(|function| cuModuleGetFunction(function, module, symbol.as_ptr()))? };
        self.loaded().functions.insert(wanted, function);
        Ok(function)
    }

    /// # Safety
    /// No kernel of theirs may be queued or be launched again.
    pub unsafe fn unload(&self) {
        for module in self.loaded().modules.drain(..) {
            // SAFETY: the caller's contract.
            let _ = unsafe { cuModuleUnload(module) };
        }
    }
}

fn load(card: &Card, Function { family, name, form }: Function) -> Result<CUmodule> {
    let file = FAMILIES.iter().find(|(known, _)| *known == family);
    let ptx = file.and_then(|(_, file)| kernel_source(file, name, form.paths, form.variant, card.takes_sm90));
    let ptx = ptx.ok_or_else(|| Error::Unavailable {
        needed: format!("the kernel {name}"),
        found: format!("none such in {family}.ptx"),
    })?;
    let header: Vec<_> = ptx.lines().filter(|line| line.starts_with('.')).take(2).collect();
    let needed = format!("a driver and a card that load the kernel {name} ({})", header.join(", "));
    let image = CString::new(ptx).unwrap_or_default();
    let mut log = [0u8; 2048];
    let mut options = [JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES];
    let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(log.len() - 1)];
    // SAFETY: the image is a C string, and the two options have a value each.
    let loaded = unsafe {
        fetch(|module| cuModuleLoadDataEx(module, image.as_ptr(), 2, options.as_mut_ptr(), values.as_mut_ptr()))
    };
    loaded.map_err(|error| match error {
        // The codes for images, PTX and the compiler.
        Error::Driver { code: 200..300, .. } => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            let Card { name, capability: (major, minor), .. } = card;
            let driver = version_name(card.driver);
            Error::Unavailable {
                needed,
                found: format!("{name} (sm_{major}{minor}) with {driver}, where {error}: {}", log.trim()),
            }
        }
        other => other,
    })
}
