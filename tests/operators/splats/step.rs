use gradiance::arithmetic::{Loss, LossGrads, LossInputs, Random, RandomInputs};
use gradiance::optim::{AdamStep, AdamStepInputs};
use gradiance::splats::*;
use gradiance::{Float, Grad, Result, Tensor, Vec3, View};

use super::scene::{Blob, Scene, assert_close, floats, grads_into};
use crate::support::{assert_refused, deterministic_devices, devices};

fn adam<T: Float>([value, mean, square]: [&mut Tensor<T>; 3], grad: &Tensor<T>, lr: f32, step: u64) -> Result<()> {
    let op = AdamStep::new(AdamStepInputs { grad: grad.view(), lr }).eps(1e-15);
    op.apply_to(value.view_mut(), mean.view_mut(), square.view_mut(), step)
}

/// One step by the separate operators. Gives the loss, the statistic and the view matrix's gradient.
fn separate_step(
    scene: &mut Scene,
    [mean, square]: &mut [Gaussians; 2],
    shot: Shot<'_>,
    options: &StepOptions,
    step: u64,
) -> Result<[Vec<f32>; 3]> {
    let device = shot.photo.device();
    let count = scene.gaussians.count();
    let op = scene.op().degree(options.degree).antialias(options.antialias).background(shot.background);
    let image = op.forward()?.image;
    let photo = shot.photo.broadcast(image.shape())?;
    let distance = Loss::new(LossInputs { prediction: image.view(), target: photo });
    let ssim = Ssim::new(SsimInputs { image: image.view(), target: photo }).padding(Padding::Valid);
    let loss = 0.8 * distance.forward()?.item()? + 0.2 * (1.0 - ssim.forward()?.mean.item()?);
    let mut d_image = image.zeros_like()?;
    distance.backward(device.full(0.8, [1])?.view(), LossGrads::default().prediction(Grad::set(&mut d_image)))?;
    let d_ssim = device.full(-0.2, [1])?;
    ssim.backward(SsimUpstream::default().mean(d_ssim.view()), SsimGrads::default().image(Grad::add(&mut d_image)))?;

    let mut d = scene.gaussians.zeros_like()?;
    let (mut statistic, mut d_viewmat) = (device.zeros([1, count])?, device.zeros([1])?);
    let grads = grads_into(&mut d).viewmats(Grad::set(&mut d_viewmat));
    let grads = match options.means2d_gradient {
        Means2dGradient::Absolute => grads.means2d_abs(Grad::set(&mut statistic)),
        _ => grads.means2d(Grad::set(&mut statistic)),
    };
    op.backward(RenderGaussiansUpstream::default().image(d_image.view()), grads)?;

    let values = &mut scene.gaussians;
    let opacity_slope = |logit: f32| options.opacity_penalty / count as f32 / (2.0 + 2.0 * logit.cosh());
    let penalised = d.opacities.to_vec()?.into_iter().zip(values.opacities.to_vec()?);
    d.opacities = device.upload(&Vec::from_iter(penalised.map(|(d, logit)| d + opacity_slope(logit))), [count])?;
    let scale_slope = |scales: Vec3| scales.exp() * options.scale_penalty / (3 * count) as f32;
    let penalised = d.scales.to_vec()?.into_iter().zip(values.scales.to_vec()?);
    d.scales = device.upload(&Vec::from_iter(penalised.map(|(d, scales)| d + scale_slope(scales))), [count])?;

    let rates = options.rates;
    adam([&mut values.means, &mut mean.means, &mut square.means], &d.means, rates.means, step)?;
    adam([&mut values.quats, &mut mean.quats, &mut square.quats], &d.quats, rates.quats, step)?;
    adam([&mut values.scales, &mut mean.scales, &mut square.scales], &d.scales, rates.scales, step)?;
    adam([&mut values.opacities, &mut mean.opacities, &mut square.opacities], &d.opacities, rates.opacities, step)?;
    for (terms, lr) in [(0..1, rates.colors), (1..16, rates.harmonics)] {
        let [value, mean, square] = [&mut values.coeffs, &mut mean.coeffs, &mut square.coeffs]
            .map(|each| each.view_mut().slice(1, terms.clone()));
        let op = AdamStep::new(AdamStepInputs { grad: d.coeffs.view().slice(1, terms.clone())?, lr }).eps(1e-15);
        op.apply_to(value?, mean?, square?, step)?;
    }
    Ok([vec![loss], statistic.view().scalars()?.to_vec()?, d_viewmat.view().scalars()?.to_vec()?])
}

