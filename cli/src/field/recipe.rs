//! The rates and schedules, fitted to the length of the run.

use gradiance::autodiff::Group;
use gradiance::fields::OccupancyRound;
use serde::Serialize;

use super::design::Stride;

/// On a GPU, and on a CPU.
const SAMPLES: [usize; 2] = [1 << 18, 1 << 14];
const RATE: f32 = 1e-2;
/// What is left of the rate at the last step.
const LAST_RATE: f32 = 0.03;
/// The warm-up takes a fifth of the run, within these steps.
const WARM_UP: [u64; 2] = [128, 512];
/// The growth of the march's steps when it starts. Long steps let a step have many rays while all space is occupied.
const FIRST_GROWTH: f32 = 1.0 / 24.0;
const STEPS_PER_ROUND: u64 = 16;
/// A cell is empty if a step through it stops less than this share of the light.
const EMPTY_ALPHA: f32 = 0.01;
const PEAK_DECAY: f32 = 0.7;
const DISTORTION_WEIGHT: f32 = 5e-3;

/// The choices of a [`FieldTrainer`](super::FieldTrainer). Start from the default, and set what differs.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args, Serialize)]
#[non_exhaustive]
pub struct FieldOptions {
    /// The samples to train on in each step, which sets its time and memory [default: 262144, or 16384 on a CPU].
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1024..=1 << 24))]
    pub samples: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Recipe {
    pub samples: usize,
    pub steps: u64,
    pub seed: u64,
    /// That of the finished field.
    pub stride: Stride,
}

impl Recipe {
    pub fn new(options: FieldOptions, is_gpu: bool, steps: u64, seed: u64, stride: Stride) -> Self {
        Self { samples: options.samples.unwrap_or(SAMPLES[usize::from(!is_gpu)]), steps, seed, stride }
    }

    /// Without parameters. Its rate falls along a cosine.
    pub fn group(&self) -> Group {
        let steps = self.steps.max(1) as f32;
        let share = move |step: u64| 0.5 + 0.5 * (std::f32::consts::PI * step as f32 / steps).cos();
        Group::new(RATE).beta2(0.99).eps(1e-15).schedule(move |step| LAST_RATE + (1.0 - LAST_RATE) * share(step))
    }

    /// From 0 to 1 over the warm-up.
    fn warmth(&self, step: u64) -> f32 {
        (step as f32 / (self.steps / 5).clamp(WARM_UP[0], WARM_UP[1]) as f32).min(1.0)
    }

    /// It changes with the occupancy alone, so that the number of samples holds in between.
    pub fn stride_at(&self, step: u64) -> Stride {
        let step = step - step % STEPS_PER_ROUND;
        let stretch = (FIRST_GROWTH / self.stride.growth).max(1.0).powf(1.0 - self.warmth(step));
        Stride { spacing: stretch * self.stride.spacing, growth: stretch * self.stride.growth }
    }

    /// Whether a step on a GPU counts its samples, rather than trust the last count.
    pub fn counts_at(&self, step: u64) -> bool {
        let is_settled = self.warmth(step / 2) == 1.0;
        step < STEPS_PER_ROUND || step.is_multiple_of(STEPS_PER_ROUND * if is_settled { 4 } else { 1 })
    }

    /// The update of the occupancy that is due before a step.
    pub fn round_before(&self, step: u64) -> Option<OccupancyRound> {
        let threshold = self.warmth(step) * EMPTY_ALPHA / self.stride_at(step).spacing;
        let round = OccupancyRound::new(step / STEPS_PER_ROUND, threshold).decay(PEAK_DECAY).parts(2).seed(self.seed);
        (step > 0 && step.is_multiple_of(STEPS_PER_ROUND)).then_some(round)
    }

    /// The share of the rays for which a plain backdrop counts as transparent. Against its one colour from the start, the
    /// colours would saturate at the opposite one, and leave a grey haze to do the work.
    pub fn keyed_share(&self, step: u64) -> f32 {
        1.0 - self.warmth(step)
    }

    /// It starts at 0, since it would gather the first haze wherever that happens to be thickest.
    pub fn distortion_weight(&self, step: u64) -> f32 {
        DISTORTION_WEIGHT * self.warmth(step)
    }
}
