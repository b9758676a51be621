//! Split-sum shading against the point-light BSDF, integrated over the sky.

use std::f32::consts::TAU;

use gradiance::cubemap::*;
use gradiance::mesh::*;
use gradiance::shading::{PbrBsdf, PbrBsdfInputs};
use gradiance::{Device, Grad, Result, Tensor, Vec2, Vec3};

use crate::support::{assert_refused, deterministic_devices, devices};

const SIZE: usize = 64;
const ALBEDO: Vec3 = Vec3::new(0.9, 0.5, 0.1);
/// Along no axis, so that a mirrored or swapped face of the cube would show.
const NORMAL: Vec3 = Vec3::new(0.36, 0.48, -0.8);

type Sky = fn(Vec3) -> Vec3;

fn eye_at(cosine: f32) -> Vec3 {
    cosine * NORMAL + (1.0 - cosine * cosine).sqrt() * NORMAL.any_orthonormal_vector()
}

/// The midpoint rule over the hemisphere, on the CPU.
fn integrate(sky: Sky, material: Vec3, cosine: f32) -> Result<Vec3> {
    const STEPS: usize = 400;
    let cpu = Device::cpu();
    let (across, along) = NORMAL.any_orthonormal_pair();
    let cell = |index: usize| {
        let (sine, cosine) = (((index / STEPS) as f32 + 0.5) / STEPS as f32 * TAU / 4.0).sin_cos();
        let around = Vec2::from_angle((index % STEPS) as f32 / STEPS as f32 * TAU) * sine;
        (across * around.x + along * around.y + NORMAL * cosine, sine * TAU * TAU / (4 * STEPS * STEPS) as f32)
    };
    let (directions, areas): (Vec<Vec3>, Vec<f32>) = (0..STEPS * STEPS).map(cell).unzip();
    let [albedo, material, position, normal, eye] =
        [ALBEDO, material, Vec3::ZERO, NORMAL, eye_at(cosine)].map(|value| cpu.full(value, [1]).unwrap());
    let [albedo, material, position, normal, eye] = [&albedo, &material, &position, &normal, &eye].map(Tensor::view);
    let lights = cpu.upload(&directions, [directions.len()])?;
    let bsdf = PbrBsdf::new(PbrBsdfInputs { albedo, material, position, normal, eye, light: lights.view() })
        .forward()?
        .to_vec()?;
    let term = |index: usize| bsdf[index] * sky(directions[index]) * areas[index];
    Ok((0..STEPS).map(|ring| (ring * STEPS..(ring + 1) * STEPS).map(term).sum::<Vec3>()).sum())
}

fn prefiltered(device: &Device, sky: Sky) -> Result<PrefilterChainOutputs> {
    let texel = |index: usize| {
        let [u, w] = [index % SIZE, index / SIZE % SIZE].map(|place| (2 * place + 1) as f32 / SIZE as f32 - 1.0);
        let faces = [[1.0, -w, -u], [-1.0, -w, u], [u, 1.0, w], [u, -1.0, -w], [u, -w, 1.0], [-u, -w, -1.0]];
        sky(Vec3::from(faces[index / (SIZE * SIZE)]).normalize())
    };
    let cube = device.upload(&(0..6 * SIZE * SIZE).map(texel).collect::<Vec<_>>(), [6, SIZE, SIZE])?;
    let plan = &PrefilterPlan::new(device, SIZE, TexelArea::Exact)?;
    PrefilterChain::new(PrefilterChainInputs { radiance: cube.view(), plan }).forward()
}

fn shade(light: &PrefilterChainOutputs, table: &Tensor<Vec2>, material: Vec3, normal: Vec3, eye: Vec3) -> Result<Vec3> {
    let values =
        [ALBEDO, material, Vec3::ZERO, normal, eye].map(|value| table.device().full(value, [1, 1, 1]).unwrap());
    let [albedo, material, position, normal, eye] = values.each_ref().map(Tensor::view);
    let diffuse = light.diffuse.view();
    let specular = &light.specular.iter().map(Tensor::view).collect::<Vec<_>>();
    SplitSum::new(SplitSumInputs {
        albedo,
        material,
        position,
        normal,
        eye,
        specular,
        diffuse,
        brdf_table: table.view(),
    })
    .forward()?
    .item()
}

/// Each case is a roughness, `n·v`, and the error allowed relative to the brightest channel.
fn assert_matches_the_integral(sky: Sky, cases: &[(f32, f32, f32)]) -> Result<()> {
    for device in devices() {
        let light = prefiltered(device, sky)?;
        let table = brdf_table(device, 64)?;
        for &(roughness, cosine, tolerance) in cases {
            for (attenuation, metalness) in [(0.0, 0.0), (0.0, 1.0), (0.5, 0.5)] {
                let material = Vec3::new(attenuation, roughness, metalness);
                let got = shade(&light, &table, material, 3.0 * NORMAL, 2.0 * eye_at(cosine))?;
                let want = integrate(sky, material, cosine)?;
                let error = (got - want).abs().max_element() / want.max_element();
                assert!(error <= tolerance, "{material} at n·v = {cosine} on {device:?}: got {got}, want {want}");
            }
        }
    }
    Ok(())
}

#[test]
fn is_the_integral_under_a_uniform_sky() -> Result<()> {
    let cases = [0.3, 0.55, 0.8, 1.0].map(|roughness| [0.15, 0.5, 0.95].map(|cosine| (roughness, cosine, 0.002)));
    assert_matches_the_integral(|_| Vec3::new(1.0, 2.0, 3.0), cases.as_flattened())
}

