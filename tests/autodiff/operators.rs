//! The operators with plans, lists, saved state and several outputs give on the tape what their bare passes give.

use std::sync::Arc;

use gradiance::autodiff::{Parameter, Var};
use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::shading::{ImageLoss, Metric};
use gradiance::splats::*;
use gradiance::{Grad, Mat4, Result, Triangle, Vec2, Vec3, Vec4};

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
        let clip = device.upload(&corners, [1, 3])?;
        let colors = device.upload(&Vec3::AXES, [3])?;
        let list = device.full(Triangle([0, 1, 2]), [1])?;
        let upstream = device.full(Vec3::new(1.0, 2.0, 4.0), [1, 8, 8])?;
        let positions = clip.view();
        let indices = list.view();
        let topology = Arc::new(Topology::new(indices, 3)?);

        let rasterize = Rasterize::new(RasterizeInputs { positions, indices, height: 8, width: 8 });
        let seen = rasterize.forward()?;
        let triangle = seen.triangle.view();
        let bary = seen.bary.view();
        let depth = seen.depth.view();
        let spread = Interpolate::new(InterpolateInputs { attributes: colors.view(), indices, triangle, bary });
        let color = spread.forward()?.value;
        let mut d_clip = device.zeros::<Vec4>([1, 3])?;
        let mut d_colors = colors.zeros_like()?;
        let mut d_color = color.zeros_like()?;
        let mut d_bary = seen.bary.zeros_like()?;
        let wanted = AntialiasGrads::default().color(Grad::set(&mut d_color)).positions(Grad::set(&mut d_clip));
        Antialias::new(AntialiasInputs { color: color.view(), triangle, depth, positions, indices })
            .backward(upstream.view(), wanted)?;
        let wanted = InterpolateGrads::default().attributes(Grad::set(&mut d_colors)).bary(Grad::set(&mut d_bary));
        spread.backward(InterpolateUpstream::default().value(d_color.view()), wanted)?;
        let wanted = RasterizeGrads::default().positions(Grad::add(&mut d_clip));
        rasterize.backward(RasterizeUpstream::default().bary(d_bary.view()), wanted)?;

        let clip = Parameter::new(clip);
        let colors = Parameter::new(colors);
        let indices = Var::from(list);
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
        let uv = Var::from(device.full(Vec2::splat(0.5), [1, 1, 1])?);
        let bias = Var::from(device.full(0.75, [1, 1, 1])?);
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
        let computed = (call.clone().run()? * 3.0).backward()?;
        let skipped = call.loss(3.0)?.backward()?;
        assert_alike(skipped.get(&image)?.scalars()?.to_vec()?, computed.get(&image)?.scalars()?.to_vec()?);
    }
    Ok(())
}

#[test]
fn probes_and_integer_outputs_sit_beside_saved_state() -> Result<()> {
    for device in deterministic_devices() {
        let means = device.upload(&[Vec3::new(0.1, -0.2, 2.0), Vec3::new(-0.3, 0.1, 3.0)], [2])?;
        let quats = device.full(Vec4::X, [2])?;
        let scales = device.full(Vec3::new(0.2, 0.3, 0.1), [2])?;
        let opacities = device.full(0.5, [2])?;
        let colors = device.upload(&[1.0, 0.25], [2, 1])?;
        let viewmats = device.full(Mat4::IDENTITY, [1])?;
        let intrinsics = device.full(Vec4::new(8.0, 8.0, 2.0, 2.0), [1])?;
        let upstream = device.upload(&(0..16).map(|pixel| pixel as f32).collect::<Vec<_>>(), [1, 4, 4, 1])?;

        let bare = RenderGaussians::new(RenderGaussiansInputs {
            means: means.view(),
            quats: quats.view(),
            scales: scales.view(),
            opacities: opacities.view(),
            viewmats: viewmats.view(),
            intrinsics: intrinsics.view(),
            height: 4,
            width: 4,
        });
        let bare = bare.colors(colors.view());
        let radii = bare.forward()?.radii.to_vec()?;
        let mut d_means = means.zeros_like()?;
        let [mut pull, mut absolute_pull] = [device.zeros::<Vec2>([1, 2])?, device.zeros([1, 2])?];
        let wanted = RenderGaussiansGrads::default().means(Grad::set(&mut d_means));
        let wanted = wanted.means2d(Grad::set(&mut pull)).means2d_abs(Grad::set(&mut absolute_pull));
        bare.backward(RenderGaussiansUpstream::default().image(upstream.view()), wanted)?;

        let means = Parameter::new(means);
        let [probe, absolute_probe] = [pull.zeros_like()?, pull.zeros_like()?].map(Parameter::new);
        let call = RenderGaussians::of(&means, quats, scales, opacities, viewmats, intrinsics, 4, 4).colors(colors);
        let picture = call.means2d(&probe).means2d_abs(&absolute_probe).run()?;
        assert_eq!((picture.radii.to_vec()?, picture.radii.has_gradient()), (radii, false));
        let gradients = picture.image.with_upstream(upstream)?.backward()?;
        assert_alike(gradients.get(&means)?.scalars()?.to_vec()?, d_means.view().scalars()?.to_vec()?);
        for (probe, wanted) in [(probe, pull), (absolute_probe, absolute_pull)] {
            assert_alike(gradients.get(&probe)?.scalars()?.to_vec()?, wanted.view().scalars()?.to_vec()?);
        }
    }
    Ok(())
}
