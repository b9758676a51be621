//! The checks that every operator gets.

mod agreement;
mod bad_input;
mod description;
mod gradients;
mod locality;
mod sizes;

pub use agreement::*;
pub use bad_input::*;
pub use description::*;
pub use gradients::*;
pub use locality::*;
pub use sizes::*;

use crate::support::{Gen, Operator, Problem, Scale};

/// Small problems, then varied ones.
fn mixed_problems(operator: &Operator, small: u64, varied: u64) -> impl Iterator<Item = (u64, Problem)> {
    let all = problems(operator, Scale::Small, small).chain(problems(operator, Scale::Varied, varied));
    all.take(if operator.is_costly { 1 } else { usize::MAX })
}

fn problems(operator: &Operator, scale: Scale, count: u64) -> impl Iterator<Item = (u64, Problem)> {
    // A lone problem takes seed 1, because some checks are at their plainest with seed 0.
    let seeds = if operator.is_costly { 1..2 } else { 0..count };
    seeds.map(move |seed| (seed, (operator.generate)(&mut Gen::new(seed * 7919 + 1, scale))))
}
