//! Reductions over the threads of a block, in a fixed order.

use super::{shared::Shared, thread, warp};

/// Shared memory that [`sum`] needs for `values` sums in a block of `threads`.
pub const fn sum_bytes(threads: u32, values: u32) -> u32 {
    threads / warp::SIZE * values * 4
}

/// Sums each of up to 16 `values` over a block of `threads`. Thread `i < values.len()` gets the total of `values[i]`.
///
/// # Safety
/// The whole block must call it together, and the first [`sum_bytes`] of shared memory must be free for it.
#[inline(always)]
pub unsafe fn sum(values: &[f32], threads: u32) -> f32 {
    let partials = Shared::at(0);
    // SAFETY: the caller's contract, and barriers part the writes from the reads.
    unsafe {
        deposit(partials, values);
        thread::sync_threads();
        let (index, count) = (thread::thread_idx(), values.len() as u32);
        let total = if index < count { collect(partials, count, threads, index) } else { 0.0 };
        thread::sync_threads();
        total
    }
}

/// The first half of [`sum`], for callers that share one barrier among several sums: stores each warp's sums.
///
/// # Safety
/// Whole warps must call it, and [`sum_bytes`] at `partials` must be free for it.
#[inline(always)]
pub unsafe fn deposit(partials: Shared<f32>, values: &[f32]) {
    let (own, count) = (warp::sum_each(values), values.len() as u32);
    if warp::lane_id() < count {
        // SAFETY: the slot is below `warps * count`, and has one writer.
        unsafe { partials.write(thread::thread_idx() / warp::SIZE * count + warp::lane_id(), own) }
    }
}

/// The second half of [`sum`]: the total of value number `index` of `count`.
///
/// # Safety
/// A barrier must have passed since the whole block's [`deposit`], and `index < count`.
#[inline(always)]
pub unsafe fn collect(partials: Shared<f32>, count: u32, threads: u32, index: u32) -> f32 {
    // SAFETY: the caller's contract.
    (0..threads / warp::SIZE).map(|warp| unsafe { partials.read(warp * count + index) }).sum()
}
