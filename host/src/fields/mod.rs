//! Neural fields: encodings, small networks, and sampling rays through unbounded scenes.
//!
//! Rays and packed samples are those of [`volume`](crate::volume), whose operators composite them.

mod contract;
mod distortion;
mod harmonics;
mod march;
mod occupancy;

pub use contract::*;
pub use distortion::*;
pub use harmonics::*;
pub use march::*;
pub use occupancy::*;

operators![Contract, DistortionLoss, ShEncoding, MarchRays,];
