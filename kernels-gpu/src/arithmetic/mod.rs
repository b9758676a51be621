//! The glue between operators.

pub mod elementary;
mod functions;
mod indexing;
mod loss;
pub mod random;
mod scalar;
mod vector;

pub use functions::{Binary, Unary};
pub use indexing::{Gather, Rows, ScatterAdd};
pub use loss::Loss;
pub use scalar::{Clamp, Fill, Lerp, LinearCombination, Multiply, Select, Sigmoid};
pub use vector::{Cross, Dot, Length, Normalize, OnVec3};

use crate::map::{MapKernel, map_entries};

map_entries!("arithmetic":
    linear_combination, linear_combination_backward = LinearCombination;
    multiply, multiply_backward = Multiply;
    lerp, lerp_backward = Lerp;
    clamp, clamp_backward = Clamp;
    select, select_backward = Select;
    sigmoid, sigmoid_backward = Sigmoid;
    scale_vec3, scale_vec3_backward = OnVec3<Multiply>;
    lerp_vec3, lerp_vec3_backward = OnVec3<Lerp>;
    dot, dot_backward = Dot;
    normalize, normalize_backward = Normalize;
    cross, cross_backward = Cross;
    length, length_backward = Length;
    unary, unary_backward = Unary;
    binary, binary_backward = Binary;
    loss, loss_backward = Loss;
);

entries!("arithmetic": gather = Gather, scatter_add = ScatterAdd, random_numbers = random::Random);
entries!("runtime": fill_words = MapKernel<Fill<f32>>, fill_bytes = MapKernel<Fill<u8>>);
