//! Functions of one float and of two. Each kind shares one kernel, in which the function is the variant.

use super::elementary::{ln, pow, shifted_sine, sign, tanh};
use crate::map::{Adjoint, Map};
use crate::math::float;

/// One of its constants.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct Unary(u32);

impl Unary {
    pub const NEGATE: Self = Self(0);
    pub const ABS: Self = Self(1);
    pub const SQUARE: Self = Self(2);
    pub const SQRT: Self = Self(3);
    pub const EXP: Self = Self(4);
    pub const LOG: Self = Self(5);
    pub const SIN: Self = Self(6);
    pub const COS: Self = Self(7);
    pub const TANH: Self = Self(8);
    pub const SOFTPLUS: Self = Self(9);
    pub const RELU: Self = Self(10);

    /// The value and the derivative.
    #[inline(always)]
    fn evaluate(self, x: f32) -> (f32, f32) {
        match self {
            Self::NEGATE => (-x, -1.0),
            Self::ABS => (x.abs(), sign(x)),
            Self::SQUARE => (x * x, 2.0 * x),
            Self::SQRT => {
                let root = float::sqrt_rounded(x);
                (root, if x == 0.0 { 0.0 } else { 0.5 * float::recip(root) })
            }
            Self::EXP => (float::exp(x), float::exp(x)),
            Self::LOG => (ln(x), 1.0 / x),
            Self::SIN | Self::COS => {
                let shift = if self == Self::COS { 0.5 } else { 0.0 };
                (shifted_sine(x, shift), shifted_sine(x, shift + 0.5))
            }
            Self::TANH => tanh(x),
            Self::SOFTPLUS => (float::positive_part(x) + float::ln_1p(float::exp(-x.abs())), float::sigmoid(x)),
            _ => (float::positive_part(x), if x > 0.0 { 1.0 } else { 0.0 }),
        }
    }
}

impl Map for Unary {
    type In = f32;
    type Out = f32;
    const VARIANTS: u32 = 11;

    #[inline(always)]
    fn apply(&self, x: f32) -> f32 {
        self.evaluate(x).0
    }

    #[inline(always)]
    fn variant(&self) -> u32 {
        self.0
    }

    #[inline(always)]
    fn with_variant(self, variant: u32) -> Self {
        Self(variant)
    }
}

impl Adjoint for Unary {
    #[inline(always)]
    fn adjoint(&self, x: f32, d_out: f32) -> f32 {
        d_out * self.evaluate(x).1
    }
}

/// One of its constants.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct Binary(u32);

impl Binary {
    pub const SUBTRACT: Self = Self(0);
    pub const DIVIDE: Self = Self(1);
    pub const POWER: Self = Self(2);
    pub const MINIMUM: Self = Self(3);
    pub const MAXIMUM: Self = Self(4);

    /// Whether the minimum or maximum is `x`. A NaN wins, so that a diverged fit shows.
    #[inline(always)]
    fn takes_first(self, x: f32, y: f32) -> bool {
        x.is_nan() | if self == Self::MINIMUM { x < y } else { x > y }
    }
}

impl Map for Binary {
    type In = (f32, f32);
    type Out = f32;
    const VARIANTS: u32 = 5;

    #[inline(always)]
    fn apply(&self, (x, y): Self::In) -> f32 {
        match *self {
            Self::SUBTRACT => x - y,
            Self::DIVIDE => x / y,
            Self::POWER => pow(x, y),
            _ if self.takes_first(x, y) => x,
            _ => y,
        }
    }

    #[inline(always)]
    fn variant(&self) -> u32 {
        self.0
    }

    #[inline(always)]
    fn with_variant(self, variant: u32) -> Self {
        Self(variant)
    }
}

impl Adjoint for Binary {
    #[inline(always)]
    fn adjoint(&self, (x, y): Self::In, d_out: f32) -> Self::In {
        match *self {
            Self::SUBTRACT => (d_out, -d_out),
            Self::DIVIDE => (d_out / y, -(d_out / y) * (x / y)),
            Self::POWER => {
                let is_flat = (y == 0.0) | ((x == 0.0) & (y != 1.0));
                let by_x = if is_flat { 0.0 } else { y * pow(x, y - 1.0) };
                let by_y = if x == 0.0 { 0.0 } else { pow(x, y) * ln(x) };
                (d_out * by_x, d_out * by_y)
            }
            _ if x == y => (0.5 * d_out, 0.5 * d_out),
            _ if self.takes_first(x, y) => (d_out, 0.0),
            _ => (0.0, d_out),
        }
    }
}
