//! How hard the loss pulls each Gaussian across the screen.

use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float::{mul_add, mul_rounded, sqrt_rounded};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct AddViews {
    pub views: usize,
    /// `[views, N, 2]`.
    pub d_means2d: Input<f32>,
    /// `[views, N, 2]`.
    pub radii: Input<i32>,
    /// Half the width and the height.
    pub half_size: [f32; 2],
    /// `[N]`.
    pub sums: Output<f32>,
    /// `[N]`.
    pub counts: Output<i32>,
}

impl ItemKernel for AddViews {
    fn items(&self) -> usize {
        self.sums.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: the Gaussian is in range, and this item's.
        unsafe {
            let mut sum = self.sums.read(index);
            let mut count = self.counts.read(index);
            for view in 0..self.views {
                let place = 2 * (view * self.sums.count() + index);
                let [across, down] = self.radii.read_wide(place);
                let [x, y] = self.d_means2d.read_wide(place);
                let [x, y] = [x * self.half_size[0], y * self.half_size[1]];
                let length = sqrt_rounded(mul_add(x, x, mul_rounded(y, y)));
                let counts = (across | down != 0) & length.is_finite();
                sum += if counts { length } else { 0.0 };
                count = count.saturating_add(counts.into());
            }
            self.sums.write(index, sum);
            self.counts.write(index, count);
        }
    }
}
