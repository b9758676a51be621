//! Writing an OBJ file.

use std::path::Path;

use gradiance::{Triangle, Vec2, Vec3};

use super::colored::check_indices;
use crate::asset::PbrMaterial;
use crate::color::{encode_normal, srgb_from_linear};
use crate::error::{Locate, Parsed, Result, ensure};
use crate::files::write_atomically;

/// A smooth mesh with one material, to be written.
#[derive(Clone, Copy, Debug)]
pub struct TexturedMesh<'a> {
    /// The vertices.
    pub positions: &'a [[f64; 3]],
    /// One for each position.
    pub normals: &'a [Vec3],
    /// Indices of positions.
    pub triangles: &'a [Triangle],
    /// `v` runs down the texture.
    pub uvs: &'a [Vec2],
    /// The same triangles, as indices of `uvs`.
    pub uv_triangles: &'a [Triangle],
    /// That of all triangles, whatever its own list says.
    pub material: &'a PbrMaterial,
}

impl TexturedMesh<'_> {
    /// Writes `mesh.obj`, `mesh.mtl` and `albedo.png` into a folder. A finish of more than one pixel also gives
    /// `roughness.png` and `metalness.png`, and such a normal map `normal.png`.
    ///
    /// # Errors
    /// If the lists do not agree in length, an index is out of range, or a file cannot be written.
    pub fn save_in(&self, folder: &Path) -> Result<()> {
        self.check().in_file(&folder.join("mesh.obj"))?;
        write_atomically(&folder.join("mesh.obj"), |obj| {
            writeln!(obj, "mtllib mesh.mtl\no mesh")?;
            for [x, y, z] in self.positions {
                writeln!(obj, "v {x} {y} {z}")?;
            }
            for Vec3 { x, y, z } in self.normals {
                writeln!(obj, "vn {x:.5} {y:.5} {z:.5}")?;
            }
            for uv in self.uvs {
                writeln!(obj, "vt {:.6} {:.6}", uv.x, 1.0 - uv.y)?;
            }
            writeln!(obj, "usemtl fitted\ns 1")?;
            for (vertices, uvs) in self.triangles.iter().zip(self.uv_triangles) {
                let [a, b, c] =
                    [0, 1, 2].map(|corner| format!("{0}/{1}/{0}", vertices.0[corner] + 1, uvs.0[corner] + 1));
                writeln!(obj, "f {a} {b} {c}")?;
            }
            Ok(())
        })?;

        let PbrMaterial { base_color, finish, normal_map, .. } = self.material;
        let mut maps = vec![("map_Kd", "albedo.png", base_color.map(srgb_from_linear))];
        if finish.pixels.len() > 1 {
            maps.push(("map_Pr", "roughness.png", finish.map(|finish| Vec3::splat(finish.y))));
            maps.push(("map_Pm", "metalness.png", finish.map(|finish| Vec3::splat(finish.z))));
        }
        if normal_map.pixels.len() > 1 {
            maps.push(("norm", "normal.png", normal_map.map(encode_normal)));
        }
        // The means, for programs that know no such maps.
        let [roughness, metalness] = [1, 2].map(|lane| {
            finish.pixels.iter().map(|finish| f64::from(finish[lane])).sum::<f64>() / finish.pixels.len() as f64
        });
        // For viewers that know only Phong's exponent: the one whose lobe is as wide.
        let exponent = (2.0 / roughness.powi(4) - 2.0).min(1000.0);
        write_atomically(&folder.join("mesh.mtl"), |mtl| {
            writeln!(mtl, "newmtl fitted\nKd 1 1 1\nKs 0.04 0.04 0.04\nNs {exponent:.1}\nPr {roughness:.3}")?;
            writeln!(mtl, "Pm {}\nillum 2", (1e3 * metalness).round() / 1e3)?;
            maps.iter().try_for_each(|(key, file, _)| writeln!(mtl, "{key} {file}"))
        })?;
        maps.iter().try_for_each(|(_, file, picture)| picture.save(&folder.join(file)))
    }

    fn check(&self) -> Parsed<()> {
        let found = [self.normals.len(), self.uv_triangles.len()];
        let expected = [self.positions.len(), self.triangles.len()];
        ensure!(found == expected, "`normals` and `uv_triangles` hold {found:?}, expected {expected:?}");
        check_indices(self.triangles, self.positions.len())?;
        check_indices(self.uv_triangles, self.uvs.len())
    }
}
