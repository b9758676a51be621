//! Shading normals, BSDF terms, image losses and transforms.
//!
//! After Munkberg et al., "Extracting Triangular 3D Models, Materials, and Lighting From Images", CVPR 2022.

mod diffuse;
mod fresnel;
mod geometry;
mod ggx;
mod image_loss;
mod normal;
mod pbr_bsdf;
mod pbr_specular;
mod perspective;
mod pose;
mod transform;

pub use diffuse::{Frostbite, Lambert};
pub use fresnel::FresnelSchlick;
pub use ggx::{LambdaGgx, MaskingSmith, NdfGgx};
pub use image_loss::{ImageLoss, Metric};
pub use normal::PrepareShadingNormal;
pub use pbr_bsdf::{DIELECTRIC_F0, PbrBsdf, unattenuated_f0};
pub use pbr_specular::PbrSpecular;
pub use perspective::PerspectiveDivide;
pub use pose::PoseMatrix;
pub use transform::{Transform, TransformBackward};

use crate::map::map_entries;

/// How far cosines are kept from 0 and 1, where the microfacet terms are singular.
const COSINE_MARGIN: f32 = 1e-4;

map_entries!("shading":
    prepare_shading_normal, prepare_shading_normal_backward = PrepareShadingNormal;
    lambert, lambert_backward = Lambert;
    frostbite, frostbite_backward = Frostbite;
    fresnel_schlick, fresnel_schlick_backward = FresnelSchlick;
    ndf_ggx, ndf_ggx_backward = NdfGgx;
    lambda_ggx, lambda_ggx_backward = LambdaGgx;
    masking_smith, masking_smith_backward = MaskingSmith;
    pbr_specular, pbr_specular_backward = PbrSpecular;
    pbr_bsdf, pbr_bsdf_backward = PbrBsdf;
    image_loss, image_loss_backward = ImageLoss;
    pose_matrix, pose_matrix_backward = PoseMatrix;
    perspective_divide, perspective_divide_backward = PerspectiveDivide;
);

entries!("shading":
    transform_points = Transform<4>,
    transform_vectors = Transform<3>,
    transform_points_backward = TransformBackward<4, false>,
    transform_vectors_backward = TransformBackward<3, false>,
    transform_shared_points_backward = TransformBackward<4, true>,
    transform_shared_vectors_backward = TransformBackward<3, true>,
);
