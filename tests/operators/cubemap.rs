//! The cube-map operators against their definitions, summed over all pairs in `f64`.

use std::f64::consts::PI;

use gradiance::cubemap::*;
use gradiance::{Device, Grad, Result, Tensor, Vec3, View};

use crate::support::{Array, assert_refused, devices};

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn widened(color: Vec3) -> [f64; 3] {
    color.to_array().map(f64::from)
}

fn directions(size: usize) -> Vec<[f64; 3]> {
    let coordinate = |i: usize| (2 * (i % size) + 1) as f64 / size as f64 - 1.0;
    let direction = |i: usize| {
        let u = coordinate(i);
        let w = coordinate(i / size);
        [[1.0, -w, -u], [-1.0, -w, u], [u, 1.0, w], [u, -1.0, -w], [u, -w, 1.0], [-u, -w, -1.0]][i / size / size]
    };
    (0..6 * size * size).map(direction).map(|vector| vector.map(|x| x / dot(vector, vector).sqrt())).collect()
}

fn separable_areas(size: usize) -> Vec<f64> {
    let angle = |j: usize| (j as f64 / (size / 2) as f64).atan();
    let extent = |i: usize| angle((i % size).abs_diff(size / 2) + 1) - angle((i % size).abs_diff(size / 2));
    (0..6 * size * size).map(|i| extent(i) * extent(i / size)).collect()
}

fn random_map(device: &Device, size: usize, seed: u64) -> Result<Tensor<Vec3>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let texels: Vec<_> = (0..6 * size * size).map(|_| Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 0.3).collect();
    device.upload(&texels, [6, size, size])
}

fn specular<'a>(radiance: View<'a, Vec3>, plan: &'a SpecularPlan) -> SpecularCubemap<'a> {
    SpecularCubemap::new(SpecularCubemapInputs { radiance, plan })
}

#[track_caller]
fn assert_close(got: &Tensor<Vec3>, want: &Tensor<Vec3>) {
    let [got_values, want] = [got, want].map(|map| Array::download(map.view()).unwrap());
    assert_eq!(got_values.compare(&want, 1e-6), Ok(()), "{got:?}");
}

/// Compares a sample of both passes' texels with their sums over the whole cube.
fn check_specular(device: &Device, size: usize, roughness: f32, samples: usize) -> Result<()> {
    let lobe = SpecularLobe::new(roughness);
    let directions = directions(size);
    let areas = separable_areas(size);
    let cutoff = lobe.to_cos_cutoff()?;
    let a = f64::from(roughness).powi(4);
    let plan = SpecularPlan::new(device, size, lobe, TexelArea::Separable)?;
    let map = random_map(device, size, 1)?;
    let mut gradient = device.zeros([6, size, size])?;
    let inputs = SpecularCubemapInputs { radiance: map.view(), plan: &plan };
    let sums = SpecularCubemapSums::new(inputs).forward()?.to_vec()?;
    let op = SpecularCubemap::new(inputs);
    op.backward(map.view(), SpecularCubemapGrads::default().radiance(Grad::set(&mut gradient)))?;
    let filtered = op.forward()?.to_vec()?;
    let gradient = gradient.to_vec()?;
    let map = map.to_vec()?;

    let mut rng = fastrand::Rng::with_seed(2);
    let mut compared = 0;
    let corners = [0, size - 1, size * size / 2, directions.len() - 1];
    for i in corners.into_iter().chain((0..samples).map(|_| rng.usize(..directions.len()))) {
        let cosines = directions.iter().map(|&direction| dot(direction, directions[i]));
        let cone: Vec<_> = cosines.enumerate().filter(|&(_, c)| c > cutoff - 1e-6).collect();
        // Such a pair may fall on either side; in a narrow cone f32 tells far closer ones apart.
        if cone.iter().any(|(_, c)| (c - cutoff).abs() < 1e-6 * (1.0 - cutoff).sqrt()) {
            continue;
        }
        let mut forward = [0.0; 3];
        let mut total = 0.0;
        let mut backward = [0.0; 3];
        for (j, c) in cone.into_iter().filter(|&(_, c)| c >= cutoff) {
            let z = (1.0 + c) / 2.0;
            let weight = c * a / (4.0 * PI * (1.0 - z + a * z).powi(2));
            total += weight * areas[j];
            for (channel, value) in widened(map[j]).into_iter().enumerate() {
                forward[channel] += weight * areas[j] * value;
                backward[channel] += weight * areas[i] * value / f64::from(sums[j].w);
            }
        }
        let errors = [
            filtered[i] - Vec3::from(forward.map(|sum| (sum / total) as f32)),
            gradient[i] - Vec3::from(backward.map(|sum| sum as f32)),
            Vec3::X * (sums[i].w / total as f32 - 1.0),
        ];
        assert!(
            errors.iter().all(|error| error.length() < 2e-5),
            "texel {i} of {size} at {roughness} on {device:?}: {errors:?}"
        );
        compared += 1;
    }
    assert!(compared > samples / 2, "only {compared} texels were compared");
    Ok(())
}

