//! Cameras all round the unit ball.

use std::f32::consts::TAU;

use anyhow::Result;
use fastrand::Rng;
use gradiance::autodiff::Var;
use gradiance::camera::{Camera, Pinhole};
use gradiance::{Device, Mat4, Vec2, Vec3};

const DISTANCE: f32 = 3.5;
/// A little more than the ball spans from that distance.
const FIELD_OF_VIEW: f32 = 0.6;

pub struct Cameras {
    clip_matrices: Var<Mat4>,
    eyes: Var<Vec3>,
    pub count: usize,
}

/// Some of the cameras, and the side of their square pictures.
pub struct Shots {
    /// `[B]`.
    pub clip_matrices: Var<Mat4>,
    /// `[B, 1, 1]`.
    pub eyes: Var<Vec3>,
    pub size: usize,
}

impl Cameras {
    /// One camera along each direction, which may have any length.
    pub fn along(device: &Device, directions: &[Vec3]) -> Result<Self> {
        let eyes: Vec<Vec3> = directions.iter().map(|direction| DISTANCE * direction.normalize()).collect();
        let clip_matrix = |&eye: &Vec3| {
            Camera::look_at(eye, Vec3::ZERO, Vec3::Y, Pinhole::from_fov_y(1, 1, FIELD_OF_VIEW))?
                .clip_matrix(1.0, 2.0 * DISTANCE)
        };
        let matrices: Vec<Mat4> = eyes.iter().map(clip_matrix).collect::<Result<_, _>>()?;
        Ok(Self {
            clip_matrices: device.upload(&matrices, [eyes.len()])?.into(),
            eyes: device.upload(&eyes, [eyes.len(), 1, 1])?.into(),
            count: eyes.len(),
        })
    }

    /// Follows a low-discrepancy sequence from a random start, so that any few in a row see all sides.
    pub fn spread(device: &Device, count: usize, rng: &mut Rng) -> Result<Self> {
        const STRIDE: Vec2 = Vec2::new(0.754_877_7, 0.569_840_3);
        let start = Vec2::new(rng.f32(), rng.f32());
        let direction = |index: usize| {
            let place = (start + STRIDE * index as f32).fract();
            // Straight above or below, a camera would have no way up.
            let height = 0.999 * (2.0 * place.y - 1.0);
            let around = Vec2::from_angle(TAU * place.x) * (1.0 - height * height).sqrt();
            Vec3::new(around.x, height, around.y)
        };
        Self::along(device, &(0..count).map(direction).collect::<Vec<_>>())
    }

    pub fn shots(&self, range: std::ops::Range<usize>, size: usize) -> Shots {
        Shots { clip_matrices: self.clip_matrices.slice(0, range.clone()), eyes: self.eyes.slice(0, range), size }
    }
}
