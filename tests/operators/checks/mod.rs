//! The checks that every operator gets.

mod agreement;
mod bad_input;
mod gradients;

pub use agreement::*;
pub use bad_input::*;
pub use gradients::*;

use crate::support::{Gen, Operator, Problem, Scale};

fn problems(operator: &Operator, scale: Scale, count: u64) -> impl Iterator<Item = (u64, Problem)> {
    (0..count).map(move |seed| (seed, (operator.generate)(&mut Gen::new(seed * 7919 + 1, scale))))
}
