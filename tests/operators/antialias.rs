//! The topology against its definition, and the regularised gradient of the positions.

use std::collections::{BTreeSet, HashMap};

use gradiance::raster::*;
use gradiance::{Device, Grad, Result, Triangle, Vec4};

use crate::rasterize::{Scene, grid};
use crate::registry::raster::antialias;
use crate::support::{Array, Gen, Problem, Scale, assert_refused, devices};

fn check_wings(device: &Device, indices: &[[i32; 3]], vertices: i32) -> Result<()> {
    let valid = |[a, b, c]: [i32; 3]| a != b && b != c && c != a && [a, b, c].iter().all(|v| (0..vertices).contains(v));
    let ends = |triangle: [i32; 3], k: usize| {
        let (from, to) = (triangle[(k + 1) % 3], triangle[(k + 2) % 3]);
        (from.min(to), from.max(to))
    };
    let mut apexes = HashMap::<_, BTreeSet<_>>::new();
    for &triangle in indices.iter().filter(|&&triangle| valid(triangle)) {
        (0..3).for_each(|k| _ = apexes.entry(ends(triangle, k)).or_default().insert(triangle[k]));
    }
    let wing = |triangle: [i32; 3], k: usize| match apexes.get(&ends(triangle, k)) {
        Some(set) if valid(triangle) && set.len() == 2 => set.iter().sum::<i32>() - triangle[k],
        _ => -1,
    };
    let want: Vec<_> = indices.iter().map(|&triangle| Triangle([0, 1, 2].map(|k| wing(triangle, k)))).collect();
    let topology = Topology::new(device.upload(indices, [indices.len()])?.view(), vertices as usize)?;
    assert!(topology.wings().to_vec()? == want, "{} triangles on {device:?}", indices.len());
    Ok(())
}

#[test]
fn wings_follow_the_definition() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for device in devices() {
        for (triangles, vertices) in [(0, 0), (3, 0), (5, 4), (60, 12), (900, 50)] {
            let soup: Vec<_> = (0..triangles).map(|_| [(); 3].map(|()| rng.i32(-1..=vertices))).collect();
            check_wings(device, &soup, vertices)?;
        }
        check_wings(device, &grid(30), 31 * 31)?;
        let fan: Vec<_> = (1..5000).map(|rim| [0, rim, rim + 1]).collect();
        check_wings(device, &fan, 5001)?;
        check_wings(device, &[[0, 1, 2], [2, 1, 0], [1, 2, 3]].repeat(1000), 4)?;
    }
    Ok(())
}

#[cfg(feature = "gpu-tests")]
#[test]
fn huge_topology_follows_the_definition() -> Result<()> {
    check_wings(devices().last().unwrap(), &grid(400), 401 * 401)
}

/// In an image two pixels wide, it covers the first column and a quarter of the second.
pub const UPRIGHT_EDGE: [Vec4; 3] =
    [Vec4::new(0.25, -4.0, 0.0, 1.0), Vec4::new(0.25, 4.0, 0.0, 1.0), Vec4::new(-4.0, 0.0, 0.0, 1.0)];

/// One white triangle on black, with the pixels that it covers.
pub fn lone_triangle(corners: [Vec4; 3], size: [usize; 2]) -> Result<Problem> {
    let seen = Scene::new(&devices()[0], &corners, &[[0, 1, 2]], size)?.op().forward()?;
    let triangle = Array::download(seen.triangle.view())?;
    let color = Array::new(&[1, size[0], size[1], 1], triangle.values.iter().map(|&id| id as f32 + 1.0));
    Ok(Problem::default()
        .input("color", color)
        .input("triangle", triangle)
        .input("depth", Array::download(seen.depth.view())?)
        .input("position", Array::new(&[3, 4], corners.into_iter().flat_map(|corner| corner.to_array())))
        .input("indices", Array::new(&[1, 3], [0, 1, 2]))
        .param("pos_gradient_boost", 1.0))
}

