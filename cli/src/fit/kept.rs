//! Parameters of the tape in a checkpoint, with their optimiser's state.

use anyhow::Result;
use gradiance::Float;
use gradiance::autodiff::{Adam, Parameter};

use super::checkpoint::Checkpoint;

/// A parameter of any element.
pub trait Kept {
    fn keep(&self, name: &str, adam: &Adam, checkpoint: &mut Checkpoint) -> Result<()>;
    fn restore(&self, name: &str, adam: &mut Adam, checkpoint: &Checkpoint) -> Result<()>;
}

/// All those of one optimiser, by name.
pub type Parameters<'a> = Vec<(&'static str, &'a dyn Kept)>;

pub fn keep_all(parameters: Parameters<'_>, adam: &Adam, checkpoint: &mut Checkpoint) -> Result<()> {
    checkpoint.put_value("adam_steps", &adam.steps())?;
    parameters.into_iter().try_for_each(|(name, parameter)| parameter.keep(name, adam, checkpoint))
}

pub fn restore_all(parameters: Parameters<'_>, adam: &mut Adam, checkpoint: &Checkpoint) -> Result<()> {
    adam.set_steps(checkpoint.value("adam_steps")?);
    parameters.into_iter().try_for_each(|(name, parameter)| parameter.restore(name, adam, checkpoint))
}

impl<T: Float> Kept for Parameter<T> {
    fn keep(&self, name: &str, adam: &Adam, checkpoint: &mut Checkpoint) -> Result<()> {
        let moments = adam.moments(self)?;
        checkpoint.put_tensor(name, self.read()?.view())?;
        checkpoint.put_tensor(&format!("mean.{name}"), moments.mean.view())?;
        checkpoint.put_tensor(&format!("square.{name}"), moments.square.view())?;
        checkpoint.put_value(&format!("steps.{name}"), &moments.steps)
    }

    fn restore(&self, name: &str, adam: &mut Adam, checkpoint: &Checkpoint) -> Result<()> {
        let values = checkpoint.array::<T>(name, &self.shape()?)?;
        self.update(|mut view| view.upload(&values))?;
        let moments = adam.moments_mut(self)?;
        for (kind, tensor) in [("mean", &mut moments.mean), ("square", &mut moments.square)] {
            let values = checkpoint.array::<f32>(&format!("{kind}.{name}"), &tensor.shape())?;
            tensor.view_mut().upload(&values)?;
        }
        moments.steps = checkpoint.value(&format!("steps.{name}"))?;
        Ok(())
    }
}
