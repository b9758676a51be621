//! The sizes and schedules of a run, and what its two stages share.

use std::ops::RangeInclusive;

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;
use gradiance::autodiff::{Group, Objective, Parameter};
use gradiance::{Result, Vec3};
use serde::Serialize;

/// The weight of the light's distance from grey.
const NEUTRAL_LIGHT: f32 = 0.002;
/// Four samples to a pixel take four times the memory, which a larger subject would run out of halfway through.
const MAX_SUPERSAMPLED_SPAN: usize = 640;

const GRIDS: RangeInclusive<u64> = 8..=256;
const TEXTURES: RangeInclusive<u64> = 32..=8192;
const BATCHES: RangeInclusive<u64> = 1..=64;
const SAMPLES: RangeInclusive<u64> = 1..=4;

fn within(range: RangeInclusive<u64>) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(range)
}

/// The choices of a [`MeshTrainer`](super::MeshTrainer). Start from the default, and set what differs.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args, Serialize)]
#[non_exhaustive]
pub struct MeshOptions {
    /// The grid's cells along the subject's longest side [default: one to 3.5 pixels, from 16 to 128].
    #[arg(long, value_name = "N", value_parser = within(GRIDS))]
    pub grid: Option<usize>,
    /// The side of the textures [default: the power of two that gives about a texel to a pixel, up to 2048].
    #[arg(long, value_name = "N", value_parser = within(TEXTURES))]
    pub texture: Option<usize>,
    /// The views in one step [default: 8, or 4 on a CPU].
    #[arg(long, value_name = "N", value_parser = within(BATCHES))]
    pub batch: Option<usize>,
    /// The samples along each side of a pixel while the asset is refined [default: 2, or 1 on a CPU or past 640 pixels].
    #[arg(long, value_name = "N", value_parser = within(SAMPLES))]
    pub samples: Option<usize>,
}

impl MeshOptions {
    pub(super) fn check(self) -> anyhow::Result<()> {
        let Self { grid, texture, batch, samples } = self;
        let options = [
            ("grid", grid, GRIDS),
            ("texture", texture, TEXTURES),
            ("batch", batch, BATCHES),
            ("samples", samples, SAMPLES),
        ];
        for (name, given, range) in options {
            let Some(given) = given else { continue };
            ensure!(
                range.contains(&(given as u64)),
                "`{name}` is {given}, expected {} to {}",
                range.start(),
                range.end()
            );
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Recipe {
    pub steps: u64,
    pub seed: u64,
    pub cells: usize,
    pub texture: usize,
    pub samples: usize,
}

impl Recipe {
    /// For a subject that is `span` pixels across.
    pub fn new(options: MeshOptions, is_gpu: bool, span: usize, steps: u64, seed: u64) -> Self {
        Self {
            steps,
            seed,
            cells: options.grid.unwrap_or((2 * span / 7).clamp(16, 128)),
            texture: options.texture.unwrap_or((2 * span).next_power_of_two().clamp(64, 2048)),
            samples: options.samples.unwrap_or(if is_gpu && span <= MAX_SUPERSAMPLED_SPAN { 2 } else { 1 }),
        }
    }

    /// The steps of the first stage.
    pub fn shape_steps(&self) -> u64 {
        self.steps / 2
    }
}

/// Parameters whose rate falls from `first` to `last` over a stage. They start slowly for the share `warm_up` of it.
pub(super) fn group([first, last]: [f32; 2], steps: u64, warm_up: f32) -> Group {
    let schedule = move |step: u64| {
        let done = (step + 1) as f32 / steps.max(1) as f32;
        (last / first).powf(done) * (done / warm_up).min(1.0).powi(2)
    };
    // The losses are means over many pixels, so one texel's gradient is far below Adam's usual `eps`.
    Group::new(first).schedule(schedule).beta2(0.99).eps(1e-12)
}

/// Steps in proportion to the radiance can raise a sun. The floor keeps dark texels able to move.
pub(super) fn light_group(light: &Parameter<Vec3>, rates: [f32; 2], steps: u64) -> Group {
    group(rates, steps, 0.0).with(light).rates(light).clamp(0.01, 1e4)
}

pub(super) fn neutral_light(light: &Parameter<Vec3>) -> Result<Objective> {
    let channels = light.scalars();
    channels.l1_loss(channels.mean_along([3])).loss(NEUTRAL_LIGHT)
}
