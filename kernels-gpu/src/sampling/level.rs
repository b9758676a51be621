//! The level of detail that a pixel's footprint calls for.
//!
//! Williams, "Pyramidal Parametrics", SIGGRAPH 1983, with the major axis of the footprint's ellipse as its size.

use core::f32::consts::LOG2_E;

use glam::Vec2;

use crate::math::float;

/// The parallelogram that a pixel covers, in texels of level 0.
#[derive(Clone, Copy)]
pub struct Footprint {
    sides: [Vec2; 2],
    /// Half the difference of the sides' squared lengths, and their dot product.
    skew: Vec2,
    /// The length of `skew`, which is 0 for a circle.
    stretch: f32,
    major_axis_squared: f32,
}

/// Not fused, so that equal sides at right angles make an exact circle on both devices.
#[inline(always)]
fn dot_rounded(a: Vec2, b: Vec2) -> f32 {
    float::mul_rounded(a.x, b.x) + float::mul_rounded(a.y, b.y)
}

impl Footprint {
    #[inline(always)]
    pub fn new(sides @ [f, g]: [Vec2; 2]) -> Self {
        let f_squared = dot_rounded(f, f);
        let g_squared = dot_rounded(g, g);
        let skew = Vec2::new(0.5 * (f_squared - g_squared), dot_rounded(f, g));
        let stretch = float::sqrt(skew.dot(skew));
        Self { sides, skew, stretch, major_axis_squared: 0.5 * (f_squared + g_squared) + stretch }
    }

    /// `log₂` of the major axis: minus infinity for a point, and for NaN.
    #[inline(always)]
    pub fn level(&self) -> f32 {
        let squared = self.major_axis_squared;
        if squared >= f32::MIN_POSITIVE { 0.5 * float::log2(squared) } else { f32::NEG_INFINITY }
    }

    /// Adjoint of a finite [`Footprint::level`]: the gradients of the sides. A circle's stretch counts as constant.
    #[inline(always)]
    pub fn level_backward(&self, d_level: f32) -> [Vec2; 2] {
        let skew = self.skew * if self.stretch > 0.0 { float::recip(self.stretch) } else { 0.0 };
        let [f, g] = self.sides;
        let inverse = float::recip(self.major_axis_squared);
        let scale = 0.5 * LOG2_E * d_level;
        [(f * (1.0 + skew.x) + g * skew.y) * inverse * scale, (g * (1.0 - skew.x) + f * skew.y) * inverse * scale]
    }
}

/// The one or two levels that a lookup blends.
#[derive(Clone, Copy)]
pub struct Blend {
    pub finer: u32,
    /// The weight of the level after `finer`. It is 0 unless `is_sloped`.
    pub fraction: f32,
    /// The result changes as the level rises, and so there is a level after `finer`.
    pub is_sloped: bool,
}

impl Blend {
    pub const FIRST_LEVEL: Self = Self { finer: 0, fraction: 0.0, is_sloped: false };

    /// `level` is clamped to `[0, last]`, and NaN is 0.
    #[inline(always)]
    pub fn new(level: f32, last: u32, blends: bool) -> Self {
        let is_sloped = blends & (level >= 0.0) & (level < last as f32);
        let finer = (float::floor_to_i32(level).max(0) as u32).min(last);
        Self { finer, fraction: if is_sloped { level - finer as f32 } else { 0.0 }, is_sloped }
    }

    /// The weight of level `finer + offset`.
    #[inline(always)]
    pub fn weight(&self, offset: u32) -> f32 {
        if offset == 0 { 1.0 - self.fraction } else { self.fraction }
    }
}
