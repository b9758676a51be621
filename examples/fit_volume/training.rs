//! Fitting a field to random rays of the pictures, on ever finer grids.

use anyhow::Result;
use fastrand::Rng;
use gradiance::autodiff::{Adam, Gradients, Group, Parameter, Var};
use gradiance::camera::Pinhole;
use gradiance::shading::{ImageLoss, Metric};
use gradiance::volume::{Aabb, TotalVariationAddGrad, TotalVariationAddGradInputs};
use gradiance::{Device, Float, Tensor, Vec2, Vec3};
use gradiance_io::Photograph;
use indicatif::ProgressBar;
use rayon::prelude::*;

use crate::field::Field;

/// Each stage's share of the finest grid's side, and the share of the steps after which it ends.
const STAGES: [(f32, f32); 4] = [(0.25, 0.15), (0.5, 0.35), (0.75, 0.6), (1.0, 1.0)];
/// Rays that are drawn and uploaded together, between updates of the occupancy.
const RAYS_PER_ROUND: usize = 1 << 19;
/// The share of the learning rates that is left at the end.
const FINAL_RATE: f32 = 0.2;
const DENSITY: Tuning = Tuning { lr: 1.0, smoothing: 1e-5 };
const COLOR: Tuning = Tuning { lr: 0.15, smoothing: 1e-4 };

struct Tuning {
    lr: f32,
    /// The weight of the total variation.
    smoothing: f32,
}

pub struct Plan {
    pub bounds: Aabb,
    pub grid: usize,
    pub steps: usize,
    pub batch: usize,
}

/// For each of some steps, the origins, directions and colours of random pixels, as `[steps, 3, batch]`.
/// They are drawn into `rays`, which is too large to allocate and clear for each round.
fn draw_rays(
    device: &Device,
    shots: &[Photograph],
    backgrounds: &[Vec3],
    batch: usize,
    rng: &mut Rng,
    rays: &mut Vec<Vec3>,
) -> Result<Tensor<Vec3>> {
    rays.resize(backgrounds.len() * 3 * batch, Vec3::ZERO);
    let rngs: Vec<Rng> = backgrounds.iter().map(|_| rng.fork()).collect();
    rays.par_chunks_mut(3 * batch).zip(backgrounds).zip(rngs).for_each(|((rays, &background), mut rng)| {
        for ray in 0..batch {
            let shot = &shots[rng.usize(..shots.len())];
            let Pinhole { width, height, .. } = shot.camera.pinhole();
            let column = rng.u32(..width as u32) as usize;
            let row = rng.u32(..height as u32) as usize;
            rays[ray] = shot.camera.position();
            rays[batch + ray] = shot.camera.direction(Vec2::new(column as f32, row as f32) + 0.5);
            rays[2 * batch + ray] = shot.pixel_over(background, column, row);
        }
    });
    Ok(device.upload(rays, [backgrounds.len(), 3, batch])?)
}

/// Adds the gradient of the total variation, at the nodes that the step's rays touched.
fn smooth<T: Float>(grid: &Parameter<T>, gradients: &mut Gradients, weight: f32) -> Result<()> {
    let shape = [&grid.shape()?[..], &[T::WIDTH]].concat();
    let values = grid.read()?;
    let inputs = TotalVariationAddGradInputs {
        grid: values.view().scalars()?.reshape(&shape)?,
        axis_weights: Vec3::splat(weight),
    };
    Ok(TotalVariationAddGrad::new(inputs)
        .skip_zero(true)
        .apply(gradients.get_mut(grid)?.scalars()?.reshape(&shape)?)?)
}

/// The optimiser of the stage that begins at `step`. It moves only the nodes that the rays touch.
fn optimizer(field: &Field, step: usize, steps: usize) -> Result<Adam> {
    let group = |lr| Group::new(lr).beta2(0.99).skip_zero(true).decay(FINAL_RATE, steps);
    let mut adam = Adam::new([group(DENSITY.lr).with(&field.density), group(COLOR.lr).with(&field.color)])?;
    adam.set_steps(step as u64);
    Ok(adam)
}

pub fn train(device: &Device, shots: &[Photograph], plan: &Plan, rng: &mut Rng, bar: &ProgressBar) -> Result<Field> {
    // In front of changing backgrounds, a haze cannot pass for empty space. Opaque pictures are taken to be on white.
    let transparent = shots.iter().any(|shot| shot.alpha.is_some());
    let nodes = |share: f32| (share * plan.grid as f32) as usize;
    let mut field = Field::new(device, plan.bounds, nodes(STAGES[0].0))?;
    let mut step = 0;
    let mut drawn = Vec::new();
    for (side, end) in STAGES {
        field.refine(nodes(side))?;
        let mut adam = optimizer(&field, step, plan.steps)?;
        let end = (end * plan.steps as f32) as usize;
        while step < end {
            let background = |_| if transparent { Vec3::new(rng.f32(), rng.f32(), rng.f32()) } else { Vec3::ONE };
            let backgrounds: Vec<Vec3> =
                (step..end.min(step + RAYS_PER_ROUND.div_ceil(plan.batch))).map(background).collect();
            let round = Var::from(draw_rays(device, shots, &backgrounds, plan.batch, rng, &mut drawn)?);
            for (turn, &background) in backgrounds.iter().enumerate() {
                let rays = round.index(0, turn);
                let [origins, directions, colors] = [0, 1, 2].map(|part| rays.index(0, part));
                let error = ImageLoss::of(field.render(origins, directions, background)?, colors).metric(Metric::Mse);
                if turn == 0 {
                    let loss = error.clone().run()?.item()?;
                    bar.set_message(format!("grid {:?}, loss {loss:.2e}", field.density.shape()?));
                }
                // The weight undoes the mean over rays, so that Adam's `eps` and the smoothing suit any batch.
                let mut gradients = error.loss(plan.batch as f32)?.backward()?;
                smooth(&field.density, &mut gradients, DENSITY.smoothing)?;
                smooth(&field.color, &mut gradients, COLOR.smoothing)?;
                adam.step(&gradients)?;
                step += 1;
            }
            field.update_occupancy()?;
            bar.set_position(step as u64);
        }
    }
    Ok(field)
}
