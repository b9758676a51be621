//! The learning rate times Adam's bias correction, from a step number that the host or the device holds.

use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rate {
    pub lr: f32,
    pub beta1: f32,
    pub beta2: f32,
}

impl Rate {
    /// `lr √(1 − β₂ˢ) / (1 − β₁ˢ)`, with the same bits on both devices.
    #[inline(always)]
    pub fn at(self, step: u64) -> f32 {
        float::mul_rounded(self.lr, float::sqrt_rounded(unbiased(self.beta2, step)) / unbiased(self.beta1, step))
    }
}

/// `1 − βˢ`, by squaring, and in f64 since it cancels.
#[inline(always)]
fn unbiased(beta: f32, mut step: u64) -> f32 {
    let mut power = 1.0;
    let mut square = f64::from(beta);
    while step != 0 {
        power = if step & 1 == 1 { float::mul_add_f64(power, square, 0.0) } else { power };
        square *= square;
        step >>= 1;
    }
    (1.0 - power) as f32
}

/// A step size that is either known, or in a buffer of one float.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StepSize {
    pub known: f32,
    pub clocked: Input<f32>,
}

impl StepSize {
    /// # Safety
    /// The buffer must be absent or live.
    #[inline(always)]
    pub unsafe fn get(self) -> f32 {
        // SAFETY: the caller's contract.
        if self.clocked.is_present() { unsafe { self.clocked.read(0) } } else { self.known }
    }
}

/// Fills the buffer of a [`StepSize`] from `clock`, which holds a step number and a factor of the learning rate.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ReadClock {
    pub clock: Input<f32>,
    pub step_size: Output<f32>,
    pub rate: Rate,
}

impl ItemKernel for ReadClock {
    fn items(&self) -> usize {
        1
    }

    #[inline(always)]
    unsafe fn item(&self, _: usize) {
        // SAFETY: the buffers hold two floats and one.
        unsafe {
            let [step, factor] = self.clock.read_array(0);
            let rate = Rate { lr: self.rate.lr * factor, ..self.rate };
            self.step_size.write(0, rate.at((step as u64).max(1)));
        }
    }
}
