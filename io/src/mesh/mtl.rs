//! The diffuse colours and textures of an MTL file.
//!
//! `tobj` drops a whole file for one empty map, and knows neither options nor keys in another case.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gradiance::{Vec2, Vec3};

use crate::error::{Locate, Parsed, Result, Warning, ensure};
use crate::files::{find, folder_of, number, read_text};

/// The options of a map that take one word.
const SIMPLE_OPTIONS: [&str; 10] =
    ["-blendu", "-blendv", "-bm", "-boost", "-cc", "-clamp", "-colorspace", "-imfchan", "-texres", "-type"];

/// The diffuse part of a material.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Material {
    /// As `newmtl` gives it.
    pub name: String,
    /// The MTL file.
    pub file: PathBuf,
    /// `Kd`, which is linear.
    pub color: Option<Vec3>,
    /// The file of `map_Kd`, if it exists.
    pub texture: Option<PathBuf>,
    /// The files of its other maps, as far as they exist. They are not read.
    pub other_maps: Vec<PathBuf>,
    /// The map's `-s` and `-o`, which the mesh's coordinates already include.
    pub(super) uv_scale: Vec2,
    pub(super) uv_offset: Vec2,
}

/// A line that cannot be read costs only that line.
pub(super) fn read(path: &Path, warnings: &mut Vec<Warning>) -> Result<Vec<Material>> {
    let mut materials = Vec::new();
    let mut other_maps = BTreeSet::new();
    for (index, line) in read_text(path)?.lines().enumerate() {
        let (key, rest) = first_word(line);
        let outcome = match (key.to_ascii_lowercase().as_str(), materials.last_mut()) {
            ("newmtl", _) => {
                let name = rest.into();
                materials.push(Material {
                    name,
                    file: path.into(),
                    color: None,
                    texture: None,
                    other_maps: Vec::new(),
                    uv_scale: Vec2::ONE,
                    uv_offset: Vec2::ZERO,
                });
                Ok(())
            }
            _ if rest.is_empty() => Ok(()),
            ("kd", Some(material)) => color(rest).map(|color| material.color = Some(color)),
            ("map_kd", Some(material)) => Map::parse(rest, folder_of(path)).map(|map| {
                material.texture = Some(map.file);
                material.uv_scale = map.scale;
                material.uv_offset = map.offset;
            }),
            (lower, material) => {
                if lower.starts_with("map_") || ["bump", "disp", "norm"].contains(&lower) {
                    other_maps.insert(key.to_owned());
                    if let (Some(material), Ok(map)) = (material, Map::parse(rest, folder_of(path))) {
                        material.other_maps.push(map.file);
                    }
                }
                Ok(())
            }
        };
        let outcome = outcome.at(format_args!("ignored line {}", index + 1)).in_file(path);
        warnings.extend(outcome.err().map(Warning::from));
    }
    warnings.extend(Warning::listing(path, "ignored the maps other than map_Kd", other_maps));
    Ok(materials)
}

/// And what follows it, trimmed.
pub(super) fn first_word(line: &str) -> (&str, &str) {
    let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    (word, rest.trim_start())
}

/// One number stands for a grey.
fn color(text: &str) -> Parsed<Vec3> {
    let words = text.split_whitespace().take_while(|word| !word.starts_with('#'));
    let color = match words.map(number).collect::<Parsed<Vec<_>>>()?[..] {
        [grey] => Vec3::splat(grey as f32),
        [red, green, blue, ..] => Vec3::new(red as f32, green as f32, blue as f32),
        _ => Vec3::NAN,
    };
    ensure!(color.is_finite(), "`Kd` is `{text}`, expected one or three finite numbers");
    Ok(color)
}

struct Map {
    file: PathBuf,
    scale: Vec2,
    offset: Vec2,
}

impl Map {
    fn parse(mut text: &str, folder: &Path) -> Parsed<Self> {
        let mut scale = Vec2::ONE;
        let mut offset = Vec2::ZERO;
        loop {
            let (option, mut rest) = first_word(text);
            if SIMPLE_OPTIONS.contains(&option) {
                rest = first_word(rest).1;
            } else if ["-s", "-o", "-t", "-mm"].contains(&option) {
                let mut numbers = Vec::new();
                while let Some(value) = first_word(rest).0.parse::<f32>().ok().filter(|value| value.is_finite()) {
                    numbers.push(value);
                    rest = first_word(rest).1;
                }
                let pair = |default: f32| Vec2::from([0, 1].map(|axis| numbers.get(axis).copied().unwrap_or(default)));
                match option {
                    "-s" => scale = pair(1.0),
                    "-o" => offset = pair(0.0),
                    _ => {}
                }
            } else {
                break;
            }
            text = rest;
        }
        let name = text.trim_matches('"');
        // Exporters often write the path on their own machine, for a file that travels beside the material.
        let found = find(folder, name).or_else(|| find(folder, name.rsplit(['/', '\\']).next()?));
        Ok(Self { file: found.ok_or(format!("there is no texture `{name}`"))?, scale, offset })
    }
}
