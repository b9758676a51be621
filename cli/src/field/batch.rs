//! Random pixels of the photographs, as rays.

use fastrand::Rng;
use gradiance::camera::Pinhole;
use gradiance::{Device, Result, Tensor, Vec2, Vec3};
use gradiance_io::Photograph;
use rayon::prelude::*;

use super::design::Design;
use super::trace::Rays;
use crate::fit::shows_backdrop;

/// Rays that one thread draws, from a generator of their own.
const PIECE: usize = 1024;

struct Pixel {
    origin: Vec3,
    direction: Vec3,
    jitter: f32,
    background: Vec3,
    target: Vec3,
}

/// `None` if it is masked.
fn draw_pixel(views: &[Photograph], design: &Design, keyed: f32, rng: &mut Rng) -> Option<Pixel> {
    let view = &views[rng.usize(..views.len())];
    let Pinhole { width, height, .. } = view.camera.pinhole();
    let column = rng.usize(..width);
    let row = rng.usize(..height);
    // In front of changing backgrounds, a haze can pass neither for empty space nor for a surface.
    let backdrop = design.backdrop.map(Vec3::from);
    let fixed = backdrop.filter(|_| rng.f32() >= keyed);
    let background = fixed.unwrap_or_else(|| Vec3::new(rng.f32(), rng.f32(), rng.f32()));
    let color = view.pixel_over(background, column, row);
    view.mask.as_ref().is_none_or(|mask| mask[row * width + column] != 0).then(|| Pixel {
        origin: design.place(view.camera.position()),
        direction: view.camera.direction(Vec2::new(column as f32, row as f32) + 0.5).normalize(),
        jitter: rng.f32(),
        background,
        target: if fixed.is_none() && shows_backdrop(backdrop, color) { background } else { color },
    })
}

/// Each tensor has an element for each ray.
pub struct Batch {
    origins: Tensor<Vec3>,
    directions: Tensor<Vec3>,
    jitter: Tensor<f32>,
    pub backgrounds: Tensor<Vec3>,
    /// What each should show in front of its background.
    pub targets: Tensor<Vec3>,
}

/// A [`Batch`] on the host.
#[derive(Default)]
pub struct Pixels {
    /// The origins, directions, backgrounds and targets.
    vectors: [Vec<Vec3>; 4],
    jitter: Vec<f32>,
}

impl Pixels {
    /// Draws `count` pixels, and drops those that are masked. For the share `keyed` of them, a backdrop counts as transparent.
    pub fn draw(views: &[Photograph], design: &Design, keyed: f32, count: usize, mut rng: Rng) -> Self {
        let pieces: Vec<_> = (0..count).step_by(PIECE).map(|first| (rng.fork(), PIECE.min(count - first))).collect();
        let draw = |(mut rng, len)| Vec::from_iter((0..len).filter_map(|_| draw_pixel(views, design, keyed, &mut rng)));
        let mut pixels = Self::default();
        for pixel in pieces.into_par_iter().map(draw).collect::<Vec<_>>().into_iter().flatten() {
            let vectors = [pixel.origin, pixel.direction, pixel.background, pixel.target];
            pixels.vectors.iter_mut().zip(vectors).for_each(|(list, vector)| list.push(vector));
            pixels.jitter.push(pixel.jitter);
        }
        pixels
    }
}

impl Batch {
    pub fn upload(device: &Device, Pixels { vectors, jitter }: &Pixels) -> Result<Self> {
        let upload = |part: usize| device.upload(&vectors[part], [jitter.len()]);
        Ok(Self {
            origins: upload(0)?,
            directions: upload(1)?,
            jitter: device.upload(jitter, [jitter.len()])?,
            backgrounds: upload(2)?,
            targets: upload(3)?,
        })
    }

    pub fn rays(&self) -> Rays<'_> {
        Rays { origins: self.origins.view(), directions: self.directions.view(), jitter: Some(self.jitter.view()) }
    }
}
