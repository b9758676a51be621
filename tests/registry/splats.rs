use gradiance::glam::{EulerRot, Quat};
use gradiance::operator::Described;
use gradiance::splats::*;
use gradiance::{Mat4, Vec3};

use crate::support::{Array, Gen, Operator, Problem};

/// Gaussians about the origin, most of them in sight of cameras that look at it.
fn scene(random: &mut Gen, [views, count]: [usize; 2], [height, width]: [usize; 2]) -> Problem {
    let model = random.pick(&["pinhole", "pinhole", "orthographic", "fisheye"]);
    let mut viewmats = Vec::new();
    let mut intrinsics = Vec::new();
    for _ in 0..views {
        let Vec3 { x, y, z } = random.near(Vec3::ZERO, 3.0);
        let rotation = Quat::from_euler(EulerRot::XYZ, x, y, z);
        let translation = random.near(3.0 * Vec3::Z, 0.3);
        let viewmat = Mat4::from_scale_rotation_translation(random.near(Vec3::ONE, 0.1), rotation, translation);
        viewmats.extend(viewmat.to_cols_array());
        let zoom = if model == "orthographic" { 0.4 } else { 1.2 };
        let [across, down] = [width, height].map(|side| side.clamp(2, 40) as f32);
        intrinsics.extend([zoom * across, zoom * down, 0.45 * across, 0.55 * down]);
    }
    // A crowd of large ones would hide all but the first few.
    let largest = if count > 50 { 0.2 } else { 0.9 };
    let mut quats = random.uniform(&[count, 4], -1.0, 1.0);
    quats.values.iter_mut().step_by(4).for_each(|w| *w = (*w as f32 + 0.3f32.copysign(*w as f32)).into());
    Problem::default()
        .input("means", random.vectors(&[count], |random| random.near(Vec3::ZERO, 1.1)))
        .input("quats", quats)
        .input("scales", random.uniform(&[count, 3], 0.15 * largest, largest))
        .input("viewmats", Array::new(&[views, 4, 4], viewmats))
        .input("intrinsics", Array::new(&[views, 4], intrinsics))
        .param("height", height)
        .param("width", width)
        .param("model", model)
        .param("near", random.pick(&[1.0, 1.0, 2.4]))
        .param("blur", random.pick(&[0.3, 0.05]))
        .param("antialias", random.rng.bool())
        .param("min_radius", random.pick(&[0.0, 0.0, 2.0]))
}

fn projection(random: &mut Gen) -> Problem {
    let pairs @ [_, count] = [random.size(3), random.length(700)];
    let sides = [random.rng.usize(10..50), random.rng.usize(10..50)];
    let problem = scene(random, pairs, sides);
    if random.rng.bool() { problem.input("opacities", random.uniform(&[count], 0.0, 1.0)) } else { problem }
}

fn with_coefficients(problem: Problem, random: &mut Gen, count: usize, channels: usize, spread: f32) -> Problem {
    let degree = random.rng.usize(0..=4);
    let terms = random.pick(&[0, 16, 16, 27]).max((degree + 1) * (degree + 1));
    problem.input("coeffs", random.uniform(&[count, terms, channels], -spread, spread)).param("degree", degree)
}

fn harmonics(random: &mut Gen) -> Problem {
    let pairs @ [_, count] = [random.size(3), random.length(500)];
    let channels = if random.rng.bool() { 3 } else { random.size(7) };
    let direction = |random: &mut Gen| random.near(Vec3::ZERO, 1.0).normalize_or(Vec3::X) * random.number(0.5, 3.0);
    let problem = Problem::default().input("dirs", random.vectors(&pairs, direction));
    let problem = with_coefficients(problem, random, count, channels, 1.0);
    if random.rng.bool() { problem.input("mask", random.mask(&pairs, 0.7)) } else { problem }
}

fn channels(random: &mut Gen) -> usize {
    let channels = random.size(36);
    random.pick(&[channels, channels, 3])
}

/// At times a background, and at times too little room for the entries.
fn with_canvas(problem: Problem, random: &mut Gen, shape: [usize; 2]) -> Problem {
    let problem = problem.param("entries", random.pick(&[0, 0, 0, 4, 60]));
    if random.rng.bool() { problem.input("background", random.uniform(&shape, 0.0, 1.0)) } else { problem }
}

fn add_probes(problem: &mut Problem, names: &[&str], [views, count]: [usize; 2]) {
    for &name in names {
        problem.inputs.insert(name.into(), Array::from_fn(&[views, count, 2], |_| 0.0f32));
    }
}

