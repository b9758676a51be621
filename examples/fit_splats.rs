//! Fits Gaussian splats to pictures of a made-up subject, from random points, on the tape and with densification.
//!
//! `splats::Training::step` does the same step in one call, and faster. The tape is for a model or a loss of your own.

mod common;
#[path = "common/toys.rs"]
mod toys;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use common::{CommonArgs, timed, within};
use fastrand::Rng;
use gradiance::autodiff::{Adam, Call, Group, Parameter, Var};
use gradiance::camera::{Convention, Pinhole};
use gradiance::splats::*;
use gradiance::{Device, Mat4, Vec2, Vec3, Vec4};
use gradiance_io::{Photograph, Picture};
use indicatif::ProgressBar;

const VIEWS: usize = 64;
/// Every view whose number is a multiple of this is held out.
const HOLD_OUT: usize = 8;
/// The cameras' distance from their middle, and a tenth more.
const SCENE_SIZE: f32 = 3.3;
const DEGREE: usize = 2;

/// Fits Gaussian splats to pictures of a made-up subject.
#[derive(Parser)]
struct Args {
    /// Random points to start from.
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = within(1..=10_000_000))]
    points: usize,
    /// The most Gaussians that densifying may leave.
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = within(1..=10_000_000))]
    cap: usize,
    /// Pixels along each side of the pictures.
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = within(16..=2048))]
    size: usize,
    /// Optimisation steps.
    #[arg(long, default_value_t = 2000, value_parser = within(0..=1_000_000))]
    steps: usize,
    #[command(flatten)]
    common: CommonArgs,
}

/// A photograph and its camera, on the device.
struct Viewpoint {
    picture: Picture,
    photo: Var<f32>,
    viewmat: Var<Mat4>,
    intrinsics: Var<Vec4>,
}

impl Viewpoint {
    fn new(device: &Device, photograph: &Photograph) -> Result<Self> {
        let camera = &photograph.camera;
        let Pinhole { focal, principal, .. } = camera.pinhole();
        let picture = photograph.over(Vec3::ZERO);
        Ok(Self {
            photo: picture.upload(device)?.into_scalars()?.into(),
            picture,
            viewmat: device.full(camera.view_matrix(Convention::OpenCv), [1])?.into(),
            intrinsics: device.full(Vec4::from((focal, principal)), [1])?.into(),
        })
    }
}

struct Model {
    means: Parameter<Vec3>,
    quats: Parameter<Vec4>,
    scales: Parameter<Vec3>,
    opacities: Parameter<f32>,
    coeffs: Parameter<f32>,
}

impl Model {
    /// Grey Gaussians anywhere in a cube.
    fn random(device: &Device, count: usize, rng: &mut Rng) -> Result<Self> {
        let points: Vec<_> = (0..count).map(|_| 2.0 * Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 1.0).collect();
        let points = device.upload(&points, [count])?;
        let grey = device.full(Vec3::splat(0.5), [count])?;
        let start = FromPoints::new(rng.u64(..)).degree(DEGREE).build(points.view(), grey.view())?;
        Ok(Self {
            means: Parameter::new(start.means),
            quats: Parameter::new(start.quats),
            scales: Parameter::new(start.scales),
            opacities: Parameter::new(start.opacities),
            coeffs: Parameter::new(start.coeffs),
        })
    }

