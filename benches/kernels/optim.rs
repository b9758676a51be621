//! Adam on voxel grids.

use gradiance::optim::*;
use gradiance::{Result, Vec3};

use crate::Bench;

/// Where a node lies, in a grid over the cube from -1 to 1.
pub fn node_position(side: usize, node: usize) -> Vec3 {
    let index = Vec3::new((node / side / side) as f32, (node / side % side) as f32, (node % side) as f32);
    index * 2.0 / (side - 1) as f32 - 1.0
}

/// The signed distance of a grid's node from a ball in a ring.
pub fn solid_distance(side: usize, node: usize) -> f32 {
    let point = node_position(side, node);
    (point.length() - 0.45).min((point.x.hypot(point.y) - 0.7).hypot(point.z) - 0.12)
}

pub fn run(bench: &Bench) -> Result<()> {
    let side = bench.scaled(160, 64);
    for channels in [1, 12] {
        for suffix in ["", "-sparse", "-rate"] {
            let name = format!("grid-c{channels}{suffix}");
            let shape = [side, side, side, channels];
            if !bench.wants(&name, &["adam_step"]) {
                continue;
            }
            let live = |index: usize| suffix != "-sparse" || solid_distance(side, index / channels).abs() < 0.05;
            let grad = bench.generate(&shape, |rng, index| if live(index) { 2.0 * rng.f32() - 1.0 } else { 0.0 })?;
            let mut value = bench.uniform::<f32>(&shape, -1.0, 1.0)?;
            let rate = bench.uniform(&shape, 0.0, 1.0)?;
            let mut state = AdamState::new(&bench.device, shape)?;
            let op =
                AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.1 }).beta2(0.99).skip_zero(suffix == "-sparse");
            let (op, reads) = if suffix == "-rate" { (op.rate(rate.view()), 2) } else { (op, 1) };
            let updated = (0..side.pow(3)).filter(|node| live(node * channels)).count();
            let min_bytes = 4 * channels * (reads * side.pow(3) + 6 * updated);
            bench.row(&name, "adam_step", "fwd", min_bytes, || op.apply(value.view_mut(), &mut state))?;
        }
    }
    Ok(())
}
