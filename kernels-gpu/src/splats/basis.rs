//! The real spherical harmonics up to degree 4, as a polynomial in `z` times a power of `x + iy`.

use glam::{Vec2, Vec3};

use crate::math::{float, legendre};

pub const MAX_DEGREE: u32 = 4;
pub const TERMS: usize = 25;
/// The harmonic of degree 0.
pub const CONSTANT: f32 = legendre::<1>(0, 0, 0)[0];

#[inline(always)]
fn evaluate(coefficients: [f32; 5], z: f32) -> f32 {
    let powers = [1.0, z, z * z, z * z * z, (z * z) * (z * z)];
    // The zeros are constants, and so cost nothing.
    (0..5).fold(
        -0.0,
        |sum, power| if coefficients[power] == 0.0 { sum } else { sum + coefficients[power] * powers[power] },
    )
}

/// Runs `$body` for each degree `$l` from 1 to `$degree` and each order `$k` up to it, both as constants.
macro_rules! for_each_harmonic {
    ($degree:expr, |$l:ident, $k:ident| $body:block) => {
        for_each_harmonic!(@ $degree, $l, $k, $body, 1 [0 1] 2 [0 1 2] 3 [0 1 2 3] 4 [0 1 2 3 4])
    };
    (@ $degree:expr, $l:ident, $k:ident, $body:block, $($each_l:literal [$($each_k:literal)*])*) => {$(
        if $degree >= $each_l {$({
            const $l: usize = $each_l;
            const $k: usize = $each_k;
            $body
        })*}
    )*};
}

/// A normalised direction.
#[derive(Clone, Copy)]
pub struct Direction {
    unit: Vec3,
    /// 0 for a direction of 0.
    inverse_length: f32,
}

impl Direction {
    #[inline(always)]
    pub fn new(vector: Vec3) -> Self {
        // Scaling first keeps the squares in range.
        let largest = vector.abs().max_element();
        let scaled = vector * float::recip(largest);
        let inverse = float::rsqrt(scaled.dot(scaled));
        if (largest < f32::MIN_POSITIVE) & !vector.is_nan() {
            Self { unit: Vec3::ZERO, inverse_length: 0.0 }
        } else {
            Self { unit: scaled * inverse, inverse_length: inverse * float::recip(largest) }
        }
    }

    #[inline(always)]
    fn powers(self) -> [Vec2; 5] {
        let first = self.unit.truncate();
        let second = first.rotate(first);
        [Vec2::X, first, second, second.rotate(first), second.rotate(second)]
    }

    /// Those past `degree` are 0.
    #[inline(always)]
    pub fn harmonics(self, degree: u32) -> [f32; TERMS] {
        let powers = self.powers();
        let mut values = [0.0; TERMS];
        values[0] = CONSTANT;
        for_each_harmonic!(degree, |L, K| {
            let polar = evaluate(const { legendre(L, K, K) }, self.unit.z);
            values[L * L + L - K] = polar * powers[K].y;
            values[L * L + L + K] = if (K == 0) & (self.inverse_length == 0.0) { 0.0 } else { polar * powers[K].x };
        });
        values
    }

    /// The gradient of the vector that was normalised.
    #[inline(always)]
    pub fn harmonics_backward(self, degree: u32, d_values: &[f32; TERMS]) -> Vec3 {
        let powers = self.powers();
        let mut d_unit = Vec3::ZERO;
        for_each_harmonic!(degree, |L, K| {
            let d = Vec2::new(d_values[L * L + L + K], if K == 0 { 0.0 } else { d_values[L * L + L - K] });
            if K != L {
                d_unit.z += evaluate(const { legendre(L, K, K + 1) }, self.unit.z) * d.dot(powers[K]);
            }
            if let Some(lower) = K.checked_sub(1) {
                let polar = K as f32 * evaluate(const { legendre(L, K, K) }, self.unit.z);
                d_unit.x += polar * d.dot(powers[lower]);
                d_unit.y += polar * d.dot(powers[lower].perp());
            }
        });
        let is_constant = (degree == 0) | (self.inverse_length == 0.0);
        if is_constant { Vec3::ZERO } else { (d_unit - self.unit * self.unit.dot(d_unit)) * self.inverse_length }
    }
}
