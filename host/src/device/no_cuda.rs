//! Stands in for the CUDA back end when it is not built: its types have no values, so only opening is reachable.

use std::ffi::c_void;
use std::time::Duration;

use super::Launch;
use crate::{Error, Result};

pub(super) enum Stream {}

pub(super) enum Recording {}

macro_rules! never_called {
    ($($($qualifier:ident)+ ($($argument:ty),*) -> $result:ty;)*) => {$(
        pub $($qualifier)+(&self $(, _: $argument)*) -> $result {
            match *self {}
        }
    )*};
}

impl Stream {
    pub fn open(_ordinal: usize) -> Result<Self> {
        Err(Error::Unavailable { needed: "gradiance's `cuda` feature".into(), found: "a build without it".into() })
    }

    pub unsafe fn borrow(_context: *mut c_void, _stream: *mut c_void) -> Result<Self> {
        Self::open(0)
    }

    never_called! {
        fn card_name() -> &str;
        fn handles() -> (*mut c_void, *mut c_void);
        fn synchronize() -> Result<()>;
        fn reserved_bytes() -> Result<usize>;
        fn release_unused() -> Result<()>;
        fn allocate(usize) -> Result<Option<*mut u8>>;
        fn time(impl FnOnce() -> Result<()>) -> Result<Duration>;
        fn capture(impl FnOnce() -> Result<()>) -> Result<Recording>;
        fn replay(&mut Recording) -> Result<()>;
        unsafe fn free(*mut u8) -> ();
        unsafe fn copy(*const u8, *mut u8, usize) -> Result<()>;
        unsafe fn copy_from_host(&[u8], *mut u8) -> Result<()>;
        unsafe fn copy_to_host(*const u8, &mut [u8]) -> Result<()>;
        unsafe fn launch(&Launch, *const c_void) -> Result<()>;
    }
}
