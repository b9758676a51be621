//! The operators with plans, lists, saved state and several outputs give on the tape what their bare passes give.

use std::sync::Arc;

use gradiance::autodiff::{Parameter, Var};
use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::shading::{ImageLoss, Metric};
use gradiance::{Grad, Result, Triangle, Vec2, Vec3, Vec4};

use crate::support::deterministic_devices;

#[track_caller]
fn assert_alike(got: Vec<f32>, wanted: Vec<f32>) {
    assert!(wanted.iter().any(|&value| value != 0.0) && got.len() == wanted.len());
    assert!(got.iter().zip(&wanted).all(|(a, b)| (a - b).abs() <= 1e-5 * (1.0 + b.abs())), "{got:?}, not {wanted:?}");
}

#[test]
fn a_rendering_matches_its_bare_passes() -> Result<()> {
    for device in deterministic_devices() {
        let corners = [[-0.7, -0.6, 0.1, 1.0], [0.8, -0.3, 0.2, 1.2], [0.1, 0.75, 0.3, 0.9]];
        let (clip, colors) = (device.upload(&corners, [1, 3])?, device.upload(&Vec3::AXES, [3])?);
        let (list, upstream) =
            (device.full(Triangle([0, 1, 2]), [1])?, device.full(Vec3::new(1.0, 2.0, 4.0), [1, 8, 8])?);
        let (positions, indices) = (clip.view(), list.view());
        let topology = Arc::new(Topology::new(indices, 3)?);

        let rasterize = Rasterize::new(RasterizeInputs { positions, indices, height: 8, width: 8 });
        let seen = rasterize.forward()?;
        let (triangle, bary, depth) = (seen.triangle.view(), seen.bary.view(), seen.depth.view());
        let spread = Interpolate::new(InterpolateInputs { attributes: colors.view(), indices, triangle, bary });
        let color = spread.forward()?.value;
        let (mut d_clip, mut d_colors) = (device.zeros::<Vec4>([1, 3])?, colors.zeros_like()?);
        let (mut d_color, mut d_bary) = (color.zeros_like()?, seen.bary.zeros_like()?);
        let wanted = AntialiasGrads::default().color(Grad::set(&mut d_color)).positions(Grad::set(&mut d_clip));
        Antialias::new(AntialiasInputs { color: color.view(), triangle, depth, positions, indices })
            .backward(upstream.view(), wanted)?;
        let wanted = InterpolateGrads::default().attributes(Grad::set(&mut d_colors)).bary(Grad::set(&mut d_bary));
        spread.backward(InterpolateUpstream::default().value(d_color.view()), wanted)?;
        let wanted = RasterizeGrads::default().positions(Grad::add(&mut d_clip));
        rasterize.backward(RasterizeUpstream::default().bary(d_bary.view()), wanted)?;

        let (clip, colors, indices) = (Parameter::new(clip), Parameter::new(colors), Var::from(list));
        let seen = Rasterize::of(&clip, &indices, 8, 8).run()?;
        let color = Interpolate::of(&colors, &indices, &seen.triangle, &seen.bary).run()?.value;
        let image =
            Antialias::of(color, &seen.triangle, seen.depth.detach(), &clip, &indices).topology(&topology).run()?;
        let gradients = image.with_upstream(upstream)?.backward()?;
        assert_alike(gradients.get(&clip)?.scalars()?.to_vec()?, d_clip.view().scalars()?.to_vec()?);
        assert_alike(gradients.get(&colors)?.scalars()?.to_vec()?, d_colors.view().scalars()?.to_vec()?);
    }
    Ok(())
}

#[test]
fn lists_and_prepared_levels_carry_gradients() -> Result<()> {
    for device in deterministic_devices() {
        let texture = Parameter::new(device.full(1.0, [1, 2, 2, 1])?);
        let (uv, bias) =
            (Var::from(device.full(Vec2::splat(0.5), [1, 1, 1])?), Var::from(device.full(0.75, [1, 1, 1])?));
        let lookup = Texture::of(&texture, &uv).bias(&bias).filter(Filter::LinearMipmapLinear);

        let coarse = Parameter::new(device.full(5.0, [1, 1, 1, 1])?);
        let value = lookup.clone().levels(&vec![Var::from(&coarse)]).run()?;
        let gradients = value.backward()?;
        assert_eq!((value.item()?, gradients.get(&coarse)?.item()?), (4.0, 0.75));
        assert_eq!(gradients.get(&texture)?.to_vec()?, [0.0625; 4]);

        let chain = TextureMips::of(texture.detach()).run()?;
        assert_eq!(lookup.levels(&chain).run()?.backward()?.get(&texture)?.to_vec()?, [0.25; 4]);
    }
    Ok(())
}

#[test]
fn a_loss_that_is_never_computed_has_the_same_gradient() -> Result<()> {
    for device in deterministic_devices() {
        let image = Parameter::new(device.upload(&Vec3::AXES, [1, 1, 3])?);
        let call = ImageLoss::of(&image, device.full(Vec3::splat(0.25), [1, 1, 3])?).metric(Metric::Mse);
        let (computed, skipped) = ((call.clone().run()? * 3.0).backward()?, call.loss(3.0)?.backward()?);
        assert_alike(skipped.get(&image)?.scalars()?.to_vec()?, computed.get(&image)?.scalars()?.to_vec()?);
    }
    Ok(())
}
