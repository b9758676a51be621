//! Elementary functions over all floats, without branches. [`ln`] and [`sine_series`] give the same bits on both devices.

use core::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, PI};

use crate::math::float::{self, ROUNDER, mul_add, mul_rounded};

/// What `PI` lacks of π, in two terms.
const PI_REST: [f32; 2] = [-8.742_278e-8, -3.430_249e-15];

/// −1, 0 or 1. NaN stays NaN.
#[inline(always)]
pub fn sign(x: f32) -> f32 {
    if x.abs() > 0.0 { 1.0f32.copysign(x) } else { x }
}

/// The natural logarithm, which keeps its relative accuracy near 1.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    let is_denormal = x < f32::MIN_POSITIVE;
    let bits = mul_rounded(x, if is_denormal { 16_777_216.0 } else { 1.0 }).to_bits();
    // x = 2^exponent m with m in [√½, √2), and ln m = 2 atanh((m - 1)/(m + 1)).
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let m = f32::from_bits(bits.wrapping_sub((exponent << 23) as u32));
    let s = (m - 1.0) / (m + 1.0);
    let series = float::polynomial(mul_rounded(s, s), [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let doublings = (exponent - if is_denormal { 24 } else { 0 }) as f32;
    let finite = mul_add(s, series, mul_rounded(doublings, LN_2));
    let special = if x == 0.0 { f32::NEG_INFINITY } else { x };
    let special = if x < 0.0 { f32::NAN } else { special };
    if (x > 0.0) & (x < f32::INFINITY) { finite } else { special }
}

/// `xʸ`. A negative `x` needs a whole `y`.
#[inline(always)]
pub fn pow(x: f32, y: f32) -> f32 {
    let magnitude = float::exp(y * ln(x.abs()));
    let is_whole = |value: f32| float::floor(value) == value;
    let of_negative = if is_whole(0.5 * y) { magnitude } else { -magnitude };
    let of_negative = if is_whole(y) { of_negative } else { f32::NAN };
    let power = if x < 0.0 { of_negative } else { magnitude };
    if (y == 0.0) | (x == 1.0) { 1.0 } else { power }
}

/// `sin x` for `|x| <= 2.5`.
#[inline(always)]
pub fn sine_series(x: f32) -> f32 {
    let terms = [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0, 1.0 / 6_227_020_800.0];
    let square = mul_rounded(x, x);
    mul_add(mul_rounded(x, square), float::polynomial(square, terms), x)
}

/// `sin(x + π half_turns)`. Past `|x|` of a million it loses accuracy, but stays within ±1.
#[inline(always)]
pub fn shifted_sine(x: f32, half_turns: f32) -> f32 {
    let rounded = mul_add(x, FRAC_1_PI, half_turns) + ROUNDER;
    let back = half_turns - (rounded - ROUNDER);
    let angle = mul_add(back, PI_REST[1], mul_add(back, PI_REST[0], mul_add(back, PI, x)));
    let sine = float::clamp(sine_series(float::clamp(angle, -2.5, 2.5)), -1.0, 1.0);
    // An odd number of half turns flips the sign.
    f32::from_bits(sine.to_bits() ^ rounded.to_bits() << 31)
}

/// `tanh x` and its derivative.
#[inline(always)]
pub fn tanh(x: f32) -> (f32, f32) {
    let decay = float::exp(-2.0 * x.abs());
    let inverse = float::recip(1.0 + decay);
    // `1 - decay` cancels near 0.
    let series = x * float::polynomial(x * x, [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0]);
    let value = if x.abs() < 0.25 { series } else { ((1.0 - decay) * inverse).copysign(x) };
    (value, 4.0 * decay * inverse * inverse)
}
