//! A tensor that is being fitted, with its gradient and its optimiser.

use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::{Float, Result, Tensor};

pub struct Parameter<T: Float> {
    pub value: Tensor<T>,
    pub grad: Tensor<T>,
    state: AdamState<T>,
}

impl<T: Float> Parameter<T> {
    pub fn new(value: Tensor<T>) -> Result<Self> {
        Ok(Self { grad: value.zeros_like()?, state: AdamState::new(value.device(), value.shape())?, value })
    }

    pub fn step(&mut self, lr: f32) -> Result<()> {
        let step = AdamStep::new(AdamStepInputs { grad: self.grad.view(), lr }).beta2(0.99);
        step.apply(self.value.view_mut(), &mut self.state)
    }
}
