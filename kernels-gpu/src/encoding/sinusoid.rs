//! `sin(2ˡ π x)` and `cos(2ˡ π x)` within 1e-6 at every degree, and their adjoint.
//!
//! Mildenhall et al., "NeRF", ECCV 2020, eq. 4. Scaling by a power of two and dropping whole turns are both exact,
//! so the angle is reduced before π enters.

use core::f32::consts::PI;

use crate::gpu::per_target;
use crate::math::float::{self, ROUNDER, mul_add};

pub const MAX_DEGREES: u32 = 16;

/// Each `x` less the nearest even number: in `[-1, 1]`, and NaN unless `x` is finite.
#[inline(always)]
fn phases<const N: usize>(mut x: [f32; N]) -> [f32; N] {
    for x in &mut x {
        *x = mul_add(float::round_ties_even(0.5 * *x), -2.0, *x);
    }
    x
}

#[inline(always)]
fn frequency(degree: u32) -> f32 {
    f32::from_bits((127 + degree) << 23)
}

/// The sine and cosine of `2^degree π phase`.
#[inline(always)]
fn sin_cos(phase: f32, degree: u32) -> [f32; 2] {
    per_target!(
        ptx: {
            let scale = 0.5 * frequency(degree);
            let whole_turns = mul_add(phase, scale, ROUNDER) - ROUNDER;
            let angle = 2.0 * PI * mul_add(phase, scale, -whole_turns);
            [
                crate::gpu::ptx_value!("sin.approx.ftz.f32 {}, {};", reg32, angle),
                crate::gpu::ptx_value!("cos.approx.ftz.f32 {}, {};", reg32, angle),
            ]
        },
        host: {
            let half_turns = phase * frequency(degree);
            let rounded = half_turns + ROUNDER;
            let angle = PI * (half_turns - (rounded - ROUNDER));
            let square = angle * angle;
            let sin = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0];
            let cos = [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0, 1.0 / 479_001_600.0];
            // An odd number of half turns flips both signs.
            let flip = |value: f32| f32::from_bits(value.to_bits() ^ rounded.to_bits() << 31);
            [flip(angle * float::polynomial(square, sin)), flip(float::polynomial(square, cos))]
        },
    )
}

/// Adjoint of [`sin_cos`].
#[inline(always)]
fn sin_cos_backward(phase: f32, degree: u32, d_sin: f32, d_cos: f32) -> f32 {
    let [sin, cos] = sin_cos(phase, degree);
    PI * frequency(degree) * (cos * d_sin - sin * d_cos)
}

/// The features of one element: a sine and a cosine for each degree, then perhaps the element itself.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bands {
    pub degrees: u32,
    pub include_input: bool,
}

impl Bands {
    #[inline(always)]
    pub fn blocks(self) -> u32 {
        2 * self.degrees + self.include_input as u32
    }

    /// Hands each block of features of `N` elements to `store`.
    #[inline(always)]
    pub(super) fn encode<const N: usize>(self, x: [f32; N], store: impl Fn(u32, [f32; N])) {
        let phases = phases(x);
        for degree in 0..self.degrees {
            let (mut sines, mut cosines) = ([0.0; N], [0.0; N]);
            for lane in 0..N {
                [sines[lane], cosines[lane]] = sin_cos(phases[lane], degree);
            }
            store(2 * degree, sines);
            store(2 * degree + 1, cosines);
        }
        if self.include_input {
            store(2 * self.degrees, x);
        }
    }

    /// Adjoint of [`Bands::encode`]. It asks `load` for the upstream gradients of `STEPS` degrees at a time.
    #[inline(always)]
    pub(super) fn encode_backward<const N: usize, const STEPS: usize>(
        self,
        x: [f32; N],
        load: impl Fn(u32) -> [f32; N],
    ) -> [f32; N] {
        let mut d_x = if self.include_input { load(2 * self.degrees) } else { [0.0; N] };
        let phases = phases(x);
        let mut first = 0;
        let mut upstream = [[[0.0; N]; 2]; STEPS];
        while first < self.degrees {
            for step in 0..STEPS {
                let clamped = (first + step as u32).min(self.degrees - 1);
                upstream[step] = [load(2 * clamped), load(2 * clamped + 1)];
            }
            for step in 0..STEPS {
                let degree = first + step as u32;
                let [d_sin, d_cos] = &upstream[step];
                for lane in 0..N {
                    let term = sin_cos_backward(phases[lane], degree, d_sin[lane], d_cos[lane]);
                    d_x[lane] += if degree < self.degrees { term } else { 0.0 };
                }
            }
            first += STEPS as u32;
        }
        d_x
    }
}
