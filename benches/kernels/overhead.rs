//! What the host pays, by the wall clock: a call, an entry on the tape, a small training step with and without a graph, and a first use.

#[path = "../../tests/support/training.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod training;

use std::time::Instant;

use gradiance::autodiff::{Parameter, Var};
use gradiance::shading::*;
use gradiance::{Device, Grad, Result, Tensor, Vec3};
use training::Training;

use crate::Bench;

/// Few enough that the driver's queue never fills.
const CALLS: usize = 40;
const LINKS: usize = 10;

pub fn run(bench: &Bench) -> Result<()> {
    let device = &bench.device;
    let row = |op, pass, waits: bool, work: &mut dyn FnMut() -> Result<()>| {
        if !bench.selects("host", op, pass) {
            return Ok(());
        }
        let mut round = || {
            device.synchronize()?;
            let start = Instant::now();
            (0..CALLS).try_for_each(|_| work())?;
            waits.then(|| device.synchronize()).transpose()?;
            Ok(start.elapsed())
        };
        let mut times = (0..21).map(|_| round()).collect::<Result<Vec<_>>>()?;
        times.sort();
        bench.report("host", op, pass, 0, times[10].as_secs_f64() * 1e6 / CALLS as f64);
        Ok(())
    };

    let pixels = bench.uniform::<Vec3>(&[2, 8, 8], 0.1, 1.0)?;
    let mut color = device.zeros([2, 8, 8])?;
    let op = bsdf(&pixels);
    row("queue_pbr_bsdf_into", "fwd", false, &mut || op.forward_into(color.view_mut()))?;
    row("queue_pbr_bsdf", "fwd", false, &mut || op.forward().map(drop))?;
    row("queue_pbr_bsdf", "bwd", false, &mut || {
        op.backward(pixels.view(), PbrBsdfGrads::default().albedo(Grad::set(&mut color)))
    })?;

    // The two differ by one entry of six inputs, and by the fixed cost of a backward pass.
    row("queue_pbr_bsdf", "fwd+bwd", false, &mut || {
        let _color = op.forward()?;
        let upstream = device.full(Vec3::ONE, [2, 8, 8])?;
        op.backward(upstream.view(), PbrBsdfGrads::default().albedo(Grad::set(&mut bench.fresh([2, 8, 8])?)))
    })?;
    let albedo = Parameter::new(pixels.view().to_tensor()?);
    let rest = Var::from(pixels.view().to_tensor()?);
    row("queue_pbr_bsdf_on_tape", "fwd+bwd", false, &mut || {
        let color = PbrBsdf::of(&albedo, &rest, &rest, &rest, &rest, &rest).run()?;
        color.with_upstream(device.full(Vec3::ONE, [2, 8, 8])?)?.backward().map(drop)
    })?;

    // Each further link of a chain adds an entry of six inputs and no fixed cost. Its own cost is the difference between
    // the tape's row and the bare one, less that between the two rows above, divided by the number of further links.
    row("queue_ten_pbr_bsdfs", "fwd+bwd", false, &mut || {
        let mut colors = Vec::with_capacity(LINKS);
        for _ in 0..LINKS {
            colors.push(link(colors.last().unwrap_or(&pixels), &pixels).forward()?);
        }
        let mut upstream = device.full(Vec3::ONE, [2, 8, 8])?;
        while colors.pop().is_some() {
            let mut gradient = bench.fresh([2, 8, 8])?;
            let wanted = PbrBsdfGrads::default().albedo(Grad::set(&mut gradient));
            link(colors.last().unwrap_or(&pixels), &pixels).backward(upstream.view(), wanted)?;
            upstream = gradient;
        }
        Ok(())
    })?;
    row("queue_ten_pbr_bsdfs_on_tape", "fwd+bwd", false, &mut || {
        let link = |albedo, _| PbrBsdf::of(albedo, &rest, &rest, &rest, &rest, &rest).run();
        let color = (0..LINKS).try_fold(Var::from(&albedo), link)?;
        color.with_upstream(device.full(Vec3::ONE, [2, 8, 8])?)?.backward().map(drop)
    })?;

    let mut training = Training::new(device, 4096, 1)?;
    row("small_step", "fwd+bwd", true, &mut || training.step())?;
    if device.is_gpu() && bench.wants("host", &["small_step_graph"]) {
        // SAFETY: the step drops what it creates, and `training` outlives the graph and is not used again.
        let mut graph = unsafe { device.capture(|| training.step())? };
        row("small_step_graph", "fwd+bwd", true, &mut || graph.replay())?;
    }

    if device.is_gpu() && bench.selects("host", "first_use_of_shading", "fwd") {
        // A new device loads the kernel again. With `CUDA_CACHE_DISABLE=1` the driver compiles it again too.
        let pixels = Device::cuda(0)?.upload(&[Vec3::Z], [1])?;
        let start = Instant::now();
        bsdf(&pixels).forward()?.item()?;
        bench.report("host", "first_use_of_shading", "fwd", 0, start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(())
}

fn bsdf(pixels: &Tensor<Vec3>) -> PbrBsdf<'_> {
    link(pixels, pixels)
}

fn link<'a>(albedo: &'a Tensor<Vec3>, rest: &'a Tensor<Vec3>) -> PbrBsdf<'a> {
    let albedo = albedo.view();
    let all = rest.view();
    PbrBsdf::new(PbrBsdfInputs { albedo, material: all, position: all, normal: all, eye: all, light: all })
}
