//! Where a step of Adam gets its number and its learning rate.

use gradiance_kernels::buffer::Input;
use gradiance_kernels::optim::{Rate, ReadClock, StepSize};

use crate::call::Call;
use crate::error::require;
use crate::{Device, Result, Tensor, Vec2, View};

/// A step number and a factor of the learning rate, kept on the device so that they can advance between the replays of
/// a [`Recording`](crate::Recording). [`Device::record`] has an example.
#[derive(Debug)]
pub struct Clock {
    reading: Tensor<Vec2>,
    step: u64,
}

impl Clock {
    /// At step 1, with a factor of 1.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { reading: device.full(Vec2::ONE, [1])?, step: 1 })
    }

    /// The number of the current step, counted from 1.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Goes on to the next step, with this factor of the learning rate. It does not wait for the device.
    pub fn advance(&mut self, factor: f32) -> Result<()> {
        self.set(self.step.saturating_add(1), factor)
    }

    /// Goes to any step.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for a step of 0, for a factor that is negative or not finite, and
    /// within a recorded step, whose replays would all repeat this one.
    pub fn set(&mut self, step: u64, factor: f32) -> Result<()> {
        const OP: &str = "clock";
        require(OP, "step", step, step >= 1, "at least 1")?;
        require(OP, "factor", factor, (0.0..f32::INFINITY).contains(&factor), "a finite number, not negative")?;
        let is_outside = !self.reading.device().is_recording();
        require(OP, "self", format_args!("set within a recorded step"), is_outside, "it to be set between replays")?;
        self.reading.view_mut().upload(&[Vec2::new(step as f32, factor)])?;
        self.step = step;
        Ok(())
    }

    /// `[1]`: the step number and the factor, for [`AdamStep::clock`](super::AdamStep::clock).
    pub fn view(&self) -> View<'_, Vec2> {
        self.reading.view()
    }
}

/// Checks Adam's parameters, and gives the learning rate times the bias correction. With a clock, that launches a kernel
/// which writes scratch only.
pub(super) fn step_size<'a>(
    call: &mut Call<'a>,
    rate @ Rate { lr, beta1, beta2 }: Rate,
    eps: f32,
    step: u64,
    clock: Option<View<'a, Vec2>>,
) -> Result<StepSize> {
    let op = call.op();
    require(op, "step", step, step >= 1, "at least 1")?;
    require(op, "lr", lr, (0.0..f32::INFINITY).contains(&lr), "a finite number, not negative")?;
    require(op, "beta1", beta1, (0.0..1.0).contains(&beta1), "a number in [0, 1)")?;
    require(op, "beta2", beta2, (0.0..1.0).contains(&beta2), "a number in [0, 1)")?;
    require(op, "eps", eps, eps > 0.0, "a positive number")?;
    if clock.is_none() {
        let expected = "one in a recorded step, whose step number would otherwise never advance";
        require(op, "clock", format_args!("missing"), !call.device().is_recording(), expected)?;
        return Ok(StepSize { known: rate.at(step), clocked: Input::ABSENT });
    }
    let kernel = ReadClock { clock: call.read("clock", clock, &[1])?, step_size: call.scratch(&[1])?, rate };
    // SAFETY: the buffers hold two floats and one.
    unsafe { call.launch(&kernel)? };
    Ok(StepSize { known: 0.0, clocked: kernel.step_size.as_input() })
}
