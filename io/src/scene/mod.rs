//! Posed photographs.

mod colmap;
mod distortion;
mod frame;
mod locate;
mod photograph;
mod transforms;

pub use distortion::Distortion;
pub use frame::{Frame, Scene};
pub use photograph::Photograph;
