//! Writing an OBJ file.

use std::path::Path;

use gradiance::{Triangle, Vec2, Vec3};

use crate::color::{encode_normal, srgb_from_linear};
use crate::error::Result;
use crate::files::write_atomically;
use crate::picture::Picture;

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
    /// Linear.
    pub albedo: &'a Picture,
    /// From 0 to 1.
    pub roughness: f32,
    /// As in [`PbrMaterial`](crate::PbrMaterial). It stands in for `roughness`, where a program knows such maps.
    /// Without it the mesh is no metal.
    pub finish: Option<&'a Picture>,
    /// As in [`PbrMaterial`](crate::PbrMaterial).
    pub normal_map: Option<&'a Picture>,
}

impl TexturedMesh<'_> {
    /// Writes `mesh.obj`, `mesh.mtl` and `albedo.png` into a folder; with a finish `roughness.png` and
    /// `metalness.png`, and with a normal map `normal.png`.
    ///
    /// # Errors
    /// If a file cannot be written.
    pub fn save(&self, folder: &Path) -> Result<()> {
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

        let mut maps = vec![("map_Kd", "albedo.png", self.albedo.map(srgb_from_linear))];
        if let Some(finish) = self.finish {
            maps.push(("map_Pr", "roughness.png", finish.map(|finish| Vec3::splat(finish.y))));
            maps.push(("map_Pm", "metalness.png", finish.map(|finish| Vec3::splat(finish.z))));
        }
        maps.extend(self.normal_map.map(|normals| ("norm", "normal.png", normals.map(encode_normal))));
        let roughness = self.roughness;
        // For viewers that know only Phong's exponent: the one whose lobe is as wide.
        let exponent = (2.0 / roughness.powi(4) - 2.0).min(1000.0);
        write_atomically(&folder.join("mesh.mtl"), |mtl| {
            writeln!(mtl, "newmtl fitted\nKd 1 1 1\nKs 0.04 0.04 0.04\nNs {exponent:.1}\nPr {roughness:.3}\nPm 0")?;
            writeln!(mtl, "illum 2")?;
            maps.iter().try_for_each(|(key, file, _)| writeln!(mtl, "{key} {file}"))
        })?;
        maps.iter().try_for_each(|(_, file, picture)| picture.save(&folder.join(file)))
    }
}
