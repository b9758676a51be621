//! Positional encoding.

use gradiance::Result;
use gradiance::encoding::*;

use crate::{Bench, both_passes};

const OP: &str = "positional_encoding";

pub fn run(bench: &Bench) -> Result<()> {
    let samples = bench.scaled(1 << 22, 1 << 18);
    let crop = bench.scaled(262, 64);
    let workloads: [(&str, &[usize], usize, usize, bool); 5] = [
        ("nerf", &[samples, 3], 10, 1, true),
        ("nerf_bare", &[samples, 3], 10, 1, false),
        ("gancraft", &[1, crop, crop, 24, 24], 4, 4, false),
        ("sky", &[1, 262, 262, 1, 3], 5, 4, true),
        ("planar", &[bench.scaled(8, 1), 32, 256, 256], 4, 1, false),
    ];
    for (workload, shape, frequencies, axis, include_input) in workloads {
        if !bench.wants(workload, &[OP]) {
            continue;
        }
        let mut encoded = shape.to_vec();
        encoded[axis] *= 2 * frequencies + usize::from(include_input);
        let x = bench.uniform::<f32>(shape, -1.0, 1.0)?;
        let d_y = bench.normal::<f32>(&encoded)?;
        let op = PositionalEncoding::new(PositionalEncodingInputs { x: x.view(), frequencies })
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
    }
    Ok(())
}
