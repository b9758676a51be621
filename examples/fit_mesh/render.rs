//! Deferred rendering in two halves, each with its backward pass: the surface at each pixel, then the picture of it.

use anyhow::Result;
use gradiance::cubemap::*;
use gradiance::mesh::*;
use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::shading::{TransformPoints, TransformPointsGrads, TransformPointsInputs};
use gradiance::{Device, Float, Grad, Tensor, Triangle, Vec2, Vec3, Vec4, View};

use crate::cameras::Shots;
use crate::mesh::Mesh;
use crate::tensors::zeros_like;

/// The side of every cube map of light.
pub const LIGHT_SIZE: usize = 64;
const BACKGROUND: Vec3 = Vec3::splat(0.02);

/// What never changes.
pub struct Studio {
    pub device: Device,
    plan: PrefilterPlan,
    brdf_table: Tensor<Vec2>,
    background: Tensor<Vec3>,
}

impl Studio {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            plan: PrefilterPlan::new(device, LIGHT_SIZE, TexelArea::Exact)?,
            brdf_table: brdf_table(device, 64)?,
            background: device.full(BACKGROUND, [1, 1, 1])?,
        })
    }

    pub fn prefilter<'a>(&'a self, light: &'a Tensor<Vec3>) -> PrefilterChain<'a> {
        PrefilterChain::new(PrefilterChainInputs { radiance: light.view(), plan: &self.plan })
    }
}

/// Which point of the mesh each pixel sees.
pub struct Visibility<'a> {
    pub mesh: &'a Mesh,
    pub shots: Shots<'a>,
    clip: Tensor<Vec4>,
    pub triangle: Tensor<i32>,
    bary: Tensor<Vec2>,
    depth: Tensor<f32>,
}

fn project<'a>(mesh: &'a Mesh, shots: Shots<'a>) -> Result<TransformPoints<'a>> {
    let points = mesh.positions.view().reshape([1, mesh.positions.shape()[0]])?;
    Ok(TransformPoints::new(TransformPointsInputs { points, matrix: shots.clip_matrices }))
}

fn rasterize<'a>(mesh: &'a Mesh, clip: &'a Tensor<Vec4>, size: usize) -> Rasterize<'a> {
    Rasterize::new(RasterizeInputs { position: clip.view(), indices: mesh.indices.view(), height: size, width: size })
}

impl<'a> Visibility<'a> {
    pub fn new(mesh: &'a Mesh, shots: Shots<'a>) -> Result<Self> {
        let (device, clip) = (mesh.positions.device(), project(mesh, shots)?.forward()?);
        let (mut triangle, mut bary, mut depth) =
            (device.zeros(shots.shape())?, device.zeros(shots.shape())?, device.zeros(shots.shape())?);
        let targets =
            RasterizeTargets::default().triangle(triangle.view_mut()).bary(bary.view_mut()).depth(depth.view_mut());
        rasterize(mesh, &clip, shots.size).forward_into(targets)?;
        Ok(Self { mesh, shots, clip, triangle, bary, depth })
    }

    fn interpolator<'s, T: Float>(
        &'s self,
        values: &'s Tensor<T>,
        indices: &'s Tensor<Triangle>,
    ) -> Result<Interpolate<'s>> {
        let (attributes, triangle, bary) = (values.view().scalars()?, self.triangle.view(), self.bary.view());
        Ok(Interpolate::new(InterpolateInputs { attributes, indices: indices.view(), triangle, bary }))
    }

    /// Carries the vertices' values to the pixels.
    pub fn interpolate<T: Float>(&self, values: &Tensor<T>, indices: &Tensor<Triangle>) -> Result<Tensor<T>> {
        Ok(self.interpolator(values, indices)?.forward()?.value.into_elements()?)
    }

    /// Adds to `d_bary`, and to `d_values` if given.
    pub fn interpolate_backward<T: Float>(
        &self,
        (values, indices): (&Tensor<T>, &Tensor<Triangle>),
        d_pixels: &Tensor<T>,
        d_values: Option<&mut Tensor<T>>,
        d_bary: &mut Tensor<Vec2>,
    ) -> Result<()> {
        let mut wanted = InterpolateGrads::default().bary(Grad::add(d_bary));
        if let Some(d_values) = d_values {
            wanted = wanted.attributes(Grad::add(d_values).scalars()?);
        }
        let upstream = InterpolateUpstream::default().value(d_pixels.view().scalars()?);
        Ok(self.interpolator(values, indices)?.backward(upstream, wanted)?)
    }

    /// Adds to `d_positions` what comes through the barycentrics, and through the clip positions directly.
    pub fn backward(
        &self,
        d_bary: &Tensor<Vec2>,
        mut d_clip: Tensor<Vec4>,
        d_positions: &mut Tensor<Vec3>,
    ) -> Result<()> {
        rasterize(self.mesh, &self.clip, self.shots.size).saved_triangle(self.triangle.view()).backward(
            RasterizeUpstream::default().bary(d_bary.view()),
            RasterizeGrads::default().position(Grad::add(&mut d_clip)),
        )?;
        let d_points = d_positions.view_mut().reshape([1, self.clip.shape()[1]])?;
        Ok(project(self.mesh, self.shots)?
            .backward(d_clip.view(), TransformPointsGrads::default().points(Grad::add(d_points)))?)
    }
}

