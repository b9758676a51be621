//! Between a file's own coordinates and the unit ball.

use gradiance::Vec3;

/// Takes the `f64` positions of a [`Mesh`](crate::Mesh) or an [`Asset`](crate::Asset) to `f32` and back. A small mesh far
/// from the origin keeps its shape that way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ball {
    /// In the file's coordinates.
    pub center: [f64; 3],
    /// In the file's units.
    pub radius: f64,
}

impl Default for Ball {
    /// The unit ball.
    fn default() -> Self {
        Self { center: [0.0; 3], radius: 1.0 }
    }
}

impl Ball {
    /// Around the middle of the points' box, and through the furthest. `None` if all are in one place.
    pub fn around(points: &[[f64; 3]]) -> Option<Self> {
        let center = [0, 1, 2].map(|axis| {
            let along = points.iter().map(|point| point[axis]);
            along.clone().fold(f64::MAX, f64::min).midpoint(along.fold(f64::MIN, f64::max))
        });
        let distance = |point: &[f64; 3]| (0..3).map(|axis| point[axis] - center[axis]).fold(0.0, f64::hypot);
        let radius = points.iter().map(distance).fold(0.0, f64::max);
        radius.is_normal().then_some(Self { center, radius })
    }

    /// Into the coordinates in which this is the unit ball.
    pub fn place(&self, point: [f64; 3]) -> Vec3 {
        [0, 1, 2].map(|axis| ((point[axis] - self.center[axis]) / self.radius) as f32).into()
    }

    /// Back to the file's.
    pub fn restore(&self, point: Vec3) -> [f64; 3] {
        [0, 1, 2].map(|axis| self.center[axis] + self.radius * f64::from(point[axis]))
    }
}
