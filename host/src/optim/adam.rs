use gradiance_kernels::optim as kernels;

use super::clock::step_size;
use crate::call::Call;
use crate::{Device, Float, Result, Tensor, Vec2, View, ViewMut};

/// What [`AdamStep`] keeps between steps, for one parameter tensor.
#[derive(Debug)]
#[non_exhaustive]
pub struct AdamState<T: Float> {
    /// The running mean of the gradient.
    pub mean: Tensor<T>,
    /// The running mean of its square.
    pub square: Tensor<T>,
    /// The number of steps taken without a [`Clock`](super::Clock). To go on without one, set it to the clock's step.
    pub steps: u64,
}

impl<T: Float> AdamState<T> {
    /// The state before the first step.
    pub fn new(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { mean: device.zeros(shape.as_ref())?, square: device.zeros(shape)?, steps: 0 })
    }
}

operator! {
    /// Step number `s` of Adam (Kingma and Ba, ICLR 2015), in place, on every float.
    ///
    /// ```text
    /// mean   = β₁ mean + (1 − β₁) grad
    /// square = β₂ square + (1 − β₂) grad²
    /// value  = value − lr rate (√(1 − β₂ˢ) / (1 − β₁ˢ)) mean / (√square + eps)
    /// ```
    ///
    /// `eps` is added before the bias correction, unlike in PyTorch. There are no gradients.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless all tensors have one shape,
    /// [`Error::Argument`](crate::Error::Argument) for a parameter out of range or state that is not f32.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::optim::*;
    /// let cpu = Device::cpu();
    /// let (mut value, grad) = (cpu.upload(&[1.0], [1])?, cpu.upload(&[30.0], [1])?);
    /// let mut state = AdamState::new(&cpu, value.shape())?;
    /// AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.1 }).apply(value.view_mut(), &mut state)?;
    /// approx::assert_relative_eq!(value.item()?, 0.9);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct AdamStep<T> as "adam_step";
    inputs AdamStepInputs {
        /// The gradient of the value. It is not cleared.
        grad: View<'a, T>,
        /// The learning rate: finite, and not negative.
        lr: f32,
    }
    optional {
        /// A factor of the learning rate for each float; 1 without it.
        rate: View<'a, T>,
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
        /// Whether a float whose gradient is ±0 keeps its value and state, which makes sparse steps cheap.
        skip_zero: bool = false,
    }
    updates apply_to(value: T, mean: T, square: T; step: u64);
}

impl<T: Float> AdamStep<'_, T> {
    /// Takes the next step.
    pub fn apply(&self, value: ViewMut<'_, T>, state: &mut AdamState<T>) -> Result<()> {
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
        square: ViewMut<'_, T>,
        step: u64,
    ) -> Result<()> {
        let Self { inputs: AdamStepInputs { grad, lr }, rate, clock, beta1, beta2, eps, skip_zero } = *self;
        let shape = grad.shape();
        let mut call = Call::new(Self::OP, grad.device());
        let step_size = step_size(&mut call, kernels::Rate { lr, beta1, beta2 }, eps, step, clock)?;
        let kernel = kernels::AdamStep {
            value: call.update("value", value, &shape)?,
            mean: call.update_f32("mean", mean, &shape)?,
            square: call.update_f32("square", square, &shape)?,
            grad: call.read("grad", grad, &shape)?,
            rate: call.read("rate", rate, &shape)?,
            len: shape.count() * T::WIDTH,
            step_size,
            beta1,
            beta2,
            eps,
            skip_zero,
        };
        // SAFETY: every buffer has the shape of `grad`, which is `len` floats.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}
