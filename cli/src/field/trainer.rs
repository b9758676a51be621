//! The state of a run, and its step.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, ensure};
use gradiance::autodiff::{Adam, Var, no_grad};
use gradiance::camera::Camera;
use gradiance::fields::{DistortionLoss, OccupancyGrid};
use gradiance::{Device, Tensor, Vec3};

use super::batch::Batch;
use super::design::Design;
use super::model::{RadianceField, checkpoint_of};
use super::network::Network;
use super::recipe::{FieldOptions, Recipe};
use super::sight::Frustum;
use super::surface::save_surface;
use super::trace::{Samples, Tracer, runs};
use crate::fit::{Capture, Checkpoint, Trainer, rng_for};

const MESH_FILE: &str = "mesh.ply";
/// A step draws at least this many rays, and at most one for every so many of its samples.
const MIN_RAYS: usize = 16;
const MIN_SAMPLES_PER_RAY: usize = 4;
/// What a ray is taken to need in the first step.
const FIRST_SAMPLES_PER_RAY: usize = 128;

/// Fits a radiance field to a capture.
///
/// Every random choice depends only on the seed and the step. So on a deterministic device, a run that is resumed gives
/// the bits of one that never stopped.
pub struct FieldTrainer<'a> {
    capture: &'a Capture,
    design: Design,
    recipe: Recipe,
    network: Network,
    adam: Adam,
    grid: OccupancyGrid,
    /// Those that the next step draws.
    rays: usize,
    has_saved_empty_mesh: Cell<bool>,
}

fn optimiser(recipe: &Recipe, network: &Network) -> gradiance::Result<Adam> {
    let [(_, table), (_, density), (_, color)] = network.parameters();
    Adam::new([recipe.group().with(table).skip_zero(true), recipe.group().with(density).with(color)])
}

impl<'a> FieldTrainer<'a> {
    /// Places the field where the cameras look, and makes it as fine as their pictures. The schedules are fitted to `steps`.
    ///
    /// # Errors
    /// If there is nothing to train on, or memory runs out.
    pub fn new(device: &Device, capture: &'a Capture, options: FieldOptions, steps: u64, seed: u64) -> Result<Self> {
        let views = &capture.training;
        ensure!(!views.is_empty(), "there are no views to train on");
        let shows_anything = |mask: &Vec<u8>| mask.iter().any(|&shown| shown != 0);
        ensure!(views.iter().any(|view| view.mask.as_ref().is_none_or(shows_anything)), "the pictures are all masked");
        let design = Design::of(capture);
        let recipe = Recipe::new(options, device.is_gpu(), steps, seed, design.stride);
        let network = Network::new(device, design, seed)?;
        let frusta: Vec<_> = views.iter().map(|view| Frustum::new(&view.camera, &design)).collect();
        let is_seen = |cell| frusta.iter().any(|frustum| frustum.may_see(cell));
        Ok(Self {
            capture,
            design,
            recipe,
            adam: optimiser(&recipe, &network)?,
            network,
            grid: OccupancyGrid::new(device, design.scales, design.side, is_seen)?,
            rays: MIN_RAYS.max(recipe.samples / FIRST_SAMPLES_PER_RAY),
            has_saved_empty_mesh: Cell::new(false),
        })
    }

    fn tracer(&self) -> Tracer<'_> {
        let Self { design, network, grid, .. } = self;
        Tracer { design, network, occupancy: grid.occupancy.view(), stride: design.stride }
    }

    /// As many as would have given the samples that are wanted, or nearly so.
    fn next_rays(&self, counts: &[i32]) -> usize {
        let samples: usize = counts.iter().map(|&count| count as usize).sum();
        let fitting = (self.rays * self.recipe.samples / samples.max(1)).min(2 * self.rays);
        ((self.rays + fitting) / 2).min(self.recipe.samples / MIN_SAMPLES_PER_RAY).max(MIN_RAYS)
    }
}

/// The mean over the rays. Distances count by their logarithm, so that a far background is held no tighter than the subject.
fn distortion(samples: &Samples, weights: Var<f32>) -> gradiance::Result<Var<f32>> {
    let Samples { lower, upper, ray_index, rays, .. } = samples;
    Ok(DistortionLoss::of(weights, lower.log(), upper.log(), ray_index, *rays).run()?.mean())
}

