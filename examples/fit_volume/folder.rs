//! Reading a scene, and choosing the views that training does not see.

use std::path::Path;

use anyhow::{Result, ensure};
use gradiance::volume::Aabb;
use gradiance_io::{Photograph, Scene};

use crate::common::warn;
use crate::shot::Shots;

/// Without a list of unseen views, one picture in this many is held out.
const HOLD_OUT: usize = 8;
/// A longer list of unseen views is thinned to about this many.
const MAX_UNSEEN: usize = 25;
/// The half-width of the box around NeRF's synthetic objects.
const HALF_WIDTH: f32 = 1.5;

pub fn load(folder: &Path, size: Option<usize>) -> Result<Shots> {
    let Scene { source, frames, test_frames, bounds, warnings, .. } = Scene::open(folder)?;
    warn(&warnings);
    let mut training = Photograph::load_all(&frames, size)?;
    let unseen = if test_frames.is_empty() {
        ensure!(training.len() > 1, "{} has one view, and a second is needed as an unseen one", source.display());
        let mut numbers = 0..;
        training.extract_if(.., |_| numbers.next().is_some_and(|number| number % HOLD_OUT == 1)).collect()
    } else {
        Photograph::load_all(test_frames.iter().step_by(test_frames.len().div_ceil(MAX_UNSEEN)), size)?
    };
    if training.iter().any(|photograph| photograph.mask.is_some()) {
        eprintln!("warning: {}: this example ignores masks", source.display());
    }
    Ok(Shots { training, unseen, bounds: bounds.unwrap_or(Aabb::cube(HALF_WIDTH)) })
}
