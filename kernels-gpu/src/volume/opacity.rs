//! Opacity from raw density: `alpha = 1 - exp(-thickness softplus(raw + bias))`.

use crate::map::{Adjoint, Map};
use crate::math::float;

/// Below this optical depth `1 - exp(-depth)` cancels, and its series takes over.
const THIN: f32 = 0.25;

/// An opacity with its derivatives, each accurate relative to its own size.
#[derive(Clone, Copy)]
pub struct Alpha {
    pub value: f32,
    pub by_raw: f32,
    by_thickness: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Opacity {
    pub bias: f32,
    pub thickness: f32,
}

impl Opacity {
    #[inline(always)]
    pub(super) fn of(&self, raw: f32) -> Alpha {
        // The sum may overflow, and a thickness of 0 would turn that into NaN.
        let x = float::clamp(raw + self.bias, f32::NEG_INFINITY, f32::MAX);
        let tail = float::exp(-x.abs());
        let softplus = float::positive_part(x) + float::ln_1p(tail);
        let sigmoid = (if x < 0.0 { tail } else { 1.0 }) * float::recip(1.0 + tail);
        let depth = self.thickness * softplus;
        let clear = float::exp(-depth);
        let series = float::polynomial(-depth, [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0]);
        Alpha {
            value: if depth.abs() < THIN { depth * series } else { 1.0 - clear },
            by_raw: clear * self.thickness * sigmoid,
            by_thickness: clear * softplus,
        }
    }
}

impl Map for Opacity {
    type In = f32;
    type Out = f32;

    #[inline(always)]
    fn apply(&self, raw: f32) -> f32 {
        self.of(raw).value
    }
}

impl Adjoint for Opacity {
    #[inline(always)]
    fn adjoint(&self, raw: f32, d_alpha: f32) -> f32 {
        d_alpha * self.of(raw).by_raw
    }
}

/// Takes a thickness with each raw density.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct VaryingOpacity {
    pub bias: f32,
}

impl Map for VaryingOpacity {
    type In = (f32, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (raw, thickness): Self::In) -> f32 {
        Opacity { bias: self.bias, thickness }.of(raw).value
    }
}

impl Adjoint for VaryingOpacity {
    #[inline(always)]
    fn adjoint(&self, (raw, thickness): Self::In, d_alpha: f32) -> Self::In {
        let alpha = Opacity { bias: self.bias, thickness }.of(raw);
        (d_alpha * alpha.by_raw, d_alpha * alpha.by_thickness)
    }
}
