//! Recovers the albedo, roughness, metalness and normals of a surface from pictures of it under many lights.

mod common;

use std::f32::consts::TAU;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use common::picture::{Picture, linear_from_srgb, srgb_from_linear};
use common::{CommonArgs, progress_bar, within};
use fastrand::Rng;
use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::shading::*;
use gradiance::{Device, Grad, Tensor, Vec2, Vec3, View};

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

/// Maps of shape `[1, height, width]`, or their gradients.
struct Material {
    albedo: Tensor<Vec3>,
    /// Specular attenuation, roughness and metalness.
    finish: Tensor<Vec3>,
    /// In tangent space, of any length.
    normal: Tensor<Vec3>,
}

impl Material {
    fn uniform(device: &Device, shape: &[usize], [albedo, finish, normal]: [Vec3; 3]) -> Result<Self> {
        Ok(Self {
            albedo: device.full(albedo, shape)?,
            finish: device.full(finish, shape)?,
            normal: device.full(normal, shape)?,
        })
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
        Ok(Self { albedo: albedo.map(linear_from_srgb).upload(device)?, finish, normal })
    }

    fn maps(&mut self) -> [&mut Tensor<Vec3>; 3] {
        [&mut self.albedo, &mut self.finish, &mut self.normal]
    }

    /// The maps as pictures, by name.
    fn pictures(&self) -> Result<[(&'static str, Picture); 4]> {
        let finish = Picture::download(self.finish.view())?;
        Ok([
            ("albedo", Picture::download(self.albedo.view())?.map(srgb_from_linear)),
            ("roughness", finish.map(|finish| Vec3::splat(finish.y))),
            ("metalness", finish.map(|finish| Vec3::splat(finish.z))),
            ("normal", Picture::download(self.normal.view())?.map(|normal| 0.5 + 0.5 * normal.normalize_or(Vec3::Z))),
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
    eyes: Tensor<Vec3>,
    lights: Tensor<Vec3>,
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
        Ok(Self { eyes: above(0.7)?, lights: above(0.55)? })
    }
}

/// The flat surface that carries the material.
struct Plane {
    position: Tensor<Vec3>,
    normal: Tensor<Vec3>,
    tangent: Tensor<Vec3>,
    /// No shot grazes the plane, so one eye far overhead prepares the normals for all of them.
    overhead: Tensor<Vec3>,
}

impl Plane {
    fn new(device: &Device, like: &Picture) -> Result<Self> {
        let constant = |vector| device.full(vector, [1, 1, 1]);
        let position = over_plane(like, |point| point.extend(0.0)).upload(device)?;
        Ok(Self {
            position,
            normal: constant(Vec3::Z)?,
            tangent: constant(Vec3::X)?,
            overhead: constant(100.0 * Vec3::Z)?,
        })
    }

    fn bump<'a>(&'a self, material: &'a Material) -> PrepareShadingNormal<'a> {
        let position = self.position.view();
        let eye = self.overhead.view();
        let normal = self.normal.view();
        let tangent = self.tangent.view();
        PrepareShadingNormal::new(PrepareShadingNormalInputs { position, eye, normal, tangent, face_normal: normal })
            .mapped_normal(material.normal.view())
    }

    fn shade<'a>(
        &'a self,
        material: &'a Material,
        normal: View<'a, Vec3>,
        eye: View<'a, Vec3>,
        light: View<'a, Vec3>,
    ) -> PbrBsdf<'a> {
        let albedo = material.albedo.view();
        let position = self.position.view();
        PbrBsdf::new(PbrBsdfInputs { albedo, material: material.finish.view(), position, normal, eye, light })
    }

    fn render(&self, material: &Material, shots: &Shots) -> Result<Tensor<Vec3>> {
        let normal = self.bump(material).forward()?;
        Ok(self.shade(material, normal.view(), shots.eyes.view(), shots.lights.view()).forward()?)
    }
}

/// Fits a material to `pictures`, starting from grey. Nothing leaves the device but the loss, now and then.
fn fit(plane: &Plane, shots: &Shots, pictures: &Tensor<Vec3>, steps: usize) -> Result<Material> {
    let (device, shape) = (pictures.device(), plane.position.shape());
    let mut material = Material::uniform(device, &shape, [Vec3::splat(0.5), Vec3::new(0.0, 0.5, 0.5), Vec3::Z])?;
    let mut grads = Material::uniform(device, &shape, [Vec3::ZERO; 3])?;
    let mut states = [AdamState::new(device, shape)?, AdamState::new(device, shape)?, AdamState::new(device, shape)?];
    let mut d_normal = device.zeros(shape)?;
    let mut d_image = device.zeros([BATCH, shape[1], shape[2]])?;
    // Undoes the loss's mean over texels, so that Adam's `eps` suits any size.
    let d_loss = device.full(shape.count() as f32, [1])?;

    let progress = progress_bar(steps);
    for step in 0..steps {
        let first = step * BATCH % TRAINING_SHOTS;
        let [eye, light, target] =
            [&shots.eyes, &shots.lights, pictures].map(|all| all.view().slice(0, first..first + BATCH));

        let bump = plane.bump(&material);
        let normal = bump.forward()?;
        let shade = plane.shade(&material, normal.view(), eye?, light?);
        let image = shade.forward()?;
        let loss = ImageLoss::new(ImageLossInputs { image: image.view(), target: target? })
            .metric(Metric::Mse)
            .tonemap(Tonemap::LogSrgb);
        if step % 50 == 0 {
            progress.set_message(format!("loss {:.2e}", loss.forward()?.item()?));
        }

        loss.backward(d_loss.view(), ImageLossGrads::default().image(Grad::set(&mut d_image)))?;
        let wanted =
            PbrBsdfGrads::default().albedo(Grad::set(&mut grads.albedo)).material(Grad::set(&mut grads.finish));
        shade.backward(d_image.view(), wanted.normal(Grad::set(&mut d_normal)))?;
        bump.backward(
            d_normal.view(),
            PrepareShadingNormalGrads::default().mapped_normal(Grad::set(&mut grads.normal)),
        )?;

        let lr = 0.03 * 0.05f32.powf(step as f32 / steps as f32);
        for ((map, grad), state) in material.maps().into_iter().zip(grads.maps()).zip(&mut states) {
            AdamStep::new(AdamStepInputs { grad: grad.view(), lr }).beta2(0.99).apply(map.view_mut(), state)?;
        }
        // A black texel would get no gradient from the loss, and the attenuation is known to be 0.
        material.albedo.view_mut().clamp(1e-4, 1.0)?;
        material.finish.view_mut().clamp(0.0, 1.0)?;
        material.finish.view_mut().scalars()?.index(3, 0)?.fill(0.0)?;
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

    let fitted = fit(&plane, &training, &plane.render(&truth, &training)?, args.steps)?;

    let display = |image: View<'_, Vec3>| {
        Picture::download(image).map(|image| image.map(|color| srgb_from_linear(EXPOSURE * color)))
    };
    let wanted = plane.render(&truth, &test)?;
    let got = plane.render(&fitted, &test)?;
    let first_shots = [display(wanted.view().slice(0, ..2)?)?, display(got.view().slice(0, ..2)?)?];
    Picture::side_by_side(&first_shots).save(&args.common.out.join("target_and_fit.png"))?;
    for ((name, true_map), (_, fitted_map)) in truth.pictures()?.into_iter().zip(fitted.pictures()?) {
        fitted_map.save(&args.common.out.join(format!("{name}.png")))?;
        Picture::side_by_side(&[true_map, fitted_map])
            .save(&args.common.out.join(format!("{name}_target_and_fit.png")))?;
    }
    println!("pictures: {}", args.common.out.display());
    println!("psnr: {:.2} dB", display(got.view())?.psnr(&display(wanted.view())?));
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
