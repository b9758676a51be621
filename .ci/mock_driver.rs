//! Stands in for the driver, and fails in the way that `$MOCK_DRIVER` names.

#![allow(non_snake_case, reason = "the driver's names")]

fn failing(how: &str) -> bool {
    std::env::var("MOCK_DRIVER").is_ok_and(|mode| mode == how)
}

macro_rules! succeed {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> u32 {
            0
        }
    )*};
}

// A call of `succeed!` with the functions that are not below: all of them, or fewer for a driver that lacks some.
include!(env!("MOCK_FUNCTIONS"));

macro_rules! answer {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(result: &mut $result $(, $argument: $type)*) -> u32 {
            *result = $value;
            0
        }
    )*};
}

const CAPABILITY_MAJOR: u32 = 75;
const CAPABILITY_MINOR: u32 = 76;

answer! {
    cuDriverGetVersion() -> i32 = if failing("old-driver") { 10_020 } else { 13_000 };
    cuMemAllocFromPoolAsync() -> usize = 1 << 20;
    cuDeviceGetCount() -> i32 = 1;
    cuDeviceGetName() -> [u8; 9] = *b"Mock GPU\0";
    cuDeviceTotalMem_v2() -> usize = 1 << 30;
    cuDeviceGetAttribute(attribute: u32) -> i32 = match attribute {
        CAPABILITY_MAJOR => if failing("old-card") { 6 } else { 9 },
        CAPABILITY_MINOR => 0,
        _ => 1,
    };
}

#[unsafe(no_mangle)]
extern "C" fn cuInit() -> u32 {
    if failing("no-gpu") { 100 } else { 0 }
}

/// The first option's value is the error log.
#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadDataEx(_: usize, _: usize, _: u32, _: usize, log: &mut &mut [u8; 24]) -> u32 {
    if !failing("bad-ptx") {
        return 0;
    }
    **log = *b"unsupported PTX version\0";
    222
}
