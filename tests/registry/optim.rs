use gradiance::optim::*;

use crate::support::{Array, Gen, Operator, Problem};

fn generate(random: &mut Gen) -> Problem {
    let shape = [random.size(3), random.size(20_000)];
    let share_zero = random.pick(&[0.0, 0.5, 0.97]);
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
        .param("eps", 1e-8);
    let clock = Array::new(&[1, 2], [random.rng.u32(1..100) as f32, random.number(0.0, 2.0)]);
    if random.rng.bool() { problem.input("clock", clock) } else { problem }
}

operators! {
    uniform_adam_step = Operator::of::<UniformAdamStep<f32>>(|random| generate(random).input("square", random.uniform(&[1], 0.0, 1.0)));
    adam_step = Operator::of::<AdamStep<f32>>(|random| {
        let problem = generate(random).param("skip_zero", random.rng.bool());
        let rate = random.uniform(&problem.inputs["grad"].shape, 0.0, 1.0);
        if random.rng.bool() { problem.input("rate", rate) } else { problem }
    });
}
