use gradiance::volume::*;
use gradiance::{Result, Vec3};

use crate::support::{Array, Gen, Operator, Problem, Run, Scale};
use crate::{forward_all, given, wanted};

pub const BOUNDS: Aabb = Aabb { min: Vec3::new(-1.1, -0.7, -0.9), max: Vec3::new(0.9, 0.8, 1.2) };

fn vector(run: &Run, name: &str) -> Vec3 {
    run.param::<[f32; 3]>(name).into()
}

fn bounds(run: &Run) -> Aabb {
    Aabb { min: vector(run, "box_min"), max: vector(run, "box_max") }
}

fn boxed() -> Problem {
    Problem::default().param("box_min", BOUNDS.min.to_array()).param("box_max", BOUNDS.max.to_array())
}

/// Rays of which most cross the box. With `inside`, all start there.
fn rays(random: &mut Gen, max: usize, inside: bool) -> (Problem, usize) {
    let count = random.size(max);
    let origins: Vec<_> = (0..count).map(|_| random.near(Vec3::ZERO, if inside { 0.4 } else { 2.0 })).collect();
    let mut aims = origins.iter();
    let directions = random.vectors(&[count], |random| {
        (random.near(Vec3::ZERO, 1.2) - *aims.next().unwrap()).normalize() * random.number(0.5, 1.5)
    });
    let origins = Array::new(&[count, 3], origins.iter().flat_map(Vec3::to_array));
    (boxed().input("origins", origins).input("directions", directions), count)
}

fn clipped_rays(random: &mut Gen, max: usize, inside: bool) -> Problem {
    rays(random, max, inside).0.param("near", 0.1).param("far", random.pick(&[1.7, 1e9]))
}

fn grid_shape(random: &mut Gen, max: usize) -> Vec<usize> {
    vec![random.extent(max), random.extent(max), random.extent(max)]
}

fn channels(random: &mut Gen) -> usize {
    random.pick(&[1, 1, 2, 3, 4, 5, 12])
}

/// Rays of very different lengths, some without samples, and the number of samples.
fn packed(random: &mut Gen) -> (Problem, usize) {
    let (rays, longest) = (random.length(70), random.length(700));
    let mut length = |ray| match ray {
        _ if ray == rays / 2 => longest,
        _ if random.rng.f32() < 0.2 => 0,
        _ => random.rng.usize(0..=longest),
    };
    let ray_index: Vec<i32> = (0..rays).flat_map(|ray| vec![ray as i32; length(ray)]).collect();
    let samples = ray_index.len();
    (Problem::default().input("ray_index", Array::new(&[samples], ray_index)).param("rays", rays), samples)
}

fn run_t_minmax(run: &Run) -> Result<()> {
    let (origins, directions) = (run.input("origins")?, run.input("directions")?);
    let op = InferTMinmax::new(InferTMinmaxInputs { origins, directions, bounds: bounds(run) });
    let op = op.near(run.param("near")).far(run.param("far"));
    forward_all!(run, op, InferTMinmaxTargets: t_start, t_end);
    Ok(())
}

fn run_n_samples(run: &Run) -> Result<()> {
    let (directions, t_start, t_end) = (run.input("directions")?, run.input("t_start")?, run.input("t_end")?);
    let op = InferNSamples::new(InferNSamplesInputs { directions, t_start, t_end, spacing: run.param("spacing") });
    run.forward("counts", op.forward(), |counts| op.forward_into(counts))
}

fn run_start_dir(run: &Run) -> Result<()> {
    let (origins, directions, t_start) = (run.input("origins")?, run.input("directions")?, run.input("t_start")?);
    let op = InferRayStartDir::new(InferRayStartDirInputs { origins, directions, t_start });
    forward_all!(run, op, InferRayStartDirTargets: starts, units);
    op.backward(
        given!(run, InferRayStartDirUpstream: starts, units),
        wanted!(run, InferRayStartDirGrads: origins, directions),
    )
}

