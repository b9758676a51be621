use gradiance::arithmetic::*;
use gradiance::{Result, Vec2, Vec3, Vec4};

use crate::support::{Gen, Operator, Problem, Run};
use crate::wanted;

/// Inputs by name and by the axes of their element.
fn operands(random: &mut Gen, inputs: &[(&str, &[usize])]) -> Problem {
    let common = random.pixels();
    inputs.iter().fold(Problem::default(), |problem, &(name, element)| {
        let shape = [&random.repeated(&common), element].concat();
        problem.input(name, if name == "mask" { random.mask(&shape, 0.5) } else { random.uniform(&shape, -1.0, 2.0) })
    })
}

fn run_sum(run: &Run) -> Result<()> {
    let axes: Vec<usize> = run.param("axes");
    let op = Sum::<Vec2>::new(SumInputs { x: run.input("x")? }).axes(&axes);
    run.forward("sums", op.forward(), |sums| op.forward_into(sums))?;
    op.backward(run.upstream("sums")?, wanted!(run, SumGrads<Vec2>: x))
}

fn run_scatter_add(run: &Run) -> Result<()> {
    let op = ScatterAdd::<Vec3>::new(ScatterAddInputs {
        values: run.input("values")?,
        indices: run.input("indices")?,
        rows: run.param("rows"),
    });
    run.forward("table", op.forward(), |table| op.forward_into(table))?;
    op.backward(run.upstream("table")?, wanted!(run, ScatterAddGrads<Vec3>: values))
}

operators! {
    linear_combination = Operator::new(
        "linear_combination",
        both_passes!(LinearCombination<Vec3>, LinearCombinationInputs { x, y }, LinearCombinationGrads<Vec3> { x, y } -> "value",
            |_run, op| op.a(0.5).b(-3.0)),
        |random| operands(random, &[("x", &[3]), ("y", &[3])]),
    );
    multiply = Operator::new(
        "multiply",
        both_passes!(Multiply<f32>, MultiplyInputs { x, y }, MultiplyGrads<f32> { x, y } -> "value"),
        |random| operands(random, &[("x", &[]), ("y", &[])]),
    );
    scale = Operator::new(
        "scale",
        both_passes!(Scale<Vec3>, ScaleInputs { x, factor }, ScaleGrads<Vec3> { x, factor } -> "value"),
        |random| operands(random, &[("x", &[3]), ("factor", &[])]),
    );
    lerp = Operator::new(
        "lerp",
        both_passes!(Lerp<Vec2>, LerpInputs { from, to, weight }, LerpGrads<Vec2> { from, to, weight } -> "value"),
        |random| operands(random, &[("from", &[2]), ("to", &[2]), ("weight", &[])]),
    );
    // `Vec3` has kernels of its own.
    scale_vec2 = Operator::new(
        "scale_vec2",
        both_passes!(Scale<Vec2>, ScaleInputs { x, factor }, ScaleGrads<Vec2> { x, factor } -> "value"),
        |random| operands(random, &[("x", &[2]), ("factor", &[])]),
    );
    lerp_vec3 = Operator::new(
        "lerp_vec3",
        both_passes!(Lerp<Vec3>, LerpInputs { from, to, weight }, LerpGrads<Vec3> { from, to, weight } -> "value"),
        |random| operands(random, &[("from", &[3]), ("to", &[3]), ("weight", &[])]),
    );
    clamp = Operator::new(
        "clamp",
        both_passes!(Clamp<Vec4>, ClampInputs { x }, ClampGrads<Vec4> { x } -> "value", |_run, op| op.low(-0.5).high(1.5)),
        |random| operands(random, &[("x", &[4])]),
    );
    select = Operator::new(
        "select",
        both_passes!(Select<Vec2>, SelectInputs { mask, if_set, if_clear }, SelectGrads<Vec2> { if_set, if_clear } -> "value"),
        |random| operands(random, &[("mask", &[]), ("if_set", &[2]), ("if_clear", &[2])]),
    );
    sigmoid = Operator::new(
        "sigmoid",
        both_passes!(Sigmoid<f32>, SigmoidInputs { x }, SigmoidGrads<f32> { x } -> "value"),
        |random| operands(random, &[("x", &[])]),
    );
    dot = Operator::new(
        "dot",
        both_passes!(Dot, DotInputs { x, y }, DotGrads { x, y } -> "value"),
        |random| operands(random, &[("x", &[3]), ("y", &[3])]),
    );
    normalize = Operator::new(
        "normalize",
        both_passes!(Normalize, NormalizeInputs { x }, NormalizeGrads { x } -> "value"),
        |random| operands(random, &[("x", &[3])]),
    );
    sum = Operator::new("sum", run_sum, |random| {
        operands(random, &[("x", &[2])]).param("axes", (0..3).filter(|_| random.rng.bool()).collect::<Vec<_>>())
    });
    gather = Operator::new(
        "gather",
        both_passes!(Gather<f32>, GatherInputs { table, indices }, GatherGrads<f32> { table } -> "values"),
        |random| {
            let [rows, width, height, count] = [50, 7, 3, 1500].map(|max| random.length(max));
            let indices = random.indices(&[height, count], -1..rows as i32 + 1);
            Problem::default().input("table", random.uniform(&[rows, width], -1.0, 1.0)).input("indices", indices)
        },
    );
    scatter_add = Operator::new("scatter_add", run_scatter_add, |random| {
        let (rows, count) = (random.length(50), random.size(9000));
        let indices = random.indices(&[count], -1..rows as i32 + 1);
        Problem::default().input("values", random.uniform(&[count, 3], -1.0, 2.0)).input("indices", indices).param("rows", rows)
    });
}
