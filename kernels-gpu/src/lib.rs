//! The maths and the kernels of [gradiance](https://docs.rs/gradiance), built once for the host and once for PTX.
//!
//! This crate is internal and makes no compatibility promise: depend on `gradiance` instead.

#![no_std]
#![cfg_attr(target_os = "cuda", feature(abi_ptx, asm_experimental_arch))]
#![allow(missing_docs, reason = "kernel parameters mirror the arguments that the host crate documents")]

#[cfg(not(target_os = "cuda"))]
extern crate std;

#[macro_use]
pub mod kernel;

pub mod accumulator;
pub mod buffer;
pub mod gpu;
pub mod map;
pub mod math;
pub mod matrix;
pub mod primitives;
pub mod runtime;

pub mod arithmetic;
pub mod cubemap;
pub mod densify;
pub mod encoding;
pub mod fields;
pub mod hashgrid;
pub mod mesh;
pub mod networks;
pub mod optim;
pub mod points;
pub mod raster;
pub mod sampling;
pub mod shading;
pub mod splats;
pub mod ssim;
pub mod surfaces;
pub mod volume;

#[cfg(target_os = "cuda")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Never reached: panics compile to `trap`, which `cargo xtask ptx` refuses.
    loop {}
}
