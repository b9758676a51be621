//! Hash grids, networks and SSIM on one thread of the CPU, each beside a plain loop over its formula.

use gradiance::fields::*;
use gradiance::splats::{Padding, Ssim, SsimInputs, SsimTargets};
use gradiance::{Grad, Result, View, ViewMut};

use crate::Bench;
use crate::scalar::{NAME, Rows};

const POINTS: usize = 1 << 14;

fn uniform(bench: &Bench, count: usize, low: f32) -> Result<Vec<f32>> {
    bench.uniform::<f32>(&[count], low, 1.0)?.to_vec()
}

/// Calls `visit` with the first float of the encoding and of the table, and the weight, for every corner of every level.
fn for_each_corner(points: &[f32], layout: GridLayout, mut visit: impl FnMut(usize, usize, f32)) {
    let mut first_row = 0;
    for level in 0..layout.levels {
        let exponent = level as f32 * f64::from(layout.growth).log2() as f32;
        let scale = f64::from(exponent).exp2() as f32 * layout.base_resolution as f32 - 1.0;
        let side = scale.ceil() as usize + 1;
        let rows = side.pow(3).next_multiple_of(8).min(1 << layout.log2_table_size);
        for (index, point) in points.as_chunks::<3>().0.iter().enumerate() {
            let place = point.map(|x| x.mul_add(scale, 0.5));
            for corner in 0..8 {
                let is_upper = |axis: usize| corner >> axis & 1 == 1;
                let [a, b, c] = [0, 1, 2].map(|axis| place[axis] as usize + usize::from(is_upper(axis)));
                let weight = |axis: usize| if is_upper(axis) { place[axis].fract() } else { 1.0 - place[axis].fract() };
                let row = if side.pow(3) <= rows {
                    a + side * (b + side * c)
                } else {
                    a ^ (2_654_435_761 * b) ^ (805_459_861 * c)
                };
                visit(
                    2 * (index * layout.levels + level),
                    2 * (first_row + row % rows),
                    weight(0) * weight(1) * weight(2),
                );
            }
        }
        first_row += rows;
    }
}

fn hash_grid(rows: &Rows<'_>) -> Result<()> {
    let layout = GridLayout::default();
    let (table_shape, shape) = (layout.table_shape()?, [POINTS, layout.outputs()]);
    let (points, table) = (uniform(rows.bench, 3 * POINTS, 0.0)?, uniform(rows.bench, 2 * table_shape[0], -1.0)?);
    let d_y = uniform(rows.bench, POINTS * shape[1], -1.0)?;
    let view = |values, shape: [usize; 2]| View::from_slice(&rows.cpu, values, shape);
    let op = HashGrid::new(HashGridInputs { points: view(&points, [POINTS, 3])?, table: view(&table, table_shape)? });
    rows.pair(
        "hash_grid",
        "fwd",
        [table.len(), d_y.len()],
        |y| op.forward_into(y.reshape(shape)?),
        |y| {
            y.fill(0.0);
            for_each_corner(&points, layout, |at, row, weight| {
                (0..2).for_each(|k| y[at + k] += weight * table[row + k])
            });
        },
    )?;
    let upstream = view(&d_y, shape)?;
    let ours = |out: ViewMut<'_, f32>| {
        op.backward(upstream, HashGridGrads::default().table(Grad::set(out.reshape(table_shape)?)))
    };
    rows.pair("hash_grid", "bwd", [d_y.len(), table.len()], ours, |sums| {
        sums.fill(0.0);
        for_each_corner(&points, layout, |at, row, weight| (0..2).for_each(|k| sums[row + k] += weight * d_y[at + k]));
    })
}

const SIZES: [usize; 4] = [32, 64, 64, 16];

/// What each layer reads, and then the output.
fn activations(x: &[f32], mut weights: &[f32]) -> [[f32; 64]; 4] {
    let mut values = [[0.0; 64]; 4];
    values[0][..x.len()].copy_from_slice(x);
    for layer in 0..3 {
        for unit in 0..SIZES[layer + 1] {
            let row;
            (row, weights) = weights.split_at(SIZES[layer]);
            let sum: f32 = row.iter().zip(&values[layer]).map(|(weight, value)| weight * value).sum();
            values[layer + 1][unit] = if layer < 2 { sum.max(0.0) } else { sum };
        }
    }
    values
}

