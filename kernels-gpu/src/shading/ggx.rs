//! The GGX distribution (Walter et al., EGSR 2007) and its height-correlated masking (Heitz, JCGT 2014).

use core::f32::consts::FRAC_1_PI;

use super::COSINE_MARGIN;
use crate::map::{Adjoint, Map};
use crate::math::float;

/// A term's value, with its derivatives by `alpha_sq` and by the cosine.
#[derive(Clone, Copy)]
pub struct Term {
    pub value: f32,
    pub by_alpha_sq: f32,
    pub by_cosine: f32,
}

/// The clamped cosine and the squared sine, the latter as a product: `1 - cos²` cancels at a sharp lobe's peak.
#[inline(always)]
fn cosine_and_sine_sq(cosine: f32) -> (f32, f32) {
    let clamped = float::clamp(cosine, COSINE_MARGIN, 1.0 - COSINE_MARGIN);
    (clamped, (1.0 - clamped) * (1.0 + clamped))
}

#[inline(always)]
fn through_clamp(cosine: f32, slope: f32) -> f32 {
    float::clamp_backward(cosine, COSINE_MARGIN, 1.0 - COSINE_MARGIN, slope)
}

/// `D = α² / (π t²)`, where `t = sin²θ + α² cos²θ`.
#[inline(always)]
pub fn distribution(alpha_sq: f32, cosine: f32) -> Term {
    let (clamped, sine_sq) = cosine_and_sine_sq(cosine);
    let inverse_t = float::recip(sine_sq + alpha_sq * clamped * clamped);
    let scale = FRAC_1_PI * inverse_t * inverse_t;
    Term {
        value: alpha_sq * scale,
        by_alpha_sq: scale * inverse_t * (sine_sq - alpha_sq * clamped * clamped),
        by_cosine: through_clamp(cosine, scale * inverse_t * 4.0 * alpha_sq * (1.0 - alpha_sq) * clamped),
    }
}

/// `1 + 2Λ = √(1 + α² tan²θ)`, and the `α² tan²θ` under its root.
#[inline(always)]
fn smith_root(alpha_sq: f32, cosine: f32) -> (Term, f32) {
    let (clamped, sine_sq) = cosine_and_sine_sq(cosine);
    let secant = float::recip(clamped);
    let tangent_sq = sine_sq * secant * secant;
    let excess = alpha_sq * tangent_sq;
    let inverse_root = float::rsqrt(1.0 + excess);
    let root = Term {
        value: (1.0 + excess) * inverse_root,
        by_alpha_sq: 0.5 * tangent_sq * inverse_root,
        by_cosine: through_clamp(cosine, -alpha_sq * secant * secant * secant * inverse_root),
    };
    (root, excess)
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct NdfGgx;

impl Map for NdfGgx {
    type In = (f32, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (alpha_sq, cosine): Self::In) -> f32 {
        distribution(alpha_sq, cosine).value
    }
}

impl Adjoint for NdfGgx {
    #[inline(always)]
    fn adjoint(&self, (alpha_sq, cosine): Self::In, d_out: f32) -> Self::In {
        let term = distribution(alpha_sq, cosine);
        (d_out * term.by_alpha_sq, d_out * term.by_cosine)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct LambdaGgx;

impl Map for LambdaGgx {
    type In = (f32, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (alpha_sq, cosine): Self::In) -> f32 {
        // (root - 1) / 2, in a form that does not cancel on smooth surfaces.
        let (root, excess) = smith_root(alpha_sq, cosine);
        0.5 * excess * float::recip(root.value + 1.0)
    }
}

impl Adjoint for LambdaGgx {
    #[inline(always)]
    fn adjoint(&self, (alpha_sq, cosine): Self::In, d_out: f32) -> Self::In {
        let (root, _) = smith_root(alpha_sq, cosine);
        (0.5 * d_out * root.by_alpha_sq, 0.5 * d_out * root.by_cosine)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct MaskingSmith;

impl Map for MaskingSmith {
    type In = (f32, f32, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (alpha_sq, cos_light, cos_eye): Self::In) -> f32 {
        2.0 * float::recip(smith_root(alpha_sq, cos_light).0.value + smith_root(alpha_sq, cos_eye).0.value)
    }
}

impl Adjoint for MaskingSmith {
    #[inline(always)]
    fn adjoint(&self, input @ (alpha_sq, cos_light, cos_eye): Self::In, d_out: f32) -> Self::In {
        let light = smith_root(alpha_sq, cos_light).0;
        let eye = smith_root(alpha_sq, cos_eye).0;
        let masking = self.apply(input);
        let d_root = -0.5 * d_out * masking * masking;
        (d_root * (light.by_alpha_sq + eye.by_alpha_sq), d_root * light.by_cosine, d_root * eye.by_cosine)
    }
}
