//! Which pixels a disc covers, and in what order. The rounding is spelt out, so that both devices decide alike.

use crate::math::float::{self, mul_add, mul_rounded};

/// Bounds the rounding of a position in pixels and of the coverage test, relative to the numbers that enter them.
const ROUNDING: f32 = 1e-6;

/// +x points left and +y up, and the shorter side spans `[-1, 1]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Screen {
    pub height: u32,
    pub width: u32,
}

/// The first and the last pixel along one axis.
pub type Span = [u32; 2];

impl Screen {
    /// The coordinate of a pixel's centre along an axis of `size` pixels.
    #[inline(always)]
    pub(super) fn centre(self, pixel: u32, size: u32) -> f32 {
        (size as i32 - 1 - 2 * pixel as i32) as f32 / self.height.min(self.width) as f32
    }

    /// Holds every pixel along an axis of `size` that the disc can cover.
    #[inline(always)]
    fn span(self, coordinate: f32, radius: f32, size: u32) -> Option<Span> {
        let scale = 0.5 * self.height.min(self.width) as f32;
        let last = (size - 1) as f32;
        let (offset, extent) = (coordinate * scale, radius * scale);
        let middle = 0.5 * last - offset;
        let reach = extent + ROUNDING * (offset.abs() + extent + last + 1.0);
        // After an overflow these are NaN, which `max` and `min` replace by the whole axis.
        let low = float::ceil(middle - reach).max(0.0);
        let high = float::floor(middle + reach).min(last);
        (low <= high).then_some([low as u32, high as u32])
    }

    /// The rows and the columns that a disc can cover.
    #[inline(always)]
    pub(super) fn bounds(self, disc: &Disc) -> Option<(Span, Span)> {
        self.span(disc.y, disc.radius, self.height).zip(self.span(disc.x, disc.radius, self.width))
    }
}

#[derive(Clone, Copy)]
pub struct Disc {
    pub x: f32,
    pub y: f32,
    pub z: f32,
    pub radius: f32,
}

impl Disc {
    #[inline(always)]
    pub fn from_array([x, y, z, radius]: [f32; 4]) -> Self {
        Self { x, y, z, radius }
    }

    #[inline(always)]
    pub fn is_drawn(&self, [near, far]: [f32; 2]) -> bool {
        let finite = self.x.is_finite() & self.y.is_finite() & self.radius.is_finite();
        finite & (self.radius > 0.0) & (self.z >= near) & (self.z <= far)
    }

    #[inline(always)]
    pub fn radius_squared(&self) -> f32 {
        mul_rounded(self.radius, self.radius)
    }

    #[inline(always)]
    pub fn covers(&self, centre: [f32; 2]) -> bool {
        squared_distance([self.x, self.y], centre) < self.radius_squared()
    }
}

#[inline(always)]
pub fn squared_distance([x, y]: [f32; 2], centre: [f32; 2]) -> f32 {
    let (dx, dy) = (x - centre[0], y - centre[1]);
    mul_add(dx, dx, mul_rounded(dy, dy))
}

/// Adjoint of [`squared_distance`], for the point.
#[inline(always)]
pub fn squared_distance_backward([x, y]: [f32; 2], centre: [f32; 2], d_dist: f32) -> [f32; 2] {
    [2.0 * (x - centre[0]) * d_dist, 2.0 * (y - centre[1]) * d_dist]
}

/// Orders drawn points by depth and then by row, and holds both. The sign of a zero depth is kept in the lowest bit.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Key(u64);

impl Key {
    /// Behind every point. It decodes as row -1.
    pub const NONE: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn new(z: f32, row: u32) -> Self {
        Self::from_words(z.abs().to_bits(), row << 1 | z.to_bits() >> 31)
    }

    #[inline(always)]
    pub fn from_words(high: u32, low: u32) -> Self {
        Self(u64::from(high) << 32 | u64::from(low))
    }

    /// The high word alone orders by depth.
    #[inline(always)]
    pub fn words(self) -> [u32; 2] {
        [(self.0 >> 32) as u32, self.0 as u32]
    }

    #[inline(always)]
    pub fn row(self) -> i32 {
        if self.words()[0] == u32::MAX { -1 } else { (self.words()[1] >> 1) as i32 }
    }

    #[inline(always)]
    pub fn z(self) -> f32 {
        f32::from_bits(self.words()[0] | self.words()[1] << 31)
    }
}

/// The `N` nearest points seen so far, nearest first, among those behind all that earlier rounds found.
#[derive(Clone, Copy)]
pub struct Nearest<const N: usize> {
    pub keys: [Key; N],
    from: Key,
}

impl<const N: usize> Nearest<N> {
    pub const START: Self = Self { keys: [Key::NONE; N], from: Key(0) };

    #[inline(always)]
    pub fn farthest(&self) -> Key {
        self.keys[N - 1]
    }

    /// Whether a later round may find more.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.farthest() != Key::NONE
    }

    #[inline(always)]
    pub fn next_round(&mut self) {
        *self = Self { from: Key(self.farthest().0.saturating_add(1)), ..Self::START };
    }

    #[inline(always)]
    pub fn offer(&mut self, key: Key) {
        if (key >= self.from) & (key < self.farthest()) {
            for slot in (0..N).rev() {
                let own = if key < self.keys[slot] { key } else { self.keys[slot] };
                self.keys[slot] = if slot > 0 && key < self.keys[slot - 1] { self.keys[slot - 1] } else { own };
            }
        }
    }
}
