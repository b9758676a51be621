//! Optimisers.

mod adam;
mod uniform_adam;

pub use adam::*;
pub use uniform_adam::*;
