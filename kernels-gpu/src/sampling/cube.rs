//! Cube maps, filtered across their edges.

use glam::{Vec2, Vec3};

use super::mips::Extents;
use super::taps::{Boundary, Differential, Projection, Taps, cell};
use crate::math::float;

/// The frame of one of [`FRAMES`](crate::cubemap::FRAMES), as selects rather than a table.
#[derive(Clone, Copy)]
struct Face {
    is_y: bool,
    is_z: bool,
    sign: f32,
}

impl Face {
    #[inline(always)]
    fn towards(direction: Vec3) -> Self {
        let Vec3 { x, y, z } = direction.abs();
        let is_z = (z > x) & (z > y);
        let unsigned = Self { is_y: !is_z & (y > x), is_z, sign: 1.0 };
        Self { sign: if unsigned.local(direction).z < 0.0 { -1.0 } else { 1.0 }, ..unsigned }
    }

    #[inline(always)]
    fn pick(self, if_x: f32, if_y: f32, if_z: f32) -> f32 {
        let unless_z = if self.is_y { if_y } else { if_x };
        if self.is_z { if_z } else { unless_z }
    }

    #[inline(always)]
    fn number(self) -> u32 {
        4 * u32::from(self.is_z) + 2 * u32::from(self.is_y) + u32::from(self.sign < 0.0)
    }

    /// The components along the face's columns, its rows and its normal.
    #[inline(always)]
    fn local(self, Vec3 { x, y, z }: Vec3) -> Vec3 {
        let sign = self.sign;
        Vec3::new(self.pick(-sign * z, x, sign * x), self.pick(-y, sign * z, -y), sign * self.pick(x, y, z))
    }

    /// The inverse of [`Face::local`], and so its adjoint.
    #[inline(always)]
    fn world(self, Vec3 { x, y, z }: Vec3) -> Vec3 {
        let sign = self.sign;
        Vec3::new(
            self.pick(sign * z, x, sign * x),
            self.pick(-y, sign * z, -y),
            self.pick(-sign * x, sign * y, sign * z),
        )
    }

    /// The texel at a column and row from -1 to `size`. Off one side, it is the one that faces it across the edge;
    /// off two, it is any.
    #[inline(always)]
    fn texel_beyond(self, x: i32, y: i32, size: u32) -> u32 {
        // In half texels from the cube's centre, faces lie at ±size, and the outermost texel centres at ±(size - 1).
        let side = size as f32;
        let last = size as i32 - 1;
        let centred = |index: i32| float::clamp((2 * index - last) as f32, -side, side);
        let is_off = (x as u32 >= size) | (y as u32 >= size);
        let centre = self.world(Vec3::new(centred(x), centred(y), if is_off { side - 1.0 } else { side }));
        let face = Self::towards(centre);
        let index = |centred: f32| ((float::floor_to_i32(centred) + last) >> 1).max(0).min(last) as u32;
        let local = face.local(centre);
        (face.number() * size + index(local.y)) * size + index(local.x)
    }
}

#[derive(Clone, Copy)]
pub struct Cube {
    face: Face,
    /// `2 (u, v) - 1`.
    slopes: Vec2,
    /// One over the direction's component along the normal.
    inverse_depth: f32,
    is_valid: bool,
}

impl Cube {
    /// Adjoint of [`Projection::step`] for the step, in the face's frame. It is also that of `(u, v)` for the direction.
    #[inline(always)]
    fn local_backward(&self, d_uv: Vec2) -> Vec3 {
        d_uv.extend(-self.slopes.dot(d_uv)) * (0.5 * self.inverse_depth)
    }
}

impl Projection for Cube {
    const IS_CUBE: bool = true;

    #[inline(always)]
    fn of(at: Vec3, _: Boundary) -> Self {
        let face = Face::towards(at);
        let local = face.local(at);
        let is_valid = at.x.is_finite() & at.y.is_finite() & at.z.is_finite() & (local.z > 0.0);
        // Rounded divisions hold at any length, and choose the same texel on both devices.
        let slopes = if is_valid { local.truncate() / local.z } else { Vec2::ZERO };
        let inverse_depth = if local.z < f32::MIN_POSITIVE { 0.0 } else { float::recip(local.z) };
        Self { face, slopes, inverse_depth, is_valid }
    }

    #[inline(always)]
    fn is_valid(&self) -> bool {
        self.is_valid
    }

    #[inline(always)]
    fn step(&self, step: Vec3) -> Vec2 {
        let local = self.face.local(step);
        (local.truncate() - self.slopes * local.z) * (0.5 * self.inverse_depth)
    }

    #[inline(always)]
    fn backward(&self, steps: [Vec3; 2], d_uv: Differential<Vec2>) -> Differential<Vec3> {
        let mut d_at = d_uv.at;
        let mut d_depth = 0.0;
        let mut d_steps = [Vec3::ZERO; 2];
        for axis in 0..2 {
            // Steps that are not finite have no gradient, and must not spoil the direction's.
            if d_uv.steps[axis] != Vec2::ZERO {
                d_at -= d_uv.steps[axis] * (self.face.local(steps[axis]).z * self.inverse_depth);
                d_depth -= d_uv.steps[axis].dot(self.step(steps[axis])) * self.inverse_depth;
                d_steps[axis] = self.face.world(self.local_backward(d_uv.steps[axis]));
            }
        }
        Differential { at: self.face.world(self.local_backward(d_at) + Vec3::new(0.0, 0.0, d_depth)), steps: d_steps }
    }

    #[inline(always)]
    fn taps(&self, Extents { width: size, .. }: Extents, is_nearest: bool) -> Taps {
        let cell = |slope: f32| cell(float::mul_add(slope, 0.5, 0.5), size, is_nearest);
        let (x, along) = cell(self.slopes.x);
        let (y, down) = cell(self.slopes.y);
        let last = size - 1;
        let first = (self.face.number() * size + (y as u32).min(last)) * size + (x as u32).min(last);
        let mut taps = Taps::square(first, size, Vec2::new(along, down));
        let (crosses_x, crosses_y) = (x as u32 >= last, y as u32 >= last);
        if is_nearest {
            (taps.texels, taps.missing) = ([first; 4], Taps::ALL_BUT_FIRST);
        } else if crosses_x | crosses_y {
            for tap in 0..4 {
                taps.texels[tap] = self.face.texel_beyond(x + tap as i32 % 2, y + tap as i32 / 2, size);
            }
            taps.has_corner = crosses_x & crosses_y;
            taps.missing = u32::from(taps.has_corner) << (u32::from(x >= 0) + 2 * u32::from(y >= 0));
        }
        taps
    }
}
