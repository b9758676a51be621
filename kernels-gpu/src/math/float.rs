//! Scalar functions: one hardware instruction on the GPU, and branch-free forms that vectorise on the CPU.
//!
//! The GPU fuses `a * b + c` and the CPU does not. Where rounding decides something discrete, use [`mul_rounded`],
//! [`mul_add`], [`sqrt_rounded`] and `/`, which give the same bits on both.

use core::f32::consts::{LN_2, LOG2_E};

use crate::gpu::per_target;
#[cfg(target_os = "cuda")]
use crate::gpu::ptx_value;

/// Adding this to a number within ±2²² leaves the nearest integer in the low bits of the sum.
pub const ROUNDER: f32 = 12_582_912.0;

/// `1 / x` within an ulp. On the GPU, denormal arguments and results are 0.
#[inline(always)]
pub fn recip(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("rcp.approx.ftz.f32 {}, {};", reg32, x), host: 1.0 / x)
}

/// `√x` within 2 ulps. On the GPU, a denormal argument is 0.
#[inline(always)]
pub fn sqrt(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("sqrt.approx.ftz.f32 {}, {};", reg32, x), host: x.sqrt())
}

/// `1 / √x` within 2 ulps. On the GPU, a denormal argument is 0.
#[inline(always)]
pub fn rsqrt(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("rsqrt.approx.ftz.f32 {}, {};", reg32, x), host: 1.0 / x.sqrt())
}

/// The correctly rounded `√x`.
#[inline(always)]
pub fn sqrt_rounded(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("sqrt.rn.f32 {}, {};", reg32, x), host: x.sqrt())
}

/// `a / b`, rounded to nearest, for `|b|` from 1e-30 to 1e30 and an `a` and a result that are 0 or above 1e-30 in size.
/// Without the branch that `/` has for other values, divisions overlap, and those by one `b` share its reciprocal.
#[inline(always)]
pub fn divide(a: f32, b: f32) -> f32 {
    per_target!(
        ptx: {
            let rough = recip(b);
            let inverse = mul_add(rough, mul_add(-b, rough, 1.0), rough);
            let first = mul_rounded(a, inverse);
            if first.is_finite() & (first != 0.0) { mul_add(mul_add(-b, first, a), inverse, first) } else { first }
        },
        host: a / b,
    )
}

/// `⌊x⌋ + ROUNDER`, whose low bits are `⌊x⌋` if that is within ±2²².
#[inline(always)]
pub fn floor_plus_rounder(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("add.rm.f32 {}, {}, 12582912.0;", reg32, x), host: x.floor() + ROUNDER)
}

/// A product that is never fused into a sum.
#[inline(always)]
pub fn mul_rounded(a: f32, b: f32) -> f32 {
    per_target!(ptx: ptx_value!("mul.rn.f32 {}, {}, {};", reg32, a, b), host: a * b)
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn mul_add(a: f32, b: f32, c: f32) -> f32 {
    per_target!(ptx: ptx_value!("fma.rn.f32 {}, {}, {}, {};", reg32, a, b, c), host: a.mul_add(b, c))
}

/// [`mul_add`] in double precision.
#[inline(always)]
pub fn mul_add_f64(a: f64, b: f64, c: f64) -> f64 {
    per_target!(
        ptx: {
            let sum;
            // SAFETY: the instruction only reads its operands and writes its result.
            unsafe {
                core::arch::asm!("fma.rn.f64 {}, {}, {}, {};", out(reg64) sum, in(reg64) a, in(reg64) b, in(reg64) c,
                    options(pure, nomem, nostack));
            }
            sum
        },
        host: a.mul_add(b, c),
    )
}

#[inline(always)]
pub fn floor(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("cvt.rmi.f32.f32 {}, {};", reg32, x), host: x.floor())
}

/// `floor(x) as i32`, without the checks that the GPU's conversion makes by itself.
#[inline(always)]
pub fn floor_to_i32(x: f32) -> i32 {
    per_target!(ptx: ptx_value!("cvt.rmi.s32.f32 {}, {};", reg32, x), host: x.floor() as i32)
}

#[inline(always)]
pub fn ceil(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("cvt.rpi.f32.f32 {}, {};", reg32, x), host: x.ceil())
}

/// The nearest whole number, the even one on a tie.
#[inline(always)]
pub fn round_ties_even(x: f32) -> f32 {
    per_target!(ptx: ptx_value!("cvt.rni.f32.f32 {}, {};", reg32, x), host: x.round_ties_even())
}

