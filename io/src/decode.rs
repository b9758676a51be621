//! Choosing a decoder by a file's contents, and evening out what the decoders give.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use gradiance::{Vec3, Vec4};
use image::codecs::hdr::HdrDecoder;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use rayon::prelude::*;
use walkdir::WalkDir;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::color::srgb_from_linear;
use crate::error::{Locate, Parsed, Result, ensure};
use crate::files::read_bytes;
use crate::memory::require_memory;
use crate::openexr::Layer;

/// The endings of the files that can be decoded, the usual ones first.
pub(crate) const EXTENSIONS: [&str; 10] = ["png", "jpg", "jpeg", "exr", "hdr", "webp", "tif", "tiff", "bmp", "tga"];
/// A panorama 32 768 pixels wide.
const MAX_PIXELS: u64 = 1 << 29;

enum Decoder {
    Jpeg,
    Exr(Box<Layer>),
    /// With the factor by which the stored values exceed the true ones.
    Hdr(Box<dyn ImageDecoder>, f32),
    Other(Box<dyn ImageDecoder>),
}

/// A picture whose header has been read.
pub(crate) struct Encoded<'a> {
    path: &'a Path,
    decoder: Decoder,
    /// The width and height as they are stored.
    pub size: [u32; 2],
    /// How a viewer would turn it.
    pub orientation: Orientation,
    /// The bytes that the caller will need beside the decoded pixels.
    extra_bytes: u64,
}

impl<'a> Encoded<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        Self::read_header(path).at("cannot read it as a picture").in_file(path)
    }

    fn read_header(path: &'a Path) -> Parsed<Self> {
        let mut file = BufReader::new(File::open(path)?);
        let upright =
            |size, decoder| Self { path, decoder, size, orientation: Orientation::NoTransforms, extra_bytes: 0 };
        // `image` knows only `#?RADIANCE`, but any program's name may follow.
        if file.fill_buf()?.starts_with(b"#?") {
            let decoder = HdrDecoder::new_nonstrict(file)?;
            let exposure = decoder.metadata().exposure.unwrap_or(1.0);
            ensure!(exposure > 0.0 && exposure.is_finite(), "its EXPOSURE is {exposure}, expected a positive number");
            return Ok(upright(decoder.dimensions().into(), Decoder::Hdr(Box::new(decoder), exposure)));
        }
        let mut reader = ImageReader::open(path)?.with_guessed_format()?;
        reader.no_limits();
        let format = reader.format();
        if format == Some(ImageFormat::OpenExr) {
            let layer = Layer::choose(path)?;
            return Ok(upright(layer.size(), Decoder::Exr(Box::new(layer))));
        }
        let mut decoder = reader.into_decoder()?;
        let size = decoder.dimensions().into();
        let orientation = decoder.orientation()?;
        let decoder = if format == Some(ImageFormat::Jpeg) { Decoder::Jpeg } else { Decoder::Other(Box::new(decoder)) };
        Ok(Self { path, decoder, size, orientation, extra_bytes: 0 })
    }

    /// Has decoding fail unless there is also memory for so many bytes for each pixel, and `more`.
    pub fn with_work(self, per_pixel: u64, more: u64) -> Self {
        Self { extra_bytes: per_pixel * self.pixels().min(MAX_PIXELS) + more, ..self }
    }

    fn pixels(&self) -> u64 {
        u64::from(self.size[0]) * u64::from(self.size[1])
    }

    /// The pixels as they are stored. Floats are linear, with premultiplied alpha.
    pub fn decode(self) -> Result<DynamicImage> {
        let path = self.path;
        self.read_pixels().in_file(path)
    }

    /// The same, turned as a viewer shows them.
    pub fn decode_upright(self) -> Result<DynamicImage> {
        let orientation = self.orientation;
        let mut image = self.decode()?;
        image.apply_orientation(orientation);
        Ok(image)
    }

    fn read_pixels(self) -> Parsed<DynamicImage> {
        let [width, height] = self.size;
        let pixels = self.pixels();
        ensure!(pixels > 0, "it has no pixels");
        ensure!(pixels <= MAX_PIXELS, "it has {width} × {height} pixels, and the limit is {MAX_PIXELS}");
        let bytes = match &self.decoder {
            Decoder::Jpeg => 3 * pixels,
            Decoder::Exr(_) => 16 * pixels,
            Decoder::Hdr(decoder, _) | Decoder::Other(decoder) => decoder.total_bytes(),
        };
        require_memory(bytes + self.extra_bytes, format_args!("its {width} × {height} pixels"))?;

        self.run_decoder().at("cannot decode it")
    }

    fn run_decoder(self) -> Parsed<DynamicImage> {
        let [width, height] = self.size;
        Ok(match self.decoder {
            Decoder::Jpeg => strict_jpeg(self.path, width, height)?,
            Decoder::Exr(layer) => layer.read(self.path)?,
            Decoder::Hdr(decoder, exposure) => {
                let mut image = DynamicImage::from_decoder(decoder)?.into_rgb32f();
                image.par_iter_mut().for_each(|value| *value /= exposure);
                image.into()
            }
            Decoder::Other(decoder) => DynamicImage::from_decoder(decoder)?,
        })
    }
}

/// `image` runs this same decoder leniently, and paints the missing part of a truncated file grey.
fn strict_jpeg(path: &Path, width: u32, height: u32) -> Parsed<DynamicImage> {
    let strict = DecoderOptions::default().set_strict_mode(true).set_max_width(1 << 16).set_max_height(1 << 16);
    let samples = JpegDecoder::new_with_options(ZCursor::new(read_bytes(path).map_err(|error| error.message)?), strict)
        .decode()?;
    let image = match samples.len() / (width as usize * height as usize) {
        1 => GrayImage::from_raw(width, height, samples).map(DynamicImage::from),
        3 => RgbImage::from_raw(width, height, samples).map(DynamicImage::from),
        _ => None,
    };
    Ok(image.ok_or("its colours are neither grey nor RGB")?)
}

pub(crate) fn is_linear(image: &DynamicImage) -> bool {
    matches!(image.color(), ColorType::Rgb32F | ColorType::Rgba32F)
}

/// A decoded picture in sRGB, with straight alpha.
pub(crate) fn into_srgb(image: DynamicImage) -> DynamicImage {
    if !is_linear(&image) {
        return image;
    }
    let mut image = image.into_rgba32f();
    image.par_chunks_exact_mut(4).for_each(|pixel| {
        let rgba = Vec4::from_slice(pixel).map(|value| value.max(0.0));
        let alpha = rgba.w.min(1.0);
        let color = if alpha > 0.0 { srgb_from_linear(rgba.truncate() / alpha) } else { Vec3::ZERO };
        color.extend(alpha).write_to_slice(pixel);
    });
    image.into()
}

/// The pictures in a folder and in those within it, by name. Hidden files do not count.
pub(crate) fn pictures_under(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> {
    let is_picture = |path: &PathBuf| {
        path.extension().is_some_and(|ending| EXTENSIONS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
    };
    let entries = WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter();
    let shown =
        entries.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.'));
    shown.flatten().map(|entry| entry.into_path()).filter(is_picture)
}

/// The size, in proportion, whose longer side is `longest`.
pub(crate) fn fitted_size([width, height]: [usize; 2], longest: usize) -> [usize; 2] {
    [width, height].map(|side| side.saturating_mul(longest).div_ceil(width.max(height).max(1)))
}
