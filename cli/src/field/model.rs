//! A trained field, in a file of its own or in a run's checkpoint.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gradiance::camera::Camera;
use gradiance::{Device, Tensor, Vec3};

use super::design::Design;
use super::network::Network;
use super::trace::Tracer;
use crate::fit::Checkpoint;

pub(super) const KIND: &str = "field";
const DESIGN: &str = "design";
const OCCUPANCY: &str = "occupancy";

/// A field that can be drawn.
pub struct RadianceField {
    pub(super) design: Design,
    pub(super) network: Network,
    pub(super) occupancy: Tensor<u8>,
}

/// Adds what [`RadianceField::from_checkpoint`] reads, but for the network's parameters.
pub(super) fn describe(Tracer { design, occupancy, .. }: Tracer<'_>, checkpoint: &mut Checkpoint) -> Result<()> {
    checkpoint.put_value(DESIGN, design)?;
    checkpoint.put_tensor(OCCUPANCY, occupancy)
}

impl RadianceField {
    /// Reads what a [`FieldTrainer`](super::FieldTrainer) saved, or one of its checkpoints.
    ///
    /// # Errors
    /// If the file is missing, damaged or of something else.
    pub fn open(path: &Path, device: &Device) -> Result<Self> {
        Self::from_checkpoint(&Checkpoint::open(path)?, device)
            .with_context(|| format!("cannot read a field from {}", path.display()))
    }

    pub(crate) fn from_checkpoint(checkpoint: &Checkpoint, device: &Device) -> Result<Self> {
        checkpoint.require_kind(KIND)?;
        let design: Design = checkpoint.value(DESIGN)?;
        let Design { radius, depth, scales, side, .. } = design;
        let is_sound = [radius, depth, design.haze, design.stride.spacing]
            .iter()
            .all(|&length| length.is_normal() && length > 0.0);
        ensure!(is_sound && scales > 0 && side > 0, "`{DESIGN}` has a size that is not positive");
        let occupancy = checkpoint.tensor::<u8>(OCCUPANCY, device, &[scales, side, side, side])?;
        let network = Network::load(device, design, checkpoint)?;
        Ok(Self { design, network, occupancy })
    }

    /// The middle of the subject, and the usual distance of the cameras from it, in the scene's own coordinates.
    pub(crate) fn viewpoint(&self) -> (Vec3, f32) {
        (self.design.centre.into(), self.design.depth * self.design.radius)
    }

    /// The floats that were trained.
    pub(crate) fn parameters(&self) -> usize {
        self.network.size()
    }

    /// The cells that are occupied, and all cells.
    pub(crate) fn cells(&self) -> Result<[usize; 2]> {
        let cells = self.occupancy.to_vec()?;
        Ok([cells.iter().filter(|&&cell| cell != 0).count(), cells.len()])
    }

    /// What a camera in the scene's own coordinates sees, as `[1, height, width]`.
    pub fn render(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>> {
        let Self { design, network, occupancy } = self;
        Ok(Tracer { design, network, occupancy: occupancy.view(), stride: design.stride }
            .picture(camera, background)?)
    }
}
