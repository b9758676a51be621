//! Training and drawing Gaussian splats.

mod draw;
mod poses;
mod recipe;
mod start;
mod trainer;

pub use draw::Painter;
pub use recipe::SplatOptions;
pub use trainer::SplatTrainer;
