//! The directions at a shaded point, and the cosines between them.

use glam::Vec3;

use crate::math::vector::Unit;

/// The cosines between normal `n`, light `l`, eye `v` and half vector `h`, or their gradients.
#[derive(Clone, Copy, Default)]
pub struct Cosines {
    pub n_l: f32,
    pub n_v: f32,
    pub n_h: f32,
    pub l_h: f32,
    pub v_h: f32,
}

/// The directions at a shaded point. Lobes work on its cosines, so that several share one adjoint of it.
pub struct Geometry {
    normal: Vec3,
    to_light: Vec3,
    to_eye: Vec3,
    half: Unit,
    pub cosines: Cosines,
}

impl Geometry {
    #[inline(always)]
    pub fn new(normal: Vec3, to_light: Vec3, to_eye: Vec3) -> Self {
        let half = Unit::of(to_light + to_eye);
        let h = half.direction;
        let cosines = Cosines {
            n_l: normal.dot(to_light),
            n_v: normal.dot(to_eye),
            n_h: normal.dot(h),
            l_h: to_light.dot(h),
            v_h: to_eye.dot(h),
        };
        Self { normal, to_light, to_eye, half, cosines }
    }

    /// The gradients of the normal, the light direction and the eye direction.
    #[inline(always)]
    pub fn backward(&self, d: Cosines) -> (Vec3, Vec3, Vec3) {
        let n = self.normal;
        let l = self.to_light;
        let v = self.to_eye;
        let h = self.half.direction;
        let d_sum = self.half.backward(n * d.n_h + l * d.l_h + v * d.v_h);
        (l * d.n_l + v * d.n_v + h * d.n_h, d_sum + n * d.n_l + h * d.l_h, d_sum + n * d.n_v + h * d.v_h)
    }
}