#[test]
fn specular_filter_matches_the_sum_over_all_texels() -> Result<()> {
    for device in devices() {
        for (size, roughness) in [(17, 1.0), (30, 0.4), (45, 0.25), (72, 0.12), (20, 0.01)] {
            check_specular(device, size, roughness, 200)?;
        }
    }
    Ok(())
}

#[cfg(feature = "gpu-tests")]
#[test]
fn huge_specular_filters_match_the_sum_over_all_texels() -> Result<()> {
    let gpu = devices().last().unwrap();
    [(512, 0.08), (256, 0.185), (128, 0.29), (1023, 0.04)]
        .into_iter()
        .try_for_each(|(size, roughness)| check_specular(gpu, size, roughness, 20))
}

#[test]
fn a_pair_on_the_cut_off_falls_on_the_same_side_in_both_passes() -> Result<()> {
    let size = 6;
    let directions = directions(6);
    for device in devices() {
        let x = random_map(device, size, 1)?;
        let y = random_map(device, size, 2)?;
        let inner = |a: &Tensor<Vec3>, b: &Tensor<Vec3>| -> Result<f64> {
            Ok(a.to_vec()?.iter().zip(b.to_vec()?).map(|(a, b)| dot(widened(*a), widened(b))).sum())
        };
        for cos in
            directions.iter().map(|&direction| dot(direction, directions[1])).filter(|cos| (0.3..0.99).contains(cos))
        {
            let plan = SpecularPlan::new(device, size, SpecularLobe::new(1.0).cos_cutoff(cos), TexelArea::Exact)?;
            let op = specular(x.view(), &plan);
            let mut transposed = device.zeros(x.shape())?;
            op.backward(y.view(), SpecularCubemapGrads::default().radiance(Grad::set(&mut transposed)))?;
            approx::assert_relative_eq!(inner(&op.forward()?, &y)?, inner(&x, &transposed)?, max_relative = 1e-6);
        }
    }
    Ok(())
}