#[test]
fn approximates_the_integral_under_a_varying_sky() -> Result<()> {
    // Head-on, the prefilter's lobe is the true one but for masking and its cut-off. At a slant the true one leans.
    let cases = [(0.3, 1.0, 0.005), (0.5, 1.0, 0.02), (1.0, 1.0, 0.02), (0.3, 0.6, 0.015), (0.6, 0.6, 0.06)];
    assert_matches_the_integral(|direction| 1.0 + 0.8 * direction, &cases)
}

#[test]
fn reads_each_level_at_its_own_roughness() -> Result<()> {
    for device in devices() {
        let cpu = &devices()[0];
        let mut light = prefiltered(cpu, |_| Vec3::ZERO)?;
        let plan = PrefilterPlan::new(cpu, 128, TexelArea::Exact)?;
        light.diffuse = device.zeros([6, 1, 1])?;
        light.specular = (0..4)
            .map(|level| device.full(Vec3::splat(level as f32), [6, 8 >> level, 8 >> level]))
            .collect::<Result<_>>()?;
        let only_bias = device.full(Vec2::Y, [2, 2])?;
        for (level, &roughness) in plan.roughness().iter().enumerate() {
            let color = shade(&light, &only_bias, roughness * Vec3::Y, NORMAL, NORMAL)?;
            approx::assert_abs_diff_eq!(color.x, level as f32, epsilon = 1e-5);
        }
        assert_eq!(shade(&light, &only_bias, Vec3::ONE, Vec3::ZERO, NORMAL)?, Vec3::ZERO, "an empty pixel is black");
        light.specular.truncate(2);
        assert_refused(shade(&light, &only_bias, Vec3::ONE, NORMAL, NORMAL), &["split_sum", "specular", "3 levels"]);
    }
    Ok(())
}

#[test]
fn a_roughness_on_a_level_gets_the_slope_below_it() -> Result<()> {
    for device in devices() {
        // With only a bias, the colour is that of the level, which rises by 1, 2 and 4.
        let levels = [(0.0, 8), (1.0, 4), (3.0, 2), (7.0, 1)]
            .map(|(value, side)| device.full(Vec3::splat(value), [6, side, side]).unwrap());
        let specular = &levels.each_ref().map(Tensor::view);
        let only_bias = device.full(Vec2::Y, [2, 2])?;
        for (roughness, slope) in [(0.5, 2.0 / 0.21), (1.0, 4.0 / 0.5)] {
            let values =
                [roughness * Vec3::Y, Vec3::ZERO, NORMAL, Vec3::X].map(|value| device.full(value, [1; 3]).unwrap());
            let [material, zero, normal, d_red] = values.each_ref().map(Tensor::view);
            let mut d_material = device.zeros([1; 3])?;
            let diffuse = specular[0];
            let brdf_table = only_bias.view();
            let inputs = SplitSumInputs {
                albedo: zero,
                material,
                position: zero,
                normal,
                eye: normal,
                specular,
                diffuse,
                brdf_table,
            };
            SplitSum::new(inputs).backward(d_red, SplitSumGrads::default().material(Grad::set(&mut d_material)))?;
            approx::assert_relative_eq!(d_material.item()?.y, slope, max_relative = 1e-5);
        }
    }
    Ok(())
}

#[test]
fn the_table_conserves_energy_and_a_mirror_follows_schlick() -> Result<()> {
    for device in devices() {
        let table = brdf_table(device, 17)?.to_vec()?;
        assert!(table.iter().all(|entry| entry.min_element() >= 0.0 && entry.element_sum() <= 1.0 + 1e-4));
        for (column, entry) in table[..17].iter().enumerate().skip(1) {
            let grazing = (1.0 - column as f32 / 16.0).powi(5);
            assert!(entry.abs_diff_eq(Vec2::new(1.0 - grazing, grazing), 1e-3), "column {column} is {entry}");
        }
        assert_refused(brdf_table(device, 1), &["brdf_table", "size"]);
    }
    Ok(())
}

#[test]
fn an_input_with_one_element_may_have_any_rank() -> Result<()> {
    for device in deterministic_devices() {
        let light = device.upload(&[Vec3::X, Vec3::Y, Vec3::ONE].repeat(32), [6, 4, 4])?;
        let table = brdf_table(device, 16)?;
        let specular =
            [light.view(), light.view().slice(1, ..2)?.slice(2, ..2)?, light.view().slice(1, ..1)?.slice(2, ..1)?];
        let albedo = device.upload(&[ALBEDO, Vec3::X], [1, 1, 2])?;
        let results = |shape: &[usize]| -> Result<_> {
            let [material, position, normal, eye] =
                [Vec3::splat(0.3), Vec3::ZERO, NORMAL, NORMAL + 0.3].map(|value| device.full(value, shape).unwrap());
            let mut d_material = material.zeros_like()?;
            let mut d_normal = normal.zeros_like()?;
            let op = SplitSum::new(SplitSumInputs {
                albedo: albedo.view(),
                material: material.view(),
                position: position.view(),
                normal: normal.view(),
                eye: eye.view(),
                specular: &specular,
                diffuse: light.view(),
                brdf_table: table.view(),
            });
            let wanted = SplitSumGrads::default().material(Grad::set(&mut d_material)).normal(Grad::set(&mut d_normal));
            op.backward(albedo.view(), wanted)?;
            let past_the_last = SplitSumGrads::default().specular(3, Grad::set(&mut d_normal));
            assert_refused(op.backward(albedo.view(), past_the_last), &["`grads.specular`", "level 3", "0..3"]);
            Ok((op.forward()?.to_vec()?, d_material.item()?, d_normal.item()?))
        };
        let want = results(&[1; 3])?;
        assert!(want.1 != Vec3::ZERO && want.2 != Vec3::ZERO);
        assert_eq!([results(&[])?, results(&[1])?, results(&[1; 4])?], [want.clone(), want.clone(), want]);
    }
    Ok(())
}
