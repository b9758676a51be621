//! The CPU's product of small matrices.

use crate::kernel::vectorized;
use crate::math::float;

/// The results that stay in registers: eight vectors of AVX2, which cover the latency of its two adders.
pub const ROWS: usize = 4;
const COLUMNS: usize = 16;

/// A matrix with any strides, from row to row and from column to column.
pub struct Left<'a>(pub &'a [f32], pub [usize; 2]);

/// `sums += left · right`, for `sums [rows, columns]` and `right [depth, columns]`. The rows come in fours, and the columns
/// in sixteens.
pub fn multiply_add(sums: &mut [f32], Left(left, steps): Left<'_>, right: &[f32], [rows, depth, columns]: [usize; 3]) {
    assert!(rows.is_multiple_of(ROWS) && columns.is_multiple_of(COLUMNS) && rows > 0 && depth > 0);
    assert!(sums.len() >= rows * columns && right.len() >= depth * columns);
    assert!(left.len() > (rows - 1) * steps[0] + (depth - 1) * steps[1]);
    let (sums, left, right) = (sums.as_mut_ptr(), left.as_ptr(), right.as_ptr());
    vectorized(
        #[inline(always)]
        move || {
            for column in (0..columns).step_by(COLUMNS) {
                for row in (0..rows).step_by(ROWS) {
                    // SAFETY: the assertions above cover every index.
                    unsafe {
                        let place = |offset| sums.add((row + offset) * columns + column).cast::<[f32; COLUMNS]>();
                        let mut tile = [*place(0), *place(1), *place(2), *place(3)];
                        for term in 0..depth {
                            let factors = *right.add(term * columns + column).cast::<[f32; COLUMNS]>();
                            for offset in 0..ROWS {
                                let factor = *left.add((row + offset) * steps[0] + term * steps[1]);
                                for lane in 0..COLUMNS {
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
        },
    );
}
