//! The float layer, vector helpers and their adjoints.

mod divisor;
pub mod float;
pub mod half;
mod legendre;
pub mod over;
pub mod vector;

pub use divisor::{Divisor, high_product};
pub use legendre::legendre;

/// `a * b + c` in 64 bits: one instruction on the GPU, which the compiler does not find by itself.
#[inline(always)]
pub fn widening_mul_add(a: i32, b: i32, c: i64) -> i64 {
    crate::gpu::per_target!(
        ptx: {
            let sum;
            // SAFETY: the instruction only reads its operands and writes its result.
            unsafe {
                core::arch::asm!("mad.wide.s32 {}, {}, {}, {};", out(reg64) sum, in(reg32) a, in(reg32) b, in(reg64) c,
                    options(pure, nomem, nostack));
            }
            sum
        },
        host: i64::from(a) * i64::from(b) + c,
    )
}

/// Cuts `values` short, or pads them with zeros. It lets a branch on `FROM == TO` compile for every size.
#[inline(always)]
#[expect(clippy::manual_memcpy, reason = "constant indices keep the arrays in registers")]
pub fn resize<T: Copy + Default, const FROM: usize, const TO: usize>(values: [T; FROM]) -> [T; TO] {
    let mut resized = [T::default(); TO];
    for index in 0..FROM.min(TO) {
        resized[index] = values[index];
    }
    resized
}

/// A 32-bit scalar, which a register, a shuffle or shared memory can carry.
pub trait Word: Copy {
    fn to_word(self) -> u32;
    fn from_word(word: u32) -> Self;
}

macro_rules! words {
    ($($type:ty: $to:expr, $from:expr;)*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn to_word(self) -> u32 {
                $to(self)
            }

            #[inline(always)]
            fn from_word(word: u32) -> Self {
                $from(word)
            }
        }
    )*};
}

words! {
    f32: f32::to_bits, f32::from_bits;
    i32: i32::cast_unsigned, u32::cast_signed;
    u32: u32::from, u32::from;
}
