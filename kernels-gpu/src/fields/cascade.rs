//! Nested grids around the origin: level `k` cuts `[-2ᵏ, 2ᵏ]³` into `side³` cells.
//!
//! Müller et al., "Instant Neural Graphics Primitives with a Multiresolution Hash Encoding", SIGGRAPH 2022, appendix E.

use glam::Vec3;

use crate::math::{Divisor, float};

/// `⌊log₂ x⌋` of a normal `x > 0`.
#[inline(always)]
pub(super) fn exponent(x: f32) -> i32 {
    (x.to_bits() >> 23 & 0xff) as i32 - 127
}

/// For an exponent within ±126.
#[inline(always)]
pub(super) fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// `⌊x⌋` clamped to `0..=most`, and 0 for NaN. `most` is a whole number below 2²².
#[inline(always)]
pub(super) fn floor_up_to(x: f32, most: f32) -> i32 {
    let raised = if x > 0.0 { x } else { 0.0 };
    // A cast would saturate, which does not vectorise.
    (float::floor(if raised < most { raised } else { most }) + float::ROUNDER).to_bits() as i32 & 0x3f_ffff
}

/// There is one cell at least, and fewer than 2³¹.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Cascade {
    pub levels: u32,
    pub side: Divisor,
}

/// A cube of the cascade.
pub struct Cell {
    pub level: u32,
    /// The lowest corner.
    pub corner: Vec3,
    pub width: f32,
}

impl Cascade {
    /// The cell that holds a point, in the finest level that does. It is in range for any point, and the same on both
    /// devices.
    #[inline(always)]
    pub(super) fn index_of(&self, point: Vec3) -> u32 {
        let side = self.side.get() as i32;
        let half = 0.5 * side as f32;
        let outermost = exponent(point.x).max(exponent(point.y)).max(exponent(point.z));
        let level = (outermost + 1).max(0).min(self.levels as i32 - 1);
        let scale = half * power_of_two(-level);
        let place = |coordinate| floor_up_to(float::mul_add(coordinate, scale, half), (side - 1) as f32);
        (((level * side + place(point.x)) * side + place(point.y)) * side + place(point.z)) as u32
    }

    #[inline(always)]
    pub fn cell(&self, index: u32) -> Cell {
        let (rest, z) = self.side.div_rem32(index);
        let (rest, y) = self.side.div_rem32(rest);
        let (level, x) = self.side.div_rem32(rest);
        let reach = power_of_two(level as i32);
        let width = 2.0 * reach / self.side.get() as i32 as f32;
        let place = |cell: u32| float::mul_add(cell as i32 as f32, width, -reach);
        Cell { level, corner: Vec3::new(place(x), place(y), place(z)), width }
    }
}
