//! Fitting a field to random rays of the pictures, on ever finer grids.

use anyhow::Result;
use fastrand::Rng;
use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::shading::{ImageLoss, ImageLossGrads, ImageLossInputs, Metric};
use gradiance::volume::*;
use gradiance::{Device, Float, Grad, Tensor, Vec2, Vec3, View};
use rayon::prelude::*;

use crate::common::progress_bar;
use crate::field::Field;
use crate::shot::Shot;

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
fn draw_rays(
    device: &Device,
    shots: &[Shot],
    backgrounds: &[Vec3],
    batch: usize,
    rng: &mut Rng,
) -> Result<Tensor<Vec3>> {
    let mut rays = vec![Vec3::ZERO; backgrounds.len() * 3 * batch];
    let rngs: Vec<Rng> = backgrounds.iter().map(|_| rng.fork()).collect();
    rays.par_chunks_mut(3 * batch).zip(backgrounds).zip(rngs).for_each(|((rays, &background), mut rng)| {
        for ray in 0..batch {
            let shot = &shots[rng.usize(..shots.len())];
            let column = rng.u32(..shot.image.width());
            let row = rng.u32(..shot.image.height());
            rays[ray] = shot.camera.position();
            rays[batch + ray] = shot.camera.direction(Vec2::new(column as f32, row as f32) + 0.5);
            rays[2 * batch + ray] = shot.over(background, column, row);
        }
    });
    Ok(device.upload(&rays, [backgrounds.len(), 3, batch])?)
}

/// One grid's gradient and optimiser state.
struct Learner<T: Float> {
    grad: Tensor<T>,
    state: AdamState<T>,
}

impl<T: Float> Learner<T> {
    fn new(grid: &Tensor<T>) -> Result<Self> {
        Ok(Self { grad: grid.zeros_like()?, state: AdamState::new(grid.device(), grid.shape())? })
    }

    /// Smooths and moves the nodes that the step's rays touched.
    fn update(&mut self, grid: &mut Tensor<T>, Tuning { lr, smoothing }: Tuning, decay: f32) -> Result<()> {
        let shape = [&grid.shape()[..], &[T::WIDTH]].concat();
        let inputs = TotalVariationAddGradInputs {
            grid: grid.view().scalars()?.reshape(&shape)?,
            axis_weights: Vec3::splat(smoothing),
        };
        TotalVariationAddGrad::new(inputs).skip_zero(true).apply(self.grad.view_mut().scalars()?.reshape(&shape)?)?;
        let adam = AdamStep::new(AdamStepInputs { grad: self.grad.view(), lr: lr * decay }).beta2(0.99).skip_zero(true);
        Ok(adam.apply(grid.view_mut(), &mut self.state)?)
    }
}

/// What one stage needs besides the field.
struct Trainer {
    density: Learner<f32>,
    color: Learner<Vec3>,
    d_rgb: Tensor<Vec3>,
    /// Undoes the loss's mean over rays, so that Adam's `eps` and the smoothing suit any batch.
    d_loss: Tensor<f32>,
}

impl Trainer {
    fn new(field: &Field, batch: usize) -> Result<Self> {
        let device = field.density.device();
        let density = Learner::new(&field.density)?;
        let color = Learner::new(&field.color)?;
        Ok(Self { density, color, d_rgb: device.zeros([batch])?, d_loss: device.full(batch as f32, [1])? })
    }

    /// Takes a step on `rays`, `progress` of the way through training, and gives its loss without waiting for it.
    fn step(
        &mut self,
        field: &mut Field,
        rays: View<'_, Vec3>,
        background: Vec3,
        progress: f32,
    ) -> Result<Tensor<f32>> {
        let renderer = field.renderer(rays.index(0, 0)?, rays.index(0, 1)?).background(background);
        let rgb = renderer.forward()?.color;
        let loss = ImageLoss::new(ImageLossInputs { image: rgb.view(), target: rays.index(0, 2)? }).metric(Metric::Mse);
        loss.backward(self.d_loss.view(), ImageLossGrads::default().image(Grad::set(&mut self.d_rgb)))?;
        let wanted = RenderRaysGrads::default()
            .density(Grad::set(&mut self.density.grad))
            .color(Grad::set(&mut self.color.grad));
        renderer.backward(RenderRaysUpstream::default().color(self.d_rgb.view()), wanted)?;

        let decay = FINAL_RATE.powf(progress);
        self.density.update(&mut field.density, DENSITY, decay)?;
        self.color.update(&mut field.color, COLOR, decay)?;
        Ok(loss.forward()?)
    }
}

pub fn train(device: &Device, shots: &[Shot], plan: &Plan, rng: &mut Rng) -> Result<Field> {
    // In front of changing backgrounds, a haze cannot pass for empty space. Opaque pictures are taken to be on white.
    let transparent = shots.par_iter().any(Shot::has_transparency);
    let nodes = |share: f32| (share * plan.grid as f32) as usize;
    let mut field = Field::new(device, plan.bounds, nodes(STAGES[0].0))?;
    let bar = progress_bar(plan.steps);
    let mut step = 0;
    for (side, end) in STAGES {
        field.refine(nodes(side))?;
        let mut trainer = Trainer::new(&field, plan.batch)?;
        let end = (end * plan.steps as f32) as usize;
        while step < end {
            let background = |_| if transparent { Vec3::new(rng.f32(), rng.f32(), rng.f32()) } else { Vec3::ONE };
            let backgrounds: Vec<Vec3> =
                (step..end.min(step + RAYS_PER_ROUND.div_ceil(plan.batch))).map(background).collect();
            let rays = draw_rays(device, shots, &backgrounds, plan.batch, rng)?;
            for (turn, &background) in backgrounds.iter().enumerate() {
                let loss = trainer.step(
                    &mut field,
                    rays.view().index(0, turn)?,
                    background,
                    step as f32 / plan.steps as f32,
                )?;
                if turn == 0 {
                    bar.set_message(format!("grid {:?}, loss {:.2e}", field.density.shape(), loss.item()?));
                }
                step += 1;
            }
            field.update_occupancy()?;
            bar.set_position(step as u64);
        }
    }
    Ok(field)
}
