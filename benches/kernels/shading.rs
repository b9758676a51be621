//! Per-pixel shading of a G-buffer, and transforms.

use gradiance::shading::*;
use gradiance::{Float, Grad, Mat4, Result, Storage, Tensor, Vec3, Vec4, View};

use crate::inputs::{bytes, normal3};
use crate::{Bench, both_passes};

const TERMS: [&str; 8] = [
    "prepare_shading_normal",
    "lambert",
    "frostbite",
    "fresnel_schlick",
    "ndf_ggx",
    "lambda_ggx",
    "masking_smith",
    "pbr_specular",
];

pub fn run(bench: &Bench) -> Result<()> {
    let large = bench.scaled([16, 1024, 1024], [4, 512, 512]);
    let odd = bench.scaled([15, 1021, 1023], [3, 509, 511]);
    for (name, shape, form) in [
        ("gbuffer_4x512", bench.scaled([4, 512, 512], [1, 256, 256]), Form::Plain),
        ("gbuffer_16x1024", large, Form::Plain),
        ("gbuffer_odd_unaligned", odd, Form::Unaligned),
        ("gbuffer_permuted", large, Form::Permuted),
        ("gbuffer_bf16", large, Form::Bf16),
    ] {
        let suffixes = ["_lambert", "_frostbite", "_lambert_all", "_l1_log_srgb", "_mse_none"];
        if bench.wants(name, &TERMS)
            || suffixes.iter().any(|suffix| bench.wants(&format!("{name}{suffix}"), &["pbr_bsdf", "image_loss"]))
        {
            gbuffer(bench, name, shape, form)?;
        }
    }
    poses(bench, "poses_4m", bench.scaled(1 << 22, 1 << 18))?;
    perspective(bench, "batch_16x1m", [16, bench.scaled(1 << 20, 1 << 17)])?;
    transforms(bench, "mesh_8x50k", 1, 8, 50_000)?;
    transforms(bench, "batch_4x256k", 4, 4, bench.scaled(1 << 18, 1 << 16))?;
    transforms(bench, "batch_16x1m", 16, 16, bench.scaled(1 << 20, 1 << 17))
}

/// How the inputs lie in memory.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    /// One element past the start of their allocation.
    Unaligned,
    /// Column by column.
    Permuted,
    Bf16,
}

struct Pixels<T: Float> {
    tensor: Tensor<T>,
    shape: [usize; 3],
    form: Form,
}

impl<T: Float> Pixels<T> {
    fn new(shape: [usize; 3], form: Form, draw: impl FnOnce(&[usize]) -> Result<Tensor<T>>) -> Result<Self> {
        let tensor = draw(&[shape.iter().product::<usize>() + 1])?;
        Ok(Self {
            tensor: if form == Form::Bf16 { tensor.view().to_storage(Storage::Bf16)? } else { tensor },
            shape,
            form,
        })
    }

    fn view(&self) -> Result<View<'_, T>> {
        let [batch, height, width] = self.shape;
        let first = usize::from(self.form == Form::Unaligned);
        let flat = self.tensor.view().slice(0, first..first + batch * height * width)?;
        if self.form == Form::Permuted {
            flat.reshape([batch, width, height])?.permute([0, 2, 1])
        } else {
            flat.reshape(self.shape)
        }
    }
}

