use gradiance::Vec3;
use gradiance::operator::Described;
use gradiance::shading::*;

use crate::support::{Array, Gen, Operator, Problem};

/// What an input of a per-pixel operator holds.
#[derive(Clone, Copy)]
enum Draw {
    Number(f32, f32),
    Color,
    /// A unit vector, mostly above the horizon.
    Direction,
    Near(Vec3, f32),
}
use Draw::*;

const ROUGH: Draw = Number(0.2, 0.95);
const COSINE: Draw = Number(-0.1, 0.98);
const POSITION: Draw = Near(Vec3::ZERO, 1.0);
const ABOVE: Draw = Near(Vec3::new(0.0, 0.0, 3.0), 1.5);

fn pixels(random: &mut Gen, inputs: &[(&str, Draw)]) -> Problem {
    let common = random.pixels();
    inputs.iter().fold(Problem::default(), |problem, &(name, draw)| {
        let shape = random.repeated(&common);
        let array = match draw {
            Number(low, high) => random.uniform(&shape, low, high),
            Color => random.vectors(&shape, |random| random.near(Vec3::splat(0.6), 0.35)),
            Direction => random
                .vectors(&shape, |random| random.near(Vec3::Z * 0.7, random.unless_sweeping(0.8, 0.3)).normalize()),
            Near(centre, spread) => random.vectors(&shape, |random| random.near(centre, spread)),
        };
        problem.input(name, array)
    })
}

/// The recorded cases give scalars a last axis of size 1.
const fn per_pixel<O: Described>(generate: fn(&mut Gen) -> Problem) -> Operator {
    let adapt = |_: &str, array: &mut Array| _ = array.shape.pop_if(|size| *size == 1);
    Operator { adapt, ..Operator::of::<O>(generate) }
}

const fn transform<O: Described>(generate: fn(&mut Gen) -> Problem) -> Operator {
    let adapt = |name: &str, array: &mut Array| {
        if name == "matrix" {
            array.transpose_matrices();
        }
    };
    Operator { adapt, ..Operator::of::<O>(generate) }
}

fn transform_problem(random: &mut Gen, sources: &str) -> Problem {
    let (batches, count) = (random.size(7), random.length(2500));
    let (sets, matrices) = random.pick(&[(batches, batches), (1, batches), (batches, 1)]);
    Problem::default()
        .input(sources, random.uniform(&[sets, count, 3], -1.0, 1.0))
        .input("matrix", random.uniform(&[matrices, 4, 4], -1.0, 1.0))
}

operators! {
    lambert = per_pixel::<Lambert>(|random| pixels(random, &[("normal", Direction), ("to_light", Direction)]));
    frostbite = per_pixel::<Frostbite>(|random| pixels(random, &[("normal", Direction), ("to_light", Direction), ("to_eye", Direction), ("roughness", ROUGH)]));
    fresnel_schlick = per_pixel::<FresnelSchlick>(|random| pixels(random, &[("f0", Color), ("f90", Color), ("cosine", COSINE)]));
    ndf_ggx = per_pixel::<NdfGgx>(|random| pixels(random, &[("alpha_sq", ROUGH), ("cosine", COSINE)]));
    lambda_ggx = per_pixel::<LambdaGgx>(|random| pixels(random, &[("alpha_sq", ROUGH), ("cosine", Number(0.05, 1.05))]));
    masking_smith = per_pixel::<MaskingSmith>(|random| pixels(random, &[("alpha_sq", ROUGH), ("cos_light", COSINE), ("cos_eye", COSINE)]));
    pbr_specular = per_pixel::<PbrSpecular>(|random| {
            let directions = [("normal", Direction), ("to_eye", Direction), ("to_light", Direction)];
            pixels(random, &[&directions[..], &[("f0", Color), ("alpha", Number(0.3, 1.1))]].concat())
                .param("roughness_floor", random.pick(&[0.08, 0.6]))
        });
    pbr_bsdf = per_pixel::<PbrBsdf>(|random| {
            let surface = [("albedo", Color), ("material", Near(Vec3::new(0.3, 0.8, 0.5), 0.25)), ("normal", Direction)];
            pixels(random, &[surface, [("position", POSITION), ("eye", ABOVE), ("light", ABOVE)]].concat())
                .param("roughness_floor", 0.08)
                .param("diffuse", random.pick(&["lambert", "frostbite"]))
        });
    prepare_shading_normal = per_pixel::<PrepareShadingNormal>(|random| {
            // A low eye puts many pixels in the blend, and some behind their face.
            let inputs = [
                ("position", Near(Vec3::ZERO, 0.3)),
                ("eye", Near(Vec3::new(0.0, 3.0, 0.2), 0.3)),
                ("normal", Near(Vec3::Z, 0.1)),
                ("tangent", Near(Vec3::X, 0.3)),
                ("face_normal", Near(Vec3::Z, 0.1)),
                ("mapped_normal", Near(Vec3::Z, 0.1)),
            ];
            let count = random.pick(&[5, 6, 6]);
            pixels(random, &inputs[..count]).param("two_sided", random.rng.bool()).param("convention", random.pick(&["opengl", "directx"]))
        });
    image_loss = Operator {
        // The loss is one f32, so a small step drowns in its rounding.
        step: 1e-2,
        ..Operator::of::<ImageLoss<Vec3>>(|random| {
                pixels(random, &[("image", Near(Vec3::ONE, 1.1)), ("target", Near(Vec3::ONE, 1.1))])
                    .param("metric", random.pick(&["l1", "mse", "smape", "relmse"]))
                    .param("tonemap", random.pick(&["none", "log_srgb"]))
            })
    };
    pose_matrix = Operator {
        // The entries are sums of terms near 1 that may cancel, so a small step drowns in their rounding.
        step: 1e-2,
        ..Operator::of::<PoseMatrix>(|random| {
                let reach = random.pick(&[0.01, 1.0, random.unless_sweeping(5.0, 2.0)]);
                pixels(random, &[("rotation", Near(Vec3::ZERO, reach)), ("translation", POSITION)])
            })
    };
    perspective_divide = Operator::of::<PerspectiveDivide>(|random| {
            let shape = [random.pixels(), vec![4]].concat();
            let lane = |_| random.number(0.3, 2.0) * random.pick(&[1.0, 1.0, 1.0, -1.0]);
            Problem::default().input("positions", Array::from_fn(&shape, lane))
        });
    transform_points = transform::<TransformPoints>(|random| transform_problem(random, "points"));
    transform_vectors = transform::<TransformVectors>(|random| transform_problem(random, "vectors"));
}
