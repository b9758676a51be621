//! What a radiance field needs besides its networks: directions, unbounded space, and where to sample it.

mod cascade;
mod contract;
mod distortion;
mod harmonics;
mod march;
mod occupancy;

pub use cascade::Cascade;
pub use contract::Contract;
pub use distortion::{Distortion, DistortionBackward, Intervals};
pub use harmonics::{Features, Harmonics, HarmonicsBackward, MAX_DEGREE};
pub use march::{FindSteps, Marcher, NextWave, STEPS_PER_WORD, Steps, WriteSteps};
pub use occupancy::{ProbeCells, Round, UpdateCells};

use crate::map::{MapKernel, map_entries};
use crate::volume::PerRay;

map_entries!("fields":
    contract, contract_backward = Contract;
);

entries!("fields":
    sh_encoding = Harmonics,
    sh_encoding_backward = HarmonicsBackward,
    distortion_loss = PerRay<Distortion>,
    distortion_loss_backward = PerRay<DistortionBackward>,
    find_steps = PerRay<FindSteps>,
    write_steps = PerRay<WriteSteps>,
    next_wave = MapKernel<NextWave>,
    probe_cells = ProbeCells,
    update_cells = UpdateCells,
);
