//! The cell of one level that holds a point: its corners' rows and weights. Bit `a` of a corner is its side on axis `a`.

use core::ops::Mul;

use crate::gpu::per_target;
use crate::math::float;

const PRIMES: [u32; 2] = [2_654_435_761, 805_459_861];
const LARGEST_COORDINATE: f32 = 2_147_483_648.0;

#[derive(Clone, Copy, Default)]
pub struct Level {
    pub scale: f32,
    pub first_row: u32,
    /// At least 1, and a power of two if hashed.
    pub rows: u32,
    /// Nodes along an axis, or 0 if the level is hashed.
    pub resolution: u32,
}

impl Level {
    /// A corner's row within the level, but that a dense level's may still need [`Level::wrapped`].
    #[inline(always)]
    pub fn row(&self, nodes: [u32; 3], corner: u32) -> u32 {
        let is_hashed = self.resolution == 0;
        let steps = if is_hashed { PRIMES } else { [self.resolution, self.resolution.wrapping_mul(self.resolution)] };
        let node = |axis: usize| nodes[axis].wrapping_add(corner >> axis & 1);
        let (a, b, c) = (node(0), node(1).wrapping_mul(steps[0]), node(2).wrapping_mul(steps[1]));
        if is_hashed { (a ^ b ^ c) & self.rows.wrapping_sub(1) } else { a.wrapping_add(b).wrapping_add(c) }
    }

    /// A division, which only points at the rim or outside need.
    #[inline(always)]
    pub fn wrapped(&self, row: u32) -> u32 {
        row % self.rows.max(1)
    }
}

/// Where a point lies along one axis.
#[derive(Clone, Copy, Default)]
pub struct Axis {
    pub node: u32,
    /// The upper node's weight, and its first and second derivative by the coordinate.
    pub weight: f32,
    pub slope: f32,
    pub bend: f32,
    /// The direction's component.
    pub heading: f32,
}

impl Axis {
    /// Also gives whether the coordinate is in range. If not, the axis is harmless, and the level counts as 0.
    #[inline(always)]
    pub fn locate(scale: f32, is_smooth: bool, x: f32, heading: f32) -> (Self, bool) {
        let u = float::mul_add(scale, x, 0.5);
        let is_valid = u.abs() < LARGEST_COORDINATE;
        let u = if is_valid { u } else { 0.0 };
        // SAFETY: it is in range. A checked conversion would not vectorise.
        let node: i32 = per_target!(ptx: float::floor_to_i32(u), host: unsafe { u.floor().to_int_unchecked() });
        let f = u - node as f32;
        let weight = if is_smooth { f * f * (3.0 - 2.0 * f) } else { f };
        let slope = if is_smooth { 6.0 * scale * f * (1.0 - f) } else { scale };
        let bend = if is_smooth { scale * scale * (6.0 - 12.0 * f) } else { 0.0 };
        (Self { node: node as u32, weight, slope, bend, heading }, is_valid)
    }

    #[inline(always)]
    fn factor(&self, is_upper: bool) -> Dual {
        let sign = if is_upper { 1.0 } else { -1.0 };
        Dual(if is_upper { self.weight } else { 1.0 - self.weight }, sign * self.slope * self.heading)
    }

    #[inline(always)]
    fn factor_slope(&self, is_upper: bool) -> Dual {
        let sign = if is_upper { 1.0 } else { -1.0 };
        Dual(sign * self.slope, sign * self.bend * self.heading)
    }
}

/// A value, and its derivative along the point's direction.
#[derive(Clone, Copy)]
struct Dual(f32, f32);

impl Mul for Dual {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0, self.0 * other.1 + self.1 * other.0)
    }
}

/// In a plane the third axis is the default one, and the corners from 4 on are left out.
#[derive(Clone, Copy)]
pub struct Cell {
    pub axes: [Axis; 3],
    pub is_directed: bool,
}

impl Cell {
    #[inline(always)]
    pub fn nodes(&self) -> [u32; 3] {
        [self.axes[0].node, self.axes[1].node, self.axes[2].node]
    }

    #[inline(always)]
    fn part(&self, product: Dual) -> f32 {
        if self.is_directed { product.1 } else { product.0 }
    }

    #[inline(always)]
    fn factors(&self, corner: u32) -> [Dual; 3] {
        let factor = |axis: usize| self.axes[axis].factor(corner >> axis & 1 == 1);
        [factor(0), factor(1), factor(2)]
    }

    #[inline(always)]
    pub fn weight(&self, corner: u32) -> f32 {
        let [x, y, z] = self.factors(corner);
        self.part(x * y * z)
    }

    /// The gradient of [`Cell::weight`] by the point.
    #[inline(always)]
    pub fn weight_gradient(&self, corner: u32) -> [f32; 3] {
        let [x, y, z] = self.factors(corner);
        let slope = |axis: usize| self.axes[axis].factor_slope(corner >> axis & 1 == 1);
        [self.part(slope(0) * y * z), self.part(x * slope(1) * z), self.part(x * y * slope(2))]
    }
}
