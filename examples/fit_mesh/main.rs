//! Recovers a mesh, its texture and its lighting from pictures, starting from a grey sphere under a grey light.
//!
//! It writes `mesh.obj` with `mesh.mtl` and `albedo.png`, `light.hdr`, and three pictures from views that the fit has
//! not seen: `progress.png`, which ends with the target; `result.png`, with the target, the fit and its bare shape; and
//! `light.png`, with the true light and the fitted one.
//!
//! The result always has a sphere's topology, so holes are filled and separate parts are joined. A brighter texture
//! under a dimmer light looks almost the same, so the two are recovered only up to a tint.

#[path = "../common/mod.rs"]
mod common;

mod cameras;
mod fit;
mod judge;
mod mesh;
mod model;
mod obj;
mod photos;
mod procedural;
mod render;
mod sphere;
mod subject;
mod tensors;
mod truth;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use cameras::Cameras;
use clap::Parser;
use common::{CommonArgs, timed, tone_mapped, within};
use gradiance::Vec3;
use gradiance::autodiff::no_grad;
use gradiance_io::{Cube, Picture};
use mesh::Antialiasing;
use photos::Photos;
use render::{LIGHT_SIZE, Studio};
use truth::Truth;

const TRAINING_VIEWS: usize = 32 * fit::BATCH;
const TEST_VIEWS: usize = 16;
/// Where the cameras of the saved pictures stand.
const SHOWN_VIEWS: [Vec3; 2] = [Vec3::new(0.75, 0.25, 1.0), Vec3::new(-1.0, 0.1, -0.7)];
/// The saved pictures are rendered this many times larger, as antialiasing misses the outline of small triangles.
const SUPERSAMPLING: usize = 2;
/// The shares of the fit after which `progress.png` shows it.
const SNAPSHOTS: [f32; 5] = [0.0, 0.01, 0.03, 0.1, 0.4];
/// The light is scaled to this mean, as a camera's exposure would.
const MEAN_RADIANCE: f32 = 0.8;

/// Recovers a mesh, its texture and its lighting from pictures.
#[derive(Parser)]
struct Args {
    /// The true mesh, with +y up [default: procedural].
    #[arg(value_name = "MESH.obj")]
    mesh: Option<PathBuf>,
    /// The true light, as a latitude-longitude picture [default: procedural].
    #[arg(long, value_name = "FILE.hdr")]
    env: Option<PathBuf>,
    /// The side of the pictures: 64, 128, 256, 512 or 1024 [default: 512 on a GPU, 256 on the CPU].
    #[arg(long, value_name = "N", value_parser = picture_size)]
    size: Option<usize>,
    /// Optimisation steps. Many more give the coarse mesh time to fold [default: 1200 on a GPU, 900 on the CPU].
    #[arg(long, value_parser = within(0..=1_000_000))]
    steps: Option<usize>,
    /// How outlines are smoothed and get their gradient, in the true pictures too.
    #[arg(long, value_name = "RULE", default_value = "silhouettes")]
    antialias: Antialiasing,
    #[command(flatten)]
    common: CommonArgs,
}

fn picture_size(text: &str) -> Result<usize> {
    let size: usize = text.parse()?;
    ensure!(size.is_power_of_two() && (fit::FIRST_SIZE..=1024).contains(&size), "expected 64, 128, 256, 512 or 1024");
    Ok(size)
}

/// The true light at [`MEAN_RADIANCE`], and the factor that took it there.
fn exposed_light(path: Option<&Path>) -> Result<(Cube, f32)> {
    let mut light = match path {
        Some(path) => Cube::from_lat_long(&Picture::open_panorama(path)?, LIGHT_SIZE),
        None => Cube::from_fn(LIGHT_SIZE, 2, procedural::sky),
    };
    let exposure = MEAN_RADIANCE * (3 * light.texels.len()) as f32 / light.texels.iter().sum::<Vec3>().element_sum();
    ensure!(exposure.is_finite(), "the environment map is black, so it would light nothing");
    light.texels.iter_mut().for_each(|texel| *texel *= exposure);
    Ok((light, exposure))
}

fn run(args: Args) -> Result<()> {
    let studio = &Studio::new(&args.common.start()?, args.antialias)?;
    let mut rng = args.common.rng();
    let (device, folder) = (&studio.device, &args.common.out);
    let (size, steps) = if device.is_gpu() { (512, 1200) } else { (256, 900) };
    let size = args.size.unwrap_or(size);
    let steps = args.steps.unwrap_or(steps);
    let subject = args.mesh.map_or_else(procedural::piglet, |path| obj::load(&path, 2 * size))?;
    let (light, exposure) = exposed_light(args.env.as_deref())?;
    println!("subject: {} triangles, in {TRAINING_VIEWS} pictures of {size} x {size}", subject.indices.len());

    let truth = Truth::new(studio, &subject, &light)?;
    let photos = Photos::take(studio, &truth, Cameras::spread(device, TRAINING_VIEWS, &mut rng)?, size)?;
    let shown = Cameras::along(device, &SHOWN_VIEWS)?;
    let shown = &shown.shots(0..shown.count, SUPERSAMPLING * size);
    let mut snapshots = Vec::new();
    let picture = |images: &_| judge::picture(&tensors::reduced(images, size)?);
    let snapshot = |model: &model::Model| picture(&no_grad(|| model.render(studio, shown))?);
    let model = timed(device, steps, |progress| {
        fit::fit(studio, &photos, size, steps, progress, |step, model| {
            if SNAPSHOTS.iter().any(|share| step == (share * steps as f32) as usize) {
                snapshots.push(snapshot(model)?);
            }
            Ok(())
        })
    })?;

    obj::save(&model, subject.ball, folder)?;
    let [true_light, fitted_light] =
        [light, Cube::download(model.light.read()?.view())?].map(|cube| cube.to_lat_long(4 * LIGHT_SIZE));
    fitted_light.map(|radiance| radiance / exposure).save(&folder.join("light.hdr"))?;
    Picture::side_by_side(&[true_light, fitted_light]).map(tone_mapped).save(&folder.join("light.png"))?;
    let target = picture(&truth.render(studio, shown)?)?;
    let fitted = snapshot(&model)?;
    snapshots.extend([fitted.clone(), target.clone()]);
    Picture::side_by_side(&snapshots).save(&folder.join("progress.png"))?;
    Picture::side_by_side(&[target, fitted, picture(&no_grad(|| model.render_shape(studio, shown))?)?])
        .save(&folder.join("result.png"))?;

    let scores = judge::score(studio, &truth, &model, &Cameras::spread(device, TEST_VIEWS, &mut rng)?, size)?;
    println!("wrote mesh.obj, light.hdr and pictures to {}", folder.display());
    let triangles = model.sphere.indices.len();
    let roughness = model.roughness.item()?;
    println!("fit: {triangles} triangles, {} folded edges, roughness {roughness:.2}", judge::folded_edges(&model)?);
    println!("on {TEST_VIEWS} unseen views; {:.2} dB without the background", scores.foreground_psnr);
    println!("iou: {:.4}", scores.iou);
    println!("psnr: {:.2} dB", scores.psnr);
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
