//! What is particular to volume rendering.

mod composition;

use gradiance::camera::{Camera, Pinhole};
use gradiance::glam::Quat;
use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::volume::*;
use gradiance::{Error, Grad, Result, Vec3};

use crate::registry::volume::{BOUNDS, accumulate_along_rays, alpha2weight, raw2alpha, render_rays, resample_grid};
use crate::support::{Array, Gen, Problem, Scale, Settings, assert_refused, devices};

fn scene(seed: u64) -> Problem {
    (render_rays.generate)(&mut Gen::new(seed, Scale::Varied))
}

#[test]
fn ray_gradients_recover_a_camera_position() -> Result<()> {
    const SIDE: usize = 12;
    let eye = Vec3::new(0.3, -2.5, 0.6);
    let bounds = Aabb::cube(1.0);
    let rays = 36;
    let field = (0..SIDE.pow(3)).map(|node| {
        let point = Vec3::from([node / SIDE / SIDE, node / SIDE % SIDE, node % SIDE].map(|i| i as f32)) / 5.5 - 1.0;
        (1.0 - point * point).element_product() * (1.0 + point)
    });
    let field: Vec<Vec3> = field.collect();
    for device in devices() {
        let grid = device.upload(&field, [SIDE; 3])?.into_scalars()?;
        let camera = Camera::look_at(eye, Vec3::ZERO, Vec3::Z, Pinhole::from_fov_x(6, 6, 0.6))?.rays(device)?;
        // An X-ray picture, and the gradient of its squared error with respect to the camera's position.
        let observe = |position: Vec3, target: &[f32]| -> Result<(Vec<f32>, Vec3)> {
            let origins = device.full(position, [rays])?;
            let origins = origins.view();
            let directions = camera.directions.view();
            let sampler = SamplePtsOnRays::new(SamplePtsOnRaysInputs { origins, directions, bounds, spacing: 0.1 });
            let samples = sampler.forward()?;
            let lookup = GridSample::new(GridSampleInputs { grid: grid.view(), points: samples.points.view(), bounds });
            let values = lookup.forward()?;
            let weights = device.full(0.1, samples.points.shape())?;
            let inputs =
                AccumulateAlongRaysInputs { weights: weights.view(), ray_index: samples.ray_index.view(), rays };
            let sum = AccumulateAlongRays::new(inputs).values(values.view());
            let picture = sum.forward()?.to_vec()?;

            let errors: Vec<f32> = picture.iter().zip(target).map(|(got, want)| got - want).collect();
            let mut d_values = device.zeros(values.shape())?;
            let mut d_points = device.zeros(samples.points.shape())?;
            let d_picture = device.upload(&errors, [rays, 3])?;
            let mut d_origins = device.zeros([rays])?;
            sum.backward(d_picture.view(), AccumulateAlongRaysGrads::default().values(Grad::set(&mut d_values)))?;
            lookup.backward(d_values.view(), GridSampleGrads::default().points(Grad::set(&mut d_points)))?;
            let wanted = SamplePtsOnRaysGrads::default().origins(Grad::set(&mut d_origins));
            sampler.saved_ray_index(samples.ray_index.view()).backward(d_points.view(), wanted)?;
            Ok((picture, d_origins.to_vec()?.iter().sum()))
        };
        let (target, _) = observe(eye, &vec![0.0; 3 * rays])?;
        let mut position = device.full(eye + Vec3::new(0.2, -0.25, -0.15), [1])?;
        let mut state = AdamState::new(device, [1])?;
        for step in 0..100 {
            let grad = device.full(observe(position.item()?, &target)?.1, [1])?;
            let adam = AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.04 * 0.97f32.powi(step) });
            adam.beta1(0.7).beta2(0.9).apply(position.view_mut(), &mut state)?;
        }
        assert!(position.item()?.distance(eye) < 5e-3, "{} on {device:?}", position.item()?);
    }
    Ok(())
}

