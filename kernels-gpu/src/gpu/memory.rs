//! Global loads and stores with the address space and the width spelt out, which rustc would leave generic and narrow.
//!
//! `T` is a plain value of 1, 2, 4, 8 or 16 bytes, moved in one access, so its address must be aligned to its size.
//! CPU schedules may use any size and alignment.

#[cfg(target_os = "cuda")]
use core::{arch::asm, mem::transmute_copy};

use super::per_target;

#[cfg(target_os = "cuda")]
macro_rules! load_sized {
    ($instruction:literal, $address:expr, $($option:ident),*) => {{
        let mut words = [0u32; 4];
        match size_of::<T>() {
            1 => asm!(concat!($instruction, ".u8 {}, [{}];"), out(reg32) words[0], in(reg64) $address, options($($option),*)),
            2 => asm!(concat!($instruction, ".u16 {}, [{}];"), out(reg32) words[0], in(reg64) $address, options($($option),*)),
            4 => asm!(concat!($instruction, ".b32 {}, [{}];"), out(reg32) words[0], in(reg64) $address, options($($option),*)),
            8 => asm!(concat!($instruction, ".v2.b32 {{{}, {}}}, [{}];"),
                out(reg32) words[0], out(reg32) words[1], in(reg64) $address, options($($option),*)),
            _ => asm!(concat!($instruction, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3], in(reg64) $address,
                options($($option),*)),
        }
        transmute_copy(&words)
    }};
}

#[cfg(target_os = "cuda")]
macro_rules! store_sized {
    ($instruction:literal, $address:expr, $value:expr) => {{
        let mut words = [0u32; 4];
        words.as_mut_ptr().cast::<T>().write_unaligned($value);
        let [x, y, z, w] = words;
        match size_of::<T>() {
            1 => asm!(concat!($instruction, ".u8 [{}], {};"), in(reg64) $address, in(reg32) x, options(nostack)),
            2 => asm!(concat!($instruction, ".u16 [{}], {};"), in(reg64) $address, in(reg32) x, options(nostack)),
            4 => asm!(concat!($instruction, ".b32 [{}], {};"), in(reg64) $address, in(reg32) x, options(nostack)),
            8 => asm!(concat!($instruction, ".v2.b32 [{}], {{{}, {}}};"), in(reg64) $address, in(reg32) x, in(reg32) y, options(nostack)),
            _ => asm!(concat!($instruction, ".v4.b32 [{}], {{{}, {}, {}, {}}};"),
                in(reg64) $address, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) w, options(nostack)),
        }
    }};
}

#[inline(always)]
fn check_access<T>(address: *const T) {
    const { assert!(cfg!(not(target_os = "cuda")) || size_of::<T>().is_power_of_two() && size_of::<T>() <= 16) };
    // The CPU tolerates what the GPU would fault on, so only emulated kernels are held to it.
    #[cfg(all(feature = "emulator", not(target_os = "cuda")))]
    assert!(address.addr().is_multiple_of(size_of::<T>()) || !super::emulator::is_running(), "misaligned access");
    let _ = address;
}

/// Reads memory that no thread of this kernel writes. The compiler may merge or drop the load, and move it as far as
/// the nearest store or barrier.
///
/// It is an ordinary load. PTX defines `ld.global.nc` only for memory that stays the same for the kernel's whole life,
/// and under an early launch that life starts while the kernel ahead still writes.
///
/// # Safety
/// `address` must be readable and aligned to the size of `T`.
#[inline(always)]
pub unsafe fn load_constant<T: Copy>(address: *const T) -> T {
    check_access(address);
    // SAFETY: the caller's contract.
    unsafe {
        per_target!(ptx: load_sized!("ld.global", address, pure, readonly, nostack), host: address.read_unaligned())
    }
}

/// Like [`load_constant`], for data that is not needed again, which the GPU's caches then drop first.
///
/// # Safety
/// As for [`load_constant`].
#[inline(always)]
pub unsafe fn load_once<T: Copy>(address: *const T) -> T {
    // SAFETY: the caller's contract.
    unsafe {
        per_target!(ptx: load_sized!("ld.global.cs", address, pure, readonly, nostack), host: load_constant(address))
    }
}

/// Reads memory, in program order with this thread's other such accesses.
///
/// # Safety
/// `address` must be readable and aligned to the size of `T`.
#[inline(always)]
pub unsafe fn load<T: Copy>(address: *const T) -> T {
    check_access(address);
    // SAFETY: the caller's contract.
    unsafe { per_target!(ptx: load_sized!("ld.global", address, readonly, nostack), host: address.read_unaligned()) }
}

/// Reads 16 bits into the low half of a word, with no instruction after the load that would wait for it.
///
/// # Safety
/// As for [`load`].
#[inline(always)]
pub unsafe fn load_half_word(address: *const u16) -> u32 {
    // SAFETY: the caller's contract.
    unsafe {
        per_target!(
            ptx: {
                let word;
                asm!("ld.global.u16 {}, [{}];", out(reg32) word, in(reg64) address, options(readonly, nostack));
                word
            },
            host: u32::from(load(address)),
        )
    }
}

/// # Safety
/// `address` must be writable, aligned to the size of `T`, and touched by no other thread.
#[inline(always)]
pub unsafe fn store<T: Copy>(address: *mut T, value: T) {
    check_access(address);
    // SAFETY: the caller's contract; `words` is at least as large as `T`.
    unsafe {
        per_target!(
            ptx: store_sized!("st.global", address, value),
            host: address.write_unaligned(value),
        )
    }
}

/// Like [`store`], for data that this kernel does not read, which then does not crowd out what it does.
///
/// # Safety
/// As for [`store`].
#[inline(always)]
pub unsafe fn store_once<T: Copy>(address: *mut T, value: T) {
    // SAFETY: the caller's contract.
    unsafe { per_target!(ptx: store_sized!("st.global.cs", address, value), host: store(address, value)) }
}

/// `start + index * step` in one instruction, which the compiler does not find by itself.
#[inline(always)]
pub fn offset(start: *mut u8, index: u32, step: u32) -> *mut u8 {
    per_target!(
        ptx: {
            let address;
            // SAFETY: the instruction only reads its operands and writes its result.
            unsafe {
                asm!("mad.wide.u32 {}, {}, {}, {};", out(reg64) address, in(reg32) index, in(reg32) step,
                    in(reg64) start.expose_provenance(), options(pure, nomem, nostack));
            }
            core::ptr::with_exposed_provenance_mut(address)
        },
        host: start.wrapping_add(index as usize * step as usize),
    )
}

/// `word << shift`, without the masking of the shift that Rust would add.
#[inline(always)]
pub fn shift_left(word: u32, shift: u32) -> u32 {
    per_target!(ptx: super::ptx_value!("shl.b32 {}, {}, {};", reg32, word, shift), host: word << shift)
}

/// Hints that the GPU's L2 cache should fetch `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch reads nothing that the program sees, and never faults.
    per_target!(ptx: unsafe { asm!("prefetch.global.L2 [{}];", in(reg64) address, options(nostack)) }, host: _ = address)
}

/// Hints that a CPU core's L2 cache should fetch `address`, which need not be valid.
#[inline(always)]
pub fn prefetch_on_cpu(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes no value and never faults, and every x86-64 has the instruction.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}
