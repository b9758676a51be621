//! The block's shared memory, whose size is the kernel's `SHARED_BYTES`.

use core::marker::PhantomData;

use super::gpu_only;
use crate::math::Word;

#[cfg(target_os = "cuda")]
core::arch::global_asm!(".extern .shared .align 16 .b8 SHARED[];");

/// An array of 32-bit values in shared memory. It starts with unspecified contents.
#[derive(Clone, Copy)]
pub struct Shared<T> {
    byte_offset: u32,
    element: PhantomData<T>,
}

impl<T: Word> Shared<T> {
    #[inline(always)]
    pub const fn at(byte_offset: u32) -> Self {
        Self { byte_offset, element: PhantomData }
    }

    #[inline(always)]
    fn address(self, index: u32) -> u32 {
        let base: u32 = super::per_target!(ptx: super::ptx_value!("mov.u32 {}, SHARED;", reg32), host: 0);
        base + self.byte_offset + index * 4
    }

    /// # Safety
    /// The element must lie within shared memory, with a barrier between this access and another thread's write.
    #[inline(always)]
    pub unsafe fn read(self, index: u32) -> T {
        let address = self.address(index);
        gpu_only!(
            ptx: {
                let word;
                // SAFETY: the caller's contract.
                unsafe { core::arch::asm!("ld.shared.b32 {}, [{}];", out(reg32) word, in(reg32) address, options(readonly, nostack)) };
                T::from_word(word)
            },
            emulated: T::from_word(emulator::shared(address, 4, |word| word[0])),
        )
    }

    /// # Safety
    /// The element must lie within shared memory, with a barrier between this access and any by another thread.
    #[inline(always)]
    pub unsafe fn write(self, index: u32, value: T) {
        let address = self.address(index);
        let word = value.to_word();
        gpu_only!(
            // SAFETY: the caller's contract.
            ptx: unsafe { core::arch::asm!("st.shared.b32 [{}], {};", in(reg32) address, in(reg32) word, options(nostack)) },
            emulated: emulator::shared(address, 4, |slot| slot[0] = word),
        )
    }

    /// Four elements in one access.
    ///
    /// # Safety
    /// As for [`Shared::read`], and the first must be 16-byte aligned.
    #[inline(always)]
    pub unsafe fn read4(self, index: u32) -> [T; 4] {
        let address = self.address(index);
        gpu_only!(
            ptx: {
                let (x, y, z, w);
                // SAFETY: the caller's contract.
                unsafe {
                    core::arch::asm!("ld.shared.v4.b32 {{{}, {}, {}, {}}}, [{}];",
                        out(reg32) x, out(reg32) y, out(reg32) z, out(reg32) w, in(reg32) address, options(readonly, nostack));
                }
                [T::from_word(x), T::from_word(y), T::from_word(z), T::from_word(w)]
            },
            emulated: emulator::shared(address, 16, |words| core::array::from_fn(|i| T::from_word(words[i]))),
        )
    }

    /// Four elements in one access.
    ///
    /// # Safety
    /// As for [`Shared::write`], and the first must be 16-byte aligned.
    #[inline(always)]
    pub unsafe fn write4(self, index: u32, values: [T; 4]) {
        let address = self.address(index);
        let [x, y, z, w] = [values[0].to_word(), values[1].to_word(), values[2].to_word(), values[3].to_word()];
        gpu_only!(
            // SAFETY: the caller's contract.
            ptx: unsafe {
                core::arch::asm!("st.shared.v4.b32 [{}], {{{}, {}, {}, {}}};",
                    in(reg32) address, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) w, options(nostack))
            },
            emulated: emulator::shared(address, 16, |words| words.copy_from_slice(&[x, y, z, w])),
        )
    }
}

impl Shared<u32> {
    /// Reads four 8 × 8 matrices of 16-bit values, 32 words each, from `index` on. Word `i` of lane `4 g + t` gets rows
    /// `2 t` and `2 t + 1` of column `g` of matrix `i`.
    ///
    /// # Safety
    /// The whole warp must call it with one `index`, a multiple of 4. Otherwise as for [`Shared::read`], for 128 words.
    #[inline(always)]
    pub unsafe fn read_transposed(self, index: u32) -> [u32; 4] {
        let lane = super::warp::lane_id();
        gpu_only!(
            ptx: {
                let (x, y, z, w);
                // SAFETY: the caller's contract.
                unsafe {
                    core::arch::asm!("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {{{}, {}, {}, {}}}, [{}];",
                        out(reg32) x, out(reg32) y, out(reg32) z, out(reg32) w, in(reg32) self.address(index + 4 * lane),
                        options(nostack));
                }
                [x, y, z, w]
            },
            emulated: {
                // SAFETY: the caller's contract.
                let row = unsafe { self.read4(index + 4 * lane) };
                let (column, pair) = (lane as usize / 4, lane as usize % 4);
                emulator::exchange_words(crate::math::resize(row), |rows| {
                    let value = |row: usize| rows[row][column / 2] >> (column % 2 * 16) & 0xffff;
                    core::array::from_fn(|matrix| value(8 * matrix + 2 * pair) | value(8 * matrix + 2 * pair + 1) << 16)
                })
            },
        )
    }

    /// Adds atomically and returns the value before.
    ///
    /// # Safety
    /// The element must lie within shared memory, with a barrier between this and any plain access.
    #[inline(always)]
    pub unsafe fn fetch_add(self, index: u32, value: u32) -> u32 {
        let address = self.address(index);
        gpu_only!(
            ptx: {
                let before;
                // SAFETY: the caller's contract.
                unsafe { core::arch::asm!("atom.shared.add.u32 {}, [{}], {};", out(reg32) before, in(reg32) address, in(reg32) value, options(nostack)) };
                before
            },
            emulated: emulator::shared(address, 4, |word| {
                let before = word[0];
                word[0] = before.wrapping_add(value);
                before
            }),
        )
    }
}
