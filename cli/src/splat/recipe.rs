//! The rates and schedules of Kerbl et al., fitted to the length of the run.

use gradiance::splats::{Densify, FromPoints, Mcmc, StepOptions};
use serde::Serialize;

/// The length of run that the usual rates and schedules are for.
const FULL_RUN: u64 = 30_000;
/// A run counts as at least this long when its rates are raised.
const SHORTEST_RUN: u64 = 1000;
/// MCMC's cap, unless one is given.
const MCMC_CAP: usize = 1_000_000;
/// In radians, and in units of the scene's depth.
const POSE_RATE: f32 = 3e-4;
pub(super) const DEGREE: usize = 3;

/// The choices of a [`SplatTrainer`](super::SplatTrainer). Start from the default, and set what differs.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args, Serialize)]
#[non_exhaustive]
pub struct SplatOptions {
    /// Densifies by MCMC, which grows to the cap and moves faint Gaussians to where they are needed.
    #[arg(long)]
    pub mcmc: bool,
    /// The most Gaussians. Without it there is no limit, or with MCMC a million.
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1 << 29))]
    pub cap: Option<usize>,
    /// Trains with Mip-Splatting's antialiasing, which the viewer must then use too.
    #[arg(long)]
    pub antialias: bool,
    /// Refines the poses of the training views. Those that are held out stay as they are.
    #[arg(long)]
    pub refine_poses: bool,
}

/// A way to change the number of Gaussians.
pub(super) enum Growth {
    Densify(Densify),
    Mcmc(Mcmc),
}

#[derive(Clone, Copy)]
pub(super) struct Recipe {
    pub options: SplatOptions,
    pub steps: u64,
    pub seed: u64,
    /// See [`Placement::radius`](crate::fit::Placement::radius).
    pub radius: f32,
}

impl Recipe {
    pub fn cap(&self) -> usize {
        self.options.cap.unwrap_or(if self.options.mcmc { MCMC_CAP } else { usize::MAX })
    }

    pub fn start(&self) -> FromPoints {
        if self.options.mcmc { FromPoints::for_mcmc(self.seed) } else { FromPoints::new(self.seed) }.degree(DEGREE)
    }

    pub fn growth(&self) -> Growth {
        let start = (self.steps / 10).min(500);
        if self.options.mcmc {
            // Each round adds a twentieth, so a short run needs them more often.
            let every = (self.steps / 70).clamp(10, 100);
            return Growth::Mcmc(
                Mcmc::new(self.seed).start(start).stop(self.steps * 5 / 6).every(every).cap(self.cap()),
            );
        }
        // A short run needs more of its length to grow in.
        let stop = (self.steps * 7 / 10).min(FULL_RUN / 2).max(self.steps / 2);
        Growth::Densify(Densify::new(self.radius, self.seed).start(start).stop(stop).cap(self.cap()))
    }

    /// From 1 down to a hundredth over the run.
    fn decay(&self, step: u64) -> f32 {
        0.01_f32.powf(step as f32 / self.steps.max(1) as f32)
    }

    pub fn pose_rate(&self, step: u64) -> f32 {
        POSE_RATE * self.decay(step).sqrt()
    }

    pub fn step_options(&self, step: u64) -> StepOptions {
        let mut options = StepOptions::default();
        options.degree = DEGREE.min((step / (self.steps / 7).clamp(1, 1000)) as usize);
        // In fewer steps, the means and the colours have further to go in each.
        let haste = (FULL_RUN as f32 / self.steps.clamp(SHORTEST_RUN, FULL_RUN) as f32).sqrt();
        options.rates.means *= haste * self.radius * self.decay(step);
        options.rates.colors *= haste;
        options.antialias = self.options.antialias;
        options.viewmat_gradient = self.options.refine_poses;
        if self.options.mcmc {
            options.opacity_penalty = 0.01;
            options.scale_penalty = 0.01;
        }
        options
    }
}
