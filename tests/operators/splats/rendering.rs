use gradiance::splats::*;
use gradiance::{Device, Result, Vec3};

use super::scene::{Blob, Scene, assert_close, floats, grads_into};
use crate::support::{assert_refused, devices};

/// The image, and the gradients of half its square.
fn both_passes(scene: &Scene, op: RenderGaussians<'_>) -> Result<(Vec<f32>, [Vec<f32>; 5])> {
    let (picture, state) = op.forward_saving()?;
    let mut gradients = scene.gaussians.zeros_like()?;
    let upstream = RenderGaussiansUpstream::default().image(picture.image.view());
    op.saved_state(&state).backward(upstream, grads_into(&mut gradients))?;
    Ok((picture.image.to_vec()?, floats(&gradients)?))
}

#[test]
fn no_gaussians_give_the_background() -> Result<()> {
    for device in devices() {
        let scene = Scene::new(device, &[], [3, 2])?;
        let background = device.upload(&[0.1, 0.2, 0.3], [1, 3])?;
        let (image, gradients) = both_passes(&scene, scene.op().background(background.view()))?;
        assert_eq!(image, [0.1, 0.2, 0.3].repeat(6));
        assert!(gradients.iter().all(Vec::is_empty));
    }
    Ok(())
}

#[test]
fn a_broken_gaussian_leaves_the_other_alone() -> Result<()> {
    let sound = Blob::at(Vec3::new(0.1, 0.2, 2.0), 0.2);
    let scaled = |scale: f32| Blob { log_scales: Vec3::new(scale.ln(), -2.0, -2.0), ..sound };
    let broken = [scaled(f32::INFINITY), scaled(f32::NAN), scaled(1e30), Blob::at(Vec3::ZERO, 0.2)];
    for device in devices() {
        let alone = Scene::new(device, &[sound], [20, 24])?;
        let (want_image, want_gradients) = both_passes(&alone, alone.op())?;
        for other in broken {
            let scene = Scene::new(device, &[sound, other], [20, 24])?;
            let (image, gradients) = both_passes(&scene, scene.op())?;
            assert_eq!(image, want_image);
            for (got, want) in gradients.iter().zip(&want_gradients) {
                assert!(want.iter().any(|&value| value != 0.0));
                assert_close("gradients", got, &[&want[..], &vec![0.0; want.len()]].concat(), 1e-5);
            }
        }
    }
    Ok(())
}

#[test]
fn a_small_gaussian_touches_the_last_tile_alone() -> Result<()> {
    let in_corner = Vec3::new(0.975, 0.975, 2.0);
    for device in devices().iter().filter(|device| !device.name().starts_with("emulated")) {
        let alpha = |mean| Scene::new(device, &[Blob::at(mean, 0.005)], [512; 2])?.op().forward()?.alpha.to_vec();
        let lit: Vec<_> = (0..).zip(alpha(in_corner)?).filter(|(_, alpha)| *alpha != 0.0).collect();
        assert!(lit.len() > 20 && lit.iter().all(|(pixel, _)| pixel % 512 >= 496 && pixel / 512 >= 496));
        assert!(alpha(-in_corner)?.iter().all(|&alpha| alpha == 0.0));
    }
    Ok(())
}

#[test]
fn rendering_equals_its_three_steps() -> Result<()> {
    for device in devices() {
        let scene = Scene::random(device, 300, [40, 50])?;
        let scales = Vec::from_iter(scene.gaussians.scales.to_vec()?.iter().map(|scales| scales.exp()));
        let (scales, opacities) = (device.upload(&scales, [300])?, device.full(0.6, [300])?);
        let inputs = RenderGaussiansInputs { scales: scales.view(), opacities: opacities.view(), ..scene.inputs() };
        let RenderGaussiansInputs { means, quats, scales, opacities, viewmats, intrinsics, height, width } = inputs;
        let coeffs = scene.gaussians.coeffs.view();
        let fused = RenderGaussians::new(inputs).coeffs(coeffs).forward()?;

        let inputs = ProjectGaussiansInputs { means, quats, scales, viewmats, intrinsics, height, width };
        let ellipses = ProjectGaussians::new(inputs).opacities(opacities).forward()?;
        let dirs = means.broadcast([1, 300])?;
        let values =
            SphericalHarmonics::new(SphericalHarmonicsInputs { coeffs, dirs, degree: 3 }).forward()?.to_vec()?;
        let colors = device.upload(&Vec::from_iter(values.iter().map(|value| (value + 0.5).max(0.0))), [1, 300, 3])?;
        let stepwise = RasterizeGaussians::new(RasterizeGaussiansInputs {
            means2d: ellipses.means2d.view(),
            conics: ellipses.conics.view(),
            depths: ellipses.depths.view(),
            opacities: opacities.broadcast([1, 300])?,
            colors: colors.view(),
            height,
            width,
        });
        assert_eq!(fused.radii.to_vec()?, ellipses.radii.to_vec()?);
        assert_close("image", &fused.image.to_vec()?, &stepwise.forward()?.image.to_vec()?, 1e-5);
    }
    Ok(())
}

#[test]
fn memory_grows_no_faster_than_the_gaussians_or_the_pixels() -> Result<()> {
    let reserved = |count, sides| {
        let cpu = Device::cpu();
        let scene = Scene::random(&cpu, count, sides)?;
        both_passes(&scene, scene.op())?;
        cpu.reserved_bytes()
    };
    let base = reserved(2000, [128, 128])?;
    assert!(base > 0 && reserved(20_000, [128, 128])? <= 10 * base && reserved(2000, [256, 640])? <= 10 * base);
    Ok(())
}

#[test]
fn bad_options_are_refused_by_name() -> Result<()> {
    let scene = Scene::random(&devices()[0], 5, [4, 4])?;
    let op = scene.op();
    let colors = scene.gaussians.means.view().scalars()?;
    assert_refused(op.near(0.0).forward(), &["near", "positive"]);
    assert_refused(op.far(f32::NAN).forward(), &["far"]);
    assert_refused(op.blur(-1.0).forward(), &["blur"]);
    assert_refused(op.min_radius(-1.0).forward(), &["min_radius"]);
    assert_refused(op.degree(5).forward(), &["degree", "at most 4"]);
    assert_refused(op.degree(4).forward(), &["coeffs", "at least 25"]);
    assert_refused(op.colors(colors).forward(), &["given with `coeffs`"]);
    assert_refused(op.coeffs(None).forward(), &["missing"]);
    assert_refused(op.coeffs(None).colors(colors.slice(0, 1..)?).forward(), &["colors", "[5, C] or [1, 5, C]"]);
    op.model(CameraModel::Orthographic).near(-1.0).forward().map(drop)
}
