//! Recovers the albedo, roughness, metalness and normals of a surface from pictures of it under many lights.

mod common;

use std::f32::consts::TAU;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use common::{CommonArgs, timed, within};
use fastrand::Rng;
use gradiance::autodiff::{Adam, Group, Parameter, Var};
use gradiance::shading::{ImageLoss, Metric, PbrBsdf, PrepareShadingNormal, Tonemap};
use gradiance::{Device, Tensor, Vec2, Vec3};
use gradiance_io::{Picture, linear_from_srgb, srgb_from_linear};
use indicatif::ProgressBar;

const TRAINING_SHOTS: usize = 48;
/// Shots in one step.
const BATCH: usize = 16;
const TEST_SHOTS: usize = 8;
/// Scales a rendering for display, so that a white surface under a light overhead is white.
const EXPOSURE: f32 = std::f32::consts::PI;

/// Recovers a material from pictures of it under many lights.
#[derive(Parser)]
struct Args {
    /// A picture for the true albedo [default: procedural].
    #[arg(long, value_name = "IMAGE")]
    albedo: Option<PathBuf>,
    /// Texels along the longer side of the maps.
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = within(1..=2048))]
    size: usize,
    /// Optimisation steps.
    #[arg(long, default_value_t = 600, value_parser = within(0..=1_000_000))]
    steps: usize,
    #[command(flatten)]
    common: CommonArgs,
}

/// Maps of shape `[1, height, width]`.
struct Material {
    albedo: Parameter<Vec3>,
    /// Specular attenuation, roughness and metalness.
    finish: Parameter<Vec3>,
    /// In tangent space, of any length.
    normal: Parameter<Vec3>,
}

impl Material {
    fn new(maps: [Tensor<Vec3>; 3]) -> Self {
        let [albedo, finish, normal] = maps.map(Parameter::new);
        Self { albedo, finish, normal }
    }

    fn grey(device: &Device, shape: &[usize]) -> Result<Self> {
        let map = |texel| device.full(texel, shape);
        Ok(Self::new([map(Vec3::splat(0.5))?, map(Vec3::new(0.0, 0.5, 0.5))?, map(Vec3::Z)?]))
    }

    /// Rounded studs of metal on a surface whose roughness comes in waves.
    fn truth(device: &Device, albedo: &Picture) -> Result<Self> {
        let map = |texel: fn(Vec2) -> Vec3| over_plane(albedo, texel).upload(device);
        let finish = map(|point| {
            let roughness = 0.5 + 0.2 * (5.0 * point.x + 2.0 * (3.0 * point.y).sin()).sin();
            Vec3::new(0.0, roughness, ((0.55 - from_stud(point).length()) * 12.0).clamp(0.0, 1.0))
        })?;
        let normal = map(|point| {
            let dome = from_stud(point) * ((0.6 - from_stud(point).length()) * 12.0).clamp(0.0, 0.8);
            (dome + 0.08 * Vec2::new((17.0 * point.y).sin(), (13.0 * point.x).cos())).extend(1.0).normalize()
        })?;
        Ok(Self::new([albedo.map(linear_from_srgb).upload(device)?, finish, normal]))
    }

    /// The maps as pictures, by name.
    fn pictures(&self) -> Result<[(&'static str, Picture); 4]> {
        let finish = Picture::of(&self.finish)?;
        Ok([
            ("albedo", Picture::of(&self.albedo)?.map(srgb_from_linear)),
            ("roughness", finish.map(|finish| Vec3::splat(finish.y))),
            ("metalness", finish.map(|finish| Vec3::splat(finish.z))),
            ("normal", Picture::of(&self.normal)?.map(|normal| 0.5 + 0.5 * normal.normalize_or(Vec3::Z))),
        ])
    }
}

/// Evaluates `texel` on the plane, whose longer side spans -1 to 1.
fn over_plane(like: &Picture, texel: impl Fn(Vec2) -> Vec3) -> Picture {
    let size = Vec2::new(like.width as f32, like.height as f32);
    let point = |x, y| (2.0 * Vec2::new(x as f32, y as f32) + 1.0 - size) * Vec2::new(1.0, -1.0) / size.max_element();
    Picture::from_fn(like.width, like.height, |x, y| texel(point(x, y)))
}

/// The offset from the nearest stud's centre, from -1 to 1.
fn from_stud(point: Vec2) -> Vec2 {
    (point * 1.5 + 0.5).fract_gl() * 2.0 - 1.0
}

fn procedural_albedo(size: usize) -> Picture {
    over_plane(&Picture::from_fn(size, size, |_, _| Vec3::ZERO), |point| {
        let phase = 2.0 * point.x + 1.3 * point.y + if from_stud(point).length() < 0.55 { 2.5 } else { 0.0 };
        let tile = if (point * 6.0).floor().element_sum() % 2.0 == 0.0 { 1.0 } else { 0.85 };
        tile * (0.62 + 0.3 * (phase + Vec3::new(0.0, 2.1, 4.2)).map(f32::sin))
    })
}

/// Where the eye and the light stand for each picture, as `[shots, 1, 1]`.
struct Shots {
    eyes: Var<Vec3>,
    lights: Var<Vec3>,
}

impl Shots {
    fn random(device: &Device, count: usize, rng: &mut Rng) -> Result<Self> {
        let mut above = |lowest: f32| {
            let mut point = |_| {
                let height = lowest + (1.0 - lowest) * rng.f32();
                4.0 * (Vec2::from_angle(TAU * rng.f32()) * (1.0 - height * height).sqrt()).extend(height)
            };
            device.upload(&(0..count).map(&mut point).collect::<Vec<_>>(), [count, 1, 1])
        };
        Ok(Self { eyes: above(0.7)?.into(), lights: above(0.55)?.into() })
    }