/// Two pixels, with an edge between their centres that is short enough for the lengthening to dominate, or not.
#[test]
fn position_gradient_is_that_of_the_lengthened_edge() -> Result<()> {
    // For a 1 by 2 image, whose first pixel is in front.
    let crossing = |ends: &[f64]| {
        let [(ai, bi, wi), (aj, bj, wj)] = [&ends[..4], &ends[4..8]].map(|p| (p[0] + p[3] / 2.0, p[1] / 2.0, p[3]));
        let rise = wi * bj - wj * bi;
        (ai * bj - aj * bi) / (rise + rise.signum() * (wi * wj).abs() / 1000.0)
    };
    let mut random = Gen::new(2, Scale::Small);
    for length in [3.0, 0.1, 2e-3, 2e-4, -0.1, -2e-3] {
        let middle = random.number(-0.3, 0.3);
        let mut end = |y: f32| Vec4::new(middle + 0.1 * y, y, 0.0, 1.0) * random.number(0.5, 3.0);
        let corners = [end(-0.4 * length), end(0.6 * length), Vec4::new(-9.0, 0.0, 0.0, 1.0)];
        let mut problem = lone_triangle(corners, [1, 2])?
            .input("triangle", Array::new(&[1, 1, 2], [0, -1]))
            .input("color", Array::new(&[1, 1, 2, 1], [1.0, 0.0]))
            .param("pos_gradient_boost", 3.0);
        problem.upstream = Some([("image".into(), Array::new(&[1, 1, 2, 1], [1.0, 1.0]))].into());
        let want = Array::from_fn(&[3, 4], |element| {
            let moved = |step: f64| {
                let mut ends = problem.inputs["position"].values.clone();
                ends[element] += step;
                crossing(&ends)
            };
            (3.0 * (moved(1e-8) - moved(-1e-8)) / 2e-8) as f32
        });
        for device in devices() {
            let got = &antialias.evaluate(device, &problem)["din.position"];
            assert_eq!(got.compare(&want, 1e-5), Ok(()), "length {length} on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn coverage_and_its_gradient_are_those_of_the_area() -> Result<()> {
    let size = [120, 150];
    let points = [[-0.8, -0.7], [0.85, -0.4], [0.1, 0.8f32]];
    let mut problem = lone_triangle(points.map(|[x, y]| Vec4::new(x, y, 0.0, 1.0)), size)?;
    problem.upstream = Some([("image".into(), problem.inputs["color"].map(|_| 1.0))].into());
    let pixels_per_unit = (size[0] * size[1]) as f32 / 4.0;
    let d_area = [0, 1, 2].map(|k| {
        let [xi, yi] = points[(k + 1) % 3];
        let [xj, yj] = points[(k + 2) % 3];
        let [dx, dy] = [yi - yj, xj - xi].map(|side| side * pixels_per_unit / 2.0);
        [dx, dy, 0.0, -dx * points[k][0] - dy * points[k][1]]
    });
    let area: f32 = (0..3).map(|k| d_area[k][0] * points[k][0]).sum();
    for device in devices() {
        let results = antialias.evaluate(device, &problem);
        approx::assert_abs_diff_eq!(results["out.image"].values.iter().sum::<f64>(), area.into(), epsilon = 1.5);
        assert_eq!(results["din.position"].compare(&Array::new(&[3, 4], d_area.concat()), 0.03), Ok(()));
    }
    Ok(())
}

#[test]
fn every_pair_of_a_long_edge_is_blended_once() -> Result<()> {
    // A prime, so that the pairs do not divide evenly among tasks or blocks.
    const ROWS: usize = 20011;
    let problem = lone_triangle(UPRIGHT_EDGE, [ROWS, 2])?;
    let want = Array::new(&[1, ROWS, 2, 1], [1.0, 0.25].repeat(ROWS));
    for device in devices() {
        assert_eq!(antialias.evaluate(device, &problem)["out.image"].compare(&want, 1e-5), Ok(()), "on {device:?}");
    }
    Ok(())
}

#[test]
fn corners_that_are_not_finite_stop_a_pair_and_such_a_wing_is_none() -> Result<()> {
    let corners = UPRIGHT_EDGE;
    let wing = Vec4::new(4.0, 0.0, 0.0, 1.0);
    let cases = [
        ("the surface goes on", corners[2], wing, 0.0),
        ("a fold", corners[2], wing.with_x(-1.0), 0.25),
        ("NaN wing", corners[2], wing.with_y(f32::NAN), 0.25),
        ("infinite wing", corners[2], wing.with_x(f32::INFINITY), 0.25),
        ("infinite corner", corners[2].with_x(f32::NEG_INFINITY), wing.with_x(-1.0), 0.0),
        ("z is not read", corners[2].with_z(f32::NAN), wing.with_x(-1.0), 0.25),
    ];
    for (case, apex, wing, share) in cases {
        let position = [corners[0], corners[1], apex, wing].into_iter().flat_map(|corner| corner.to_array());
        let problem = lone_triangle(corners, [1, 2])?
            .input("position", Array::new(&[4, 4], position))
            .input("indices", Array::new(&[2, 3], [0, 1, 2, 1, 0, 3]));
        for device in devices() {
            let results = antialias.evaluate(device, &problem);
            assert_eq!(results["out.image"].values, [1.0, share], "{case} on {device:?}");
            assert!(results["din.position"].values.iter().all(|value| value.is_finite()), "{case} on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn state_from_other_inputs_is_refused() -> Result<()> {
    for device in devices() {
        let scene = Scene::new(device, &[Vec4::W; 4], &grid(1), [2, 3])?;
        let seen = scene.op().forward()?;
        let color = device.full(1.0, [1, 2, 3, 1])?;
        let positions = scene.position.view();
        let indices = scene.indices.view();
        let color = color.view();
        let triangle = seen.triangle.view();
        let depth = seen.depth.view();
        let op = Antialias::new(AntialiasInputs { color, triangle, depth, positions, indices });
        assert_refused(
            op.topology(&Topology::new(indices, 5)?).forward(),
            &["antialias", "topology", "5 vertices", "4"],
        );
        assert_refused(op.topology(&Topology::new(indices.slice(0, ..1)?, 4)?).forward(), &["topology", "[1]", "[2]"]);
        assert_refused(op.position_gradient_boost(f32::NAN).forward(), &["position_gradient_boost", "NaN"]);

        let color = color.reshape([1, 3, 2, 1])?;
        let silhouettes = op.forward_saving()?.1;
        let triangle = triangle.reshape([1, 3, 2])?;
        let depth = depth.reshape([1, 3, 2])?;
        let op = Antialias::new(AntialiasInputs { color, triangle, depth, positions, indices })
            .saved_silhouettes(&silhouettes);
        let mut d_position = device.full(Vec4::ONE, [4])?;
        let grads = AntialiasGrads::default().positions(Grad::set(&mut d_position));
        assert_refused(op.backward(color, grads), &["saved_silhouettes", "[1, 2, 3]", "[1, 3, 2]"]);
        assert_eq!(d_position.to_vec()?, [Vec4::ONE; 4]);
    }
    Ok(())
}
