//! The optimiser of parameters.

use std::fmt;

use super::gradients::Gradients;
use super::group::Group;
use super::memory::Shared;
use super::var::Parameter;
use crate::arithmetic::{Gather, GatherInputs};
use crate::call::{Call, require_shape};
use crate::error::require;
use crate::optim::{AdamStep, AdamStepInputs, Clock, UniformAdamStep, UniformAdamStepInputs};
use crate::{Device, Error, Float, Result, Tensor, Vec2, View, ViewMut};

const OP: &str = "adam";

/// Adam over [groups](Group) of parameters, each stepped as by [`AdamStep`].
pub struct Adam {
    groups: Vec<Group>,
    members: Vec<Member>,
    steps: u64,
    /// Whether the clocks hold the step that is to be taken.
    is_advanced: bool,
}

/// What [`Adam`] keeps for one parameter. Its elements are opened into last axes, as by [`View::scalars`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Moments {
    /// The running mean of the gradient.
    pub mean: Tensor<f32>,
    /// The running mean of its square: `[1]` in a [uniform](Group::uniform) group.
    pub square: Tensor<f32>,
    /// The number of steps that this parameter has taken.
    pub steps: u64,
}

struct Member {
    value: Shared,
    group: usize,
    moments: Moments,
    clock: Clock,
    /// Whether a recorded step has moved it. A replay on CUDA runs no Rust, so `advance` then counts for it.
    is_replayed: bool,
}

impl Adam {
    /// An optimiser before its first step.
    ///
    /// # Errors
    /// Those of [`Adam::add`].
    pub fn new(groups: impl IntoIterator<Item = Group>) -> Result<Self> {
        let mut adam = Self { groups: Vec::new(), members: Vec::new(), steps: 0, is_advanced: false };
        groups.into_iter().try_for_each(|group| adam.add(group)).map(|()| adam)
    }

    /// Adds a group.
    ///
    /// # Errors
    /// [`Error::Argument`] for a setting out of range, or a parameter that is listed twice.
    pub fn add(&mut self, group: Group) -> Result<()> {
        let is_plain = group.rates.is_none() && !group.skip_zero;
        require(OP, "uniform", true, !group.uniform || is_plain, "false in a group with `rates` or `skip_zero`")?;
        let mut added: Vec<Member> = Vec::new();
        for parameter in &group.parameters {
            let value = parameter.clone().into_node()?.value;
            let is_new = self.members.iter().chain(&added).all(|member| member.value.id() != value.id());
            require(OP, "parameter", format_args!("listed twice"), is_new, "it in one group, once")?;
            let lock = value.lock(OP, "parameter")?;
            let device = lock.device();
            let shape = lock.view().shape();
            let square = device.zeros(if group.uniform { &[1] } else { &shape[..] })?;
            let moments = Moments { mean: device.zeros(shape)?, square, steps: 0 };
            added.push(Member {
                value: value.clone(),
                group: self.groups.len(),
                moments,
                clock: Clock::new(device)?,
                is_replayed: false,
            });
        }
        check_settings(&group)?;
        self.members.append(&mut added);
        self.groups.push(group);
        self.is_advanced = false;
        Ok(())
    }

