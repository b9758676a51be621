//! The CPU's product of small matrices.

use core::mem::MaybeUninit;

use crate::kernel::vectorized;
use crate::math::float;

/// With two vectors for each, eight sums stay in registers, which covers the latency of two adders.
pub const ROWS: usize = 4;
const MAX_DEPTH: usize = 128;

/// A matrix with any strides, from row to row and from column to column.
pub struct Left<'a>(pub &'a [f32], pub [usize; 2]);

/// `sums += left · right`, for `sums [rows, columns]` and `right [depth, columns]`. The rows come in fours, and the columns
/// in sixteens.
pub fn multiply_add(sums: &mut [f32], left: Left<'_>, right: &[f32], shape: [usize; 3]) {
    #[cfg(target_arch = "x86_64")]
    if shape[2].is_multiple_of(32) && std::is_x86_feature_detected!("avx512f") {
        /// # Safety
        /// The processor must have the feature.
        #[target_feature(enable = "avx512f")]
        fn with_avx512(sums: &mut [f32], left: Left<'_>, right: &[f32], shape: [usize; 3]) {
            by_panels::<32>(sums, left, right, shape);
        }
        // SAFETY: the processor has the feature.
        return unsafe { with_avx512(sums, left, right, shape) };
    }
    vectorized(
        #[inline(always)]
        move || by_panels::<16>(sums, left, right, shape),
    );
}

/// Takes `C` columns at a time.
#[inline(always)]
fn by_panels<const C: usize>(
    sums: &mut [f32],
    Left(left, steps): Left<'_>,
    right: &[f32],
    [rows, depth, columns]: [usize; 3],
) {
    assert!(rows.is_multiple_of(ROWS) && columns.is_multiple_of(C) && rows > 0 && (1..=MAX_DEPTH).contains(&depth));
    assert!(sums.len() >= rows * columns && right.len() >= depth * columns);
    assert!(left.len() > (rows - 1) * steps[0] + (depth - 1) * steps[1]);
    let (sums, left, right) = (sums.as_mut_ptr(), left.as_ptr(), right.as_ptr());
    // Where they lie, a power of two apart, a panel's rows would compete for a few sets of the cache.
    #[repr(align(64))]
    struct Panel<const C: usize>([MaybeUninit<[f32; C]>; MAX_DEPTH]);
    let mut panel = Panel::<C>([MaybeUninit::uninit(); MAX_DEPTH]);
    for column in (0..columns).step_by(C) {
        // SAFETY: the assertions above cover every index, and the panel's rows are written before they are read.
        unsafe {
            for term in 0..depth {
                panel.0[term].write(*right.add(term * columns + column).cast());
            }
            for row in (0..rows).step_by(ROWS) {
                let place = |offset| sums.add((row + offset) * columns + column).cast::<[f32; C]>();
                let mut tile = [*place(0), *place(1), *place(2), *place(3)];
                for term in 0..depth {
                    let factors = panel.0[term].assume_init();
                    for offset in 0..ROWS {
                        let factor = *left.add((row + offset) * steps[0] + term * steps[1]);
                        for lane in 0..C {
                            tile[offset][lane] = float::mul_add(factor, factors[lane], tile[offset][lane]);
                        }
                    }
                }
                for offset in 0..ROWS {
                    *place(offset) = tile[offset];
                }
            }
        }
    }
}
