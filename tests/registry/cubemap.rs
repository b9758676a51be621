use std::sync::{Arc, Mutex};

use gradiance::cubemap::*;
use gradiance::{Device, Result};

use crate::support::{Gen, Operator, Problem, Run};

const AREAS: &[(&str, TexelArea)] = &[("exact", TexelArea::Exact), ("separable", TexelArea::Separable)];

fn size(run: &Run) -> usize {
    run.problem.inputs["radiance"].shape[1]
}

fn diffuse(run: &Run) -> Result<()> {
    let plan = &DiffusePlan::new(run.device, size(run), run.choice("area", AREAS))?;
    let op = DiffuseCubemap::new(DiffuseCubemapInputs { radiance: run.input("radiance")?, plan });
    run.forward("filtered", op.forward(), |filtered| op.forward_into(filtered))?;
    op.backward(run.upstream("filtered")?, crate::wanted!(run, DiffuseCubemapGrads: radiance))
}

fn specular(run: &Run) -> Result<()> {
    let lobe = SpecularLobe::new(run.param("roughness")).cos_cutoff(run.param("cos_cutoff"));
    let plan = &SpecularPlan::new(run.device, size(run), lobe, run.choice("area", AREAS))?;
    let inputs = SpecularCubemapInputs { radiance: run.input("radiance")?, plan };
    macro_rules! passes {
        ($op:expr) => {{
            run.forward("filtered", $op.forward(), |filtered| $op.forward_into(filtered))?;
            $op.backward(run.upstream("filtered")?, crate::wanted!(run, SpecularCubemapGrads: radiance))
        }};
    }
    if run.param("normalize") {
        passes!(SpecularCubemap::new(inputs))
    } else {
        passes!(SpecularCubemapSums::new(inputs))
    }
}

/// A plan takes longer to build than to use, so runs share it.
fn chain_plan(device: &Device, size: usize, area: TexelArea) -> Result<Arc<PrefilterPlan>> {
    type Key = (Device, usize, TexelArea);
    static PLANS: Mutex<Vec<(Key, Arc<PrefilterPlan>)>> = Mutex::new(Vec::new());
    let key = (device.clone(), size, area);
    if let Some((_, plan)) = PLANS.lock().unwrap().iter().find(|(known, _)| *known == key) {
        return Ok(plan.clone());
    }
    let plan = Arc::new(PrefilterPlan::new(device, size, area)?);
    PLANS.lock().unwrap().push((key, plan.clone()));
    Ok(plan)
}

fn chain(run: &Run) -> Result<()> {
    let plan = &chain_plan(run.device, size(run), run.choice("area", AREAS))?;
    let op = PrefilterChain::new(PrefilterChainInputs { radiance: run.input("radiance")?, plan });
    let maps = op.forward()?;
    run.output("diffuse", maps.diffuse.view())?;
    let mut targets = PrefilterChainTargets::default();
    if run.uses_targets() && run.wants_target("diffuse") {
        targets = targets.diffuse(run.target("diffuse")?);
    }
    let mut upstream = crate::given!(run, PrefilterChainUpstream: diffuse);
    for (level, map) in maps.specular.iter().enumerate() {
        let name = &format!("specular{level}");
        run.output(name, map.view())?;
        if run.uses_targets() && run.wants_target(name) {
            targets = targets.specular(level, run.target(name)?);
        }
        if run.has_upstream(name) {
            upstream = upstream.specular(level, run.upstream(name)?);
        }
    }
    op.forward_into(targets)?;
    op.backward(upstream, crate::wanted!(run, PrefilterChainGrads: radiance))
}

fn bounds(run: &Run) -> Result<()> {
    let op = SpecularBounds::new(SpecularBoundsInputs {
        device: run.device,
        size: run.param("size"),
        cos_cutoff: run.param("cos_cutoff"),
    });
    run.forward("boxes", op.forward(), |boxes| op.forward_into(boxes))
}

fn environment(random: &mut Gen) -> Problem {
    let size = random.size(13);
    environment_of(random, size)
}

fn environment_of(random: &mut Gen, size: usize) -> Problem {
    Problem::default()
        .input("radiance", random.uniform(&[6, size, size, 3], 0.0, 2.0))
        .param("area", random.pick(AREAS).0)
}

/// The filters weigh whole patches of texels, with weights of 0 outside the cone. That margin has a test of its own.
const PATCHES: &[(&str, &str)] = &[("in.radiance", "out."), ("dout.", "din.radiance")];

// The filters are linear, so a long step is exact.
operators! {
    diffuse_cubemap = Operator { step: 0.5, spreads: PATCHES, ..Operator::new("diffuse_cubemap", diffuse, environment) };
    specular_cubemap = Operator {
        step: 0.5,
        spreads: PATCHES,
        ..Operator::new("specular_cubemap", specular, |random| {
            environment(random)
                .param("roughness", random.number(0.05, 1.0))
                .param("cos_cutoff", random.pick(&[-0.5, 0.3, 0.8, 0.97, 1.0]))
                .param("normalize", random.rng.bool())
        })
    };
    prefilter_chain = Operator {
        step: 0.5,
        spreads: PATCHES,
        is_costly: true,
        ..Operator::new("prefilter_chain", chain, |random| environment_of(random, 64))
    };
    specular_bounds = Operator::new("specular_bounds", bounds, |random| {
        Problem::default().param("size", random.size(20)).param("cos_cutoff", random.number(-1.0, 1.0))
    });
    cubemap_mip = Operator::new(
        "cubemap_mip",
        both_passes!(CubemapMip<f32>, CubemapMipInputs { fine }, CubemapMipGrads<f32> { fine } -> "coarse"),
        |random| {
            let (size, channels) = (2 * random.size(20), random.size(7));
            Problem::default().input("fine", random.uniform(&[6, size, size, channels], -1.0, 1.0))
        },
    );
}
