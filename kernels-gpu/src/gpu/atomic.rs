//! Relaxed atomics on global memory.

#[cfg(target_os = "cuda")]
use core::arch::asm;
#[cfg(not(target_os = "cuda"))]
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::per_target;

/// Adds `N` floats at consecutive addresses. `N` is 1, 2 or 4; sm_90 takes them in one instruction.
///
/// The loader enables the text after `sm_90:` on cards that have it, which comments out the rest of its line.
///
/// # Safety
/// The floats must be writable, aligned to their joint size, and accessed by other threads only atomically.
#[inline(always)]
pub unsafe fn add_f32<const N: usize>(address: *mut f32, values: [f32; N]) {
    const { assert!(N == 1 || N == 2 || N == 4) };
    // SAFETY: the caller's contract.
    unsafe {
        per_target!(
            ptx: match N {
                1 => asm!("red.global.add.f32 [{}], {};", in(reg64) address, in(reg32) values[0], options(nostack)),
                2 => asm!(
                    "/*sm_90: red.global.add.v2.f32 [{0}], {{{1}, {2}}}; //*/ \
                     red.global.add.f32 [{0}], {1}; red.global.add.f32 [{0}+4], {2};",
                    in(reg64) address, in(reg32) values[0], in(reg32) values[1 % N], options(nostack)),
                _ => asm!(
                    "/*sm_90: red.global.add.v4.f32 [{0}], {{{1}, {2}, {3}, {4}}}; //*/ \
                     red.global.add.f32 [{0}], {1}; red.global.add.f32 [{0}+4], {2}; \
                     red.global.add.f32 [{0}+8], {3}; red.global.add.f32 [{0}+12], {4};",
                    in(reg64) address, in(reg32) values[0], in(reg32) values[1 % N], in(reg32) values[2 % N],
                    in(reg32) values[3 % N], options(nostack)),
            },
            host: for (offset, value) in values.into_iter().enumerate() {
                let add = |bits| (f32::from_bits(bits) + value).to_bits();
                AtomicU32::from_ptr(address.add(offset).cast()).update(Relaxed, Relaxed, add);
            },
        )
    }
}

macro_rules! integer_atomics {
    ($($name:ident: $type:ty, $class:ident, $instruction:literal, $atomic:ident::$method:ident;)*) => {$(
        /// Returns the value before. If that is unused, the GPU does not wait for it.
        ///
        /// # Safety
        /// `address` must be writable, aligned, and accessed by other threads only atomically.
        #[inline(always)]
        pub unsafe fn $name(address: *mut $type, value: $type) -> $type {
            // SAFETY: the caller's contract.
            unsafe {
                per_target!(
                    ptx: {
                        let before;
                        asm!(concat!($instruction, " {}, [{}], {};"), out($class) before, in(reg64) address, in($class) value, options(nostack));
                        before
                    },
                    host: $atomic::from_ptr(address).$method(value, Relaxed),
                )
            }
        }
    )*};
}

integer_atomics! {
    add_u32: u32, reg32, "atom.global.add.u32", AtomicU32::fetch_add;
    max_u32: u32, reg32, "atom.global.max.u32", AtomicU32::fetch_max;
    or_u32: u32, reg32, "atom.global.or.b32", AtomicU32::fetch_or;
    add_u64: u64, reg64, "atom.global.add.u64", AtomicU64::fetch_add;
    max_u64: u64, reg64, "atom.global.max.u64", AtomicU64::fetch_max;
}

/// Stores `value` if the word is `expected`, and returns the word before.
///
/// # Safety
/// `address` must be writable, aligned, and accessed by other threads only atomically.
#[inline(always)]
pub unsafe fn compare_and_swap_u32(address: *mut u32, expected: u32, value: u32) -> u32 {
    // SAFETY: the caller's contract.
    unsafe {
        per_target!(
            ptx: {
                let before;
                asm!("atom.global.cas.b32 {}, [{}], {}, {};", out(reg32) before, in(reg64) address,
                    in(reg32) expected, in(reg32) value, options(nostack));
                before
            },
            host: AtomicU32::from_ptr(address)
                .compare_exchange(expected, value, Relaxed, Relaxed)
                .unwrap_or_else(|before| before),
        )
    }
}