fn gbuffer(bench: &Bench, name: &str, shape: [usize; 3], form: Form) -> Result<()> {
    macro_rules! pixels {
        ($($name:ident),*: $type:ty = $draw:expr) => {$(
            let $name = Pixels::<$type>::new(shape, form, $draw)?;
            let $name = $name.view()?;
        )*};
    }
    let around =
        |axis: Vec3| move |shape: &[usize]| bench.generate(shape, |rng, _| (axis + 0.5 * normal3(rng)).normalize());
    pixels!(normal, to_light, to_eye: Vec3 = around(Vec3::Z));
    pixels!(tangent: Vec3 = around(Vec3::X));
    pixels!(position: Vec3 = |shape| bench.uniform(shape, -1.0, 1.0));
    pixels!(albedo, material: Vec3 = |shape| bench.uniform(shape, 0.1, 1.0));
    pixels!(image, target: Vec3 = |shape| bench.uniform(shape, 0.0, 2.0));
    pixels!(alpha, cosine, cos_eye: f32 = |shape| bench.uniform(shape, 0.1, 1.0));
    pixels!(d_color: Vec3 = |shape| bench.normal(shape));
    pixels!(d_value: f32 = |shape| bench.normal(shape));
    let eye = bench.device.full(Vec3::new(0.0, 0.0, 3.0), [shape[0], 1, 1])?;
    let light = bench.device.full(Vec3::new(2.0, 2.0, 4.0), [1, 1, 1])?;
    let d_loss = bench.normal::<f32>(&[1])?;
    let (eye, light) = (eye.view(), light.view());

    let bsdf = PbrBsdf::new(PbrBsdfInputs { albedo, material, position, normal, eye, light });
    let loss = ImageLoss::new(ImageLossInputs { image, target });
    // The other forms show what the general paths cost, for which a few operators are enough.
    let variants = if form == Form::Plain { 2 } else { 1 };
    for (suffix, diffuse) in
        [("lambert", Diffuse::Lambert), ("frostbite", Diffuse::Frostbite)].into_iter().take(variants)
    {
        both_passes!(
            bench,
            &format!("{name}_{suffix}"),
            "pbr_bsdf",
            bsdf.diffuse(diffuse),
            [albedo, material, position, normal, eye, light],
            d_color,
            PbrBsdfGrads { albedo: albedo, material: material, position: position, normal: normal }
        );
    }
    for (suffix, loss) in [("mse_none", loss.metric(Metric::Mse)), ("l1_log_srgb", loss.tonemap(Tonemap::LogSrgb))]
        .into_iter()
        .take(variants)
    {
        both_passes!(bench, &format!("{name}_{suffix}"), "image_loss", loss, [image, target], d_loss.view(), ImageLossGrads<Vec3> { image: image });
    }
    both_passes!(
        bench,
        name,
        "lambert",
        Lambert::new(LambertInputs { normal, to_light }),
        [normal, to_light],
        d_value,
        LambertGrads { normal: normal, to_light: to_light }
    );
    if form != Form::Plain {
        return Ok(());
    }

    both_passes!(
        bench,
        &format!("{name}_lambert_all"),
        "pbr_bsdf",
        bsdf,
        [albedo, material, position, normal, eye, light],
        d_color,
        PbrBsdfGrads { albedo: albedo, material: material, position: position, normal: normal, eye: eye, light: light }
    );
    let (face_normal, mapped) = (to_eye, to_light);
    both_passes!(
        bench,
        name,
        "prepare_shading_normal",
        PrepareShadingNormal::new(PrepareShadingNormalInputs { position, eye, normal, tangent, face_normal })
            .mapped_normal(mapped),
        [position, eye, normal, tangent, face_normal, mapped],
        d_color,
        PrepareShadingNormalGrads {
            position: position,
            normal: normal,
            tangent: tangent,
            face_normal: face_normal,
            mapped_normal: mapped
        }
    );
    both_passes!(
        bench,
        name,
        "frostbite",
        Frostbite::new(FrostbiteInputs { normal, to_light, to_eye, roughness: alpha }),
        [normal, to_light, to_eye, alpha],
        d_value,
        FrostbiteGrads { normal: normal, to_light: to_light, to_eye: to_eye, roughness: alpha }
    );
    both_passes!(
        bench,
        name,
        "fresnel_schlick",
        FresnelSchlick::new(FresnelSchlickInputs { f0: albedo, f90: material, cosine }),
        [albedo, material, cosine],
        d_color,
        FresnelSchlickGrads { f0: albedo, f90: material, cosine: cosine }
    );
    both_passes!(
        bench,
        name,
        "ndf_ggx",
        NdfGgx::new(NdfGgxInputs { alpha_sq: alpha, cosine }),
        [alpha, cosine],
        d_value,
        NdfGgxGrads { alpha_sq: alpha, cosine: cosine }
    );
    both_passes!(
        bench,
        name,
        "lambda_ggx",
        LambdaGgx::new(LambdaGgxInputs { alpha_sq: alpha, cosine }),
        [alpha, cosine],
        d_value,
        LambdaGgxGrads { alpha_sq: alpha, cosine: cosine }
    );
    both_passes!(
        bench,
        name,
        "masking_smith",
        MaskingSmith::new(MaskingSmithInputs { alpha_sq: alpha, cos_light: cosine, cos_eye }),
        [alpha, cosine, cos_eye],
        d_value,
        MaskingSmithGrads { alpha_sq: alpha, cos_light: cosine, cos_eye: cos_eye }
    );
    both_passes!(
        bench,
        name,
        "pbr_specular",
        PbrSpecular::new(PbrSpecularInputs { f0: albedo, normal, to_eye, to_light, alpha }),
        [albedo, normal, to_eye, to_light, alpha],
        d_color,
        PbrSpecularGrads { f0: albedo, normal: normal, to_eye: to_eye, to_light: to_light, alpha: alpha }
    );
    Ok(())
}

