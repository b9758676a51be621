//! Moves, sizes and colours a cloud of discs until its rendering matches a picture.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use common::{CommonArgs, timed, within};
use fastrand::Rng;
use gradiance::autodiff::{Adam, Group, Parameter, Var};
use gradiance::points::{DiscAlphas, NormWeightedSum, RasterizePoints};
use gradiance::shading::{ImageLoss, Metric};
use gradiance::{Device, Vec2, Vec3};
use gradiance_io::Picture;
use indicatif::ProgressBar;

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
    offsets: Var<i32>,
    height: usize,
    width: usize,
    /// The mean distance between points, or the size of a pixel if that is more.
    spacing: f32,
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
            points: Parameter::new(device.upload(&points, [count])?),
            radius: Parameter::new(device.full(RADII[0] * spacing, [count])?),
            colors: Parameter::new(device.full(Vec3::splat(0.5), [count])?),
            offsets: device.upload(&[0, count as i32], [2])?.into(),
            height,
            width,
            spacing,
        })
    }

    /// The image, `[1, height, width]`.
    fn render(&self) -> Result<Var<Vec3>> {
        // The radius gets its gradient from how the discs fade, and none from which pixels they reach.
        let discs = RasterizePoints::of(&self.points, self.radius.detach(), &self.offsets, self.height, self.width);
        let slots = discs.points_per_pixel(SLOTS).run()?;
        let alphas = DiscAlphas::of(&slots.indices, &slots.dist_sq, &self.radius).run()?;
        Ok(NormWeightedSum::of(&self.colors, alphas, &slots.indices).run()?)
    }

    /// Nothing leaves the device but the loss, now and then.
    fn fit(&self, target: &Var<Vec3>, steps: usize, progress: &ProgressBar) -> Result<()> {
        // The discs hold still at first: while all are grey, moving them would only open holes.
        let moving = Group::new(0.02 * self.spacing).beta2(0.99).schedule(move |step| {
            let done = step as f32 / steps as f32;
            0.05f32.powf(done) * (10.0 * done).min(1.0)
        });
        let mut adam = Adam::new([
            // The loss gives a pixel no gradient once it is black or less.
            Group::new(0.05).beta2(0.99).decay(0.05, steps).with(&self.colors).clamp(1e-4, 1.0),
            moving.clone().with(&self.points),
            moving.with(&self.radius).clamp(RADII[0] * self.spacing, RADII[1] * self.spacing),
        ])?;

        for step in 0..steps {
            let error = ImageLoss::of(self.render()?, target).metric(Metric::Mse);
            if step % 20 == 0 {
                progress.set_message(format!("loss {:.2e}", error.clone().run()?.item()?));
            }
            // The weight undoes the mean over pixels, so that Adam's `eps` suits any size.
            adam.step(&error.loss((self.height * self.width) as f32)?.backward()?)?;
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
    let cloud = Cloud::even(&device, args.points, &target, &mut args.common.rng())?;
    let image = target.upload(&device)?.into();
    timed(&device, args.steps, |progress| cloud.fit(&image, args.steps, progress))?;

    let fitted = Picture::of(&cloud.render()?)?.map(|color| color.clamp(Vec3::ZERO, Vec3::ONE));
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
