//! A tensor of vectors gives the same bits as its floats with a channel axis.

use gradiance::cubemap::*;
use gradiance::points::*;
use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::volume::*;
use gradiance::{Device, Float, Grad, Mat4, Result, Tensor, Vec2, Vec3, Vec4};

use crate::rasterize::Scene;
use crate::support::{assert_refused, deterministic_devices};

const PIXELS: [usize; 3] = [1, 6, 7];

fn waves<T: Float>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let mut elements = vec![T::default(); shape.iter().product()];
    bytemuck::cast_slice_mut::<T, f32>(&mut elements)
        .iter_mut()
        .zip(1..)
        .for_each(|(lane, at)| *lane = (at as f32).sin());
    device.upload(&elements, shape)
}

/// Every result that has the element type. `channels` ends each shape.
fn results<T: Float>(device: &Device, channels: &[usize]) -> Result<Vec<Vec<f32>>> {
    let draw = |shape: &[usize]| waves::<T>(device, &[shape, channels].concat());
    let image = draw(&PIXELS)?;
    let mut results = Vec::new();
    let corners = [[-0.8, -0.7, 0.0, 1.0], [0.9, -0.3, 0.0, 1.0], [0.1, 0.8, 0.0, 1.0]].map(Vec4::from);
    let scene = Scene::new(device, &corners, &[[0, 1, 2]], [PIXELS[1], PIXELS[2]])?;
    let seen = scene.op().forward()?;
    let positions = scene.position.view();
    let indices = scene.indices.view();
    let triangle = seen.triangle.view();
    let bary = seen.bary.view();
    let depth = seen.depth.view();

    let (attributes, mut d_attributes) = (draw(&[3])?, draw(&[3])?);
    let op = Interpolate::new(InterpolateInputs { attributes: attributes.view(), indices, triangle, bary });
    let upstream = InterpolateUpstream::default().value(image.view());
    op.backward(upstream, InterpolateGrads::default().attributes(Grad::add(&mut d_attributes)))?;
    results.extend([(op.forward()?.value, true), (d_attributes, false)]);

    let op = Antialias::new(AntialiasInputs { color: image.view(), triangle, depth, positions, indices });
    let mut d_color = draw(&PIXELS)?;
    op.backward(image.view(), AntialiasGrads::default().color(Grad::set(&mut d_color)))?;
    results.extend([(op.forward()?, true), (op.forward_saving()?.0, true), (d_color, true)]);

    let map = draw(&[4, 8])?;
    let mut d_map = draw(&[4, 8])?;
    let bias = device.full(1.5, PIXELS)?;
    let mips = TextureMips::new(TextureMipsInputs { texture: map.view() }).forward()?;
    let op = Texture::new(TextureInputs { texture: map.view(), uv: bary });
    let op = op.filter(Filter::LinearMipmapLinear).bias(bias.view()).levels(Levels::Prebuilt(&mips));
    op.backward(image.view(), TextureGrads::default().texture(Grad::set(&mut d_map)))?;
    assert_eq!(mips.level(1)?.shape()[..], [&[2, 4], channels].concat());
    results.extend([(op.forward()?, true), (mips.level(1)?.to_tensor()?, false), (d_map, false)]);

    let cubes = [draw(&[6, 4, 4])?, draw(&[6, 2, 2])?, draw(&[6, 1, 1])?];
    let mut d_last = draw(&[6, 1, 1])?;
    let cubes = cubes.each_ref().map(Tensor::view);
    let direction = waves(device, &PIXELS)?;
    let op = CubeTexture::new(CubeTextureInputs { texture: cubes[0], direction: direction.view() });
    let op = op.filter(Filter::LinearMipmapLinear).bias(bias.view()).levels(Levels::Supplied(&cubes[1..]));
    for level in [0, 3] {
        let wanted = CubeTextureGrads::default().level(level, Grad::set(&mut d_last));
        assert_refused(op.backward(image.view(), wanted), &["`grads.level`", "1..3"]);
    }
    op.backward(image.view(), CubeTextureGrads::default().level(2, Grad::set(&mut d_last)))?;
    results.extend([(op.forward()?, true), (d_last, false)]);

    let op = CubemapMip::new(CubemapMipInputs { fine: cubes[0] });
    let mut d_fine = draw(&[6, 4, 4])?;
    op.backward(cubes[1], CubemapMipGrads::default().fine(Grad::add(&mut d_fine)))?;
    results.extend([(op.forward()?, false), (d_fine, false)]);

    let (features, mut d_features) = (draw(&[5])?, draw(&[5])?);
    let alphas = waves(device, &[&PIXELS[..], &[1]].concat())?;
    let slots = triangle.reshape([1, 6, 7, 1])?;
    let op = AlphaComposite::new(CompositeInputs { features: features.view(), alphas: alphas.view(), indices: slots });
    op.backward(image.view(), CompositeGrads::default().features(Grad::set(&mut d_features)))?;
    results.extend([(op.forward()?, true), (d_features, false)]);

    let (grid, mut d_grid) = (draw(&[2, 3, 4])?, draw(&[2, 3, 4])?);
    let lookup =
        GridSample::new(GridSampleInputs { grid: grid.view(), points: direction.view(), bounds: Aabb::cube(1.0) });
    lookup.backward(image.view(), GridSampleGrads::default().grid(Grad::set(&mut d_grid)))?;
    let resample = ResampleGrid::new(ResampleGridInputs { grid: grid.view(), size: PIXELS });
    resample.backward(image.view(), ResampleGridGrads::default().grid(Grad::add(&mut d_grid)))?;
    let inputs = TotalVariationAddGradInputs { grid: grid.view(), axis_weights: Vec3::ONE };
    TotalVariationAddGrad::new(inputs).apply(d_grid.view_mut())?;
    results.extend([(lookup.forward()?, true), (resample.forward()?, true), (d_grid, false)]);

    let floats = |(tensor, is_image): &(Tensor<T>, bool)| {
        assert!(!is_image || tensor.shape() == image.shape(), "{tensor:?}");
        tensor.view().scalars()?.to_vec()
    };
    results.iter().map(floats).collect()
}

#[test]
fn a_vector_is_its_own_channels() -> Result<()> {
    for device in deterministic_devices() {
        assert_eq!(results::<Vec2>(device, &[])?, results::<f32>(device, &[2])?);
        assert_eq!(results::<Vec3>(device, &[])?, results::<f32>(device, &[3])?);
        assert_eq!(results::<Vec4>(device, &[])?, results::<f32>(device, &[4])?);
        assert_eq!(results::<Mat4>(device, &[])?, results::<f32>(device, &[16])?);
    }
    Ok(())
}
