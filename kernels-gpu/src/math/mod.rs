//! The float layer, vector helpers and their adjoints.

mod divisor;
pub mod float;
pub mod vector;

pub use divisor::Divisor;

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
