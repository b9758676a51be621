use gradiance::shading::*;
use gradiance::{Result, Vec3};

use crate::support::{Array, Gen, Operator, Problem, Run};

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
const fn per_pixel(name: &'static str, run: fn(&Run) -> Result<()>, generate: fn(&mut Gen) -> Problem) -> Operator {
    let adapt = |_: &str, array: &mut Array| _ = array.shape.pop_if(|size| *size == 1);
    Operator { adapt, ..Operator::new(name, run, generate) }
}

/// The recorded matrices list rows; ours list columns.
const fn transform(name: &'static str, run: fn(&Run) -> Result<()>, generate: fn(&mut Gen) -> Problem) -> Operator {
    let adapt = |name: &str, array: &mut Array| {
        if name == "matrix" {
            array.values =
                (0..array.values.len()).map(|at| array.values[at / 16 * 16 + at % 4 * 4 + at / 4 % 4]).collect();
        }
    };
    Operator { adapt, ..Operator::new(name, run, generate) }
}

fn transform_problem(random: &mut Gen, sources: &str) -> Problem {
    let (batches, count) = (random.size(7), random.length(2500));
    let (sets, matrices) = random.pick(&[(batches, batches), (1, batches), (batches, 1)]);
    Problem::default()
        .input(sources, random.uniform(&[sets, count, 3], -1.0, 1.0))
        .input("matrix", random.uniform(&[matrices, 4, 4], -1.0, 1.0))
}

const DIFFUSE: &[(&str, Diffuse)] = &[("lambert", Diffuse::Lambert), ("frostbite", Diffuse::Frostbite)];
const CONVENTIONS: &[(&str, NormalMapConvention)] =
    &[("opengl", NormalMapConvention::OpenGl), ("directx", NormalMapConvention::DirectX)];
const METRICS: &[(&str, Metric)] =
    &[("l1", Metric::L1), ("mse", Metric::Mse), ("smape", Metric::Smape), ("relmse", Metric::RelMse)];
const TONEMAPS: &[(&str, Tonemap)] = &[("none", Tonemap::None), ("log_srgb", Tonemap::LogSrgb)];

