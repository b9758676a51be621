//! Two-dimensional textures.

use glam::{Vec2, Vec3};

use super::mips::Extents;
use super::taps::{Boundary, Differential, Projection, Taps, cell};
use crate::math::float;

#[derive(Clone, Copy)]
pub struct Planar {
    /// Within `[0, 1]` if wrapped, else within `[-1, 2]`, past which nothing changes.
    uv: Vec2,
    boundary: Boundary,
    is_finite: bool,
}

impl Planar {
    /// The columns or rows `first` and `first + 1`, brought into range.
    #[inline(always)]
    fn pair(&self, first: i32, extent: u32) -> [u32; 2] {
        let last = extent as i32 - 1;
        let second = first + 1;
        let (before, after) = if self.boundary == Boundary::Wrap { (last, 0) } else { (0, last) };
        [
            if first < 0 { before } else { first.min(last) } as u32,
            if second > last { after } else { second.max(0) } as u32,
        ]
    }
}

impl Projection for Planar {
    const IS_CUBE: bool = false;

    #[inline(always)]
    fn of(at: Vec3, boundary: Boundary) -> Self {
        let reduce = |x: f32| if boundary == Boundary::Wrap { x - float::floor(x) } else { float::clamp(x, -1.0, 2.0) };
        Self { uv: Vec2::new(reduce(at.x), reduce(at.y)), boundary, is_finite: at.x.is_finite() & at.y.is_finite() }
    }

    #[inline(always)]
    fn is_valid(&self) -> bool {
        self.is_finite
    }

    #[inline(always)]
    fn step(&self, step: Vec3) -> Vec2 {
        step.truncate()
    }

    #[inline(always)]
    fn backward(&self, _: [Vec3; 2], d_uv: Differential<Vec2>) -> Differential<Vec3> {
        Differential { at: d_uv.at.extend(0.0), steps: [d_uv.steps[0].extend(0.0), d_uv.steps[1].extend(0.0)] }
    }

    #[inline(always)]
    fn taps(&self, Extents { width, height }: Extents, is_nearest: bool) -> Taps {
        let (x, along) = cell(self.uv.x, width, is_nearest);
        let (y, down) = cell(self.uv.y, height, is_nearest);
        let fractions = Vec2::new(along, down);
        if !is_nearest & ((x as u32) < width - 1) & ((y as u32) < height - 1) {
            return Taps::square(y as u32 * width + x as u32, width, fractions);
        }
        let [left, right] = self.pair(x, width);
        let [upper, lower] = self.pair(y, height);
        let mut missing = if is_nearest { Taps::ALL_BUT_FIRST } else { 0 };
        if self.boundary == Boundary::Zero {
            let outside = |index: i32, extent: u32, taps: u32| if index as u32 >= extent { taps } else { 0 };
            missing |= outside(x, width, 0b0101) | outside(x + 1, width, 0b1010);
            missing |= outside(y, height, 0b0011) | outside(y + 1, height, 0b1100);
        }
        Taps {
            texels: [upper * width + left, upper * width + right, lower * width + left, lower * width + right],
            fractions,
            missing,
            has_corner: false,
        }
    }
}