    fn render(&self, view: &Viewpoint) -> Call<RenderGaussians<'static>> {
        let Self { means, quats, scales, opacities, coeffs } = self;
        let Picture { height, width, .. } = view.picture;
        let call = RenderGaussians::of(means, quats, scales, opacities, &view.viewmat, &view.intrinsics, height, width);
        call.coeffs(coeffs).degree(DEGREE).raw(true)
    }

    fn optimiser(&self, device: &Device, steps: usize) -> Result<Adam> {
        let rates = Rates::default();
        let group = |lr| Group::new(lr).eps(1e-15);
        let mut by_term = [rates.harmonics; (DEGREE + 1) * (DEGREE + 1)];
        by_term[0] = rates.colors;
        // The usual rates are for 30 000 steps. In fewer, the means and the colours have further to go in each.
        let haste = (30_000.0 / steps.max(1000) as f32).sqrt();
        Ok(Adam::new([
            group(haste * SCENE_SIZE * rates.means).decay(0.01, steps).with(&self.means),
            group(rates.quats).with(&self.quats),
            group(rates.scales).with(&self.scales),
            group(rates.opacities).with(&self.opacities),
            group(haste).rates(&device.upload(&by_term, [1, by_term.len(), 1])?.into()).with(&self.coeffs),
        ])?)
    }

    fn densify(&self, rule: &Densify, step: u64, statistics: &mut Statistics, adam: &mut Adam) -> Result<()> {
        let densified = rule.after_step(
            step,
            GaussianViews {
                means: self.means.read()?.view(),
                quats: self.quats.read()?.view(),
                scales: self.scales.read()?.view(),
                opacities: self.opacities.read()?.view(),
                coeffs: self.coeffs.read()?.view(),
            },
            statistics,
        )?;
        if let Some(Densified { gaussians, sources, .. }) = densified {
            adam.replace_rows(&self.means, gaussians.means, sources.view())?;
            adam.replace_rows(&self.quats, gaussians.quats, sources.view())?;
            adam.replace_rows(&self.scales, gaussians.scales, sources.view())?;
            adam.replace_rows(&self.opacities, gaussians.opacities, sources.view())?;
            adam.replace_rows(&self.coeffs, gaussians.coeffs, sources.view())?;
        }
        Ok(())
    }

    fn fit(&self, views: &[&Viewpoint], args: &Args, rng: &mut Rng, progress: &ProgressBar) -> Result<()> {
        let device = self.means.device()?;
        let mut adam = self.optimiser(&device, args.steps)?;
        let steps = args.steps as u64;
        let rule = Densify::new(SCENE_SIZE, rng.u64(..)).start(steps / 20).stop(steps / 2).reset_every(0).cap(args.cap);
        let mut statistics = Statistics::new(&device, args.points)?;
        let mut order = views.to_vec();
        for step in 0..args.steps {
            if step % order.len() == 0 {
                rng.shuffle(&mut order);
            }
            let view = order[step % order.len()];
            let count = self.means.shape()?.count();
            let probe = Parameter::new(device.zeros::<Vec2>([1, count])?);
            let rendered = self.render(view).means2d(&probe).run()?;
            let similarity = Ssim::of(&rendered.image, &view.photo).padding(Padding::Valid).with_map(false).run()?.mean;
            let loss = rendered.image.l1_loss(&view.photo) * 0.8 - similarity * 0.2;
            let gradients = loss.backward()?;
            statistics.add(gradients.get(&probe)?, rendered.radii.read()?.view(), args.size, args.size)?;
            adam.step(&gradients)?;
            self.densify(&rule, step as u64, &mut statistics, &mut adam)?;
            progress.set_message(format!("{count} Gaussians"));
            progress.inc(1);
        }
        Ok(())
    }
}

fn run(args: Args) -> Result<()> {
    let device = args.common.start()?;
    let rng = &mut args.common.rng();
    let photographs = toys::photographs(VIEWS, args.size, rng)?;
    let views = photographs.iter().map(|photograph| Viewpoint::new(&device, photograph)).collect::<Result<Vec<_>>>()?;
    let seen: Vec<_> = views.chunks(HOLD_OUT).flat_map(|views| &views[1..]).collect();
    let model = Model::random(&device, args.points, rng)?;
    timed(&device, args.steps, |progress| model.fit(&seen, &args, rng, progress))?;

    let mut psnr = 0.0;
    for (index, view) in views.iter().enumerate().step_by(HOLD_OUT) {
        let image = model.render(view).run()?.image.elements::<Vec3>();
        let fitted = Picture::of(&image)?.map(|color| color.clamp(Vec3::ZERO, Vec3::ONE));
        psnr += fitted.psnr(&view.picture) / (VIEWS / HOLD_OUT) as f64;
        let pair = Picture::side_by_side(&[view.picture.clone(), fitted]);
        pair.save(&args.common.out.join(format!("held_out_{index:02}.png")))?;
    }
    println!("gaussians: {}", model.means.shape()?.count());
    println!("pictures: {}", args.common.out.display());
    println!("psnr: {psnr:.2} dB");
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
