//! The state of a run, and its step.

use std::path::Path;

use anyhow::{Result, ensure};
use gradiance::camera::Camera;
use gradiance::splats::{Gaussians, Means2dGradient, Shot, Statistics, StepOptions, StepOutputs, Training};
use gradiance::{Device, Error, Tensor, Vec3};
use gradiance_io::Splats;

use super::draw::{Painter, intrinsics};
use super::poses::{Pose, keep_poses, restore_poses};
use super::recipe::{DEGREE, Growth, Recipe, SplatOptions};
use super::start;
use crate::fit::{
    Capture, Checkpoint, Placement, Sealed, Targets, Trainer, backdrop, begin_checkpoint, check_origin, rng_for,
};

/// Fits Gaussian splats to a capture.
///
/// Every random choice depends only on the seed and the step. So on a deterministic device, a run that is resumed gives
/// the bits of one that never stopped.
pub struct SplatTrainer<'a> {
    capture: &'a Capture,
    placement: Placement,
    backdrop: Option<Vec3>,
    recipe: Recipe,
    targets: Targets<'a>,
    training: Training,
    statistics: Statistics,
    poses: Vec<Pose>,
    /// The views of an epoch, and its number.
    order: (Vec<usize>, Option<u64>),
    /// Until memory runs out.
    may_grow: bool,
    /// The room for tile entries, or 0 for the default.
    entries: usize,
    warnings: Vec<String>,
}

fn painter<'a>(gaussians: &'a Gaussians, options: &StepOptions) -> Painter<'a> {
    Painter { gaussians, degree: options.degree, antialias: options.antialias, near: options.near }
}

impl<'a> SplatTrainer<'a> {
    /// Starts from the capture's sparse points, or from guessed ones. The schedules are fitted to `steps`.
    ///
    /// # Errors
    /// If there is nothing to train on, or memory runs out.
    pub fn new(device: &Device, capture: &'a Capture, options: SplatOptions, steps: u64, seed: u64) -> Result<Self> {
        capture.check()?;
        ensure!(options.cap != Some(0), "`cap` is 0, expected at least 1");
        let placement = Placement::of(capture);
        let recipe = Recipe { options, steps, seed, radius: placement.radius };
        let backdrop = backdrop(&capture.training);
        let points = start::points(capture, &placement, backdrop, recipe.cap(), seed);
        ensure!(!points.is_empty(), "there are no sparse points, and the pictures are all transparent or masked");
        let (means, colors): (Vec<_>, Vec<_>) =
            points.iter().map(|&(point, color)| (placement.place(point), color)).unzip();
        let means = device.upload(&means, [points.len()])?;
        let colors = device.upload(&colors, [points.len()])?;
        Ok(Self {
            capture,
            placement,
            backdrop,
            recipe,
            targets: Targets::new(device, &capture.training),
            training: Training::new(recipe.start().build(means.view(), colors.view())?)?,
            statistics: Statistics::new(device, points.len())?,
            poses: capture.training.iter().map(|view| Pose::new(placement.view_matrix(&view.camera))).collect(),
            order: (Vec::new(), None),
            may_grow: true,
            entries: 0,
            warnings: Vec::new(),
        })
    }

    /// The Gaussians so far, in the scene's own coordinates.
    pub fn splats(&self) -> Result<Splats> {
        let mut splats = Splats::download(&self.training.gaussians)?;
        splats.means.iter_mut().for_each(|mean| *mean = self.placement.restore(*mean));
        splats.scales.iter_mut().for_each(|scales| *scales += self.placement.unit.ln());
        Ok(splats)
    }

