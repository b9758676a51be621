use gradiance::Device;
use gradiance::fields::*;

use crate::support::{Array, Gen, Operator, Problem, Scale};

/// Rounding to f16 moves a hidden unit by about a thousandth of its layer's size. No unit is drawn this near to switching.
const MARGIN: f64 = 0.01;

fn grid(random: &mut Gen) -> (Problem, GridLayout) {
    let is_small = random.scale != Scale::Varied;
    let smooth = random.rng.bool();
    let layout = GridLayout::default()
        .dimensions(random.pick(&[2, 3]))
        .features(random.pick(&[1, 2, 2, 4, 8]))
        .levels(random.rng.usize(1..=if is_small { 3 } else { 11 }))
        .log2_table_size(random.rng.usize(5..=9))
        .base_resolution(random.rng.usize(2..=5))
        .growth(random.number(1.0, 1.6))
        .interpolation(if smooth { Interpolation::Smoothstep } else { Interpolation::Linear });
    let problem = Problem::default()
        .input("table", random.uniform(&layout.table_shape().unwrap(), random.unless_sweeping(-1.0, 0.0), 1.0))
        .param("levels", layout.levels)
        .param("log2_table_size", layout.log2_table_size)
        .param("base_resolution", layout.base_resolution)
        .param("growth", layout.growth)
        .param("interpolation", if smooth { "smoothstep" } else { "linear" });
    (problem, layout)
}

/// A walk with jumps, so that neighbours share cells at times.
fn points(random: &mut Gen, count: usize, dimensions: usize) -> Array {
    let mut points = random.uniform(&[count, dimensions], -0.1, 1.1);
    for point in 1..count {
        if random.rng.bool() {
            for at in point * dimensions..(point + 1) * dimensions {
                points.values[at] = f64::from(points.values[at - dimensions] as f32 + random.number(-0.03, 0.03));
            }
        }
    }
    points
}

fn lookup(random: &mut Gen) -> (Problem, [usize; 2]) {
    let count = random.length(600);
    let (problem, layout) = grid(random);
    (problem.input("points", points(random, count, layout.dimensions)), [count, layout.outputs()])
}

fn cotangent(random: &mut Gen) -> Problem {
    let (problem, shape) = lookup(random);
    problem.input("cotangent", random.uniform(&shape, random.unless_sweeping(-1.0, 0.0), 1.0))
}

fn network(random: &mut Gen, problem: Problem, inputs: usize) -> (Problem, NetworkLayout) {
    let is_small = random.scale != Scale::Varied;
    let layout = NetworkLayout::default()
        .inputs(inputs)
        .width(if is_small { 16 } else { random.pick(&[16, 32, 64]) })
        .hidden_layers(random.rng.usize(1..=2))
        .outputs(random.rng.usize(2..=if is_small { 4 } else { 20 }));
    // A lone output is often mere cancellation, except with the sweep's positive weights.
    let layout = layout.outputs(random.unless_sweeping(layout.outputs, layout.outputs - 1));
    let weights = layout.initial_weights(&Device::cpu(), random.rng.u64(..)).unwrap().to_vec().unwrap();
    let weights = Array::from_fn(&[weights.len()], |at| random.unless_sweeping(weights[at], weights[at].abs() / 4.0));
    let problem = problem
        .input("weights", weights)
        .param("width", layout.width)
        .param("hidden_layers", layout.hidden_layers)
        .param("outputs", layout.outputs)
        .param("output_activation", random.pick(&["none", "relu", "sigmoid", "exp"]));
    let bias = random.uniform(&[layout.biases().unwrap()], random.unless_sweeping(-0.3, 0.0), 0.3);
    (if random.rng.bool() { problem.input("bias", bias) } else { problem }, layout)
}