fn transforms(bench: &Bench, name: &str, sets: usize, batches: usize, count: usize) -> Result<()> {
    let all = &format!("{name}_all");
    if ![name, all].iter().any(|name| bench.wants(name, &["transform_points", "transform_vectors"])) {
        return Ok(());
    }
    let sources = bench.uniform::<Vec3>(&[sets, count], -1.0, 1.0)?;
    let matrix = bench.uniform::<Mat4>(&[batches], -1.0, 1.0)?;
    let d_points = bench.normal::<Vec4>(&[batches, count])?;
    let d_vectors = bench.normal::<Vec3>(&[batches, count])?;
    let (sources, matrix) = (sources.view(), matrix.view());
    macro_rules! rows {
        ($op:literal, $operator:expr, $upstream:expr, $grads:ident, $sources:ident) => {
            let (op, moved) = ($operator, bytes(sources) + bytes(matrix) + bytes($upstream));
            bench.row(name, $op, "fwd", moved, || op.forward())?;
            bench.row(name, $op, "bwd", moved, || {
                op.backward($upstream, $grads::default().$sources(Grad::set(&mut bench.fresh(sources.shape())?)))
            })?;
            both_passes!(
                bench,
                all,
                $op,
                op,
                [sources, matrix],
                $upstream,
                $grads { $sources: sources, matrix: matrix }
            );
        };
    }
    let points = TransformPoints::new(TransformPointsInputs { points: sources, matrix });
    let vectors = TransformVectors::new(TransformVectorsInputs { vectors: sources, matrix });
    rows!("transform_points", points, d_points.view(), TransformPointsGrads, points);
    rows!("transform_vectors", vectors, d_vectors.view(), TransformVectorsGrads, vectors);
    Ok(())
}

fn poses(bench: &Bench, name: &str, count: usize) -> Result<()> {
    if !bench.wants(name, &["pose_matrix"]) {
        return Ok(());
    }
    let rotation = bench.normal::<Vec3>(&[count])?;
    let translation = bench.normal::<Vec3>(&[count])?;
    let rotation = rotation.view();
    let translation = translation.view();
    let d_matrix = bench.normal::<Mat4>(&[count])?;
    both_passes!(
        bench,
        name,
        "pose_matrix",
        PoseMatrix::new(PoseMatrixInputs { rotation, translation }),
        [rotation, translation],
        d_matrix.view(),
        PoseMatrixGrads { rotation: rotation, translation: translation }
    );
    Ok(())
}

fn perspective(bench: &Bench, name: &str, shape: [usize; 2]) -> Result<()> {
    if !bench.wants(name, &["perspective_divide"]) {
        return Ok(());
    }
    let clip = bench.uniform::<Vec4>(&shape, -1.0, 4.0)?;
    let d_points = bench.normal::<Vec3>(&shape)?;
    let positions = clip.view();
    both_passes!(
        bench,
        name,
        "perspective_divide",
        PerspectiveDivide::new(PerspectiveDivideInputs { positions }),
        [positions],
        d_points.view(),
        PerspectiveDivideGrads { positions: positions }
    );
    Ok(())
}
