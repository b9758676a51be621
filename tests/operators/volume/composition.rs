//! The fused renderer against the separate operators, in both passes.

use gradiance::volume::*;
use gradiance::{Device, Element, Grad, Result, Tensor, Vec3, Vec4};

use super::scene;
use crate::registry::volume::{BOUNDS, render_rays};
use crate::support::{Array, Operator, Problem, Run, devices};

fn list<T: Element>(device: &Device, items: impl IntoIterator<Item = T>) -> Result<Tensor<T>> {
    let items: Vec<T> = items.into_iter().collect();
    device.upload(&items, [items.len()])
}

fn pick<T: Element>(tensor: &Tensor<T>, kept: &[usize]) -> Result<Tensor<T>> {
    let all = tensor.to_vec()?;
    list(tensor.device(), kept.iter().map(|&index| all[index]))
}

fn alphas<'a>(run: &Run, raw: &'a Tensor<f32>) -> Result<Raw2Alpha<'a>> {
    Ok(Raw2Alpha::new(Raw2AlphaInputs { raw: raw.view().index(1, 0)? })
        .bias(run.param("bias"))
        .thickness(run.param("thickness")))
}

/// Takes the arguments of `render_rays` and records the same results.
fn compose(run: &Run) -> Result<()> {
    let (device, spacing, cull): (_, f32, f32) = (run.device, run.param("spacing"), run.param("cull"));
    let origins = run.input::<Vec3>("origins")?;
    let directions = run.input::<Vec3>("directions")?;
    let bounds = BOUNDS;
    let density = run.input::<f32>("density")?;
    let color = run.input::<f32>("color")?;
    let density = density.reshape([&density.shape()[..], &[1]].concat())?;
    let rays = origins.shape()[0];
    let keeps = |amount: f32| cull == 0.0 || amount > cull;

    let sampler = SamplePtsOnRays::new(SamplePtsOnRaysInputs { origins, directions, bounds, spacing });
    let sampler = sampler.near(run.param("near")).far(run.param("far")).exact_gradients(true);
    let clip = InferTMinmax::new(InferTMinmaxInputs { origins, directions, bounds });
    let clip = clip.near(run.param("near")).far(run.param("far"));
    let all = sampler.forward()?;
    let outside = all.outside.to_vec()?;
    let mut occupied = vec![1; all.outside.shape()[0]];
    if run.has_input("occupancy") {
        let occupancy = run.input::<u8>("occupancy")?;
        let scale = Vec3::from([0, 1, 2].map(|axis| (occupancy.shape()[axis] - 1) as f32)) / (bounds.max - bounds.min);
        let inputs = MaskcacheLookupInputs { occupancy, points: all.points.view(), scale, offset: -bounds.min * scale };
        occupied = MaskcacheLookup::new(inputs).forward()?.to_vec()?;
    }
    let raw = GridSample::new(GridSampleInputs { grid: density, points: all.points.view(), bounds }).forward()?;
    let alpha = alphas(run, &raw)?.forward()?.to_vec()?;
    let kept: Vec<usize> =
        (0..alpha.len()).filter(|&i| outside[i] == 0 && occupied[i] == 1 && keeps(alpha[i])).collect();

    let points = pick(&all.points, &kept)?;
    let ray_index = pick(&all.ray_index, &kept)?;
    let count = kept.len();
    let [densities, colors] =
        [density, color].map(|grid| GridSample::new(GridSampleInputs { grid, points: points.view(), bounds }));
    let raw = densities.forward()?;
    let activation = alphas(run, &raw)?;
    let ray_index = ray_index.view();
    let alpha = activation.forward()?;
    let compositing =
        Alpha2Weight::new(Alpha2WeightInputs { alpha: alpha.view(), ray_index, rays }).stop(run.param("stop"));
    let composited = compositing.forward()?;

    // Colour and depth are summed as four channels, which are 0 for a sample that is culled.
    let weights = composited.weights.to_vec()?;
    let raw_colors = colors.forward()?.into_elements::<Vec3>()?.to_vec()?;
    let owners = ray_index.to_vec()?;
    let steps = pick(&all.step_index, &kept)?.to_vec()?;
    let t_start = all.t_start.to_vec()?;
    let directions = directions.to_vec()?;
    let shade = |i: usize| {
        let t = t_start[owners[i] as usize] + steps[i] as f32 * spacing / directions[owners[i] as usize].length();
        raw_colors[i].map(|raw| 1.0 / (1.0 + (-raw).exp())).extend(t) * f32::from(keeps(weights[i]))
    };
    let values = list(device, (0..count).map(shade))?;
    let sum =
        AccumulateAlongRays::new(AccumulateAlongRaysInputs { weights: composited.weights.view(), ray_index, rays });
    let sum = sum.values(values.view().scalars()?);
    let sums = sum.forward()?.into_elements::<Vec4>()?.to_vec()?;
    let background = Vec3::from(run.param::<[f32; 3]>("background"));
    let rgb = sums
        .iter()
        .zip(composited.final_transmittance.to_vec()?)
        .map(|(sum, clear)| sum.truncate() + clear * background);
    run.output("rgb", list(device, rgb)?.view())?;
    run.output("depth", list(device, sums.iter().map(|sum| sum.w))?.view())?;
    run.output("final_transmittance", composited.final_transmittance.view())?;

    let d_rgb = run.upstream::<Vec3>("rgb")?.to_vec()?;
    let d_depth = run.upstream::<f32>("depth")?.to_vec()?;
    let d_clear = run.upstream::<f32>("final_transmittance")?.to_vec()?;
    let d_sums = list(device, (0..rays).map(|ray| d_rgb[ray].extend(d_depth[ray])))?;
    let d_clear = list(device, (0..rays).map(|ray| d_clear[ray] + d_rgb[ray].dot(background)))?;
    let mut d_weights = device.zeros([count])?;
    let mut d_values = device.zeros([count, 4])?;
    let wanted =
        AccumulateAlongRaysGrads::default().weights(Grad::set(&mut d_weights)).values(Grad::set(&mut d_values));
    sum.backward(d_sums.view().scalars()?, wanted)?;
    let d_values = d_values.into_elements::<Vec4>()?.to_vec()?;
    let d_colors = list(device, (0..count).map(|i| (d_values[i] * shade(i) * (1.0 - shade(i))).truncate()))?;
    let mut d_color = device.zeros(color.shape())?;
    let mut d_points = device.zeros([count])?;
    let wanted = GridSampleGrads::default().grid(Grad::set(&mut d_color)).points(Grad::set(&mut d_points));
    colors.backward(d_colors.view().scalars()?, wanted)?;
    run.output("d_color", d_color.view())?;

    let mut d_alpha = device.zeros([count])?;
    let mut d_raw = device.zeros([count])?;
    let mut d_density = device.zeros(density.shape())?;
    let upstream = Alpha2WeightUpstream::default().weights(d_weights.view()).final_transmittance(d_clear.view());
    compositing.backward(upstream, Alpha2WeightGrads::default().alpha(Grad::set(&mut d_alpha)))?;
    activation.backward(d_alpha.view(), Raw2AlphaGrads::default().raw(Grad::set(&mut d_raw)))?;
    let wanted = GridSampleGrads::default().grid(Grad::set(&mut d_density)).points(Grad::add(&mut d_points));
    densities.backward(d_raw.view().reshape([count, 1])?, wanted)?;
    run.output("d_density", d_density.view().index(3, 0)?)?;

    // The rays move the points, and each sample's `t`.
    let mut d_all = vec![Vec3::ZERO; outside.len()];
    let mut d_t_start = vec![0.0; rays];
    let mut d_directions = vec![Vec3::ZERO; rays];
    for (i, d_point) in d_points.to_vec()?.into_iter().enumerate() {
        let ray = owners[i] as usize;
        let d_t = d_values[i].w * f32::from(keeps(weights[i]));
        d_all[kept[i]] = d_point;
        d_t_start[ray] += d_t;
        d_directions[ray] -= d_t * steps[i] as f32 * spacing * directions[ray] / directions[ray].length().powi(3);
    }
    let mut d_origins = device.zeros([rays])?;
    let mut d_directions = list(device, d_directions)?;
    let wanted = SamplePtsOnRaysGrads::default().origins(Grad::add(&mut d_origins));
    sampler.backward(list(device, d_all)?.view(), wanted.directions(Grad::add(&mut d_directions)))?;
    let d_t_start = list(device, d_t_start)?;
    let wanted =
        InferTMinmaxGrads::default().origins(Grad::add(&mut d_origins)).directions(Grad::add(&mut d_directions));
    clip.backward(InferTMinmaxUpstream::default().t_start(d_t_start.view()), wanted)?;
    run.output("d_origins", d_origins.view())?;
    run.output("d_directions", d_directions.view())
}

