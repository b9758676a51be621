//! A made-up trained capture: flat, unequal Gaussians on surfaces, most of them faint.

use std::f32::consts::{PI, TAU};

use fastrand::Rng;
use gradiance::glam::Quat;
use gradiance::splats::*;
use gradiance::{Device, Mat4, Result, Tensor, Vec3, Vec4};
use rayon::prelude::*;

use crate::inputs::{normal, normal3};

pub struct Park {
    /// Raw, as they are trained.
    pub gaussians: Gaussians,
    pub scales: Tensor<Vec3>,
    pub opacities: Tensor<f32>,
    pub viewmats: Tensor<Mat4>,
    pub intrinsics: Tensor<Vec4>,
    pub height: usize,
    pub width: usize,
}

/// A point on a surface, its normal, and that surface's area over its share of the Gaussians.
fn surface(rng: &mut Rng) -> (Vec3, Vec3, f32) {
    let outward = normal3(rng).normalize();
    let around = |angle: f32| Vec3::new(angle.cos(), angle.sin(), 0.0);
    match rng.f32() {
        ..0.3 => {
            let distance = 0.5 + 7.5 * rng.f32();
            (distance * around(TAU * rng.f32()), Vec3::Z, 15.0 * PI * distance / 0.3)
        }
        ..0.5 => (0.8 * (outward + Vec3::Z), outward, 4.0 * PI * 0.64 / 0.2),
        ..0.8 => {
            let bush = 6.0 * around(TAU * rng.u32(..12) as f32 / 12.0);
            (bush + 0.7 * (outward + Vec3::Z), outward, 48.0 * PI * 0.49 / 0.3)
        }
        _ => {
            let upward = outward.with_z(outward.z.abs());
            (8.0 * upward, upward, 2.0 * PI * 64.0 / 0.2)
        }
    }
}

/// A mean, a quaternion, scales and a logit.
fn gaussian(rng: &mut Rng, count: usize) -> (Vec3, Vec4, Vec3, f32) {
    let (point, outward, area) = surface(rng);
    let spacing = (area / count as f32).sqrt();
    let scales = spacing * Vec3::new(0.6, 0.6, 0.12) * (0.7 * (normal(rng) + normal3(rng))).exp();
    let tilt = Quat::from_rotation_arc(Vec3::Z, (outward + 0.3 * normal3(rng)).normalize());
    let [x, y, z, w] = (tilt * Quat::from_rotation_z(TAU * rng.f32())).to_array();
    let logit = if rng.f32() < 0.25 { 3.0 + 1.5 * normal(rng) } else { -2.0 + 1.2 * normal(rng) };
    (point + spacing * normal(rng) * outward, Vec4::new(w, x, y, z), scales.min(Vec3::splat(0.35)), logit)
}

fn viewmat(view: usize) -> Mat4 {
    let (sin, cos) = (0.5 * PI * view as f32).sin_cos();
    let eye = Vec3::new(4.0 * cos, 4.0 * sin, 1.6);
    let ahead = (0.6 * Vec3::Z - eye).normalize();
    let right = ahead.cross(Vec3::Z).normalize();
    Mat4::from_cols(right.extend(0.0), ahead.cross(right).extend(0.0), ahead.extend(0.0), eye.extend(1.0)).inverse()
}

impl Park {
    /// The pictures are `zoom` times 1920 by 1080.
    pub fn new(device: &Device, count: usize, views: usize, zoom: f32) -> Result<Self> {
        let rng = |row: usize, stream: u64| Rng::with_seed(stream << 32 | row as u64).fork();
        let rows: Vec<_> = (0..count).into_par_iter().map(|row| gaussian(&mut rng(row, 1), count)).collect();
        let mut coeffs = vec![0.0; count * 48];
        coeffs.par_chunks_mut(48).enumerate().for_each(|(row, values)| {
            let mut rng = rng(row, 2);
            (0..48).for_each(|index| values[index] = normal(&mut rng) * if index < 3 { 0.8 } else { 0.05 });
        });
        macro_rules! column {
            (|$row:ident| $value:expr) => {
                device.upload(&Vec::from_iter(rows.iter().map(|$row| $value)), [count])?
            };
        }
        let [height, width] = [1080.0, 1920.0].map(|side: f32| (side * zoom).round());
        Ok(Self {
            gaussians: Gaussians {
                means: column!(|row| row.0),
                quats: column!(|row| row.1),
                scales: column!(|row| row.2.map(f32::ln)),
                opacities: column!(|row| row.3),
                coeffs: device.upload(&coeffs, [count, 16, 3])?,
            },
            scales: column!(|row| row.2),
            opacities: column!(|row| 1.0 / (1.0 + (-row.3).exp())),
            viewmats: device.upload(&Vec::from_iter((0..views).map(viewmat)), [views])?,
            intrinsics: device.full(Vec4::new(1400.0 * zoom, 1400.0 * zoom, 0.5 * width, 0.5 * height), [views])?,
            height: height as usize,
            width: width as usize,
        })
    }

    pub fn projection(&self) -> ProjectGaussians<'_> {
        let inputs = ProjectGaussiansInputs {
            means: self.gaussians.means.view(),
            quats: self.gaussians.quats.view(),
            scales: self.scales.view(),
            viewmats: self.viewmats.view(),
            intrinsics: self.intrinsics.view(),
            height: self.height,
            width: self.width,
        };
        ProjectGaussians::new(inputs).opacities(self.opacities.view())
    }

    /// It has no colours yet.
    pub fn rendering(&self) -> RenderGaussians<'_> {
        RenderGaussians::new(RenderGaussiansInputs {
            means: self.gaussians.means.view(),
            quats: self.gaussians.quats.view(),
            scales: self.scales.view(),
            opacities: self.opacities.view(),
            viewmats: self.viewmats.view(),
            intrinsics: self.intrinsics.view(),
            height: self.height,
            width: self.width,
        })
    }

    /// Blends the `ellipses` that its projection gave.
    pub fn blending<'a>(
        &'a self,
        ellipses: &'a ProjectGaussiansOutputs,
        colors: &'a Tensor<f32>,
    ) -> Result<RasterizeGaussians<'a>> {
        Ok(RasterizeGaussians::new(RasterizeGaussiansInputs {
            means2d: ellipses.means2d.view(),
            conics: ellipses.conics.view(),
            depths: ellipses.depths.view(),
            opacities: self.opacities.view().broadcast(ellipses.depths.shape())?,
            colors: colors.view(),
            height: self.height,
            width: self.width,
        }))
    }
}
