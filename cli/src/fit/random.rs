//! Random choices that a resumed run can repeat.

use fastrand::Rng;

/// What is drawn at random for one number, such as a step's.
pub fn rng_for(seed: u64, number: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(number).fork().u64(..))
}