fn assert_equals_composition(problem: &Problem) {
    let mut want = Operator { run: compose, ..render_rays }.evaluate(&devices()[0], problem);
    for input in ["origins", "directions", "density", "color"] {
        want.insert(format!("din.{input}"), want[&format!("out.d_{input}")].clone());
    }
    for device in devices() {
        for (name, got) in render_rays.evaluate(device, problem) {
            got.compare(&want[&name], render_rays.tolerance)
                .unwrap_or_else(|error| panic!("{name} on {device:?}: {error}"));
            let mut pairs = got.values.iter().zip(&want[&name].values);
            // A part of a ray's gradient may cancel, exactly or not.
            let is_of_rays = name == "din.origins" || name == "din.directions";
            assert!(
                is_of_rays || pairs.all(|(&got, &want)| want != 0.0 || got.abs() < 1e-30),
                "{name} is not 0 where nothing contributes"
            );
        }
    }
}

#[test]
fn the_fused_renderer_equals_the_composition() {
    (0..24).for_each(|seed| assert_equals_composition(&scene(seed)));
}

/// Past 1024 and 32768 steps, the GPU's backward pass takes another level of checkpoints.
#[test]
fn long_rays_equal_the_composition() {
    for (spacing, stop, period) in [(7e-4, 0.0, 5), (7e-4, 0.2, 5), (5e-5, 0.0, 97), (5e-5, 0.2, 97)] {
        let problem = scene(0)
            .input("origins", Array::new(&[1, 3], [-2.0, -0.5, -0.8]))
            .input("directions", Array::new(&[1, 3], [1.0, 0.3, 0.5]))
            .input("density", Array::from_fn(&[4, 3, 3], |node| (node % 5) as f32))
            .input("color", Array::from_fn(&[4, 3, 3, 3], |index| (index % 7) as f32 - 3.0))
            .input("occupancy", Array::from_fn(&[8 * period, 1, 1], |node| u8::from(node % period == 3)));
        let problem = problem.param("spacing", spacing).param("thickness", 5e-3).param("far", 1e9);
        assert_equals_composition(&problem.param("stop", stop).param("cull", 0.0));
    }
}
