//! The training photographs on the device, so that a step uploads nothing.

use std::ops::Range;

use fastrand::Rng;
use gradiance::arithmetic::{Loss, Penalty};
use gradiance::autodiff::Var;
use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance::{Device, Float, Result, Storage, Tensor, Vec2, Vec3, Vec4};
use gradiance_io::{Ball, Photograph, linear_from_srgb};
use rayon::prelude::*;

use super::silhouette::{coverage, extent};
use super::studio::{Shots, placed_camera};
use crate::fit::is_hidden;

/// Errors below this count by their square, and larger ones by their size.
const HUBER_DELTA: f32 = 0.02;

/// A window of one size from each photograph, around the subject, in a random order. The first few come again at the
/// end, so that every batch is a slice.
pub struct Views {
    shots: Shots,
    /// As [`Studio::shade`](super::studio::Studio::shade) gives them.
    images: Var<Vec4>,
    /// 0 where a pixel is hidden or beyond its picture, if any is.
    weights: Option<Var<f32>>,
    count: usize,
    pub batch: usize,
    /// The linear value that few of the subject's pixels pass.
    pub brightness: f32,
    /// The subject's greatest width or height, in pixels.
    pub span: usize,
}

/// The views of one step.
pub struct Batch {
    pub shots: Shots,
    images: Var<Vec4>,
    weights: Option<Var<f32>>,
}

impl Batch {
    /// About the mean absolute error of colours and coverage.
    pub fn loss(&self, images: Var<Vec4>) -> Result<Var<f32>> {
        let loss =
            Loss::of(images, &self.images).mask(self.weights.as_ref()).penalty(Penalty::Huber).delta(HUBER_DELTA);
        (loss.run()? / HUBER_DELTA).checked()
    }
}

fn in_half_precision<T: Float>(device: &Device, shape: [usize; 3]) -> Result<Tensor<T>> {
    device.zeros::<T>([1; 3])?.view().broadcast(shape)?.to_storage(Storage::F16)
}

/// The window's pixels, or none for those that say nothing.
fn window(photograph: &Photograph, corner: [usize; 2], [width, height]: [usize; 2]) -> Vec<Option<Vec4>> {
    let pinhole = photograph.camera.pinhole();
    let pixel = |index: usize| {
        let column = corner[0] + index % width;
        let row = corner[1] + index / width;
        let pixel = (column < pinhole.width && row < pinhole.height).then_some(row * pinhole.width + column)?;
        let color = Vec3::from(photograph.colors[pixel].map(f32::from)) / 255.0;
        Some(coverage(photograph, pixel)? * color.extend(1.0))
    };
    (0..width * height).into_par_iter().with_min_len(1 << 14).map(pixel).collect()
}

impl Views {
    /// There must be a photograph.
    pub fn new(device: &Device, photographs: &[Photograph], ball: &Ball, batch: usize, seed: u64) -> Result<Self> {
        let shown = photographs.par_iter().filter(|view| !is_hidden(view));
        let mut order: Vec<_> = shown.map(|view| (view, extent(view).unwrap_or_default())).collect();
        Rng::with_seed(seed).shuffle(&mut order);
        let sides = |view: &Photograph| [view.camera.pinhole().width, view.camera.pinhole().height];
        let spans =
            [0, 1].map(|axis| order.iter().map(|(_, [first, last])| last[axis] + 1 - first[axis]).fold(1, usize::max));
        let size = [0, 1].map(|axis| {
            let widest = photographs.iter().map(|view| sides(view)[axis]).fold(1, usize::max);
            (spans[axis] + spans[axis] / 32 + 4).min(widest)
        });
        let count = order.len();
        let batch = batch.min(count);
        let shape = [count + batch - 1, size[1], size[0]];
        let mut images = in_half_precision::<Vec4>(device, shape)?;
        let has_gaps = |view: &Photograph| {
            view.alpha.is_some() && view.mask.is_some() || (0..2).any(|axis| sides(view)[axis] < size[axis])
        };
        let mut weights =
            photographs.iter().any(has_gaps).then(|| in_half_precision::<f32>(device, shape)).transpose()?;
        let mut cameras = Vec::new();
        let mut levels = Vec::new();
        for (slot, &(view, [first, last])) in order.iter().cycle().take(shape[0]).enumerate() {
            let corner = [0, 1].map(|axis| {
                ((first[axis] + last[axis] + 1).saturating_sub(size[axis]) / 2)
                    .min(sides(view)[axis].saturating_sub(size[axis]))
            });
            let pixels = window(view, corner, size);
            images
                .view_mut()
                .index(0, slot)?
                .upload(&Vec::from_iter(pixels.iter().map(|pixel| pixel.unwrap_or_default())))?;
            if let Some(weights) = &mut weights {
                let known = Vec::from_iter(pixels.iter().map(|pixel| f32::from(pixel.is_some())));
                weights.view_mut().index(0, slot)?.upload(&known)?;
            }
            let covered = pixels.iter().flatten().filter(|pixel| pixel.w > 0.5).step_by(61);
            levels.extend(covered.map(|pixel| linear_from_srgb(pixel.truncate()).max_element()));

            let Pinhole { focal, principal, .. } = view.camera.pinhole();
            let pinhole =
                Pinhole::new(size[0], size[1], focal, principal - Vec2::from(corner.map(|pixels| pixels as f32)));
            cameras.push(Camera::from_pose(
                placed_camera(ball, &view.camera)?.pose(Convention::OpenCv),
                Convention::OpenCv,
                pinhole,
            )?);
        }
        levels.sort_by(f32::total_cmp);
        Ok(Self {
            shots: Shots::new(device, &cameras)?,
            images: images.into(),
            weights: weights.map(Var::from),
            count,
            batch,
            brightness: levels.get(levels.len() * 98 / 100).copied().unwrap_or(1.0),
            span: spans[0].max(spans[1]),
        })
    }

    fn rows(&self, step: u64) -> Range<usize> {
        let first = (step * self.batch as u64 % self.count as u64) as usize;
        first..first + self.batch
    }

    pub fn batch(&self, step: u64) -> Batch {
        let rows = self.rows(step);
        Batch {
            shots: self.shots.slice(rows.clone()),
            images: self.images.slice(0, rows.clone()),
            weights: self.weights.as_ref().map(|weights| weights.slice(0, rows)),
        }
    }

    /// Some of the cameras, one by one.
    pub fn shots(&self, most: usize) -> impl Iterator<Item = Shots> {
        (0..self.count.min(most)).map(|view| self.shots.slice(view..view + 1))
    }
}
