//! A scene that needs no files: painted balls and blocks on a slab, ray-traced exactly, with shadows.

use std::f32::consts::TAU;

use anyhow::Result;
use fastrand::Rng;
use gradiance::camera::{Camera, Pinhole};
use gradiance::{Vec2, Vec3, Vec4};
use gradiance_io::Photograph;
use rayon::prelude::*;

const TO_LIGHT: Vec3 = Vec3::new(0.48, -0.36, 0.8);
/// Where a pixel is sampled: a rotated grid.
const SUBPIXELS: [[f32; 2]; 4] = [[0.375, 0.125], [0.875, 0.375], [0.625, 0.875], [0.125, 0.625]];

enum Shape {
    Ball { radius: f32 },
    Block { half_size: Vec3 },
}

struct Solid {
    shape: Shape,
    centre: Vec3,
    /// The colour at an offset from the centre.
    paint: fn(Vec3) -> Vec3,
}

const SOLIDS: [Solid; 6] = [
    Solid {
        shape: Shape::Block { half_size: Vec3::new(0.85, 0.85, 0.06) },
        centre: Vec3::new(0.0, 0.0, -0.56),
        paint: |at| {
            Vec3::new(0.35, 0.45, 0.6).lerp(Vec3::new(0.9, 0.87, 0.8), edge((9.0 * at.x).sin() * (9.0 * at.y).sin()))
        },
    },
    Solid {
        shape: Shape::Ball { radius: 0.42 },
        centre: Vec3::new(-0.25, 0.25, -0.08),
        paint: |at| Vec3::new(0.9, 0.2, 0.15).lerp(Vec3::new(0.98, 0.85, 0.4), edge((20.0 * at.z + 9.0 * at.x).sin())),
    },
    Solid {
        shape: Shape::Block { half_size: Vec3::new(0.17, 0.17, 0.42) },
        centre: Vec3::new(0.5, 0.42, -0.08),
        paint: |at| Vec3::new(0.2, 0.65 + 0.5 * at.z, 0.5 - 0.6 * at.z),
    },
    Solid {
        shape: Shape::Ball { radius: 0.2 },
        centre: Vec3::new(0.5, 0.42, 0.54),
        paint: |_| Vec3::new(0.95, 0.6, 0.15),
    },
    Solid { shape: Shape::Ball { radius: 0.26 }, centre: Vec3::new(0.35, -0.42, -0.24), paint: |at| 0.55 + 1.6 * at },
    Solid {
        shape: Shape::Block { half_size: Vec3::new(0.2, 0.12, 0.14) },
        centre: Vec3::new(-0.45, -0.52, -0.36),
        paint: |_| Vec3::new(0.55, 0.3, 0.8),
    },
];

/// From 0 to 1 as `wave` passes 0.
fn edge(wave: f32) -> f32 {
    (0.5 + 2.5 * wave).clamp(0.0, 1.0)
}

impl Solid {
    /// How far a ray with a unit direction goes before it enters.
    fn distance(&self, origin: Vec3, direction: Vec3) -> Option<f32> {
        let to_centre = self.centre - origin;
        let (entry, exit) = match self.shape {
            Shape::Ball { radius } => {
                let middle = to_centre.dot(direction);
                let half_chord = (radius * radius - to_centre.length_squared() + middle * middle).sqrt();
                (middle - half_chord, middle + half_chord)
            }
            Shape::Block { half_size } => {
                let low = (to_centre - half_size) / direction;
                let high = (to_centre + half_size) / direction;
                (low.min(high).max_element(), low.max(high).min_element())
            }
        };
        (entry > 0.0 && entry < exit).then_some(entry)
    }

    fn normal(&self, offset: Vec3) -> Vec3 {
        match self.shape {
            Shape::Ball { radius } => offset / radius,
            Shape::Block { half_size } => Vec3::AXES[(offset.abs() - half_size).max_position()] * offset.signum(),
        }
    }
}

/// Colour and coverage. The surfaces are matt, so a model's colours need not depend on the view.
fn trace(origin: Vec3, direction: Vec3) -> Vec4 {
    let hits = SOLIDS.iter().filter_map(|solid| Some((solid.distance(origin, direction)?, solid)));
    let Some((distance, solid)) = hits.min_by(|a, b| a.0.total_cmp(&b.0)) else { return Vec4::ZERO };
    let point = origin + distance * direction;
    let normal = solid.normal(point - solid.centre);
    let lit = SOLIDS.iter().all(|other| other.distance(point + 1e-3 * normal, TO_LIGHT).is_none());
    let light = 0.55 + 0.1 * normal.z + if lit { 0.4 * normal.dot(TO_LIGHT).max(0.0) } else { 0.0 };
    ((solid.paint)(point - solid.centre) * light).extend(1.0)
}

fn photograph(camera: Camera) -> Photograph {
    Photograph::from_fn(String::new(), camera, |column, row| {
        let direction =
            |within| camera.direction(Vec2::new(column as f32, row as f32) + Vec2::from(within)).normalize();
        let sum: Vec4 = SUBPIXELS.into_iter().map(|within| trace(camera.position(), direction(within))).sum();
        let straight = (sum.truncate() / sum.w.max(1.0)).extend(sum.w / SUBPIXELS.len() as f32);
        (255.0 * straight + 0.5).to_array().map(|value| value as u8)
    })
}

/// Square pictures from all around and above. The scene lies within `[-1, 1]³`.
pub fn photographs(count: usize, size: usize, rng: &mut Rng) -> Result<Vec<Photograph>> {
    let place = |_| {
        let height = 0.05 + 0.9 * rng.f32();
        let eye = 3.4 * (Vec2::from_angle(TAU * rng.f32()) * (1.0 - height * height).sqrt()).extend(height);
        Camera::look_at(eye, -0.2 * Vec3::Z, Vec3::Z, Pinhole::from_fov_x(size, size, 0.69))
    };
    let cameras = (0..count).map(place).collect::<Result<Vec<_>, _>>()?;
    Ok(cameras.into_par_iter().map(photograph).collect())
}
