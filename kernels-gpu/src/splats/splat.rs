//! An ellipse as blending sees it, and the regions of the image that it reaches.

use core::f32::consts::{LN_2, LOG2_E};

use glam::{Vec2, Vec3};

use crate::buffer::{Input, Output};
use crate::math::float;

pub const MIN_ALPHA: f32 = 1.0 / 255.0;
/// The side of the square of pixels that a warp blends.
pub const REGION: u32 = 8;
/// The side of the square that has a list: 4 by 4 regions.
pub const BIN: u32 = 32;
/// The floats of a stored splat.
pub const RECORD: usize = 8;
/// The sums over pixels that give a splat's gradients. The last two are of absolute values.
pub const MOMENTS: usize = 8;

/// `log₂ α = level − u² − v²`, with `u = across dx + shear dy` and `v = down dy`. Unlike the conic's own terms, these
/// do not cancel along a needle.
#[derive(Clone, Copy)]
pub struct Splat {
    pub mean: Vec2,
    pub across: f32,
    pub shear: f32,
    pub down: f32,
    pub level: f32,
}

/// The gradients of what a splat was made from.
pub struct SplatGradient {
    pub mean: Vec2,
    pub conic: Vec3,
    pub log_opacity: f32,
    pub mean_abs: Vec2,
}

impl Splat {
    /// `None` unless it is drawn.
    #[inline(always)]
    pub fn new(mean: Vec2, conic: Vec3, depth: f32, opacity: f32) -> Option<Self> {
        let det = |a: f32, c: f32| f64::from(a) * f64::from(c) - f64::from(conic.y) * f64::from(conic.y);
        let is_finite = (0.0 * conic + 0.0 * mean.extend(depth)).element_sum() + 0.0 * opacity == 0.0;
        let is_drawn = is_finite & (conic.x > 0.0) & (det(conic.x, conic.z) > 0.0) & (opacity >= MIN_ALPHA);
        // The floors keep every reciprocal finite, and change no pixel.
        let a = conic.x.max(1e-30);
        let inverse = float::rsqrt(a);
        let rest = ((det(a, conic.z) * f64::from(inverse) * f64::from(inverse)) as f32).max(1e-30);
        let unit = float::sqrt(0.5 * LOG2_E);
        is_drawn.then_some(Self {
            mean,
            across: unit * a * inverse,
            shear: unit * conic.y * inverse,
            down: unit * float::sqrt(rest),
            level: float::log2(opacity),
        })
    }

    #[inline(always)]
    pub fn from_words([x, y, across, shear]: [f32; 4], [down, level, ..]: [f32; 4]) -> Self {
        Self { mean: Vec2::new(x, y), across, shear, down, level }
    }

    /// # Safety
    /// The record must have been stored.
    #[inline(always)]
    pub unsafe fn load(records: Input<f32>, index: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self::from_words(records.read_wide(RECORD * index), records.read_wide(RECORD * index + 4)) }
    }

    /// # Safety
    /// The record must be in bounds and this thread's.
    #[inline(always)]
    pub unsafe fn store(&self, records: Output<f32>, index: usize, depth: f32) {
        // SAFETY: the caller's contract.
        unsafe {
            records.write_wide(RECORD * index, [self.mean.x, self.mean.y, self.across, self.shear]);
            records.write_wide(RECORD * index + 4, [self.down, self.level, 0.0, depth]);
        }
    }

    /// The greatest `u² + v²` that is blended, with room for rounding.
    #[inline(always)]
    fn reach_squared(&self) -> f32 {
        self.level + 7.997
    }

    /// The half sides of its bounding box.
    #[inline(always)]
    pub fn half_sides(&self) -> Vec2 {
        let height = float::sqrt(self.reach_squared()) * float::recip(self.down);
        let slant = float::sqrt(self.shear * self.shear + self.down * self.down);
        Vec2::new(height * slant * float::recip(self.across), height) * 1.0001 + 0.01
    }

    /// A bit for each region that it may reach of the bin at `corner`, row by row.
    #[inline(always)]
    pub fn regions(&self, corner: Vec2) -> u32 {
        let height = self.half_sides().y;
        let width_of_u = float::recip(self.across);
        // The offset in `y` at which the ellipse reaches furthest in `+x`.
        let widest = -height * self.shear * float::rsqrt(self.shear * self.shear + self.down * self.down);
        let edge = |dy: f32| {
            let v = self.down * dy;
            let half = float::sqrt((self.reach_squared() - v * v).max(0.0));
            (half - self.shear * dy + 1e-5 * (self.shear * dy).abs()) * width_of_u + 0.01
        };
        let first = corner + 0.5 - self.mean;
        let span = (REGION - 1) as f32;
        let mut bits = 0;
        for row in 0..4 {
            let top = first.y + (row * REGION) as f32;
            let bottom = top + span;
            let right = edge(widest.max(top).min(bottom));
            let left = -edge(widest.max(-bottom).min(-top));
            for column in 0..4 {
                let start = first.x + (column * REGION) as f32;
                // Written so that NaN counts as a hit.
                let misses = (top > height) | (bottom < -height) | (start > right) | (start + span < left);
                bits |= u32::from(!misses) << (4 * row + column);
            }
        }
        bits
    }

    /// From the sums that [`Moments`](super::pixel::Moments) makes.
    #[inline(always)]
    pub fn gradient([x, y, xx, xy, yy, plain, x_abs, y_abs]: [f32; MOMENTS]) -> SplatGradient {
        SplatGradient {
            mean: Vec2::new(x, y) * (2.0 * LN_2),
            conic: Vec3::new(-0.5 * xx, -xy, -0.5 * yy),
            log_opacity: plain,
            mean_abs: Vec2::new(x_abs, y_abs) * (2.0 * LN_2),
        }
    }
}
