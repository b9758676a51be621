//! What a trainer offers, and the loop that drives one.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, ensure};
use gradiance::camera::Camera;
use gradiance::{Tensor, Vec3};
use serde::{Deserialize, Serialize};

use super::capture::Capture;
use super::checkpoint::Checkpoint;

/// The loss is read about this often in a run, since reading it waits for the device.
const SAMPLES: u64 = 100;

/// Keeps [`Trainer`] to this crate's types, so that it can gain methods.
pub trait Sealed {}

/// A model that is being fitted to a [`Capture`]. Only this crate's trainers implement it.
pub trait Trainer: Sealed {
    /// Its subcommand, such as `splat`.
    const KIND: &'static str;
    /// What [`size`](Self::size) counts, such as `gaussians`.
    const PARTS: &'static str;
    /// The files that [`save`](Self::save) writes. The model is the first, such as `splats.ply`.
    const FILES: &'static [&'static str];

    /// What it is fitted to.
    fn capture(&self) -> &Capture;
    /// The steps of the whole run.
    fn steps(&self) -> u64;
    /// Those that were taken.
    fn steps_taken(&self) -> u64;
    /// Takes a step, and gives its loss as `[1]`.
    fn step(&mut self) -> Result<Tensor<f32>>;
    /// How large the model is now.
    fn size(&self) -> usize;
    /// What went wrong in the steps since the last call, without ending the run.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }
    /// What a camera in the scene's own coordinates sees, as `[1, height, width]`.
    fn render(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>>;
    /// The same for a training view, whose pose may have been refined.
    fn render_training_view(&self, view: usize, background: Vec3) -> Result<Tensor<Vec3>> {
        self.render(&self.capture().training_view(view)?.camera, background)
    }
    /// Writes [`FILES`](Self::FILES) into a folder that exists, in the scene's own coordinates. It gives warnings about them.
    fn save(&mut self, folder: &Path) -> Result<Vec<String>>;
    /// Figures of its own, for the report and the last lines.
    fn scores(&self) -> Result<Vec<(&'static str, f64)>> {
        Ok(Vec::new())
    }
    /// All that it needs to go on from here.
    fn checkpoint(&self) -> Result<Checkpoint>;
    /// Goes on from a checkpoint, which may be from another device. The model's place and sizes become the checkpoint's.
    ///
    /// # Errors
    /// If it is of another kind of trainer, of other cameras or past the last step, and then nothing has changed. If it is
    /// damaged, and then a part of it may have been taken over.
    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<()>;
}

/// A point of the training curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The steps taken.
    pub step: u64,
    /// The mean loss since the last sample.
    pub loss: f32,
    /// See [`Trainer::size`].
    pub size: usize,
}

/// What [`train`] tells after each step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The steps taken.
    pub step: u64,
    /// Those of the whole run.
    pub steps: u64,
    /// About a hundred steps have one, and the last.
    pub sample: Option<Sample>,
    /// See [`Trainer::take_warnings`].
    pub warnings: Vec<String>,
}

/// Takes the steps that are left, or stops when `report` breaks. It gives back what `report` last said.
///
/// # Errors
/// Those of the trainer and of `report`, and if the loss is not finite.
pub fn train<T: Trainer>(
    trainer: &mut T,
    mut report: impl FnMut(&T, Progress) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    train_with_check(trainer, |trainer, progress, _| report(trainer, progress))
}

fn finite(loss: &Tensor<f32>, step: u64) -> Result<f32> {
    let loss = loss.item()?;
    ensure!(loss.is_finite(), "the loss is {loss} at step {step}");
    Ok(loss)
}

/// The same, and `report` may ask whether the losses since the last sample were finite. That waits for the device.
pub fn train_with_check<T: Trainer>(
    trainer: &mut T,
    mut report: impl FnMut(&T, Progress, &dyn Fn() -> Result<()>) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let taken = trainer.steps_taken();
    let steps = trainer.steps();
    let mut sampled = taken;
    let mut earlier: Option<Tensor<f32>> = None;
    for step in taken + 1..=steps {
        let mut total = trainer.step()?;
        if let Some(earlier) = earlier.take() {
            total.view_mut().add_scaled(earlier.view(), 1.0)?;
        }
        let sample = if step.is_multiple_of(steps.div_ceil(SAMPLES)) || step == steps {
            let loss = finite(&total, step)? / (step - std::mem::replace(&mut sampled, step)) as f32;
            Some(Sample { step, loss, size: trainer.size() })
        } else {
            earlier = Some(total);
            None
        };
        let warnings = trainer.take_warnings();
        let check_loss = || earlier.iter().try_for_each(|total| finite(total, step).map(drop));
        if report(trainer, Progress { step, steps, sample, warnings }, &check_loss)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