    fn painter(&self) -> Painter<'_> {
        Painter { degree: DEGREE, ..painter(&self.training.gaussians, &self.recipe.step_options(0)) }
    }

    /// Each epoch takes every view once.
    fn view_at(&mut self, step: u64) -> usize {
        let count = self.poses.len() as u64;
        let (order, epoch) = &mut self.order;
        if epoch.replace(step / count) != Some(step / count) {
            *order = Vec::from_iter(0..self.poses.len());
            rng_for(self.recipe.seed, step / count).shuffle(order);
        }
        order[(step % count) as usize]
    }

    /// If it fails, the Gaussians are as they were.
    fn update(&mut self, view: usize, options: &StepOptions) -> gradiance::Result<StepOutputs> {
        let device = self.training.gaussians.device().clone();
        let photograph = &self.capture.training[view];
        let pinhole = photograph.camera.pinhole();
        let pose = self.poses[view].view;
        // In front of changing backgrounds, a haze cannot pass for empty space.
        let mut rng = rng_for(!self.recipe.seed, self.training.steps);
        let color = if photograph.alpha.is_some() {
            Vec3::new(rng.f32(), rng.f32(), rng.f32())
        } else {
            self.backdrop.unwrap_or_default()
        };
        let background = device.full(color, [1, 1, 1])?;
        let render = || painter(&self.training.gaussians, options).draw(pose, pinhole, color);
        let photo = self.targets.get(view, background.view(), render)?;
        let viewmat = device.full(pose, [1])?;
        let intrinsics = device.full(intrinsics(pinhole), [1])?;
        let shot = Shot::new(photo.view().index(0, 0)?.scalars()?, viewmat.view(), intrinsics.view())
            .background(background.view().scalars()?.reshape([1, 3])?);
        self.training.step(shot, options)
    }

    fn grow(&mut self, growth: &Growth, step: u64) -> gradiance::Result<()> {
        let gaussians = self.training.gaussians.views();
        let densified = match growth {
            Growth::Densify(rule) => rule.after_step(step, gaussians, &mut self.statistics)?,
            Growth::Mcmc(rule) => rule.after_step(step, gaussians)?,
        };
        densified.map_or(Ok(()), |densified| self.training.adopt(densified))
    }

    /// The first time, the photographs make room for later rounds. After that the growth ends.
    fn survive_growth(&mut self, step: u64) -> Result<()> {
        self.may_grow = self.targets.release();
        if !self.may_grow {
            self.warnings.push(format!("memory ran out at step {step}, so the {} Gaussians stop growing", self.size()));
        }
        self.statistics = Statistics::new(self.training.gaussians.device(), self.size())?;
        Ok(())
    }
}

impl Sealed for SplatTrainer<'_> {}

