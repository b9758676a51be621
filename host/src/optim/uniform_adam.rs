use gradiance_kernels::arithmetic::Multiply;
use gradiance_kernels::optim as kernels;

use super::clock::step_size;
use crate::call::{Arg, Call, map};
use crate::{Device, Float, Result, Tensor, Vec2, View, ViewMut};

/// What [`UniformAdamStep`] keeps between steps, for one parameter tensor.
#[derive(Debug)]
#[non_exhaustive]
pub struct UniformAdamState<T: Float> {
    /// The running mean of the gradient.
    pub mean: Tensor<T>,
    /// The running mean of its mean square, `[1]`.
    pub square: Tensor<f32>,
    /// The number of steps taken without a [`Clock`](super::Clock). To go on without one, set it to the clock's step.
    pub steps: u64,
}

impl<T: Float> UniformAdamState<T> {
    /// The state before the first step.
    pub fn new(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { mean: device.zeros(shape)?, square: device.zeros([1])?, steps: 0 })
    }
}

operator! {
    /// [`AdamStep`](super::AdamStep) with one `square` for the whole tensor, from the mean of `grad²` over all floats.
    ///
    /// Adam gives every float a step of the same size, which roughens a smooth gradient and favours the axes. This
    /// keeps the gradient's shape, as vertex positions need. After Nicolet et al., "Large Steps in Inverse Rendering of
    /// Geometry", 2021, who take the largest square rather than the mean. There are no gradients.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless `square` is `[1]` and all other tensors have one shape,
    /// [`Error::Argument`](crate::Error::Argument) for a parameter out of range or state that is not f32.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::optim::*;
    /// let cpu = Device::cpu();
    /// let (mut value, grad) = (cpu.zeros([1])?, cpu.upload(&[Vec2::new(10.0, 70.0)], [1])?);
    /// let mut state = UniformAdamState::new(&cpu, value.shape())?;
    /// UniformAdamStep::new(UniformAdamStepInputs { grad: grad.view(), lr: 5.0 }).apply(value.view_mut(), &mut state)?;
    /// assert!(value.item()?.abs_diff_eq(Vec2::new(-1.0, -7.0), 1e-4));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct UniformAdamStep<T> as "uniform_adam_step";
    inputs UniformAdamStepInputs {
        /// The gradient of the value. It is not cleared.
        grad: View<'a, T>,
        /// The learning rate, which is about the root mean square of a step: finite, and not negative.
        lr: f32,
    }
    optional {
        /// `[1]`: a [`Clock`](super::Clock)'s step number, which replaces the one given, and its factor of `lr`.
        clock: View<'a, Vec2>,
    }
    options {
        /// The decay `β₁` of the mean, in `[0, 1)`.
        beta1: f32 = 0.9,
        /// The decay `β₂` of the square, in `[0, 1)`.
        beta2: f32 = 0.999,
        /// What keeps the divisor from 0: positive.
        eps: f32 = 1e-8,
    }
    updates apply_to(value: T, mean: T, square: f32; step: u64);
}

impl<T: Float> UniformAdamStep<'_, T> {
    /// Takes the next step.
    pub fn apply(&self, value: ViewMut<'_, T>, state: &mut UniformAdamState<T>) -> Result<()> {
        let step = state.steps.saturating_add(1);
        self.apply_to(value, state.mean.view_mut(), state.square.view_mut(), step)?;
        if self.clock.is_none() {
            state.steps = step;
        }
        Ok(())
    }

    /// Takes step number `step`, counted from 1, with state that the caller keeps.
    pub fn apply_to(
        &self,
        value: ViewMut<'_, T>,
        mean: ViewMut<'_, T>,
        square: ViewMut<'_, f32>,
        step: u64,
    ) -> Result<()> {
        let Self { inputs: UniformAdamStepInputs { grad, lr }, clock, beta1, beta2, eps } = *self;
        let (shape, device) = (grad.shape(), grad.device());
        let mut call = Call::new(Self::OP, device);
        let step_size = step_size(&mut call, kernels::Rate { lr, beta1, beta2 }, eps, step, clock)?;
        let energy = device.produce([1], |sum| sum_of_squares(Arg::input("grad", grad), sum))?;
        // Every thread reads the old square, while one writes the new.
        let old_square = square.view().to_tensor()?;

        let kernel = kernels::UniformAdamStep {
            value: call.update("value", value, &shape)?,
            mean: call.update_f32("mean", mean, &shape)?,
            square: call.update_f32("square", square, &[1])?,
            old_square: call.read("square", old_square.view(), &[1])?,
            grad: call.read("grad", grad, &shape)?,
            energy: call.read("grad", energy.view(), &[1])?,
            len: shape.count() * T::WIDTH,
            step_size,
            beta1,
            beta2,
            eps,
        };
        // SAFETY: the buffers have the sizes that the kernel states, with `len` taken from `grad`.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}

fn sum_of_squares(grad: Arg<'_>, sum: ViewMut<'_, f32>) -> Result<()> {
    map::forward_summed("uniform_adam_step", Multiply, &[grad, grad], &[Arg::output("grad", Some(sum))])
}
