//! The subject under its light, on the device. The fit sees only the pictures that this takes.

use anyhow::Result;
use gradiance::autodiff::Var;
use gradiance::mesh::weld;
use gradiance::sampling::Texture;
use gradiance::shading::PrepareShadingNormal;
use gradiance::{Vec3, Vec4};
use gradiance_io::Cube;

use crate::cameras::Shots;
use crate::mesh::Mesh;
use crate::render::{Light, Studio, Surface, Visibility};
use crate::subject::Subject;
use crate::tensors::upload;

/// Every subject is a fairly glossy non-metal.
const ROUGHNESS: f32 = 0.3;
/// As a share of the subject's radius.
const WELD_TOLERANCE: f32 = 1e-6;

pub struct Truth {
    mesh: Mesh,
    /// Like `normals`, for the vertices of `mesh.uv_indices`.
    colors: Var<Vec3>,
    normals: Var<Vec3>,
    /// Each texture, with 1 for the triangles that wear it and 0 for the others.
    textures: Vec<(Var<Vec3>, Var<f32>)>,
    roughness: Var<f32>,
    light: Light,
}

impl Truth {
    pub fn new(studio: &Studio, subject: &Subject, light: &Cube) -> Result<Self> {
        let device = &studio.device;
        let welded = weld(&subject.positions, &subject.indices, WELD_TOLERANCE)?;
        let positions = upload(device, &welded.positions)?;
        let mesh = Mesh::new(positions, &welded.indices, &subject.uvs, &subject.indices, studio.antialiasing)?;
        let normals = match &subject.normals {
            Some(normals) => upload(device, normals)?,
            None => mesh.smooth_normals()?.gather(upload(device, &welded.remap)?),
        };
        let mut textures = Vec::new();
        for texture in &subject.textures {
            let mut worn = vec![0.0; subject.indices.len()];
            texture.triangles.iter().for_each(|rows| worn[rows.clone()].fill(1.0));
            textures.push((texture.picture.upload(device)?.into(), upload(device, &worn)?));
        }
        Ok(Self {
            colors: upload(device, &subject.colors)?,
            roughness: device.full(ROUGHNESS, [1, 1, 1])?.into(),
            light: studio.prefilter(&light.upload(device)?.into())?,
            mesh,
            normals,
            textures,
        })
    }

    pub fn render(&self, studio: &Studio, shots: &Shots) -> Result<Var<Vec4>> {
        let visibility = &Visibility::new(&self.mesh, shots)?;
        let position = visibility.interpolate(&self.mesh.positions, &self.mesh.indices)?;
        let uv = visibility.interpolate(&self.mesh.uvs, &self.mesh.uv_indices)?;
        let mut albedo = visibility.interpolate(&self.colors, &self.mesh.uv_indices)?;
        for (texture, worn) in &self.textures {
            albedo = albedo.lerp(Texture::of(texture, &uv).run()?, worn.gather(&visibility.seen.triangle));
        }
        // A file's triangles may face either way, so turn each towards the eye. Without a normal map no tangent counts.
        let smooth = visibility.interpolate(&self.normals, &self.mesh.uv_indices)?;
        let flat = self.mesh.face_normals()?.gather(&visibility.seen.triangle);
        let normal = PrepareShadingNormal::of(&position, &shots.eyes, &smooth, &smooth, flat).run()?;
        studio.shade(visibility, Surface { position, normal, albedo, roughness: self.roughness.clone() }, &self.light)
    }
}
