//! Recovers an object's pose and a point light's position from one picture of a known mesh.

mod common;

use std::f32::consts::TAU;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use common::parameter::Parameter;
use common::picture::{Picture, srgb_from_linear};
use common::{CommonArgs, progress_bar, within};
use fastrand::Rng;
use gradiance::arithmetic::{Normalize, NormalizeGrads, NormalizeInputs};
use gradiance::camera::{Camera, Pinhole};
use gradiance::glam::Quat;
use gradiance::mesh::*;
use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::shading::*;
use gradiance::{Device, Grad, Mat4, Tensor, Triangle, Vec3, Vec4, View};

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
        let [rotation, translation, light] = values.map(|value| Parameter::new(device.full(value, [1])?));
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
        let turn = |unknowns: &Self| unknowns.rotation.value.item().map(Quat::from_scaled_axis);
        let between = turn(self)? * turn(truth)?.inverse();
        println!("rotation error: {:.4} degrees", 2.0 * between.xyz().length().atan2(between.w.abs()).to_degrees());
        println!("translation error: {:.5}", self.translation.value.item()?.distance(truth.translation.value.item()?));
        println!("light error: {:.5}", self.light.value.item()?.distance(truth.light.value.item()?));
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

/// What is known. All pixels share each tensor of shape `[1]`.
struct Scene {
    size: usize,
    points: Tensor<Vec3>,
    normals: Tensor<Vec3>,
    indices: Tensor<Triangle>,
    topology: Topology,
    world_to_clip: Tensor<Mat4>,
    eye: Tensor<Vec3>,
    albedo: Tensor<Vec3>,
    material: Tensor<Vec3>,
    background: Tensor<Vec3>,
    d_loss: Tensor<f32>,
}

impl Scene {
    fn new(device: &Device, size: usize) -> Result<Self> {
        let (points, triangles) = ring();
        let points = device.upload(&points, [points.len()])?;
        let indices = device.upload(&triangles, [triangles.len()])?;
        let smooth = VertexNormals::new(VertexNormalsInputs { positions: points.view(), indices: indices.view() });
        let camera = Camera::look_at(4.0 * Vec3::Z, Vec3::ZERO, Vec3::Y, Pinhole::from_fov_y(size, size, 0.75))?;
        Ok(Self {
            size,
            normals: smooth.forward()?,
            topology: Topology::new(indices.view(), points.shape()[0])?,
            points,
            indices,
            world_to_clip: device.full(camera.clip_matrix(0.1, 20.0)?, [1])?,
            eye: device.full(camera.position(), [1])?,
            albedo: device.full(Vec3::new(2.4, 1.5, 0.9), [1])?,
            material: device.full(Vec3::new(0.0, 0.5, 0.0), [1])?,
            background: device.full(Vec3::new(0.1, 0.2, 0.4), [1])?,
            d_loss: device.full(1.0, [1])?,
        })
    }

