//! The one way to add to a gradient that many threads share.
//!
//! Float atomics round in the order that they arrive. In deterministic mode the kernel therefore runs twice: first
//! to find the largest term of each element, then to add the terms as 64-bit integers scaled to it. Integer sums
//! do not depend on order, and an outlier costs no other element its precision.

use crate::buffer::{Output, add_exclusive};
use crate::gpu::atomic;
use crate::kernel::ItemKernel;
use crate::math::resize;

/// Bits kept below the leading bit of an element's largest term. The other 32 and the sign hold 2^32 such terms.
const FRACTION_BITS: i32 = 30;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Skip,
    Atomic,
    /// A CPU thread has `target` to itself.
    Exclusive,
    /// First deterministic pass: fills `largest`.
    Measure,
    /// Second deterministic pass: fills `fixed`.
    Fixed,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Accumulator {
    pub target: Output<f32>,
    /// Bits of each element's largest finite term, without the sign.
    pub largest: Output<u32>,
    pub fixed: Output<u64>,
    pub mode: Mode,
}

impl Accumulator {
    pub const SKIP: Self =
        Self { target: Output::ABSENT, largest: Output::ABSENT, fixed: Output::ABSENT, mode: Mode::Skip };

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.mode != Mode::Skip
    }

    /// Adds `N` scalars from `index` on.
    ///
    /// # Safety
    /// If wanted, all must be in bounds.
    #[inline(always)]
    pub unsafe fn add<const N: usize>(&self, index: usize, values: [f32; N]) {
        // SAFETY: the caller's contract, and the mode says how the target is shared.
        unsafe {
            if self.mode == Mode::Atomic {
                for offset in 0..N {
                    atomic::add_f32(self.target.address(index + offset, 1), [values[offset]]);
                }
            } else if cfg!(not(target_os = "cuda")) && self.mode == Mode::Exclusive {
                for offset in 0..N {
                    add_exclusive(self.target.address(index + offset, 1), [values[offset]]);
                }
            } else if self.mode != Mode::Skip {
                for offset in 0..N {
                    self.add_deterministic(index + offset, values[offset]);
                }
            }
        }
    }

    /// Adds 2 or 4 scalars, in one instruction on sm_90.
    ///
    /// # Safety
    /// If wanted, all must be in bounds, and `index` a multiple of `N`.
    #[inline(always)]
    pub unsafe fn add_wide<const N: usize>(&self, index: usize, values: [f32; N]) {
        // SAFETY: the caller's contract, and the mode says how the target is shared.
        unsafe {
            if self.mode == Mode::Atomic {
                atomic::add_f32(self.target.address(index, N), values);
            } else if cfg!(not(target_os = "cuda")) && self.mode == Mode::Exclusive {
                add_exclusive(self.target.address(index, N), values);
            } else {
                self.add(index, values);
            }
        }
    }

    /// Adds `N` scalars, as one if there are 2 or 4.
    ///
    /// # Safety
    /// If wanted, as for [`Input::read_chunk`](crate::buffer::Input::read_chunk).
    #[inline(always)]
    pub unsafe fn add_chunk<const N: usize>(&self, index: usize, values: [f32; N]) {
        // SAFETY: the caller's contract.
        unsafe {
            match N {
                2 => self.add_wide::<2>(index, resize(values)),
                4 => self.add_wide::<4>(index, resize(values)),
                _ => self.add(index, values),
            }
        }
    }

    /// # Safety
    /// `index` must be in bounds, and the mode one of the two deterministic ones.
    #[inline(always)]
    unsafe fn add_deterministic(&self, index: usize, value: f32) {
        // SAFETY: the three buffers have the same length, and `index` is within it.
        unsafe {
            add_in_fixed_point(
                self.target.address(index, 1),
                self.largest.address(index, 1),
                self.fixed.address(index, 1),
                self.mode == Mode::Measure,
                value,
            )
        }
    }
}

/// Out of line on the CPU, to keep the default path's loops small.
///
/// # Safety
/// The addresses must be those of one element in an accumulator's three buffers.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), inline(never))]
unsafe fn add_in_fixed_point(target: *mut f32, largest: *mut u32, fixed: *mut u64, measuring: bool, value: f32) {
    // SAFETY: the addresses are one element's. `largest` is only updated atomically in the first pass and only
    // read in the second.
    unsafe {
        if value == 0.0 {
        } else if !value.is_finite() {
            // Sums of infinities and NaN do not depend on order.
            atomic::add_f32(target, [value]);
        } else if measuring {
            atomic::max_u32(largest, value.abs().to_bits());
        } else {
            let scale = power_of_two(FRACTION_BITS - exponent(crate::gpu::memory::load_constant(largest)));
            let scaled = f64::from(value) * scale;
            atomic::add_u64(fixed, (scaled + 0.5f64.copysign(scaled)) as i64 as u64);
        }
    }
}

#[inline(always)]
fn exponent(float_bits: u32) -> i32 {
    (float_bits >> 23) as i32 - 127
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Adds the integer sums of the deterministic passes to the target. All three buffers hold `len` elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ResolveFixedPoint {
    pub sums: Accumulator,
    pub len: usize,
}

impl ItemKernel for ResolveFixedPoint {
    fn items(&self) -> usize {
        self.len
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let Accumulator { target, largest, fixed, .. } = self.sums;
        // SAFETY: `index < len`, and the element is this item's.
        unsafe {
            let scale = power_of_two(exponent(largest.read(index)) - FRACTION_BITS);
            let sum = target.read(index) + (fixed.read(index) as i64 as f64 * scale) as f32;
            // Which NaN survives a sum depends on order.
            target.write(index, if sum.is_nan() { f32::NAN } else { sum });
        }
    }
}
