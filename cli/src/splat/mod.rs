//! Training Gaussian splats.

mod draw;
mod poses;
mod recipe;
mod start;
mod trainer;

pub(crate) use draw::Painter;
pub use recipe::SplatOptions;
pub use trainer::SplatTrainer;
