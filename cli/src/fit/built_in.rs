//! A small scene that needs no files: painted balls on a chequered table, ray traced, with `−y` up as in most captures.

use std::f32::consts::TAU;

use gradiance::camera::{Camera, Pinhole};
use gradiance::{Vec2, Vec3, Vec4};
use gradiance_io::Photograph;
use rayon::prelude::*;

use super::memory::require_pictures;

const VIEWS: usize = 48;
const TABLE_RADIUS: f32 = 1.1;
const TO_LIGHT: Vec3 = Vec3::new(0.48, -0.8, -0.36);
/// Where each stands on the table, its radius and its colour.
const BALLS: [(Vec2, f32, Vec3); 4] = [
    (Vec2::new(-0.1, 0.1), 0.42, Vec3::new(0.9, 0.3, 0.2)),
    (Vec2::new(0.6, 0.3), 0.25, Vec3::new(0.2, 0.5, 0.9)),
    (Vec2::new(0.2, -0.6), 0.22, Vec3::new(0.95, 0.8, 0.2)),
    (Vec2::new(-0.65, -0.35), 0.18, Vec3::new(0.3, 0.75, 0.35)),
];
/// Where a pixel is sampled: a rotated grid.
const SUBPIXELS: [[f32; 2]; 4] = [[0.375, 0.125], [0.875, 0.375], [0.625, 0.875], [0.125, 0.625]];

/// The distance, normal and paint of the nearest surface.
fn hit(origin: Vec3, direction: Vec3) -> Option<(f32, Vec3, Vec3)> {
    let balls = BALLS.iter().map(|&(place, radius, color)| {
        let centre = Vec3::new(place.x, -radius, place.y) - origin;
        let inside = radius * radius - centre.reject_from_normalized(direction).length_squared();
        let distance = centre.dot(direction) - inside.sqrt();
        let normal = (distance * direction - centre) / radius;
        (distance, normal, if (9.0 * normal.y + 3.0 * normal.x).sin() > 0.6 { Vec3::splat(0.95) } else { color })
    });
    let distance = -origin.y / direction.y;
    let point = origin + distance * direction;
    let is_dark = ((4.0 * point.x).floor() + (4.0 * point.z).floor()) % 2.0 == 0.0;
    let paint = if is_dark { Vec3::new(0.45, 0.33, 0.25) } else { Vec3::new(0.85, 0.78, 0.65) };
    let table = (point.length() < TABLE_RADIUS).then_some((distance, Vec3::NEG_Y, paint));
    // A ray that misses a ball has a distance of NaN.
    balls.chain(table).filter(|hit| hit.0 > 1e-3).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// Colour and coverage.
fn trace(origin: Vec3, direction: Vec3) -> Vec4 {
    let Some((distance, normal, paint)) = hit(origin, direction) else { return Vec4::ZERO };
    let is_lit = hit(origin + distance * direction, TO_LIGHT).is_none();
    let light = 0.6 + if is_lit { 0.4 * normal.dot(TO_LIGHT).max(0.0) } else { 0.0 };
    (paint * light).extend(1.0)
}

pub fn photographs(size: usize) -> anyhow::Result<Vec<Photograph>> {
    let pinhole = Pinhole::from_fov_x(size, size, 0.7);
    require_pictures(VIEWS, pinhole, 5)?;
    let photograph = |index: usize| {
        let height = 0.25 + 0.65 * (index as f32 * 0.618_034).fract();
        let around = Vec2::from_angle(TAU * index as f32 / VIEWS as f32) * (1.0 - height * height).sqrt();
        let eye = 3.4 * Vec3::new(around.x, -height, around.y);
        let camera = Camera::look_at(eye, -0.1 * Vec3::Y, Vec3::NEG_Y, pinhole)?;
        Ok(Photograph::from_fn(format!("{index:02}"), camera, |column, row| {
            let direction = |within| camera.direction(Vec2::new(column as f32, row as f32) + Vec2::from(within));
            let sum: Vec4 = SUBPIXELS.into_iter().map(|within| trace(eye, direction(within).normalize())).sum();
            let straight = (sum.truncate() / sum.w.max(1.0)).extend(sum.w / SUBPIXELS.len() as f32);
            (255.0 * straight + 0.5).to_array().map(|value| value as u8)
        }))
    };
    (0..VIEWS).into_par_iter().map(photograph).collect()
}
