//! Moves, sizes and colours a cloud of discs until its rendering matches a picture.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use common::parameter::Parameter;
use common::picture::Picture;
use common::{CommonArgs, progress_bar, within};
use fastrand::Rng;
use gradiance::points::*;
use gradiance::shading::{ImageLoss, ImageLossGrads, ImageLossInputs, Metric};
use gradiance::{Device, Grad, Tensor, Vec2, Vec3};

const SLOTS: usize = 8;
/// The least and the greatest radius, in mean distances between points. Smaller discs would leave holes, which get no
/// gradient, and larger ones would overflow the slots.
const RADII: [f32; 2] = [1.0, 1.5];

/// Fits a cloud of coloured discs to a picture.
#[derive(Parser)]
struct Args {
    /// The picture to match [default: procedural].
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// Points in the cloud.
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = within(1..=10_000_000))]
    points: usize,
    /// Pixels along the longer side of the rendering.
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = within(1..=4096))]
    size: usize,
    /// Optimisation steps.
    #[arg(long, default_value_t = 300, value_parser = within(0..=1_000_000))]
    steps: usize,
    #[command(flatten)]
    common: CommonArgs,
}

struct Cloud {
    points: Parameter<Vec3>,
    radius: Parameter<f32>,
    colors: Parameter<Vec3>,
    offsets: Tensor<i32>,
    height: usize,
    width: usize,
    /// The mean distance between points, or the size of a pixel if that is more.
    spacing: f32,
}

/// The image, `[1, height, width]`, and what the backward pass needs of the steps before it.
struct Rendering {
    slots: RasterizePointsOutputs,
    alphas: Tensor<f32>,
    image: Tensor<Vec3>,
}

fn rasterizer<'a>(
    points: &'a Tensor<Vec3>,
    radius: &'a Tensor<f32>,
    offsets: &'a Tensor<i32>,
    [height, width]: [usize; 2],
) -> RasterizePoints<'a> {
    let points = points.view();
    let radius = radius.view();
    let offsets = offsets.view();
    RasterizePoints::new(RasterizePointsInputs { points, radius, offsets, height, width }).points_per_pixel(SLOTS)
}

fn fade<'a>(slots: &'a RasterizePointsOutputs, radius: &'a Tensor<f32>) -> DiscAlphas<'a> {
    DiscAlphas::new(DiscAlphasInputs {
        indices: slots.indices.view(),
        dist_sq: slots.dist_sq.view(),
        radius: radius.view(),
    })
}

fn blend<'a>(
    slots: &'a RasterizePointsOutputs,
    alphas: &'a Tensor<f32>,
    colors: &'a Tensor<Vec3>,
) -> Result<NormWeightedSum<'a, Vec3>> {
    Ok(NormWeightedSum::new(CompositeInputs {
        features: colors.view(),
        alphas: alphas.view(),
        indices: slots.indices.view(),
    }))
}

impl Cloud {
    /// Grey discs in rows, spread evenly over the picture, at random depths.
    fn even(device: &Device, count: usize, &Picture { height, width, .. }: &Picture, rng: &mut Rng) -> Result<Self> {
        let extent = 2.0 * Vec2::new(width as f32, height as f32) / height.min(width) as f32;
        let rows = ((count as f32 * extent.y / extent.x).sqrt().round() as usize).clamp(1, count);
        let mut points = Vec::with_capacity(count);
        for row in 0..rows {
            let columns = (row + 1) * count / rows - row * count / rows;
            points.extend((0..columns).map(|column| {
                let place = Vec2::new((column as f32 + 0.5) / columns as f32, (row as f32 + 0.5) / rows as f32);
                ((place - 0.5) * extent).extend(1.0 + rng.f32())
            }));
        }
        let spacing = (extent.x / (count / rows) as f32).max(extent.y / rows.min(height) as f32);
        Ok(Self {
            points: Parameter::new(device.upload(&points, [count])?)?,
            radius: Parameter::new(device.full(RADII[0] * spacing, [count])?)?,
            colors: Parameter::new(device.full(Vec3::splat(0.5), [count])?)?,
            offsets: device.upload(&[0, count as i32], [2])?,
            height,
            width,
            spacing,
        })
    }

    fn render(&self) -> Result<Rendering> {
        let radius = &self.radius.value;
        let size = [self.height, self.width];
        let slots = rasterizer(&self.points.value, radius, &self.offsets, size).forward()?;
        let alphas = fade(&slots, radius).forward()?;
        let image = blend(&slots, &alphas, &self.colors.value)?.forward()?;
        Ok(Rendering { slots, alphas, image })
    }

