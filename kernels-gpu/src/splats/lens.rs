//! From camera space to the image plane, with the Jacobian, in units of the focal length.

use glam::{Vec2, Vec3};

use crate::math::float;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Model {
    Pinhole,
    Orthographic,
    Fisheye,
}

/// A point of the image plane and the rows of its Jacobian, or their gradients.
#[derive(Clone, Copy)]
pub struct Imaged {
    pub point: Vec2,
    pub rows: [Vec3; 2],
}

/// The range to which a pinhole's Jacobian clamps `x / z` and `y / z`.
pub type Slopes = [Vec2; 2];

/// Derivative number `ORDER` of `atan(√w) / √w`, for `w` up to ¼.
#[inline(always)]
fn arctangent_series<const ORDER: usize>(w: f32) -> f32 {
    let coefficients = const {
        let mut coefficients = [0.0; 13];
        let mut index = 0;
        while index < coefficients.len() {
            let power = index + ORDER;
            let falling = if ORDER == 0 {
                1
            } else if ORDER == 1 {
                power
            } else {
                power * (power - 1)
            };
            coefficients[index] = (1.0 - 2.0 * (power % 2) as f32) * falling as f32 / (2 * power + 1) as f32;
            index += 1;
        }
        coefficients
    };
    float::polynomial(w, coefficients)
}

/// A fisheye's `f = θ / r`, then `2 ∂f/∂r²`, the same derivative of that, and `∂f/∂z`.
#[inline(always)]
fn fisheye_terms(Vec3 { x, y, z }: Vec3) -> [f32; 4] {
    let square = x * x + y * y;
    let h = -float::recip(square + z * z);
    if square < 0.25 * z * z {
        let inverse = float::recip(z);
        let scale = inverse * inverse;
        let w = square * scale;
        let first = 2.0 * arctangent_series::<1>(w) * inverse * scale;
        [arctangent_series::<0>(w) * inverse, first, 4.0 * arctangent_series::<2>(w) * inverse * scale * scale, h]
    } else {
        // Halving the angle twice brings it into the range of the series.
        let half = z + float::sqrt(square + z * z);
        let quarter = float::recip(half + float::sqrt(square + half * half));
        let f = 4.0 * quarter * arctangent_series::<0>(square * quarter * quarter);
        let first = (-z * h - f) * float::recip(square);
        [f, first, (-2.0 * z * h * h - 3.0 * first) * float::recip(square), h]
    }
}

impl Model {
    #[inline(always)]
    pub fn image(self, position: Vec3, [low, high]: Slopes) -> Imaged {
        let Vec3 { x, y, z } = position;
        let across = position.truncate();
        match self {
            Self::Orthographic => Imaged { point: across, rows: [Vec3::X, Vec3::Y] },
            Self::Pinhole => {
                let inverse = float::recip(z);
                let point = across * inverse;
                let slope = point.max(low).min(high) * -inverse;
                Imaged { point, rows: [Vec3::new(inverse, 0.0, slope.x), Vec3::new(0.0, inverse, slope.y)] }
            }
            Self::Fisheye => {
                let [f, g, _, h] = fisheye_terms(position);
                let rows = [Vec3::new(f + x * x * g, x * y * g, x * h), Vec3::new(x * y * g, f + y * y * g, y * h)];
                Imaged { point: across * f, rows }
            }
        }
    }

    #[inline(always)]
    pub fn image_backward(self, position: Vec3, [low, high]: Slopes, imaged: &Imaged, d: &Imaged) -> Vec3 {
        let Vec3 { x, y, z } = position;
        let [d_top, d_bottom] = d.rows;
        match self {
            Self::Orthographic => d.point.extend(0.0),
            Self::Pinhole => {
                let inverse = float::recip(z);
                let d_point = d.point
                    + Vec2::new(
                        float::clamp_backward(imaged.point.x, low.x, high.x, -d_top.z * inverse),
                        float::clamp_backward(imaged.point.y, low.y, high.y, -d_bottom.z * inverse),
                    );
                let d_log_z = d_point.dot(imaged.point) + d_top.dot(imaged.rows[0]) + d_bottom.dot(imaged.rows[1]);
                d_point.extend(-d_log_z) * inverse
            }
            Self::Fisheye => {
                let [f, g, second, h] = fisheye_terms(position);
                let d_mixed = d_top.y + d_bottom.x;
                let d_f = d.point.x * x + d.point.y * y + d_top.x + d_bottom.y;
                let d_g = d_top.x * x * x + d_mixed * x * y + d_bottom.y * y * y;
                let d_h = d_top.z * x + d_bottom.z * y;
                let radial = d_f * g + d_g * second + 2.0 * d_h * h * h;
                Vec3::new(
                    d.point.x * f + g * (2.0 * d_top.x * x + d_mixed * y) + d_top.z * h + radial * x,
                    d.point.y * f + g * (2.0 * d_bottom.y * y + d_mixed * x) + d_bottom.z * h + radial * y,
                    d_f * h + 2.0 * h * h * (d_g + d_h * z),
                )
            }
        }
    }
}
