//! Normal mapping (Blinn 1978), bent towards the face's normal where it would turn from the eye.

use glam::Vec3;

use crate::map::{Adjoint, Map};
use crate::math::float;
use crate::math::vector::{Unit, cross_backward};

/// The cosine to the eye below which the face's normal blends in.
const BLEND_COSINE: f32 = 0.1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PrepareShadingNormal {
    /// -1 for OpenGL's normal maps, +1 for DirectX's.
    pub bitangent_sign: f32,
    /// Added to the mapped normal's z: 1 if that input is absent and reads as zero.
    pub default_z: f32,
    pub two_sided: bool,
}

/// What both passes compute.
struct Frame {
    normal: Unit,
    tangent: Unit,
    bitangent: Unit,
    to_eye: Unit,
    /// Coordinates of the mapped normal along tangent, bitangent and normal.
    weights: Vec3,
    bumped: Unit,
    /// -1 on the back of a two-sided face.
    side: f32,
    facing: f32,
    blend: f32,
}

impl PrepareShadingNormal {
    #[inline(always)]
    fn frame(&self, (position, eye, normal, tangent, face_normal, mapped): <Self as Map>::In) -> Frame {
        let normal = Unit::of(normal);
        let tangent = Unit::of(tangent);
        let to_eye = Unit::of(eye - position);
        let bitangent = Unit::of_sum(tangent.direction.cross(normal.direction), 1.0);
        let weights =
            Vec3::new(mapped.x, self.bitangent_sign * mapped.y, float::positive_part(mapped.z + self.default_z));
        let sum = tangent.direction * weights.x + bitangent.direction * weights.y + normal.direction * weights.z;
        // Only a tangent along the normal can cancel it, and then both weights have one size.
        let bumped = Unit::of_sum(sum, weights.z);
        let side = if self.two_sided & (to_eye.direction.dot(face_normal) < 0.0) { -1.0 } else { 1.0 };
        let facing = side * to_eye.direction.dot(bumped.direction);
        let blend = float::clamp(facing, 0.0, BLEND_COSINE) * (1.0 / BLEND_COSINE);
        Frame { normal, tangent, bitangent, to_eye, weights, bumped, side, facing, blend }
    }
}

impl Map for PrepareShadingNormal {
    type In = (Vec3, Vec3, Vec3, Vec3, Vec3, Vec3);
    type Out = Vec3;

    #[inline(always)]
    fn apply(&self, input @ (_, _, _, _, face_normal, _): Self::In) -> Vec3 {
        let Frame { bumped, side, blend, .. } = self.frame(input);
        face_normal * (side * (1.0 - blend)) + bumped.direction * (side * blend)
    }
}

impl Adjoint for PrepareShadingNormal {
    #[inline(always)]
    fn adjoint(&self, input @ (_, _, _, _, face_normal, _): Self::In, d_out: Vec3) -> Self::In {
        let Frame { normal, tangent, bitangent, to_eye, weights, bumped, side, facing, blend } = self.frame(input);
        let d_out = d_out * side;
        let d_blend = d_out.dot(bumped.direction - face_normal);
        let d_cosine = side * float::clamp_backward(facing, 0.0, BLEND_COSINE, d_blend * (1.0 / BLEND_COSINE));
        let d_eye = to_eye.backward(bumped.direction * d_cosine);
        let d_sum = bumped.backward(d_out * blend + to_eye.direction * d_cosine);
        let d_mapped = Vec3::new(
            d_sum.dot(tangent.direction),
            self.bitangent_sign * d_sum.dot(bitangent.direction),
            if weights.z > 0.0 { d_sum.dot(normal.direction) } else { 0.0 },
        );
        let (d_tangent, d_normal) =
            cross_backward(tangent.direction, normal.direction, bitangent.backward(d_sum * weights.y));
        let d_tangent = d_tangent + d_sum * weights.x;
        let d_normal = d_normal + d_sum * weights.z;
        (-d_eye, d_eye, normal.backward(d_normal), tangent.backward(d_tangent), d_out * (1.0 - blend), d_mapped)
    }
}
