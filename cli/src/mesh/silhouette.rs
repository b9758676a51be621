//! Where the subject is in one photograph.

use std::f32::consts::SQRT_2;

use gradiance::Vec2;
use gradiance::camera::Pinhole;
use gradiance_io::Photograph;

/// How much of a pixel the subject covers, from its alpha or else its mask. Beside an alpha, a mask hides pixels, but not
/// empty ones: background removers write the same outline to both.
pub fn coverage(photograph: &Photograph, pixel: usize) -> Option<f32> {
    let at = |plane: &Option<Vec<u8>>| plane.as_ref().map(|plane| plane[pixel]);
    let share = match at(&photograph.alpha) {
        Some(alpha) => (alpha == 0 || at(&photograph.mask) != Some(0)).then_some(alpha),
        None => at(&photograph.soft_mask).or(at(&photograph.mask)),
    };
    share.map(|share| f32::from(share) / 255.0)
}

/// The first and the last column and row that the subject covers, if it covers any.
pub fn extent(photograph: &Photograph) -> Option<[[usize; 2]; 2]> {
    let width = photograph.camera.pinhole().width;
    let covered =
        (0..photograph.colors.len()).filter(|&pixel| coverage(photograph, pixel).is_some_and(|share| share > 0.25));
    covered.map(|pixel| [[pixel % width, pixel / width]; 2]).reduce(|[first, last], [pixel, _]| {
        [[0, 1].map(|axis| first[axis].min(pixel[axis])), [0, 1].map(|axis| last[axis].max(pixel[axis]))]
    })
}

/// The distance in pixels to the subject's outline, negative within it.
pub struct Silhouette {
    width: usize,
    height: usize,
    distances: Vec<f32>,
    /// Whether the subject stays clear of the picture's border, so that there is none of it beyond.
    is_whole: bool,
}

impl Silhouette {
    /// None if the picture shows nothing of the subject.
    pub fn of(photograph: &Photograph) -> Option<Self> {
        let Pinhole { width, height, .. } = photograph.camera.pinhole();
        let [first, last] = extent(photograph)?;
        // A hidden pixel may be the subject's.
        let sides = Vec::from_iter((0..width * height).map(|pixel| 0.5 - coverage(photograph, pixel).unwrap_or(1.0)));
        let mut distances = vec![(width + height) as f32; width * height];
        for pixel in 0..width * height {
            let right = (pixel % width + 1 < width).then_some(pixel + 1);
            let below = (pixel + width < sides.len()).then_some(pixel + width);
            for other in right.into_iter().chain(below).filter(|&other| (sides[other] > 0.0) != (sides[pixel] > 0.0)) {
                distances[pixel] = sides[pixel].abs();
                distances[other] = sides[other].abs();
            }
        }
        // A chamfer transform. Reversing the list turns the picture round, for the second sweep.
        for _ in 0..2 {
            for pixel in 0..width * height {
                let column = pixel % width;
                let earlier = [
                    (column > 0, 1, 1.0),
                    (column > 0, width + 1, SQRT_2),
                    (true, width, 1.0),
                    (column + 1 < width, width - 1, SQRT_2),
                ];
                for (exists, back, step) in earlier {
                    if exists && back <= pixel {
                        distances[pixel] = distances[pixel].min(distances[pixel - back] + step);
                    }
                }
            }
            distances.reverse();
        }
        distances
            .iter_mut()
            .zip(sides)
            .for_each(|(distance, side)| *distance = if side > 0.0 { *distance } else { -*distance });
        let is_whole = !first.contains(&0) && last[0] + 1 < width && last[1] + 1 < height;
        Some(Self { width, height, distances, is_whole })
    }

    /// None if the picture says nothing of that point.
    pub fn distance(&self, point: Vec2) -> Option<f32> {
        let point = point - 0.5;
        let inside = point.clamp(Vec2::ZERO, Vec2::new(self.width as f32, self.height as f32) - 1.0);
        let [column, row] = inside.to_array().map(|coordinate| coordinate as usize);
        let along = |row: usize| {
            let [left, right] =
                [column, (column + 1).min(self.width - 1)].map(|column| self.distances[row * self.width + column]);
            left + (right - left) * (inside.x - column as f32)
        };
        let above = along(row);
        let within = above + (along((row + 1).min(self.height - 1)) - above) * (inside.y - row as f32);
        if point == inside { Some(within) } else { self.is_whole.then(|| within.hypot(point.distance(inside))) }
    }
}
