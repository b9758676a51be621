//! What is particular to the per-pixel shading operators.

use gradiance::shading::*;
use gradiance::{Result, Vec3};

use crate::support::{Gen, Scale, assert_refused, devices};

#[test]
fn errors_name_the_operator_the_argument_and_both_sizes() -> Result<()> {
    let cpu = &devices()[0];
    let long = cpu.zeros::<Vec3>([4, 1024])?;
    let short = cpu.zeros::<Vec3>([4, 512])?;
    let alpha = cpu.zeros([1, 1])?;
    let refused = Lambert::new(LambertInputs { normal: long.view(), to_light: short.view() }).forward().unwrap_err();
    let expected = "lambert: `to_light` has shape [4, 512], expected size 1 or 1024 (taken from `normal`) along axis 1";
    assert_eq!(refused.to_string(), expected);

    let v = long.view();
    let op = PbrSpecular::new(PbrSpecularInputs { f0: v, normal: v, to_eye: v, to_light: v, alpha: alpha.view() });
    for floor in [-0.1, 1.5, f32::NAN] {
        assert_refused(op.roughness_floor(floor).forward(), &["pbr_specular", "roughness_floor", "[0, 1]"]);
    }
    Ok(())
}

#[test]
fn ggx_projects_to_unit_area() -> Result<()> {
    const STEPS: usize = 4000;
    let cosines: Vec<f32> = (0..STEPS).map(|step| (step as f32 + 0.5) / STEPS as f32).collect();
    for device in devices() {
        let cosine = device.upload(&cosines, [1, STEPS])?;
        let alpha_sq = device.upload(&[0.05, 0.3, 1.0], [3, 1])?;
        let density =
            NdfGgx::new(NdfGgxInputs { alpha_sq: alpha_sq.view(), cosine: cosine.view() }).forward()?.to_vec()?;
        for lobe in density.chunks(STEPS) {
            let area: f32 = lobe.iter().zip(&cosines).map(|(density, cosine)| density * cosine).sum();
            approx::assert_relative_eq!(area * std::f32::consts::TAU / STEPS as f32, 1.0, max_relative = 1e-4);
        }
    }
    Ok(())
}

#[test]
fn a_tangent_along_the_normal_adds_no_direction_made_of_rounding_error() -> Result<()> {
    let mut random = Gen::new(2, Scale::Small);
    for device in devices() {
        for _ in 0..20 {
            let up = random.near(Vec3::ZERO, 1.0).normalize();
            let tensors = [Vec3::ZERO, up, 3.7 * up].map(|vector| device.full(vector, [1]).unwrap());
            let [position, normal, tangent] = tensors.each_ref().map(|tensor| tensor.view());
            let inputs = PrepareShadingNormalInputs { position, eye: normal, normal, tangent, face_normal: normal };
            // The second cancels the normal, so the face's own is used.
            for mapped in [Vec3::new(0.0, 0.6, 0.8), Vec3::new(-0.7, 0.0, 0.7)] {
                let mapped = device.full(mapped, [1])?;
                let got = PrepareShadingNormal::new(inputs).mapped_normal(mapped.view()).forward()?.item()?;
                assert!(got.abs_diff_eq(up, 1e-6), "{got} for {up} on {device:?}");
            }
        }
    }
    Ok(())
}