#[test]
fn samples_stay_on_the_face_of_the_box_on_request() -> Result<()> {
    for device in devices() {
        let origins = device.full(Vec3::new(-3.0, 0.1, 0.2), [1])?;
        let directions = device.full(Vec3::X, [1])?;
        let bounds = Aabb::cube(1.0);
        let inputs =
            SamplePtsOnRaysInputs { origins: origins.view(), directions: directions.view(), bounds, spacing: 0.3 };
        let ones = device.full(Vec3::ONE, [7])?;
        let op = SamplePtsOnRays::new(inputs);
        for (op, want) in [(op, Vec3::splat(7.0)), (op.exact_gradients(true), Vec3::new(0.0, 7.0, 7.0))] {
            let mut d_origins = device.zeros([1])?;
            op.backward(ones.view(), SamplePtsOnRaysGrads::default().origins(Grad::set(&mut d_origins)))?;
            assert_eq!(d_origins.item()?, want);
        }
    }
    Ok(())
}

#[test]
fn the_fused_renderer_refines_a_camera_pose() -> Result<()> {
    const SIDE: usize = 16;
    let node =
        |node: usize| Vec3::from([node / SIDE / SIDE, node / SIDE % SIDE, node % SIDE].map(|i| i as f32)) / 7.5 - 1.0;
    let blobs = [Vec3::new(-0.45, -0.5, 0.3), Vec3::new(0.5, 0.5, 0.35), Vec3::new(0.1, 0.0, -0.5)];
    let solid = |at: Vec3| 20.0 * (0.35 - blobs.map(|blob| at.distance(blob)).into_iter().fold(f32::MAX, f32::min));
    let density: Vec<f32> = (0..SIDE.pow(3)).map(|index| solid(node(index))).collect();
    let color: Vec<Vec3> = (0..SIDE.pow(3)).map(|index| 3.0 * node(index)).collect();
    let eye = Vec3::new(0.3, -2.2, 0.6);
    let camera = Camera::look_at(eye, Vec3::ZERO, Vec3::Z, Pinhole::from_fov_x(8, 8, 0.9))?;
    for device in devices() {
        let density = device.upload(&density, [SIDE; 3])?;
        let color = device.upload(&color, [SIDE; 3])?;
        let aims = camera.rays(device)?.directions.to_vec()?;
        // The picture, and the gradient of its squared error for a shift and for a small turn of the camera.
        let observe = |[shift, turn]: [Vec3; 2], target: &[Vec3]| -> Result<(Vec<Vec3>, [Vec3; 2])> {
            let aims: Vec<Vec3> = aims.iter().map(|&aim| Quat::from_scaled_axis(turn) * aim).collect();
            let origins = device.full(eye + shift, [64])?;
            let directions = device.upload(&aims, [64])?;
            let op = RenderRays::new(RenderRaysInputs {
                origins: origins.view(),
                directions: directions.view(),
                density: density.view(),
                color: color.view(),
                bounds: Aabb::cube(1.0),
                spacing: 0.07,
            });
            let op = op.thickness(0.2);
            let picture = op.forward()?.color.to_vec()?;
            let errors =
                device.upload(&Vec::from_iter(picture.iter().zip(target).map(|(got, want)| got - want)), [64])?;
            let mut d_origins = device.zeros([64])?;
            let mut d_directions = device.zeros([64])?;
            let wanted =
                RenderRaysGrads::default().origins(Grad::set(&mut d_origins)).directions(Grad::set(&mut d_directions));
            op.backward(RenderRaysUpstream::default().color(errors.view()), wanted)?;
            let d_turn = aims.iter().zip(d_directions.to_vec()?).map(|(aim, d_aim)| aim.cross(d_aim)).sum();
            Ok((picture, [d_origins.to_vec()?.iter().sum(), d_turn]))
        };
        let (target, _) = observe([Vec3::ZERO; 2], &[Vec3::ZERO; 64])?;
        let mut pose = device.upload(&[Vec3::new(0.1, -0.12, -0.08), Vec3::new(0.03, -0.06, 0.04)], [2])?;
        let mut state = AdamState::new(device, [2])?;
        for step in 0..300 {
            let grad = device.upload(&observe(pose.to_vec()?.try_into().unwrap(), &target)?.1, [2])?;
            let adam = AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.02 * 0.993f32.powi(step) });
            adam.beta2(0.95).apply(pose.view_mut(), &mut state)?;
        }
        assert!(pose.to_vec()?.iter().all(|error| error.length() < 5e-3), "{:?} on {device:?}", pose.to_vec()?);
    }
    Ok(())
}

