//! The committed PTX, loaded a family at a time on first use.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::without_provenance_mut;

use super::context::{Card, version_name};
use super::driver::*;
use super::sm90;
use crate::{Error, Result};

macro_rules! families {
    ($($family:literal,)*) => {
        [$(($family, include_str!(concat!("../../../ptx/", $family, ".ptx")))),*]
    };
}

static FAMILIES: &[(&str, &str)] = &families![
    "arithmetic",
    "cubemap",
    "encoding",
    "mesh",
    "optim",
    "points",
    "raster",
    "runtime",
    "sampling",
    "shading",
    "volume",
];

/// Every method needs the owning context to be current.
#[derive(Default)]
pub struct Modules {
    modules: HashMap<&'static str, CUmodule>,
    functions: HashMap<(&'static str, &'static str), CUfunction>,
}

impl Modules {
    pub fn function(&mut self, card: &Card, family: &'static str, name: &'static str) -> Result<CUfunction> {
        if let Some(&function) = self.functions.get(&(family, name)) {
            return Ok(function);
        }
        if !self.modules.contains_key(family) {
            let ptx = FAMILIES.iter().find(|(known, _)| *known == family).map_or("", |(_, ptx)| ptx);
            self.modules.insert(family, load(card, family, ptx)?);
        }
        let symbol = CString::new(name).unwrap_or_default();
        // SAFETY: the module is loaded, and the name is a C string.
        let function =
            unsafe { fetch(|function| cuModuleGetFunction(function, self.modules[family], symbol.as_ptr()))? };
        self.functions.insert((family, name), function);
        Ok(function)
    }

    /// # Safety
    /// No kernel of theirs may be queued or be launched again.
    pub unsafe fn unload(&mut self) {
        for (_, module) in self.modules.drain() {
            // SAFETY: the caller's contract.
            let _ = unsafe { cuModuleUnload(module) };
        }
    }
}

fn load(card: &Card, family: &str, ptx: &str) -> Result<CUmodule> {
    let ptx = if card.takes_sm90() { sm90::retarget(ptx) } else { ptx.to_owned() };
    let header: Vec<_> = ptx.lines().filter(|line| line.starts_with('.')).take(2).collect();
    let needed = format!("a driver and a card that load the {family} kernels ({})", header.join(", "));
    let (image, mut log) = (CString::new(ptx).unwrap_or_default(), [0u8; 2048]);
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(log.len() - 1)];
    // SAFETY: the image is a C string, and the two options have a value each.
    let loaded = unsafe {
        fetch(|module| cuModuleLoadDataEx(module, image.as_ptr(), 2, options.as_mut_ptr(), values.as_mut_ptr()))
    };
    loaded.map_err(|error| match error {
        // The codes for images, PTX and the compiler.
        Error::Driver { code: 200..300, .. } => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            let (Card { name, capability: (major, minor), .. }, driver) = (card, version_name(card.driver));
            Error::Unavailable {
                needed,
                found: format!("{name} (sm_{major}{minor}) with {driver}, where {error}: {}", log.trim()),
            }
        }
        other => other,
    })
}
