//! Fits a hash grid and a small network to one picture.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use common::{CommonArgs, timed, within};
use gradiance::arithmetic::{Loss, Penalty, Random, RandomInputs};
use gradiance::autodiff::{Adam, Group, Parameter, Var};
use gradiance::fields::{Field, GridLayout, NetworkLayout};
use gradiance::sampling::{Filter, Texture};
use gradiance::{Device, Vec2, Vec3};
use gradiance_io::Picture;

/// Fits a neural field to a picture.
#[derive(Parser)]
struct Args {
    /// The picture [default: a built-in pattern].
    picture: Option<PathBuf>,
    /// Optimisation steps.
    #[arg(long, default_value_t = 1000, value_parser = within(1..=1_000_000))]
    steps: usize,
    /// Pixels drawn in each step [default: 262144 on a GPU, 16384 on the CPU].
    #[arg(long, value_name = "N", value_parser = within(1..=1 << 24))]
    batch: Option<usize>,
    #[command(flatten)]
    common: CommonArgs,
}

/// Rings that narrow towards the rim.
fn pattern() -> Picture {
    Picture::from_fn(384, 384, |x, y| {
        let place = Vec2::new(x as f32, y as f32) / 192.0 - 1.0;
        (Vec3::new(40.0, 55.0, 70.0) * place.length_squared() + 4.0 * place.x).map(|phase| 0.5 + 0.4 * phase.sin())
    })
}

struct Model {
    grid: GridLayout,
    network: NetworkLayout,
    table: Parameter<f32>,
    weights: Parameter<f32>,
}

impl Model {
    fn new(device: &Device, seeds: [u64; 2]) -> Result<Self> {
        let grid = GridLayout::default().dimensions(2).log2_table_size(15).growth(1.5);
        let network = NetworkLayout::default().inputs(grid.outputs()).outputs(3);
        let (table, weights) = (grid.initial_table(device, seeds[0])?, network.initial_weights(device, seeds[1])?);
        Ok(Self { grid, network, table: Parameter::new(table), weights: Parameter::new(weights) })
    }

    /// `[1, H, W]` of each.
    fn colors(&self, points: &Var<Vec2>) -> gradiance::Result<Var<Vec3>> {
        let shape = points.shape()?;
        let field = Field::of(points.reshape([shape.count()]).scalars(), &self.table, &self.weights);
        Ok(field.grid(self.grid).network(self.network).run()?.elements().reshape(shape))
    }
}

fn run(args: Args) -> Result<()> {
    let picture = args.picture.as_deref().map_or_else(|| Ok(pattern()), Picture::open)?;
    let device = &args.common.start()?;
    let batch = args.batch.unwrap_or(if device.is_gpu() { 1 << 18 } else { 1 << 14 });
    let (width, height) = (picture.width, picture.height);
    let centre = |pixel| {
        (Vec2::new((pixel % width) as f32, (pixel / width) as f32) + 0.5) / Vec2::new(width as f32, height as f32)
    };
    let centres = Var::from(device.upload(&Vec::from_iter((0..width * height).map(centre)), [1, height, width])?);
    let colors = Var::from(device.upload(&picture.pixels, [1, height, width])?);

    let mut rng = args.common.rng();
    let model = Model::new(device, [rng.u64(..), rng.u64(..)])?;
    let group = Group::new(1e-2).beta2(0.99).eps(1e-15).decay(0.1, args.steps);
    let mut adam = Adam::new([group.clone().with(&model.table).skip_zero(true), group.with(&model.weights)])?;
    let mut step = || -> Result<()> {
        let places = Random::new(RandomInputs { device, shape: &[1, 1, batch, 2], seed: rng.u64(..) }).forward()?;
        let places = Var::from(places.into_elements::<Vec2>()?);
        let points = Texture::of(&centres, &places).filter(Filter::Nearest).run()?;
        let target = Texture::of(&colors, &places).filter(Filter::Nearest).run()?;
        Ok(adam.step(&Loss::of(model.colors(&points)?, target).penalty(Penalty::L2).loss(1.0)?.backward()?)?)
    };
    // A GPU's driver compiles the kernels during the first step.
    let start = Instant::now();
    step()?;
    device.synchronize()?;
    println!("first step: {:.3} s", start.elapsed().as_secs_f64());
    timed(device, args.steps - 1, |progress| progress.wrap_iter(1..args.steps).try_for_each(|_| step()))?;

    let fitted = Picture::of(&model.colors(&centres)?)?;
    Picture::side_by_side(&[picture.clone(), fitted.clone()]).save(&args.common.out.join("target_and_fit.png"))?;
    println!("pictures: {}", args.common.out.display());
    println!("psnr: {:.2} dB", fitted.psnr(&picture));
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
