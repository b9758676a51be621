use gradiance_kernels::optim as kernels;

use crate::call::Call;
use crate::error::require;
use crate::{Device, Float, Result, Tensor, View, ViewMut};

/// What [`AdamStep`] reads.
#[derive(Clone, Copy, Debug)]
pub struct AdamStepInputs<'a, T: Float> {
    /// The gradient of the value. It is not cleared.
    pub grad: View<'a, T>,
    /// The learning rate: finite, and not negative.
    pub lr: f32,
}

/// What [`AdamStep`] keeps between steps, for one parameter tensor.
#[derive(Debug)]
#[non_exhaustive]
pub struct AdamState<T: Float> {
    /// The running mean of the gradient.
    pub mean: Tensor<T>,
    /// The running mean of its square.
    pub square: Tensor<T>,
    /// The number of steps taken.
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
    /// [`Error::Argument`](crate::Error::Argument) for a parameter out of range or state in bf16.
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
    pub struct AdamStep<T>(AdamStepInputs<'a, T>) as "adam_step";
    optional {
        /// A factor of the learning rate for each float; 1 without it.
        rate: View<'a, T>,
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
}

impl<T: Float> AdamStep<'_, T> {
    /// Takes the next step.
    pub fn apply(&self, value: ViewMut<'_, T>, state: &mut AdamState<T>) -> Result<()> {
        let step = state.steps.saturating_add(1);
        self.apply_to(value, state.mean.view_mut(), state.square.view_mut(), step).map(|()| state.steps = step)
    }

    /// Takes step number `step`, counted from 1, with state that the caller keeps.
    pub fn apply_to(
        &self,
        value: ViewMut<'_, T>,
        mean: ViewMut<'_, T>,
        square: ViewMut<'_, T>,
        step: u64,
    ) -> Result<()> {
        let Self { inputs: AdamStepInputs { grad, lr }, rate, beta1, beta2, eps, skip_zero } = *self;
        let step_size = step_size(Self::OP, lr, [beta1, beta2], eps, step)?;

        let (shape, mut call) = (grad.shape(), Call::new(Self::OP, grad.device()));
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

/// Checks the parameters, and gives the learning rate times the bias correction.
pub(super) fn step_size(op: &'static str, lr: f32, [beta1, beta2]: [f32; 2], eps: f32, step: u64) -> Result<f32> {
    require(op, "step", step, step >= 1, "at least 1")?;
    require(op, "lr", lr, (0.0..f32::INFINITY).contains(&lr), "a finite number, not negative")?;
    require(op, "beta1", beta1, (0.0..1.0).contains(&beta1), "a number in [0, 1)")?;
    require(op, "beta2", beta2, (0.0..1.0).contains(&beta2), "a number in [0, 1)")?;
    require(op, "eps", eps, eps > 0.0, "a positive number")?;
    let unbiased = |beta: f32| 1.0 - f64::from(beta).powf(step as f64);
    Ok((f64::from(lr) * unbiased(beta2).sqrt() / unbiased(beta1)) as f32)
}
