//! Optimisers.

mod adam;
mod clock;
mod uniform_adam;

pub use adam::*;
pub use clock::Clock;
pub use uniform_adam::*;

operators![AdamStep<f32>, UniformAdamStep<f32>,];
