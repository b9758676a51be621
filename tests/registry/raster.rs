use gradiance::Vec4;
use gradiance::raster::*;

use crate::support::{Array, Gen, Operator, Problem, devices};

/// A vertex within `spread` of `centre` on screen. With `wild`, some lie past the near or far plane or behind the eye.
pub fn vertex(random: &mut Gen, centre: [f32; 2], spread: f32, wild: bool) -> Vec4 {
    let [x, y] = centre.map(|middle| middle + random.number(-spread, spread));
    let depth = random.number(-0.9, 0.9);
    let w = random.number(0.5, 2.0);
    match random.rng.u32(..10) {
        0 if wild => Vec4::new(x, y, -3.0, -w),
        1 if wild => Vec4::new(x, y, 2.0 * depth, 1.0) * w,
        _ => Vec4::new(x, y, depth, 1.0) * w,
    }
}

/// Strips of small and large triangles, with a few bad indices. `sets` is the shape of the positions before `V`.
pub fn strips(random: &mut Gen, sets: &[usize], wild: bool) -> Problem {
    let vertices = random.lengths(3, 100);
    let triangles = random.lengths(2, 200);
    let mut centre = [0.0; 2];
    let mut spread = 0.0;
    let mut positions = Vec::new();
    for index in 0..sets.iter().product::<usize>() * vertices {
        if (index % vertices).is_multiple_of(12) {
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

fn draw_culled(random: &mut Gen) -> Problem {
    draw_rasterize(random).param("layer", random.pick(&[0, 0, 1])).param("cull", random.pick(&["back", "front"]))
}

fn draw_behind(random: &mut Gen) -> Problem {
    let problem = draw_rasterize(random).param("layer", 0);
    let front = rasterize.evaluate(&devices()[0], &problem).remove("out.triangle").unwrap();
    problem.input("behind", front).param("layer", random.pick(&[0, 0, 1]))
}

fn draw_shaded(random: &mut Gen) -> Problem {
    let drawn = draw_rasterize(random).param("layer", 0);
    let seen = rasterize.evaluate(&devices()[0], &drawn);
    let shape = [&seen["out.depth"].shape[..], &[random.size(6)]].concat();
    Problem::default()
        .input("color", random.uniform(&shape, 0.0, 1.0))
        .input("triangle", seen["out.triangle"].clone())
        .input("depth", seen["out.depth"].clone())
        .input("position", drawn.inputs["position"].clone())
        .input("indices", drawn.inputs["indices"].clone())
}

fn draw_antialias(random: &mut Gen) -> Problem {
    draw_shaded(random).param("pos_gradient_boost", random.pick(&[1.0, 2.5]))
}

operators! {
    rasterize = Operator {
        names: &[("positions", "position")],
        implied: |_| Problem::default().param("derivatives", true),
        ..Operator::of::<Rasterize>(draw_rasterize)
    };
    rasterize_behind = Operator { generate: draw_behind, ..rasterize };
    rasterize_culled = Operator { generate: draw_culled, ..rasterize };
    antialias = Operator {
        names: &[("positions", "position"), ("position_gradient_boost", "pos_gradient_boost")],
        implied: |problem| Problem::default().param("vertices", problem.inputs["position"].shape.iter().nth_back(1)),
        inexact_gradients: &["position"],
        ..Operator::of::<Antialias<f32>>(draw_antialias)
    };
    antialias_edges = Operator {
        names: &[("positions", "position")],
        implied: antialias.implied,
        inexact_gradients: &["position"],
        ..Operator::of::<AntialiasEdges<f32>>(draw_shaded)
    };
}
