//! Binary glTF files.

mod accessor;
mod model;
mod read;
mod write;

pub use model::{Asset, PbrMaterial};
