//! What is fitted: a shape, its texture and roughness, and the light.

use anyhow::Result;
use gradiance::cubemap::{PrefilterChainGrads, PrefilterChainOutputs, PrefilterChainUpstream};
use gradiance::mesh::{Adjacency, LaplacianSmooth, LaplacianSmoothInputs, VertexNormalsGrads};
use gradiance::sampling::TextureGrads;
use gradiance::{Device, Grad, Tensor, Vec2, Vec3, Vec4};

use crate::cameras::Shots;
use crate::mesh::Mesh;
use crate::render::{LIGHT_SIZE, Rendering, Shading, Studio, Surface, Visibility, look_up, sampler};
use crate::sphere::{CHARTS, Sphere};
use crate::tensors::{gather, upload};

/// Small: a sphere that has to shrink onto its subject gets pinched into fins.
const START_RADIUS: f32 = 0.4;
const GREY: Vec3 = Vec3::splat(0.5);
/// About what Loop's rule does to a mesh whose edges have just been halved.
const SUBDIVISION_SMOOTHING: f32 = 0.2;

pub struct Model {
    pub sphere: Sphere,
    pub mesh: Mesh,
    pub adjacency: Adjacency,
    /// The atlas, `[1, height, width]`.
    pub albedo: Tensor<Vec3>,
    /// Specular attenuation, roughness and metalness of the whole surface, `[1, 1, 1]`.
    pub material: Tensor<Vec3>,
    pub light: Tensor<Vec3>,
}

pub struct Gradients {
    pub positions: Tensor<Vec3>,
    pub albedo: Tensor<Vec3>,
    pub material: Tensor<Vec3>,
    pub light: Tensor<Vec3>,
}

/// One forward pass, with all that its backward pass reads.
pub struct Pass<'a> {
    model: &'a Model,
    studio: &'a Studio,
    visibility: Visibility<'a>,
    normals: Tensor<Vec3>,
    uv: Tensor<Vec2>,
    surface: Surface,
    light: PrefilterChainOutputs,
}

impl Model {
    /// A grey sphere under a grey light.
    pub fn start(device: &Device, cells: usize, chart_size: usize) -> Result<Self> {
        let sphere = Sphere::new(cells)?;
        let mut positions = upload(device, &sphere.directions)?;
        positions.view_mut().scale(START_RADIUS)?;
        Ok(Self {
            adjacency: Adjacency::new(device, &sphere.indices, sphere.directions.len())?,
            mesh: Mesh::new(positions, &sphere.indices, &sphere.uvs, &sphere.uv_indices)?,
            albedo: device.full(GREY, [1, CHARTS[1] * chart_size, CHARTS[0] * chart_size])?,
            material: device.full(0.5 * Vec3::Y, [1, 1, 1])?,
            light: device.full(crate::MEAN_RADIANCE * Vec3::ONE, [6, LIGHT_SIZE, LIGHT_SIZE])?,
            sphere,
        })
    }

    /// Splits every triangle into four.
    pub fn subdivide(&mut self) -> Result<()> {
        let device = self.light.device();
        let (sphere, [first, second]) = self.sphere.subdivided()?;
        let mut midpoints = gather(&self.mesh.positions, &upload(device, &first)?)?;
        midpoints.view_mut().add_scaled(gather(&self.mesh.positions, &upload(device, &second)?)?.view(), 1.0)?;
        midpoints.view_mut().scale(0.5)?;
        self.adjacency = Adjacency::new(device, &sphere.indices, sphere.directions.len())?;
        let smooth =
            LaplacianSmooth::new(LaplacianSmoothInputs { values: midpoints.view(), adjacency: &self.adjacency });
        let positions = smooth.strength(SUBDIVISION_SMOOTHING).forward()?;
        self.mesh = Mesh::new(positions, &sphere.indices, &sphere.uvs, &sphere.uv_indices)?;
        self.sphere = sphere;
        Ok(())
    }