operators! {
    lambert = per_pixel(
        "lambert",
        both_passes!(Lambert, LambertInputs { normal, to_light }, LambertGrads { normal, to_light } -> "value"),
        |random| pixels(random, &[("normal", Direction), ("to_light", Direction)]),
    );
    frostbite = per_pixel(
        "frostbite",
        both_passes!(Frostbite, FrostbiteInputs { normal, to_light, to_eye, roughness },
            FrostbiteGrads { normal, to_light, to_eye, roughness } -> "value"),
        |random| pixels(random, &[("normal", Direction), ("to_light", Direction), ("to_eye", Direction), ("roughness", ROUGH)]),
    );
    fresnel_schlick = per_pixel(
        "fresnel_schlick",
        both_passes!(FresnelSchlick, FresnelSchlickInputs { f0, f90, cosine }, FresnelSchlickGrads { f0, f90, cosine } -> "value"),
        |random| pixels(random, &[("f0", Color), ("f90", Color), ("cosine", COSINE)]),
    );
    ndf_ggx = per_pixel(
        "ndf_ggx",
        both_passes!(NdfGgx, NdfGgxInputs { alpha_sq, cosine }, NdfGgxGrads { alpha_sq, cosine } -> "value"),
        |random| pixels(random, &[("alpha_sq", ROUGH), ("cosine", COSINE)]),
    );
    lambda_ggx = per_pixel(
        "lambda_ggx",
        both_passes!(LambdaGgx, LambdaGgxInputs { alpha_sq, cosine }, LambdaGgxGrads { alpha_sq, cosine } -> "value"),
        |random| pixels(random, &[("alpha_sq", ROUGH), ("cosine", Number(0.05, 1.05))]),
    );
    masking_smith = per_pixel(
        "masking_smith",
        both_passes!(MaskingSmith, MaskingSmithInputs { alpha_sq, cos_light, cos_eye },
            MaskingSmithGrads { alpha_sq, cos_light, cos_eye } -> "value"),
        |random| pixels(random, &[("alpha_sq", ROUGH), ("cos_light", COSINE), ("cos_eye", COSINE)]),
    );
    pbr_specular = per_pixel(
        "pbr_specular",
        both_passes!(PbrSpecular, PbrSpecularInputs { f0, normal, to_eye, to_light, alpha },
            PbrSpecularGrads { f0, normal, to_eye, to_light, alpha } -> "color",
            |run, op| op.roughness_floor(run.param("roughness_floor"))),
        |random| {
            let directions = [("normal", Direction), ("to_eye", Direction), ("to_light", Direction)];
            pixels(random, &[&directions[..], &[("f0", Color), ("alpha", Number(0.3, 1.1))]].concat())
                .param("roughness_floor", random.pick(&[0.08, 0.6]))
        },
    );
    pbr_bsdf = per_pixel(
        "pbr_bsdf",
        both_passes!(PbrBsdf, PbrBsdfInputs { albedo, material, position, normal, eye, light },
            PbrBsdfGrads { albedo, material, position, normal, eye, light } -> "color",
            |run, op| op.roughness_floor(run.param("roughness_floor")).diffuse(run.choice("diffuse", DIFFUSE))),
        |random| {
            let surface = [("albedo", Color), ("material", Near(Vec3::new(0.3, 0.8, 0.5), 0.25)), ("normal", Direction)];
            pixels(random, &[surface, [("position", POSITION), ("eye", ABOVE), ("light", ABOVE)]].concat())
                .param("roughness_floor", 0.08)
                .param("diffuse", random.pick(DIFFUSE).0)
        },
    );
    prepare_shading_normal = per_pixel(
        "prepare_shading_normal",
        both_passes!(PrepareShadingNormal, PrepareShadingNormalInputs { position, eye, normal, tangent, face_normal },
            PrepareShadingNormalGrads { position, eye, normal, tangent, face_normal, mapped_normal } -> "shading_normal",
            |run, op| {
                let op = op.two_sided(run.param("two_sided")).convention(run.choice("convention", CONVENTIONS));
                if run.has_input("mapped_normal") { op.mapped_normal(run.input("mapped_normal")?) } else { op }
            }),
        |random| {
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
            pixels(random, &inputs[..count]).param("two_sided", random.rng.bool()).param("convention", random.pick(CONVENTIONS).0)
        },
    );
    image_loss = Operator {
        // The loss is one f32, so a small step drowns in its rounding.
        step: 1e-2,
        ..Operator::new(
            "image_loss",
            both_passes!(ImageLoss<Vec3>, ImageLossInputs { image, target }, ImageLossGrads<Vec3> { image, target } -> "loss",
                |run, op| op.metric(run.choice("metric", METRICS)).tonemap(run.choice("tonemap", TONEMAPS))),
            |random| {
                pixels(random, &[("image", Near(Vec3::ONE, 1.1)), ("target", Near(Vec3::ONE, 1.1))])
                    .param("metric", random.pick(METRICS).0)
                    .param("tonemap", random.pick(TONEMAPS).0)
            },
        )
    };
    pose_matrix = Operator {
        // The entries are sums of terms near 1 that may cancel, so a small step drowns in their rounding.
        step: 1e-2,
        ..Operator::new(
            "pose_matrix",
            both_passes!(PoseMatrix, PoseMatrixInputs { rotation, translation },
                PoseMatrixGrads { rotation, translation } -> "matrix"),
            |random| {
                let reach = random.pick(&[0.01, 1.0, random.unless_sweeping(5.0, 2.0)]);
                pixels(random, &[("rotation", Near(Vec3::ZERO, reach)), ("translation", POSITION)])
            },
        )
    };
    perspective_divide = Operator::new(
        "perspective_divide",
        both_passes!(PerspectiveDivide, PerspectiveDivideInputs { positions },
            PerspectiveDivideGrads { positions } -> "points"),
        |random| {
            let shape = [random.pixels(), vec![4]].concat();
            let lane = |_| random.number(0.3, 2.0) * random.pick(&[1.0, 1.0, 1.0, -1.0]);
            Problem::default().input("positions", Array::from_fn(&shape, lane))
        },
    );
    transform_points = transform(
        "transform_points",
        both_passes!(TransformPoints, TransformPointsInputs { points, matrix }, TransformPointsGrads { points, matrix } -> "transformed"),
        |random| transform_problem(random, "points"),
    );
    transform_vectors = transform(
        "transform_vectors",
        both_passes!(TransformVectors, TransformVectorsInputs { vectors, matrix },
            TransformVectorsGrads { vectors, matrix } -> "transformed"),
        |random| transform_problem(random, "vectors"),
    );
}
