//! Folders and files to test with.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use gradiance::Vec2;
use gradiance_io::{Photograph, Warning};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageEncoder, RgbImage};

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// The folders on the way to it exist.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn save(&self, name: &str, image: impl Into<DynamicImage>) -> PathBuf {
        image.into().save(self.path(name)).unwrap();
        self.path(name)
    }
}

/// Red grows to the right, and green downwards.
pub fn ramp(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| [(255 * x / width) as u8, (255 * y / height) as u8, 40].into())
}

/// A JPEG that viewers turn a quarter clockwise.
pub fn turned_jpeg(image: &RgbImage) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut bytes, 95);
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec()).unwrap();
    encoder.encode_image(image).unwrap();
    bytes
}

/// The colour of a wall at depth 1.
fn wall(point: Vec2) -> [u8; 3] {
    [9.0 * point.x, 9.0 * point.y, 7.0 * (point.x + point.y)].map(|phase| (128.0 + 100.0 * phase.sin()).round() as u8)
}

/// The focal length and principal point of [`through_lens`], whose pictures are 96 × 72.
pub const LENS: (f32, Vec2) = (90.0, Vec2::new(50.0, 34.0));

/// The wall through a lens that moves points by `bend`.
pub fn through_lens(bend: impl Fn(Vec2) -> Vec2) -> RgbImage {
    RgbImage::from_fn(96, 72, |x, y| {
        let seen = (Vec2::new(x as f32, y as f32) + 0.5 - LENS.1) / LENS.0;
        wall((0..60).fold(seen, |point, _| point + seen - bend(point))).into()
    })
}

/// The most by which a photograph differs from the wall as its pinhole sees it, in levels.
pub fn wall_error(photograph: &Photograph) -> u8 {
    let pinhole = photograph.camera.pinhole();
    let error = |(index, color): (usize, &[u8; 3])| {
        let pixel = Vec2::new((index % pinhole.width) as f32, (index / pinhole.width) as f32) + 0.5;
        let expected = wall((pixel - pinhole.principal) / pinhole.focal);
        (0..3).map(|channel| color[channel].abs_diff(expected[channel])).max().unwrap()
    };
    photograph.colors.iter().enumerate().map(error).max().unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: gradiance_io::Result<T>, words: &[&str]) {
    let message = result.expect_err(words[0]).to_string();
    assert!(words.iter().all(|word| message.contains(word)), "`{message}` should mention {words:?}");
}

/// There is one warning for each of `words`, in that order.
#[track_caller]
pub fn assert_warns(warnings: &[Warning], words: &[&str]) {
    let lines: Vec<String> = warnings.iter().map(Warning::to_string).collect();
    let matches = |(line, word): (&String, &&str)| line.starts_with("warning: ") && line.contains(word);
    assert!(lines.len() == words.len() && lines.iter().zip(words).all(matches), "{lines:?} should mention {words:?}");
}
