//! Parameters of any element in a checkpoint, with their optimiser's state.

use anyhow::Result;
use gradiance::Float;
use gradiance::autodiff::{Adam, Parameter};

use crate::fit::Checkpoint;

pub trait Kept {
    fn keep(&self, name: &str, adam: &Adam, checkpoint: &mut Checkpoint) -> Result<()>;
    fn restore(&self, name: &str, adam: &mut Adam, checkpoint: &Checkpoint) -> Result<()>;
}

/// A stage's parameters, by name.
pub type Parameters<'a> = Vec<(&'static str, &'a dyn Kept)>;

impl<T: Float> Kept for Parameter<T> {
    fn keep(&self, name: &str, adam: &Adam, checkpoint: &mut Checkpoint) -> Result<()> {
        let moments = adam.moments(self)?;
        checkpoint.put_array(name, &self.to_vec()?);
        checkpoint.put_tensor(&format!("mean.{name}"), &moments.mean)?;
        checkpoint.put_tensor(&format!("square.{name}"), &moments.square)?;
        checkpoint.put_value(&format!("steps.{name}"), &moments.steps)
    }

    fn restore(&self, name: &str, adam: &mut Adam, checkpoint: &Checkpoint) -> Result<()> {
        let values = checkpoint.array::<T>(name, self.shape()?.count())?;
        self.update(|mut view| view.upload(&values))?;
        let moments = adam.moments_mut(self)?;
        for (kind, tensor) in [("mean", &mut moments.mean), ("square", &mut moments.square)] {
            let values = checkpoint.array::<f32>(&format!("{kind}.{name}"), tensor.shape().count())?;
            tensor.view_mut().upload(&values)?;
        }
        moments.steps = checkpoint.value(&format!("steps.{name}"))?;
        Ok(())
    }
}
