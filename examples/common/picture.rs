//! Pictures on the host: reading, writing, tiling and comparing.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gradiance::autodiff::Var;
use gradiance::{Device, Tensor, Vec3, Vec4, View};
use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb32FImage, imageops};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

/// Row 0 is the top.
#[derive(Clone)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<Vec3>,
}

/// Decodes a file by its contents, upright.
pub fn decode(path: &Path) -> Result<DynamicImage> {
    let read = || -> Result<DynamicImage> {
        let reader = ImageReader::open(path)?.with_guessed_format()?;
        let format = reader.format();
        let mut decoder = reader.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        if format == Some(ImageFormat::Jpeg) {
            // `image` runs this same decoder leniently, and paints the missing part of a truncated file grey.
            let strict = DecoderOptions::default().set_strict_mode(true).set_max_width(1 << 16).set_max_height(1 << 16);
            JpegDecoder::new_with_options(BufReader::new(File::open(path)?), strict).decode()?;
        }
        let orientation = decoder.orientation()?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        ensure!(image.width() > 0 && image.height() > 0, "it has no pixels");
        image.apply_orientation(orientation);
        Ok(image)
    };
    // The decoder's messages already include their sources.
    read().map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))
}

pub fn srgb_from_linear(color: Vec3) -> Vec3 {
    color
        .clamp(Vec3::ZERO, Vec3::ONE)
        .map(|x| if x > 0.003_130_8 { 1.055 * x.powf(1.0 / 2.4) - 0.055 } else { 12.92 * x })
}

pub fn linear_from_srgb(color: Vec3) -> Vec3 {
    color.map(|x| if x > 0.040_45 { ((x + 0.055) / 1.055).powf(2.4) } else { x / 12.92 })
}

impl Picture {
    /// `pixel` takes the column and the row.
    pub fn from_fn(width: usize, height: usize, mut pixel: impl FnMut(usize, usize) -> Vec3) -> Self {
        Self { width, height, pixels: (0..width * height).map(|index| pixel(index % width, index / width)).collect() }
    }

    /// A file's colours in sRGB, as a viewer shows them over white.
    pub fn open(path: &Path) -> Result<Self> {
        let image = decode(path)?;
        let is_linear = matches!(image.color(), ColorType::Rgb32F | ColorType::Rgba32F);
        let width = image.width() as usize;
        let height = image.height() as usize;
        let over_white = |rgba: Vec4| {
            let color = if is_linear { srgb_from_linear(rgba.truncate()) } else { rgba.truncate() };
            Vec3::ONE.lerp(color, rgba.w.clamp(0.0, 1.0))
        };
        Ok(Self {
            width,
            height,
            pixels: image.into_rgba32f().pixels().map(|pixel| over_white(pixel.0.into())).collect(),
        })
    }

    /// Downloads `[.., height, width]`, with the leading axes stacked from top to bottom.
    pub fn download(view: View<'_, Vec3>) -> Result<Self> {
        let pixels = view.to_vec()?;
        let width = *view.shape().last().context("a picture needs an axis")?;
        Ok(Self { width, height: pixels.len() / width.max(1), pixels })
    }

    /// Like [`Picture::download`], for a variable.
    pub fn of(image: &Var<Vec3>) -> Result<Self> {
        Self::download(image.read()?.view())
    }

    /// As `[1, height, width]`.
    pub fn upload(&self, device: &Device) -> Result<Tensor<Vec3>> {
        Ok(device.upload(&self.pixels, [1, self.height, self.width])?)
    }

    pub fn map(&self, change: impl Fn(Vec3) -> Vec3) -> Self {
        Self { pixels: self.pixels.iter().copied().map(change).collect(), ..*self }
    }

    fn to_image(&self) -> Rgb32FImage {
        Rgb32FImage::from_fn(self.width as u32, self.height as u32, |x, y| {
            self.pixels[y as usize * self.width + x as usize].to_array().into()
        })
    }

    /// Scaled, in proportion, so that the longer side is `size`. Values are clamped to `[0, 1]`.
    pub fn fitted(&self, size: usize) -> Self {
        let scaled = |side: usize| (side * size).div_ceil(self.width.max(self.height)) as u32;
        let image =
            imageops::resize(&self.to_image(), scaled(self.width), scaled(self.height), imageops::FilterType::Triangle);
        Self::from_fn(image.width() as usize, image.height() as usize, |x, y| {
            image.get_pixel(x as u32, y as u32).0.into()
        })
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

    /// Writes the values as they are: in 8 bits, or as floats if the name ends in `.hdr`.
    pub fn save(&self, path: &Path) -> Result<()> {
        let image = DynamicImage::from(self.to_image());
        let image =
            if path.extension().is_some_and(|extension| extension == "hdr") { image } else { image.into_rgb8().into() };
        image.save(path).with_context(|| format!("cannot write {}", path.display()))
    }

    /// The peak signal-to-noise ratio in decibels, for a peak of 1.
    pub fn psnr(&self, other: &Self) -> f64 {
        let squares: f64 = self.pixels.iter().zip(&other.pixels).map(|(a, b)| f64::from(a.distance_squared(*b))).sum();
        -10.0 * (squares / (3 * self.pixels.len()) as f64).log10()
    }
}
