//! The microfacet specular lobe, times the light's cosine.

use glam::Vec3;

use super::COSINE_MARGIN;
use super::fresnel::Grazing;
use super::geometry::{Cosines, Geometry};
use super::ggx::{self, MaskingSmith};
use crate::map::{Adjoint, Map};
use crate::math::{float, vector::keep_if};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PbrSpecular {
    /// The squared roughness floor.
    pub min_alpha: f32,
}

/// Whether light and eye are both above the horizon, and `1 / (4 n·v)` if so.
#[inline(always)]
fn visibility(cosines: Cosines) -> (bool, f32) {
    let lit = (cosines.n_l > COSINE_MARGIN) & (cosines.n_v > COSINE_MARGIN);
    (lit, if lit { 0.25 * float::recip(cosines.n_v) } else { 0.0 })
}

impl PbrSpecular {
    #[inline(always)]
    pub fn lobe(&self, cosines: Cosines, f0: Vec3, alpha: f32) -> Vec3 {
        let (lit, scale) = visibility(cosines);
        let clamped = float::clamp(alpha, self.min_alpha, 1.0);
        let alpha_sq = clamped * clamped;
        let masking = MaskingSmith.apply((alpha_sq, cosines.n_l, cosines.n_v));
        let strength = ggx::distribution(alpha_sq, cosines.n_h).value * masking * scale;
        keep_if(lit, (f0 + (Vec3::ONE - f0) * Grazing::at(cosines.v_h).weight) * strength)
    }

    /// Adds to the cosines' gradients and returns those of `f0` and `alpha`.
    #[inline(always)]
    pub fn lobe_backward(&self, cosines: Cosines, f0: Vec3, alpha: f32, d_out: Vec3, d: &mut Cosines) -> (Vec3, f32) {
        let (lit, scale) = visibility(cosines);
        // An unlit pixel depends on none of these, even if they are not finite.
        let d_out = keep_if(lit, d_out);
        let f0 = keep_if(lit, f0);
        let alpha = if lit { alpha } else { 1.0 };
        let clamped = float::clamp(alpha, self.min_alpha, 1.0);
        let alpha_sq = clamped * clamped;
        let masking_input = (alpha_sq, cosines.n_l, cosines.n_v);
        let distribution = ggx::distribution(alpha_sq, cosines.n_h);
        let masking = MaskingSmith.apply(masking_input);
        let grazing = Grazing::at(cosines.v_h);
        let strength = distribution.value * masking * scale;

        let toward_white = d_out.dot(Vec3::ONE - f0);
        let d_strength = d_out.dot(f0) + toward_white * grazing.weight;
        let d_distribution = d_strength * scale * masking;
        let (d_alpha_sq, d_n_l, d_n_v) = MaskingSmith.adjoint(masking_input, d_strength * scale * distribution.value);
        d.n_l += d_n_l;
        d.n_v += d_n_v - d_strength * strength * 4.0 * scale;
        d.n_h += d_distribution * distribution.by_cosine;
        d.v_h += toward_white * strength * grazing.slope;
        let d_alpha = 2.0 * clamped * (d_alpha_sq + d_distribution * distribution.by_alpha_sq);
        // The upper limit is included, so that a roughness that an optimiser clamps to 1 can leave it.
        let inside = (alpha > self.min_alpha) & (alpha <= 1.0);
        (d_out * (strength * (1.0 - grazing.weight)), if inside { d_alpha } else { 0.0 })
    }
}

impl Map for PbrSpecular {
    type In = (Vec3, Vec3, Vec3, Vec3, f32);
    type Out = Vec3;

    #[inline(always)]
    fn apply(&self, (f0, normal, to_eye, to_light, alpha): Self::In) -> Vec3 {
        self.lobe(Geometry::new(normal, to_light, to_eye).cosines, f0, alpha)
    }
}

impl Adjoint for PbrSpecular {
    #[inline(always)]
    fn adjoint(&self, (f0, normal, to_eye, to_light, alpha): Self::In, d_out: Vec3) -> Self::In {
        let geometry = Geometry::new(normal, to_light, to_eye);
        let mut d_cosines = Cosines::default();
        let (d_f0, d_alpha) = self.lobe_backward(geometry.cosines, f0, alpha, d_out, &mut d_cosines);
        let (d_normal, d_to_light, d_to_eye) = geometry.backward(d_cosines);
        (d_f0, d_normal, d_to_eye, d_to_light, d_alpha)
    }
}
