//! Deterministic mode where order matters most: 256×256 pixels that all feed one element.

use crate::antialias::{UPRIGHT_EDGE, lone_triangle};
use crate::registry::{points, raster, sampling, volume};
use crate::support::{Array, Gen, Operator, Problem, Scale, deterministic_devices, devices};

const SIDE: usize = 256;

fn assert_repeats(operator: &Operator, gradient: &str, problem: &Problem) {
    let pools = [1, 2, 5].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let default = &operator.evaluate(&devices()[0], problem)[gradient];
    assert!(default.values.iter().any(|value| value.abs() > 100.0), "the terms do not meet in one element");
    for device in deterministic_devices() {
        let first = &operator.evaluate(device, problem)[gradient];
        first.compare(default, 1e-4).unwrap();
        // The emulator has only one order.
        let repeats = if device.name() == "emulated GPU" { 0 } else { 100 };
        for pool in pools.iter().cycle().take(repeats) {
            assert!(
                pool.install(|| operator.evaluate(device, problem))[gradient].has_same_bits(first),
                "on {device:?}"
            );
        }
    }
}

fn random() -> Gen {
    Gen::new(1, Scale::Small)
}

#[test]
fn one_texel() {
    let problem = Problem::default()
        .input("texture", random().uniform(&[1, 1, 1, 1], 0.0, 1.0))
        .input("uv", random().uniform(&[1, SIDE, SIDE, 2], 0.0, 1.0))
        .param("filter", "linear")
        .param("boundary", "wrap")
        .param("max_level", -1);
    assert_repeats(&sampling::texture, "din.texture", &problem);
}

#[test]
fn one_vertex() {
    let problem = Problem::default()
        .input("attributes", random().uniform(&[5, 1], 0.0, 1.0))
        .input("indices", Array::new(&[2, 3], [0, 1, 2, 0, 3, 4]))
        .input("triangle", random().indices(&[1, SIDE, SIDE], 0..2))
        .input("bary", random().uniform(&[1, SIDE, SIDE, 2], 0.0, 0.5))
        .param("derivatives", [0usize; 0]);
    assert_repeats(&sampling::interpolate, "din.attributes", &problem);
}

#[test]
fn one_edge() {
    let mut problem = lone_triangle(UPRIGHT_EDGE, [SIDE * SIDE / 2, 2]).unwrap();
    problem.upstream = Some([("image".into(), problem.inputs["color"].map(|_| 1.0))].into());
    assert_repeats(&raster::antialias, "din.position", &problem);
}

#[test]
fn one_point() {
    let problem = Problem::default()
        .input("features", random().uniform(&[1, 1], 0.0, 1.0))
        .input("alphas", random().uniform(&[1, 1, SIDE, SIDE], 0.0, 1.0))
        .input("indices", random().indices(&[1, 1, SIDE, SIDE], 0..1));
    assert_repeats(&points::weighted_sum, "din.features", &problem);
}

#[test]
fn one_voxel() {
    let problem = Problem::default()
        .input("grid", random().uniform(&[2, 2, 2, 1], 0.0, 1.0))
        .input("points", random().uniform(&[SIDE * SIDE, 3], -1.0, 1.0))
        .param("box_min", [-1.0; 3])
        .param("box_max", [1.0; 3]);
    assert_repeats(&volume::grid_sample, "din.grid", &problem);
}