    /// Steps each parameter that has a gradient. The others keep their value and their moments.
    ///
    /// # Errors
    /// [`Error::Argument`] if none has one, if one has been stepped or written since its gradient was computed, for a
    /// scheduled rate that is negative or not finite, and within a recording before [`Adam::advance`]. [`Error::Shape`]
    /// for rates or moments that do not fit their parameter. No parameter has moved then.
    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        let mut work = Vec::with_capacity(self.members.len());
        let mut is_recorded = false;
        for (index, member) in self.members.iter().enumerate() {
            member.value.require_unread(OP, "parameter")?;
            let lock = member.value.lock(OP, "parameter")?;
            is_recorded |= lock.device().is_recording();
            if let Some(gradient) = gradients.current(OP, &lock)? {
                let group = &self.groups[member.group];
                let gradient = gradient.typed()?;
                member.check_moments(group, gradient)?;
                work.push((index, gradient, checked_lr(group, self.steps)?, rates(group, gradient)?));
            }
        }
        require(OP, "gradients", format_args!("of none of its parameters"), !work.is_empty(), "at least one")?;
        require(
            OP,
            "step",
            format_args!("recorded"),
            !is_recorded || self.is_advanced,
            "`advance` to be called first",
        )?;
        for (index, gradient, lr, rates) in work {
            let member = &mut self.members[index];
            member.step(&self.groups[member.group], gradient, (!is_recorded).then_some(lr), rates)?;
        }
        if !is_recorded {
            self.steps = self.steps.saturating_add(1);
            self.is_advanced = false;
        }
        Ok(())
    }

    /// Counts a step, and writes its number and rates to the device for a recorded [`Adam::step`] to read. Call it
    /// before [`Device::record`], and before each replay. It does not wait.
    ///
    /// The parameters that a recording steps count as written from here on, so what was computed from them is refused.
    ///
    /// # Errors
    /// [`Error::Argument`] for a scheduled rate that is negative or not finite, for a parameter that is being read, and
    /// within a recording.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{autodiff::*, *};
    /// let device = Device::best()?;
    /// let x = Parameter::new(device.full(1.0, [1])?);
    /// let mut adam = Adam::new([Group::new(0.05).with(&x).decay(0.1, 200)])?;
    /// adam.advance()?;
    /// let mut step = device.record(adam, |adam| adam.step(&(&x * &x).backward()?))?;
    /// for _ in 1..200 {
    ///     step.state_mut().advance()?;
    ///     step.replay()?;
    /// }
    /// assert!(x.item()?.abs() < 0.01);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn advance(&mut self) -> Result<()> {
        for member in &mut self.members {
            member.value.require_unread(OP, "parameter")?;
            let lr = checked_lr(&self.groups[member.group], self.steps)?;
            member.clock.set(member.moments.steps.saturating_add(1), lr)?;
        }
        for member in self.members.iter_mut().filter(|member| member.is_replayed) {
            member.moments.steps = member.clock.step();
            member.value.write(OP, |_| Ok(()))?;
        }
        self.steps = self.steps.saturating_add(1);
        self.is_advanced = true;
        Ok(())
    }

    /// The number of steps taken, which the schedules read.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Goes to another place in the schedules, to resume a fit.
    pub fn set_steps(&mut self, steps: u64) {
        self.steps = steps;
    }

    /// Sets the learning rate of the group that holds `parameter`. Its schedule still multiplies it.
    pub fn set_lr<T: Float>(&mut self, parameter: &Parameter<T>, lr: f32) -> Result<()> {
        let group = self.members[self.position(parameter)?].group;
        self.groups[group].lr = lr;
        Ok(())
    }

    /// The state of one parameter, to save it.
    pub fn moments<T: Float>(&self, parameter: &Parameter<T>) -> Result<&Moments> {
        Ok(&self.members[self.position(parameter)?].moments)
    }

    /// The state of one parameter, to restore or reset it. Its shapes must stay.
    pub fn moments_mut<T: Float>(&mut self, parameter: &Parameter<T>) -> Result<&mut Moments> {
        let position = self.position(parameter)?;
        Ok(&mut self.members[position].moments)
    }

    /// Gives `parameter` a new `value` with any number of rows. Row `i` takes over the moments of the old row
    /// `sources[i]`, or starts at 0 if there is no such row, as for −1. It does not wait.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `sources` is `[rows]` and `value` has that many rows of the old shape, [`Error::Device`]
    /// if devices differ, and [`Error::Argument`] for a parameter that it does not hold.
    pub fn replace_rows<T: Float>(
        &mut self,
        parameter: &Parameter<T>,
        value: Tensor<T>,
        sources: View<'_, i32>,
    ) -> Result<()> {
        let position = self.position(parameter)?;
        let old = parameter.shape()?;
        require_shape(OP, "parameter", old, !old.is_empty(), "[N, ..]")?;
        require_shape(OP, "sources", sources.shape(), sources.shape().len() == 1, "[rows]")?;
        let shape = [&sources.shape()[..], &old[1..]].concat();
        Call::new(OP, &parameter.device()?).check("value", &value.view().raw, &shape)?;
        let Member { value: shared, moments, group, .. } = &mut self.members[position];
        let mean = gather(moments.mean.view(), sources)?;
        let square = (!self.groups[*group].uniform).then(|| gather(moments.square.view(), sources)).transpose()?;
        shared.write(OP, |tensor| {
            *tensor = value.into();
            moments.mean = mean;
            square.into_iter().for_each(|square| moments.square = square);
            Ok(())
        })
    }

    /// Removes, reorders and copies rows: row `i` of `parameter` becomes its old row `sources[i]`. The first `kept` rows
    /// keep their moments, and the rest are new, with moments of 0. It does not wait.
    ///
    /// # Errors
    /// Those of [`Adam::replace_rows`], and [`Error::Argument`] if `kept` is more than the number of rows.
    pub fn select_rows<T: Float>(
        &mut self,
        parameter: &Parameter<T>,
        sources: View<'_, i32>,
        kept: usize,
    ) -> Result<()> {
        let value = gather(parameter.read()?.view(), sources)?;
        let mut inherited = sources.to_tensor()?;
        inherited.view_mut().slice(0, kept..)?.fill(-1)?;
        self.replace_rows(parameter, value, inherited.view())
    }

    fn position<T: Float>(&self, parameter: &Parameter<T>) -> Result<usize> {
        let id = parameter.node()?.value.id();
        let position = self.members.iter().position(|member| member.value.id() == id);
        position.ok_or_else(|| {
            Error::argument(OP, "parameter", format_args!("unknown"), "one of a group of this optimiser")
        })
    }
}

