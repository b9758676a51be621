//! The photographs of a run, and which of them are held out.

use anyhow::{Context, Result, ensure};
use gradiance::Vec3;
use gradiance_io::{Frame, Photograph, PointCloud, Scene};

use super::backdrop::backdrop;
use super::built_in;

/// One picture in this many is held out, by sorted name, starting with the first.
pub const HOLD_OUT: usize = 8;

/// Photographs, in their scene's own coordinates. Every eighth is held out, starting with the first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Capture {
    /// What a trainer learns from.
    pub training: Vec<Photograph>,
    /// What it is judged by. With `train_on_all` they are among `training` too.
    pub held_out: Vec<Photograph>,
    /// The sparse points, if there are any.
    pub points: PointCloud,
}

/// A scene's frames in the order that [`HOLD_OUT`] counts them.
pub fn frames_by_name(scene: &Scene) -> Vec<&Frame> {
    let mut frames = Vec::from_iter(&scene.frames);
    frames.sort_by_key(|frame| &frame.name);
    frames
}

/// Whether its mask leaves no pixel, as when a segmenter misses the subject.
pub fn is_hidden(photograph: &Photograph) -> bool {
    photograph.mask.as_ref().is_some_and(|mask| mask.iter().all(|&shown| shown == 0))
}

pub(super) fn check_photograph(photograph: &Photograph) -> Result<()> {
    let Photograph { name, camera, colors, alpha, mask, soft_mask, .. } = photograph;
    let pixels = camera.pinhole().width * camera.pinhole().height;
    let is_whole =
        colors.len() == pixels && [alpha, mask, soft_mask].into_iter().flatten().all(|plane| plane.len() == pixels);
    ensure!(is_whole, "the colours, alpha or mask of `{name}` do not have its camera's {pixels} pixels");
    Ok(())
}

impl Capture {
    /// Loads a scene's pictures in the order of their names, scaled if asked so that the longer side is `size`.
    ///
    /// # Errors
    /// If a picture cannot be decoded, or none is left to train on.
    pub fn load(scene: &Scene, size: Option<usize>, train_on_all: bool) -> Result<Self> {
        let enough = scene.frames.len() > 1 || train_on_all;
        ensure!(enough, "{}: its only view is held out, which leaves none to train on", scene.source.display());
        Ok(Self::split(Photograph::load_all(frames_by_name(scene), size)?, scene.points.clone(), train_on_all))
    }

    /// A small scene with a transparent background and no sparse points, in pictures of `size` by `size`.
    ///
    /// # Errors
    /// If `size` is 0, or they do not fit in memory.
    pub fn built_in(size: usize, train_on_all: bool) -> Result<Self> {
        Ok(Self::split(built_in::photographs(size)?, PointCloud::default(), train_on_all))
    }

    /// From photographs in the order in which they are held out, without sparse points.
    pub fn of_photographs(photographs: Vec<Photograph>, train_on_all: bool) -> Self {
        Self::split(photographs, PointCloud::default(), train_on_all)
    }

    fn split(mut training: Vec<Photograph>, points: PointCloud, train_on_all: bool) -> Self {
        let held_out = training.iter().step_by(HOLD_OUT).cloned().collect();
        let mut numbers = 0..;
        training.retain(|_| train_on_all || numbers.next().is_some_and(|number| number % HOLD_OUT != 0));
        Self { training, held_out, points }
    }

    /// Its lists are public, so a trainer cannot take for granted that they agree.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.training.is_empty(), "there are no views to train on");
        ensure!(!self.training.iter().all(is_hidden), "the pictures are all masked");
        let PointCloud { positions, colors, .. } = &self.points;
        ensure!(positions.len() == colors.len(), "there are {} colours for {} points", colors.len(), positions.len());
        self.training.iter().chain(&self.held_out).try_for_each(check_photograph)
    }

    pub(crate) fn training_view(&self, view: usize) -> Result<&Photograph> {
        self.training.get(view).with_context(|| format!("there is no view {view} among {}", self.training.len()))
    }

    /// What pictures are judged in front of: white if any is transparent, else their plain backdrop, else black.
    pub fn background(&self) -> Vec3 {
        let is_transparent = self.training.iter().any(|photograph| photograph.alpha.is_some());
        if is_transparent { Vec3::ONE } else { backdrop(&self.training).unwrap_or(Vec3::ZERO) }
    }
}
