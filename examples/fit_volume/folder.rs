//! Reading a NeRF-synthetic folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance::{Mat4, Vec2};
use image::{RgbaImage, imageops};
use rayon::prelude::*;
use serde::Deserialize;

use crate::common::picture::decode;
use crate::shot::{Shot, Shots};

const TRAINING_FILES: [&str; 2] = ["transforms_train.json", "transforms.json"];
const UNSEEN_FILES: [&str; 2] = ["transforms_test.json", "transforms_val.json"];
/// Tried in turn after a `file_path` that names no file as it stands.
const EXTENSIONS: [&str; 6] = ["png", "jpg", "jpeg", "PNG", "JPG", "JPEG"];
/// Without a list of unseen views, one picture in this many is held out.
const HOLD_OUT: usize = 8;
/// A longer list of unseen views is thinned to about this many.
const MAX_UNSEEN: usize = 25;

/// Given for the whole file, or for one frame.
#[derive(Clone, Copy, Deserialize)]
struct Lens {
    camera_angle_x: Option<f32>,
    fl_x: Option<f32>,
    fl_y: Option<f32>,
    cx: Option<f32>,
    cy: Option<f32>,
    /// The size of picture that the four above refer to.
    w: Option<f32>,
    h: Option<f32>,
}

#[derive(Deserialize)]
struct Transforms {
    #[serde(flatten)]
    lens: Lens,
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    file_path: String,
    /// The rows of the camera-to-world matrix, of which the last may be left out.
    transform_matrix: Vec<[f32; 4]>,
    #[serde(flatten)]
    lens: Lens,
}

impl Lens {
    /// For a picture of this size. What a frame does not say comes from `shared`.
    fn pinhole(&self, shared: &Self, width: usize, height: usize) -> Result<Pinhole> {
        let key = |get: fn(&Self) -> Option<f32>| get(self).or(get(shared));
        let Some(fl_x) = key(|lens| lens.fl_x) else {
            let angle = key(|lens| lens.camera_angle_x).context("missing field `camera_angle_x` or `fl_x`")?;
            ensure!(
                angle > 0.0 && angle < std::f32::consts::PI,
                "`camera_angle_x` is {angle}, expected radians in (0, π)"
            );
            return Ok(Pinhole::from_fov_x(width, height, angle));
        };
        let w = key(|lens| lens.w).unwrap_or(width as f32);
        let h = key(|lens| lens.h).unwrap_or(height as f32);
        let focal = Vec2::new(fl_x, key(|lens| lens.fl_y).unwrap_or(fl_x));
        let principal = Vec2::new(key(|lens| lens.cx).unwrap_or(w / 2.0), key(|lens| lens.cy).unwrap_or(h / 2.0));
        ensure!(w >= 1.0 && h >= 1.0, "`w` and `h` are {w} and {h}, expected a picture's size");
        Ok(Pinhole::new(w as usize, h as usize, focal, principal).resized(width, height))
    }
}

impl Frame {
    fn picture_path(&self, folder: &Path) -> Result<PathBuf> {
        let name = self.file_path.replace('\\', "/");
        let extended = EXTENSIONS.iter().map(|extension| format!("{name}.{extension}"));
        let found =
            std::iter::once(name.clone()).chain(extended).map(|name| folder.join(name)).find(|path| path.is_file());
        found.with_context(|| {
            format!("there is no picture {}, with or without .png or .jpg", folder.join(&name).display())
        })
    }

    fn load(&self, folder: &Path, shared: &Lens, size: Option<usize>) -> Result<Shot> {
        let rows = match self.transform_matrix[..] {
            [x, y, z] => [x, y, z, [0.0, 0.0, 0.0, 1.0]],
            [x, y, z, w] => [x, y, z, w],
            _ => bail!("`transform_matrix` has {} rows, expected 4", self.transform_matrix.len()),
        };
        let image = decode(&self.picture_path(folder)?)?.into_rgba8();
        let pinhole = self.lens.pinhole(shared, image.width() as usize, image.height() as usize)?;
        let image = if let Some(size) = size { fitted(&image, size) } else { image };
        let pinhole = pinhole.resized(image.width() as usize, image.height() as usize);
        Ok(Shot {
            camera: Camera::from_pose(Mat4::from_cols_array_2d(&rows).transpose(), Convention::OpenGl, pinhole)?,
            image,
        })
    }
}

/// Scaled so that the longer side is `size`, with premultiplied alpha so that hidden colours do not bleed in.
fn fitted(image: &RgbaImage, size: usize) -> RgbaImage {
    let scaled = |side: u32| (side as usize * size).div_ceil(image.width().max(image.height()) as usize) as u32;
    let premultiplied = image::Rgba32FImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(|value| f32::from(value) / 255.0);
        [red * alpha, green * alpha, blue * alpha, alpha].into()
    });
    let small =
        imageops::resize(&premultiplied, scaled(image.width()), scaled(image.height()), imageops::FilterType::Triangle);
    RgbaImage::from_fn(small.width(), small.height(), |x, y| {
        let [red, green, blue, alpha] = small.get_pixel(x, y).0;
        [red / alpha, green / alpha, blue / alpha, alpha].map(|value| (255.0 * value).round() as u8).into()
    })
}

/// The shots that a file lists, evenly thinned to at most `most`.
fn load_list(folder: &Path, file: &Path, size: Option<usize>, most: usize) -> Result<Vec<Shot>> {
    let read = || -> Result<Vec<Shot>> {
        let text = std::fs::read_to_string(file)?;
        let Transforms { lens, frames } = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        ensure!(!frames.is_empty(), "`frames` is empty");
        let chosen = frames.par_iter().enumerate().step_by(frames.len().div_ceil(most));
        let load = |(number, frame): (usize, &Frame)| {
            frame.load(folder, &lens, size).with_context(|| format!("frame {number}"))
        };
        // Collected in two steps, so that the first bad frame is the one named.
        chosen.map(load).collect::<Vec<_>>().into_iter().collect()
    };
    read().with_context(|| file.display().to_string())
}

pub fn load(folder: &Path, size: Option<usize>) -> Result<Shots> {
    let find = |names: [&str; 2]| names.into_iter().map(|name| folder.join(name)).find(|path| path.is_file());
    let file =
        find(TRAINING_FILES).with_context(|| format!("{} has no {}", folder.display(), TRAINING_FILES.join(" or ")))?;
    let mut training = load_list(folder, &file, size, usize::MAX)?;
    if let Some(file) = find(UNSEEN_FILES) {
        return Ok(Shots { training, unseen: load_list(folder, &file, size, MAX_UNSEEN)? });
    }
    ensure!(training.len() > 1, "{} lists one frame, and a second is needed as an unseen view", file.display());
    let mut numbers = 0..;
    let unseen = training.extract_if(.., |_| numbers.next().is_some_and(|number| number % HOLD_OUT == 1)).collect();
    Ok(Shots { training, unseen })
}
