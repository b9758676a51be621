//! Reductions over the threads of a block, in a fixed order.

use super::{shared::Shared, thread, warp};

/// Shared memory that [`sum`] needs for `values` sums in a block of `threads`.
pub const fn sum_bytes(threads: u32, values: u32) -> u32 {
    threads / warp::SIZE * values * 4
}

/// Sums each of `values` over a block of `threads`. Thread `i < values.len()` gets the total of `values[i]`.
///
/// # Safety
/// The whole block must call it together, and the first [`sum_bytes`] of shared memory must be free for it.
#[inline(always)]
pub unsafe fn sum(values: &[f32], threads: u32) -> f32 {
    let (index, count) = (thread::thread_idx(), values.len() as u32);
    let partials = Shared::<f32>::at(0);
    let mut own = 0.0;
    for (slot, &value) in values.iter().enumerate() {
        let total = warp::sum(value);
        own = if warp::lane_id() == slot as u32 { total } else { own };
    }
    let mut total = 0.0;
    // SAFETY: slots are below `warps * count`, each has one writer, and barriers part the writes from the reads.
    unsafe {
        if warp::lane_id() < count {
            partials.write(index / warp::SIZE * count + warp::lane_id(), own);
        }
        thread::sync_threads();
        if index < count {
            for warp in 0..threads / warp::SIZE {
                total += partials.read(warp * count + index);
            }
        }
        thread::sync_threads();
    }
    total
}