fn run_packed_samples(run: &Run) -> Result<()> {
    let (origins, directions, spacing) = (run.input("origins")?, run.input("directions")?, run.param("spacing"));
    let op = SamplePtsOnRays::new(SamplePtsOnRaysInputs { origins, directions, bounds: bounds(run), spacing });
    let op = op.near(run.param("near")).far(run.param("far"));
    let samples = op.forward()?;
    macro_rules! record {
        ($($name:ident),*) => { $(run.output(stringify!($name), samples.$name.view())?;)* };
    }
    record!(points, outside, ray_index, step_index, counts, t_start, t_end);
    op.saved_ray_index(run.uses_targets().then(|| samples.ray_index.view()))
        .backward(run.upstream("points")?, wanted!(run, SamplePtsOnRaysGrads: origins, directions))
}

fn run_ndc(run: &Run) -> Result<()> {
    let (origins, directions, samples) = (run.input("origins")?, run.input("directions")?, run.param("samples"));
    let op = SampleNdcPtsOnRays::new(SampleNdcPtsOnRaysInputs { origins, directions, bounds: bounds(run), samples });
    forward_all!(run, op, SampleNdcPtsOnRaysTargets: points, outside);
    op.backward(run.upstream("points")?, wanted!(run, SampleNdcPtsOnRaysGrads: origins, directions))
}

fn run_background(run: &Run) -> Result<()> {
    let (origins, directions, t_end) = (run.input("origins")?, run.input("directions")?, run.input("t_end")?);
    let (inner, samples) = (run.param("inner"), run.param("samples"));
    let op = SampleBgPtsOnRays::new(SampleBgPtsOnRaysInputs { origins, directions, t_end, inner, samples });
    run.forward("points", op.forward(), |points| op.forward_into(points))?;
    op.backward(run.upstream("points")?, wanted!(run, SampleBgPtsOnRaysGrads: origins, directions))
}

fn run_lookup(run: &Run) -> Result<()> {
    let (occupancy, points) = (run.input("occupancy")?, run.input("points")?);
    let (scale, offset) = (vector(run, "scale"), vector(run, "offset"));
    let op = MaskcacheLookup::new(MaskcacheLookupInputs { occupancy, points, scale, offset });
    run.forward("occupied", op.forward(), |occupied| op.forward_into(occupied))
}

fn run_update_occupancy(run: &Run) -> Result<()> {
    let op = UpdateOccupancy::new(UpdateOccupancyInputs { density: run.input("density")?, cull: 0.5 }).bias(-3.0);
    let op = op.thickness(run.param("thickness"));
    let op = if run.has_input("within") { op.within(run.input("within")?) } else { op };
    run.forward("occupancy", op.forward(), |occupancy| op.forward_into(occupancy))
}

fn run_grid_sample(run: &Run) -> Result<()> {
    let op = GridSample::<f32>::new(GridSampleInputs {
        grid: run.input("grid")?,
        points: run.input("points")?,
        bounds: bounds(run),
    });
    run.forward("values", op.forward(), |values| op.forward_into(values))?;
    op.backward(run.upstream("values")?, wanted!(run, GridSampleGrads<f32>: grid, points))
}

/// Points that mostly follow each other closely, in and around the box.
fn grid_and_points(random: &mut Gen) -> Problem {
    let (shape, count) = ([grid_shape(random, 9), vec![channels(random)]].concat(), random.length(2500));
    let mut point = Vec3::ZERO;
    let points = random.vectors(&[count], |random| {
        point = if random.rng.f32() < 0.2 { random.near(Vec3::ZERO, 1.5) } else { random.near(point, 0.1) };
        point
    });
    boxed().input("grid", random.uniform(&shape, -1.0, 2.0)).input("points", points)
}

fn run_resample(run: &Run) -> Result<()> {
    let op = ResampleGrid::<f32>::new(ResampleGridInputs { grid: run.input("grid")?, size: run.param("size") });
    run.forward("values", op.forward(), |values| op.forward_into(values))?;
    op.backward(run.upstream("values")?, wanted!(run, ResampleGridGrads<f32>: grid))
}

fn run_variation(run: &Run) -> Result<()> {
    let inputs = TotalVariationAddGradInputs { grid: run.input("grid")?, axis_weights: vector(run, "axis_weights") };
    TotalVariationAddGrad::<f32>::new(inputs).skip_zero(run.param("skip_zero")).apply(run.in_place("grad")?)
}

