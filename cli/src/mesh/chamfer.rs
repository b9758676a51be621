//! The distance between two surfaces.

use fastrand::Rng;
use gradiance::Vec3;
use gradiance_io::{Asset, Ball};
use rayon::prelude::*;
use rstar::{AABB, PointDistance, RTree, RTreeObject};

use super::pieces::corners;

/// Points on each surface.
const SAMPLES: usize = 20_000;

#[derive(Clone)]
struct Face([Vec3; 3]);

impl Face {
    /// Its normal, as long as twice its area.
    fn area(&self) -> Vec3 {
        (self.0[1] - self.0[0]).cross(self.0[2] - self.0[0])
    }
}

impl RTreeObject for Face {
    type Envelope = AABB<[f32; 3]>;

    fn envelope(&self) -> Self::Envelope {
        AABB::from_points(&self.0.map(<[f32; 3]>::from))
    }
}

impl PointDistance for Face {
    fn distance_2(&self, &point: &[f32; 3]) -> f32 {
        let normal = self.area().normalize();
        // Each side, and the point as seen from its start.
        let sides =
            [0, 1, 2].map(|corner| (self.0[(corner + 1) % 3] - self.0[corner], Vec3::from(point) - self.0[corner]));
        if sides.iter().all(|&(side, offset)| side.cross(offset).dot(normal) >= 0.0) {
            return sides[0].1.dot(normal).powi(2);
        }
        let to_side = |(side, offset): (Vec3, Vec3)| {
            offset.distance_squared(side * (offset.dot(side) / side.dot(side)).clamp(0.0, 1.0))
        };
        sides.map(to_side).into_iter().fold(f32::MAX, f32::min)
    }
}

/// From points spread evenly over one surface to the nearest on the other.
fn mean_distance(from: &[Face], to: &[Face]) -> f64 {
    let tree = RTree::bulk_load(to.to_vec());
    let mut total = 0.0;
    let ends = Vec::from_iter(from.iter().map(|face| {
        total += f64::from(face.area().length());
        total
    }));
    let distance = |sample: usize| {
        let place = total * (sample as f64 + 0.5) / SAMPLES as f64;
        let Face([a, b, c]) = from.get(ends.partition_point(|&end| end < place))?;
        let mut rng = Rng::with_seed(sample as u64).fork();
        let point = a.lerp(b.lerp(*c, rng.f32()), rng.f32().sqrt()).to_array();
        Some(f64::from(tree.nearest_neighbor(point)?.distance_2(&point).sqrt()))
    };
    let distances: Vec<f64> = (0..SAMPLES).into_par_iter().filter_map(distance).collect();
    distances.iter().sum::<f64>() / distances.len() as f64
}

/// The mean of the mean distances from each surface to the other, in radii of `ball`.
pub fn chamfer(assets: [&Asset; 2], ball: &Ball) -> f64 {
    let [first, second] = assets.map(|asset| {
        let faces = asset
            .triangles
            .iter()
            .map(|triangle| Face(corners(triangle).map(|vertex| ball.place(asset.positions[vertex]))));
        Vec::from_iter(faces.filter(|face| face.area().length_squared().is_normal()))
    });
    mean_distance(&first, &second).midpoint(mean_distance(&second, &first))
}
