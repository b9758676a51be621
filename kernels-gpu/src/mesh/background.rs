//! A shaded image over a background, with its coverage as a fourth channel.

use glam::Vec3;

use crate::map::{Adjoint, Map};
use crate::math::vector::keep_if;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct BlendBackground;

impl Map for BlendBackground {
    type In = (Vec3, i32, Vec3);
    type Out = [f32; 4];

    #[inline(always)]
    fn apply(&self, (color, triangle, background): Self::In) -> [f32; 4] {
        let pick = |covered, empty| if triangle >= 0 { covered } else { empty };
        [pick(color.x, background.x), pick(color.y, background.y), pick(color.z, background.z), pick(1.0, 0.0)]
    }
}

impl Adjoint for BlendBackground {
    #[inline(always)]
    fn adjoint(&self, (_, triangle, _): Self::In, [red, green, blue, _]: [f32; 4]) -> Self::In {
        let d_color = Vec3::new(red, green, blue);
        (keep_if(triangle >= 0, d_color), 0, keep_if(triangle < 0, d_color))
    }
}
