//! Maps on 3-vectors.

use glam::Vec3;

use crate::map::{Adjoint, Map};
use crate::math::float;
use crate::math::vector::{Unit, cross_backward};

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
pub struct Cross;

impl Map for Cross {
    type In = (Vec3, Vec3);
    type Out = Vec3;

    #[inline(always)]
    fn apply(&self, (x, y): Self::In) -> Vec3 {
        x.cross(y)
    }
}

impl Adjoint for Cross {
    #[inline(always)]
    fn adjoint(&self, (x, y): Self::In, d_out: Vec3) -> Self::In {
        cross_backward(x, y, d_out)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Length;

impl Map for Length {
    type In = Vec3;
    type Out = f32;

    #[inline(always)]
    fn apply(&self, x: Vec3) -> f32 {
        float::sqrt(x.dot(x))
    }
}

impl Adjoint for Length {
    #[inline(always)]
    fn adjoint(&self, x: Vec3, d_out: f32) -> Vec3 {
        Unit::of(x).direction * d_out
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

/// A map on floats whose last input is one factor for all three lanes, taken a whole vector at a time. That reads the
/// factor once, and sums its gradient in registers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OnVec3<M>(pub M);

macro_rules! on_vec3 {
    ($($map:ty: ($($vector:ident $place:tt $type:ty),*) and factor $last:tt;)*) => {$(
        impl Map for OnVec3<$map> {
            type In = ($($type,)* f32);
            type Out = Vec3;

            #[inline(always)]
            fn apply(&self, ($($vector,)* factor): Self::In) -> Vec3 {
                let lane = |lane: usize| self.0.apply(($($vector[lane],)* factor));
                Vec3::new(lane(0), lane(1), lane(2))
            }
        }

        impl Adjoint for OnVec3<$map> {
            #[inline(always)]
            fn adjoint(&self, ($($vector,)* factor): Self::In, d_out: Vec3) -> Self::In {
                let lane = |lane: usize| self.0.adjoint(($($vector[lane],)* factor), d_out[lane]);
                let (x, y, z) = (lane(0), lane(1), lane(2));
                ($(Vec3::new(x.$place, y.$place, z.$place),)* x.$last + y.$last + z.$last)
            }
        }
    )*};
}

on_vec3! {
    super::Multiply: (vector 0 Vec3) and factor 1;
    super::Lerp: (from 0 Vec3, to 1 Vec3) and factor 2;
}
