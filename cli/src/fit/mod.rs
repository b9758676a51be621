//! What all trainers share: the photographs, the scene's scale, the loop, scores and checkpoints.

mod built_in;
mod capture;
mod checkpoint;
mod judge;
mod placement;
mod random;
mod targets;
mod trainer;

pub use capture::{Capture, HOLD_OUT, frames_by_name};
pub use checkpoint::Checkpoint;
pub use judge::{Judgement, judge};
pub(crate) use placement::Projector;
pub use placement::{Placement, rigid_view_matrix};
pub(crate) use random::rng_for;
pub(crate) use targets::Targets;
pub use trainer::{Progress, Sample, Trainer, train};
