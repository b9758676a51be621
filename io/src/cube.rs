//! Environment maps on the host, between latitude-longitude pictures and cube maps.

use std::f32::consts::{PI, TAU};

use gradiance::{Device, Result, Tensor, Vec2, Vec3, View};
use rayon::prelude::*;

use crate::picture::Picture;

/// Each face's column, row and outward axes, as `gradiance::cubemap` defines them.
const FACES: [[Vec3; 3]; 6] = [
    [Vec3::NEG_Z, Vec3::NEG_Y, Vec3::X],
    [Vec3::Z, Vec3::NEG_Y, Vec3::NEG_X],
    [Vec3::X, Vec3::Z, Vec3::Y],
    [Vec3::X, Vec3::NEG_Z, Vec3::NEG_Y],
    [Vec3::X, Vec3::NEG_Y, Vec3::Z],
    [Vec3::NEG_X, Vec3::NEG_Y, Vec3::NEG_Z],
];

/// Interpolates between the four pixels around `point`. Pixel `(0, 0)` has its centre at `(0.5, 0.5)`.
fn bilinear(point: Vec2, pixel: impl Fn(Vec2) -> Vec3) -> Vec3 {
    let corner = (point - 0.5).floor() + 0.5;
    let share = point - corner;
    let row = |left: Vec2| pixel(left).lerp(pixel(left + Vec2::X), share.x);
    row(corner).lerp(row(corner + Vec2::Y), share.y)
}

fn sample_lat_long(picture: &Picture, direction: Vec3) -> Vec3 {
    let longitude = direction.x.atan2(-direction.z) / TAU + 0.5;
    let latitude = direction.x.hypot(direction.z).atan2(direction.y) / PI;
    let (width, height) = (picture.width, picture.height);
    bilinear(Vec2::new(longitude * width as f32, latitude * height as f32), |centre| {
        picture.pixels[(centre.y as usize).min(height - 1) * width + (centre.x + width as f32) as usize % width]
    })
}

/// A cube map `[6, size, size]` on the host.
///
/// `+y` is up. The top row of a latitude-longitude picture looks up, its centre along `−z`, and `+x` is to the right
/// of that.
#[derive(Clone, Debug, PartialEq)]
pub struct Cube {
    /// The side of a face: at least 1.
    pub size: usize,
    /// Face after face, and row after row.
    pub texels: Vec<Vec3>,
}

impl Cube {
    /// `radiance` takes a unit direction, and is averaged over `samples × samples` points of each texel.
    pub fn from_fn(size: usize, samples: usize, radiance: impl Fn(Vec3) -> Vec3 + Sync) -> Self {
        let grid = |index: usize, side: usize| Vec2::new((index % side) as f32, (index / side % side) as f32);
        let texel = |index: usize| {
            let points =
                (0..samples * samples).map(|sample| grid(index, size) + (grid(sample, samples) + 0.5) / samples as f32);
            let total: Vec3 =
                points.map(|point| radiance(direction(size, index / (size * size), point).normalize())).sum();
            total / (samples * samples) as f32
        };
        Self { size, texels: (0..6 * size * size).into_par_iter().map(texel).collect() }
    }

    /// Samples densely enough that a sun of one pixel is not missed.
    ///
    /// # Panics
    /// If `size` is 0, or the picture lacks pixels.
    pub fn from_lat_long(picture: &Picture, size: usize) -> Self {
        // The largest texel spans 2 / size radians, and a pixel π / height.
        let samples = picture.height.max(picture.width / 2).div_ceil(size).min(64);
        Self::from_fn(size, samples, |direction| sample_lat_long(picture, direction))
    }

    /// Downloads `[6, size, size]`.
    pub fn download(view: View<'_, Vec3>) -> Result<Self> {
        let size = view.shape().last().map_or(1, |&size| size.max(1));
        Ok(Self { size, texels: view.broadcast([6, size, size])?.to_vec()? })
    }

    /// As `[6, size, size]`.
    pub fn upload(&self, device: &Device) -> Result<Tensor<Vec3>> {
        device.upload(&self.texels, [6, self.size, self.size])
    }

    /// The face that a direction points at, and where on it, in texels.
    fn locate(&self, direction: Vec3) -> (usize, Vec2) {
        let axis = direction.abs().max_position();
        let face = 2 * axis + usize::from(direction[axis] < 0.0);
        let [u, w, depth] = FACES[face].map(|axis| axis.dot(direction));
        (face, (Vec2::new(u, w) / depth + 1.0) * 0.5 * self.size as f32)
    }

    /// Interpolates, across the edges of faces too.
    ///
    /// # Panics
    /// If it lacks texels.
    pub fn sample(&self, towards: Vec3) -> Vec3 {
        let (face, point) = self.locate(towards);
        bilinear(point, |centre| {
            let (face, point) = self.locate(direction(self.size, face, centre));
            let [x, y] = point.to_array().map(|coordinate| (coordinate as usize).min(self.size - 1));
            self.texels[(face * self.size + y) * self.size + x]
        })
    }

    /// A picture twice as wide as `height`.
    pub fn to_lat_long(&self, height: usize) -> Picture {
        Picture::from_fn(2 * height, height, |x, y| {
            let [(sin_x, cos_x), (sin_y, cos_y)] =
                [x, y].map(|pixel| ((pixel as f32 + 0.5) / height as f32 * PI).sin_cos());
            self.sample(Vec3::new(-sin_x * sin_y, cos_y, cos_x * sin_y))
        })
    }
}

/// The direction, of any length, through a point of a face that is given in texels.
fn direction(size: usize, face: usize, point: Vec2) -> Vec3 {
    let [across, down, out] = FACES[face];
    let centred = 2.0 * point / size as f32 - 1.0;
    across * centred.x + down * centred.y + out
}
