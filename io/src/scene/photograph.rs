//! Decoding a frame, and removing its distortion.

use gradiance::camera::{Camera, Pinhole};
use gradiance::{Vec2, Vec3};
use image::{DynamicImage, GrayImage, ImageBuffer, Pixel, Rgba32FImage, RgbaImage, imageops};
use rayon::prelude::*;

use super::distortion::Distortion;
use super::frame::{Frame, check_aspect};
use crate::decode::{Encoded, into_srgb};
use crate::error::{Locate, Result};
use crate::files::folder_of;
use crate::memory::require_memory;
use crate::picture::Picture;

/// What resampling takes for each pixel of its input and of its output.
const WORKING_BYTES: u64 = 24;

type Buffer<P> = ImageBuffer<P, Vec<<P as Pixel>::Subpixel>>;

/// A picture from a pinhole camera, as bytes. Each list runs row after row, from the top.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Photograph {
    /// As the scene names it.
    pub name: String,
    /// Its pinhole has the picture's size.
    pub camera: Camera,
    /// In sRGB, and not multiplied by alpha.
    pub colors: Vec<[u8; 3]>,
    /// How much of each pixel the subject covers, unless all are opaque.
    pub alpha: Option<Vec<u8>>,
    /// 255 where a pixel should be used and 0 where it should not, if the frame has a mask.
    pub mask: Option<Vec<u8>>,
    /// How much of each pixel that mask leaves, for a mask that outlines the subject. `mask` is 0 unless it leaves all.
    pub soft_mask: Option<Vec<u8>>,
}

impl Photograph {
    /// `pixel` takes the column and the row, and gives red, green, blue and alpha.
    pub fn from_fn(name: String, camera: Camera, pixel: impl Fn(usize, usize) -> [u8; 4]) -> Self {
        let Pinhole { width, height, .. } = camera.pinhole();
        let pixels: Vec<_> = (0..width * height).map(|index| pixel(index % width, index / width)).collect();
        Self::from_rgba(name, camera, &pixels)
    }

    fn from_rgba(name: String, camera: Camera, pixels: &[[u8; 4]]) -> Self {
        let colors = pixels.iter().map(|&[red, green, blue, _]| [red, green, blue]).collect();
        let alpha = pixels.iter().map(|pixel| pixel[3]);
        let alpha = alpha.clone().any(|alpha| alpha < u8::MAX).then(|| alpha.collect());
        Self { name, camera, colors, alpha, mask: None, soft_mask: None }
    }

    /// Decodes a frame, removes its distortion, and scales it if asked so that the longer side is `size`.
    ///
    /// # Errors
    /// If the picture or its mask cannot be decoded, or they differ in aspect.
    pub fn load(frame: &Frame, size: Option<usize>) -> Result<Self> {
        let camera = frame.pinhole_camera(size)?;
        let name = frame.name.clone();
        let target = camera.pinhole();
        let lens = frame.camera.pinhole();
        let decode = |path| {
            let encoded = Encoded::open(path)?;
            check_aspect(&encoded, [lens.width as f64, lens.height as f64]).in_file(path)?;
            encoded.with_work(WORKING_BYTES, WORKING_BYTES * pixels(target)).decode()
        };

        let image = into_srgb(decode(&frame.path)?);
        let mut photograph = if image.has_alpha() {
            let mut image = image.into_rgba8();
            if frame.distortion != Distortion::None || image.dimensions() != sides(target) {
                // Premultiplied, so that hidden colours do not bleed in.
                image = straight(&resampled(premultiplied(&image), frame, target));
            }
            Self::from_rgba(name, camera, image.as_chunks().0)
        } else {
            let colors = resampled(image.into_rgb8(), frame, target).as_chunks().0.to_vec();
            Self { name, camera, colors, alpha: None, mask: None, soft_mask: None }
        };
        if let Some(path) = &frame.mask {
            let mask = black_and_white(decode(path)?);
            // A pixel that mixes in any of what is masked is masked too.
            let keep = |value: u8| if value == u8::MAX { value } else { 0 };
            let soft = resampled(mask, frame, target).into_raw();
            photograph.mask = Some(soft.iter().copied().map(keep).collect());
            photograph.soft_mask = Some(soft);
        }
        Ok(photograph)
    }