impl Trainer for FieldTrainer<'_> {
    const PARTS: &'static str = "rays";
    const FILE: &'static str = "field.safetensors";
    const EXTRA_FILES: &'static [&'static str] = &[MESH_FILE];

    fn steps(&self) -> [u64; 2] {
        [self.adam.steps(), self.recipe.steps]
    }

    fn step(&mut self) -> Result<Tensor<f32>> {
        let step = self.adam.steps();
        if let Some(round) = self.recipe.round_before(step) {
            self.grid.update(round, |points| no_grad(|| self.network.density(points)))?;
        }
        let tracer = Tracer { stride: self.recipe.stride_at(step), ..self.tracer() };
        let rng = rng_for(self.recipe.seed, step);
        let batch = Batch::draw(tracer.device(), &self.capture.training, &self.design, self.rays, rng)?;
        // Half as many again as the mean see most rays through.
        let counts = tracer.lit_counts(batch.rays(), (3 * self.recipe.samples).div_ceil(2 * self.rays))?;
        // Rays that are far longer than the last step's must not take all memory.
        let kept = runs(&counts, 2 * self.recipe.samples).swap_remove(0);
        let rays = batch.rays().part(kept.clone())?;
        let samples = tracer.march(rays, &counts[kept.clone()])?;
        let backgrounds = batch.backgrounds.view().slice(0, kept.clone())?.to_tensor()?;
        let (colors, weights) = tracer.shade(rays, &samples, backgrounds.into())?;
        let error = colors.l2_loss(Var::from(batch.targets).slice(0, kept));
        let objective = error.loss(1.0)? + distortion(&samples, weights)?.loss(self.recipe.distortion_weight(step))?;
        self.adam.step(&objective.backward()?)?;
        self.rays = self.next_rays(&counts);
        Ok(error.into_tensor()?)
    }

    fn size(&self) -> usize {
        self.rays
    }

    fn take_warnings(&mut self) -> Vec<String> {
        let warning = || format!("{MESH_FILE} is empty: the field has no surface yet where the cameras look");
        self.has_saved_empty_mesh.take().then(warning).into_iter().collect()
    }

    fn render(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>> {
        Ok(self.tracer().picture(camera, background)?)
    }

    fn render_training_view(&self, view: usize, background: Vec3) -> Result<Tensor<Vec3>> {
        let views = &self.capture.training;
        ensure!(view < views.len(), "there is no view {view} among {}", views.len());
        self.render(&views[view].camera, background)
    }

    fn save(&self, path: &Path) -> Result<()> {
        checkpoint_of(self.tracer())?.save(path)?;
        let triangles = save_surface(self.tracer(), &self.capture.training, &path.with_file_name(MESH_FILE))?;
        self.has_saved_empty_mesh.set(triangles == 0);
        Ok(())
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = checkpoint_of(self.tracer())?;
        for (name, parameter) in self.network.parameters() {
            let moments = self.adam.moments(parameter)?;
            checkpoint.put_tensor(&format!("mean.{name}"), &moments.mean)?;
            checkpoint.put_tensor(&format!("square.{name}"), &moments.square)?;
        }
        checkpoint.put_tensor("peaks", &self.grid.peaks)?;
        checkpoint.put_value("step", &self.adam.steps())?;
        checkpoint.put_value("rays", &self.rays)?;
        Ok(checkpoint)
    }

    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let device = &self.tracer().device().clone();
        let RadianceField { design, network, occupancy } = RadianceField::from_checkpoint(checkpoint, device)?;
        ensure!(design == self.design, "that run had other cameras");
        let step = checkpoint.value("step")?;
        let mut adam = optimiser(&self.recipe, &network)?;
        adam.set_steps(step);
        for (name, parameter) in network.parameters() {
            let moments = adam.moments_mut(parameter)?;
            moments.mean = checkpoint.tensor::<f32>(&format!("mean.{name}"), device, &parameter.shape()?)?;
            moments.square = checkpoint.tensor::<f32>(&format!("square.{name}"), device, &parameter.shape()?)?;
            moments.steps = step;
        }
        self.rays = checkpoint.value::<usize>("rays")?.min(self.recipe.samples).max(MIN_RAYS);
        self.grid.peaks = checkpoint.tensor::<f32>("peaks", device, &self.grid.peaks.shape())?;
        self.grid.occupancy = occupancy;
        self.network = network;
        self.adam = adam;
        Ok(())
    }
}
