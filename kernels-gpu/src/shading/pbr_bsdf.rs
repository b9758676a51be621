//! A metal-roughness material under a point light.

use glam::Vec3;

use super::diffuse::{frostbite, frostbite_backward, lambert, lambert_backward};
use super::geometry::{Cosines, Geometry};
use super::pbr_specular::PbrSpecular;
use crate::map::{Adjoint, Map};
use crate::math::vector::Unit;

/// Reflectance at normal incidence of a typical non-metal.
pub const DIELECTRIC_F0: f32 = 0.04;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PbrBsdf {
    pub specular: PbrSpecular,
    pub frostbite: bool,
}

impl PbrBsdf {
    #[inline(always)]
    fn diffuse(&self, cosines: Cosines, roughness: f32) -> f32 {
        if self.frostbite { frostbite(cosines, roughness) } else { lambert(cosines.n_l) }
    }
}

#[inline(always)]
pub fn unattenuated_f0(albedo: Vec3, metalness: f32) -> Vec3 {
    albedo * metalness + DIELECTRIC_F0 * (1.0 - metalness)
}

impl Map for PbrBsdf {
    type In = (Vec3, Vec3, Vec3, Vec3, Vec3, Vec3);
    type Out = Vec3;
    const VARIANTS: u32 = 2;

    #[inline(always)]
    fn apply(&self, (albedo, material, position, normal, eye, light): Self::In) -> Vec3 {
        let Vec3 { x: attenuation, y: roughness, z: metalness } = material;
        let cosines =
            Geometry::new(normal, Unit::of(light - position).direction, Unit::of(eye - position).direction).cosines;
        let f0 = unattenuated_f0(albedo, metalness) * (1.0 - attenuation);
        albedo * ((1.0 - metalness) * self.diffuse(cosines, roughness))
            + self.specular.lobe(cosines, f0, roughness * roughness)
    }

    #[inline(always)]
    fn variant(&self) -> u32 {
        self.frostbite.into()
    }

    #[inline(always)]
    fn with_variant(self, variant: u32) -> Self {
        Self { frostbite: variant != 0, ..self }
    }
}

impl Adjoint for PbrBsdf {
    /// The assembler aims for this by itself, but spills unless it is told.
    const BACKWARD_RESIDENT_BLOCKS: u32 = 2;

    #[inline(always)]
    fn adjoint(&self, (albedo, material, position, normal, eye, light): Self::In, d_out: Vec3) -> Self::In {
        let Vec3 { x: attenuation, y: roughness, z: metalness } = material;
        let to_light = Unit::of(light - position);
        let to_eye = Unit::of(eye - position);
        let geometry = Geometry::new(normal, to_light.direction, to_eye.direction);
        let cosines = geometry.cosines;
        let mut d_cosines = Cosines::default();

        let base = unattenuated_f0(albedo, metalness);
        let f0 = base * (1.0 - attenuation);
        let (d_f0, d_alpha) = self.specular.lobe_backward(cosines, f0, roughness * roughness, d_out, &mut d_cosines);
        let d_base = d_f0 * (1.0 - attenuation);
        let mut d_roughness = 2.0 * roughness * d_alpha;

        let diffuse = self.diffuse(cosines, roughness);
        let d_tinted = d_out.dot(albedo);
        if self.frostbite {
            d_roughness += frostbite_backward(cosines, roughness, d_tinted * (1.0 - metalness), &mut d_cosines);
        } else {
            d_cosines.n_l += lambert_backward(cosines.n_l, d_tinted * (1.0 - metalness));
        }
        let d_albedo = d_out * ((1.0 - metalness) * diffuse) + d_base * metalness;
        let d_material =
            Vec3::new(-d_f0.dot(base), d_roughness, d_base.dot(albedo - DIELECTRIC_F0) - d_tinted * diffuse);

        let (d_normal, d_to_light, d_to_eye) = geometry.backward(d_cosines);
        let d_light = to_light.backward(d_to_light);
        let d_eye = to_eye.backward(d_to_eye);
        (d_albedo, d_material, -(d_light + d_eye), d_normal, d_eye, d_light)
    }
}
