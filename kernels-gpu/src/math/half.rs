//! The two 16-bit storage types. The host's forms are free of branches so that they vectorise, as the `half` crate's
//! scalar ones do not.

use crate::gpu::per_target;
#[cfg(target_os = "cuda")]
use crate::gpu::ptx_value;

/// The bits of the nearest bf16, the even one on a tie.
#[inline(always)]
pub fn to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    // Rounding a NaN's payload could carry it to infinity or zero.
    if x.is_nan() { 0x7fc0 } else { (bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16 }
}

/// The difference between the exponent biases of f32 and f16, in place.
#[cfg(not(target_os = "cuda"))]
const REBIAS: u32 = (127 - 15) << 23;
/// The least normal f16.
#[cfg(not(target_os = "cuda"))]
const MIN_NORMAL: f32 = 1.0 / 16_384.0;

/// The bits of the nearest f16, the even one on a tie. It is infinite from 65 520 on.
#[inline(always)]
pub fn to_f16(x: f32) -> u16 {
    per_target!(
        ptx: {
            let word: u32 = ptx_value!("{{ .reg .b16 h; cvt.rn.f16.f32 h, {1}; cvt.u32.u16 {0}, h; }}", reg32, x);
            word as u16
        },
        host: {
            let size = x.abs();
            let bits = size.to_bits();
            let normal = bits.wrapping_sub(REBIAS).wrapping_add(0xfff + (bits >> 13 & 1)) >> 13;
            // Beside a half, an f32 has the spacing of the subnormal f16s, so the sum does the rounding.
            let subnormal = (size + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
            let number = if size < MIN_NORMAL { subnormal } else { normal.min(0x7c00) };
            (x.to_bits() >> 16 & 0x8000 | if x.is_nan() { 0x7e00 } else { number }) as u16
        },
    )
}

/// The value of the f16 in the low half of `word`, whose high half is 0.
#[inline(always)]
pub fn from_f16(word: u32) -> f32 {
    per_target!(
        ptx: ptx_value!("{{ .reg .b16 h; cvt.u16.u32 h, {1}; cvt.f32.f16 {0}, h; }}", reg32, word),
        host: {
            let size = word & 0x7fff;
            let normal = (size << 13) + if size >= 0x7c00 { 2 * REBIAS } else { REBIAS };
            let subnormal = (size as i32 as f32 * (MIN_NORMAL / 1024.0)).to_bits();
            f32::from_bits((word & 0x8000) << 16 | if size < 0x400 { subnormal } else { normal })
        },
    )
}

/// The greatest f16.
pub const MAX_F16: f32 = 65_504.0;

/// Two f16 in a word, `low` first, each held to the finite range. NaN stays NaN: before sm_90, where `min` and `max`
/// would drop it, a product with 0 brings it back, and makes one of an infinity too.
#[inline(always)]
pub fn pack_f16(low: f32, high: f32) -> u32 {
    per_target!(
        ptx: ptx_value!(
            "/*sm_90: cvt.rn.satfinite.f16x2.f32 {0}, {2}, {1}; //*/ {{.reg .f32 a,b; .reg .b16 l,h; \
             max.f32 a,{1},-65504.; max.f32 b,{2},-65504.; min.f32 a,a,65504.; min.f32 b,b,65504.; \
             fma.rn.f32 a,{1},0.,a; fma.rn.f32 b,{2},0.,b; \
             cvt.rn.f16.f32 l,a; cvt.rn.f16.f32 h,b; mov.b32 {0},{{l,h}};}}",
            reg32, low, high
        ),
        host: {
            let bits = |x: f32| u32::from(to_f16(x.clamp(-MAX_F16, MAX_F16)));
            bits(low) | bits(high) << 16
        },
    )
}

/// [`pack_f16`] of the positive parts.
#[inline(always)]
pub fn pack_positive_f16(low: f32, high: f32) -> u32 {
    per_target!(
        ptx: ptx_value!(
            "/*sm_90: cvt.rn.relu.satfinite.f16x2.f32 {0}, {2}, {1}; //*/ {{.reg .f32 a,b; .reg .b16 l,h; \
             max.f32 a,{1},0.; max.f32 b,{2},0.; min.f32 a,a,65504.; min.f32 b,b,65504.; \
             fma.rn.f32 a,{1},0.,a; fma.rn.f32 b,{2},0.,b; \
             cvt.rn.f16.f32 l,a; cvt.rn.f16.f32 h,b; mov.b32 {0},{{l,h}};}}",
            reg32, low, high
        ),
        host: pack_f16(super::float::positive_part(low), super::float::positive_part(high)),
    )
}

/// [`to_bf16`] of two values in a word, `low` first. Which NaN they give is left open.
#[inline(always)]
pub fn pack_bf16(low: f32, high: f32) -> u32 {
    let by_integers = u32::from(to_bf16(low)) | u32::from(to_bf16(high)) << 16;
    per_target!(
        ptx: ptx_value!("/*sm_90: cvt.rn.bf16x2.f32 {0}, {2}, {1}; //*/ mov.b32 {0}, {3};", reg32, low, high, by_integers),
        host: by_integers,
    )
}

/// The two f16 of a word, the low one first.
#[inline(always)]
pub fn unpack_f16(word: u32) -> [f32; 2] {
    [from_f16(word & 0xffff), from_f16(word >> 16)]
}

/// The products of two pairs of f16.
#[inline(always)]
pub fn multiply_f16(a: u32, b: u32) -> u32 {
    per_target!(
        ptx: ptx_value!("mul.rn.f16x2 {}, {}, {};", reg32, a, b),
        host: {
            let (a, b) = (unpack_f16(a), unpack_f16(b));
            u32::from(to_f16(a[0] * b[0])) | u32::from(to_f16(a[1] * b[1])) << 16
        },
    )
}

#[cfg(test)]
mod tests {
    use ::half::{bf16, f16};

    use super::*;

    #[test]
    fn rounding_matches_the_half_crate() {
        let ties = (0..1 << 20).map(|high: u32| high << 12);
        for x in (0..=u32::MAX).step_by(40_009).chain(ties).map(f32::from_bits) {
            let brain = bf16::from_bits(to_bf16(x));
            let ieee = f16::from_bits(to_f16(x));
            if x.is_nan() {
                assert!(brain.is_nan() && ieee.is_nan());
            } else {
                assert_eq!(brain.to_bits(), bf16::from_f32(x).to_bits(), "{x:e}");
                assert_eq!(ieee.to_bits(), f16::from_f32(x).to_bits(), "{x:e}");
            }
        }
    }

    #[test]
    fn every_f16_widens_exactly() {
        for bits in 0..=u16::MAX {
            let got = from_f16(bits.into());
            let want = f16::from_bits(bits).to_f32();
            assert!(got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan()), "{bits:#x}");
        }
    }
}
