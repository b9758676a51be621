//! One step of front-to-back compositing, and its adjoint.
//!
//! With `g` the gradient of a sample's weight, the adjoint carries `S`, the gradient of the light that passes the
//! sample, from back to front. It never divides by `1 - alpha`, so it is exact for opaque samples.

/// The share of light that passes a sample.
#[inline(always)]
pub fn clearness(alpha: f32) -> f32 {
    1.0 - alpha
}

/// `S` in front of a sample, from `S` behind it.
#[inline(always)]
pub fn in_front(alpha: f32, d_weight: f32, behind: f32) -> f32 {
    alpha * d_weight + clearness(alpha) * behind
}

#[inline(always)]
pub fn d_alpha(transmittance: f32, d_weight: f32, behind: f32) -> f32 {
    transmittance * (d_weight - behind)
}
