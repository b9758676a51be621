use gradiance::cubemap::*;
use gradiance::operator::Described;

use crate::support::{Gen, Operator, Problem};

/// A filter, whose plan is for the size of the radiance. It is linear, so a long step is exact.
const fn filter<O: Described>(generate: fn(&mut Gen) -> Problem) -> Operator {
    let implied = |problem: &Problem| Problem::default().param("size", problem.inputs["radiance"].shape[1]);
    Operator { implied, step: 0.5, spreads: PATCHES, ..Operator::of::<O>(generate) }
}

fn lobe(random: &mut Gen) -> Problem {
    environment(random)
        .param("roughness", random.number(0.05, 1.0))
        .param("cos_cutoff", random.pick(&[-0.5, 0.3, 0.8, 0.97, 1.0]))
}

fn environment(random: &mut Gen) -> Problem {
    let size = random.size(13);
    environment_of(random, size)
}

fn environment_of(random: &mut Gen, size: usize) -> Problem {
    Problem::default()
        .input("radiance", random.uniform(&[6, size, size, 3], 0.0, 2.0))
        .param("area", random.pick(&["exact", "separable"]))
}

/// The filters weigh whole patches of texels, with weights of 0 outside the cone. That margin has a test of its own.
const PATCHES: &[(&str, &str)] = &[("in.radiance", "out."), ("dout.", "din.radiance")];

operators! {
    diffuse_cubemap = filter::<DiffuseCubemap>(environment);
    specular_cubemap = Operator {
        redirect: |run| (run.optional_param("normalize") == Some(false)).then_some(&specular_cubemap_sums),
        ..filter::<SpecularCubemap>(lobe)
    };
    specular_cubemap_sums = filter::<SpecularCubemapSums>(lobe);
    prefilter_chain = Operator { is_costly: true, ..filter::<PrefilterChain>(|random| environment_of(random, 64)) };
    specular_bounds = Operator::of::<SpecularBounds>(|random| {
        Problem::default().param("size", random.size(20)).param("cos_cutoff", random.number(-1.0, 1.0))
    });
    cubemap_mip = Operator::of::<CubemapMip<f32>>(|random| {
            let size = 2 * random.size(20);
            let channels = random.size(7);
            Problem::default().input("fine", random.uniform(&[6, size, size, channels], -1.0, 1.0))
        });
}