fn grid_and_gradient(random: &mut Gen) -> Problem {
    let (shape, share_zero) =
        ([grid_shape(random, 18), vec![channels(random)]].concat(), random.pick(&[0.0, 0.5, 0.97]));
    let grad = random.uniform(&shape, -1.0, 1.0).map(|grad| if random.rng.f64() < share_zero { 0.0 } else { grad });
    let problem = Problem::default().input("grid", random.uniform(&shape, -1.0, 1.0)).input("grad", grad);
    problem.param("axis_weights", [0.9, 0.5, 0.2]).param("skip_zero", random.rng.bool())
}

fn run_weights(run: &Run) -> Result<()> {
    let inputs =
        Alpha2WeightInputs { alpha: run.input("alpha")?, ray_index: run.input("ray_index")?, rays: run.param("rays") };
    let op = Alpha2Weight::new(inputs).stop(run.param("stop"));
    forward_all!(run, op, Alpha2WeightTargets: weights, transmittance, final_transmittance, used);
    op.backward(given!(run, Alpha2WeightUpstream: weights, final_transmittance), wanted!(run, Alpha2WeightGrads: alpha))
}

fn run_accumulate(run: &Run) -> Result<()> {
    let (weights, ray_index) = (run.input("weights")?, run.input("ray_index")?);
    let op = AccumulateAlongRays::new(AccumulateAlongRaysInputs { weights, ray_index, rays: run.param("rays") });
    let op = if run.has_input("values") { op.values(run.input("values")?) } else { op };
    run.forward("sums", op.forward(), |sums| op.forward_into(sums))?;
    op.backward(run.upstream("sums")?, wanted!(run, AccumulateAlongRaysGrads: weights, values))
}

fn run_render(run: &Run) -> Result<()> {
    let (origins, directions) = (run.input("origins")?, run.input("directions")?);
    let (density, color, spacing) = (run.input("density")?, run.input("color")?, run.param("spacing"));
    let op = RenderRays::new(RenderRaysInputs { origins, directions, density, color, bounds: bounds(run), spacing });
    let op = op.near(run.param("near")).far(run.param("far")).bias(run.param("bias")).thickness(run.param("thickness"));
    let op = op.stop(run.param("stop")).cull(run.param("cull")).background(vector(run, "background"));
    let op = if run.has_input("occupancy") { op.occupancy(run.input("occupancy")?) } else { op };
    forward_all!(run, op, RenderRaysTargets: color as rgb, depth, final_transmittance);
    op.backward(
        given!(run, RenderRaysUpstream: color as rgb, depth, final_transmittance),
        wanted!(run, RenderRaysGrads: density, color),
    )
}

fn scene(random: &mut Gen) -> Problem {
    let (shape, spacing) = (grid_shape(random, 9), random.pick(&[0.11, 0.04, 0.015]));
    let problem = clipped_rays(random, 40, false)
        .input("density", random.uniform(&shape, -6.0, 8.0))
        .input("color", random.uniform(&[&shape[..], &[3]].concat(), -2.0, 2.0))
        .param("spacing", spacing)
        .param("bias", -1.5)
        .param("thickness", spacing * random.pick(&[1.0, 6.0]))
        .param("stop", random.pick(&[0.0, 1e-3, 0.1]))
        .param("cull", random.pick(&[0.0, 1e-4, 5e-3]))
        .param("background", [0.2, 0.5, 0.9]);
    let mask_shape = grid_shape(random, 7);
    if random.rng.bool() { problem.input("occupancy", random.mask(&mask_shape, 0.6)) } else { problem }
}

