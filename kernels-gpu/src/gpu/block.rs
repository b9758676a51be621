//! Sums over the threads of a block, in a fixed order. They come in two halves, so that several share one barrier.

use super::{shared::Shared, thread, warp};

/// Shared memory that `values` sums need in a block of `threads`.
pub const fn sum_bytes(threads: u32, values: u32) -> u32 {
    threads / warp::SIZE * values * 4
}

/// Stores each warp's sums of up to 16 `values`.
///
/// # Safety
/// Whole warps must call it, and [`sum_bytes`] at `partials` must be free for it.
#[inline(always)]
pub unsafe fn deposit(partials: Shared<f32>, values: &[f32]) {
    let own = warp::sum_each(values);
    let count = values.len() as u32;
    if warp::lane_id() < count {
        // SAFETY: the slot is below `warps * count`, and has one writer.
        unsafe { partials.write(thread::thread_idx() / warp::SIZE * count + warp::lane_id(), own) }
    }
}

/// The total of value number `index` of `count`.
///
/// # Safety
/// A barrier must have passed since the whole block's [`deposit`], and `index < count`.
#[inline(always)]
pub unsafe fn collect(partials: Shared<f32>, count: u32, threads: u32, index: u32) -> f32 {
    // SAFETY: the caller's contract.
    (0..threads / warp::SIZE).map(|warp| unsafe { partials.read(warp * count + index) }).sum()
}
