//! Writing a mesh with vertex colours as PLY.

use std::path::Path;

use gradiance::{Triangle, Vec3};

use crate::error::{Locate, Parsed, Result, ensure};
use crate::files::write_atomically;

/// Triangles with a colour at each vertex, to be written.
#[derive(Clone, Copy, Debug)]
pub struct ColoredMesh<'a> {
    /// The vertices.
    pub positions: &'a [Vec3],
    /// One for each position: in sRGB, from 0 to 1.
    pub colors: &'a [Vec3],
    /// Indices of positions.
    pub triangles: &'a [Triangle],
}

impl ColoredMesh<'_> {
    /// Writes a binary PLY file, with a byte for each channel.
    ///
    /// # Errors
    /// If the numbers of colours and positions differ, an index is out of range, or the file cannot be written.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.check().in_file(path)?;
        write_atomically(path, |file| {
            writeln!(file, "ply\nformat binary_little_endian 1.0\nelement vertex {}", self.positions.len())?;
            writeln!(file, "property float x\nproperty float y\nproperty float z")?;
            writeln!(file, "property uchar red\nproperty uchar green\nproperty uchar blue")?;
            writeln!(
                file,
                "element face {}\nproperty list uchar int vertex_indices\nend_header",
                self.triangles.len()
            )?;
            for (position, color) in self.positions.iter().zip(self.colors) {
                file.write_all(position.to_array().map(f32::to_le_bytes).as_flattened())?;
                file.write_all(&color.to_array().map(|value| (255.0 * value).round() as u8))?;
            }
            for triangle in self.triangles {
                file.write_all(&[3])?;
                file.write_all(triangle.0.map(i32::to_le_bytes).as_flattened())?;
            }
            Ok(())
        })
    }

    fn check(&self) -> Parsed<()> {
        let vertices = self.positions.len();
        ensure!(self.colors.len() == vertices, "there are {} colours for {vertices} vertices", self.colors.len());
        check_indices(self.triangles, vertices)
    }
}

pub(crate) fn check_indices(triangles: &[Triangle], vertices: usize) -> Parsed<()> {
    match triangles.iter().flat_map(|triangle| triangle.0).find(|&index| index as usize >= vertices) {
        Some(index) => Err(format!("a triangle has the index {index}, and there are {vertices} vertices").into()),
        None => Ok(()),
    }
}
