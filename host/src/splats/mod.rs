//! Gaussian splatting.

mod ssim;

pub use ssim::*;

operators![Ssim<f32>];
