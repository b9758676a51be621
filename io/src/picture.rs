//! Pictures on the host: reading, writing, tiling and comparing.

use std::io::Cursor;
use std::path::Path;

use gradiance::autodiff::Var;
use gradiance::{Device, Tensor, Vec3, Vec4, View};
use image::{DynamicImage, ImageFormat, Rgb32FImage, imageops};
use rayon::prelude::*;

use crate::color::linear_from_srgb;
use crate::decode::{Encoded, fitted_size, into_srgb, is_linear};
use crate::error::{Error, Locate, Parsed, Result, ensure};
use crate::files::write_atomically;

/// Far above any real radiance, and low enough that no filter overflows.
const MAX_RADIANCE: f32 = 1e12;

/// Colours as floats. Methods that return no error may panic unless there are `width × height` pixels.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    /// The number of columns.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// Row after row, from the top.
    pub pixels: Vec<Vec3>,
}

impl Picture {
    /// `pixel` takes the column and the row.
    pub fn from_fn(width: usize, height: usize, mut pixel: impl FnMut(usize, usize) -> Vec3) -> Self {
        Self { width, height, pixels: (0..width * height).map(|index| pixel(index % width, index / width)).collect() }
    }

    /// A file's colours in sRGB, as a viewer shows them over white.
    ///
    /// # Errors
    /// If the file is missing, damaged or of a kind that the decoders lack, or has more than 2²⁹ pixels.
    pub fn open(path: &Path) -> Result<Self> {
        let image = into_srgb(Encoded::open(path)?.with_work(28, 0).decode_upright()?).into_rgba32f();
        let over_white = |rgba: Vec4| Vec3::ONE.lerp(rgba.truncate(), rgba.w);
        let pixels = image.par_chunks_exact(4).map(Vec4::from_slice).map(over_white).collect();
        Ok(Self { width: image.width() as usize, height: image.height() as usize, pixels })
    }

    /// The linear radiance of a latitude-longitude panorama. Whole numbers are taken as sRGB; negative and NaN values
    /// become 0.
    ///
    /// # Errors
    /// Those of [`open`](Self::open), and if it is not twice as wide as high, to within a pixel of height.
    pub fn open_panorama(path: &Path) -> Result<Self> {
        let image = Encoded::open(path)?.with_work(12, 0).decode_upright()?;
        let width = image.width() as usize;
        let height = image.height() as usize;
        if width.abs_diff(2 * height) > 2 {
            return Err(Error::new(
                path,
                format!("it is {width} × {height}, but a latitude-longitude panorama is 2:1"),
            ));
        }
        let is_linear = is_linear(&image);
        // A large panorama takes gigabytes, so its buffer is reused.
        let mut pixels: Vec<Vec3> = bytemuck::allocation::try_cast_vec(image.into_rgb32f().into_raw())
            .unwrap_or_else(|(_, values)| bytemuck::cast_slice(&values).to_vec());
        pixels.par_iter_mut().for_each(|color| {
            let linear = if is_linear { *color } else { linear_from_srgb(*color) };
            *color = linear.map(|value| if value > 0.0 { value.min(MAX_RADIANCE) } else { 0.0 });
        });
        Ok(Self { width, height, pixels })
    }

    /// Downloads `[.., height, width]`, with the leading axes stacked from top to bottom.
    pub fn download(view: View<'_, Vec3>) -> gradiance::Result<Self> {
        let pixels = view.to_vec()?;
        let width = view.shape().last().copied().unwrap_or(1);
        Ok(Self { width, height: pixels.len() / width.max(1), pixels })
    }

    /// Like [`download`](Self::download), for a variable.
    pub fn of(image: &Var<Vec3>) -> gradiance::Result<Self> {
        Self::download(image.read()?.view())
    }

    /// As `[1, height, width]`.
    pub fn upload(&self, device: &Device) -> gradiance::Result<Tensor<Vec3>> {
        device.upload(&self.pixels, [1, self.height, self.width])
    }

    /// With each pixel changed.
    #[must_use]
    pub fn map(&self, change: impl Fn(Vec3) -> Vec3) -> Self {
        Self { pixels: self.pixels.iter().copied().map(change).collect(), ..*self }
    }

    pub(crate) fn to_image(&self) -> Rgb32FImage {
        Rgb32FImage::from_fn(self.width as u32, self.height as u32, |x, y| {
            self.pixels[y as usize * self.width + x as usize].to_array().into()
        })
    }

    /// Scaled, in proportion, so that the longer side is `size`. Values are clamped to `[0, 1]`.
    #[must_use]
    pub fn fitted(&self, size: usize) -> Self {
        let [width, height] = fitted_size([self.width, self.height], size);
        let image = imageops::resize(&self.to_image(), width as u32, height as u32, imageops::FilterType::Triangle);
        Self::from_fn(width, height, |x, y| image.get_pixel(x as u32, y as u32).0.into())
    }

    /// Left to right, aligned at the top, on black.
    pub fn side_by_side(pictures: &[Self]) -> Self {
        let height = pictures.iter().map(|picture| picture.height).max().unwrap_or(0);
        let mut pixels = Vec::new();
        for row in 0..height {
            for picture in pictures {
                let pixel = |column| picture.pixels.get(row * picture.width + column).copied().unwrap_or_default();
                pixels.extend((0..picture.width).map(pixel));
            }
        }
        Self { width: pictures.iter().map(|picture| picture.width).sum(), height, pixels }
    }

    /// As a file's contents: floats for Radiance's HDR, and else 8 bits.
    pub(crate) fn encode(&self, format: ImageFormat) -> Parsed<Vec<u8>> {
        let Self { width, height, pixels } = self;
        let is_whole = width.checked_mul(*height) == Some(pixels.len());
        ensure!(is_whole, "a picture of {width} × {height} has {} pixels", pixels.len());
        let image = DynamicImage::from(self.to_image());
        let image = if format == ImageFormat::Hdr { image } else { image.into_rgb8().into() };
        let mut bytes = Cursor::new(Vec::new());
        image.write_to(&mut bytes, format)?;
        Ok(bytes.into_inner())
    }

    /// Writes the values as they are, [atomically](write_atomically): in 8 bits, or as floats if the name ends in `.hdr`.
    ///
    /// # Errors
    /// If the ending is of no format that can be written, the pixels do not fit the size, or the file cannot be written.
    pub fn save(&self, path: &Path) -> Result<()> {
        let encode = || self.encode(ImageFormat::from_path(path)?);
        let bytes = encode().at("cannot write it").in_file(path)?;
        write_atomically(path, |file| file.write_all(&bytes))
    }

    /// The peak signal-to-noise ratio in decibels, for a peak of 1. It is NaN if the sizes differ.
    pub fn psnr(&self, other: &Self) -> f64 {
        if (self.width, self.height) != (other.width, other.height) {
            return f64::NAN;
        }
        let squares: f64 = self.pixels.iter().zip(&other.pixels).map(|(a, b)| f64::from(a.distance_squared(*b))).sum();
        -10.0 * (squares / (3 * self.pixels.len()) as f64).log10()
    }
}
