//! Shading normals, BSDF terms, HDR image losses, poses, 4×4 transforms and the perspective divide.
//!
//! Directions point away from the surface, and nothing is normalised unless a formula shows it. In the formulas,
//! `unit(x)` is `x / |x|`, or zero with zero gradient for `|x|` outside `[1e-18, 1.8e19]`; `ε = 1e-4`;
//! and `sat(c) = clamp(c, ε, 1 − ε)`.
//! A clamp passes a gradient strictly inside its range only.
//!
//! The family follows Munkberg et al., "Extracting Triangular 3D Models, Materials, and Lighting From Images",
//! CVPR 2022.

mod diffuse;
mod fresnel;
mod ggx;
mod image_loss;
mod normal;
mod pbr_bsdf;
mod pbr_specular;
mod perspective;
mod pose;
mod transform;

pub use diffuse::*;
pub use fresnel::*;
pub use ggx::*;
pub use image_loss::*;
pub use normal::*;
pub use pbr_bsdf::*;
pub use pbr_specular::*;
pub use perspective::*;
pub use pose::*;
pub use transform::*;

operators![
    Lambert,
    Frostbite,
    FresnelSchlick,
    NdfGgx,
    LambdaGgx,
    MaskingSmith,
    ImageLoss<f32>,
    PrepareShadingNormal,
    PbrBsdf,
    PbrSpecular,
    PerspectiveDivide,
    PoseMatrix,
    TransformPoints,
    TransformVectors,
];
