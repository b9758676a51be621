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
    sum = Operator::of::<Sum<Vec2>>(|random| {
        operands(random, &[("x", &[2])]).param("axes", (0..3).filter(|_| random.rng.bool()).collect::<Vec<_>>())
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