#[test]
fn a_malformed_ray_index_leaves_no_output_unwritten() {
    for operator in [&alpha2weight, &accumulate_along_rays] {
        for seed in 0..6 {
            let mut random = Gen::new(seed, Scale::Varied);
            let problem = (operator.generate)(&mut random);
            let ray_index = random.indices(&problem.inputs["ray_index"].shape, -5..80);
            let problem = problem.input("ray_index", ray_index);
            let want = operator.evaluate(&devices()[0], &problem);
            for device in devices() {
                // Results start out as NaN, and a sample with two owners would be added to twice.
                let set = operator.execute(device, &problem, &Settings { awkward: Some(seed), ..Settings::default() });
                let added = operator.execute(device, &problem, &Settings { add_to: Some(0.0), ..Settings::default() });
                for (name, array) in set.arrays.iter().chain(&added.arrays) {
                    assert!(array.values.iter().all(|value| value.is_finite()), "{name} on {device:?}");
                    array.compare(&want[name], operator.tolerance).unwrap();
                }
            }
        }
    }
}

/// Past 32768 rays, the GPU finds where their samples go in another way.
#[test]
fn many_rays_are_packed_in_order() -> Result<()> {
    let rays = 33_000;
    let bounds = Aabb::cube(1.0);
    let starts: Vec<Vec3> = (0..rays).map(|ray| (0.75 - 0.5 * (ray % 3) as f32) * Vec3::X).collect();
    let want: Vec<i32> = (0..rays).flat_map(|ray| vec![ray as i32; 1 + ray % 3]).collect();
    for device in devices() {
        let o = device.upload(&starts, [rays])?;
        let d = device.full(Vec3::X, [rays])?;
        let inputs = SamplePtsOnRaysInputs { origins: o.view(), directions: d.view(), bounds, spacing: 0.5 };
        assert!(SamplePtsOnRays::new(inputs).forward()?.ray_index.to_vec()? == want, "on {device:?}");
    }
    Ok(())
}

/// From far enough away, rounding makes a ray's way through the box longer than the room that a GPU takes early.
#[test]
fn rays_longer_than_the_diagonal_are_sampled_or_refused() -> Result<()> {
    for device in devices() {
        let sample = |distance: f32, [entry, exit]: [f32; 2], spacing: f32| {
            let o = device.full(-distance * Vec3::X, [70])?;
            let d = device.full(Vec3::X, [70])?;
            let bounds = Aabb { min: Vec3::new(entry, -1.0, -1.0), max: Vec3::new(exit, 1.0, 1.0) };
            let inputs = SamplePtsOnRaysInputs { origins: o.view(), directions: d.view(), bounds, spacing };
            SamplePtsOnRays::new(inputs).forward()?.step_index.to_vec()
        };
        assert_eq!(sample(1e8, [3.0, 5.0], 0.5)?, Vec::from_iter(0..16).repeat(70), "on {device:?}");
        let refusal = sample(2f32.powi(60), [-8192.0, 8192.0].map(|offset| 2f32.powi(36) + offset), 16.0);
        assert!(matches!(refusal, Err(Error::Limit { .. })), "{refusal:?}");
    }
    Ok(())
}