impl Trainer for SplatTrainer<'_> {
    const KIND: &'static str = "splat";
    const PARTS: &'static str = "gaussians";
    const FILES: &'static [&'static str] = &["splats.ply"];

    fn capture(&self) -> &Capture {
        self.capture
    }

    fn steps(&self) -> u64 {
        self.recipe.steps
    }

    fn steps_taken(&self) -> u64 {
        self.training.steps
    }

    fn step(&mut self) -> Result<Tensor<f32>> {
        let step = self.training.steps;
        let view = self.view_at(step);
        let growth = self.recipe.growth();
        let mut options = self.recipe.step_options(step);
        options.entries = self.entries;
        if self.may_grow && matches!(&growth, Growth::Densify(rule) if rule.needs_statistics(step)) {
            options.means2d_gradient = Means2dGradient::Signed;
        }
        if self.capture.training[view].mask.is_some() {
            // A window across a mask's edge would pull on hidden pixels, which nothing pulls back.
            options.ssim_weight = 0.0;
        }
        let outputs = match self.update(view, &options) {
            Err(Error::OutOfMemory { .. }) if self.targets.release() => self.update(view, &options)?,
            outputs => outputs?,
        };
        if options.means2d_gradient != Means2dGradient::None {
            let pinhole = self.capture.training[view].camera.pinhole();
            self.statistics.add(outputs.d_means2d.view(), outputs.radii.view(), pinhole.height, pinhole.width)?;
        }
        if step.is_multiple_of(100) {
            // Too little room only costs time. Other views may need more than this one.
            let ample = 2 * outputs.entries.item()? as usize + (1 << 20);
            self.entries = self.entries.max(ample.min(1 << 30));
        }
        if options.viewmat_gradient {
            self.poses[view].step(outputs.d_viewmat.item()?, self.recipe.pose_rate(step));
        }
        if self.may_grow {
            match self.grow(&growth, step) {
                Err(Error::OutOfMemory { .. }) => self.survive_growth(step)?,
                grown => grown?,
            }
        }
        if let Growth::Mcmc(rule) = growth {
            let Gaussians { means, quats, scales, opacities, .. } = &mut self.training.gaussians;
            rule.add_noise(step, options.rates.means, means.view_mut(), quats.view(), scales.view(), opacities.view())?;
        }
        Ok(outputs.loss)
    }

    fn size(&self) -> usize {
        self.training.gaussians.count()
    }

    fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn render(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>> {
        Ok(self.painter().draw(self.placement.view_matrix(camera), camera.pinhole(), background)?)
    }

    fn render_training_view(&self, view: usize, background: Vec3) -> Result<Tensor<Vec3>> {
        let pinhole = self.capture.training_view(view)?.camera.pinhole();
        Ok(self.painter().draw(self.poses[view].view, pinhole, background)?)
    }

    fn save(&mut self, folder: &Path) -> Result<Vec<String>> {
        self.splats()?.save(&folder.join(Self::FILES[0]))?;
        Ok(Vec::new())
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let Training { gaussians, mean, square, .. } = &self.training;
        let mut checkpoint = begin_checkpoint(self);
        for (prefix, set) in [("", gaussians), ("mean.", mean), ("square.", square)] {
            checkpoint.put_tensor(&format!("{prefix}means"), set.means.view())?;
            checkpoint.put_tensor(&format!("{prefix}quats"), set.quats.view())?;
            checkpoint.put_tensor(&format!("{prefix}scales"), set.scales.view())?;
            checkpoint.put_tensor(&format!("{prefix}opacities"), set.opacities.view())?;
            checkpoint.put_tensor(&format!("{prefix}coeffs"), set.coeffs.view())?;
        }
        checkpoint.put_tensor("statistics.gradients", self.statistics.gradients.view())?;
        checkpoint.put_tensor("statistics.views", self.statistics.views.view())?;
        keep_poses(&self.poses, &mut checkpoint);
        checkpoint.put_value("centre", &self.placement.centre.to_array())?;
        checkpoint.put_value("unit", &self.placement.unit)?;
        checkpoint.put_value("may_grow", &self.may_grow)?;
        Ok(checkpoint)
    }

    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        check_origin(self, checkpoint)?;
        let device = &self.training.gaussians.device().clone();
        let [count] = checkpoint.sizes("means")?;
        let set = |prefix: &str| -> Result<Gaussians> {
            Ok(Gaussians {
                means: checkpoint.tensor(&format!("{prefix}means"), device, &[count])?,
                quats: checkpoint.tensor(&format!("{prefix}quats"), device, &[count])?,
                scales: checkpoint.tensor(&format!("{prefix}scales"), device, &[count])?,
                opacities: checkpoint.tensor(&format!("{prefix}opacities"), device, &[count])?,
                coeffs: checkpoint.tensor(&format!("{prefix}coeffs"), device, &[count, (DEGREE + 1).pow(2), 3])?,
            })
        };
        self.training.gaussians = set("")?;
        self.training.mean = set("mean.")?;
        self.training.square = set("square.")?;
        self.training.steps = checkpoint.step();
        let counted = checkpoint.sizes::<1>("statistics.views")?;
        self.statistics.gradients = checkpoint.tensor("statistics.gradients", device, &counted)?;
        self.statistics.views = checkpoint.tensor("statistics.views", device, &counted)?;
        self.poses = restore_poses(checkpoint, self.poses.len())?;
        self.placement.centre = checkpoint.value::<[f32; 3]>("centre")?.into();
        self.placement.unit = checkpoint.value("unit")?;
        ensure!(self.placement.unit.is_normal() && self.placement.unit > 0.0, "`unit` is not positive");
        self.may_grow = checkpoint.value("may_grow")?;
        Ok(())
    }
}
