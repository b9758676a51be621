//! Posed pictures.

use gradiance::camera::Camera;
use gradiance::{Vec3, Vec4};
use image::RgbaImage;

use crate::common::picture::Picture;

/// A picture of the size of its camera's pinhole, in sRGB with straight alpha.
pub struct Shot {
    pub camera: Camera,
    pub image: RgbaImage,
}

/// Neither list is empty.
pub struct Shots {
    pub training: Vec<Shot>,
    pub unseen: Vec<Shot>,
}

impl Shot {
    /// A pixel as it looks in front of `background`.
    pub fn over(&self, background: Vec3, column: u32, row: u32) -> Vec3 {
        let rgba = Vec4::from(self.image.get_pixel(column, row).0.map(f32::from)) / 255.0;
        background.lerp(rgba.truncate(), rgba.w)
    }

    pub fn over_white(&self) -> Picture {
        let (width, height) = self.image.dimensions();
        Picture::from_fn(width as usize, height as usize, |column, row| self.over(Vec3::ONE, column as u32, row as u32))
    }

    pub fn has_transparency(&self) -> bool {
        self.image.pixels().any(|pixel| pixel[3] < u8::MAX)
    }
}
