//! Between OBJ files and the unit ball in which the fit works.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gradiance::Vec3;
use gradiance_io::{Ball, Mesh, PbrMaterial, Picture, TexturedMesh, linear_from_srgb};

use crate::common::warn;
use crate::model::Model;
use crate::subject::{Painted, Subject};

/// The albedo of a part that has no colour of its own.
const PLAIN: Vec3 = Vec3::new(0.7, 0.45, 0.25);

/// Textures are scaled down to `texture_size`. A material or texture that cannot be read is only a warning.
pub fn load(path: &Path, texture_size: usize) -> Result<Subject> {
    let mesh = Mesh::open(path)?;
    warn(&mesh.warnings);
    let ball = Ball::around(&mesh.positions);
    let ball = ball.with_context(|| format!("{}: all of its vertices are in one place", path.display()))?;
    let mut subject = Subject {
        positions: mesh.positions.iter().map(|&point| ball.place(point)).collect(),
        uvs: mesh.uvs,
        normals: mesh.normals,
        indices: mesh.triangles,
        ball,
        ..Subject::default()
    };
    ensure!(subject.area() > 0.0, "{}: none of its faces has an area", path.display());

    let mut wearers = BTreeMap::<&Path, Vec<_>>::new();
    for part in mesh.parts {
        let material = part.material.map(|index| &mesh.materials[index]);
        let diffuse = material.and_then(|material| material.color).unwrap_or(PLAIN).clamp(Vec3::ZERO, Vec3::ONE);
        subject.colors.extend(mesh.colors[part.vertices].iter().map(|color| color.map_or(diffuse, linear_from_srgb)));
        if let Some(texture) = material.and_then(|material| material.texture.as_deref()).filter(|_| part.has_uvs) {
            wearers.entry(texture).or_default().push(part.triangles);
        }
    }
    for (texture, triangles) in wearers {
        match Picture::open(texture) {
            Ok(picture) => {
                let size = texture_size.min(picture.width.max(picture.height));
                subject.textures.push(Painted { picture: picture.map(linear_from_srgb).fitted(size), triangles });
            }
            Err(error) => warn(&[error.into()]),
        }
    }
    Ok(subject)
}

/// Writes `mesh.obj`, `mesh.mtl` and `albedo.png`, at the scale and place of the subject's own file.
pub fn save(model: &Model, ball: Ball, folder: &Path) -> Result<()> {
    let mut material = PbrMaterial::plain(model.roughness.item()?, 0.0);
    material.base_color = Picture::of(&model.albedo)?;
    let mesh = TexturedMesh {
        positions: &Vec::from_iter(model.mesh.positions.to_vec()?.into_iter().map(|position| ball.restore(position))),
        normals: &model.mesh.smooth_normals()?.to_vec()?,
        triangles: &model.sphere.indices,
        uvs: &model.sphere.uvs,
        uv_triangles: &model.sphere.uv_indices,
        material: &material,
    };
    Ok(mesh.save_in(folder)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cube(name: &str) -> Result<Subject> {
        load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("io/tests/data/obj").join(name), 64)
    }

    #[test]
    fn a_cube_fits_the_unit_ball_and_keeps_its_paint() -> Result<()> {
        let partly_textured = cube("m_someuv.obj")?;
        assert!((partly_textured.area() - 8.0).abs() < 1e-4);
        assert_eq!(partly_textured.textures[0].triangles.first(), Some(&(0..6)));
        assert_eq!(cube("m_emptymap.obj")?.colors[0], Vec3::Z);
        assert!(cube("vc255.obj")?.colors[0].abs_diff_eq(Vec3::new(0.0331, 0.1329, 0.3185), 1e-4));
        Ok(())
    }
}
