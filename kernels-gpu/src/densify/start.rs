//! A round Gaussian for each point.

use crate::arithmetic::elementary::ln;
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float;
use crate::splats::CONSTANT;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Start {
    pub count: usize,
    /// Mean squared distances.
    pub distances: Input<f32>,
    pub colors: Input<f32>,
    pub scale_factor: f32,
    pub min_scale: f32,
    pub scales: Output<f32>,
    /// `[count, width]`, of which the first three in each row are written.
    pub coeffs: Output<f32>,
    pub width: usize,
}

impl ItemKernel for Start {
    fn items(&self) -> usize {
        self.count
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: the row is in range, and this item's.
        unsafe {
            let scale = self.scale_factor * float::sqrt_rounded(self.distances.read(index));
            self.scales.write_array(3 * index, [ln(scale.max(self.min_scale)); 3]);
            let color = self.colors.read_array::<3>(3 * index);
            self.coeffs.write_array(index * self.width, color.map(|channel| (channel - 0.5) / CONSTANT));
        }
    }
}
