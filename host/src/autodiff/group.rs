//! Parameters that an optimiser steps alike.

use std::fmt;
use std::sync::Arc;

use super::var::{AnyVar, Parameter, Var};
use crate::Float;

/// Some parameters, and how [`Adam`](super::Adam) steps them. Clone one without parameters to share its settings.
#[derive(Clone)]
#[must_use]
pub struct Group {
    pub(super) parameters: Vec<AnyVar>,
    pub(super) lr: f32,
    schedule: Option<Arc<dyn Fn(u64) -> f32 + Send + Sync>>,
    pub(super) rates: Option<AnyVar>,
    pub(super) beta1: f32,
    pub(super) beta2: f32,
    pub(super) eps: f32,
    pub(super) skip_zero: bool,
    pub(super) uniform: bool,
    pub(super) range: Option<(f32, f32)>,
}

impl Group {
    /// No parameters yet, at this learning rate.
    pub fn new(lr: f32) -> Self {
        Self {
            parameters: Vec::new(),
            lr,
            schedule: None,
            rates: None,
            beta1: 0.9,
            beta2: 0.999,
            eps: 1e-8,
            skip_zero: false,
            uniform: false,
            range: None,
        }
    }

    /// Adds a parameter.
    pub fn with<T: Float>(mut self, parameter: &Parameter<T>) -> Self {
        self.parameters.push(parameter.into());
        self
    }

    /// A factor of the learning rate, given the number of steps taken so far.
    pub fn schedule(self, factor: impl Fn(u64) -> f32 + Send + Sync + 'static) -> Self {
        Self { schedule: Some(Arc::new(factor)), ..self }
    }

    /// The schedule that falls exponentially from 1 to `last` over `steps`, and stays there.
    pub fn decay(self, last: f32, steps: usize) -> Self {
        self.schedule(move |step| last.powf((step as f32 / steps as f32).min(1.0)))
    }

    /// A factor of the learning rate for each float, with the element of the parameters and a shape that broadcasts to
    /// theirs. A parameter may be its own, to take steps in proportion to its value.
    pub fn rates<T: Float>(self, rates: &Var<T>) -> Self {
        Self { rates: Some(rates.detach().into()), ..self }
    }

    /// The decay of the mean.
    ///
    /// Default: `0.9`.
    pub fn beta1(self, beta1: f32) -> Self {
        Self { beta1, ..self }
    }

    /// The decay of the square.
    ///
    /// Default: `0.999`.
    pub fn beta2(self, beta2: f32) -> Self {
        Self { beta2, ..self }
    }

    /// What keeps the divisor from 0.
    ///
    /// Default: `1e-8`.
    pub fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }

    /// Whether a float whose gradient is ±0 keeps its value and state, which makes sparse steps cheap.
    ///
    /// Default: `false`.
    pub fn skip_zero(self, skip_zero: bool) -> Self {
        Self { skip_zero, ..self }
    }

    /// Whether to take the steps of [`UniformAdamStep`](crate::optim::UniformAdamStep), which suit vertex positions.
    /// They have neither `rates` nor `skip_zero`.
    ///
    /// Default: `false`.
    pub fn uniform(self, uniform: bool) -> Self {
        Self { uniform, ..self }
    }

    /// Clamps every float to `[low, high]` after each step.
    pub fn clamp(self, low: f32, high: f32) -> Self {
        Self { range: Some((low, high)), ..self }
    }

    pub(super) fn lr_after(&self, steps: u64) -> f32 {
        self.lr * self.schedule.as_ref().map_or(1.0, |factor| factor(steps))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Group");
        fields.field("lr", &self.lr).field("parameters", &self.parameters).finish_non_exhaustive()
    }
}
