//! The state of a run, and its step.

use std::path::Path;

use anyhow::{Result, ensure};
use gradiance::autodiff::{Adam, Var, no_grad};
use gradiance::camera::Camera;
use gradiance::fields::{DistortionLoss, OccupancyGrid};
use gradiance::{Device, Tensor, Vec3};

use super::batch::{Batch, Pixels};
use super::design::Design;
use super::forecast::Forecast;
use super::model::{KIND, RadianceField, describe};
use super::network::Network;
use super::recipe::{FieldOptions, Recipe};
use super::sight::Frustum;
use super::surface::save_surface;
use super::trace::{Samples, Tracer, runs};
use crate::fit::{
    Capture, Checkpoint, Sealed, Trainer, begin_checkpoint, check_origin, keep_all, restore_all, rng_for,
};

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
    /// On a GPU alone.
    forecast: Option<Forecast>,
    /// A step, its number of rays, and those, drawn while the step before was queued.
    ahead: Option<(u64, usize, Pixels)>,
}

fn optimiser(recipe: &Recipe, network: &Network) -> gradiance::Result<Adam> {
    let [(_, table), (_, density), (_, color)] = network.parameters();
    Adam::new([recipe.group().with(table).skip_zero(true), recipe.group().with(density).with(color)])
}

fn seen_cells(device: &Device, capture: &Capture, design: &Design) -> gradiance::Result<OccupancyGrid> {
    let frusta: Vec<_> = capture.training.iter().map(|view| Frustum::new(&view.camera, design)).collect();
    OccupancyGrid::new(device, design.scales, design.side, |cell| frusta.iter().any(|frustum| frustum.may_see(cell)))
}

impl<'a> FieldTrainer<'a> {
    /// Places the field where the cameras look, and makes it as fine as their pictures. The schedules are fitted to `steps`.
    ///
    /// # Errors
    /// If there is nothing to train on, or memory runs out.
    pub fn new(device: &Device, capture: &'a Capture, options: FieldOptions, steps: u64, seed: u64) -> Result<Self> {
        capture.check()?;
        let is_in_range = options.samples.is_none_or(|samples| (1..=1 << 24).contains(&samples));
        ensure!(is_in_range, "`samples` is not from 1 to 2²⁴ in {options:?}");
        let design = Design::of(capture);
        let recipe = Recipe::new(options, device.is_gpu(), steps, seed, design.stride);
        let network = Network::new(device, design, seed)?;
        Ok(Self {
            capture,
            design,
            recipe,
            adam: optimiser(&recipe, &network)?,
            network,
            grid: seen_cells(device, capture, &design)?,
            rays: MIN_RAYS.max(recipe.samples / FIRST_SAMPLES_PER_RAY),
            forecast: None,
            ahead: None,
        })
    }

    fn tracer(&self) -> Tracer<'_> {
        let Self { design, network, grid, .. } = self;
        Tracer { design, network, occupancy: grid.occupancy.view(), stride: design.stride }
    }

    /// As many as would have given the samples that are wanted. Where each step counts, it goes half the way.
    fn next_rays(&self, samples: usize) -> usize {
        let fitting = (self.rays * self.recipe.samples / samples.max(1)).min(2 * self.rays);
        let rays = if self.tracer().device().is_gpu() { fitting } else { (self.rays + fitting) / 2 };
        rays.min(self.recipe.samples / MIN_SAMPLES_PER_RAY).max(MIN_RAYS)
    }

    /// Gives the error.
    fn train_on(&mut self, step: u64, pixels: &Pixels) -> Result<Tensor<f32>> {
        if let Some(round) = self.recipe.round_before(step) {
            self.grid.update(round, |points| no_grad(|| self.network.density(points)))?;
        }
        let tracer = Tracer { stride: self.recipe.stride_at(step), ..self.tracer() };
        let batch = Batch::upload(tracer.device(), pixels)?;
        // Half as many again as the mean see most rays through.
        let first_wave = (3 * self.recipe.samples).div_ceil(2 * self.rays);
        let mut counted = None;
        let samples = match self.forecast.as_ref().filter(|_| !self.recipe.counts_at(step)) {
            Some(forecast) => tracer.lit_samples(batch.rays(), forecast)?,
            None => {
                let (counts, waves) = tracer.lit_counts(batch.rays(), first_wave)?;
                counted = Some((counts.iter().map(|&count| count as usize).sum(), waves));
                // Rays that are far longer than the last step's must not take all memory.
                let kept = runs(&counts, 2 * self.recipe.samples).swap_remove(0);
                tracer.march(batch.rays().part(kept.clone())?, &counts[kept])?
            }
        };
        let kept = 0..samples.rays;
        let backgrounds = batch.backgrounds.view().slice(0, kept.clone())?.to_tensor()?;
        let (colors, weights) = tracer.shade(batch.rays().part(kept.clone())?, &samples, backgrounds.into())?;
        let error = colors.l2_loss(Var::from(batch.targets).slice(0, kept));
        let objective = error.loss(1.0)? + distortion(&samples, weights)?.loss(self.recipe.distortion_weight(step))?;
        self.adam.step(&objective.backward()?)?;
        if let Some((lit, waves)) = counted {
            let rays = self.next_rays(lit);
            let forecast = Forecast::new(first_wave, &waves, lit, rays as f64 / self.rays as f64);
            let is_of_use = self.tracer().device().is_gpu() && forecast.is_usable(self.recipe.samples);
            (self.rays, self.forecast) = (rays, is_of_use.then_some(forecast));
        }
        Ok(error.into_tensor()?)
    }
}

