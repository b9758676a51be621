use gradiance::Vec3;
use gradiance::volume::*;

use crate::support::{Array, Gen, Operator, Problem, Scale};

pub const BOUNDS: Aabb = Aabb { min: Vec3::new(-1.1, -0.7, -0.9), max: Vec3::new(0.9, 0.8, 1.2) };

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
pub fn packed(random: &mut Gen) -> (Problem, usize) {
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

/// Points that mostly follow each other closely, in and around the box.
fn grid_and_points(random: &mut Gen) -> Problem {
    let shape = [grid_shape(random, 9), vec![channels(random)]].concat();
    let count = random.length(2500);
    let mut point = Vec3::ZERO;
    let points = random.vectors(&[count], |random| {
        point = if random.rng.f32() < 0.2 { random.near(Vec3::ZERO, 1.5) } else { random.near(point, 0.1) };
        point
    });
    boxed().input("grid", random.uniform(&shape, -1.0, 2.0)).input("points", points)
}

fn grid_and_gradient(random: &mut Gen) -> Problem {
    let shape = [grid_shape(random, 18), vec![channels(random)]].concat();
    let share_zero = random.pick(&[0.0, 0.5, 0.97]);
    let grad = random.uniform(&shape, -1.0, 1.0).map(|grad| if random.rng.f64() < share_zero { 0.0 } else { grad });
    let problem = Problem::default().input("grid", random.uniform(&shape, -1.0, 1.0)).input("grad", grad);
    problem.param("axis_weights", [0.9, 0.5, 0.2]).param("skip_zero", random.rng.bool())
}

fn scene(random: &mut Gen) -> Problem {
    let shape = grid_shape(random, 9);
    let spacing = random.pick(&[0.11, 0.04, 0.015]);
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
    infer_t_minmax = Operator::of::<InferTMinmax>(|random| clipped_rays(random, 3000, false));
    infer_n_samples = Operator::of::<InferNSamples>(|random| {
        let count = random.length(3000);
        Problem::default()
            .input("directions", random.uniform(&[count, 3], -1.0, 1.0))
            .input("t_start", random.uniform(&[count], 0.0, 2.0))
            .input("t_end", random.uniform(&[count], 1.0, 5.0))
            .param("spacing", 0.01)
    });
    infer_ray_start_dir = Operator::of::<InferRayStartDir>(|random| {
        let (problem, count) = rays(random, 3000, false);
        problem.input("t_start", random.uniform(&[count], 0.0, 2.0))
    });
    sample_pts_on_rays = Operator::of::<SamplePtsOnRays>(|random| {
        // The gradient is the derivative only for rays that start at `near`, and small problems are differenced.
        let inside = random.scale == Scale::Small;
        clipped_rays(random, 130, inside).param("spacing", random.pick(&[0.3, 0.05, 0.011]))
    });
    sample_pts_on_rays_exactly = Operator::of::<SamplePtsOnRays>(|random| {
        clipped_rays(random, 130, false).param("spacing", random.pick(&[0.3, 0.05])).param("exact_gradients", true)
    });
    sample_ndc_pts_on_rays = Operator::of::<SampleNdcPtsOnRays>(|random| {
        rays(random, 70, false).0.param("samples", random.extent(300))
    });
    sample_bg_pts_on_rays = Operator::of::<SampleBgPtsOnRays>(|random| {
        let (problem, count) = rays(random, 70, true);
        problem.input("t_end", random.uniform(&[count], 2.0, 3.0)).param("inner", 0.4).param("samples", random.extent(300))
    });
    maskcache_lookup = Operator::of::<MaskcacheLookup>(|random| {
        let shape = grid_shape(random, 9);
        let count = random.size(20_000);
        let problem = Problem::default().input("occupancy", random.mask(&shape, 0.5));
        problem.input("points", random.uniform(&[count, 3], -1.0, 1.0)).param("scale", [3.7, 2.1, 4.3]).param("offset", [3.0, 1.5, 3.5])
    });
    update_occupancy = Operator::of::<UpdateOccupancy>(|random| {
        let shape = grid_shape(random, 20);
        let problem = Problem::default().input("density", random.uniform(&shape, -50.0, 5.0));
        let problem = problem.param("thickness", random.pick(&[0.5, 1.0, 3.0])).param("cull", 0.5).param("bias", -3.0);
        if random.rng.bool() { problem.input("within", random.mask(&shape, 0.7)) } else { problem }
    });
    grid_sample = Operator::of::<GridSample<f32>>(grid_and_points);
    resample_grid = Operator {
        // A new node that falls on an old one still has all eight corners of a cell, seven with a weight of 0.
        spreads: &[("in.grid", "out.values"), ("dout.values", "din.grid")],
        ..Operator::of::<ResampleGrid<f32>>(|random| {
            let shape = [grid_shape(random, 7), vec![channels(random)]].concat();
            Problem::default().input("grid", random.uniform(&shape, -1.0, 2.0)).param("size", grid_shape(random, 14))
        })
    };
    total_variation_add_grad = Operator::of::<TotalVariationAddGrad<f32>>(grid_and_gradient);
    raw2alpha = Operator::of::<Raw2Alpha>(|random| {
            let shape = random.pixels();
            Problem::default().input("raw", random.uniform(&shape, -8.0, 8.0)).param("bias", -1.5).param("thickness", 0.5)
        });
    raw2alpha_nonuni = Operator::of::<Raw2AlphaNonuni>(|random| {
            let shape = random.pixels();
            let repeated = random.repeated(&shape);
            let problem = Problem::default().input("raw", random.uniform(&shape, -8.0, 8.0));
            problem.input("thickness", random.uniform(&repeated, 0.1, 1.0)).param("bias", -1.5)
        });
    alpha2weight = Operator::of::<Alpha2Weight>(|random| {
        let (problem, samples) = packed(random);
        let densest = random.pick(&[0.01, 0.1, 1.0]);
        problem.input("alpha", random.uniform(&[samples], 0.0, densest)).param("stop", random.pick(&[0.0, 1e-3, 0.3]))
    });
    accumulate_along_rays = Operator::of::<AccumulateAlongRays>(|random| {
        let (problem, samples) = packed(random);
        let problem = problem.input("weights", random.uniform(&[samples], 0.0, 1.0));
        let widest = random.pick(&[4, 4, 40]);
        let channels = random.size(widest);
        if random.rng.f32() < 0.8 { problem.input("values", random.uniform(&[samples, channels], -1.0, 2.0)) } else { problem }
    });
    render_rays = Operator {
        step: 1e-2,
        // Every face of a cell is a kink, and a ray has many samples: a longer step crosses some on both sides.
        steps: &[("origins", 1e-4), ("directions", 1e-4)],
        output_names: &[("color", "rgb")],
        ..Operator::of::<RenderRays>(scene)
    };
}
