//! Neural fields: encodings, small networks, and sampling rays through unbounded scenes.
//!
//! Rays and packed samples are those of [`volume`](crate::volume), whose operators composite them.

mod contract;
mod distortion;
mod field;
mod harmonics;
mod hash_grid;
mod layout;
mod lookup;
mod march;
mod mlp;
mod network;
mod occupancy;
mod wave;

pub use contract::*;
pub use distortion::*;
pub use field::*;
pub use harmonics::*;
pub use hash_grid::*;
pub use layout::{Activation, GridLayout, Interpolation, NetworkLayout};
pub use march::*;
pub use mlp::*;
pub use occupancy::*;
pub use wave::*;

operators![HashGrid, HashGridGradient, Mlp, Field, Contract, DistortionLoss, ShEncoding, MarchRays, NextWave,];
