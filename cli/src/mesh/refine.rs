//! The second stage: a mesh of fixed topology, with textures.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use gradiance::arithmetic::{Loss, Penalty};
use gradiance::autodiff::{Adam, Gradients, Objective, Parameter, Var};
use gradiance::mesh::{Adjacency, LaplacianLoss, LaplacianSmooth, LaplacianSmoothInputs, VertexTangents};
use gradiance::raster::Rasterize;
use gradiance::sampling::{FillTexels, Interpolate, Texture};
use gradiance::{Device, Triangle, Vec2, Vec3};
use gradiance_io::{Asset, Ball, PbrMaterial, Picture, TexturedMesh};

use super::atlas::Atlas;
use super::paint::Paint;
use super::recipe::{group, light_group};
use super::studio::{Geometry, Light, Studio, Surface, Visibility, upload};
use super::views::Batch;
use crate::fit::Parameters;

/// The vertices' gradient is spread with this strength, which keeps the mesh from tangling.
const SPREAD: f32 = 1.0;
const SPREAD_ITERATIONS: usize = 8;
// The weights of the regularisers.
const SMOOTH_NORMALS: f32 = 0.3;
const FLAT_NORMAL_MAP: f32 = 0.3;
/// Of the base colour, the finish and the normal map.
const SMOOTH_MAPS: [f32; 3] = [0.1, 2.0, 0.3];

pub struct Refinement {
    pub atlas: Atlas,
    cell: f32,
    positions: Parameter<Vec3>,
    /// It shares the `positions`.
    geometry: Geometry,
    adjacency: Arc<Adjacency>,
    uvs: Var<Vec2>,
    corners: Var<Triangle>,
    sources: Var<i32>,
    /// The base colour, the finish and the normal map, `[1, size, size]`.
    maps: [Parameter<Vec3>; 3],
    /// A normal map that changes nothing.
    flat: Var<Vec3>,
    /// What clears the finish's first lane, for which glTF has no place.
    finish_lanes: Var<Vec3>,
}

fn roughness(map: &Var<Vec3>, size: usize, weight: f32) -> Result<Objective> {
    let along = |axis| Loss::of(map.slice(axis, 1..), map.slice(axis, ..size - 1)).penalty(Penalty::L2).loss(weight);
    Ok(along(1)? + along(2)?)
}

impl Refinement {
    /// With blank textures.
    pub fn new(device: &Device, atlas: Atlas, cell: f32) -> Result<Self> {
        let solid = &atlas.solid;
        let positions = Parameter::new(upload(device, &solid.positions)?.into_tensor()?);
        let [base_color, finish, normal_map] = [Vec3::ZERO, Vec3::ZERO, Vec3::Z]
            .map(|value| device.full(value, [1, atlas.size, atlas.size]).map(Parameter::new));
        Ok(Self {
            cell,
            geometry: Geometry::new(Var::from(&positions), upload(device, &solid.triangles)?)?,
            positions,
            adjacency: Adjacency::new(device, &solid.triangles, solid.positions.len())?.into(),
            uvs: upload(device, &atlas.uvs)?,
            corners: upload(device, &atlas.corners)?,
            sources: upload(device, &atlas.sources)?,
            maps: [base_color?, finish?, normal_map?],
            flat: device.full(Vec3::Z, [1, 1, 1])?.into(),
            finish_lanes: device.full(Vec3::new(0.0, 1.0, 1.0), [1, 1, 1])?.into(),
            atlas,
        })
    }

    /// Reads the field at each texel of a chart, and fills the others from those.
    pub fn bake(&self, paint: &Paint) -> Result<()> {
        let device = &self.positions.device()?;
        let size = self.atlas.size;
        let clip = Vec::from_iter(self.atlas.uvs.iter().map(|&uv| (2.0 * uv - 1.0).extend(0.0).extend(1.0)));
        let seen = Rasterize::of(upload(device, &clip)?, &self.corners, size, size).run()?;
        let points =
            Interpolate::of(self.positions.detach(), &self.geometry.triangles, &seen.triangle, &seen.bary).run()?;
        let known = Vec::from_iter(seen.triangle.to_vec()?.into_iter().map(|triangle| u8::from(triangle >= 0)));
        let known = Var::from(device.upload(&known, [1, size, size])?);
        for (map, values) in self.maps.iter().zip(paint.at(&points.value.reshape([size * size]))?) {
            let filled = FillTexels::of(values.detach().contiguous().reshape([1, size, size]), &known).run()?;
            map.update(|mut map| map.copy_from(filled.read()?.view()))?;
        }
        Ok(())
    }