operators! {
    infer_t_minmax = Operator::new("infer_t_minmax", run_t_minmax, |random| clipped_rays(random, 3000, false));
    infer_n_samples = Operator::new("infer_n_samples", run_n_samples, |random| {
        let count = random.length(3000);
        Problem::default()
            .input("directions", random.uniform(&[count, 3], -1.0, 1.0))
            .input("t_start", random.uniform(&[count], 0.0, 2.0))
            .input("t_end", random.uniform(&[count], 1.0, 5.0))
            .param("spacing", 0.01)
    });
    infer_ray_start_dir = Operator::new("infer_ray_start_dir", run_start_dir, |random| {
        let (problem, count) = rays(random, 3000, false);
        problem.input("t_start", random.uniform(&[count], 0.0, 2.0))
    });
    sample_pts_on_rays = Operator::new("sample_pts_on_rays", run_packed_samples, |random| {
        // The gradient is the derivative only for rays that start at `near`, and small problems are differenced.
        let inside = random.scale == Scale::Small;
        clipped_rays(random, 130, inside).param("spacing", random.pick(&[0.3, 0.05, 0.011]))
    });
    sample_ndc_pts_on_rays = Operator::new("sample_ndc_pts_on_rays", run_ndc, |random| {
        rays(random, 70, false).0.param("samples", random.extent(300))
    });
    sample_bg_pts_on_rays = Operator::new("sample_bg_pts_on_rays", run_background, |random| {
        let (problem, count) = rays(random, 70, true);
        problem.input("t_end", random.uniform(&[count], 2.0, 3.0)).param("inner", 0.4).param("samples", random.extent(300))
    });
    maskcache_lookup = Operator::new("maskcache_lookup", run_lookup, |random| {
        let (shape, count) = (grid_shape(random, 9), random.size(20_000));
        let problem = Problem::default().input("occupancy", random.mask(&shape, 0.5));
        problem.input("points", random.uniform(&[count, 3], -1.0, 1.0)).param("scale", [3.7, 2.1, 4.3]).param("offset", [3.0, 1.5, 3.5])
    });
    update_occupancy = Operator::new("update_occupancy", run_update_occupancy, |random| {
        let shape = grid_shape(random, 20);
        let problem = Problem::default().input("density", random.uniform(&shape, -50.0, 5.0));
        let problem = problem.param("thickness", random.pick(&[0.5, 1.0, 3.0]));
        if random.rng.bool() { problem.input("within", random.mask(&shape, 0.7)) } else { problem }
    });
    grid_sample = Operator::new("grid_sample", run_grid_sample, grid_and_points);
    resample_grid = Operator {
        // A new node that falls on an old one still has all eight corners of a cell, seven with a weight of 0.
        spreads: &[("in.grid", "out.values"), ("dout.values", "din.grid")],
        ..Operator::new("resample_grid", run_resample, |random| {
            let shape = [grid_shape(random, 7), vec![channels(random)]].concat();
            Problem::default().input("grid", random.uniform(&shape, -1.0, 2.0)).param("size", grid_shape(random, 14))
        })
    };
    total_variation_add_grad = Operator::new("total_variation_add_grad", run_variation, grid_and_gradient);
    raw2alpha = Operator::new(
        "raw2alpha",
        both_passes!(Raw2Alpha, Raw2AlphaInputs { raw }, Raw2AlphaGrads { raw } -> "alpha",
            |run, op| op.bias(run.param("bias")).thickness(run.param("thickness"))),
        |random| {
            let shape = random.pixels();
            Problem::default().input("raw", random.uniform(&shape, -8.0, 8.0)).param("bias", -1.5).param("thickness", 0.5)
        },
    );
    raw2alpha_nonuni = Operator::new(
        "raw2alpha_nonuni",
        both_passes!(Raw2AlphaNonuni, Raw2AlphaNonuniInputs { raw, thickness }, Raw2AlphaNonuniGrads { raw, thickness } -> "alpha",
            |run, op| op.bias(run.param("bias"))),
        |random| {
            let shape = random.pixels();
            let (repeated, problem) = (random.repeated(&shape), Problem::default().input("raw", random.uniform(&shape, -8.0, 8.0)));
            problem.input("thickness", random.uniform(&repeated, 0.1, 1.0)).param("bias", -1.5)
        },
    );
    alpha2weight = Operator::new("alpha2weight", run_weights, |random| {
        let ((problem, samples), densest) = (packed(random), random.pick(&[0.01, 0.1, 1.0]));
        problem.input("alpha", random.uniform(&[samples], 0.0, densest)).param("stop", random.pick(&[0.0, 1e-3, 0.3]))
    });
    accumulate_along_rays = Operator::new("accumulate_along_rays", run_accumulate, |random| {
        let (problem, samples) = packed(random);
        let problem = problem.input("weights", random.uniform(&[samples], 0.0, 1.0));
        let widest = random.pick(&[4, 4, 40]);
        let channels = random.size(widest);
        if random.rng.f32() < 0.8 { problem.input("values", random.uniform(&[samples, channels], -1.0, 2.0)) } else { problem }
    });
    render_rays = Operator { step: 1e-2, ..Operator::new("render_rays", run_render, scene) };
}
