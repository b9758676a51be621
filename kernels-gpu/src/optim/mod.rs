//! Optimisers.

mod adam;
mod uniform_adam;

pub use adam::AdamStep;
pub use uniform_adam::UniformAdamStep;

entries!("optim": adam_step = AdamStep, uniform_adam_step = UniformAdamStep);
