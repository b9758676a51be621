//! Adam with one second moment for a whole tensor, so that a step keeps the direction of the mean gradient.

use super::step_size::StepSize;
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float;

/// `value`, `mean` and `grad` hold `len` floats, and the other buffers one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UniformAdamStep {
    pub value: Output<f32>,
    pub mean: Output<f32>,
    pub grad: Input<f32>,
    /// The sum of the squared gradients.
    pub energy: Input<f32>,
    pub old_square: Input<f32>,
    pub square: Output<f32>,
    pub len: usize,
    pub step_size: StepSize,
    pub beta1: f32,
    pub beta2: f32,
    pub eps: f32,
}

impl ItemKernel for UniformAdamStep {
    const ITEMS_PER_TASK: usize = 1 << 15;

    fn items(&self) -> usize {
        self.len
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: the element is in range and this item's, and only the first item touches `square`.
        unsafe {
            let square =
                self.beta2 * self.old_square.read(0) + (1.0 - self.beta2) * self.energy.read(0) / self.len as f32;
            let mean = self.beta1 * self.mean.read(index) + (1.0 - self.beta1) * self.grad.read(index);
            let change = self.step_size.get() * mean / (float::sqrt_rounded(square) + self.eps);
            self.value.write(index, self.value.read(index) - change);
            self.mean.write(index, mean);
            if index == 0 {
                self.square.write(0, square);
            }
        }
    }
}