#[test]
fn too_many_samples_or_steps_are_refused_at_once() -> Result<()> {
    for device in devices() {
        let o = device.full(-2.0 * Vec3::X, [70])?;
        let d = device.full(Vec3::X, [70])?;
        let origins = o.view();
        let directions = d.view();
        let bounds = Aabb::cube(1.0);
        for spacing in [2.0 * 69.0 / 2f32.powi(31), 1e-30] {
            let refusal =
                SamplePtsOnRays::new(SamplePtsOnRaysInputs { origins, directions, bounds, spacing }).forward();
            assert!(matches!(refusal, Err(Error::Limit { limit: 0x7fff_ffff, .. })), "{refusal:?}");
        }
        let inputs = SampleNdcPtsOnRaysInputs { origins, directions, bounds, samples: 1 << 25 };
        assert_refused(SampleNdcPtsOnRays::new(inputs).forward(), &["number of samples", "2147483647"]);
        let outcome = render_rays.execute(device, &scene(0).param("spacing", 1e-9), &Settings::default());
        assert_refused(outcome.result, &["`spacing`", "1048576"]);
    }
    Ok(())
}

#[test]
fn parameters_out_of_range_are_named() {
    let bad = [
        ("spacing", 0.0),
        ("far", 0.05),
        ("near", 1e300),
        ("thickness", -1.0),
        ("stop", 1.5),
        ("cull", -1e-3),
        ("bias", 1e300),
    ];
    let refusal = |problem: Problem| render_rays.execute(&devices()[0], &problem, &Settings::default()).result;
    for (name, value) in bad {
        assert_refused(refusal(scene(0).param(name, value)), &["render_rays", &format!("`{name}`")]);
    }
    assert_refused(refusal(scene(0).param("box_max", [1.0, BOUNDS.min.y, 1.0])), &["`bounds`", "min < max"]);
    assert_refused(refusal(scene(0).input("density", Array::new::<f32>(&[2, 0, 2], []))), &["`density`", "size of 0"]);
    let orphans = Problem::default().input("alpha", Array::new(&[1], [0.5])).input("ray_index", Array::new(&[1], [0]));
    let outcome =
        alpha2weight.execute(&devices()[0], &orphans.param("rays", 0).param("stop", 0.0), &Settings::default());
    assert_refused(outcome.result, &["`ray_index`", "no rays"]);
}

#[test]
fn rays_without_samples_show_the_background() {
    let start = -2.0 * Vec3::X;
    let ahead = Vec3::X;
    let void = [Vec3::ZERO, Vec3::NAN, Vec3::new(f32::INFINITY, 0.0, 0.0), 1e-20 * ahead, 1e20 * ahead];
    let lost = [(start, -ahead), (start + Vec3::Y, ahead), (Vec3::NAN, ahead)];
    let (origins, directions): (Vec<_>, Vec<_>) =
        void.map(|direction| (start, direction)).into_iter().chain(lost).unzip();
    let array = |vectors: Vec<Vec3>| Array::new(&[8, 3], vectors.iter().flat_map(Vec3::to_array));
    let missing = scene(1).param("far", 1e300).input("origins", array(origins)).input("directions", array(directions));
    let masked = scene(2).input("occupancy", Array::new(&[1, 1, 1], [0u8]));
    for problem in [missing, masked, scene(3).param("cull", 1.0)] {
        for device in devices() {
            let results = render_rays.evaluate(device, &problem);
            let all = |name: &str, want: &[f32]| {
                results[name].values.iter().zip(want.iter().cycle()).all(|(&got, &want)| got == f64::from(want))
            };
            assert!(
                all("out.rgb", &[0.2, 0.5, 0.9]) && all("out.final_transmittance", &[1.0]) && all("out.depth", &[0.0])
            );
            assert!(["din.origins", "din.directions", "din.density", "din.color"].iter().all(|name| all(name, &[0.0])));
        }
    }
}

#[test]
fn an_infinite_far_changes_nothing() {
    for device in devices() {
        let [finite, infinite] = [1e9, 1e300].map(|far| render_rays.evaluate(device, &scene(4).param("far", far)));
        assert!(finite["out.rgb"].has_same_bits(&infinite["out.rgb"]));
    }
}

