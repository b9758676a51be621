//! Positional encoding, and on the CPU a plain loop over the same formula to compare it with.

use std::f32::consts::PI;

use gradiance::Result;
use gradiance::encoding::*;

use crate::{Bench, both_passes};

const OP: &str = "positional_encoding";

pub fn run(bench: &Bench) -> Result<()> {
    let (samples, crop) = (bench.scaled(1 << 22, 1 << 18), bench.scaled(262, 64));
    let workloads: [(&str, &[usize], usize, usize, bool); 5] = [
        ("nerf", &[samples, 3], 10, 1, true),
        ("nerf_bare", &[samples, 3], 10, 1, false),
        ("gancraft", &[1, crop, crop, 24, 24], 4, 4, false),
        ("sky", &[1, 262, 262, 1, 3], 5, 4, true),
        ("planar", &[bench.scaled(8, 1), 32, 256, 256], 4, 1, false),
    ];
    for (workload, shape, degrees, axis, include_input) in workloads {
        if !bench.wants(workload, &[OP]) {
            continue;
        }
        let mut encoded = shape.to_vec();
        encoded[axis] *= 2 * degrees + usize::from(include_input);
        let (x, d_y) = (bench.uniform::<f32>(shape, -1.0, 1.0)?, bench.normal::<f32>(&encoded)?);
        let op = PositionalEncoding::new(PositionalEncodingInputs { x: x.view(), degrees })
            .axis(axis as isize)
            .include_input(include_input);
        both_passes!(
            bench,
            workload,
            "positional_encoding",
            op,
            [x.view()],
            d_y.view(),
            PositionalEncodingGrads { x: x.view() }
        );
        if !bench.device.is_gpu() {
            plain_loops(bench, workload, x.to_vec()?, d_y.to_vec()?, shape[axis..].iter().product(), degrees)?;
        }
    }
    Ok(())
}

/// One thread, and the standard library's `sin_cos`.
fn plain_loops(bench: &Bench, workload: &str, x: Vec<f32>, d_y: Vec<f32>, width: usize, degrees: usize) -> Result<()> {
    let (blocks, mut y, mut d_x) = (d_y.len() / x.len(), d_y.clone(), x.clone());
    let sin_cos = |x: f32, degree: usize| (PI * (1 << degree) as f32 * x).sin_cos();
    let include_input = blocks > 2 * degrees;
    bench.row(workload, "plain_loop", "fwd", 4 * (x.len() + y.len()), || {
        for (x, y) in x.chunks(width).zip(y.chunks_mut(blocks * width)) {
            for degree in 0..degrees {
                for column in 0..width {
                    let place = 2 * degree * width + column;
                    (y[place], y[place + width]) = sin_cos(x[column], degree);
                }
            }
            if include_input {
                y[2 * degrees * width..].copy_from_slice(x);
            }
        }
        Ok(std::hint::black_box(&y).len())
    })?;
    bench.row(workload, "plain_loop", "bwd", 4 * (2 * x.len() + d_y.len()), || {
        for ((x, d_x), d_y) in x.chunks(width).zip(d_x.chunks_mut(width)).zip(d_y.chunks(blocks * width)) {
            for column in 0..width {
                let term = |degree| {
                    let ((sin, cos), place) = (sin_cos(x[column], degree), 2 * degree * width + column);
                    PI * (1 << degree) as f32 * (cos * d_y[place] - sin * d_y[place + width])
                };
                let direct = if include_input { d_y[2 * degrees * width + column] } else { 0.0 };
                d_x[column] = direct + (0..degrees).map(term).sum::<f32>();
            }
        }
        Ok(std::hint::black_box(&d_x).len())
    })
}