/// Whether every unit keeps the margin for this input.
fn is_clear_of_kinks(problem: &Problem, layout: NetworkLayout, input: &[f64], padding: f64) -> bool {
    let mut values = input.to_vec();
    values.resize(input.len().next_multiple_of(16), padding);
    let mut weights = &problem.inputs["weights"].values[..];
    for layer in 0..=layout.hidden_layers {
        let units = if layer < layout.hidden_layers { layout.width } else { layout.outputs };
        let bias = |unit| problem.inputs.get("bias").map_or(0.0, |bias| bias.values[layer * layout.width + unit]);
        let product = |row: &[f64]| row.iter().zip(&values).map(|(weight, value)| weight * value).sum::<f64>();
        let rows = weights.chunks(values.len()).take(units).enumerate();
        let sums: Vec<f64> = rows.map(|(unit, row)| product(row) + bias(unit)).collect();
        let size = (sums.iter().map(|sum| sum * sum).sum::<f64>() / units as f64).sqrt();
        if sums.iter().any(|sum| sum.abs() < MARGIN * size) {
            return false;
        }
        weights = &weights[units * values.len()..];
        values = sums.iter().map(|sum| sum.max(0.0)).collect();
    }
    true
}

/// `count` of the rows for which `is_clear` holds, over and over if they are too few.
fn clear_rows(candidates: &Array, count: usize, is_clear: impl Fn(usize) -> bool) -> Array {
    let columns = candidates.shape[1];
    let rows: Vec<_> = (0..candidates.shape[0]).filter(|&row| is_clear(row)).take(count).collect();
    Array::from_fn(&[count, columns], |at| {
        candidates.values[rows[at / columns % rows.len()] * columns + at % columns] as f32
    })
}

fn rows(random: &mut Gen) -> Problem {
    let count = random.length(200);
    let inputs = random.rng.usize(2..=if random.scale == Scale::Varied { 40 } else { 6 });
    let (problem, layout) = network(random, Problem::default(), inputs);
    let x = random.uniform(&[2 * count + 50, inputs], random.unless_sweeping(-1.0, 0.0), 1.0);
    let x = clear_rows(&x, count, |row| is_clear_of_kinks(&problem, layout, &x.values[row * inputs..][..inputs], 1.0));
    problem.input("x", x)
}

fn samples(random: &mut Gen) -> Problem {
    let count = random.length(200);
    let (problem, grid) = grid(random);
    let (problem, layout) = network(random, problem, grid.outputs());
    let points = points(random, 2 * count + 200, grid.dimensions);
    let cpu = Device::cpu();
    let upload = |array: &Array| {
        cpu.upload(&Vec::from_iter(array.values.iter().map(|&value| value as f32)), &array.shape).unwrap()
    };
    let tensors = (upload(&points), upload(&problem.inputs["table"]));
    let encoding =
        HashGrid::new(HashGridInputs { points: tensors.0.view(), table: tensors.1.view() }).grid(grid).forward();
    let encoding = Array::download(encoding.unwrap().view()).unwrap().values;
    let is_clear =
        |row: usize| is_clear_of_kinks(&problem, layout, &encoding[row * layout.inputs..][..layout.inputs], 0.0);
    let points = clear_rows(&points, count, is_clear);
    problem.input("points", points)
}

/// A row's factor may happen to be 0, which keeps out any number but not a NaN.
const OF_LOOKUPS: &[(&str, &str)] = &[("in.table", "din.points"), ("in.table", "out.gradient")];

/// A GPU rounds to f16, and the CPU must be exact to f32.
const fn rounding(operator: Operator) -> Operator {
    Operator {
        tolerance: 5e-3,
        cpu_rel_l2: 1e-4,
        // A short step of a faint weight would move the output by less than it is rounded.
        steps: &[("weights", 4e-3), ("table", 4e-3)],
        // A matrix product multiplies by the zeros of inactive units too. That rows stay apart has a test of its own.
        spreads: &[
            ("in.x", ""),
            ("in.table", "out.y"),
            ("in.weights", ""),
            ("in.bias", ""),
            ("in.table", "din."),
            ("", "din.weights"),
            ("", "din.bias"),
        ],
        ..operator
    }
}

operators! {
    hash_grid = Operator { spreads: OF_LOOKUPS, ..Operator::of::<HashGrid>(|random| lookup(random).0) };
    hash_grid_gradient = Operator { spreads: OF_LOOKUPS, ..Operator::of::<HashGridGradient>(cotangent) };
    mlp = rounding(Operator::of::<Mlp>(rows));
    field = rounding(Operator::of::<Field>(samples));
}
