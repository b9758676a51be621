//! What is known of a capture before its pictures are decoded.

use std::path::PathBuf;

use gradiance::camera::{Camera, Convention};
use gradiance::volume::Aabb;
use image::metadata::Orientation;

use super::distortion::Distortion;
use crate::decode::{Encoded, fitted_size};
use crate::error::{Locate, Parsed, Result, Warning, ensure};
use crate::points::PointCloud;

/// A capture: where its photographs are, and where they were taken.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scene {
    /// The `transforms*.json`, or the folder of the COLMAP model, that was read.
    pub source: PathBuf,
    /// At least one: in a JSON file's order, or for COLMAP by name.
    pub frames: Vec<Frame>,
    /// Those of `transforms_test.json`, or else of `transforms_val.json`, if there is one.
    pub test_frames: Vec<Frame>,
    /// The sparse points, if there are any.
    pub points: PointCloud,
    /// The file that they are from.
    pub points_file: Option<PathBuf>,
    /// The box that instant-ngp's `aabb_scale` gives, in the scene's own coordinates.
    pub bounds: Option<Aabb>,
    /// All that was skipped or ignored, among the points too.
    pub warnings: Vec<Warning>,
}

/// A picture's file, and the camera that took it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frame {
    /// As the scene names it.
    pub name: String,
    /// The picture.
    pub path: PathBuf,
    /// A picture that is transparent, or else black, where this one should not be used.
    pub mask: Option<PathBuf>,
    /// For the pixels as they are stored, whatever their EXIF orientation.
    pub camera: Camera,
    /// That of the stored pixels.
    pub distortion: Distortion,
}

impl Scene {
    pub(super) fn empty(source: PathBuf) -> Self {
        Self {
            source,
            frames: Vec::new(),
            test_frames: Vec::new(),
            points: PointCloud::default(),
            points_file: None,
            bounds: None,
            warnings: Vec::new(),
        }
    }

    pub(super) fn set_points(&mut self, mut points: PointCloud, file: PathBuf) {
        self.warnings.append(&mut points.warnings);
        self.points = points;
        self.points_file = Some(file);
    }
}

impl Frame {
    /// The camera of this frame's [`Photograph`](super::Photograph): without distortion, and scaled if asked so that the
    /// longer side is `size`.
    ///
    /// # Errors
    /// If that leaves no pixels, or 2³¹ of them.
    pub fn pinhole_camera(&self, size: Option<usize>) -> Result<Camera> {
        let pinhole = self.distortion.undistorted(self.camera.pinhole());
        let sides = [pinhole.width, pinhole.height];
        let [width, height] = size.map_or(sides, |longest| fitted_size(sides, longest));
        let pose = self.camera.pose(Convention::OpenCv);
        Camera::from_pose(pose, Convention::OpenCv, pinhole.resized(width, height)).in_file(&self.path)
    }
}

/// Refuses a picture that is no scaled copy, to within a pixel's rounding, of the size that its camera is for.
pub(super) fn check_aspect(picture: &Encoded<'_>, stated: [f64; 2]) -> Parsed<()> {
    let [width, height] = picture.size.map(f64::from);
    let fits = |[w, h]: [f64; 2]| (width * h - height * w).abs() < w + h;
    let [w, h] = stated;
    let hint = if picture.orientation != Orientation::NoTransforms && fits([h, w]) {
        ". Poses refer to the stored pixels: apply the EXIF orientation to the file"
    } else {
        ""
    };
    ensure!(fits(stated), "the picture is {width} × {height}, but its camera is for another aspect, {w} × {h}{hint}");
    Ok(())
}
