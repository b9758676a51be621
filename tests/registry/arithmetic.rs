use gradiance::arithmetic::*;
use gradiance::{Vec2, Vec3, Vec4};

use crate::support::{Gen, Operator, Problem};

/// Inputs by name and by the axes of their element.
fn operands(random: &mut Gen, inputs: &[(&str, &[usize])]) -> Problem {
    let common = random.pixels();
    inputs.iter().fold(Problem::default(), |problem, &(name, element)| {
        let shape = [&random.repeated(&common), element].concat();
        problem.input(name, if name == "mask" { random.mask(&shape, 0.5) } else { random.uniform(&shape, -1.0, 2.0) })
    })
}

/// Moves the inputs into the domain of every function.
fn positive(mut problem: Problem) -> Problem {
    problem.inputs.values_mut().for_each(|array| *array = array.map(|value| f64::from(value.abs() as f32 + 0.2)));
    problem
}

fn some_axes(random: &mut Gen) -> Problem {
    operands(random, &[("x", &[2])]).param("axes", (0..3).filter(|_| random.rng.bool()).collect::<Vec<_>>())
}

operators! {
    linear_combination = Operator::of::<LinearCombination<Vec3>>(|random| operands(random, &[("x", &[3]), ("y", &[3])]).param("a", 0.5).param("b", -3.0));
    multiply = Operator::of::<Multiply<f32>>(|random| operands(random, &[("x", &[]), ("y", &[])]));
    scale = Operator::of::<Scale<Vec3>>(|random| operands(random, &[("x", &[3]), ("factor", &[])]));
    lerp = Operator::of::<Lerp<Vec2>>(|random| operands(random, &[("from", &[2]), ("to", &[2]), ("weight", &[])]));
    // `Vec3` has kernels of its own.
    scale_vec2 = Operator::of::<Scale<Vec2>>(|random| operands(random, &[("x", &[2]), ("factor", &[])]));
    lerp_vec3 = Operator::of::<Lerp<Vec3>>(|random| operands(random, &[("from", &[3]), ("to", &[3]), ("weight", &[])]));
    clamp = Operator::of::<Clamp<Vec4>>(|random| operands(random, &[("x", &[4])]).param("low", -0.5).param("high", 1.5));
    select = Operator::of::<Select<Vec2>>(|random| operands(random, &[("mask", &[]), ("if_set", &[2]), ("if_clear", &[2])]));
    sigmoid = Operator::of::<Sigmoid<f32>>(|random| operands(random, &[("x", &[])]));
    dot = Operator::of::<Dot>(|random| operands(random, &[("x", &[3]), ("y", &[3])]));
    normalize = Operator::of::<Normalize>(|random| operands(random, &[("x", &[3])]));
    sum = Operator::of::<Sum<Vec2>>(some_axes);
    mean = Operator::of::<Mean<Vec2>>(some_axes);
    cross = Operator::of::<Cross>(|random| operands(random, &[("x", &[3]), ("y", &[3])]));
    length = Operator::of::<Length>(|random| operands(random, &[("x", &[3])]));
    unary = Operator::of::<Unary<Vec2>>(|random| {
        let function = random.pick(&["negate", "abs", "square", "sqrt", "exp", "log", "sin", "cos", "tanh", "softplus", "relu"]);
        let problem = operands(random, &[("x", &[2])]).param("function", function);
        if matches!(function, "sqrt" | "log") { positive(problem) } else { problem }
    });
    binary = Operator::of::<Binary<f32>>(|random| {
        let function = random.pick(&["subtract", "divide", "power", "minimum", "maximum"]);
        let problem = operands(random, &[("x", &[]), ("y", &[])]).param("function", function);
        if matches!(function, "divide" | "power") { positive(problem) } else { problem }
    });
    loss = Operator {
        // The loss is one f32, so a small step drowns in its rounding.
        step: 1e-2,
        ..Operator::of::<Loss<Vec3>>(|random| {
            let mut problem = operands(random, &[("prediction", &[3]), ("target", &[3]), ("weight", &[])]);
            let weight = problem.inputs.remove("weight").unwrap().map(|value| value.max(0.0));
            let problem = if random.rng.bool() { problem.input("mask", weight) } else { problem };
            problem.param("penalty", random.pick(&["l1", "l2", "huber"])).param("delta", 0.7)
        })
    };
    random_numbers = Operator::of::<Random>(|random| {
        let problem = Problem::default().param("shape", random.pixels()).param("seed", random.rng.u64(..));
        problem.param("distribution", random.pick(&["uniform", "normal"])).param("scale", 2.0).param("offset", -0.5)
    });
    gather = Operator::of::<Gather<f32>>(|random| {
            let [rows, width, height, count] = [50, 7, 3, 1500].map(|max| random.length(max));
            let indices = random.indices(&[height, count], -1..rows as i32 + 1);
            Problem::default().input("table", random.uniform(&[rows, width], -1.0, 1.0)).input("indices", indices)
        });
    scatter_add = Operator::of::<ScatterAdd<Vec3>>(|random| {
        let (rows, count) = (random.length(50), random.size(9000));
        let indices = random.indices(&[count], -1..rows as i32 + 1);
        Problem::default().input("values", random.uniform(&[count, 3], -1.0, 2.0)).input("indices", indices).param("rows", rows)
    });
}
