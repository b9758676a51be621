//! What both forms of a model hold.

use gradiance::camera::Pinhole;
use gradiance::glam::Quat;
use gradiance::{Mat4, Vec2, Vec3, Vec4};

use crate::error::Parsed;
use crate::scene::distortion::Distortion;

/// The camera models by number. Only the first few are supported.
const MODEL_NAMES: [&str; 12] = [
    "SIMPLE_PINHOLE",
    "PINHOLE",
    "SIMPLE_RADIAL",
    "RADIAL",
    "OPENCV",
    "OPENCV_FISHEYE",
    "FULL_OPENCV",
    "FOV",
    "SIMPLE_RADIAL_FISHEYE",
    "RADIAL_FISHEYE",
    "THIN_PRISM_FISHEYE",
    "RAD_TAN_THIN_PRISM_FISHEYE",
];
/// The parameters of each supported model.
const PARAMETER_COUNTS: [usize; 6] = [3, 4, 4, 5, 8, 8];

/// A supported camera model.
#[derive(Clone, Copy)]
pub(super) struct Model(usize);

impl Model {
    pub fn named(name: &str) -> Parsed<Self> {
        let supported = &MODEL_NAMES[..PARAMETER_COUNTS.len()];
        let found = supported.iter().position(|known| known.eq_ignore_ascii_case(name));
        Ok(found.map(Self).ok_or_else(|| {
            let supported = supported.join(", ");
            format!("the camera model {name} is not one of {supported}; `colmap image_undistorter` gives PINHOLE")
        })?)
    }

    pub fn numbered(number: u32) -> Parsed<Self> {
        Self::named(&MODEL_NAMES.get(number as usize).map_or(format!("number {number}"), |name| name.to_string()))
    }

    pub fn parameters(self) -> usize {
        PARAMETER_COUNTS[self.0]
    }
}

pub(super) struct CameraRecord {
    pub id: u32,
    pub model: Model,
    pub size: [u64; 2],
    /// As many as the model has.
    pub parameters: Vec<f64>,
}

impl CameraRecord {
    /// `None` if its calibration failed.
    pub fn lens(&self) -> Option<(Pinhole, Distortion)> {
        let mut values = self.parameters.clone();
        if matches!(MODEL_NAMES[self.model.0], "SIMPLE_PINHOLE" | "SIMPLE_RADIAL" | "RADIAL") {
            values.insert(0, values[0]);
        }
        values.resize(8, 0.0);
        let [fx, fy, cx, cy, k1, k2, third, fourth] = values[..] else { return None };
        let distortion = match MODEL_NAMES[self.model.0] {
            "OPENCV_FISHEYE" => Distortion::Fisheye { k: [k1, k2, third, fourth] },
            _ => Distortion::radial([k1, k2, 0.0, 0.0], [third, fourth]),
        };
        let [width, height] = self.size.map(|side| side as usize);
        let pinhole = Pinhole::new(width, height, Vec2::new(fx as f32, fy as f32), Vec2::new(cx as f32, cy as f32));
        let is_finite = values.iter().all(|&value| (value as f32).is_finite());
        (is_finite && fx > 0.0 && fy > 0.0 && width > 0 && height > 0).then_some((pinhole, distortion))
    }
}

pub(super) struct ImageRecord {
    /// From the world to the camera: `qw qx qy qz tx ty tz`.
    pub pose: [f64; 7],
    pub camera: u32,
    pub name: String,
}

impl ImageRecord {
    /// From the camera to the world, or `None` if the numbers give none.
    pub fn to_world(&self) -> Option<Mat4> {
        let [w, x, y, z, shift @ ..] = self.pose.map(|value| value as f32);
        let rotation = Quat::from_vec4(Vec4::new(x, y, z, w).try_normalize()?).conjugate();
        let position = -(rotation * Vec3::from(shift));
        position.is_finite().then(|| Mat4::from_rotation_translation(rotation, position))
    }
}

/// A position, and a colour from 0 to 1.
pub(super) type PointRecord = (Vec3, Vec3);

pub(super) fn point(position: [f64; 3], color: [u8; 3]) -> PointRecord {
    (position.map(|value| value as f32).into(), Vec3::from(color.map(f32::from)) / 255.0)
}
