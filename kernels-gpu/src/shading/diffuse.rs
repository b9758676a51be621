//! Diffuse terms: Lambert's, and that of Lagarde and de Rousiers, "Moving Frostbite to Physically Based Rendering", 2014.

use core::f32::consts::FRAC_1_PI;

use glam::Vec3;

use super::fresnel::Grazing;
use super::geometry::{Cosines, Geometry};
use crate::map::{Adjoint, Map};
use crate::math::float;

/// The share of energy that Frostbite's term gives up at full roughness.
const ENERGY_LOSS: f32 = 0.51 / 1.51;

#[inline(always)]
pub fn lambert(n_l: f32) -> f32 {
    float::positive_part(n_l) * FRAC_1_PI
}

#[inline(always)]
pub fn lambert_backward(n_l: f32, d_out: f32) -> f32 {
    if n_l > 0.0 { d_out * FRAC_1_PI } else { 0.0 }
}

#[inline(always)]
pub fn frostbite(cosines: Cosines, roughness: f32) -> f32 {
    let Cosines { n_l, n_v, l_h, .. } = cosines;
    let excess = roughness * (0.5 + 2.0 * l_h * l_h) - 1.0;
    let scatter = (1.0 + excess * Grazing::at(n_l).weight) * (1.0 + excess * Grazing::at(n_v).weight);
    if (n_l > 0.0) & (n_v > 0.0) { scatter * (1.0 - roughness * ENERGY_LOSS) } else { 0.0 }
}

/// Adds to the cosines' gradients and returns that of the roughness.
#[inline(always)]
pub fn frostbite_backward(cosines: Cosines, roughness: f32, d_out: f32, d: &mut Cosines) -> f32 {
    let Cosines { n_l, n_v, l_h, .. } = cosines;
    let (d_out, roughness) = if (n_l > 0.0) & (n_v > 0.0) { (d_out, roughness) } else { (0.0, 0.0) };
    let retro = 0.5 + 2.0 * l_h * l_h;
    let excess = roughness * retro - 1.0;
    let (light, eye) = (Grazing::at(n_l), Grazing::at(n_v));
    let light_scatter = 1.0 + excess * light.weight;
    let eye_scatter = 1.0 + excess * eye.weight;
    let d_scatter = d_out * (1.0 - roughness * ENERGY_LOSS);
    let d_light = d_scatter * eye_scatter;
    let d_eye = d_scatter * light_scatter;
    let d_excess = d_light * light.weight + d_eye * eye.weight;
    d.n_l += d_light * excess * light.slope;
    d.n_v += d_eye * excess * eye.slope;
    d.l_h += d_excess * roughness * 4.0 * l_h;
    d_excess * retro - d_out * light_scatter * eye_scatter * ENERGY_LOSS
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lambert;

impl Map for Lambert {
    type In = (Vec3, Vec3);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (normal, to_light): Self::In) -> f32 {
        lambert(normal.dot(to_light))
    }
}

impl Adjoint for Lambert {
    #[inline(always)]
    fn adjoint(&self, (normal, to_light): Self::In, d_out: f32) -> Self::In {
        let d_cosine = lambert_backward(normal.dot(to_light), d_out);
        (to_light * d_cosine, normal * d_cosine)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Frostbite;

impl Map for Frostbite {
    type In = (Vec3, Vec3, Vec3, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (normal, to_light, to_eye, roughness): Self::In) -> f32 {
        frostbite(Geometry::new(normal, to_light, to_eye).cosines, roughness)
    }
}

impl Adjoint for Frostbite {
    #[inline(always)]
    fn adjoint(&self, (normal, to_light, to_eye, roughness): Self::In, d_out: f32) -> Self::In {
        let geometry = Geometry::new(normal, to_light, to_eye);
        let mut d_cosines = Cosines::default();
        let d_roughness = frostbite_backward(geometry.cosines, roughness, d_out, &mut d_cosines);
        let (d_normal, d_to_light, d_to_eye) = geometry.backward(d_cosines);
        (d_normal, d_to_light, d_to_eye, d_roughness)
    }
}