    /// [Loads](Self::load) frames on every core.
    ///
    /// # Errors
    /// That of the first frame that fails, and if all of them together do not fit in memory.
    pub fn load_all<'a>(frames: impl IntoIterator<Item = &'a Frame>, size: Option<usize>) -> Result<Vec<Self>> {
        let frames = Vec::from_iter(frames);
        if let Some(first) = frames.first() {
            let cameras = frames.par_iter().flat_map_iter(|frame| frame.pinhole_camera(size));
            let total: u64 = cameras.map(|camera| pixels(camera.pinhole())).sum();
            let what = format_args!("{} pictures at this size", frames.len());
            require_memory(4 * total, what).in_file(folder_of(&first.path))?;
        }
        let loaded: Vec<_> = frames.into_par_iter().map(|frame| Self::load(frame, size)).collect();
        loaded.into_iter().collect()
    }

    /// A pixel as it looks in front of `background`.
    ///
    /// # Panics
    /// If it lies past the last row.
    pub fn pixel_over(&self, background: Vec3, column: usize, row: usize) -> Vec3 {
        let index = row * self.camera.pinhole().width + column;
        let color = Vec3::from(self.colors[index].map(f32::from)) / 255.0;
        self.alpha.as_ref().map_or(color, |alpha| background.lerp(color, f32::from(alpha[index]) / 255.0))
    }

    /// The whole picture as it looks in front of `background`.
    pub fn over(&self, background: Vec3) -> Picture {
        let Pinhole { width, height, .. } = self.camera.pinhole();
        Picture::from_fn(width, height, |column, row| self.pixel_over(background, column, row))
    }
}

fn pixels(pinhole: Pinhole) -> u64 {
    (pinhole.width * pinhole.height) as u64
}

fn sides(pinhole: Pinhole) -> (u32, u32) {
    (pinhole.width as u32, pinhole.height as u32)
}

/// Masks come as 0 and 1, as black and white, or as a cut-out of any colour. Those in a JPEG have noise around 0.
fn black_and_white(mask: DynamicImage) -> GrayImage {
    let mask = mask.into_luma_alpha16();
    let is_cut_out = mask.pixels().any(|pixel| pixel[1] <= u16::MAX / 2);
    let half = mask.pixels().map(|pixel| pixel[0]).max().unwrap_or(0) / 2;
    GrayImage::from_fn(mask.width(), mask.height(), |x, y| {
        let [luma, alpha] = mask.get_pixel(x, y).0;
        let is_kept = if is_cut_out { alpha > u16::MAX / 2 } else { luma > half };
        [if is_kept { u8::MAX } else { 0 }].into()
    })
}

fn premultiplied(image: &RgbaImage) -> Rgba32FImage {
    Rgba32FImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(|value| f32::from(value) / 255.0);
        [red * alpha, green * alpha, blue * alpha, alpha].into()
    })
}

fn straight(image: &Rgba32FImage) -> RgbaImage {
    RgbaImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0;
        [red / alpha, green / alpha, blue / alpha, alpha].map(|value| (255.0 * value).round() as u8).into()
    })
}

/// Undistorts at full size, where interpolating blurs least, and then scales.
fn resampled<P: Pixel<Subpixel: Send + Sync> + Sync + 'static>(
    image: Buffer<P>,
    frame: &Frame,
    target: Pinhole,
) -> Buffer<P> {
    let image = if frame.distortion == Distortion::None { image } else { undistorted(&image, frame) };
    let (width, height) = sides(target);
    if image.dimensions() == (width, height) {
        return image;
    }
    imageops::resize(&image, width, height, imageops::FilterType::Triangle)
}

fn undistorted<P: Pixel<Subpixel: Send + Sync> + Sync + 'static>(image: &Buffer<P>, frame: &Frame) -> Buffer<P> {
    let pinhole = frame.distortion.undistorted(frame.camera.pinhole());
    // A mask need not have its picture's size.
    let lens = frame.camera.pinhole().resized(image.width() as usize, image.height() as usize);
    let last = Vec2::new(lens.width as f32, lens.height as f32) - 1.0;
    let channels = usize::from(P::CHANNEL_COUNT);
    let (width, height) = sides(pinhole);
    let mut result = Buffer::<P>::new(width, height);
    result.par_chunks_mut(pinhole.width * channels).enumerate().for_each(|(row, pixels)| {
        for (column, pixel) in pixels.chunks_exact_mut(channels).enumerate() {
            let ray = (Vec2::new(column as f32, row as f32) + 0.5 - pinhole.principal) / pinhole.focal;
            let bent = Vec2::from(frame.distortion.apply(ray.to_array().map(f64::from)).map(|value| value as f32));
            let source = (bent * lens.focal + lens.principal - 0.5).clamp(Vec2::ZERO, last);
            if let Some(found) = imageops::interpolate_bilinear(image, source.x, source.y) {
                pixel.copy_from_slice(found.channels());
            }
        }
    });
    result
}
