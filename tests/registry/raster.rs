use gradiance::raster::*;
use gradiance::{Result, Vec4};

use crate::support::{Array, Gen, Operator, Problem, Run, devices};
use crate::{forward_all, given, wanted};

/// A vertex within `spread` of `centre` on screen. With `wild`, some lie past the near or far plane or behind the eye.
pub fn vertex(random: &mut Gen, centre: [f32; 2], spread: f32, wild: bool) -> Vec4 {
    let [x, y] = centre.map(|middle| middle + random.number(-spread, spread));
    let (depth, w) = (random.number(-0.9, 0.9), random.number(0.5, 2.0));
    match random.rng.u32(..10) {
        0 if wild => Vec4::new(x, y, -3.0, -w),
        1 if wild => Vec4::new(x, y, 2.0 * depth, 1.0) * w,
        _ => Vec4::new(x, y, depth, 1.0) * w,
    }
}

/// Strips of small and large triangles, with a few bad indices. `sets` is the shape of the positions before `V`.
pub fn strips(random: &mut Gen, sets: &[usize], wild: bool) -> Problem {
    let (vertices, triangles) = (random.lengths(3, 100), random.lengths(2, 200));
    let (mut centre, mut spread, mut positions) = ([0.0; 2], 0.0, Vec::new());
    for index in 0..sets.iter().product::<usize>() * vertices {
        if index % vertices % 12 == 0 {
            centre = [(); 2].map(|()| random.number(-0.7, 0.7));
            spread = if vertices < 20 { 1.2 } else { random.pick(&[0.05, 0.2, 1.0]) };
        }
        positions.extend(vertex(random, centre, spread, wild).to_array());
    }
    let indices = Array::from_fn(&[triangles, 3], |slot| match random.rng.u32(..60) {
        0 => random.rng.i32(-1..vertices as i32 + 2),
        _ => ((slot / 3 + slot % 3) % vertices.max(1)) as i32,
    });
    let position = Array::new(&[sets, &[vertices, 4]].concat(), positions);
    Problem::default().input("position", position).input("indices", indices)
}

fn run_rasterize(run: &Run) -> Result<()> {
    let (positions, indices) = (run.input("position")?, run.input("indices")?);
    let inputs = RasterizeInputs { positions, indices, height: run.param("height"), width: run.param("width") };
    let mut op = Rasterize::new(inputs).layer(run.param("layer")).derivatives(true);
    if run.has_input("ranges") {
        op = op.ranges(run.input("ranges")?);
    }
    if run.has_input("behind") {
        op = op.behind(run.input("behind")?);
    }
    let outputs = forward_all!(run, op, RasterizeTargets: triangle, bary, depth, bary_da);
    if run.uses_targets() {
        op = op.saved_triangle(outputs.triangle.view());
    }
    op.backward(
        given!(run, RasterizeUpstream: bary, depth, bary_da),
        wanted!(run, RasterizeGrads: positions as position),
    )
}

fn draw_rasterize(random: &mut Gen) -> Problem {
    let [images, height, width] = [random.size(3), random.length(70), random.length(90)];
    let problem = if random.rng.bool() {
        strips(random, &[images], true)
    } else {
        let problem = strips(random, &[], true);
        let triangles = problem.inputs["indices"].shape[0] as i32;
        let range = |slot: usize| if slot.is_multiple_of(2) { -2..triangles / 2 } else { triangles / 2..triangles + 3 };
        problem.input("ranges", Array::from_fn(&[images, 2], |slot| random.rng.i32(range(slot))))
    };
    problem.param("height", height).param("width", width).param("layer", random.pick(&[0, 0, 1, 2]))
}

fn draw_behind(random: &mut Gen) -> Problem {
    let problem = draw_rasterize(random).param("layer", 0);
    let front = rasterize.evaluate(&devices()[0], &problem).remove("out.triangle").unwrap();
    problem.input("behind", front).param("layer", random.pick(&[0, 0, 1]))
}

fn run_antialias(run: &Run) -> Result<()> {
    let inputs = AntialiasInputs {
        color: run.input("color")?,
        triangle: run.input("triangle")?,
        depth: run.input("depth")?,
        positions: run.input("position")?,
        indices: run.input("indices")?,
    };
    let op = Antialias::new(inputs).position_gradient_boost(run.param("pos_gradient_boost"));
    if run.uses_targets() {
        run.forward("image", op.forward(), |image| op.forward_into(image))?;
        return op.backward(run.upstream("image")?, wanted!(run, AntialiasGrads<f32>: color, positions as position));
    }
    let topology = Topology::new(inputs.indices, inputs.positions.shape().last().copied().unwrap_or(0))?;
    let op = op.topology(&topology);
    let (image, silhouettes) = op.forward_saving()?;
    run.output("image", image.view())?;
    op.saved_silhouettes(&silhouettes)
        .backward(run.upstream("image")?, wanted!(run, AntialiasGrads<f32>: color, positions as position))
}

fn draw_antialias(random: &mut Gen) -> Problem {
    let drawn = draw_rasterize(random).param("layer", 0);
    let seen = rasterize.evaluate(&devices()[0], &drawn);
    let shape = [&seen["out.depth"].shape[..], &[random.size(6)]].concat();
    Problem::default()
        .input("color", random.uniform(&shape, 0.0, 1.0))
        .input("triangle", seen["out.triangle"].clone())
        .input("depth", seen["out.depth"].clone())
        .input("position", drawn.inputs["position"].clone())
        .input("indices", drawn.inputs["indices"].clone())
        .param("pos_gradient_boost", random.pick(&[1.0, 2.5]))
}

operators! {
    rasterize = Operator::new("rasterize", run_rasterize, draw_rasterize);
    rasterize_behind = Operator::new("rasterize_behind", run_rasterize, draw_behind);
    antialias = Operator { inexact_gradients: &["position"], ..Operator::new("antialias", run_antialias, draw_antialias) };
}
