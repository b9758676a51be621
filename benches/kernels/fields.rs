//! Harmonics, contraction, the distortion loss, and marching through occupancy grids.

use gradiance::arithmetic::{Length, LengthInputs};
use gradiance::fields::*;
use gradiance::{Grad, Result, Storage, Vec3};

use crate::inputs::{bytes, normal3, stored_bytes};
use crate::{Bench, both_passes};

/// In bf16 and channel-first, as the peer has it, and then in the layout that `forward` gives.
fn harmonics(bench: &Bench) -> Result<()> {
    let count = bench.scaled(1 << 22, 1 << 18);
    for workload in ["directions", "directions-f32"].into_iter().filter(|name| bench.wants(name, &["sh_encoding"])) {
        let (storage, shape, axes) = match workload {
            "directions" => (Storage::Bf16, [16, count], [1, 0]),
            _ => (Storage::F32, [count, 16], [0, 1]),
        };
        let directions = bench.generate(&[count], |rng, _| normal3(rng).normalize())?;
        let d_y = bench.normal::<f32>(&shape)?.view().to_storage(storage)?;
        let mut y = d_y.view().to_tensor()?;
        let op = ShEncoding::new(ShEncodingInputs { directions: directions.view(), degree: 4 });
        let moved = bytes(directions.view()) + stored_bytes(d_y.view());
        bench.row(workload, "sh_encoding", "fwd", moved, || op.forward_into(y.view_mut().permute(axes)?))?;
        bench.row(workload, "sh_encoding", "bwd", moved + bytes(directions.view()), || {
            let mut gradient = bench.fresh([count])?;
            op.backward(d_y.view().permute(axes)?, ShEncodingGrads::default().directions(Grad::set(&mut gradient)))
        })?;
    }
    Ok(())
}

fn contraction(bench: &Bench) -> Result<()> {
    let count = [bench.scaled(1 << 24, 1 << 20)];
    let points = bench.generate(&count, |rng, _| 2.0 * normal3(rng))?;
    let d_y = bench.normal::<Vec3>(&count)?;
    let op = Contract::new(ContractInputs { points: points.view() }).to_unit_cube(true);
    both_passes!(
        bench,
        "scattered",
        "contract",
        op,
        [points.view()],
        d_y.view(),
        ContractGrads { points: points.view() }
    );
    Ok(())
}

fn distortion(bench: &Bench) -> Result<()> {
    let rays = bench.scaled(1 << 16, 1 << 12);
    let samples: Vec<_> = (0..rays).flat_map(|ray| (0..=97 * ray % 256).map(move |step| (ray, step))).collect();
    let shape = [samples.len()];
    let ray_index = bench.generate(&shape, |_, sample| samples[sample].0 as i32)?;
    let lower = bench.generate(&shape, |_, sample| samples[sample].1 as f32 / 256.0)?;
    let upper = bench.generate(&shape, |_, sample| (samples[sample].1 + 1) as f32 / 256.0)?;
    let weights = bench.uniform::<f32>(&shape, 0.0, 1.0 / 64.0)?;
    let d_loss = bench.normal::<f32>(&[rays])?;
    let op = DistortionLoss::new(DistortionLossInputs {
        weights: weights.view(),
        lower: lower.view(),
        upper: upper.view(),
        ray_index: ray_index.view(),
        rays,
    });
    let moved = 16 * samples.len() + 4 * rays;
    bench.row("packed", "distortion_loss", "fwd", moved, || op.forward())?;
    bench.row("packed", "distortion_loss", "bwd", moved + 4 * samples.len(), || {
        let mut d_weights = bench.fresh(shape)?;
        op.backward(d_loss.view(), DistortionLossGrads::default().weights(Grad::set(&mut d_weights)))
    })
}

/// Cameras around a hollow ball, within a hollow ball 12 times as large.
fn marching(bench: &Bench) -> Result<()> {
    const LEVELS: usize = 6;
    let side = bench.scaled(128, 32);
    let rays = bench.scaled(1 << 14, 1 << 12);
    let shells = OccupancyGrid::new(&bench.device, LEVELS, side, |cell| {
        let distance = (0.5 * (cell.min + cell.max)).length();
        [0.7, 8.4].iter().any(|radius| (distance - radius).abs() < 1.5 * (cell.max.x - cell.min.x))
    })?;
    let origins = bench.generate(&[rays], |rng, _| 1.7 * normal3(rng).normalize())?;
    let eyes = origins.to_vec()?;
    let directions = bench.generate(&[rays], |rng, ray| 0.4 * normal3(rng) - eyes[ray])?;
    let op = MarchRays::new(MarchRaysInputs {
        origins: origins.view(),
        directions: directions.view(),
        occupancy: shells.occupancy.view(),
        spacing: 0.5 / side as f32,
    });
    let op = op.growth(0.5 / side as f32).near(0.2);
    let moved = 28 * rays + 24 * op.forward()?.lower.shape().count();
    bench.row("shells", "march_rays", "fwd", moved, || op.forward())?;
    let used = op.forward()?.counts;
    let wave = NextWave::new(NextWaveInputs {
        used: used.view(),
        found: used.view(),
        limits: used.view(),
        counts: used.view(),
    });
    bench.row("shells", "next_wave", "fwd", 12 * rays, || wave.forward())?;

    let mut grid = OccupancyGrid::new(&bench.device, LEVELS, side, |_| true)?;
    bench.row("shells", "occupancy_update", "fwd", 9 * grid.peaks.shape().count(), || {
        grid.update(OccupancyRound::new(0, 1.0), |points| Length::new(LengthInputs { x: points }).forward())
    })
}

pub fn run(bench: &Bench) -> Result<()> {
    harmonics(bench)?;
    if bench.wants("scattered", &["contract"]) {
        contraction(bench)?;
    }
    if bench.wants("packed", &["distortion_loss"]) {
        distortion(bench)?;
    }
    if bench.wants("shells", &["march_rays", "next_wave", "occupancy_update"]) {
        marching(bench)?;
    }
    Ok(())
}
