use gradiance::Result;
use gradiance::encoding::*;

use crate::support::{Gen, Operator, Problem, Run, Scale};

fn run(run: &Run) -> Result<()> {
    let op =
        PositionalEncoding::new(PositionalEncodingInputs { x: run.input("x")?, frequencies: run.param("degrees") })
            .axis(run.param("axis"))
            .include_input(run.param("include_input"));
    run.forward("y", op.forward(), |y| op.forward_into(y))?;
    op.backward(run.upstream("y")?, crate::wanted!(run, PositionalEncodingGrads: x))
}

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
    positional_encoding = Operator { max_error: Some(1e-6), ..Operator::new("positional_encoding", run, generate) };
}
