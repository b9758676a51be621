//! `transforms*.json`, as NeRF, instant-ngp and nerfstudio write it.

use std::collections::BTreeSet;
use std::f64::consts::PI;
use std::path::Path;

use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance::volume::Aabb;
use gradiance::{Mat4, Vec2, Vec3};
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::distortion::Distortion;
use super::frame::{Frame, Scene, check_aspect};
use crate::decode::{EXTENSIONS, Encoded};
use crate::error::{Locate, Parsed, Result, Warning, ensure};
use crate::files::{Finder, folder_of, read_text};
use crate::points::PointCloud;

/// Keys that are read, and then those that say nothing about the pictures.
const KNOWN_KEYS: &str = "frames file_path transform_matrix mask_path ply_file_path aabb_scale scale offset w h cx cy \
    fl_x fl_y camera_angle_x camera_angle_y camera_model is_fisheye k1 k2 k3 k4 p1 p2 distortion_params \
    sharpness rotation colmap_im_id applied_transform applied_scale";
/// Keys by which instant-ngp chooses a lens that we lack.
const OTHER_LENSES: [&str; 4] = ["latlong", "equirectangular", "orthographic", "ftheta_p0"];
/// What instant-ngp multiplies positions by, unless the file has a `scale`.
const DEFAULT_SCALE: f32 = 0.33;

