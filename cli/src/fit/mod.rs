//! What all trainers share: the photographs, the loop, scores and checkpoints.

mod backdrop;
mod built_in;
mod capture;
mod checkpoint;
mod judge;
mod kept;
mod memory;
mod origin;
mod placement;
mod random;
mod targets;
mod trainer;

pub(crate) use backdrop::{backdrop, shows_backdrop};
pub use capture::Capture;
pub(crate) use capture::{HOLD_OUT, frames_by_name, is_hidden};
pub use checkpoint::Checkpoint;
pub use judge::{Judgement, judge};
pub(crate) use kept::{Parameters, keep_all, restore_all};
pub(crate) use memory::require_pictures;
pub(crate) use origin::{begin_checkpoint, check_origin};
// For this crate's tests.
#[doc(hidden)]
pub use placement::Placement;
pub(crate) use placement::{Projector, rigid_view_matrix};
pub(crate) use random::rng_for;
pub(crate) use targets::Targets;
pub use trainer::{Progress, Sample, Trainer, train};
pub(crate) use trainer::{Sealed, train_with_check};
