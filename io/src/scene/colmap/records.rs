//! What both forms of a model hold.

use gradiance::camera::Pinhole;
use gradiance::glam::Quat;
use gradiance::{Mat4, Vec2, Vec3, Vec4};

use crate::error::Parsed;
use crate::scene::distortion::Distortion;

/// The camera models of COLMAP 4 by number, with the parameters of those that are supported.
const MODELS: [Model; 18] = [
    Model("SIMPLE_PINHOLE", &["f", "cx", "cy"]),
    Model("PINHOLE", &["fx", "fy", "cx", "cy"]),
    Model("SIMPLE_RADIAL", &["f", "cx", "cy", "k1"]),
    Model("RADIAL", &["f", "cx", "cy", "k1", "k2"]),
    Model("OPENCV", &["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"]),
    Model("OPENCV_FISHEYE", &["fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"]),
    Model("FULL_OPENCV", &[]),
    Model("FOV", &[]),
    Model("SIMPLE_RADIAL_FISHEYE", &["f", "cx", "cy", "k1"]),
    Model("RADIAL_FISHEYE", &["f", "cx", "cy", "k1", "k2"]),
    Model("THIN_PRISM_FISHEYE", &[]),
    Model("RAD_TAN_THIN_PRISM_FISHEYE", &[]),
    Model("SIMPLE_DIVISION", &[]),
    Model("DIVISION", &[]),
    Model("SIMPLE_FISHEYE", &["f", "cx", "cy"]),
    Model("FISHEYE", &["fx", "fy", "cx", "cy"]),
    Model("EUCM", &[]),
    Model("EQUIRECTANGULAR", &[]),
];

/// A camera model's name, and those of its parameters.
#[derive(Clone, Copy)]
pub(super) struct Model(&'static str, &'static [&'static str]);

impl Model {
    pub fn named(name: &str) -> Parsed<Self> {
        let supported = MODELS.into_iter().filter(|model| model.parameters() > 0);
        Ok(supported.clone().find(|model| model.0.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let supported = Vec::from_iter(supported.map(|model| model.0)).join(", ");
            format!("the camera model {name} is not one of {supported}; `colmap image_undistorter` gives PINHOLE")
        })?)
    }

    pub fn numbered(number: u32) -> Parsed<Self> {
        Self::named(&MODELS.get(number as usize).map_or(format!("number {number}"), |model| model.0.into()))
    }

    pub fn parameters(self) -> usize {
        self.1.len()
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
        let Model(model, names) = self.model;
        let value = |name: &str| names.iter().position(|known| *known == name).map(|at| self.parameters[at]);
        let [fx, fy] = ["fx", "fy"].map(|name| value(name).or(value("f")).unwrap_or(0.0));
        let [cx, cy, k @ .., p1, p2] =
            ["cx", "cy", "k1", "k2", "k3", "k4", "p1", "p2"].map(|name| value(name).unwrap_or(0.0));
        let distortion =
            if model.ends_with("FISHEYE") { Distortion::Fisheye { k } } else { Distortion::radial(k, [p1, p2]) };
        let [width, height] = self.size.map(|side| side as usize);
        let pinhole = Pinhole::new(width, height, Vec2::new(fx as f32, fy as f32), Vec2::new(cx as f32, cy as f32));
        let is_finite = self.parameters.iter().all(|&value| (value as f32).is_finite());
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