fn shot<'a>(scene: &'a Scene, photo: View<'a, f32>) -> Shot<'a> {
    Shot::new(photo, scene.viewmats.view(), scene.intrinsics.view())
}

#[test]
fn a_step_equals_the_separate_operators() -> Result<()> {
    for device in deterministic_devices() {
        for (count, degree, statistic) in [(203, 3, Means2dGradient::Signed), (61, 1, Means2dGradient::Absolute)] {
            let scene = || Scene::random(device, count, [27, 38]);
            let (start, mut separate) = (scene()?, scene()?);
            let mut moments = [start.gaussians.zeros_like()?, start.gaussians.zeros_like()?];
            let mut training = Training::new(scene()?.gaussians)?;
            let photo = Random::new(RandomInputs { device, shape: &[27, 38, 3], seed: 1 }).forward()?;
            let background = device.upload(&[0.9, 0.2, 0.4], [1, 3])?;
            let shot = shot(&start, photo.view()).background((degree == 1).then(|| background.view()));
            let mut options = StepOptions::default();
            (options.degree, options.means2d_gradient, options.viewmat_gradient) = (degree, statistic, true);
            if degree == 1 {
                (options.antialias, options.opacity_penalty, options.scale_penalty) = (true, 0.01, 0.02);
            }
            for step in 1..=3 {
                let needed = separate.op().antialias(options.antialias).forward_saving()?.1.entries()?;
                let got = training.step(shot, &options)?;
                assert_eq!(got.entries.item()? as usize, needed);
                let [loss, statistic, d_viewmat] = separate_step(&mut separate, &mut moments, shot, &options, step)?;
                assert_close("loss", &got.loss.to_vec()?, &loss, 1e-5);
                assert_close("statistic", &got.d_means2d.view().scalars()?.to_vec()?, &statistic, 1e-4);
                assert_close("d_viewmat", &got.d_viewmat.view().scalars()?.to_vec()?, &d_viewmat, 1e-4);
            }
            assert_eq!(training.steps, 3);
            let before = floats(&start.gaussians)?;
            // The values themselves would hide a wrong step, and the moments are tiny.
            let changes = |gaussians, field: usize| -> Result<Vec<f32>> {
                Ok(floats(gaussians)?[field].iter().zip(&before[field]).map(|(new, old)| new - old).collect())
            };
            let magnified = |moments, field: usize| -> Result<Vec<f32>> {
                Ok(floats(moments)?[field].iter().map(|moment| 1e12 * moment).collect())
            };
            for field in 0..5 {
                assert!(changes(&training.gaussians, field)?.iter().any(|&change| change != 0.0));
                assert_close(
                    "values",
                    &changes(&training.gaussians, field)?,
                    &changes(&separate.gaussians, field)?,
                    1e-3,
                );
                assert_close("means", &magnified(&training.mean, field)?, &magnified(&moments[0], field)?, 1e-4);
                assert_close("squares", &magnified(&training.square, field)?, &magnified(&moments[1], field)?, 1e-4);
            }
        }
    }
    Ok(())
}

#[test]
fn a_step_without_gaussians_compares_the_background() -> Result<()> {
    for device in devices() {
        let scene = Scene::random(device, 0, [12, 12])?;
        let photo = device.zeros([12, 12, 3])?;
        let mut training = Training::new(scene.gaussians.zeros_like()?)?;
        assert!(training.step(shot(&scene, photo.view()), &StepOptions::default())?.loss.item()?.abs() < 1e-6);
    }
    Ok(())
}