/// The mean over the rays. Distances count by their logarithm, so that a far background is held no tighter than the subject.
fn distortion(samples: &Samples, weights: Var<f32>) -> gradiance::Result<Var<f32>> {
    let Samples { lower, upper, ray_index, rays, .. } = samples;
    Ok(DistortionLoss::of(weights, lower.log(), upper.log(), ray_index, *rays).run()?.mean())
}

impl Sealed for FieldTrainer<'_> {}

impl Trainer for FieldTrainer<'_> {
    const KIND: &'static str = KIND;
    const PARTS: &'static str = "rays";
    const FILES: &'static [&'static str] = &["field.safetensors", MESH_FILE];

    fn capture(&self) -> &Capture {
        self.capture
    }

    fn steps(&self) -> u64 {
        self.recipe.steps
    }

    fn steps_taken(&self) -> u64 {
        self.adam.steps()
    }

    fn step(&mut self) -> Result<Tensor<f32>> {
        let Self { rays, capture, design, recipe, .. } = *self;
        let step = self.adam.steps();
        let draw =
            |step| Pixels::draw(&capture.training, &design, recipe.keyed_share(step), rays, rng_for(recipe.seed, step));
        let pixels = match self.ahead.take() {
            Some((drawn_for, count, pixels)) if (drawn_for, count) == (step, rays) => pixels,
            _ => draw(step),
        };
        let mut ahead = None;
        let error = rayon::in_place_scope(|scope| {
            if self.forecast.is_some() {
                scope.spawn(|_| ahead = Some((step + 1, rays, draw(step + 1))));
            }
            self.train_on(step, &pixels)
        });
        self.ahead = ahead;
        error
    }

    fn size(&self) -> usize {
        self.rays
    }

    fn render(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>> {
        Ok(self.tracer().picture(camera, background)?)
    }

    fn save(&mut self, folder: &Path) -> Result<Vec<String>> {
        let mut field = Checkpoint::new(KIND, self.steps_taken());
        describe(self.tracer(), &mut field)?;
        for (name, parameter) in self.network.parameters() {
            field.put_tensor(name, parameter.read()?.view())?;
        }
        field.save(&folder.join(Self::FILES[0]))?;
        let triangles = save_surface(self.tracer(), &self.capture.training, &folder.join(MESH_FILE))?;
        let warning = || format!("{MESH_FILE} is empty: the field has no surface yet where the cameras look");
        Ok(Vec::from_iter((triangles == 0).then(warning)))
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = begin_checkpoint(self);
        describe(self.tracer(), &mut checkpoint)?;
        keep_all(self.network.kept(), &self.adam, &mut checkpoint)?;
        checkpoint.put_tensor("peaks", self.grid.peaks.view())?;
        checkpoint.put_value("rays", &self.rays)?;
        checkpoint.put_value("forecast", &self.forecast)?;
        Ok(checkpoint)
    }

    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        check_origin(self, checkpoint)?;
        let device = &self.tracer().device().clone();
        let RadianceField { design, network, occupancy } = RadianceField::from_checkpoint(checkpoint, device)?;
        let mut adam = optimiser(&self.recipe, &network)?;
        restore_all(network.kept(), &mut adam, checkpoint)?;
        let mut grid = seen_cells(device, self.capture, &design)?;
        grid.peaks = checkpoint.tensor("peaks", device, &grid.peaks.shape())?;
        grid.occupancy = occupancy;
        let rays = checkpoint.value::<usize>("rays")?.min(self.recipe.samples).max(MIN_RAYS);
        let recipe = Recipe { stride: design.stride, ..self.recipe };
        let forecast: Option<Forecast> = checkpoint.value("forecast")?;
        let forecast = forecast.filter(|forecast| device.is_gpu() && forecast.is_usable(recipe.samples));
        *self = Self { capture: self.capture, design, recipe, network, adam, grid, rays, forecast, ahead: None };
        Ok(())
    }
}
