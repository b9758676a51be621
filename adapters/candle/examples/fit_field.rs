//! Trains a small radiance field with candle, through gradiance's encoding and compositing.

#[path = "../../../examples/common/mod.rs"]
mod common;

use std::process::ExitCode;

use anyhow::Result;
use candle_core::{Device, Tensor, Var};
use candle_nn::{AdamW, Linear, Module, Optimizer, ParamsAdamW};
use clap::Parser;
use common::{CommonArgs, progress_bar, within};
use fastrand::Rng;
use gradiance::camera::{Camera, Pinhole};
use gradiance::{Vec2, Vec3};
use gradiance_candle::{accumulate_along_rays, alpha2weight, positional_encoding, raw2alpha};
use gradiance_io::Picture;

const FREQUENCIES: usize = 3;
const HIDDEN: usize = 48;
const SAMPLES: usize = 24;
const BATCH: usize = 256;
const SIZE: usize = 64;
const DISTANCE: f32 = 3.0;
const RADIUS: f32 = 0.7;

/// Trains a small radiance field on views of a coloured ball.
#[derive(Parser)]
struct Args {
    /// Optimisation steps.
    #[arg(long, default_value_t = 600, value_parser = within(0..=1_000_000))]
    steps: usize,
    #[command(flatten)]
    common: CommonArgs,
}

/// An origin and a unit direction.
type Ray = (Vec3, Vec3);

fn random_camera(rng: &mut Rng) -> Result<Camera> {
    let eye = Vec2::from_angle(std::f32::consts::TAU * rng.f32()).extend(2.0 * rng.f32() - 1.0).normalize() * DISTANCE;
    Ok(Camera::look_at(eye, Vec3::ZERO, Vec3::Z, Pinhole::from_fov_x(SIZE, SIZE, 0.65))?)
}

fn ray(camera: &Camera, pixel: Vec2) -> Ray {
    (camera.position(), camera.direction(pixel).normalize())
}

/// A ball coloured by its normal, on black.
fn truth((origin, direction): Ray) -> Vec3 {
    let nearest = origin.reject_from_normalized(direction);
    let half_chord = (RADIUS * RADIUS - nearest.length_squared()).sqrt();
    if half_chord.is_nan() { Vec3::ZERO } else { 0.5 + 0.5 * (nearest - half_chord * direction) / RADIUS }
}

fn vectors(values: impl Iterator<Item = Vec3>, device: &Device) -> Result<Tensor> {
    Ok(Tensor::from_iter(values.flat_map(|vector| vector.to_array()), device)?.reshape(((), 3))?)
}

struct Field {
    layers: Vec<Linear>,
    variables: Vec<Var>,
}

impl Field {
    fn new(device: &Device, rng: &mut Rng) -> Result<Self> {
        let (mut layers, mut variables) = (Vec::new(), Vec::new());
        for [inputs, outputs] in [[3 * (2 * FREQUENCIES + 1), HIDDEN], [HIDDEN, HIDDEN], [HIDDEN, 4]] {
            let weights =
                (0..inputs * outputs).map(|_| (2.0 * rng.f32() - 1.0) * (3.0 / inputs as f32).sqrt()).collect();
            let weights = Var::from_vec(weights, (outputs, inputs), device)?;
            let bias = Var::new(vec![0.0f32; outputs], device)?;
            layers.push(Linear::new(weights.as_tensor().clone(), Some(bias.as_tensor().clone())));
            variables.extend([weights, bias]);
        }
        Ok(Self { layers, variables })
    }

    /// `[rays, 3]`.
    fn render(&self, rays: &[Ray], device: &Device) -> Result<Tensor> {
        let along = |&(origin, direction): &Ray| {
            (0..SAMPLES).map(move |step| origin + direction * (DISTANCE - 0.8 + 1.6 * step as f32 / SAMPLES as f32))
        };
        let points = vectors(rays.iter().flat_map(along), device)?;
        let ray_index = Tensor::from_iter((0..rays.len() * SAMPLES).map(|sample| (sample / SAMPLES) as u32), device)?;

        let features = positional_encoding(&points, FREQUENCIES, |op| op.include_input(true))?;
        let hidden = self.layers[1].forward(&self.layers[0].forward(&features)?.relu()?)?.relu()?;
        let raw = self.layers[2].forward(&hidden)?;
        let density = raw.narrow(1, 0, 1)?.squeeze(1)?;
        let color = ((raw.narrow(1, 1, 3)?.tanh()? + 1.0)? * 0.5)?;
        let alpha = raw2alpha(&density, |op| op.bias(-2.0))?;
        let [weights, ..] = alpha2weight(&alpha, &ray_index, rays.len(), |op| op)?;
        Ok(accumulate_along_rays(&weights, &ray_index, Some(&color), rays.len())?)
    }
}

fn run(args: Args) -> Result<()> {
    let device = if args.common.start()?.is_gpu() { Device::new_cuda(0)? } else { Device::Cpu };
    let mut rng = args.common.rng();
    let field = Field::new(&device, &mut rng)?;
    let mut optimizer = AdamW::new(field.variables.clone(), ParamsAdamW { weight_decay: 0.0, ..Default::default() })?;

    let progress = progress_bar(args.steps);
    for step in 0..args.steps {
        let random_ray = |_| Ok(ray(&random_camera(&mut rng)?, Vec2::new(rng.f32(), rng.f32()) * SIZE as f32));
        let rays = (0..BATCH).map(random_ray).collect::<Result<Vec<_>>>()?;
        let loss =
            (field.render(&rays, &device)? - vectors(rays.iter().copied().map(truth), &device)?)?.sqr()?.mean_all()?;
        optimizer.set_learning_rate(0.02 * 0.1f64.powf(step as f64 / args.steps as f64));
        optimizer.step(&loss.backward()?)?;
        progress.inc(1);
    }
    drop(progress);

    let camera = random_camera(&mut rng)?;
    let rays: Vec<_> =
        (0..SIZE * SIZE).map(|at| ray(&camera, Vec2::new((at % SIZE) as f32, (at / SIZE) as f32) + 0.5)).collect();
    let colors = field.render(&rays, &device)?.to_vec2::<f32>()?;
    let fit = Picture::from_fn(SIZE, SIZE, |x, y| Vec3::from_slice(&colors[y * SIZE + x]));
    let target = Picture::from_fn(SIZE, SIZE, |x, y| truth(rays[y * SIZE + x]));
    let psnr = fit.psnr(&target);
    Picture::side_by_side(&[target, fit]).save(&args.common.out.join("target_and_fit.png"))?;
    println!("psnr: {psnr:.2} dB");
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