#[test]
fn an_updated_occupancy_leaves_the_picture_as_it_was() -> Result<()> {
    let mut random = Gen::new(5, Scale::Small);
    let shape = [14, 11, 12];
    let density: Vec<f32> = (0..14 * 11 * 12).map(|_| if random.rng.f32() < 0.02 { 9.0 } else { -12.0 }).collect();
    for device in devices() {
        let density = device.upload(&density, shape)?;
        let color = device.zeros(shape)?;
        let rays =
            Camera::look_at(Vec3::splat(1.5), Vec3::ZERO, Vec3::Z, Pinhole::from_fov_x(12, 12, 1.0))?.rays(device)?;
        let origins = rays.origins.view();
        let directions = rays.directions.view();
        let density = density.view();
        let mask = UpdateOccupancy::new(UpdateOccupancyInputs { density, cull: 1e-4 }).forward()?;
        let set = mask.to_vec()?.iter().filter(|&&node| node == 1).count();
        assert!((200..1000).contains(&set), "{set} nodes are set");
        let inputs =
            RenderRaysInputs { origins, directions, density, color: color.view(), bounds: BOUNDS, spacing: 0.05 };
        let op = RenderRays::new(inputs).cull(1e-4);
        let plain = op.forward()?.color.to_vec()?;
        let masked = op.occupancy(mask.view()).forward()?.color.to_vec()?;
        assert!(plain == masked && plain.iter().any(|rgb| rgb.x > 0.1));
    }
    Ok(())
}

#[test]
fn resampling_keeps_a_linear_field() {
    let ramp = |[nx, ny, nz]: [usize; 3]| {
        let share = |index: usize, nodes: usize| index as f32 / (nodes - 1) as f32;
        Array::from_fn(&[nx, ny, nz, 1], |node| {
            share(node / nz / ny, nx) - 2.0 * share(node / nz % ny, ny) + 4.0 * share(node % nz, nz)
        })
    };
    for device in devices() {
        let problem = Problem::default().input("grid", ramp([4, 7, 3])).param("size", [11, 5, 8]);
        resample_grid.evaluate(device, &problem)["out.values"].compare(&ramp([11, 5, 8]), 1e-6).unwrap();
    }
}

#[test]
fn alpha_keeps_its_relative_accuracy_and_stays_finite() {
    let raws: Vec<f32> = (-240..=240).map(|step| step as f32 / 8.0).chain([100.0, 300.0]).collect();
    let problem = |raws: &[f32], bias: f32, thickness: f32| {
        let problem = Problem::default().input("raw", Array::new(&[raws.len()], raws.iter().copied()));
        problem.param("bias", bias).param("thickness", thickness)
    };
    for device in devices() {
        for thickness in [0.01, 0.05] {
            let results = raw2alpha.evaluate(device, &problem(&raws, 0.0, thickness));
            for (index, &raw) in raws.iter().enumerate() {
                let grown = f64::from(raw).exp();
                let thickness = f64::from(thickness);
                let depth = thickness * grown.ln_1p();
                let slope = (-depth).exp() * thickness * grown / (1.0 + grown) * results["dout.alpha"].values[index];
                for (name, want) in [("out.alpha", -(-depth).exp_m1()), ("din.raw", slope)] {
                    let got = results[name].values[index];
                    assert!(
                        (got - want).abs() <= 4e-6 * want.abs(),
                        "{name} at {raw} on {device:?}: {got}, want {want}"
                    );
                }
            }
        }
        for (bias, thickness) in [(f32::MAX, 0.0), (f32::MAX, f32::MAX), (f32::MIN, f32::MAX)] {
            let results = raw2alpha.evaluate(device, &problem(&[f32::MIN, f32::MAX], bias, thickness));
            assert!(results.values().flat_map(|array| &array.values).all(|value| value.is_finite()));
        }
    }
}

#[test]
fn a_lone_ray_whose_count_saturates_is_refused() -> Result<()> {
    for device in devices() {
        let origins = device.full(-3.0 * Vec3::X, [1])?;
        let directions = device.full(Vec3::X, [1])?;
        let inputs = SamplePtsOnRaysInputs {
            origins: origins.view(),
            directions: directions.view(),
            bounds: Aabb::cube(1.0),
            spacing: 2f32.powi(-40),
        };
        assert_refused(SamplePtsOnRays::new(inputs).forward(), &["number of samples", "limit"]);
    }
    Ok(())
}