    /// Nothing leaves the device but the loss, now and then.
    fn fit(&mut self, target: &Tensor<Vec3>, steps: usize) -> Result<()> {
        let device = target.device();
        let size = [self.height, self.width];
        let mut d_image = target.zeros_like()?;
        let slot_shape = [1, self.height, self.width, SLOTS];
        let mut d_alphas = device.zeros(slot_shape)?;
        let mut d_dist_sq = device.zeros(slot_shape)?;
        // Undoes the loss's mean over pixels, so that Adam's `eps` suits any size.
        let d_loss = device.full(target.shape().count() as f32, [1])?;

        let progress = progress_bar(steps);
        for step in 0..steps {
            let Rendering { slots, alphas, image } = self.render()?;
            let loss =
                ImageLoss::new(ImageLossInputs { image: image.view(), target: target.view() }).metric(Metric::Mse);
            if step % 20 == 0 {
                progress.set_message(format!("loss {:.2e}", loss.forward()?.item()?));
            }

            let Self { points, radius, colors, offsets, .. } = self;
            loss.backward(d_loss.view(), ImageLossGrads::default().image(Grad::set(&mut d_image)))?;
            let wanted =
                CompositeGrads::default().features(Grad::set(&mut colors.grad)).alphas(Grad::set(&mut d_alphas));
            blend(&slots, &alphas, &colors.value)?.backward(d_image.view(), wanted)?;
            let wanted =
                DiscAlphasGrads::default().dist_sq(Grad::set(&mut d_dist_sq)).radius(Grad::set(&mut radius.grad));
            fade(&slots, &radius.value).backward(d_alphas.view(), wanted)?;
            rasterizer(&points.value, &radius.value, offsets, size).saved_indices(slots.indices.view()).backward(
                RasterizePointsUpstream::default().dist_sq(d_dist_sq.view()),
                RasterizePointsGrads::default().points(Grad::set(&mut points.grad)),
            )?;

            // The discs hold still at first: while all are grey, moving them would only open holes.
            let decay = 0.05f32.powf(step as f32 / steps as f32);
            let stride = 0.02 * self.spacing * decay * (10.0 * step as f32 / steps as f32).min(1.0);
            colors.step(0.05 * decay)?;
            points.step(stride)?;
            radius.step(stride)?;
            radius.value.view_mut().clamp(RADII[0] * self.spacing, RADII[1] * self.spacing)?;
            // The loss gives a pixel no gradient once it is black or less.
            colors.value.view_mut().clamp(1e-4, 1.0)?;
            progress.inc(1);
        }
        Ok(())
    }
}

/// A flower with sharp edges, over soft waves.
fn procedural(size: usize) -> Picture {
    Picture::from_fn(size, size, |x, y| {
        let point = (2.0 * Vec2::new(x as f32, y as f32) + 1.0) / size as f32 - 1.0;
        let (distance, angle) = (point.length(), point.to_angle());
        let inside = |edge: f32| ((edge - distance) * 0.5 * size as f32 + 0.5).clamp(0.0, 1.0);
        let waves = Vec3::new(0.15, 0.35, 0.5) + 0.12 * (9.0 * point.x + 4.0 * (5.0 * point.y).sin()).sin();
        let petals = Vec3::new(0.95, 0.3, 0.4).lerp(Vec3::new(1.0, 0.85, 0.8), distance);
        let centre = Vec3::new(0.9, 0.7, 0.1) * (0.85 + 0.15 * (60.0 * distance + 5.0 * angle).sin());
        waves.lerp(petals, inside(0.62 + 0.22 * (7.0 * angle).cos())).lerp(centre, inside(0.25))
    })
}

fn run(args: Args) -> Result<()> {
    let target = match &args.image {
        Some(path) => Picture::open(path)?.fitted(args.size),
        None => procedural(args.size),
    };
    let device = args.common.start()?;
    let mut cloud = Cloud::even(&device, args.points, &target, &mut args.common.rng())?;
    cloud.fit(&target.upload(&device)?, args.steps)?;

    let fitted = Picture::download(cloud.render()?.image.view())?.map(|color| color.clamp(Vec3::ZERO, Vec3::ONE));
    let psnr = fitted.psnr(&target);
    fitted.save(&args.common.out.join("fit.png"))?;
    Picture::side_by_side(&[target, fitted]).save(&args.common.out.join("target_and_fit.png"))?;
    println!("pictures: {}", args.common.out.display());
    println!("psnr: {psnr:.2} dB");
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
