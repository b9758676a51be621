use gradiance::Vec3;
use gradiance::fields::*;

use super::volume::packed;
use crate::support::{Gen, Operator, Problem};

fn intervals(random: &mut Gen) -> Problem {
    let (problem, samples) = packed(random);
    // They rise through all rays, so that later ones start far from 0.
    let mut end = 0.0;
    let lower = random.uniform(&[samples], 0.02, 0.1).map(|gap| {
        end += gap;
        f64::from(end as f32)
    });
    let upper = lower.map(|lower| f64::from(lower as f32 + random.number(0.005, 0.02)));
    problem.input("weights", random.uniform(&[samples], 0.0, 0.5)).input("lower", lower).input("upper", upper)
}

fn rays_and_cells(random: &mut Gen) -> Problem {
    let rays = random.length(150);
    let side = random.extent(9);
    let levels = random.pick(&[1, 2, 4]);
    let share_set = random.pick(&[0.3, 0.9]);
    let mut problem = Problem::default()
        .input("origins", random.vectors(&[rays], |random| random.near(Vec3::ZERO, 1.5)))
        .input("directions", random.uniform(&[rays, 3], -1.0, 1.0))
        .input("occupancy", random.mask(&[levels, side, side, side], share_set))
        .param("spacing", random.unless_sweeping(0.03, 0.2))
        .param("growth", random.pick(&[0.0, 0.02, 0.3]))
        .param("near", random.pick(&[0.0, 0.2]))
        .param("far", random.pick(&[2.5, 1e9]));
    if random.rng.bool() {
        problem = problem.input("jitter", random.uniform(&[rays], 0.0, 1.0));
    }
    if random.rng.bool() { problem.input("limits", random.indices(&[rays], 0..70)) } else { problem }
}

operators! {
    sh_encoding = Operator::of::<ShEncoding>(|random| {
        let count = random.length(3000);
        let directions = random.vectors(&[count], |random| random.near(Vec3::ZERO, 1.0).normalize() * random.number(0.7, 1.1));
        Problem::default().input("directions", directions).param("degree", random.rng.usize(1..=8))
    });
    contract = Operator::of::<Contract>(|random| {
        let shape = random.pixels();
        let points = random.vectors(&shape, |random| {
            let spread = random.pick(&[0.9, 2.0, 6.0]);
            random.near(Vec3::ZERO, spread)
        });
        let problem = Problem::default().input("points", points);
        problem.param("norm", random.pick(&["l2", "max"])).param("to_unit_cube", random.rng.bool())
    });
    distortion_loss = Operator::of::<DistortionLoss>(intervals);
    march_rays = Operator::of::<MarchRays>(rays_and_cells);
    march_rays_in_capacity = Operator {
        generate: |random| rays_and_cells(random).param("capacity", random.pick(&[7, 300, 9000])),
        ..march_rays
    };
    next_wave = Operator::of::<NextWave>(|random| {
        let rays = [random.length(3000)];
        let problem = Problem::default().input("used", random.indices(&rays, 0..9)).param("growth", random.pick(&[2, 4]));
        problem.input("found", random.indices(&rays, 0..9)).input("limits", random.indices(&rays, -1..9)).input("counts", random.indices(&rays, 0..9))
    });
}
