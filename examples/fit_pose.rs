//! Recovers an object's pose and a point light's position from one picture of a known mesh.

mod common;

use std::f32::consts::TAU;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use common::{CommonArgs, timed, within};
use fastrand::Rng;
use gradiance::autodiff::{Adam, Group, Parameter, Var};
use gradiance::camera::{Camera, Pinhole};
use gradiance::glam::Quat;
use gradiance::mesh::{BlendBackground, VertexNormals};
use gradiance::raster::{Antialias, Rasterize, Topology};
use gradiance::sampling::Interpolate;
use gradiance::shading::{ImageLoss, PbrBsdf, PoseMatrix, TransformPoints, TransformVectors};
use gradiance::{Device, Mat4, Triangle, Vec3};
use gradiance_io::{Picture, srgb_from_linear};
use indicatif::ProgressBar;

/// Recovers a pose and a light from one picture.
#[derive(Parser)]
struct Args {
    /// Pixels along each side of the picture.
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = within(1..=4096))]
    size: usize,
    /// Optimisation steps.
    #[arg(long, default_value_t = 400, value_parser = within(0..=1_000_000))]
    steps: usize,
    #[command(flatten)]
    common: CommonArgs,
}

/// What is to be found, each of shape `[1]`.
struct Unknowns {
    rotation: Parameter<Vec3>,
    translation: Parameter<Vec3>,
    light: Parameter<Vec3>,
}

impl Unknowns {
    fn new(device: &Device, values: [Vec3; 3]) -> Result<Self> {
        let [rotation, translation, light] = values.map(|value| device.full(value, [1]).map(Parameter::new));
        Ok(Self { rotation: rotation?, translation: translation?, light: light? })
    }

    fn random(device: &Device, rng: &mut Rng) -> Result<Self> {
        let mut near = |centre: Vec3| centre + 0.3 * (Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 0.5);
        Self::new(
            device,
            [Vec3::new(-0.4, 0.3, 0.25), Vec3::new(0.2, -0.15, 0.3), Vec3::new(1.5, 2.0, 2.5)].map(&mut near),
        )
    }

    fn print_errors(&self, truth: &Self) -> Result<()> {
        let turn = |unknowns: &Self| unknowns.rotation.item().map(Quat::from_scaled_axis);
        let between = turn(self)? * turn(truth)?.inverse();
        println!("rotation error: {:.4} degrees", 2.0 * between.xyz().length().atan2(between.w.abs()).to_degrees());
        println!("translation error: {:.5}", self.translation.item()?.distance(truth.translation.item()?));
        println!("light error: {:.5}", self.light.item()?.distance(truth.light.item()?));
        Ok(())
    }
}

/// A bent ring of uneven thickness, which has no symmetry.
fn ring() -> (Vec<Vec3>, Vec<Triangle>) {
    let (around, across) = (32, 12);
    let index = |i: i32, j: i32| i % around * across + j % across;
    let (mut points, mut triangles) = (Vec::new(), Vec::new());
    for i in 0..around {
        for j in 0..across {
            let u = TAU * i as f32 / around as f32;
            let v = TAU * j as f32 / across as f32;
            let outward = Vec3::new(u.cos(), u.sin(), 0.0);
            let centre = outward * Vec3::new(0.9, 0.6, 0.0) + 0.25 * (2.0 * u + 0.5).sin() * Vec3::Z;
            points.push(centre + (0.28 + 0.1 * (u + 1.0).sin()) * (v.cos() * outward + v.sin() * Vec3::Z));
            triangles.push(Triangle([index(i, j), index(i + 1, j), index(i + 1, j + 1)]));
            triangles.push(Triangle([index(i, j), index(i + 1, j + 1), index(i, j + 1)]));
        }
    }
    (points, triangles)
}

/// What is known. All pixels share each variable of shape `[1]`.
struct Scene {
    size: usize,
    points: Var<Vec3>,
    normals: Var<Vec3>,
    indices: Var<Triangle>,
    topology: Arc<Topology>,
    world_to_clip: Var<Mat4>,
    eye: Var<Vec3>,
    albedo: Var<Vec3>,
    material: Var<Vec3>,
    background: Var<Vec3>,
}

