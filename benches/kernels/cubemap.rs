//! Cube-map filters, mips and bounds. Plans are built outside the timed region, as the peer caches its boxes.

use gradiance::cubemap::*;
use gradiance::{Grad, Result, Tensor, Vec3};

use crate::Bench;
use crate::inputs::bytes;

const AREA: TexelArea = TexelArea::Separable;

fn radiance(bench: &Bench, size: usize) -> Result<Tensor<Vec3>> {
    bench.uniform(&[6, size, size], 0.25, 0.75)
}

/// Times both passes of a linear operator, each of which reads one map and writes one.
macro_rules! linear_passes {
    ($bench:ident, $workload:expr, $name:literal, $op:expr, $grads:ty { $grad:ident: $input:expr }) => {{
        let (op, shape) = ($op, $input.shape());
        let upstream = $bench.normal(&op.forward()?.shape())?;
        let moved = bytes($input) + bytes(upstream.view());
        $bench.row($workload, $name, "fwd", moved, || op.forward())?;
        $bench.row($workload, $name, "bwd", moved, || {
            op.backward(upstream.view(), <$grads>::default().$grad(Grad::set(&mut $bench.fresh(shape)?)))
        })?;
    }};
}

fn chain(bench: &Bench, name: &str, size: usize) -> Result<()> {
    let radiance = radiance(bench, size)?;
    let plan = PrefilterPlan::new(&bench.device, size, AREA)?;
    let op = PrefilterChain::new(PrefilterChainInputs { radiance: radiance.view(), plan: &plan });
    let maps = op.forward()?;
    let d_specular: Vec<Tensor<Vec3>> =
        maps.specular.iter().map(|map| bench.normal(&map.shape())).collect::<Result<_>>()?;
    let d_diffuse = bench.normal(&maps.diffuse.shape())?;
    let moved = maps.specular.iter().chain([&maps.diffuse, &radiance]).map(|map| bytes(map.view())).sum();
    bench.row(name, "prefilter_chain", "fwd", moved, || op.forward())?;
    bench.row(name, "prefilter_chain", "bwd", moved, || {
        let upstream = PrefilterChainUpstream::default().diffuse(d_diffuse.view());
        let upstream =
            d_specular.iter().enumerate().fold(upstream, |given, (level, map)| given.specular(level, map.view()));
        op.backward(upstream, PrefilterChainGrads::default().radiance(Grad::set(&mut bench.fresh(radiance.shape())?)))
    })
}

pub fn run(bench: &Bench) -> Result<()> {
    let device = &bench.device;
    // The name of a workload and its size on this device, if it is selected.
    let select = |size: usize, suffix: &str, op: &str| {
        let name = format!("cube_{size}{suffix}");
        bench.wants(&name, &[op]).then_some((name, bench.scaled(size, if size > 64 { size / 2 } else { size })))
    };
    for (name, size) in [64, 512].into_iter().filter_map(|size| select(size, "", "prefilter_chain")) {
        chain(bench, &name, size)?;
    }
    for (name, size) in [512, 2048].into_iter().filter_map(|size| select(size, "", "cubemap_mip")) {
        let fine = radiance(bench, size)?.into_scalars()?;
        let op = CubemapMip::new(CubemapMipInputs { fine: fine.view() });
        linear_passes!(bench, &name, "cubemap_mip", op, CubemapMipGrads<f32> { fine: fine.view() });
    }
    for (name, size) in [16, 32].into_iter().filter_map(|size| select(size, "", "diffuse_cubemap")) {
        let radiance = radiance(bench, size)?;
        let plan = DiffusePlan::new(device, size, AREA)?;
        let op = DiffuseCubemap::new(DiffuseCubemapInputs { radiance: radiance.view(), plan: &plan });
        linear_passes!(bench, &name, "diffuse_cubemap", op, DiffuseCubemapGrads { radiance: radiance.view() });
    }
    for (size, roughness) in [(512, 0.08), (256, 0.185), (128, 0.29), (64, 0.395), (32, 0.5), (16, 1.0), (1024, 0.04)] {
        let Some((name, size)) = select(size, &format!("_r{roughness:?}"), "specular_cubemap") else { continue };
        let radiance = radiance(bench, size)?;
        let plan = SpecularPlan::new(device, size, SpecularLobe::new(roughness), AREA)?;
        let op = SpecularCubemap::new(SpecularCubemapInputs { radiance: radiance.view(), plan: &plan });
        linear_passes!(bench, &name, "specular_cubemap", op, SpecularCubemapGrads { radiance: radiance.view() });
    }
    for (size, roughness) in [(512, 0.08), (128, 0.29)] {
        let Some((name, size)) = select(size, &format!("_r{roughness:?}"), "specular_bounds") else { continue };
        let op = SpecularBounds::new(SpecularBoundsInputs {
            device,
            size,
            cos_cutoff: SpecularLobe::new(roughness).to_cos_cutoff()?,
        });
        bench.row(&name, "specular_bounds", "fwd", bytes(op.forward()?.view()), || op.forward())?;
    }
    Ok(())
}
