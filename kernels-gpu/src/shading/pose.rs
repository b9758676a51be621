//! A rotation vector and a translation as a matrix, by way of the unit quaternion, which has no cancellation near 0.
//!
//! Grassia, "Practical Parameterization of Rotations Using the Exponential Map", JGT 3(3), 1998.

use core::f32::consts::{FRAC_1_PI, PI};

use glam::Vec3;

use crate::map::{Adjoint, Map};
use crate::math::float::{self, mul_add, polynomial};

/// What `PI` lacks of π.
const PI_REST: f32 = -8.742_278e-8;
/// Series in `x²` for `|x| ≤ π/2`: `cos x`, `sin x / x`, and the derivative of the latter by `x²`.
const COS: [f32; 7] = [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0, 1.0 / 479_001_600.0];
const SINC: [f32; 6] = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0];
const SINC_SLOPE: [f32; 5] = [SINC[1], 2.0 * SINC[2], 3.0 * SINC[3], 4.0 * SINC[4], 5.0 * SINC[5]];

/// The quaternion `(scale · rotation, real)`.
struct Turn {
    scale: f32,
    /// The derivative of `scale` by the squared angle.
    scale_slope: f32,
    real: f32,
}

impl Turn {
    #[inline(always)]
    fn of(rotation: Vec3) -> Self {
        let angle = float::sqrt_rounded(rotation.dot(rotation));
        // Dropping whole turns may negate the quaternion, which leaves the matrix as it is.
        let turns = float::round_ties_even(0.5 * FRAC_1_PI * angle);
        let half = mul_add(turns, -PI_REST, mul_add(turns, -PI, 0.5 * angle));
        let square = half * half;
        let inverse = float::recip(angle);
        let is_reduced = turns != 0.0;
        let real = polynomial(square, COS);
        let scale = polynomial(square, SINC) * if is_reduced { half * inverse } else { 0.5 };
        let far = (0.25 * real - 0.5 * scale) * inverse * inverse;
        let near = 0.125 * polynomial(square, SINC_SLOPE);
        Self { scale, scale_slope: if is_reduced { far } else { near }, real }
    }
}

type Column = [f32; 4];

#[inline(always)]
fn xyz([x, y, z, _]: Column) -> Vec3 {
    Vec3::new(x, y, z)
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PoseMatrix;

impl Map for PoseMatrix {
    type In = (Vec3, Vec3);
    type Out = (Column, Column, Column, Column);

    /// The outputs are most of the traffic, and of the registers.
    const ITEMS: usize = 1;

    #[inline(always)]
    fn apply(&self, (rotation, translation): Self::In) -> Self::Out {
        let Turn { scale, real: w, .. } = Turn::of(rotation);
        let Vec3 { x, y, z } = scale * rotation;
        (
            [1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y + w * z), 2.0 * (x * z - w * y), 0.0],
            [2.0 * (x * y - w * z), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z + w * x), 0.0],
            [2.0 * (x * z + w * y), 2.0 * (y * z - w * x), 1.0 - 2.0 * (x * x + y * y), 0.0],
            [translation.x, translation.y, translation.z, 1.0],
        )
    }
}

impl Adjoint for PoseMatrix {
    #[inline(always)]
    fn adjoint(&self, (rotation, _): Self::In, (d_x, d_y, d_z, d_origin): Self::Out) -> Self::In {
        let Turn { scale, scale_slope, real } = Turn::of(rotation);
        let d_x = xyz(d_x);
        let d_y = xyz(d_y);
        let d_z = xyz(d_z);
        // The rotation is (1 − 2 v·v) I + 2 v vᵀ + 2 real [v]×.
        let v = scale * rotation;
        let skew = Vec3::new(d_y.z - d_z.y, d_z.x - d_x.z, d_x.y - d_y.x);
        let symmetric = d_x * v.x + d_y * v.y + d_z * v.z + Vec3::new(d_x.dot(v), d_y.dot(v), d_z.dot(v));
        let d_v = 2.0 * (symmetric + real * skew) - 4.0 * (d_x.x + d_y.y + d_z.z) * v;
        let d_real = 2.0 * skew.dot(v);
        let d_angle_sq = scale_slope * rotation.dot(d_v) - 0.25 * scale * d_real;
        (scale * d_v + 2.0 * d_angle_sq * rotation, xyz(d_origin))
    }
}
