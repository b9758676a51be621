//! Optimisers.

mod adam;
mod step_size;
mod uniform_adam;

pub use adam::AdamStep;
pub use step_size::{Rate, ReadClock, StepSize};
pub use uniform_adam::UniformAdamStep;

entries!("optim": adam_step = AdamStep, read_clock = ReadClock, uniform_adam_step = UniformAdamStep);