fn ellipses(random: &mut Gen) -> Problem {
    let pairs @ [views, count] = [random.size(2), random.length(200)];
    let [height, width] = [random.size(40), random.size(70)];
    let channels = channels(random);
    let mut means = Vec::new();
    let mut conics = Vec::new();
    for _ in 0..views * count {
        means.extend([random.number(-1.0, width as f32 + 1.0), random.number(-1.0, height as f32 + 1.0)]);
        let [across, down] = [(); 2].map(|()| 1.0 / random.number(0.7, 3.0));
        conics.extend([across * across, random.number(-0.8, 0.8) * across * down, down * down]);
    }
    // In a faint one, a step of the finite differences takes several pixels across the threshold.
    let faintest = if count > 5 { -0.05 } else { 0.2 };
    let mut problem = Problem::default()
        .input("means2d", Array::new(&[views, count, 2], means))
        .input("conics", Array::new(&[views, count, 3], conics))
        .input("depths", random.uniform(&pairs, -2.0, 5.0))
        .input("opacities", random.uniform(&pairs, faintest, if count > 300 { 0.1 } else { 1.05 }))
        .input("colors", random.uniform(&[views, count, channels], -0.5, 1.5))
        .param("height", height)
        .param("width", width);
    add_probes(&mut problem, random.pick(&[&[][..], &["means2d_abs"]]), pairs);
    with_canvas(problem, random, [views, channels])
}

fn rendering(random: &mut Gen) -> Problem {
    let pairs @ [views, count] = [random.size(2), random.length(200)];
    let sides = [random.size(40), random.size(70)];
    let channels = channels(random);
    let mut problem = scene(random, pairs, sides).param("depth", random.pick(&["none", "sum", "expected"]));
    let mut opacities = random.uniform(&[count], 0.01, if count > 300 { 0.1 } else { 0.95 });
    let is_raw = random.rng.bool();
    if is_raw {
        let scales = problem.inputs["scales"].map(|scale| (scale.ln() as f32).into());
        problem = problem.input("scales", scales);
        opacities = opacities.map(|opacity| ((opacity / (1.0 - opacity)).ln() as f32).into());
    }
    problem = problem.input("opacities", opacities).param("raw", is_raw);
    problem = match random.rng.usize(..4) {
        0 => problem.input("colors", random.uniform(&[count, channels], -0.5, 1.5)),
        1 => problem.input("colors", random.uniform(&[views, count, channels], -0.5, 1.5)),
        _ => with_coefficients(problem, random, count, channels, 0.6),
    };
    add_probes(&mut problem, random.pick(&[&[][..], &["means2d"], STATISTICS]), pairs);
    with_canvas(problem, random, [views, channels])
}

const STATISTICS: &[&str] = &["means2d", "means2d_abs"];
/// A pixel at the edge of an ellipse holds 1/255 of it on one device, and by rounding none on another.
const ACROSS_THRESHOLDS: f64 = 5e-4;

const fn with_cameras<O: Described>(generate: fn(&mut Gen) -> Problem) -> Operator {
    let adapt = |name: &str, array: &mut Array| {
        if name == "viewmats" {
            array.transpose_matrices();
        }
    };
    Operator { adapt, ..Operator::of::<O>(generate) }
}

operators! {
    project_gaussians = with_cameras::<ProjectGaussians>(projection);
    spherical_harmonics = Operator::of::<SphericalHarmonics>(harmonics);
    rasterize_gaussians = Operator {
        complete: |problem| {
            let pairs = problem.inputs["depths"].shape[..].try_into().unwrap();
            add_probes(problem, &["means2d_abs"], pairs);
        },
        inexact_gradients: &["means2d_abs"],
        // A depth that is not finite takes its Gaussian out of the picture, which no other depth does.
        spreads: &[("in.depths", "")],
        tolerance: ACROSS_THRESHOLDS,
        ..Operator::of::<RasterizeGaussians>(ellipses)
    };
    render_gaussians = Operator {
        complete: |problem| {
            if problem.params.remove("statistics") == Some(true.into()) {
                let pairs = ["viewmats", "means"].map(|name| problem.inputs[name].shape[0]);
                add_probes(problem, STATISTICS, pairs);
            }
        },
        inexact_gradients: STATISTICS,
        tolerance: ACROSS_THRESHOLDS,
        ..with_cameras::<RenderGaussians>(rendering)
    };
}
