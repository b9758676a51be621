//! Where a parameter's gradient goes: into memory, or straight into a step of Adam.

use crate::buffer::{Output, Sink};
use crate::math::float;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Adam {
    /// Absent if there is no step to take.
    pub value: Output<f32>,
    pub mean: Output<f32>,
    pub square: Output<f32>,
    /// The rate times the bias correction.
    pub step_size: f32,
    pub beta1: f32,
    pub beta2: f32,
    pub eps: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Target {
    pub sink: Sink,
    pub adam: Adam,
}

impl From<Sink> for Target {
    fn from(sink: Sink) -> Self {
        let none = Output::ABSENT;
        Self {
            sink,
            adam: Adam { value: none, mean: none, square: none, step_size: 0.0, beta1: 0.0, beta2: 0.0, eps: 0.0 },
        }
    }
}

/// A value and its two moments.
pub type Moments<const N: usize> = [[f32; N]; 3];

impl Adam {
    /// # Safety
    /// The elements must be in range and this thread's, and `index` a multiple of `N` if that is 4.
    #[inline(always)]
    pub unsafe fn load<const N: usize>(&self, index: usize) -> Moments<N> {
        // SAFETY: the caller's contract.
        let read = |buffer: Output<f32>| unsafe {
            if N == 4 {
                crate::math::resize(buffer.read_wide::<4>(index))
            } else {
                core::array::from_fn(|lane| buffer.read(index + lane))
            }
        };
        [read(self.value), read(self.mean), read(self.square)]
    }

    /// The formula of [`AdamStep`](crate::optim::AdamStep), with the quick root and quotient.
    ///
    /// # Safety
    /// As for [`Adam::load`], which gave the moments.
    #[inline(always)]
    pub unsafe fn step<const N: usize>(&self, index: usize, moments: Moments<N>, grad: [f32; N], sizes: [f32; N]) {
        let [mut value, mut mean, mut square] = moments;
        for lane in 0..N {
            mean[lane] = self.beta1 * mean[lane] + (1.0 - self.beta1) * grad[lane];
            square[lane] = self.beta2 * square[lane] + (1.0 - self.beta2) * grad[lane] * grad[lane];
            value[lane] -= sizes[lane] * mean[lane] * float::recip(float::sqrt(square[lane]) + self.eps);
        }
        // SAFETY: the caller's contract.
        let write = |buffer: Output<f32>, values: [f32; N]| unsafe {
            if N == 4 {
                buffer.write_wide::<4>(index, crate::math::resize(values))
            } else {
                buffer.write_array(index, values)
            }
        };
        write(self.value, value);
        write(self.mean, mean);
        write(self.square, square);
    }
}

impl Target {
    #[inline(always)]
    pub fn steps(&self) -> bool {
        self.adam.value.is_present()
    }

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.steps() || self.sink.is_wanted()
    }

    /// Adam's steps have these `sizes`.
    ///
    /// # Safety
    /// If wanted, as for [`Adam::load`].
    #[inline(always)]
    pub unsafe fn put_sized<const N: usize>(&self, index: usize, grad: [f32; N], sizes: [f32; N]) {
        // SAFETY: the caller's contract.
        unsafe {
            if self.steps() {
                self.adam.step(index, self.adam.load(index), grad, sizes);
            } else if N == 4 {
                self.sink.put_wide::<4>(index, crate::math::resize(grad));
            } else {
                self.sink.put(index, grad);
            }
        }
    }

    /// # Safety
    /// If wanted, as for [`Adam::load`].
    #[inline(always)]
    pub unsafe fn put<const N: usize>(&self, index: usize, grad: [f32; N]) {
        // SAFETY: the caller's contract.
        unsafe { self.put_sized(index, grad, [self.adam.step_size; N]) }
    }
}
