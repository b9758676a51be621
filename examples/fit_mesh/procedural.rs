//! The default subject and sky.

use anyhow::{Context, Result};
use gradiance::{Vec3, glam::vec3};
use gradiance_io::{Ball, linear_from_srgb};

use crate::sphere::{Sphere, paint};
use crate::subject::{Painted, Subject};

/// Directions from the middle of a piglet that faces +z. It is symmetric in x.
const SNOUT: Vec3 = vec3(0.0, -0.05, 1.0);
const EAR: Vec3 = vec3(0.5, 0.85, 0.6);
const LEGS: [Vec3; 2] = [vec3(0.48, -1.0, 0.55), vec3(0.48, -1.0, -0.6)];
const TAIL: Vec3 = vec3(0.0, 0.35, -1.0);
const EYE: Vec3 = vec3(0.34, 0.3, 1.0);
const NOSTRIL: Vec3 = vec3(0.075, -0.05, 1.0);

/// 1 near `centre`, falling to 0 at about `width` radians from it; the higher the `power`, the more abruptly.
fn spot(direction: Vec3, centre: Vec3, width: f32, power: i32) -> f32 {
    (-(direction.with_x(direction.x.abs()).distance(centre.normalize()) / width).powi(power)).exp()
}

fn piglet_shape(direction: Vec3) -> Vec3 {
    let body = 1.0 / (direction / vec3(0.56, 0.54, 0.7)).length();
    let legs: f32 = LEGS.iter().map(|&leg| 0.26 * spot(direction, leg, 0.24, 4)).sum();
    let head = 0.16 * spot(direction, SNOUT, 0.25, 6) + 0.26 * spot(direction, EAR, 0.17, 2);
    direction * (body + legs + head + 0.13 * spot(direction, TAIL, 0.11, 2))
}

fn piglet_color(direction: Vec3) -> Vec3 {
    let Vec3 { x, y, z } = direction;
    let blotches =
        (6.0 * x + 1.0).sin() * (5.0 * y + 2.0 * z).sin() + (7.0 * z + 2.0 * x).sin() * 0.6 - 2.5 * (z - 0.35).max(0.0);
    let layers = [
        (vec3(0.36, 0.24, 0.22), (14.0 * (blotches - 0.6)).clamp(0.0, 1.0)),
        (vec3(0.9, 0.42, 0.45), spot(direction, SNOUT, 0.23, 12) + spot(direction, EAR, 0.16, 4)),
        (vec3(0.3, 0.22, 0.22), LEGS.iter().map(|&leg| spot(direction, leg, 0.18, 12)).sum()),
        (vec3(0.4, 0.15, 0.17), spot(direction, NOSTRIL, 0.045, 8)),
        (Vec3::splat(0.95), spot(direction, EYE, 0.11, 12)),
        (Vec3::splat(0.12), spot(direction, EYE, 0.06, 10)),
    ];
    linear_from_srgb(layers.iter().fold(vec3(0.93, 0.68, 0.62), |below, &(color, share)| below.lerp(color, share)))
}

pub fn piglet() -> Result<Subject> {
    let sphere = Sphere::new(56)?;
    let mut points = vec![[0.0; 3]; sphere.uvs.len()];
    for (welded, split) in sphere.indices.iter().zip(&sphere.uv_indices) {
        for (vertex, point) in welded.0.into_iter().zip(split.0) {
            points[point as usize] = piglet_shape(sphere.directions[vertex as usize]).to_array().map(f64::from);
        }
    }
    let ball = Ball::around(&points).context("the piglet has no size")?;
    let everywhere = 0..sphere.indices.len();
    Ok(Subject {
        positions: points.iter().map(|&point| ball.place(point)).collect(),
        colors: vec![Vec3::ZERO; points.len()],
        uvs: sphere.uvs,
        normals: None,
        indices: sphere.uv_indices,
        textures: vec![Painted { picture: paint(192, piglet_color), triangles: vec![everywhere] }],
        ball,
    })
}

/// A blue sky over brown ground, with a warm sun and a cool lamp.
pub fn sky(direction: Vec3) -> Vec3 {
    let glow = |centre: Vec3, width: f32| (-(direction.distance(centre.normalize()) / width).powi(2)).exp();
    let above = vec3(0.7, 0.75, 0.8).lerp(vec3(0.25, 0.42, 0.85), direction.y.max(0.0).sqrt());
    vec3(0.3, 0.25, 0.2).lerp(above, (0.5 + 8.0 * direction.y).clamp(0.0, 1.0))
        + vec3(40.0, 33.0, 22.0) * glow(vec3(0.7, 0.75, 0.6), 0.15)
        + vec3(4.0, 7.0, 10.0) * glow(vec3(-1.0, 0.25, -0.5), 0.22)
}
