//! Between an input's own coordinates and the unit ball, in which meshes are fitted and drawn.

use gradiance::camera::{Camera, Convention};
use gradiance::{Mat4, Result, Vec3};

/// A place in the input's coordinates, in `f64` so that a small mesh far from the origin keeps its shape.
pub type Point = [f64; 3];

/// A ball.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub centre: Point,
    pub radius: f64,
}

impl Frame {
    /// None if all points are in one place.
    pub fn around(points: &[Point]) -> Option<Self> {
        let centre = [0, 1, 2].map(|axis| {
            let along = points.iter().map(|point| point[axis]);
            along.clone().fold(f64::MAX, f64::min).midpoint(along.fold(f64::MIN, f64::max))
        });
        let distance = |point: &Point| (0..3).map(|axis| point[axis] - centre[axis]).fold(0.0, f64::hypot);
        let radius = points.iter().map(distance).fold(0.0, f64::max);
        radius.is_normal().then_some(Self { centre, radius })
    }

    /// The ball that has this centre and radius within this one.
    pub fn inner(&self, centre: Vec3, radius: f32) -> Self {
        Self { centre: self.restore(centre), radius: self.radius * f64::from(radius) }
    }

    pub fn place(&self, point: Point) -> Vec3 {
        [0, 1, 2].map(|axis| ((point[axis] - self.centre[axis]) / self.radius) as f32).into()
    }

    pub fn restore(&self, point: Vec3) -> Point {
        [0, 1, 2].map(|axis| self.centre[axis] + self.radius * f64::from(point[axis]))
    }

    /// The same camera in the unit ball's coordinates.
    pub fn camera(&self, camera: &Camera) -> Result<Camera> {
        let pose = camera.pose(Convention::OpenCv);
        let eye = self.place(camera.position().to_array().map(f64::from)).extend(1.0);
        let pose = Mat4::from_cols(pose.x_axis.normalize(), pose.y_axis.normalize(), pose.z_axis.normalize(), eye);
        Camera::from_pose(pose, Convention::OpenCv, camera.pinhole())
    }
}
