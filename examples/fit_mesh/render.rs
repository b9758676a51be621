//! Deferred rendering in two halves: the surface at each pixel, then the picture of it.

use std::sync::Arc;

use anyhow::Result;
use gradiance::autodiff::{Var, Vars};
use gradiance::cubemap::{PrefilterChain, PrefilterChainOutputs, PrefilterPlan, TexelArea};
use gradiance::mesh::{BlendBackground, SplitSum, brdf_table};
use gradiance::raster::{Antialias, AntialiasEdges, Rasterize, RasterizeOutputs};
use gradiance::sampling::Interpolate;
use gradiance::shading::TransformPoints;
use gradiance::{Device, Float, Triangle, Vec2, Vec3, Vec4};

use crate::cameras::Shots;
use crate::mesh::{Antialiasing, Connectivity, Mesh};

/// The side of every cube map of light.
pub const LIGHT_SIZE: usize = 64;
const BACKGROUND: Vec3 = Vec3::splat(0.02);

/// A light that is ready for shading.
pub type Light = Vars<PrefilterChainOutputs>;

/// What never changes.
pub struct Studio {
    pub device: Device,
    pub antialiasing: Antialiasing,
    plan: Arc<PrefilterPlan>,
    brdf_table: Var<Vec2>,
    background: Var<Vec3>,
    /// Specular attenuation, roughness and metalness of a non-metal whose roughness is 1.
    rough_material: Var<Vec3>,
}

/// Which point of the mesh each pixel sees.
pub struct Visibility<'a> {
    mesh: &'a Mesh,
    shots: &'a Shots,
    clip: Var<Vec4>,
    pub seen: Vars<RasterizeOutputs>,
}

/// What shading needs at each pixel.
pub struct Surface {
    pub position: Var<Vec3>,
    pub normal: Var<Vec3>,
    pub albedo: Var<Vec3>,
    /// `[1, 1, 1]`.
    pub roughness: Var<f32>,
}

impl<'a> Visibility<'a> {
    pub fn new(mesh: &'a Mesh, shots: &'a Shots) -> Result<Self> {
        let clip = TransformPoints::of(&mesh.positions, &shots.clip_matrices).run()?;
        let seen = Rasterize::of(&clip, &mesh.indices, shots.size, shots.size).run()?;
        Ok(Self { mesh, shots, clip, seen })
    }

    /// Carries the vertices' values to the pixels.
    pub fn interpolate<T: Float>(&self, values: &Var<T>, indices: &Var<Triangle>) -> Result<Var<T>> {
        Ok(Interpolate::of(values, indices, &self.seen.triangle, &self.seen.bary).run()?.value)
    }

    fn antialias(&self, image: Var<Vec4>) -> Result<Var<Vec4>> {
        let Self { mesh, clip, seen, .. } = self;
        let depth = seen.depth.detach();
        Ok(match &mesh.connectivity {
            Connectivity::Silhouettes(topology) => {
                Antialias::of(image, &seen.triangle, depth, clip, &mesh.indices).topology(topology).run()?
            }
            Connectivity::Edges(neighbors) => {
                AntialiasEdges::of(image, &seen.triangle, depth, clip, &mesh.indices).neighbors(neighbors).run()?
            }
        })
    }
}

impl Studio {
    pub fn new(device: &Device, antialiasing: Antialiasing) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            antialiasing,
            plan: PrefilterPlan::new(device, LIGHT_SIZE, TexelArea::Exact)?.into(),
            brdf_table: brdf_table(device, 64)?.into(),
            background: device.full(BACKGROUND, [1, 1, 1])?.into(),
            rough_material: device.full(Vec3::Y, [1, 1, 1])?.into(),
        })
    }

    pub fn prefilter(&self, radiance: &Var<Vec3>) -> Result<Light> {
        Ok(PrefilterChain::of(radiance, &self.plan).run()?)
    }

    /// The linear colour and the coverage of a surface under a light.
    pub fn shade(&self, visibility: &Visibility<'_>, surface: Surface, light: &Light) -> Result<Var<Vec4>> {
        let Surface { position, normal, albedo, roughness } = surface;
        let material = self.rough_material.scale(roughness);
        let eyes = &visibility.shots.eyes;
        let color =
            SplitSum::of(albedo, material, position, normal, eyes, &light.specular, &light.diffuse, &self.brdf_table)
                .run()?;
        visibility.antialias(BlendBackground::of(color, &visibility.seen.triangle, &self.background).run()?)
    }
}