    pub fn parameters(&self) -> Parameters<'_> {
        let [base_color, finish, normal_map] = &self.maps;
        vec![("positions", &self.positions), ("base_color", base_color), ("finish", finish), ("normal_map", normal_map)]
    }

    pub fn optimiser(&self, light: &Parameter<Vec3>, steps: u64) -> gradiance::Result<Adam> {
        let [base_color, finish, normal_map] = &self.maps;
        let rate = |first: f32| [first, 0.05 * first];
        Adam::new([
            group(rate(0.01 * self.cell), steps, 0.05).with(&self.positions).uniform(true),
            group(rate(0.01), steps, 0.02).with(base_color).clamp(0.0, 1.0),
            group(rate(0.005), steps, 0.02).with(finish).clamp(0.0, 1.0),
            group(rate(0.005), steps, 0.02).with(normal_map).clamp(-1.0, 1.0),
            light_group(light, [0.02, 0.002], steps),
        ])
    }

    /// For the split vertices, given their normals. They pass no gradient.
    fn tangents(&self, normals: &Var<Vec3>) -> Result<Var<Vec3>> {
        let positions = self.positions.detach().gather(&self.sources);
        Ok(VertexTangents::of(positions, normals.detach(), &self.corners, &self.uvs, &self.corners).run()?)
    }

    /// The loss on a batch, and the regularisers.
    pub fn losses(&self, studio: &Studio, batch: &Batch, light: &Light) -> Result<(Var<f32>, Objective)> {
        let normals = self.geometry.smooth_normals()?;
        let mut regularisers = LaplacianLoss::of(&normals, &self.adjacency).loss(SMOOTH_NORMALS)?
            + Loss::of(&self.maps[2], &self.flat).penalty(Penalty::L2).loss(FLAT_NORMAL_MAP)?;
        for (map, weight) in self.maps.iter().zip(SMOOTH_MAPS) {
            regularisers = regularisers + roughness(map, self.atlas.size, weight)?;
        }

        let visibility = &Visibility::new(&self.geometry, &batch.shots)?;
        let uv = visibility.interpolate(&self.uvs, &self.corners)?;
        let tangents = self.tangents(&normals.detach().gather(&self.sources))?;
        let tangent =
            Interpolate::of(tangents, &self.corners, &visibility.seen.triangle, visibility.seen.bary.detach()).run()?;
        let normal = visibility.interpolate(&normals, &self.geometry.triangles)?;
        // Only the colour has detail enough to tell where the surface lies.
        let mapped = Texture::of(&self.maps[2], uv.detach()).run()?;
        let surface = Surface {
            normal: visibility.shading_normal(normal, tangent.value, mapped)?,
            base_color: Texture::of(&self.maps[0], &uv).run()?,
            finish: Texture::of(&self.maps[1] * &self.finish_lanes, uv.detach()).run()?,
        };
        Ok((batch.loss(studio.shade(visibility, surface, light)?)?, regularisers))
    }

    pub fn spread(&self, gradients: &mut Gradients) -> Result<()> {
        let mut gradient = gradients.get_mut(&self.positions)?;
        let smooth =
            LaplacianSmooth::new(LaplacianSmoothInputs { values: gradient.view(), adjacency: &self.adjacency });
        let smoothed = smooth.strength(SPREAD).iterations(SPREAD_ITERATIONS).forward()?;
        Ok(gradient.copy_from(smoothed.view())?)
    }

    fn material(&self) -> Result<PbrMaterial> {
        let mut material = PbrMaterial::plain(0.0, 0.0);
        material.triangles.push(0..self.atlas.corners.len());
        material.base_color = Picture::of(&self.maps[0])?;
        material.finish = Picture::of(&self.maps[1])?;
        material.normal_map = Picture::of(&self.maps[2])?;
        Ok(material)
    }

    /// Of length 1, as files need them, even where the triangles cancel.
    fn unit_normals(&self) -> Result<Vec<Vec3>> {
        Ok(self.geometry.smooth_normals()?.to_vec()?.into_iter().map(|normal| normal.normalize_or(Vec3::Z)).collect())
    }

    /// In the coordinates that `ball` lies in.
    pub fn asset(&self, ball: &Ball) -> Result<Asset> {
        let split = |values: Vec<Vec3>| self.atlas.sources.iter().map(move |&source| values[source as usize]);
        let mut asset = Asset::default();
        asset.positions = split(self.positions.to_vec()?).map(|position| ball.restore(position)).collect();
        asset.normals = split(self.unit_normals()?).collect();
        let tangents = self.tangents(&upload(&self.positions.device()?, &asset.normals)?)?.to_vec()?;
        // No chart is mirrored.
        let unit = |(tangent, normal): (Vec3, &Vec3)| tangent.normalize_or(normal.any_orthonormal_vector()).extend(1.0);
        asset.tangents = tangents.into_iter().zip(&asset.normals).map(unit).collect();
        asset.uvs = self.atlas.uvs.clone();
        asset.colors = vec![Vec3::ONE; asset.uvs.len()];
        asset.triangles = self.atlas.corners.clone();
        asset.materials = vec![self.material()?];
        Ok(asset)
    }

    /// Unlike glTF, OBJ keeps the vertices welded across the seams.
    pub fn save_obj(&self, ball: &Ball, folder: &Path) -> Result<()> {
        let mesh = TexturedMesh {
            positions: &Vec::from_iter(self.positions.to_vec()?.into_iter().map(|position| ball.restore(position))),
            normals: &self.unit_normals()?,
            triangles: &self.atlas.solid.triangles,
            uvs: &self.atlas.uvs,
            uv_triangles: &self.atlas.corners,
            material: &self.material()?,
        };
        Ok(mesh.save_in(folder)?)
    }
}
