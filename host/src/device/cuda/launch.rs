//! Launching kernels, early where the card can.
//!
//! On sm_90 and later, a kernel may be set up while the one before it still runs (CUDA's programmatic dependent
//! launch). Each of ours starts by waiting for that one's results, so order is kept and only the gap goes.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::context::Card;
use super::driver::*;
use crate::device::grid::Grid;
use crate::error::Result;

/// # Safety
/// The card's context must be current, `function` be loaded for this card, and `parameters` point to the struct that it
/// takes, whose contract holds.
pub unsafe fn launch(
    card: &Card,
    function: CUfunction,
    &Grid { blocks, threads, shared_bytes, .. }: &Grid,
    stream: CUstream,
    mut parameters: *const c_void,
) -> Result<()> {
    let parameters = &raw mut parameters;
    if !card.launches_early {
        // SAFETY: the caller's contract; the driver copies the struct before it returns.
        return unsafe {
            cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, null_mut())
        };
    }
    let early = LaunchAttribute { id: PROGRAMMATIC_STREAM_SERIALIZATION, value: [1, 0, 0, 0, 0, 0, 0, 0] };
    let config = LaunchConfig {
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        shared_bytes,
        stream,
        attributes: &early,
        attribute_count: 1,
    };
    // SAFETY: as above. A card that launches early has the sm_90 form of the kernel, which waits.
    unsafe { cuLaunchKernelEx(&config, function, parameters, null_mut()) }
}
