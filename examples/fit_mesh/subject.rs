//! The true mesh, on the host, in coordinates where it just fits the unit ball.

use gradiance::{Triangle, Vec2, Vec3};
use gradiance_io::{Ball, Picture};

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
    /// Around the mesh, in its file's coordinates.
    pub ball: Ball,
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
