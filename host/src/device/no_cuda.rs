//! Stands in for the CUDA back end when it is not built: its types have no values, so only opening is reachable.

use std::ffi::c_void;
use std::time::Duration;

use super::grid::{Function, Grid};
use crate::error::{Error, Result};

pub(super) enum Stream {}

pub(super) enum Executable {}

macro_rules! never_called {
    ($($($qualifier:ident)+ ($($argument:ty),*) -> $result:ty;)*) => {$(
        #[allow(clippy::missing_safety_doc, reason = "there is no value to call it on")]
        pub $($qualifier)+(&self $(, _: $argument)*) -> $result {
            match *self {}
        }
    )*};
}

impl Stream {
    pub fn open(_ordinal: usize) -> Result<Self> {
        Err(Error::Unavailable { needed: "gradiance's `cuda` feature".into(), found: "a build without it".into() })
    }

    /// # Safety
    /// None: it always fails.
    pub unsafe fn borrow(_context: *mut c_void, _stream: *mut c_void) -> Result<Self> {
        Self::open(0)
    }

    /// # Safety
    /// None: there is no value to call it on.
    pub unsafe fn divert<R>(&self, _other: *mut c_void, _work: impl FnOnce() -> R) -> R {
        match *self {}
    }

    never_called! {
        fn card_name() -> &str;
        fn handles() -> (*mut c_void, *mut c_void);
        fn synchronize() -> Result<()>;
        fn reserved_bytes() -> Result<usize>;
        fn release_unused() -> Result<()>;
        fn allocate(usize) -> Result<Option<*mut u8>>;
        fn constant(f32) -> Option<*mut u8>;
        fn time(impl FnOnce() -> Result<()>) -> Result<Duration>;
        fn capture(impl FnOnce() -> Result<()>) -> Result<Executable>;
        fn record(impl FnOnce(*mut c_void) -> Result<()>) -> Result<Executable>;
        unsafe fn zero_now(*mut u8, usize) -> Result<()>;
        fn meets_first(&'static str) -> bool;
        fn load_all(Vec<Function>) -> ();
        fn replay(&mut Executable) -> Result<()>;
        unsafe fn free(*mut u8) -> ();
        unsafe fn copy(*const u8, *mut u8, usize, *mut c_void) -> Result<()>;
        unsafe fn copy_from_host(&[u8], *mut u8) -> Result<()>;
        unsafe fn copy_to_host(*const u8, &mut [u8]) -> Result<()>;
        unsafe fn launch(&Grid, *const c_void, *mut c_void) -> Result<()>;
    }
}
