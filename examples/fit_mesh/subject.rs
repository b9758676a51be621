//! The true mesh, on the host, in a frame where it just fits the unit ball.

use anyhow::{Result, ensure};
use gradiance::{Triangle, Vec2, Vec3};
use gradiance_io::Picture;

/// The three vertex lists have one length, and may repeat a position.
#[derive(Default)]
pub struct Subject {
    pub positions: Vec<Vec3>,
    /// Linear albedo, where no texture applies.
    pub colors: Vec<Vec3>,
    /// `v` runs down a texture.
    pub uvs: Vec<Vec2>,
    /// One for each vertex. Smooth ones are computed without them.
    pub normals: Option<Vec<Vec3>>,
    pub indices: Vec<Triangle>,
    pub textures: Vec<Painted>,
    pub frame: Frame,
}

impl Subject {
    pub fn area(&self) -> f32 {
        let corners = self.indices.iter().map(|triangle| triangle.0.map(|vertex| self.positions[vertex as usize]));
        corners.map(|[a, b, c]| 0.5 * (b - a).cross(c - a).length()).sum()
    }
}

/// A texture in linear albedo, and the rows of `indices` that wear it.
pub struct Painted {
    pub picture: Picture,
    pub triangles: Vec<std::ops::Range<usize>>,
}

/// A place in a file's own units, in `f64` so that a small mesh far from the origin keeps its shape.
pub type Point = [f64; 3];

/// The ball around a mesh.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    centre: Point,
    radius: f64,
}

impl Frame {
    pub fn around(points: &[Point]) -> Result<Self> {
        ensure!(points.as_flattened().iter().all(|number| number.is_finite()), "a vertex is not a finite number");
        let centre = [0, 1, 2].map(|axis| {
            let along = points.iter().map(|point| point[axis]);
            along.clone().fold(f64::MAX, f64::min).midpoint(along.fold(f64::MIN, f64::max))
        });
        let distance = |point: &Point| (0..3).map(|axis| point[axis] - centre[axis]).fold(0.0, f64::hypot);
        let radius = points.iter().map(distance).fold(0.0, f64::max);
        ensure!(radius > 0.0, "all of its vertices are in one place");
        Ok(Self { centre, radius })
    }

    pub fn to_unit(self, point: Point) -> Vec3 {
        [0, 1, 2].map(|axis| ((point[axis] - self.centre[axis]) / self.radius) as f32).into()
    }

    pub fn to_file(self, point: Vec3) -> Point {
        [0, 1, 2].map(|axis| self.centre[axis] + self.radius * f64::from(point[axis]))
    }
}
