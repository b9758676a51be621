use gradiance::encoding::*;

use crate::support::{Gen, Operator, Problem, Scale};

fn generate(random: &mut Gen) -> Problem {
    let shape = random.pick(&[[3, 400, 4], [5, 9, 40], [2, 3, 300]]).map(|max| random.length(max));
    // Finite differences cannot follow the highest frequencies.
    let degrees = random.size(if random.scale == Scale::Small { 4 } else { 16 });
    Problem::default()
        .input("x", random.uniform(&shape, -3.0, 3.0))
        .param("degrees", degrees)
        .param("axis", random.pick(&[-3, -2, -1, -1, 0, 1, 2]))
        .param("include_input", random.rng.bool())
}

operators! {
    positional_encoding = Operator {
        names: &[("frequencies", "degrees")],
        max_error: Some(1e-6),
        ..Operator::of::<PositionalEncoding>(generate)
    };
}
