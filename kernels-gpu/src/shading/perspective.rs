//! The perspective divide, which keeps `w` as the depth.

use glam::Vec3;

use crate::map::{Adjoint, Map};
use crate::math::float;
use crate::math::vector::keep_if;

/// Nearer points count as behind the eye, so that `1 / w²` is finite.
const MIN_DEPTH: f32 = 1e-18;

/// NaN counts as ahead, so that a diverged fit shows.
#[inline(always)]
fn is_ahead(w: f32) -> bool {
    !(w < MIN_DEPTH)
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PerspectiveDivide;

impl Map for PerspectiveDivide {
    type In = [f32; 4];
    type Out = Vec3;

    #[inline(always)]
    fn apply(&self, [x, y, _, w]: [f32; 4]) -> Vec3 {
        let inverse = float::recip(w);
        keep_if(is_ahead(w), Vec3::new(x * inverse, y * inverse, 0.0)).with_z(if is_ahead(w) { w } else { -1.0 })
    }
}

impl Adjoint for PerspectiveDivide {
    #[inline(always)]
    fn adjoint(&self, [x, y, _, w]: [f32; 4], d_out: Vec3) -> [f32; 4] {
        let inverse = float::recip(w);
        let (d_x, d_y) = (d_out.x * inverse, d_out.y * inverse);
        let d_xyw = keep_if(is_ahead(w), Vec3::new(d_x, d_y, d_out.z - (d_x * x + d_y * y) * inverse));
        [d_xyw.x, d_xyw.y, 0.0, d_xyw.z]
    }
}
