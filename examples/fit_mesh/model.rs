//! What is fitted: a shape, its texture and roughness, and the light.

use std::sync::Arc;

use anyhow::Result;
use gradiance::autodiff::{Parameter, Var};
use gradiance::mesh::{Adjacency, LaplacianSmooth};
use gradiance::sampling::Texture;
use gradiance::{Vec2, Vec3, Vec4};

use crate::cameras::Shots;
use crate::mesh::Mesh;
use crate::render::{LIGHT_SIZE, Studio, Surface, Visibility};
use crate::sphere::{CHARTS, Sphere};
use crate::tensors::upload;

/// Small: a sphere that has to shrink onto its subject gets pinched into fins.
const START_RADIUS: f32 = 0.4;
const GREY: Vec3 = Vec3::splat(0.5);
/// About what Loop's rule does to a mesh whose edges have just been halved.
const SUBDIVISION_SMOOTHING: f32 = 0.2;

pub struct Model {
    pub sphere: Sphere,
    pub positions: Parameter<Vec3>,
    /// It shares the `positions`.
    pub mesh: Mesh,
    pub adjacency: Arc<Adjacency>,
    /// The atlas, `[1, height, width]`.
    pub albedo: Parameter<Vec3>,
    /// Of the whole surface, `[1, 1, 1]`.
    pub roughness: Parameter<f32>,
    pub light: Parameter<Vec3>,
}

fn mesh_of(studio: &Studio, sphere: &Sphere, positions: &Parameter<Vec3>) -> Result<Mesh> {
    Mesh::new(positions.into(), &sphere.indices, &sphere.uvs, &sphere.uv_indices, studio.antialiasing)
}

impl Model {
    /// A grey sphere under a grey light.
    pub fn start(studio: &Studio, cells: usize, chart_size: usize) -> Result<Self> {
        let device = &studio.device;
        let sphere = Sphere::new(cells)?;
        let positions = Parameter::new((START_RADIUS * upload(device, &sphere.directions)?).into_tensor()?);
        Ok(Self {
            adjacency: Adjacency::new(device, &sphere.indices, sphere.directions.len())?.into(),
            mesh: mesh_of(studio, &sphere, &positions)?,
            albedo: Parameter::new(device.full(GREY, [1, CHARTS[1] * chart_size, CHARTS[0] * chart_size])?),
            roughness: Parameter::new(device.full(0.5, [1, 1, 1])?),
            light: Parameter::new(device.full(crate::MEAN_RADIANCE * Vec3::ONE, [6, LIGHT_SIZE, LIGHT_SIZE])?),
            positions,
            sphere,
        })
    }

    /// Splits every triangle into four.
    pub fn subdivide(&mut self, studio: &Studio) -> Result<()> {
        let device = &studio.device;
        let (sphere, [first, second]) = self.sphere.subdivided()?;
        let coarse = self.positions.detach();
        let midpoints = 0.5 * (coarse.gather(upload(device, &first)?) + coarse.gather(upload(device, &second)?));
        self.adjacency = Adjacency::new(device, &sphere.indices, sphere.directions.len())?.into();
        let positions = LaplacianSmooth::of(midpoints, &self.adjacency).strength(SUBDIVISION_SMOOTHING).run()?;
        self.positions = Parameter::new(positions.into_tensor()?);
        self.mesh = mesh_of(studio, &sphere, &self.positions)?;
        self.sphere = sphere;
        Ok(())
    }

    pub fn resize_texture(&mut self, chart_size: usize) -> Result<()> {
        let [width, height] = CHARTS.map(|count| count * chart_size);
        let centre = |texel: usize| {
            (Vec2::new((texel % width) as f32, (texel / width) as f32) + 0.5) / Vec2::new(width as f32, height as f32)
        };
        let centres: Vec<Vec2> = (0..width * height).map(centre).collect();
        let centres = self.albedo.device()?.upload(&centres, [1, height, width])?;
        self.albedo = Parameter::new(Texture::of(self.albedo.detach(), centres).run()?.into_tensor()?);
        Ok(())
    }

    fn surface(&self, visibility: &Visibility<'_>) -> Result<Surface> {
        let mesh = &self.mesh;
        Ok(Surface {
            position: visibility.interpolate(&mesh.positions, &mesh.indices)?,
            normal: visibility.interpolate(&mesh.smooth_normals()?, &mesh.indices)?,
            albedo: Texture::of(&self.albedo, visibility.interpolate(&mesh.uvs, &mesh.uv_indices)?).run()?,
            roughness: Var::from(&self.roughness),
        })
    }

    pub fn render(&self, studio: &Studio, shots: &Shots) -> Result<Var<Vec4>> {
        let visibility = Visibility::new(&self.mesh, shots)?;
        studio.shade(&visibility, self.surface(&visibility)?, &studio.prefilter(&self.light)?)
    }

    /// The bare shape with flat triangles, which hides no fold.
    pub fn render_shape(&self, studio: &Studio, shots: &Shots) -> Result<Var<Vec4>> {
        let visibility = Visibility::new(&self.mesh, shots)?;
        let mut surface = self.surface(&visibility)?;
        surface.normal = self.mesh.face_normals()?.gather(&visibility.seen.triangle);
        surface.albedo = studio.device.full(GREY, [1, 1, 1])?.into();
        studio.shade(&visibility, surface, &studio.prefilter(&self.light)?)
    }
}