#[test]
fn a_refused_step_changes_nothing() -> Result<()> {
    let device = &devices()[0];
    let scene = Scene::random(device, 20, [12, 12])?;
    let mut training = Training::new(Scene::random(device, 20, [12, 12])?.gaussians)?;
    let (photo, grey) = (device.zeros([12, 12, 3])?, device.zeros([12, 12, 1])?);
    let mut refused = |change: fn(&mut StepOptions), word| {
        let mut options = StepOptions::default();
        change(&mut options);
        assert_refused(training.step(shot(&scene, photo.view()), &options), &["training_step", word]);
    };
    refused(|options| options.rates.scales = f32::NAN, "rates");
    refused(|options| options.beta2 = 1.0, "beta2");
    refused(|options| options.ssim_weight = 2.0, "ssim_weight");
    refused(|options| options.eps = 1e-40, "eps");
    refused(|options| options.degree = 4, "degree");
    assert_refused(training.step(shot(&scene, grey.view()), &StepOptions::default()), &["photo", "[12, 12, 3]"]);
    training.square.opacities = device.zeros([19])?;
    assert_refused(training.step(shot(&scene, photo.view()), &StepOptions::default()), &["square", "[20]"]);
    assert_eq!((training.steps, floats(&training.gaussians)?), (0, floats(&scene.gaussians)?));
    Ok(())
}

#[test]
fn moments_follow_their_gaussians_until_none_is_left() -> Result<()> {
    for device in devices() {
        let scene = Scene::random(device, 60, [16, 16])?;
        let photo = device.full(0.5, [16, 16, 3])?;
        let mut training = Training::new(Scene::random(device, 60, [16, 16])?.gaussians)?;
        let mut options = StepOptions::default();
        options.means2d_gradient = Means2dGradient::Signed;
        let mut statistics = Statistics::new(device, 60)?;
        for (min_opacity, is_emptied) in [(0.2, false), (0.999, true), (0.999, true)] {
            let outputs = training.step(shot(&scene, photo.view()), &options)?;
            statistics.add(outputs.d_means2d.view(), outputs.radii.view(), 16, 16)?;
            let rule = Densify::new(1.0, 0).min_opacity(min_opacity).threshold(1e-3);
            let densified = rule.after_step(600, training.gaussians.views(), &mut statistics)?.unwrap();
            let (sources, old) = (densified.sources.to_vec()?, training.mean.means.to_vec()?);
            let stranger = Scene::random(device, 200, [1, 1])?.gaussians;
            assert_refused(densified.carry(stranger.views()), &["moment.means", "[200]"]);
            training.adopt(densified)?;
            let inherited = |&source: &i32| old.get(source as usize).copied().unwrap_or_default();
            assert_eq!(training.mean.means.to_vec()?, Vec::from_iter(sources.iter().map(inherited)));
            assert_eq!(training.square.coeffs.shape(), [sources.len(), 16, 3]);
            assert_eq!((sources.is_empty(), sources.contains(&-1)), (is_emptied, !is_emptied));
        }
    }
    Ok(())
}

#[test]
fn no_channels_or_a_broken_gaussian_leave_the_moments_finite() -> Result<()> {
    let sound = Blob::at(Vec3::new(0.1, 0.2, 2.0), 0.2);
    let blobs = [sound, Blob { log_scales: Vec3::splat(1e30), ..sound }, Blob { logit: f32::NAN, ..sound }];
    for device in devices() {
        for channels in [3, 0] {
            let scene = Scene::new(device, &blobs, [16, 16])?;
            let mut training = Training::new(Gaussians {
                coeffs: device.zeros([3, 16, channels])?,
                ..Scene::new(device, &blobs, [16, 16])?.gaussians
            })?;
            let photo = device.zeros([16, 16, channels])?;
            let mut options = StepOptions::default();
            (options.opacity_penalty, options.scale_penalty) = (0.01, 0.01);
            training.step(shot(&scene, photo.view()), &options)?;
            assert!(floats(&training.square)?.iter().flatten().all(|moment| moment.is_finite()));
            assert!(training.mean.opacities.to_vec()?[0] > 0.0);
        }
    }
    Ok(())
}
