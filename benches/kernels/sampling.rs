//! Interpolation and texture lookups on the rasterised torus.

use gradiance::raster::RasterizeOutputs;
use gradiance::sampling::*;
use gradiance::{Float, Grad, Result, Tensor, Triangle, Vec2, Vec4, View};

use crate::Bench;
use crate::inputs::bytes;
use crate::torus::{Torus, WORKLOADS, covered_normal};

const OPS: [&str; 6] =
    ["interpolate", "interpolate_da", "texture_linear", "texture_mips", "texture_trilinear", "texture_cube"];
const CUBE_LEVELS: usize = 6;

struct Scene<'a> {
    bench: &'a Bench,
    name: &'a str,
    torus: Torus,
    image: RasterizeOutputs,
    /// The upstream gradient of a colour.
    d_value: Tensor<f32>,
}

impl Scene<'_> {
    fn interpolate<'a, T: Float>(&'a self, attributes: View<'a, T>, indices: View<'a, Triangle>) -> Interpolate<'a, T> {
        let triangle = self.image.triangle.view();
        let bary = self.image.bary.view();
        Interpolate::new(InterpolateInputs { attributes, indices, triangle, bary })
    }

    fn interpolate_uv(&self) -> Interpolate<'_, Vec2> {
        let op = self.interpolate(self.torus.uv.view(), self.torus.uv_indices.view());
        op.bary_da(self.image.bary_da.view()).derivatives(&[0, 1])
    }

    /// Times both passes. Each reads `inputs` bytes and moves `outputs`, and the backward pass writes `grads` more.
    fn rows<R>(
        &self,
        op: &str,
        [inputs, outputs, grads]: [usize; 3],
        forward: impl FnMut() -> Result<R>,
        backward: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.bench.row(self.name, op, "fwd", inputs + outputs, forward)?;
        self.bench.row(self.name, op, "bwd", inputs + outputs + grads, backward)
    }

    fn interpolation(&self) -> Result<()> {
        let Self { bench, torus, image, d_value, .. } = self;
        let lookups = bytes(torus.indices.view()) + bytes(image.triangle.view());
        let attributes = bench.uniform::<f32>(&[torus.positions.shape()[0], torus.channels], 0.0, 1.0)?;
        let op = self.interpolate(attributes.view(), torus.indices.view());
        let grads = bytes(attributes.view()) + bytes(image.bary.view());
        let backward = || {
            let mut d_attributes = bench.fresh(attributes.shape())?;
            let mut d_bary = bench.fresh(torus.shape)?;
            let grads = InterpolateGrads::default().attributes(Grad::set(&mut d_attributes));
            op.backward(InterpolateUpstream::default().value(d_value.view()), grads.bary(Grad::set(&mut d_bary)))
        };
        self.rows("interpolate", [lookups + grads, bytes(d_value.view()), grads], || op.forward(), backward)?;

        let op = self.interpolate_uv();
        let d_uv = covered_normal::<Vec2>(bench, image.triangle.view(), &[])?;
        let d_uv_da = covered_normal::<f32>(bench, image.triangle.view(), &[4])?;
        let grads = bytes(torus.uv.view()) + bytes(image.bary.view()) + bytes(image.bary_da.view());
        let backward = || {
            let mut d_attributes = bench.fresh(torus.uv.shape())?;
            let mut d_bary = bench.fresh(torus.shape)?;
            let mut d_bary_da = bench.fresh(torus.shape)?;
            let grads = InterpolateGrads::default().attributes(Grad::set(&mut d_attributes));
            let grads = grads.bary(Grad::set(&mut d_bary)).bary_da(Grad::set(&mut d_bary_da));
            op.backward(InterpolateUpstream::default().value(d_uv.view()).value_da(d_uv_da.view()), grads)
        };
        let outputs = bytes(d_uv.view()) + bytes(d_uv_da.view());
        self.rows("interpolate_da", [lookups + grads, outputs, grads], || op.forward(), backward)
    }

    fn planar(&self, uv: View<'_, Vec2>, uv_da: View<'_, Vec4>) -> Result<()> {
        let Self { bench, torus, d_value, .. } = self;
        let texture = bench.uniform::<f32>(&[torus.texture_size, torus.texture_size, torus.channels], 0.0, 1.0)?;
        let backward = |op: Texture<'_, f32>, has_derivatives: bool| {
            let mut d_texture = bench.fresh(texture.shape())?;
            let mut d_uv = bench.fresh(torus.shape)?;
            let grads = TextureGrads::default().texture(Grad::set(&mut d_texture)).uv(Grad::set(&mut d_uv));
            if has_derivatives {
                op.backward(d_value.view(), grads.uv_da(Grad::set(&mut bench.fresh(torus.shape)?)))
            } else {
                op.backward(d_value.view(), grads)
            }
        };
        let op = Texture::new(TextureInputs { texture: texture.view(), uv });
        let grads = bytes(texture.view()) + bytes(uv);
        let outputs = bytes(d_value.view());
        self.rows("texture_linear", [grads, outputs, grads], || op.forward(), || backward(op, false))?;

        let mips = TextureMips::new(TextureMipsInputs { texture: texture.view() });
        let chain = mips.forward()?;
        let coarser: usize = (1..=chain.last_level()).map(|level| chain.level(level).map(bytes)).sum::<Result<_>>()?;
        bench.row(self.name, "texture_mips", "fwd", bytes(texture.view()) + coarser, || mips.forward())?;

        let op = op.filter(Filter::LinearMipmapLinear).uv_da(uv_da).levels(Levels::Prebuilt(&chain));
        let grads = grads + bytes(uv_da);
        self.rows("texture_trilinear", [grads + coarser, outputs, grads], || op.forward(), || backward(op, true))
    }

    fn cube(&self, uv: View<'_, Vec2>) -> Result<()> {
        let Self { bench, torus, d_value, .. } = self;
        let positions = self.interpolate(torus.positions.view(), torus.indices.view());
        let direction = positions.forward()?.value;
        let uv = uv.to_vec()?;
        let bias = bench.generate(&torus.shape, |_, pixel| (CUBE_LEVELS - 1) as f32 * uv[pixel].y)?;
        let size: usize = bench.scaled(512, 128);
        let level = |level: usize| bench.uniform(&[6, size >> level, size >> level, torus.channels], 0.0, 1.0);
        let levels: Vec<Tensor<f32>> = (0..CUBE_LEVELS).map(level).collect::<Result<_>>()?;
        let views: Vec<_> = levels.iter().map(Tensor::view).collect();
        let op = CubeTexture::new(CubeTextureInputs { texture: views[0], direction: direction.view() });
        let op = op.filter(Filter::LinearMipmapLinear).bias(bias.view()).levels(Levels::Supplied(&views[1..]));
        let backward = || {
            let mut d_levels: Vec<_> = views.iter().map(|level| bench.fresh(level.shape())).collect::<Result<_>>()?;
            let mut d_direction = bench.fresh(torus.shape)?;
            let mut d_bias = bench.fresh(torus.shape)?;
            let mut d_levels = d_levels.iter_mut().map(Grad::set);
            let grads = CubeTextureGrads::default().texture(d_levels.next());
            let grads = (1..).zip(d_levels).fold(grads, |grads, (level, grad)| grads.level(level, grad));
            op.backward(d_value.view(), grads.direction(Grad::set(&mut d_direction)).bias(Grad::set(&mut d_bias)))
        };
        let inputs = views.iter().copied().map(bytes).sum::<usize>() + bytes(direction.view()) + bytes(bias.view());
        self.rows("texture_cube", [inputs, bytes(d_value.view()), inputs], || op.forward(), backward)
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    for name in WORKLOADS.into_iter().filter(|name| bench.wants(name, &OPS)) {
        let torus = Torus::new(bench, name)?;
        let image = torus.rasterize().forward()?;
        let d_value = covered_normal(bench, image.triangle.view(), &[torus.channels])?;
        let scene = Scene { bench, name, torus, image, d_value };
        if bench.wants(name, &OPS[..2]) {
            scene.interpolation()?;
        }
        let InterpolateOutputs { value: uv, value_da: uv_da, .. } = scene.interpolate_uv().forward()?;
        if bench.wants(name, &OPS[2..5]) {
            scene.planar(uv.view(), uv_da.view().elements()?)?;
        }
        if bench.wants(name, &OPS[5..]) {
            scene.cube(uv.view())?;
        }
    }
    Ok(())
}
