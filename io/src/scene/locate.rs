//! Telling which kind of scene a path holds.

use std::path::{Path, PathBuf};

use super::frame::Scene;
use super::{colmap, transforms};
use crate::decode::pictures_under;
use crate::error::{Error, Locate, Result, Warning};
use crate::files::folder_of;

const TRAINING_FILES: [&str; 2] = ["transforms_train.json", "transforms.json"];
const TEST_FILES: [&str; 2] = ["transforms_test.json", "transforms_val.json"];
/// Where a capture's folder may keep its model.
const MODEL_FOLDERS: [&str; 3] = ["sparse/0", "sparse", "colmap/sparse/0"];

impl Scene {
    /// Reads the poses and the sparse points, and the header of each picture.
    ///
    /// `path` is a capture's folder, a JSON file, or a COLMAP model's folder or one of its files. In a folder,
    /// `transforms_train.json` comes first, then `transforms.json`, then a model. A frame is skipped if its picture is
    /// missing, or if COLMAP left its camera or pose without finite numbers.
    ///
    /// # Errors
    /// If a file is malformed, a camera model is not supported, a picture's aspect is not its camera's, or no frame is
    /// left.
    pub fn open(path: &Path) -> Result<Self> {
        if path.metadata().in_file(path)?.is_file() {
            let is_of_model = path.file_stem().is_some_and(|stem| colmap::FILES.iter().any(|name| stem == *name));
            return match path.extension() {
                Some(ending) if ending.eq_ignore_ascii_case("json") => transforms::read(path),
                _ if is_of_model => open_model(folder_of(path)),
                _ => {
                    Err(Error::new(path, "it is not a scene: expected a folder, a .json file or a COLMAP model's file"))
                }
            };
        }
        let first_of = |names: [&str; 2]| names.into_iter().map(|name| path.join(name)).find(|file| file.is_file());
        let model = MODEL_FOLDERS.iter().map(|name| path.join(name)).find(|folder| colmap::is_model(folder));
        match (first_of(TRAINING_FILES), model) {
            (Some(file), model) => {
                let mut scene = transforms::read(&file)?;
                match first_of(TEST_FILES).map(|file| transforms::read(&file)) {
                    Some(Ok(test)) => {
                        scene.test_frames = test.frames;
                        scene.warnings.extend(test.warnings);
                    }
                    // People often copy only the pictures that they train on.
                    Some(Err(error)) => scene.warnings.push(error.into()),
                    None => {}
                }
                let unused = "ignored this model for the JSON file; give its folder to read it instead";
                scene.warnings.extend(model.map(|model| Warning::new(&model, unused)));
                Ok(scene)
            }
            (None, Some(model)) => {
                let mut scene = colmap::read(&model, path)?;
                let others = (1..).map(|number| model.with_file_name(number.to_string()));
                let others =
                    others.take_while(|other| colmap::is_model(other)).map(|other| other.display().to_string());
                scene.warnings.extend(Warning::listing(path, "ignored the other models", others));
                Ok(scene)
            }
            (None, None) if colmap::is_model(path) => open_model(path),
            (None, None) => Err(no_poses(path)),
        }
    }
}

/// A model that was named by itself, whose capture is the nearest folder around it with a folder of pictures.
fn open_model(model: &Path) -> Result<Scene> {
    let around = (0..4).map(|levels| model.join(PathBuf::from_iter(vec![".."; levels])));
    let capture = around.into_iter().find(|folder| colmap::picture_folder(folder).is_some());
    colmap::read(model, &capture.unwrap_or(model.into()))
}

fn no_poses(folder: &Path) -> Error {
    let lacks = format!("it has no {}, and no COLMAP model in sparse/0", TRAINING_FILES.join(" or "));
    if pictures_under(folder, 2).next().is_none() {
        return Error::new(folder, lacks);
    }
    let advice = "Its photographs need poses. Put them in DIR/images, and run `colmap automatic_reconstructor \
        --workspace_path DIR --image_path DIR/images --dense 0`";
    Error::new(folder, format_args!("{lacks}. {advice}"))
}
