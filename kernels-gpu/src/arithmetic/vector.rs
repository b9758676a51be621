//! Maps on 3-vectors.

use glam::Vec3;

use crate::map::{Adjoint, Map};
use crate::math::vector::Unit;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dot;

impl Map for Dot {
    type In = (Vec3, Vec3);
    type Out = f32;

    #[inline(always)]
    fn apply(&self, (x, y): Self::In) -> f32 {
        x.dot(y)
    }
}

impl Adjoint for Dot {
    #[inline(always)]
    fn adjoint(&self, (x, y): Self::In, d_out: f32) -> Self::In {
        (y * d_out, x * d_out)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Normalize;

impl Map for Normalize {
    type In = Vec3;
    type Out = Vec3;

    #[inline(always)]
    fn apply(&self, x: Vec3) -> Vec3 {
        Unit::of(x).direction
    }
}

impl Adjoint for Normalize {
    #[inline(always)]
    fn adjoint(&self, x: Vec3, d_out: Vec3) -> Vec3 {
        Unit::of(x).backward(d_out)
    }
}
