//! The glue between operators, with gradients, so that a fitting loop stays on the device.
//!
//! It is no tensor library. Filling, copying and casting are [`ViewMut::fill`](crate::ViewMut::fill),
//! [`ViewMut::copy_from`](crate::ViewMut::copy_from) and [`View::to_storage`](crate::View::to_storage).

mod functions;
mod indexing;
mod loss;
mod random;
mod scalar;
mod sum;
mod vector;

pub use functions::*;
pub use indexing::*;
pub use loss::*;
pub use random::*;
pub use scalar::*;
pub use sum::*;
pub use vector::*;

operators![
    Gather<f32>,
    ScatterAdd<f32>,
    LinearCombination<f32>,
    Multiply<f32>,
    Scale<f32>,
    Lerp<f32>,
    Clamp<f32>,
    Select<f32>,
    Sigmoid<f32>,
    Unary<f32>,
    Binary<f32>,
    Sum<f32>,
    Mean<f32>,
    Loss<f32>,
    Random,
    Dot,
    Cross,
    Length,
    Normalize,
];
