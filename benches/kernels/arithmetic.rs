//! The glue operators, on an image of 3-vectors.

use gradiance::arithmetic::*;
use gradiance::{Result, Vec3};

use crate::{Bench, both_passes};

const NAME: &str = "image_4k";
const OPS: [&str; 19] = [
    "linear_combination",
    "multiply",
    "scale",
    "lerp",
    "clamp",
    "select",
    "sigmoid",
    "dot",
    "normalize",
    "cross",
    "length",
    "unary",
    "binary",
    "loss",
    "random",
    "mean",
    "sum",
    "gather",
    "scatter_add",
];

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.wants(NAME, &OPS) {
        return Ok(());
    }
    let shape = [bench.scaled(1 << 23, 1 << 20)];
    let rows = bench.scaled(1 << 20, 1 << 16);
    let x = bench.normal::<Vec3>(&shape)?;
    let y = bench.normal::<Vec3>(&shape)?;
    let weight = bench.uniform::<f32>(&shape, 0.0, 1.0)?;
    let d = bench.normal::<Vec3>(&shape)?;
    let mask = bench.generate(&shape, |rng, _| u8::from(rng.bool()))?;
    let indices = bench.generate(&shape, |rng, _| rng.i32(0..rows as i32))?;
    let x = x.view();
    let y = y.view();
    let weight = weight.view();
    let d = d.view();
    let mask = mask.view();
    let indices = indices.view();
    let table = y.slice(0, ..rows)?;

    both_passes!(bench, NAME, "linear_combination", LinearCombination::new(LinearCombinationInputs { x, y }), [x, y], d,
        LinearCombinationGrads<Vec3> { x: x, y: y });
    both_passes!(bench, NAME, "multiply", Multiply::new(MultiplyInputs { x, y }), [x, y], d, MultiplyGrads<Vec3> { x: x, y: y });
    both_passes!(bench, NAME, "scale", Scale::new(ScaleInputs { x, factor: weight }), [x, weight], d, ScaleGrads<Vec3> { x: x, factor: weight });
    both_passes!(bench, NAME, "lerp", Lerp::new(LerpInputs { from: x, to: y, weight }), [x, y, weight], d,
        LerpGrads<Vec3> { from: x, to: y, weight: weight });
    both_passes!(bench, NAME, "clamp", Clamp::new(ClampInputs { x }), [x], d, ClampGrads<Vec3> { x: x });
    both_passes!(bench, NAME, "select", Select::new(SelectInputs { mask, if_set: x, if_clear: y }), [x, y], d,
        SelectGrads<Vec3> { if_set: x, if_clear: y });
    both_passes!(bench, NAME, "sigmoid", Sigmoid::new(SigmoidInputs { x }), [x], d, SigmoidGrads<Vec3> { x: x });
    both_passes!(bench, NAME, "dot", Dot::new(DotInputs { x, y }), [x, y], weight, DotGrads { x: x, y: y });
    both_passes!(bench, NAME, "normalize", Normalize::new(NormalizeInputs { x }), [x], d, NormalizeGrads { x: x });
    both_passes!(bench, NAME, "cross", Cross::new(CrossInputs { x, y }), [x, y], d, CrossGrads { x: x, y: y });
    both_passes!(bench, NAME, "length", Length::new(LengthInputs { x }), [x], weight, LengthGrads { x: x });
    both_passes!(bench, NAME, "unary", Unary::new(UnaryInputs { x }).function(UnaryFunction::Sin), [x], d, UnaryGrads<Vec3> { x: x });
    both_passes!(bench, NAME, "binary", Binary::new(BinaryInputs { x, y }).function(BinaryFunction::Divide), [x, y], d,
        BinaryGrads<Vec3> { x: x, y: y });
    both_passes!(bench, NAME, "loss", Loss::new(LossInputs { prediction: x, target: y }).penalty(Penalty::Huber), [x, y],
        weight.slice(0, ..1)?, LossGrads<Vec3> { prediction: x });
    // Each of these is the other's backward pass, or a plain copy.
    let image = size_of::<Vec3>() * shape[0];
    let listed = size_of::<Vec3>() * rows + size_of::<i32>() * shape[0];
    bench.row(NAME, "sum", "fwd", image, || Sum::new(SumInputs { x }).forward())?;
    bench.row(NAME, "mean", "fwd", image, || Mean::new(MeanInputs { x }).forward())?;
    bench.row(NAME, "random", "fwd", image, || {
        let inputs = RandomInputs { device: &bench.device, shape: &[shape[0], 3], seed: 1 };
        Random::new(inputs).distribution(Distribution::Normal).forward()
    })?;
    bench.row(NAME, "gather", "fwd", image + listed, || Gather::new(GatherInputs { table, indices }).forward())?;
    bench.row(NAME, "scatter_add", "fwd", image + listed, || {
        ScatterAdd::new(ScatterAddInputs { values: x, indices, rows }).forward()
    })
}