impl Scene {
    fn new(device: &Device, size: usize) -> Result<Self> {
        let (points, triangles) = ring();
        let indices = device.upload(&triangles, [triangles.len()])?;
        let topology = Arc::new(Topology::new(indices.view(), points.len())?);
        let indices = Var::from(indices);
        let points = Var::from(device.upload(&points, [points.len()])?);
        let camera = Camera::look_at(4.0 * Vec3::Z, Vec3::ZERO, Vec3::Y, Pinhole::from_fov_y(size, size, 0.75))?;
        let constant = |vector| device.full(vector, [1]).map(Var::from);
        Ok(Self {
            size,
            normals: VertexNormals::of(&points, &indices).run()?,
            points,
            indices,
            topology,
            world_to_clip: device.full(camera.clip_matrix(0.1, 20.0)?, [1])?.into(),
            eye: constant(camera.position())?,
            albedo: constant(Vec3::new(2.4, 1.5, 0.9))?,
            material: constant(Vec3::new(0.0, 0.5, 0.0))?,
            background: constant(Vec3::new(0.1, 0.2, 0.4))?,
        })
    }

    fn render(&self, unknowns: &Unknowns) -> Result<Var<Vec3>> {
        let Self { size, indices, .. } = self;
        let pose = PoseMatrix::of(&unknowns.rotation, &unknowns.translation).run()?;
        // One dense copy, or else each pass that takes the points would make its own.
        let points = TransformPoints::of(&self.points, &pose).run()?.xyz().contiguous();
        let normals = TransformVectors::of(&self.normals, &pose).run()?;
        let clip = TransformPoints::of(&points, &self.world_to_clip).run()?;

        let seen = Rasterize::of(&clip, indices, *size, *size).run()?;
        let position = Interpolate::of(points, indices, &seen.triangle, &seen.bary).run()?.value;
        let normal = Interpolate::of(normals, indices, &seen.triangle, &seen.bary).run()?.value.normalize();
        let color = PbrBsdf::of(&self.albedo, &self.material, position, normal, &self.eye, &unknowns.light).run()?;
        let jagged = BlendBackground::of(color, &seen.triangle, &self.background).run()?;
        let image = Antialias::of(jagged, &seen.triangle, seen.depth.detach(), clip, indices).topology(&self.topology);
        // A photograph has no mask, so the coverage is left out.
        Ok(image.run()?.xyz())
    }
}

/// Nothing leaves the device.
fn fit(scene: &Scene, guess: &Unknowns, target: &Var<Vec3>, steps: usize, progress: &ProgressBar) -> Result<()> {
    let group = |lr| Group::new(lr).beta2(0.99).decay(0.05, steps);
    let mut adam = Adam::new([
        group(0.02).with(&guess.rotation).with(&guess.translation),
        // The light has several times as far to go.
        group(0.1).with(&guess.light),
    ])?;
    for _ in 0..steps {
        adam.step(&ImageLoss::of(scene.render(guess)?, target).loss(1.0)?.backward()?)?;
        progress.inc(1);
    }
    Ok(())
}

fn run(args: Args) -> Result<()> {
    let device = args.common.start()?;
    let scene = Scene::new(&device, args.size)?;
    let truth = Unknowns::random(&device, &mut args.common.rng())?;
    let guess = Unknowns::new(&device, [Vec3::ZERO, Vec3::ZERO, 3.0 * Vec3::Z])?;
    let target = scene.render(&truth)?.detach();
    let start = scene.render(&guess)?.detach();

    timed(&device, args.steps, |progress| fit(&scene, &guess, &target, args.steps, progress))?;

    let display = |image| Picture::of(&image).map(|image| image.map(srgb_from_linear));
    let pictures = [display(start)?, display(target)?, display(scene.render(&guess)?)?];
    Picture::side_by_side(&pictures).save(&args.common.out.join("start_target_and_fit.png"))?;
    println!("pictures: {}", args.common.out.display());
    guess.print_errors(&truth)?;
    println!("psnr: {:.2} dB", pictures[2].psnr(&pictures[1]));
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
