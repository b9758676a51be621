//! Joining a model's three files with the pictures.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use gradiance::camera::{Camera, Convention};
use rayon::prelude::*;

use super::records::{CameraRecord, ImageRecord};
use super::{binary, text};
use crate::decode::{Encoded, pictures_under};
use crate::error::{Error, Locate, Parsed, Result, Warning};
use crate::files::{Finder, find, read_bytes, read_text};
use crate::points::PointCloud;
use crate::scene::frame::{Frame, Scene, check_aspect};

/// A model's files, without their endings.
pub(crate) const FILES: [&str; 3] = ["cameras", "images", "points3D"];
/// Some data sets ship only reduced copies.
const PICTURE_FOLDERS: [&str; 4] = ["images", "images_2", "images_4", "images_8"];

/// Why an image is left out.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Skip {
    Camera(u32),
    Pose,
    Missing,
}

fn file(model: &Path, name: &str) -> Option<PathBuf> {
    ["bin", "txt"].iter().find_map(|ending| find(model, &format!("{name}.{ending}")))
}

pub(crate) fn is_model(folder: &Path) -> bool {
    FILES.iter().any(|name| file(folder, name).is_some())
}

pub(crate) fn picture_folder(capture: &Path) -> Option<PathBuf> {
    PICTURE_FOLDERS.iter().map(|name| capture.join(name)).find(|folder| folder.is_dir())
}

fn parse<T>(path: &Path, binary: fn(&[u8]) -> Parsed<T>, text: fn(&str) -> Parsed<T>) -> Result<T> {
    let is_binary = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("bin"));
    if is_binary { binary(&read_bytes(path)?) } else { text(&read_text(path)?) }.in_file(path)
}

/// `capture` holds the folders of pictures and masks.
pub(crate) fn read(model: &Path, capture: &Path) -> Result<Scene> {
    let required =
        |name| file(model, name).ok_or_else(|| Error::new(model, format!("it has no {name}.bin or {name}.txt")));
    let cameras = parse(&required("cameras")?, binary::cameras, text::cameras)?;
    let cameras: BTreeMap<u32, CameraRecord> = cameras.into_iter().map(|camera| (camera.id, camera)).collect();
    let images_file = required("images")?;
    let mut images = parse(&images_file, binary::images, text::images)?;
    images.sort_by(|a, b| a.name.cmp(&b.name));

    let pictures = picture_folder(capture).unwrap_or(capture.into());
    let masks = capture.join("masks");
    let finder = &Finder::default();
    let frames: Vec<_> = images.par_iter().map(|image| frame(image, &cameras, &pictures, &masks, finder)).collect();
    let mut scene = Scene::empty(model.into());
    let mut skipped = BTreeMap::<Skip, Vec<&str>>::new();
    for (image, frame) in images.iter().zip(frames) {
        match frame.at(format_args!("image `{}`", image.name)).in_file(&images_file)? {
            Ok(frame) => scene.frames.push(frame),
            Err(reason) => skipped.entry(reason).or_default().push(&image.name),
        }
    }
    for (reason, names) in skipped {
        let reason = match reason {
            Skip::Camera(id) => format!("camera {id} has no usable size and parameters, {:?}", cameras[&id].parameters),
            Skip::Pose => "poses are not finite rotations and shifts".into(),
            Skip::Missing => format!("pictures are missing from {}", pictures.display()),
        };
        let what = format!("skipped {} of {} images, whose {reason}", names.len(), images.len());
        scene.warnings.extend(Warning::listing(&images_file, &what, names));
    }
    if scene.frames.is_empty() {
        let cause = scene.warnings.first().map_or("it lists no images", |warning| &warning.message);
        return Err(Error::new(&images_file, format_args!("there are no views: {cause}")));
    }

    let posed: HashSet<PathBuf> = images.iter().filter_map(|image| finder.find(&pictures, &image.name)).collect();
    let unposed =
        pictures_under(&pictures, usize::MAX).filter(|path| !posed.contains(path) && !path.starts_with(&masks));
    let unposed = unposed.map(|path| path.strip_prefix(&pictures).unwrap_or(&path).display().to_string());
    scene.warnings.extend(Warning::listing(&pictures, "skipped the pictures that the model has no pose for", unposed));
    let taken: HashSet<_> = scene.frames.iter().filter_map(|frame| frame.mask.clone()).collect();
    let stray = pictures_under(&masks, usize::MAX).filter(|path| !taken.contains(path));
    let stray = stray.map(|path| path.strip_prefix(&masks).unwrap_or(&path).display().to_string());
    scene.warnings.extend(Warning::listing(&masks, "ignored the masks that are named after no posed picture", stray));
    match file(model, "points3D") {
        Some(path) => scene.set_points(PointCloud::of_finite(&path, parse(&path, binary::points, text::points)?), path),
        None => scene.warnings.push(Warning::new(model, "it has no points3D.bin or points3D.txt")),
    }
    Ok(scene)
}

fn frame(
    image: &ImageRecord,
    cameras: &BTreeMap<u32, CameraRecord>,
    pictures: &Path,
    masks: &Path,
    finder: &Finder,
) -> Parsed<Result<Frame, Skip>> {
    let ImageRecord { name, camera: id, .. } = image;
    let record = cameras.get(id).ok_or(format!("its camera, {id}, is not among the cameras"))?;
    let Some((pinhole, distortion)) = record.lens() else { return Ok(Err(Skip::Camera(*id))) };
    let Some(pose) = image.to_world() else { return Ok(Err(Skip::Pose)) };
    let Some(path) = finder.find(pictures, name) else { return Ok(Err(Skip::Missing)) };

    let picture = Encoded::open(&path)?;
    check_aspect(&picture, record.size.map(|side| side as f64))?;
    let [width, height] = picture.size.map(|side| side as usize);
    let camera = Camera::from_pose(pose, Convention::OpenCv, pinhole.resized(width, height))?;
    let stem = name.rsplit_once('.').map_or(name.as_str(), |(stem, _)| stem);
    let mask =
        [format!("{name}.png"), format!("{stem}.png"), name.clone()].iter().find_map(|name| finder.find(masks, name));
    Ok(Ok(Frame { name: name.clone(), path, mask, camera, distortion }))
}