impl Member {
    fn check_moments(&self, group: &Group, grad: View<'_, f32>) -> Result<()> {
        let shape = grad.shape();
        let call = Call::new(OP, grad.device());
        call.check_grad("mean", &self.moments.mean.view().raw, &shape)?;
        call.check_grad("square", &self.moments.square.view().raw, if group.uniform { &[1] } else { &shape })
    }

    /// Without `lr`, the clock has the rate and the step's number.
    fn step(&mut self, group: &Group, grad: View<'_, f32>, lr: Option<f32>, rates: Option<Tensor<f32>>) -> Result<()> {
        let clock = lr.is_none().then(|| self.clock.view());
        let Moments { mean, square, steps } = &mut self.moments;
        let number = steps.saturating_add(1);
        self.value.write(OP, |tensor| {
            let state = [tensor.view_mut().typed()?, mean.view_mut(), square.view_mut()];
            apply(group, grad, lr.unwrap_or(1.0), clock, rates.as_ref().map(Tensor::view), state, number)
        })?;
        *steps = if lr.is_some() { number } else { self.clock.step() };
        self.is_replayed |= lr.is_none();
        Ok(())
    }
}

/// The group's rates for a parameter with this gradient. They are copied, since they may be a parameter themselves.
fn rates(group: &Group, grad: View<'_, f32>) -> Result<Option<Tensor<f32>>> {
    let Some(rates) = group.rates.clone() else { return Ok(None) };
    let rates = rates.into_node()?.value;
    let lock = rates.lock(OP, "rates")?;
    let rates = lock.view().typed::<f32>()?;
    let repeated = rates.broadcast(grad.shape()).unwrap_or(rates);
    Call::new(OP, grad.device()).check("rates", &repeated.raw, &grad.shape())?;
    repeated.to_tensor().map(Some)
}

fn apply(
    group: &Group,
    grad: View<'_, f32>,
    lr: f32,
    clock: Option<View<'_, Vec2>>,
    rates: Option<View<'_, f32>>,
    [mut value, mean, square]: [ViewMut<'_, f32>; 3],
    number: u64,
) -> Result<()> {
    let Group { beta1, beta2, eps, skip_zero, uniform, range, .. } = *group;
    if uniform {
        let step = UniformAdamStep::new(UniformAdamStepInputs { grad, lr }).clock(clock);
        step.beta1(beta1).beta2(beta2).eps(eps).apply_to(value.view_mut(), mean, square, number)?;
    } else {
        let step = AdamStep::new(AdamStepInputs { grad, lr }).clock(clock).rate(rates).skip_zero(skip_zero);
        step.beta1(beta1).beta2(beta2).eps(eps).apply_to(value.view_mut(), mean, square, number)?;
    }
    range.map_or(Ok(()), |(low, high)| value.clamp(low, high))
}

/// Takes a step that touches no memory, so that the operators refuse a bad setting before any parameter has moved.
fn check_settings(group: &Group) -> Result<()> {
    let meta = Device::meta();
    let [grad, value, mean, square] = [(); 4].map(|()| meta.zeros::<f32>([1]));
    apply(group, grad?.view(), group.lr, None, None, [value?.view_mut(), mean?.view_mut(), square?.view_mut()], 1)
}

fn checked_lr(group: &Group, steps: u64) -> Result<f32> {
    let lr = group.lr_after(steps);
    require(OP, "lr", lr, (0.0..f32::INFINITY).contains(&lr), "a finite number, not negative").map(|()| lr)
}

fn gather<T: Float>(table: View<'_, T>, indices: View<'_, i32>) -> Result<Tensor<T>> {
    Gather::new(GatherInputs { table, indices }).forward()
}

impl fmt::Debug for Adam {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Adam").field("groups", &self.groups).field("steps", &self.steps).finish_non_exhaustive()
    }
}