    /// Draws the colour and the coverage. Given a target, it goes back through the same operators to the gradients.
    fn render(&self, unknowns: &mut Unknowns, target: Option<View<'_, Vec3>>) -> Result<Tensor<Vec4>> {
        let Unknowns { rotation, translation, light } = unknowns;
        let indices = self.indices.view();

        // Vertices.
        let pose = PoseMatrix::new(PoseMatrixInputs {
            rotation: rotation.value.view(),
            translation: translation.value.view(),
        });
        let matrix = pose.forward()?;
        let place = TransformPoints::new(TransformPointsInputs { points: self.points.view(), matrix: matrix.view() });
        let turn =
            TransformVectors::new(TransformVectorsInputs { vectors: self.normals.view(), matrix: matrix.view() });
        let (world, normals) = (place.forward()?, turn.forward()?);
        let points = world.view().xyz();
        let project = TransformPoints::new(TransformPointsInputs { points, matrix: self.world_to_clip.view() });
        let clip = project.forward()?;

        // Pixels.
        let positions = clip.view();
        let rasterize = Rasterize::new(RasterizeInputs { positions, indices, height: self.size, width: self.size });
        let seen = rasterize.forward()?;
        let triangle = seen.triangle.view();
        let bary = seen.bary.view();
        let depth = seen.depth.view();
        let [spread_points, spread_normals] = [points, normals.view()]
            .map(|attributes| Interpolate::new(InterpolateInputs { attributes, indices, triangle, bary }));
        let position = spread_points.forward()?.value;
        let blended = spread_normals.forward()?.value;
        let normalize = Normalize::new(NormalizeInputs { x: blended.view() });
        let normal = normalize.forward()?;
        let shade = PbrBsdf::new(PbrBsdfInputs {
            albedo: self.albedo.view(),
            material: self.material.view(),
            position: position.view(),
            normal: normal.view(),
            eye: self.eye.view(),
            light: light.value.view(),
        });
        let color = shade.forward()?;
        let background = self.background.view();
        let blend = BlendBackground::new(BlendBackgroundInputs { color: color.view(), triangle, background });
        let jagged = blend.forward()?;
        let inputs = AntialiasInputs { color: jagged.view(), triangle, depth, positions, indices };
        let antialias = Antialias::new(inputs).topology(&self.topology);
        let (image, silhouettes) = antialias.forward_saving()?;
        let Some(target) = target else { return Ok(image) };

        // Back through the pixels. A photograph has no mask, so the coverage is left out of the loss.
        let mut d_image = image.zeros_like()?;
        let mut d_jagged = jagged.zeros_like()?;
        let mut d_clip = clip.zeros_like()?;
        let wanted = ImageLossGrads::default().image(Grad::set(d_image.view_mut().xyz()));
        ImageLoss::new(ImageLossInputs { image: image.view().xyz(), target }).backward(self.d_loss.view(), wanted)?;
        let wanted = AntialiasGrads::default().color(Grad::set(&mut d_jagged)).positions(Grad::set(&mut d_clip));
        antialias.saved_silhouettes(&silhouettes).backward(d_image.view(), wanted)?;
        let mut d_color = color.zeros_like()?;
        let mut d_position = position.zeros_like()?;
        let mut d_normal = normal.zeros_like()?;
        let mut d_blended = blended.zeros_like()?;
        blend.backward(d_jagged.view(), BlendBackgroundGrads::default().color(Grad::set(&mut d_color)))?;
        let wanted = PbrBsdfGrads::default().position(Grad::set(&mut d_position)).normal(Grad::set(&mut d_normal));
        shade.backward(d_color.view(), wanted.light(Grad::set(&mut light.grad)))?;
        normalize.backward(d_normal.view(), NormalizeGrads::default().x(Grad::set(&mut d_blended)))?;
        let mut d_world = world.zeros_like()?;
        let mut d_normals = normals.zeros_like()?;
        let mut d_bary = seen.bary.zeros_like()?;
        for (spread, d_value, d_attributes) in
            [(spread_points, d_position, d_world.view_mut().xyz()), (spread_normals, d_blended, d_normals.view_mut())]
        {
            let wanted = InterpolateGrads::default().attributes(Grad::set(d_attributes)).bary(Grad::add(&mut d_bary));
            spread.backward(InterpolateUpstream::default().value(d_value.view()), wanted)?;
        }
        let wanted = RasterizeGrads::default().positions(Grad::add(&mut d_clip));
        rasterize.saved_triangle(triangle).backward(RasterizeUpstream::default().bary(d_bary.view()), wanted)?;

        // Back through the vertices.
        let mut d_matrix = matrix.zeros_like()?;
        project.backward(d_clip.view(), TransformPointsGrads::default().points(Grad::add(d_world.view_mut().xyz())))?;
        place.backward(d_world.view(), TransformPointsGrads::default().matrix(Grad::add(&mut d_matrix)))?;
        turn.backward(d_normals.view(), TransformVectorsGrads::default().matrix(Grad::add(&mut d_matrix)))?;
        let wanted = PoseMatrixGrads::default().rotation(Grad::set(&mut rotation.grad));
        pose.backward(d_matrix.view(), wanted.translation(Grad::set(&mut translation.grad)))?;
        Ok(image)
    }
}

/// Nothing leaves the device.
fn fit(scene: &Scene, guess: &mut Unknowns, target: View<'_, Vec3>, steps: usize) -> Result<()> {
    let progress = progress_bar(steps);
    for step in 0..steps {
        scene.render(guess, Some(target))?;
        let lr = 0.02 * 0.05f32.powf(step as f32 / steps as f32);
        guess.rotation.step(lr)?;
        guess.translation.step(lr)?;
        // The light has several times as far to go.
        guess.light.step(5.0 * lr)?;
        progress.inc(1);
    }
    Ok(())
}

fn run(args: Args) -> Result<()> {
    let device = args.common.start()?;
    let scene = Scene::new(&device, args.size)?;
    let mut truth = Unknowns::random(&device, &mut args.common.rng())?;
    let mut guess = Unknowns::new(&device, [Vec3::ZERO, Vec3::ZERO, 3.0 * Vec3::Z])?;
    let target = scene.render(&mut truth, None)?;
    let start = scene.render(&mut guess, None)?;

    fit(&scene, &mut guess, target.view().xyz(), args.steps)?;

    let display = |image: Tensor<Vec4>| Picture::download(image.view().xyz()).map(|image| image.map(srgb_from_linear));
    let pictures = [display(start)?, display(target)?, display(scene.render(&mut guess, None)?)?];
    Picture::side_by_side(&pictures).save(&args.common.out.join("start_target_and_fit.png"))?;
    println!("pictures: {}", args.common.out.display());
    guess.print_errors(&truth)?;
    println!("psnr: {:.2} dB", pictures[2].psnr(&pictures[1]));
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
