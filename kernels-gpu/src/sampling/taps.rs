//! The four texels that one lookup reads at one level, and their blend.

use glam::{Vec2, Vec3};

use super::mips::Extents;
use super::rows::add_scaled;
use crate::math::float;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    Wrap,
    Clamp,
    Zero,
}

/// A point, or its gradient, with its derivatives for a step along a row and along a column of the image.
#[derive(Clone, Copy, Default)]
pub struct Differential<V> {
    pub at: V,
    pub steps: [V; 2],
}

/// A point on a texture: how the caller's coordinates, of which a plane uses two, lead to texels.
pub trait Projection: Copy + Sync {
    const IS_CUBE: bool;

    /// Any coordinates may be given.
    fn of(at: Vec3, boundary: Boundary) -> Self;

    /// If not, the lookup is 0, and the other methods must not be used.
    fn is_valid(&self) -> bool;

    /// The change in `(u, v)` for a small `step` of the coordinates.
    fn step(&self, step: Vec3) -> Vec2;

    /// Adjoint of `(u, v)` and of their `steps`.
    fn backward(&self, steps: [Vec3; 2], d_uv: Differential<Vec2>) -> Differential<Vec3>;

    /// Every texel is within the level.
    fn taps(&self, extents: Extents, is_nearest: bool) -> Taps;
}

/// The texel centre at or before a coordinate, and how far past it that lies, in texels.
///
/// With `is_nearest` it is the texel around the coordinate, and 0. The coordinate must be within `[-1, 2]`.
#[inline(always)]
pub fn cell(coordinate: f32, extent: u32, is_nearest: bool) -> (i32, f32) {
    let position = float::mul_add(coordinate, extent as f32, if is_nearest { 0.0 } else { -0.5 });
    let whole = float::floor_to_i32(position);
    (whole, if is_nearest { 0.0 } else { position - whole as f32 })
}

/// Upper left, upper right, lower left and lower right.
#[derive(Clone, Copy)]
pub struct Taps {
    /// Numbered within one texture of the batch.
    pub texels: [u32; 4],
    pub fractions: Vec2,
    /// A bit for each tap that stands for no texel, and counts as 0.
    pub missing: u32,
    /// The one missing tap is a cube's corner, and counts as the mean of the others.
    pub has_corner: bool,
}

impl Taps {
    /// [`Taps::missing`] for a lookup of the nearest texel.
    pub const ALL_BUT_FIRST: u32 = 0b1110;

    /// A square of texels within one face, of which `first` is the upper left.
    #[inline(always)]
    pub fn square(first: u32, width: u32, fractions: Vec2) -> Self {
        Self { texels: [first, first + 1, first + width, first + width + 1], fractions, missing: 0, has_corner: false }
    }

    #[inline(always)]
    pub fn is_missing(&self, tap: usize) -> bool {
        self.missing >> tap & 1 != 0
    }

    #[inline(always)]
    fn weights(&self, scale: f32) -> [f32; 4] {
        let Vec2 { x, y } = self.fractions;
        let upper = scale * (1.0 - y);
        let lower = scale * y;
        [upper * (1.0 - x), upper * x, lower * (1.0 - x), lower * x]
    }

    /// Replaces what was read for the missing taps.
    #[inline(always)]
    pub fn fill_missing<const W: usize>(&self, values: &mut [[f32; W]; 4]) {
        // A loop, unlike a short branch, is not turned into selects that every lookup would pay for.
        let mut left = self.missing;
        while left != 0 {
            let missing = left.trailing_zeros() as usize;
            for channel in 0..W {
                let mut others = 0.0;
                for tap in 0..4 {
                    others += if tap == missing { 0.0 } else { values[tap][channel] };
                }
                let filler = if self.has_corner { others * (1.0 / 3.0) } else { 0.0 };
                for tap in 0..4 {
                    values[tap][channel] = if tap == missing { filler } else { values[tap][channel] };
                }
            }
            left &= left - 1;
        }
    }

    /// Adds `scale` times the blend of `values`.
    #[inline(always)]
    pub fn add_blend<const W: usize>(&self, sum: &mut [f32; W], scale: f32, values: &[[f32; W]; 4]) {
        let weights = self.weights(scale);
        for tap in 0..4 {
            add_scaled(sum, weights[tap], values[tap]);
        }
    }

    /// Adjoint of [`Taps::add_blend`]: the gradients of the fractions, for a scale of 1, and of the scale.
    #[inline(always)]
    pub fn blend_backward<const W: usize>(&self, values: &[[f32; W]; 4], d_sum: [f32; W]) -> (Vec2, f32) {
        // Texels are subtracted before they are weighted, or a smooth texture's slopes would be lost to rounding.
        let mut first = 0.0;
        let mut along_upper = 0.0;
        let mut along_lower = 0.0;
        let mut down = 0.0;
        for channel in 0..W {
            first += d_sum[channel] * values[0][channel];
            along_upper += d_sum[channel] * (values[1][channel] - values[0][channel]);
            along_lower += d_sum[channel] * (values[3][channel] - values[2][channel]);
            down += d_sum[channel] * (values[2][channel] - values[0][channel]);
        }
        let Vec2 { x, y } = self.fractions;
        let twist = along_lower - along_upper;
        let d_fractions = Vec2::new(along_upper + y * twist, down + x * twist);
        (d_fractions, first + x * along_upper + y * d_fractions.y)
    }

    /// Adjoint of [`Taps::fill_missing`] and [`Taps::add_blend`]: the share of the sum's gradient that goes to each
    /// tap that is not missing.
    #[inline(always)]
    pub fn shares(&self, scale: f32) -> [f32; 4] {
        let mut shares = self.weights(scale);
        if self.has_corner {
            let mut corner = 0.0;
            for tap in 0..4 {
                corner = if self.is_missing(tap) { shares[tap] } else { corner };
            }
            add_scaled(&mut shares, 1.0 / 3.0, [corner; 4]);
        }
        shares
    }
}
