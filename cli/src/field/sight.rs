//! Which parts of space the cameras see.

use gradiance::camera::{Camera, Pinhole};
use gradiance::volume::Aabb;
use gradiance::{Vec2, Vec3};

use super::design::Design;

/// The share of a picture by which it is widened on each side, for new views that look a little past it.
const MARGIN: f32 = 0.05;

/// What a camera sees, in a field's coordinates.
pub struct Frustum {
    eye: Vec3,
    near: f32,
    /// Of its four sides, pointing in.
    normals: [Vec3; 4],
}

impl Frustum {
    pub fn new(camera: &Camera, design: &Design) -> Self {
        let Pinhole { width, height, .. } = camera.pinhole();
        let through =
            |place: Vec2| camera.direction((0.5 + (0.5 + MARGIN) * place) * Vec2::new(width as f32, height as f32));
        let middle = through(Vec2::ZERO);
        let normals = [Vec2::X, Vec2::Y, Vec2::NEG_X, Vec2::NEG_Y].map(|side| {
            let normal = through(side + side.perp()).cross(through(side - side.perp())).normalize();
            normal * normal.dot(middle).signum()
        });
        Self { eye: design.place(camera.position()), near: design.near, normals }
    }

    /// False only if none of the cell is seen.
    pub fn may_see(&self, cell: Aabb) -> bool {
        let centre = 0.5 * (cell.min + cell.max) - self.eye;
        let half = 0.5 * (cell.max - cell.min);
        self.normals.iter().all(|normal| normal.dot(centre) + normal.abs().dot(half) >= 0.0)
            && (centre.abs() + half).length_squared() >= self.near * self.near
    }
}
