use gradiance::Result;
use gradiance::optim::*;

use crate::support::{Gen, Operator, Problem, Run};

fn run(run: &Run) -> Result<()> {
    let op = AdamStep::<f32>::new(AdamStepInputs { grad: run.input("grad")?, lr: run.param("lr") });
    let op =
        op.beta1(run.param("beta1")).beta2(run.param("beta2")).eps(run.param("eps")).skip_zero(run.param("skip_zero"));
    let op = if run.has_input("rate") { op.rate(run.input("rate")?) } else { op };
    op.apply_to(run.in_place("value")?, run.in_place("mean")?, run.in_place("square")?, run.param("step"))
}

fn generate(random: &mut Gen) -> Problem {
    let (shape, share_zero) = ([random.size(3), random.size(20_000)], random.pick(&[0.0, 0.5, 0.97]));
    let problem = Problem::default()
        .input(
            "grad",
            random.uniform(&shape, -1.0, 1.0).map(|grad| if random.rng.f64() < share_zero { 0.0 } else { grad }),
        )
        .input("value", random.uniform(&shape, -1.0, 1.0))
        .input("mean", random.uniform(&shape, -1.0, 1.0))
        .input("square", random.uniform(&shape, 0.0, 1.0))
        .param("step", random.rng.u64(1..100))
        .param("lr", 0.1)
        .param("beta1", 0.9)
        .param("beta2", 0.99)
        .param("eps", 1e-8)
        .param("skip_zero", random.rng.bool());
    if random.rng.bool() { problem.input("rate", random.uniform(&shape, 0.0, 1.0)) } else { problem }
}

fn run_uniform(run: &Run) -> Result<()> {
    let op = UniformAdamStep::<f32>::new(UniformAdamStepInputs { grad: run.input("grad")?, lr: run.param("lr") });
    let op = op.beta1(run.param("beta1")).beta2(run.param("beta2")).eps(run.param("eps"));
    op.apply_to(run.in_place("value")?, run.in_place("mean")?, run.in_place("square")?, run.param("step"))
}

operators! {
    uniform_adam_step =
        Operator::new("uniform_adam_step", run_uniform, |random| generate(random).input("square", random.uniform(&[1], 0.0, 1.0)));
    adam_step = Operator::new("adam_step", run, generate);
}
