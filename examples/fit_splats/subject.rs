//! A made-up subject, ray traced, so that no set of Gaussians draws it exactly.

use std::f32::consts::TAU;

use anyhow::Result;
use gradiance::camera::{Camera, Pinhole};
use gradiance::{Vec2, Vec3};
use gradiance_io::Picture;

/// Centre, radius and colour.
const BALLS: [(Vec3, f32, Vec3); 5] = [
    (Vec3::new(0.0, 0.0, 0.0), 0.5, Vec3::new(0.9, 0.35, 0.2)),
    (Vec3::new(0.62, 0.2, -0.2), 0.3, Vec3::new(0.2, 0.6, 0.9)),
    (Vec3::new(-0.5, 0.45, 0.25), 0.27, Vec3::new(0.3, 0.8, 0.3)),
    (Vec3::new(-0.2, -0.65, -0.15), 0.3, Vec3::new(0.9, 0.8, 0.2)),
    (Vec3::new(0.15, -0.15, 0.68), 0.2, Vec3::new(0.7, 0.4, 0.9)),
];
/// Rays along each side of a pixel.
const RAYS: usize = 3;

/// Cameras spread evenly over a sphere, but for its poles.
pub fn cameras(count: usize, size: usize) -> Result<Vec<Camera>> {
    let camera = |index: usize| {
        let height = 1.8 * (index as f32 + 0.5) / count as f32 - 0.9;
        let around = Vec2::from_angle(0.381_966 * TAU * index as f32) * (1.0 - height * height).sqrt();
        Ok(Camera::look_at(3.0 * around.extend(height), Vec3::ZERO, Vec3::Z, Pinhole::from_fov_y(size, size, 0.7))?)
    };
    (0..count).map(camera).collect()
}

/// Striped, glossy balls on black.
fn trace(origin: Vec3, direction: Vec3) -> Vec3 {
    let hits = BALLS.iter().filter_map(|&(centre, radius, color)| {
        let along = (centre - origin).dot(direction);
        let inside = radius * radius - (centre - origin).reject_from_normalized(direction).length_squared();
        (inside > 0.0).then(|| (along - inside.sqrt(), centre, color))
    });
    let Some((distance, centre, color)) = hits.min_by(|a, b| a.0.total_cmp(&b.0)) else { return Vec3::ZERO };
    let point = origin + distance * direction;
    let normal = (point - centre).normalize();
    let light = Vec3::new(0.5, -0.3, 0.8).normalize();
    let stripes = 0.75 + 0.25 * (24.0 * point.z + 3.0 * (7.0 * point.x).sin()).sin();
    let gloss = direction.reflect(normal).dot(light).max(0.0).powi(6);
    color * stripes * (0.6 + 0.3 * normal.dot(light)) + 0.15 * gloss
}

pub fn photograph(camera: &Camera) -> Picture {
    let Pinhole { width, height, .. } = camera.pinhole();
    Picture::from_fn(width, height, |x, y| {
        let ray = |index: usize| {
            let within = (Vec2::new((index % RAYS) as f32, (index / RAYS) as f32) + 0.5) / RAYS as f32;
            trace(camera.position(), camera.direction(Vec2::new(x as f32, y as f32) + within).normalize())
        };
        (0..RAYS * RAYS).map(ray).sum::<Vec3>() / (RAYS * RAYS) as f32
    })
}
