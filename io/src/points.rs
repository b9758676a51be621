//! Coloured points.

use std::path::Path;

use gradiance::Vec3;
use serde_ply::ScalarType;

use crate::error::{Locate, Parsed, Result, Warning};
use crate::ply::Ply;

const COLOR_NAMES: [[&str; 3]; 3] =
    [["red", "green", "blue"], ["diffuse_red", "diffuse_green", "diffuse_blue"], ["r", "g", "b"]];
/// The spherical harmonic of degree 0.
const CONSTANT_HARMONIC: f32 = 0.282_094_8;

/// Points, each with a colour.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PointCloud {
    /// All are finite.
    pub positions: Vec<Vec3>,
    /// In sRGB, from 0 to 1. They are grey if the file has none.
    pub colors: Vec<Vec3>,
    /// What was skipped.
    pub warnings: Vec<Warning>,
}

impl PointCloud {
    /// Reads the vertices of a PLY file, text or binary. It may also be a mesh or splats.
    ///
    /// # Errors
    /// If the file is malformed or cut short, or its vertices lack `x`, `y` or `z`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).in_file(path)
    }

    fn read(path: &Path) -> Parsed<Self> {
        let mut ply = Ply::open(path)?;
        let position = ply.columns(["x", "y", "z"])?;
        let named = COLOR_NAMES.iter().find(|names| ply.columns(**names).is_ok());
        let harmonic = ply.columns(["f_dc_0", "f_dc_1", "f_dc_2"]);
        let values = ply.rows()?;
        let rows = values.chunks_exact(ply.vertex.properties.len());
        let pick = |row: &[f32], columns: [usize; 3]| Vec3::from(columns.map(|column| row[column]));
        let colors: Vec<Vec3> = match (named, harmonic) {
            (Some(names), _) => {
                let columns = ply.columns(*names)?;
                let colors = rows.clone().map(|row| pick(row, columns));
                let white = match ply.column(names[0])?.1 {
                    ScalarType::U16 => 65535.0,
                    ScalarType::F32 | ScalarType::F64 => white_of(colors.clone()),
                    _ => 255.0,
                };
                colors.map(|color| color / white).collect()
            }
            (None, Ok(columns)) => rows.clone().map(|row| 0.5 + CONSTANT_HARMONIC * pick(row, columns)).collect(),
            (None, Err(_)) => vec![Vec3::splat(0.5); rows.len()],
        };
        Ok(Self::of_finite(path, rows.map(|row| pick(row, position)).zip(colors)))
    }

    /// Keeps those whose position is finite, and warns of the others.
    pub(crate) fn of_finite(path: &Path, points: impl IntoIterator<Item = (Vec3, Vec3)>) -> Self {
        let mut cloud = Self::default();
        let mut skipped = Vec::new();
        for (index, (position, color)) in points.into_iter().enumerate() {
            if position.is_finite() {
                cloud.positions.push(position);
                cloud.colors.push(color.map(|value| if value > 0.0 { value.min(1.0) } else { 0.0 }));
            } else {
                skipped.push(format!("number {}", index + 1));
            }
        }
        cloud.warnings.extend(Warning::listing(path, "skipped the points that are not finite", skipped));
        cloud
    }
}

/// The value of white among colours that are written as floats. Some run to 1, which a few may overshoot, and some to 255.
pub(crate) fn white_of(mut colors: impl Iterator<Item = Vec3>) -> f32 {
    if colors.any(|color| color.max_element() >= 2.0) { 255.0 } else { 1.0 }
}
