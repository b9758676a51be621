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

fn project<'a>(mesh: &'a Mesh, shots: Shots<'a>) -> TransformPoints<'a> {
    TransformPoints::new(TransformPointsInputs { points: mesh.positions.view(), matrix: shots.clip_matrices })
}

fn rasterize<'a>(mesh: &'a Mesh, clip: &'a Tensor<Vec4>, size: usize) -> Rasterize<'a> {
    Rasterize::new(RasterizeInputs { positions: clip.view(), indices: mesh.indices.view(), height: size, width: size })
}

impl<'a> Visibility<'a> {
    pub fn new(mesh: &'a Mesh, shots: Shots<'a>) -> Result<Self> {
        let clip = project(mesh, shots).forward()?;
        let RasterizeOutputs { triangle, bary, depth, .. } = rasterize(mesh, &clip, shots.size).forward()?;
        Ok(Self { mesh, shots, clip, triangle, bary, depth })
    }

    fn interpolator<'s, T: Float>(
        &'s self,
        values: &'s Tensor<T>,
        indices: &'s Tensor<Triangle>,
    ) -> Interpolate<'s, T> {
        let attributes = values.view();
        let triangle = self.triangle.view();
        let bary = self.bary.view();
        Interpolate::new(InterpolateInputs { attributes, indices: indices.view(), triangle, bary })
    }

    /// Carries the vertices' values to the pixels.
    pub fn interpolate<T: Float>(&self, values: &Tensor<T>, indices: &Tensor<Triangle>) -> Result<Tensor<T>> {
        Ok(self.interpolator(values, indices).forward()?.value)
    }

    /// Adds to `d_bary`, and to `d_values` if given.
    pub fn interpolate_backward<T: Float>(
        &self,
        (values, indices): (&Tensor<T>, &Tensor<Triangle>),
        d_pixels: &Tensor<T>,
        d_values: Option<&mut Tensor<T>>,
        d_bary: &mut Tensor<Vec2>,
    ) -> Result<()> {
        let wanted = InterpolateGrads::default().bary(Grad::add(d_bary)).attributes(d_values.map(Grad::add));
        let upstream = InterpolateUpstream::default().value(d_pixels.view());
        Ok(self.interpolator(values, indices).backward(upstream, wanted)?)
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
            RasterizeGrads::default().positions(Grad::add(&mut d_clip)),
        )?;
        Ok(project(self.mesh, self.shots)
            .backward(d_clip.view(), TransformPointsGrads::default().points(Grad::add(d_positions)))?)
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
    pub light: &'a PrefilterChainOutputs,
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
        let triangle = self.visibility.triangle.view();
        let background = self.studio.background.view();
        BlendBackground::new(BlendBackgroundInputs { color: color.view(), triangle, background })
    }

    fn antialias<'s>(&'s self, aliased: &'s Tensor<Vec4>) -> Antialias<'s, Vec4> {
        let Visibility { mesh, clip, triangle, depth, .. } = self.visibility;
        let inputs = AntialiasInputs {
            color: aliased.view(),
            triangle: triangle.view(),
            depth: depth.view(),
            positions: clip.view(),
            indices: mesh.indices.view(),
        };
        Antialias::new(inputs).topology(&mesh.topology)
    }

    pub fn forward(&self) -> Result<Rendering> {
        let color = self.split_sum(&self.specular()).forward()?;
        let aliased = self.blend(&color).forward()?;
        let (image, silhouettes) = self.antialias(&aliased).forward_saving()?;
        Ok(Rendering { color, aliased, silhouettes, image })
    }

    pub fn backward(&self, rendering: &Rendering, d_image: &Tensor<Vec4>) -> Result<ShadingGrads> {
        let pixels = || rendering.color.zeros_like();
        let mut d_aliased = d_image.zeros_like()?;
        let mut d_color = pixels()?;
        let mut d = ShadingGrads {
            surface: Surface { position: pixels()?, normal: pixels()?, albedo: pixels()? },
            material: self.material.zeros_like()?,
            specular: self.light.specular.iter().map(Tensor::zeros_like).collect::<Result<_, _>>()?,
            diffuse: self.light.diffuse.zeros_like()?,
            clip: self.visibility.clip.zeros_like()?,
        };
        let wanted = AntialiasGrads::default().color(Grad::set(&mut d_aliased)).positions(Grad::add(&mut d.clip));
        self.antialias(&rendering.aliased)
            .saved_silhouettes(&rendering.silhouettes)
            .backward(d_image.view(), wanted)?;
        self.blend(&rendering.color)
            .backward(d_aliased.view(), BlendBackgroundGrads::default().color(Grad::set(&mut d_color)))?;
        let wanted = SplitSumGrads::default()
            .albedo(Grad::set(&mut d.surface.albedo))
            .position(Grad::set(&mut d.surface.position))
            .normal(Grad::set(&mut d.surface.normal))
            .material(Grad::add(&mut d.material))
            .diffuse(Grad::add(&mut d.diffuse));
        let wanted = (0..).zip(&mut d.specular).fold(wanted, |all, (level, map)| all.specular(level, Grad::add(map)));
        self.split_sum(&self.specular()).backward(d_color.view(), wanted)?;
        Ok(d)
    }
}

/// The lookup of a texture `[1, height, width]`.
pub fn sampler<'a>(texture: &'a Tensor<Vec3>, uv: &'a Tensor<Vec2>) -> Texture<'a, Vec3> {
    Texture::new(TextureInputs { texture: texture.view(), uv: uv.view() })
}

pub fn look_up(texture: &Tensor<Vec3>, uv: &Tensor<Vec2>) -> Result<Tensor<Vec3>> {
    Ok(sampler(texture, uv).forward()?)
}