    fn slice(&self, range: Range<usize>) -> Self {
        Self { eyes: self.eyes.slice(0, range.clone()), lights: self.lights.slice(0, range) }
    }
}

/// The flat surface that carries the material.
struct Plane {
    position: Var<Vec3>,
    normal: Var<Vec3>,
    tangent: Var<Vec3>,
    /// No shot grazes the plane, so one eye far overhead prepares the normals for all of them.
    overhead: Var<Vec3>,
}

impl Plane {
    fn new(device: &Device, like: &Picture) -> Result<Self> {
        let constant = |vector| device.full(vector, [1, 1, 1]).map(Var::from);
        Ok(Self {
            position: over_plane(like, |point| point.extend(0.0)).upload(device)?.into(),
            normal: constant(Vec3::Z)?,
            tangent: constant(Vec3::X)?,
            overhead: constant(100.0 * Vec3::Z)?,
        })
    }

    fn render(&self, material: &Material, shots: &Shots) -> Result<Var<Vec3>> {
        let Self { position, normal, tangent, overhead } = self;
        let bumped = PrepareShadingNormal::of(position, overhead, normal, tangent, normal);
        let normal = bumped.mapped_normal(&material.normal).run()?;
        Ok(PbrBsdf::of(&material.albedo, &material.finish, position, normal, &shots.eyes, &shots.lights).run()?)
    }
}

/// Fits a material to `pictures`, starting from grey. Nothing leaves the device but the loss, now and then.
fn fit(plane: &Plane, shots: &Shots, pictures: &Var<Vec3>, steps: usize, progress: &ProgressBar) -> Result<Material> {
    let device = pictures.device()?;
    let shape = plane.position.shape()?;
    let material = Material::grey(&device, &shape)?;
    let group = Group::new(0.03).beta2(0.99).decay(0.05, steps);
    // The attenuation is known to be 0.
    let finish_rates = Var::from(device.full(Vec3::new(0.0, 1.0, 1.0), [1, 1, 1])?);
    let mut adam = Adam::new([
        // A black texel would get no gradient from the loss.
        group.clone().with(&material.albedo).clamp(1e-4, 1.0),
        group.clone().with(&material.finish).clamp(0.0, 1.0).rates(&finish_rates),
        group.with(&material.normal),
    ])?;

    for step in 0..steps {
        let first = step * BATCH % TRAINING_SHOTS;
        let image = plane.render(&material, &shots.slice(first..first + BATCH))?;
        let target = pictures.slice(0, first..first + BATCH);
        let error = ImageLoss::of(image, target).metric(Metric::Mse).tonemap(Tonemap::LogSrgb);
        if step % 50 == 0 {
            progress.set_message(format!("loss {:.2e}", error.clone().run()?.item()?));
        }
        // The weight undoes the mean over texels, so that Adam's `eps` suits any size.
        adam.step(&error.loss(shape.count() as f32)?.backward()?)?;
        progress.inc(1);
    }
    Ok(material)
}

fn run(args: Args) -> Result<()> {
    let albedo = match &args.albedo {
        Some(path) => Picture::open(path)?.fitted(args.size),
        None => procedural_albedo(args.size),
    };
    let device = args.common.start()?;
    let mut rng = args.common.rng();
    let plane = Plane::new(&device, &albedo)?;
    let truth = Material::truth(&device, &albedo)?;
    let training = Shots::random(&device, TRAINING_SHOTS, &mut rng)?;
    let test = Shots::random(&device, TEST_SHOTS, &mut rng)?;

    let pictures = plane.render(&truth, &training)?.detach();
    let fitted = timed(&device, args.steps, |progress| fit(&plane, &training, &pictures, args.steps, progress))?;

    let display = |image: &Var<Vec3>| Picture::of(image).map(|all| all.map(|color| srgb_from_linear(EXPOSURE * color)));
    let wanted = plane.render(&truth, &test)?;
    let got = plane.render(&fitted, &test)?;
    let first_shots = [display(&wanted.slice(0, ..2))?, display(&got.slice(0, ..2))?];
    Picture::side_by_side(&first_shots).save(&args.common.out.join("target_and_fit.png"))?;
    for ((name, true_map), (_, fitted_map)) in truth.pictures()?.into_iter().zip(fitted.pictures()?) {
        fitted_map.save(&args.common.out.join(format!("{name}.png")))?;
        Picture::side_by_side(&[true_map, fitted_map])
            .save(&args.common.out.join(format!("{name}_target_and_fit.png")))?;
    }
    println!("pictures: {}", args.common.out.display());
    println!("psnr: {:.2} dB", display(&got)?.psnr(&display(&wanted)?));
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
