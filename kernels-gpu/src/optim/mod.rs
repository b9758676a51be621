//! Optimisers.

mod adam;

pub use adam::AdamStep;

entries!("optim": adam_step = AdamStep);
