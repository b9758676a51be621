//! Kingma and Ba, "Adam: A Method for Stochastic Optimization", ICLR 2015, in the form at the end of its section 2.

use super::step_size::StepSize;
use crate::buffer::{Input, Output};
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::math::float;

const THREADS: usize = 256;
/// Groups of four gradients that a GPU thread loads at once: a sparse step is little else.
const GROUPS: usize = 2;
const CPU_GROUP: usize = 16;
const ELEMENTS_PER_TASK: usize = 1 << 15;

/// All buffers hold `len` floats; `rate` is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AdamStep {
    pub value: Output<f32>,
    pub mean: Output<f32>,
    pub square: Output<f32>,
    pub grad: Input<f32>,
    pub rate: Input<f32>,
    pub len: usize,
    pub step_size: StepSize,
    pub beta1: f32,
    pub beta2: f32,
    pub eps: f32,
    pub skip_zero: bool,
}

impl AdamStep {
    /// Updates `N` elements from `index` on, touching nothing more if all are skipped.
    ///
    /// # Safety
    /// The elements must be in range and this thread's, and `index` a multiple of `N`.
    #[inline(always)]
    unsafe fn update<const N: usize>(&self, index: usize, grad: [f32; N], step_size: f32) {
        if self.skip_zero & grad.iter().fold(true, |all, &grad| all & (grad == 0.0)) {
            return;
        }
        // SAFETY: the caller passes elements of its own, at a multiple of `N`.
        unsafe {
            let rate = if self.rate.is_present() { self.rate.read_wide(index) } else { [1.0; N] };
            let mut value = self.value.read_wide::<N>(index);
            let mut mean = self.mean.read_wide::<N>(index);
            let mut square = self.square.read_wide::<N>(index);
            for lane in 0..N {
                let new_mean = self.beta1 * mean[lane] + (1.0 - self.beta1) * grad[lane];
                let new_square = self.beta2 * square[lane] + (1.0 - self.beta2) * grad[lane] * grad[lane];
                let change = step_size * rate[lane] * new_mean / (float::sqrt_rounded(new_square) + self.eps);
                let skip = self.skip_zero & (grad[lane] == 0.0);
                value[lane] = if skip { value[lane] } else { value[lane] - change };
                mean[lane] = if skip { mean[lane] } else { new_mean };
                square[lane] = if skip { square[lane] } else { new_square };
            }
            self.value.write_wide(index, value);
            self.mean.write_wide(index, mean);
            self.square.write_wide(index, square);
        }
    }
}

impl Kernel for AdamStep {
    fn blocks(&self) -> usize {
        self.len.div_ceil(THREADS * GROUPS * 4)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let block = thread::block_idx() as usize;
        let member = thread::thread_idx() as usize;
        let whole = self.len & !3;
        let index = |group| ((block * GROUPS + group) * THREADS + member) * 4;
        // SAFETY: each whole group of four has one thread, and the first block takes the elements after the last.
        unsafe {
            let step_size = self.step_size.get();
            let read = |group| if index(group) < whole { self.grad.read_wide(index(group)) } else { [0.0; 4] };
            let grads: [[f32; 4]; GROUPS] = core::array::from_fn(read);
            for group in 0..GROUPS {
                if index(group) < whole {
                    self.update(index(group), grads[group], step_size);
                }
            }
            if block == 0 && whole + member < self.len {
                self.update(whole + member, [self.grad.read(whole + member)], step_size);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.len.div_ceil(ELEMENTS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let step = *self;
        let elements = task_range(task, ELEMENTS_PER_TASK, self.len);
        let whole = elements.end - elements.len() % CPU_GROUP;
        // SAFETY: the elements are this task's.
        unsafe {
            let step_size = step.step_size.get();
            for index in (elements.start..whole).step_by(CPU_GROUP) {
                step.update::<CPU_GROUP>(index, step.grad.read_wide(index), step_size);
            }
            for index in whole..elements.end {
                step.update(index, [step.grad.read(index)], step_size);
            }
        }
    }
}