/// `x` clamped to `[low, high]`. NaN stays NaN, so that a diverged fit shows.
#[inline(always)]
pub fn clamp(x: f32, low: f32, high: f32) -> f32 {
    let raised = if x < low { low } else { x };
    if raised > high { high } else { raised }
}

/// Adjoint of [`clamp`]: the gradient passes strictly inside the range only.
#[inline(always)]
pub fn clamp_backward(x: f32, low: f32, high: f32, d_out: f32) -> f32 {
    if (x > low) & (x < high) { d_out } else { 0.0 }
}

/// `max(x, 0)`, keeping NaN.
#[inline(always)]
pub fn positive_part(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

/// `Σ coefficients[i] xⁱ`.
#[inline(always)]
pub fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for step in 1..N {
        sum = mul_add(sum, x, coefficients[N - 1 - step]);
    }
    sum
}

/// `2ˣ` within 2 ulps. Results below the normal range are 0.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    per_target!(
        ptx: ptx_value!("ex2.approx.ftz.f32 {}, {};", reg32, x),
        host: {
            let clamped = clamp(x, -126.0, 129.0);
            let rounded = clamped + ROUNDER;
            let y = (clamped - (rounded - ROUNDER)) * LN_2;
            let series = polynomial(y, [1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]);
            // 2^128 is not a float, so the upper half of the range is scaled in two steps.
            let (bias, doubled) = if clamped > 0.0 { (126, series + series) } else { (127, series) };
            if x < -126.0 { 0.0 } else { doubled * f32::from_bits(rounded.to_bits().wrapping_add(bias) << 23) }
        },
    )
}

/// `log₂ x` for a normal `x > 0`, within 2⁻²² absolute near 1 and 2 ulps elsewhere. Infinity and NaN pass through.
#[inline(always)]
pub fn log2(x: f32) -> f32 {
    per_target!(
        ptx: ptx_value!("lg2.approx.ftz.f32 {}, {};", reg32, x),
        host: {
            // x = 2^exponent m with m in [√½, √2), and ln m = 2 atanh((m - 1)/(m + 1)).
            let exponent = x.to_bits().wrapping_sub(core::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
            let m = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
            let s = (m - 1.0) / (m + 1.0);
            let series = polynomial(s * s, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0]);
            if x < f32::INFINITY { mul_add(2.0 * LOG2_E * s, series, exponent as f32) } else { x }
        },
    )
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    exp2(x * LOG2_E)
}

/// `ln(1 + x)` for `x >= 0`, keeping its relative accuracy near 0.
#[inline(always)]
pub fn ln_1p(x: f32) -> f32 {
    let series = x * polynomial(-x, [1.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 5.0, 1.0 / 6.0, 1.0 / 7.0]);
    let direct = log2(1.0 + x) * LN_2;
    if x < 0.125 { series } else { direct }
}

/// `1 / (1 + e⁻ˣ)`.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    recip(1.0 + exp(-x))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worst_error(from: f32, to: f32, ours: fn(f32) -> f32, exact: fn(f64) -> f64) -> f64 {
        let error = |x: f32| (f64::from(ours(x)) / exact(x.into()) - 1.0).abs();
        (0..20_011).map(|step| error(from + (to - from) * step as f32 / 20_011.0)).fold(0.0, f64::max)
    }

    #[test]
    fn series_keep_their_relative_accuracy() {
        assert!(worst_error(-125.9, 127.99, exp2, f64::exp2) < 2.4e-7);
        assert!(worst_error(1e-3, 3.0, log2, f64::log2) < 3e-7);
        assert!(worst_error(3.0, 3e38, log2, f64::log2) < 2e-7);
        assert!(worst_error(1e-20, 0.5, ln_1p, f64::ln_1p) < 7e-7);
    }

    #[test]
    fn ends_of_the_range_saturate_and_nan_passes() {
        assert_eq!([exp2(-200.0), exp2(128.0), exp2(f32::INFINITY)], [0.0, f32::INFINITY, f32::INFINITY]);
        assert_eq!([sigmoid(-1e30), sigmoid(1e30)], [0.0, 1.0]);
        assert!(exp2(f32::NAN).is_nan() && log2(f32::NAN).is_nan() && clamp(f32::NAN, 0.0, 1.0).is_nan());
    }
}
