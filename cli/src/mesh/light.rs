//! Environment lights, with `+y` up.

use std::path::Path;

use anyhow::Result;
use gradiance::Vec3;
use gradiance::glam::vec3;
use gradiance_io::{Cube, Picture};

/// The side of every cube map of light. The prefilter's cost goes with its fourth power.
pub const LIGHT_SIZE: usize = 64;

/// A latitude-longitude panorama as a light.
///
/// # Errors
/// Those of [`Picture::open_panorama`].
pub fn open_light(path: &Path) -> Result<Cube> {
    Ok(Cube::from_lat_long(&Picture::open_panorama(path)?, LIGHT_SIZE))
}

fn glow(direction: Vec3, centre: Vec3, width: f32) -> f32 {
    (-(direction.distance(centre.normalize()) / width).powi(2)).exp()
}

/// A blue sky over brown ground, with a warm sun.
pub fn sky() -> Cube {
    Cube::from_fn(LIGHT_SIZE, 2, |direction| {
        let above = vec3(0.8, 0.85, 0.9).lerp(vec3(0.35, 0.5, 0.9), direction.y.max(0.0).sqrt());
        vec3(0.35, 0.3, 0.25).lerp(above, (0.5 + 8.0 * direction.y).clamp(0.0, 1.0))
            + vec3(60.0, 52.0, 38.0) * glow(direction, vec3(0.7, 0.75, 0.6), 0.15)
    })
}

/// A dim room with a warm lamp and a cool one, both far from the sun of [`sky`].
pub fn lamps() -> Cube {
    Cube::from_fn(LIGHT_SIZE, 2, |direction| {
        Vec3::splat(0.25)
            + vec3(20.0, 16.0, 11.0) * glow(direction, vec3(-1.0, 0.5, 0.4), 0.3)
            + vec3(5.0, 8.0, 12.0) * glow(direction, vec3(0.6, -0.2, -1.0), 0.3)
    })
}

pub fn scaled(light: &Cube, factors: Vec3) -> Cube {
    Cube { size: light.size, texels: light.texels.iter().map(|&texel| factors * texel).collect() }
}