/// What shading needs at each pixel, or its gradient.
pub struct Surface {
    pub position: Tensor<Vec3>,
    pub normal: Tensor<Vec3>,
    pub albedo: Tensor<Vec3>,
}

/// A surface under a light.
pub struct Shading<'a> {
    pub studio: &'a Studio,
    pub visibility: &'a Visibility<'a>,
    pub surface: &'a Surface,
    /// Specular attenuation, roughness and metalness, `[1, 1, 1]`.
    pub material: &'a Tensor<Vec3>,
    pub light: &'a Prefiltered,
}

/// A rendering, with the steps before it.
pub struct Rendering {
    color: Tensor<Vec3>,
    aliased: Tensor<Vec4>,
    silhouettes: Silhouettes,
    /// Linear colour, and coverage.
    pub image: Tensor<Vec4>,
}

/// What a rendering's gradient gives.
pub struct ShadingGrads {
    pub surface: Surface,
    pub material: Tensor<Vec3>,
    pub specular: Vec<Tensor<Vec3>>,
    pub diffuse: Tensor<Vec3>,
    pub clip: Tensor<Vec4>,
}

impl Shading<'_> {
    fn split_sum<'s>(&'s self, specular: &'s [View<'s, Vec3>]) -> SplitSum<'s> {
        SplitSum::new(SplitSumInputs {
            albedo: self.surface.albedo.view(),
            material: self.material.view(),
            position: self.surface.position.view(),
            normal: self.surface.normal.view(),
            eye: self.visibility.shots.eyes,
            specular,
            diffuse: self.light.diffuse.view(),
            brdf_table: self.studio.brdf_table.view(),
        })
    }

    fn specular(&self) -> Vec<View<'_, Vec3>> {
        self.light.specular.iter().map(Tensor::view).collect()
    }

    fn blend<'s>(&'s self, color: &'s Tensor<Vec3>) -> BlendBackground<'s> {
        let (triangle, background) = (self.visibility.triangle.view(), self.studio.background.view());
        BlendBackground::new(BlendBackgroundInputs { color: color.view(), triangle, background })
    }

    fn antialias<'s>(&'s self, aliased: &'s Tensor<Vec4>) -> Result<Antialias<'s>> {
        let Visibility { mesh, clip, triangle, depth, .. } = self.visibility;
        let inputs = AntialiasInputs {
            color: aliased.view().scalars()?,
            triangle: triangle.view(),
            depth: depth.view(),
            position: clip.view(),
            indices: mesh.indices.view(),
        };
        Ok(Antialias::new(inputs).topology(&mesh.topology))
    }

    pub fn forward(&self) -> Result<Rendering> {
        let color = self.split_sum(&self.specular()).forward()?;
        let aliased = self.blend(&color).forward()?;
        let (image, silhouettes) = self.antialias(&aliased)?.forward_saving()?;
        Ok(Rendering { color, aliased, silhouettes, image: image.into_elements()? })
    }

    pub fn backward(&self, rendering: &Rendering, d_image: &Tensor<Vec4>) -> Result<ShadingGrads> {
        let pixels = || zeros_like(&rendering.color);
        let (mut d_aliased, mut d_color) = (zeros_like(d_image)?, pixels()?);
        let mut d = ShadingGrads {
            surface: Surface { position: pixels()?, normal: pixels()?, albedo: pixels()? },
            material: zeros_like(self.material)?,
            specular: self.light.specular.iter().map(zeros_like).collect::<Result<_, _>>()?,
            diffuse: zeros_like(&self.light.diffuse)?,
            clip: zeros_like(&self.visibility.clip)?,
        };
        let wanted =
            AntialiasGrads::default().color(Grad::set(&mut d_aliased).scalars()?).position(Grad::add(&mut d.clip));
        self.antialias(&rendering.aliased)?
            .saved(&rendering.silhouettes)
            .backward(d_image.view().scalars()?, wanted)?;
        self.blend(&rendering.color)
            .backward(d_aliased.view(), BlendBackgroundGrads::default().color(Grad::set(&mut d_color)))?;
        let wanted = SplitSumGrads::default()
            .albedo(Grad::set(&mut d.surface.albedo))
            .position(Grad::set(&mut d.surface.position))
            .normal(Grad::set(&mut d.surface.normal))
            .material(Grad::add(&mut d.material))
            .specular(d.specular.iter_mut().map(Grad::add).collect())
            .diffuse(Grad::add(&mut d.diffuse));
        self.split_sum(&self.specular()).backward(d_color.view(), wanted)?;
        Ok(d)
    }
}

/// The lookup of a texture `[1, height, width]`.
pub fn sampler<'a>(texture: &'a Tensor<Vec3>, uv: &'a Tensor<Vec2>) -> Result<Texture<'a>> {
    Ok(Texture::new(TextureInputs { texture: texture.view().scalars()?, uv: uv.view() }))
}

pub fn look_up(texture: &Tensor<Vec3>, uv: &Tensor<Vec2>) -> Result<Tensor<Vec3>> {
    Ok(sampler(texture, uv)?.forward()?.into_elements()?)
}
