//! The glue between operators.

mod indexing;
mod scalar;
mod vector;

pub use indexing::{Gather, Rows, ScatterAdd};
pub use scalar::{Clamp, Fill, Lerp, LinearCombination, Multiply, Select, Sigmoid};
pub use vector::{Dot, Normalize, OnVec3};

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
);

entries!("arithmetic": gather = Gather, scatter_add = ScatterAdd);
entries!("runtime": fill_words = MapKernel<Fill<f32>>, fill_bytes = MapKernel<Fill<u8>>);