    pub fn resize_texture(&mut self, chart_size: usize) -> Result<()> {
        let [width, height] = CHARTS.map(|count| count * chart_size);
        let centre = |texel: usize| {
            (Vec2::new((texel % width) as f32, (texel / width) as f32) + 0.5) / Vec2::new(width as f32, height as f32)
        };
        let centres =
            self.albedo.device().upload(&(0..width * height).map(centre).collect::<Vec<_>>(), [1, height, width])?;
        self.albedo = look_up(&self.albedo, &centres)?;
        Ok(())
    }

    pub fn pass<'a>(&'a self, studio: &'a Studio, shots: Shots<'a>) -> Result<Pass<'a>> {
        let visibility = Visibility::new(&self.mesh, shots)?;
        let normals = self.mesh.smooth_normals().forward()?;
        let uv = visibility.interpolate(&self.mesh.uvs, &self.mesh.uv_indices)?;
        let surface = Surface {
            position: visibility.interpolate(&self.mesh.positions, &self.mesh.indices)?,
            normal: visibility.interpolate(&normals, &self.mesh.indices)?,
            albedo: look_up(&self.albedo, &uv)?,
        };
        Ok(Pass {
            model: self,
            studio,
            visibility,
            normals,
            uv,
            surface,
            light: studio.prefilter(&self.light).forward()?,
        })
    }

    pub fn render(&self, studio: &Studio, shots: Shots<'_>) -> Result<Tensor<Vec4>> {
        Ok(self.pass(studio, shots)?.shading().forward()?.image)
    }

    /// The bare shape with flat triangles, which hides no fold.
    pub fn render_shape(&self, studio: &Studio, shots: Shots<'_>) -> Result<Tensor<Vec4>> {
        let mut pass = self.pass(studio, shots)?;
        pass.surface.normal = gather(&self.mesh.face_normals().forward()?, &pass.visibility.triangle)?;
        pass.surface.albedo.view_mut().fill(GREY)?;
        Ok(pass.shading().forward()?.image)
    }
}

impl Pass<'_> {
    pub fn shading(&self) -> Shading<'_> {
        let Self { model, studio, visibility, surface, light, .. } = self;
        Shading { studio, visibility, surface, material: &model.material, light }
    }

    pub fn backward(&self, rendering: &Rendering, d_image: &Tensor<Vec4>) -> Result<Gradients> {
        let Self { model, visibility, .. } = self;
        let d = self.shading().backward(rendering, d_image)?;
        let mut grads = Gradients {
            positions: model.mesh.positions.zeros_like()?,
            albedo: model.albedo.zeros_like()?,
            material: d.material,
            light: model.light.zeros_like()?,
        };

        let d_light = PrefilterChainUpstream::default().diffuse(d.diffuse.view());
        let d_light = d.specular.iter().enumerate().fold(d_light, |all, (level, map)| all.specular(level, map.view()));
        self.studio
            .prefilter(&model.light)
            .backward(d_light, PrefilterChainGrads::default().radiance(Grad::add(&mut grads.light)))?;

        let mut d_uv = self.uv.zeros_like()?;
        let mut d_bary = self.uv.zeros_like()?;
        let mut d_normals = self.normals.zeros_like()?;
        let wanted = TextureGrads::default().texture(Grad::add(&mut grads.albedo)).uv(Grad::set(&mut d_uv));
        sampler(&model.albedo, &self.uv).backward(d.surface.albedo.view(), wanted)?;
        let Mesh { positions, indices, uvs, uv_indices, .. } = &model.mesh;
        visibility.interpolate_backward((uvs, uv_indices), &d_uv, None, &mut d_bary)?;
        visibility.interpolate_backward(
            (&self.normals, indices),
            &d.surface.normal,
            Some(&mut d_normals),
            &mut d_bary,
        )?;
        visibility.interpolate_backward(
            (positions, indices),
            &d.surface.position,
            Some(&mut grads.positions),
            &mut d_bary,
        )?;

        let wanted = VertexNormalsGrads::default().positions(Grad::add(&mut grads.positions));
        model.mesh.smooth_normals().backward(d_normals.view(), wanted)?;
        visibility.backward(&d_bary, d.clip, &mut grads.positions)?;
        Ok(grads)
    }
}
