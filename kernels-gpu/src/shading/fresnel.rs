//! Schlick, "An Inexpensive BRDF Model for Physically-based Rendering", 1994.

use glam::Vec3;

use super::COSINE_MARGIN;
use crate::map::{Adjoint, Map};
use crate::math::float;

/// The weight `(1 - cosine)⁵` of the grazing reflectance, and its derivative.
#[derive(Clone, Copy)]
pub struct Grazing {
    pub weight: f32,
    pub slope: f32,
}

impl Grazing {
    #[inline(always)]
    pub fn at(cosine: f32) -> Self {
        let rest = 1.0 - float::clamp(cosine, COSINE_MARGIN, 1.0 - COSINE_MARGIN);
        let fourth = (rest * rest) * (rest * rest);
        Self {
            weight: fourth * rest,
            slope: float::clamp_backward(cosine, COSINE_MARGIN, 1.0 - COSINE_MARGIN, -5.0 * fourth),
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FresnelSchlick;

impl Map for FresnelSchlick {
    type In = (Vec3, Vec3, f32);
    type Out = Vec3;

    #[inline(always)]
    fn apply(&self, (f0, f90, cosine): Self::In) -> Vec3 {
        f0 + (f90 - f0) * Grazing::at(cosine).weight
    }
}

impl Adjoint for FresnelSchlick {
    #[inline(always)]
    fn adjoint(&self, (f0, f90, cosine): Self::In, d_out: Vec3) -> Self::In {
        let Grazing { weight, slope } = Grazing::at(cosine);
        (d_out * (1.0 - weight), d_out * weight, d_out.dot(f90 - f0) * slope)
    }
}
