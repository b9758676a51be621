//! Trains a voxel radiance field from posed pictures, coarse to fine, and renders views that it has not seen.

#[path = "../common/mod.rs"]
mod common;
mod field;
mod folder;
mod shot;
#[path = "../common/toys.rs"]
mod toys;
mod training;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use common::{CommonArgs, timed, within};
use gradiance::Vec3;
use gradiance::volume::Aabb;
use gradiance_io::Picture;

/// Of the default scene.
const TRAINING_VIEWS: usize = 100;
const UNSEEN_VIEWS: usize = 8;
/// Unseen views that are written out.
const SAVED_VIEWS: usize = 4;

/// Trains a voxel radiance field from posed pictures.
#[derive(Parser)]
struct Args {
    /// A NeRF-synthetic folder, with transforms_train.json or transforms.json, or a COLMAP capture [default: procedural].
    #[arg(long, value_name = "DIR")]
    scene: Option<PathBuf>,
    /// The box around the object: a cube's half-width, or its lowest and highest corners. Without it a scene's
    /// aabb_scale counts [default: 1.5 with --scene, else 1].
    #[arg(long = "box", value_name = "R | X0,Y0,Z0,X1,Y1,Z1", value_parser = parse_box, allow_hyphen_values = true)]
    bounds: Option<Aabb>,
    /// Nodes along the box's longest side, in the finest grid.
    #[arg(long, value_name = "N", default_value_t = 96, value_parser = within(2..=1024))]
    grid: usize,
    /// Pixels along the longer side of the pictures [default: 200, or with --scene as they are].
    #[arg(long, value_name = "N", value_parser = within(1..=4096))]
    size: Option<usize>,
    /// Optimisation steps.
    #[arg(long, default_value_t = 1000, value_parser = within(0..=1_000_000))]
    steps: usize,
    /// Rays in each step.
    #[arg(long, value_name = "N", default_value_t = 8192, value_parser = within(1..=1 << 22))]
    batch: usize,
    #[command(flatten)]
    common: CommonArgs,
}

fn parse_box(text: &str) -> Result<Aabb> {
    let numbers = text.split(',').map(|number| number.trim().parse()).collect::<Result<Vec<f32>, _>>()?;
    let bounds = match numbers[..] {
        [half_width] => Aabb::cube(half_width),
        [x0, y0, z0, x1, y1, z1] => Aabb { min: Vec3::new(x0, y0, z0), max: Vec3::new(x1, y1, z1) },
        _ => anyhow::bail!("expected one number or six"),
    };
    let extent = bounds.max - bounds.min;
    ensure!(extent.is_finite() && extent.min_element() > 0.0, "the box must have a finite, positive size on each axis");
    Ok(bounds)
}

fn run(args: Args) -> Result<()> {
    let mut rng = args.common.rng();
    let shots = match &args.scene {
        Some(folder) => folder::load(folder, args.size)?,
        None => {
            let mut training = toys::photographs(TRAINING_VIEWS + UNSEEN_VIEWS, args.size.unwrap_or(200), &mut rng)?;
            shot::Shots { unseen: training.split_off(TRAINING_VIEWS), training, bounds: Aabb::cube(1.0) }
        }
    };
    let device = args.common.start()?;
    println!("views: {} to train on, {} unseen", shots.training.len(), shots.unseen.len());

    let start = Instant::now();
    let bounds = args.bounds.unwrap_or(shots.bounds);
    let plan = training::Plan { bounds, grid: args.grid, steps: args.steps, batch: args.batch };
    let field = timed(&device, plan.steps, |bar| training::train(&device, &shots.training, &plan, &mut rng, bar))?;
    println!("training: {:.2} s", start.elapsed().as_secs_f64());

    let mut total_psnr = 0.0;
    for (number, shot) in shots.unseen.iter().enumerate() {
        let pair = [shot.over(Vec3::ONE), field.picture(&shot.camera)?];
        total_psnr += pair[1].psnr(&pair[0]);
        if number < SAVED_VIEWS {
            Picture::side_by_side(&pair).save(&args.common.out.join(format!("target_and_fit_{number}.png")))?;
        }
    }
    println!("pictures: {}", args.common.out.display());
    println!("psnr: {:.2} dB", total_psnr / shots.unseen.len() as f64);
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
