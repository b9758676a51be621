//! Random numbers as pure functions of a seed and an index, with the same bits on both devices.
//!
//! The bits are SplitMix64's: Steele, Lea and Flood, "Fast Splittable Pseudorandom Number Generators", OOPSLA 2014.
//! [`uniform`] and [`normal`] of one seed and index share them, and so are not independent.

use core::f32::consts::PI;

use super::elementary::{ln, sine_series};
use crate::buffer::Output;
use crate::kernel::ItemKernel;
use crate::math::float::{mul_add, mul_rounded, sqrt_rounded};

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;
/// The distance between the floats just below 1.
const STEP: f32 = 1.0 / (1 << 24) as f32;

#[inline(always)]
fn mix(state: u64) -> u64 {
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

/// 64 random bits. The seed is mixed too, so that neighbouring seeds start far apart.
#[inline(always)]
pub fn bits(seed: u64, index: u64) -> u64 {
    mix(mix(seed).wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA)))
}

/// A multiple of 2⁻²⁴ in `[0, 1)`.
#[inline(always)]
pub fn uniform(seed: u64, index: u64) -> f32 {
    mul_rounded((bits(seed, index) >> 40) as i32 as f32, STEP)
}

/// A standard normal number, within ±6.7, by the Box–Muller transform.
#[inline(always)]
pub fn normal(seed: u64, index: u64) -> f32 {
    let bits = bits(seed, index);
    let tail = mul_add((bits >> 33) as i32 as f32, STEP / 128.0, STEP / 256.0);
    // Half a turn gives the sine all its values, as often as a whole one does.
    let angle = mul_rounded(bits as i32 as f32, PI * STEP / 256.0);
    mul_rounded(sqrt_rounded(mul_rounded(-2.0, ln(tail))), sine_series(angle))
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Random {
    pub values: Output<f32>,
    pub seed: u64,
    pub scale: f32,
    pub offset: f32,
    pub is_normal: bool,
}

impl ItemKernel for Random {
    fn items(&self) -> usize {
        self.values.count()
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        let standard = if self.is_normal { normal(self.seed, item as u64) } else { uniform(self.seed, item as u64) };
        // SAFETY: the item is in range, and this thread's alone.
        unsafe { self.values.write(item, mul_add(standard, self.scale, self.offset)) }
    }
}
