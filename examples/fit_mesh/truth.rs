//! The subject under its light, on the device. The fit sees only the pictures that this takes.

use anyhow::Result;
use gradiance::arithmetic::{Lerp, LerpInputs};
use gradiance::cubemap::PrefilterChainOutputs;
use gradiance::mesh::weld;
use gradiance::shading::{PrepareShadingNormal, PrepareShadingNormalInputs};
use gradiance::{Tensor, Vec3, Vec4};

use crate::cameras::Shots;
use crate::common::environment::Cube;
use crate::mesh::Mesh;
use crate::render::{Shading, Studio, Surface, Visibility, look_up};
use crate::subject::Subject;
use crate::tensors::{gather, upload};

/// Every subject is a fairly glossy non-metal.
const ROUGHNESS: f32 = 0.3;
/// As a share of the subject's radius.
const WELD_TOLERANCE: f32 = 1e-6;

pub struct Truth {
    mesh: Mesh,
    /// Like `normals`, for the vertices of `mesh.uv_indices`.
    colors: Tensor<Vec3>,
    normals: Tensor<Vec3>,
    /// Each texture, with 1 for the triangles that wear it and 0 for the others.
    textures: Vec<(Tensor<Vec3>, Tensor<f32>)>,
    material: Tensor<Vec3>,
    light: PrefilterChainOutputs,
}

impl Truth {
    pub fn new(studio: &Studio, subject: &Subject, light: &Cube) -> Result<Self> {
        let device = &studio.device;
        let welded = weld(&subject.positions, &subject.indices, WELD_TOLERANCE)?;
        let mesh = Mesh::new(upload(device, &welded.positions)?, &welded.indices, &subject.uvs, &subject.indices)?;
        let normals = match &subject.normals {
            Some(normals) => upload(device, normals)?,
            None => gather(&mesh.smooth_normals().forward()?, &upload(device, &welded.remap)?)?,
        };
        let mut textures = Vec::new();
        for texture in &subject.textures {
            let mut worn = vec![0.0; subject.indices.len()];
            texture.triangles.iter().for_each(|rows| worn[rows.clone()].fill(1.0));
            textures.push((texture.picture.upload(device)?, upload(device, &worn)?));
        }
        Ok(Self {
            colors: upload(device, &subject.colors)?,
            material: device.full(ROUGHNESS * Vec3::Y, [1, 1, 1])?,
            light: studio.prefilter(&light.upload(device)?).forward()?,
            mesh,
            normals,
            textures,
        })
    }

    pub fn render(&self, studio: &Studio, shots: Shots<'_>) -> Result<Tensor<Vec4>> {
        let visibility = &Visibility::new(&self.mesh, shots)?;
        let position = visibility.interpolate(&self.mesh.positions, &self.mesh.indices)?;
        let uv = visibility.interpolate(&self.mesh.uvs, &self.mesh.uv_indices)?;
        let mut albedo = visibility.interpolate(&self.colors, &self.mesh.uv_indices)?;
        for (texture, worn) in &self.textures {
            let texel = look_up(texture, &uv)?;
            let weight = gather(worn, &visibility.triangle)?;
            albedo =
                Lerp::new(LerpInputs { from: albedo.view(), to: texel.view(), weight: weight.view() }).forward()?;
        }
        // A file's triangles may face either way, so turn each towards the eye. Without a normal map no tangent counts.
        let smooth = visibility.interpolate(&self.normals, &self.mesh.uv_indices)?;
        let flat = gather(&self.mesh.face_normals().forward()?, &visibility.triangle)?;
        let normal = PrepareShadingNormal::new(PrepareShadingNormalInputs {
            position: position.view(),
            eye: shots.eyes,
            normal: smooth.view(),
            tangent: smooth.view(),
            face_normal: flat.view(),
        })
        .forward()?;
        let surface = &Surface { position, normal, albedo };
        Ok(Shading { studio, visibility, surface, material: &self.material, light: &self.light }.forward()?.image)
    }
}