/// Objects whose keys are looked up in turn: a frame's own, and then the file's.
#[derive(Clone, Copy)]
struct Keys<'a>(&'a [&'a Map<String, Value>]);

impl Keys<'_> {
    fn value(&self, key: &str) -> Option<&Value> {
        self.0.iter().find_map(|object| object.get(key).filter(|value| !value.is_null()))
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Parsed<Option<T>> {
        self.value(key).map(T::deserialize).transpose().at(format_args!("`{key}`"))
    }

    fn require<T: DeserializeOwned>(&self, key: &str) -> Parsed<T> {
        Ok(self.get(key)?.ok_or(format!("missing field `{key}`"))?)
    }

    fn positive(&self, key: &str) -> Parsed<Option<f64>> {
        let value = self.get::<f64>(key)?;
        ensure!(
            value.is_none_or(|value| value > 0.0),
            "`{key}` is {}, expected a positive number",
            value.unwrap_or(0.0)
        );
        Ok(value)
    }

    fn is_set(&self, key: &str) -> bool {
        self.value(key).is_some_and(|value| *value != false)
    }

    /// The focal length along one axis, whose side has `side` pixels.
    fn focal(&self, axis: char, side: f64) -> Parsed<Option<f64>> {
        for object in self.0.chunks(1).map(Keys) {
            if let Some(focal) = object.positive(&format!("fl_{axis}"))? {
                return Ok(Some(focal));
            }
            if let Some(angle) = object.get::<f64>(&format!("camera_angle_{axis}"))? {
                ensure!(angle > 0.0 && angle < PI, "`camera_angle_{axis}` is {angle}, expected radians in (0, π)");
                return Ok(Some(0.5 * side / (0.5 * angle).tan()));
            }
        }
        Ok(None)
    }

    fn pinhole(&self, picture: &Encoded<'_>) -> Parsed<Pinhole> {
        let [width, height] = picture.size.map(f64::from);
        let stated_height = self.positive("h")?;
        let w = self.positive("w")?.unwrap_or(stated_height.map_or(width, |h| h * width / height));
        let h = stated_height.unwrap_or(w * height / width);
        check_aspect(picture, [w, h])?;
        let fy = self.focal('y', h)?;
        let fx = self.focal('x', w)?.or(fy).ok_or("missing field `camera_angle_x` or `fl_x`")?;
        let scaled = |x: f64, y: f64| Vec2::new((x * width / w) as f32, (y * height / h) as f32);
        let principal = scaled(self.get("cx")?.unwrap_or(w / 2.0), self.get("cy")?.unwrap_or(h / 2.0));
        Ok(Pinhole::new(width as usize, height as usize, scaled(fx, fy.unwrap_or(fx)), principal))
    }

    fn distortion(&self) -> Parsed<Distortion> {
        if let Some(lens) = OTHER_LENSES.iter().find(|key| self.is_set(key)) {
            return Err(format!("the lens that `{lens}` asks for is not supported").into());
        }
        let mut values: [f64; 6] = self.get("distortion_params")?.unwrap_or_default();
        for (value, key) in values.iter_mut().zip(["k1", "k2", "k3", "k4", "p1", "p2"]) {
            *value = self.get(key)?.unwrap_or(*value);
        }
        let [k @ .., p1, p2] = values;
        let model = self.get::<String>("camera_model")?.unwrap_or("OPENCV".into());
        let is_fisheye = match model.to_ascii_uppercase().as_str() {
            "OPENCV_FISHEYE" => true,
            "SIMPLE_PINHOLE" | "PINHOLE" | "SIMPLE_RADIAL" | "RADIAL" | "OPENCV" => self.is_set("is_fisheye"),
            _ => return Err(format!("the camera model {model} is not supported").into()),
        };
        Ok(if is_fisheye { Distortion::Fisheye { k } } else { Distortion::radial(k, [p1, p2]) })
    }

    fn pose(&self) -> Parsed<Mat4> {
        let rows = match self.require::<Vec<[f32; 4]>>("transform_matrix")?[..] {
            [x, y, z] => [x, y, z, [0.0, 0.0, 0.0, 1.0]],
            [x, y, z, w] => [x, y, z, w],
            ref rows => return Err(format!("`transform_matrix` has {} rows, expected 4", rows.len()).into()),
        };
        Ok(Mat4::from_cols_array_2d(&rows).transpose())
    }

    /// The frame, or the name of its picture if that is missing.
    fn frame(&self, folder: &Path, finder: &Finder) -> Parsed<Result<Frame, String>> {
        let name: String = self.require("file_path")?;
        let extended = || EXTENSIONS.iter().find_map(|ending| finder.find(folder, &format!("{name}.{ending}")));
        let Some(path) = finder.find(folder, &name).or_else(extended) else { return Ok(Err(name)) };
        let pinhole = self.pinhole(&Encoded::open(&path)?).at(&name)?;
        let camera = Camera::from_pose(self.pose()?, Convention::OpenGl, pinhole)?;
        let mask = self.get::<String>("mask_path")?;
        let mask =
            mask.map(|mask| finder.find(folder, &mask).ok_or(format!("there is no mask `{mask}`"))).transpose()?;
        Ok(Ok(Frame { name, path, mask, camera, distortion: self.distortion()? }))
    }

    /// instant-ngp scales and shifts positions, and then takes a cube of side `aabb_scale` around (½, ½, ½).
    fn bounds(&self) -> Parsed<Option<Aabb>> {
        let Some(side) = self.positive("aabb_scale")? else { return Ok(None) };
        let scale = self.positive("scale")?.map_or(DEFAULT_SCALE, |scale| scale as f32);
        let offset = match self.value("offset").and_then(Value::as_f64) {
            Some(all) => Vec3::splat(all as f32),
            None => self.get::<[f32; 3]>("offset")?.map_or(Vec3::splat(0.5), Vec3::from),
        };
        let [min, max] = [-0.5, 0.5].map(|half| (0.5 + half * side as f32 - offset) / scale);
        Ok(Some(Aabb { min, max }))
    }
}

pub(super) fn read(path: &Path) -> Result<Scene> {
    parse(&read_text(path)?, path).in_file(path)
}

fn parse(text: &str, path: &Path) -> Parsed<Scene> {
    let folder = folder_of(path);
    let file: Map<String, Value> = serde_json::from_str(text).at("it is not valid JSON")?;
    let shared = Keys(&[&file]);
    let listed: Vec<Map<String, Value>> = shared.require("frames")?;
    ensure!(!listed.is_empty(), "`frames` is empty");

    let mut scene = Scene::empty(path.into());
    let mut missing = Vec::new();
    let finder = &Finder::default();
    let frames: Vec<_> = listed.par_iter().map(|frame| Keys(&[frame, &file]).frame(folder, finder)).collect();
    for (number, frame) in frames.into_iter().enumerate() {
        match frame.at(format_args!("frame {number}"))? {
            Ok(frame) => scene.frames.push(frame),
            Err(name) => missing.push(name),
        }
    }
    ensure!(!scene.frames.is_empty(), "there are no views: none of its pictures exists, such as `{}`", missing[0]);
    let what = format!("skipped {} of {} frames, whose pictures are missing", missing.len(), listed.len());
    scene.warnings.extend(Warning::listing(path, &what, missing));

    scene.bounds = shared.bounds()?;
    if let Some(name) = shared.get::<String>("ply_file_path")? {
        match finder.find(folder, &name) {
            Some(ply) => scene.set_points(PointCloud::open(&ply)?, ply),
            None => scene.warnings.push(Warning::new(path, format_args!("there is no point cloud `{name}`"))),
        }
    }
    let keys: BTreeSet<&str> = listed.iter().chain([&file]).flat_map(Map::keys).map(String::as_str).collect();
    let ignored = keys.into_iter().filter(|key| !KNOWN_KEYS.split(' ').chain(OTHER_LENSES).any(|known| known == *key));
    scene.warnings.extend(Warning::listing(path, "ignored the keys", ignored));
    Ok(scene)
}
