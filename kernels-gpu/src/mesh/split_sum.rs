//! Split-sum shading (Karis 2013), as the two maps that come before and after its cube-map lookups.

use glam::{Vec2, Vec3};

use super::BrdfTable;
use crate::map::{Adjoint, Map};
use crate::math::float;
use crate::math::vector::{Unit, keep_if};
use crate::shading::{DIELECTRIC_F0, unattenuated_f0};

/// Adjoint of a clamp to `[low, high]` that includes `high`, so that a roughness clamped to 1 can leave it.
#[inline(always)]
fn within(roughness: f32, low: f32, high: f32, d_out: f32) -> f32 {
    if (roughness > low) & (roughness <= high) { d_out } else { 0.0 }
}

/// From material, position, normal and eye: the mirror direction, the specular level, and `n·v`.
///
/// A zero normal gives a zero direction, which the lookup skips.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SplitSumLookups {
    /// The roughness of the first level and of the last but one. That of the last is 1.
    pub ramp: [f32; 2],
    /// Levels per unit of roughness on the ramp, and after it.
    pub slopes: [f32; 2],
}

impl SplitSumLookups {
    pub fn new(ramp @ [low, high]: [f32; 2], levels: usize) -> Self {
        Self { ramp, slopes: [(levels - 2) as f32 / (high - low), 1.0 / (1.0 - high)] }
    }
}

impl Map for SplitSumLookups {
    type In = (Vec3, Vec3, Vec3, Vec3);
    type Out = (Vec3, f32, f32);

    #[inline(always)]
    fn apply(&self, (material, position, normal, eye): Self::In) -> Self::Out {
        let [low, high] = self.ramp;
        let normal = Unit::of(normal);
        let to_eye = Unit::of(eye - position).direction;
        let cosine = normal.direction.dot(to_eye);
        let level = (float::clamp(material.y, low, high) - low) * self.slopes[0]
            + (float::clamp(material.y, high, 1.0) - high) * self.slopes[1];
        // A lookup on a whole level takes the slope above it. Just below, it takes the one that the adjoint assumes.
        let level = level * (1.0 - f32::EPSILON);
        (keep_if(normal.inverse_length != 0.0, normal.direction * (2.0 * cosine) - to_eye), level, cosine)
    }
}

impl Adjoint for SplitSumLookups {
    #[inline(always)]
    fn adjoint(
        &self,
        (material, position, normal, eye): Self::In,
        (d_mirror, d_level, d_cosine): Self::Out,
    ) -> Self::In {
        let [low, high] = self.ramp;
        let normal = Unit::of(normal);
        let to_eye = Unit::of(eye - position);
        let (n, v) = (normal.direction, to_eye.direction);
        let d_cosine = d_cosine + 2.0 * n.dot(d_mirror);
        let d_eye = to_eye.backward(n * d_cosine - d_mirror);
        let d_roughness = within(material.y, low, high, d_level * self.slopes[0])
            + within(material.y, high, 1.0, d_level * self.slopes[1]);
        let d_normal = normal.backward(v * d_cosine + d_mirror * (2.0 * n.dot(v)));
        (Vec3::new(0.0, d_roughness, 0.0), -d_eye, d_normal, d_eye)
    }
}

/// The colour, from albedo, material, `n·v`, and the diffuse and specular light.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SplitSumCombine {
    pub table: BrdfTable,
    pub min_roughness: f32,
}

impl Map for SplitSumCombine {
    type In = (Vec3, Vec3, f32, Vec3, Vec3);
    type Out = Vec3;

    #[inline(always)]
    fn apply(&self, (albedo, material, cosine, diffuse, specular): Self::In) -> Vec3 {
        let Vec3 { x: attenuation, y: roughness, z: metalness } = material;
        let response = self.table.at(float::clamp(cosine, 0.0, 1.0), float::clamp(roughness, self.min_roughness, 1.0));
        let f0 = unattenuated_f0(albedo, metalness) * (1.0 - attenuation);
        albedo * diffuse * (1.0 - metalness) + specular * (f0 * response.value.x + response.value.y)
    }
}

impl Adjoint for SplitSumCombine {
    #[inline(always)]
    fn adjoint(&self, (albedo, material, cosine, diffuse, specular): Self::In, d_out: Vec3) -> Self::In {
        let Vec3 { x: attenuation, y: roughness, z: metalness } = material;
        let response = self.table.at(float::clamp(cosine, 0.0, 1.0), float::clamp(roughness, self.min_roughness, 1.0));
        let base = unattenuated_f0(albedo, metalness);
        let f0 = base * (1.0 - attenuation);
        let d_reflectance = d_out * specular;
        let d_tinted = d_out * diffuse;
        let d_response = Vec2::new(d_reflectance.dot(f0), d_reflectance.element_sum());
        let d_f0 = d_reflectance * response.value.x;
        let d_base = d_f0 * (1.0 - attenuation);
        let d_material = Vec3::new(
            -d_f0.dot(base),
            within(roughness, self.min_roughness, 1.0, d_response.dot(response.by_roughness)),
            d_base.dot(albedo - DIELECTRIC_F0) - d_tinted.dot(albedo),
        );
        (
            d_tinted * (1.0 - metalness) + d_base * metalness,
            d_material,
            float::clamp_backward(cosine, 0.0, 1.0, d_response.dot(response.by_cosine)),
            d_out * albedo * (1.0 - metalness),
            d_out * (f0 * response.value.x + response.value.y),
        )
    }
}
