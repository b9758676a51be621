//! What every operator does around its kernels: check arguments, get dense buffers, launch, and write results back.
//!
//! Check and acquire everything first, then launch, then [`Call::finish`]. Nothing of the caller's is written before
//! the first launch, so an error up to there leaves it untouched.

mod arg;
mod buffers;
mod checks;
mod copy;
pub(crate) mod map;
mod matrix;
mod plan;
mod scatter;
mod strided;
mod transfer;

pub(crate) use arg::Arg;
pub(crate) use buffers::Call;
pub(crate) use checks::{axes, require_shape};
pub(crate) use matrix::in_place;
pub(crate) use scatter::Scattered;
pub(crate) use strided::Strided;
