//! All of space within a radius of 2: Barron et al., "Mip-NeRF 360", CVPR 2022, eq. 10.

use glam::Vec3;

use crate::map::{Adjoint, Map};
use crate::math::float;
use crate::math::vector::keep_if;
use crate::volume::ray::{is_finite, largest_magnitude};

/// A point with a coordinate past this is shrunk first, so that its squares and its reciprocal stay in range.
const VAST: f32 = 1e18;
const SHRINK: f32 = 1.0 / (1u128 << 66) as f32;

/// Gives `scale · contracted + offset`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Contract {
    pub scale: f32,
    pub offset: f32,
    pub is_max_norm: bool,
}

/// A point as a norm and a direction, both of which mean nothing unless it is outside.
struct Polar {
    is_outside: bool,
    inverse_norm: f32,
    direction: Vec3,
}

impl Contract {
    /// The point must be finite.
    #[inline(always)]
    fn polar(&self, point: Vec3) -> Polar {
        let largest = largest_magnitude(point);
        let shrink = if largest > VAST { SHRINK } else { 1.0 };
        let shrunk = point * shrink;
        let inverse = if self.is_max_norm { float::recip(largest * shrink) } else { float::rsqrt(shrunk.dot(shrunk)) };
        let inverse_norm = inverse * shrink;
        Polar { is_outside: inverse_norm < 1.0, inverse_norm, direction: shrunk * inverse }
    }
}

/// The gradient of the largest magnitude. A tie goes to the first axis.
#[inline(always)]
fn max_norm_gradient(point: Vec3) -> Vec3 {
    let size = point.abs();
    let is_x = (size.x >= size.y) & (size.x >= size.z);
    let is_y = !is_x & (size.y >= size.z);
    let sign = |is_largest: bool, coordinate: f32| if is_largest { 1.0f32.copysign(coordinate) } else { 0.0 };
    Vec3::new(sign(is_x, point.x), sign(is_y, point.y), sign(!is_x & !is_y, point.z))
}

#[inline(always)]
fn select(condition: bool, when_true: Vec3, when_false: Vec3) -> Vec3 {
    let lane = |when_true, when_false| if condition { when_true } else { when_false };
    Vec3::new(lane(when_true.x, when_false.x), lane(when_true.y, when_false.y), lane(when_true.z, when_false.z))
}

impl Map for Contract {
    type In = Vec3;
    type Out = Vec3;
    const VARIANTS: u32 = 2;

    #[inline(always)]
    fn apply(&self, point: Vec3) -> Vec3 {
        let point = keep_if(is_finite(point), point);
        let Polar { is_outside, inverse_norm, direction } = self.polar(point);
        select(is_outside, (2.0 - inverse_norm) * direction, point) * self.scale + self.offset
    }

    #[inline(always)]
    fn variant(&self) -> u32 {
        self.is_max_norm.into()
    }

    #[inline(always)]
    fn with_variant(self, variant: u32) -> Self {
        Self { is_max_norm: variant == 1, ..self }
    }
}

impl Adjoint for Contract {
    #[inline(always)]
    fn adjoint(&self, point: Vec3, d_out: Vec3) -> Vec3 {
        let d_out = d_out * self.scale;
        let Polar { is_outside, inverse_norm, direction } = self.polar(point);
        let d_norm = 2.0 * (inverse_norm - 1.0) * direction.dot(d_out);
        let norm_gradient = if self.is_max_norm { max_norm_gradient(point) } else { direction };
        let outside = inverse_norm * ((2.0 - inverse_norm) * d_out + d_norm * norm_gradient);
        keep_if(is_finite(point), select(is_outside, outside, d_out))
    }
}