fn mlp(rows: &Rows<'_>) -> Result<()> {
    let layout = NetworkLayout::default().inputs(SIZES[0]).outputs(SIZES[3]);
    let (x, d_y) = (uniform(rows.bench, POINTS * SIZES[0], -1.0)?, uniform(rows.bench, POINTS * SIZES[3], -1.0)?);
    let tensor = layout.initial_weights(&rows.cpu, 1)?;
    let (weights, shape) = (tensor.to_vec()?, [POINTS, SIZES[3]]);
    let inputs = MlpInputs { x: View::from_slice(&rows.cpu, &x, [POINTS, SIZES[0]])?, weights: tensor.view() };
    let (op, upstream) = (Mlp::new(inputs).network(layout), View::from_slice(&rows.cpu, &d_y, shape)?);
    rows.pair(
        "mlp",
        "fwd",
        [x.len(), d_y.len()],
        |y| op.forward_into(y.reshape(shape)?),
        |y| {
            for (x, y) in x.chunks(SIZES[0]).zip(y.chunks_mut(SIZES[3])) {
                y.copy_from_slice(&activations(x, &weights)[3][..SIZES[3]]);
            }
        },
    )?;
    let ours = |out: ViewMut<'_, f32>| op.backward(upstream, MlpGrads::default().weights(Grad::set(out)));
    rows.pair("mlp", "bwd", [x.len() + d_y.len(), weights.len()], ours, |sums| {
        sums.fill(0.0);
        for (x, d_y) in x.chunks(SIZES[0]).zip(d_y.chunks(SIZES[3])) {
            let (values, mut slopes, mut end) = (activations(x, &weights), [0.0; 64], weights.len());
            slopes[..d_y.len()].copy_from_slice(d_y);
            for layer in (0..3).rev() {
                let mut earlier = [0.0; 64];
                for unit in (0..SIZES[layer + 1]).rev() {
                    end -= SIZES[layer];
                    for term in 0..SIZES[layer] {
                        sums[end + term] += slopes[unit] * values[layer][term];
                        earlier[term] += slopes[unit] * weights[end + term];
                    }
                }
                slopes = std::array::from_fn(|unit| if values[layer][unit] > 0.0 { earlier[unit] } else { 0.0 });
            }
        }
    })
}

fn blur(window: [f32; 11], moments: impl Fn(usize) -> [f32; 5]) -> [f32; 5] {
    (0..11)
        .map(|tap| (window[tap], moments(tap)))
        .fold([0.0; 5], |sums, (weight, own)| std::array::from_fn(|k| sums[k] + weight * own[k]))
}

/// The plain loop blurs along rows and then along columns, as ours does.
fn ssim(rows: &Rows<'_>) -> Result<()> {
    const SIDE: usize = 512;
    const INNER: usize = SIDE - 10;
    let (image, target) = (uniform(rows.bench, 3 * SIDE * SIDE, 0.0)?, uniform(rows.bench, 3 * SIDE * SIDE, 0.0)?);
    let view = |values| View::from_slice(&rows.cpu, values, [1, SIDE, SIDE, 3]);
    let op = Ssim::new(SsimInputs { image: view(&image)?, target: view(&target)? }).padding(Padding::Valid);
    let bell: [f32; 11] = std::array::from_fn(|tap| (-(tap as f32 - 5.0).powi(2) / 4.5).exp());
    let window = bell.map(|weight| weight / bell.iter().sum::<f32>());
    let ours = |map: ViewMut<'_, f32>| op.forward_into(SsimTargets::default().map(map.reshape([1, INNER, INNER, 3])?));
    rows.pair("ssim", "fwd", [2 * image.len(), 3 * INNER * INNER], ours, |map| {
        let along = |at: usize| {
            let first = at / (3 * INNER) * 3 * SIDE + at % (3 * INNER);
            blur(window, |tap| {
                let (x, y) = (image[first + 3 * tap], target[first + 3 * tap]);
                [x, y, x * x, y * y, x * y]
            })
        };
        let blurred = Vec::from_iter((0..3 * INNER * SIDE).map(along));
        for (at, value) in map.iter_mut().enumerate() {
            let [x, y, xx, yy, xy] = blur(window, |tap| blurred[at + 3 * INNER * tap]);
            *value = (2.0 * x * y + 1e-4) * (2.0 * (xy - x * y) + 9e-4)
                / ((x * x + y * y + 1e-4) * (xx - x * x + yy - y * y + 9e-4));
        }
    })
}

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.wants(NAME, &["hash_grid", "mlp", "ssim"]) {
        return Ok(());
    }
    let rows = Rows::new(bench);
    [hash_grid, mlp, ssim].iter().try_for_each(|pair| pair(&rows))
}