#[test]
fn a_bad_texel_spoils_a_few_texels_beyond_its_cone_at_most() -> Result<()> {
    const SIZE: usize = 32;
    // The filters weigh whole patches of 4 × 4 texels against each other; a texel is at most 2 / SIZE radians wide.
    let cone = 0.25f64;
    let margin = 2.0 * 3.0 * 2f64.sqrt() * 2.0 / SIZE as f64;
    let lobe = SpecularLobe::new(0.3).cos_cutoff(cone.cos());
    let directions = directions(SIZE);
    for device in devices() {
        let plan = SpecularPlan::new(device, SIZE, lobe, TexelArea::Exact)?;
        let both_passes = |texels: &[Vec3]| -> Result<_> {
            let map = device.upload(texels, [6, SIZE, SIZE])?;
            let mut gradient = device.zeros([6, SIZE, SIZE])?;
            let op = specular(map.view(), &plan);
            op.backward(map.view(), SpecularCubemapGrads::default().radiance(Grad::set(&mut gradient)))?;
            Ok([op.forward()?.to_vec()?, gradient.to_vec()?])
        };
        let clean = random_map(device, SIZE, 1)?.to_vec()?;
        let want = both_passes(&clean)?;
        for (bad, value) in [(0, f32::NAN), (SIZE * SIZE * 5 / 2 + 13, f32::INFINITY), (clean.len() - 1, f32::NAN)] {
            let mut spoilt = clean.clone();
            spoilt[bad].y = value;
            for (got, want) in both_passes(&spoilt)?.iter().zip(&want) {
                assert!(!got[bad].y.is_finite());
                for (texel, (got, want)) in got.iter().zip(want).enumerate() {
                    let is_near = dot(directions[texel], directions[bad]) > (cone + margin).cos();
                    let spared = if is_near { got.with_y(want.y) } else { *got };
                    assert_eq!(spared, *want, "texel {bad} spoils texel {texel} on {device:?}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn boxes_are_the_tightest_that_hold_the_cone() -> Result<()> {
    for (size, cos_cutoff) in [(1, -1.0), (5, 1.0), (9, -0.6), (12, 0.0), (21, 0.7), (33, 0.96), (64, 0.998)] {
        let directions = directions(size);
        let enclose = |i: usize, face: usize, cutoff: f64| {
            let inside = (0..size * size).filter(|j| dot(directions[face * size * size + j], directions[i]) >= cutoff);
            let points = inside.map(|j| ((j % size) as i32, (j / size) as i32)).map(|(x, y)| [x, x, y, y]);
            points
                .reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].max(b[3])])
                .unwrap_or([0, -1, 0, -1])
        };
        for device in devices() {
            let boxes = SpecularBounds::new(SpecularBoundsInputs { device, size, cos_cutoff }).forward()?.to_vec()?;
            for (index, got) in boxes.chunks(4).enumerate().step_by(1 + size * size / 100 * 6) {
                let allowed = [-1e-6, 0.0, 1e-6].map(|shift| enclose(index / 6, index % 6, cos_cutoff + shift));
                let within = (0..4).all(|side| allowed.iter().any(|sides| sides[side] == got[side]));
                assert!(within, "box {index} of {size} at {cos_cutoff} on {device:?} is {got:?}, want {allowed:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn cut_offs_match_known_values() -> Result<()> {
    let known =
        [(0.08, 0.999767), (0.185, 0.993212), (0.29, 0.955017), (0.395, 0.805819), (0.5, 0.446214), (1.0, 0.015706)];
    for (roughness, want) in known {
        approx::assert_abs_diff_eq!(SpecularLobe::new(roughness).to_cos_cutoff()?, want, epsilon = 3e-6);
    }
    // At full roughness the distribution is constant.
    approx::assert_abs_diff_eq!(
        SpecularLobe::new(1.0).energy_fraction(0.5).to_cos_cutoff()?,
        0.5f64.sqrt(),
        epsilon = 1e-12
    );
    Ok(())
}

#[test]
fn the_chain_is_the_composition_of_its_steps() -> Result<()> {
    let area = TexelArea::Separable;
    for device in devices() {
        let plan = PrefilterPlan::new(device, 64, area)?;
        let diffuse_plan = DiffusePlan::new(device, 16, area)?;
        assert_eq!(plan.roughness(), [0.08, 0.5, 1.0]);
        let mut levels = vec![random_map(device, 64, 1)?];
        for level in 0..2 {
            levels.push(CubemapMip::new(CubemapMipInputs { fine: levels[level].view() }).forward()?);
        }
        let chain = PrefilterChain::new(PrefilterChainInputs { radiance: levels[0].view(), plan: &plan });
        let maps = chain.forward()?;
        let diffuse = DiffuseCubemap::new(DiffuseCubemapInputs { radiance: levels[2].view(), plan: &diffuse_plan });
        assert_close(&maps.diffuse, &diffuse.forward()?);
        let mut plans = Vec::new();
        for (level, &roughness) in plan.roughness().iter().enumerate() {
            plans.push(SpecularPlan::new(device, 64 >> level, SpecularLobe::new(roughness), area)?);
            assert_close(&maps.specular[level], &specular(levels[level].view(), &plans[level]).forward()?);
        }
        let mut alone = device.zeros([6, 16, 16])?;
        chain.forward_into(PrefilterChainTargets::default().diffuse(alone.view_mut()))?;
        assert_close(&alone, &maps.diffuse);

        // Outputs 0 to 2 are specular and 3 is diffuse; each level serves as its own upstream gradient.
        for (given, adds) in [(&[0, 1, 2, 3][..], false), (&[3], false), (&[0], true), (&[], false), (&[], true)] {
            let mut want: Vec<Tensor<Vec3>> =
                levels.iter().map(|level| device.zeros(level.shape())).collect::<Result<_>>()?;
            want[0].view_mut().fill(Vec3::splat(if adds { 0.5 } else { 0.0 }))?;
            let mut upstream = PrefilterChainUpstream::default();
            for &output in given {
                let map = levels[output.min(2)].view();
                let grad = Grad::add(&mut want[output.min(2)]);
                if output == 3 {
                    diffuse.backward(map, DiffuseCubemapGrads::default().radiance(grad))?;
                    upstream = upstream.diffuse(map);
                } else {
                    specular(map, &plans[output]).backward(map, SpecularCubemapGrads::default().radiance(grad))?;
                    upstream = upstream.specular(output, map);
                }
            }
            for level in [1, 0] {
                let coarse = want.pop().unwrap();
                let mip = CubemapMip::new(CubemapMipInputs { fine: levels[level].view() });
                mip.backward(coarse.view(), CubemapMipGrads::default().fine(Grad::add(want[level].view_mut())))?;
            }
            let mut got = device.full(Vec3::splat(0.5), [6, 64, 64])?;
            let grad = if adds { Grad::add(&mut got) } else { Grad::set(&mut got) };
            chain.backward(upstream, PrefilterChainGrads::default().radiance(grad))?;
            assert_close(&got, &want[0]);
        }
    }
    Ok(())
}

#[test]
fn the_chain_refuses_bad_maps_before_it_writes() -> Result<()> {
    let cpu = Device::cpu();
    let plan = PrefilterPlan::new(&cpu, 64, TexelArea::Exact)?;
    let radiance = random_map(&cpu, 64, 1)?;
    let chain = PrefilterChain::new(PrefilterChainInputs { radiance: radiance.view(), plan: &plan });
    let mut spared = cpu.zeros([6, 64, 64])?;
    let mut wrong = cpu.zeros([6, 8, 8])?;
    for (level, words) in [(1, ["targets.specular", "[6, 32, 32]"]), (3, ["level 3", "in 0..3"])] {
        let targets = PrefilterChainTargets::default().specular(0, spared.view_mut()).specular(level, wrong.view_mut());
        assert_refused(chain.forward_into(targets), &words);
    }
    let foreign = random_map(&Device::cpu(), 16, 1)?;
    let upstream = PrefilterChainUpstream::default().specular(0, radiance.view()).diffuse(foreign.view());
    let grads = PrefilterChainGrads::default().radiance(Grad::set(&mut spared));
    assert_refused(chain.backward(upstream, grads), &["upstream.diffuse", "another device"]);
    assert_refused(
        PrefilterChain::new(PrefilterChainInputs { radiance: wrong.view(), plan: &plan }).forward(),
        &["radiance", "[6, 64, 64]"],
    );
    assert!(spared.to_vec()?.iter().all(|&texel| texel == Vec3::ZERO));
    Ok(())
}

#[test]
fn parameters_out_of_range_and_endless_jobs_are_refused() -> Result<()> {
    let device = &Device::cpu();
    let area = TexelArea::Exact;
    let lobe = SpecularLobe::new(0.5);
    for (size, lobe, word) in [
        (4, SpecularLobe::new(0.005), "roughness"),
        (4, SpecularLobe::new(f32::NAN), "roughness"),
        (4, lobe.cos_cutoff(1.5), "cos_cutoff"),
        (4, lobe.energy_fraction(1.0), "energy_fraction"),
        (1024, lobe, "pairs"),
        (usize::MAX, lobe.cos_cutoff(1.0), "2048"),
    ] {
        assert_refused(SpecularPlan::new(device, size, lobe, area), &[word]);
    }
    assert_refused(DiffusePlan::new(device, 419, area), &["diffuse_cubemap", "pairs"]);
    for (size, word) in [(0, "at least 64"), (32, "at least 64"), (96, "power of two"), (4096, "2048")] {
        assert_refused(PrefilterPlan::new(device, size, area), &["prefilter_chain", word]);
    }
    for (size, cos_cutoff, word) in [(4, f64::NAN, "cos_cutoff"), (513, 0.0, "search"), (usize::MAX, 1.0, "2048")] {
        assert_refused(SpecularBounds::new(SpecularBoundsInputs { device, size, cos_cutoff }).forward(), &[word]);
    }
    let odd = device.zeros::<f32>([6, 3, 3, 1])?;
    assert_refused(CubemapMip::new(CubemapMipInputs { fine: odd.view() }).forward(), &["N even"]);
    Ok(())
}
