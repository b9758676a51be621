//! Maps on single floats. The host applies them to each lane of a vector.

use crate::map::{Adjoint, Map, Value};
use crate::math::float;

/// Ignores its input, which is absent.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Fill<V>(pub V);

impl<V: Value + Sync> Map for Fill<V> {
    type In = V;
    type Out = V;

    #[inline(always)]
    fn apply(&self, _: V) -> V {
        self.0
    }
}

/// `a x + b y`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LinearCombination {
    pub a: f32,
    pub b: f32,
}

impl Map for LinearCombination {
    type In = (f32, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (x, y): Self::In) -> f32 {
        self.a * x + self.b * y
    }
}

impl Adjoint for LinearCombination {
    #[inline(always)]
    fn adjoint(&self, _: Self::In, d_out: f32) -> Self::In {
        (self.a * d_out, self.b * d_out)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Multiply;

impl Map for Multiply {
    type In = (f32, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (x, y): Self::In) -> f32 {
        x * y
    }
}

impl Adjoint for Multiply {
    #[inline(always)]
    fn adjoint(&self, (x, y): Self::In, d_out: f32) -> Self::In {
        (d_out * y, d_out * x)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lerp;

impl Map for Lerp {
    type In = (f32, f32, f32);
    type Out = f32;

    /// This form is exact at both ends.
    #[inline(always)]
    fn apply(&self, (from, to, weight): Self::In) -> f32 {
        (1.0 - weight) * from + weight * to
    }
}

impl Adjoint for Lerp {
    #[inline(always)]
    fn adjoint(&self, (from, to, weight): Self::In, d_out: f32) -> Self::In {
        (d_out * (1.0 - weight), d_out * weight, d_out * (to - from))
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Clamp {
    pub low: f32,
    pub high: f32,
}

impl Map for Clamp {
    type In = f32;
    type Out = f32;

    #[inline(always)]
    fn apply(&self, x: f32) -> f32 {
        float::clamp(x, self.low, self.high)
    }
}

impl Adjoint for Clamp {
    #[inline(always)]
    fn adjoint(&self, x: f32, d_out: f32) -> f32 {
        float::clamp_backward(x, self.low, self.high, d_out)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Select;

impl Map for Select {
    type In = (u8, f32, f32);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (mask, if_set, if_clear): Self::In) -> f32 {
        if mask != 0 { if_set } else { if_clear }
    }
}

impl Adjoint for Select {
    #[inline(always)]
    fn adjoint(&self, (mask, ..): Self::In, d_out: f32) -> Self::In {
        (0, self.apply((mask, d_out, 0.0)), self.apply((mask, 0.0, d_out)))
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sigmoid;

impl Map for Sigmoid {
    type In = f32;
    type Out = f32;

    #[inline(always)]
    fn apply(&self, x: f32) -> f32 {
        float::sigmoid(x)
    }
}

impl Adjoint for Sigmoid {
    #[inline(always)]
    fn adjoint(&self, x: f32, d_out: f32) -> f32 {
        // The slope is even, and `1 - s` cancels where `s` nears 1.
        let small = float::sigmoid(-x.abs());
        d_out * small * (1.0 - small)
    }
}
