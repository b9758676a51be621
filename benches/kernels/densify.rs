//! Starting from points, and both ways to densify. Rows that wait for the device include that wait.

use fastrand::Rng;
use gradiance::splats::*;
use gradiance::{Result, Vec2, Vec3};

use crate::Bench;
use crate::inputs::{bytes, normal3};

type Cloud = (&'static str, fn(&mut Rng) -> Vec3);

const CLOUDS: [Cloud; 3] = [
    ("cloud_normal", normal3),
    ("cloud_sphere", |rng| normal3(rng).normalize()),
    ("cloud_nested", |rng| normal3(rng) * 0.1f32.powi(rng.i32(0..12))),
];
const NAME: &str = "densify";

pub fn run(bench: &Bench) -> Result<()> {
    let count = bench.scaled(1_000_000, 100_000);
    for (name, point) in CLOUDS.into_iter().filter(|(name, _)| bench.wants(name, &["neighbor_distance"])) {
        let points = bench.generate(&[count], |rng, _| point(rng))?;
        let op = NeighborDistance::new(NeighborDistanceInputs { points: points.view() });
        bench.row(name, "neighbor_distance", "fwd", 16 * count, || op.forward())?;
    }
    if !bench.wants(NAME, &["from_points", "statistics", "default", "default_capped", "mcmc", "mcmc_noise"]) {
        return Ok(());
    }

    let mut gaussians = Gaussians {
        means: bench.normal(&[count])?,
        quats: bench.normal(&[count])?,
        scales: bench.uniform(&[count], -7.0, -4.0)?,
        opacities: bench.uniform(&[count], -6.0, 4.0)?,
        coeffs: bench.normal(&[count, 16, 3])?,
    };
    let views = gaussians.views();
    let geometry = bytes(views.means) + bytes(views.quats) + bytes(views.scales) + bytes(views.opacities);
    let all = geometry + bytes(views.coeffs);
    bench.row(NAME, "from_points", "fwd", 24 * count + all, || FromPoints::new(1).build(views.means, views.scales))?;

    // A tenth of the Gaussians pass the threshold.
    let d_means2d = bench.generate(&[1, count], |rng, _| Vec2::X * rng.f32() * 2e-4 / 0.9 / 960.0)?;
    let radii = bench.device.full(3, [1, count, 2])?;
    let mut statistics = Statistics::new(&bench.device, count)?;
    bench.row(NAME, "statistics", "fwd", 32 * count, || statistics.add(d_means2d.view(), radii.view(), 1080, 1920))?;
    for (op, cap) in [("default", usize::MAX), ("default_capped", count)] {
        bench.row(NAME, op, "fwd", 2 * all, || {
            let mut statistics = Statistics::new(&bench.device, count)?;
            statistics.add(d_means2d.view(), radii.view(), 1080, 1920)?;
            Densify::new(1.0, 1).cap(cap).after_step(600, views, &mut statistics)
        })?;
    }

    let mcmc = Mcmc::new(1).cap(2 * count);
    bench.row(NAME, "mcmc", "fwd", 2 * all, || mcmc.after_step(600, views))?;
    let Gaussians { means, quats, scales, opacities, .. } = &mut gaussians;
    bench.row(NAME, "mcmc_noise", "fwd", geometry + 12 * count, || {
        mcmc.add_noise(0, 1.6e-4, means.view_mut(), quats.view(), scales.view(), opacities.view())
    })
}
