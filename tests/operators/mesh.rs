//! Mesh operators against closed forms.

use gradiance::mesh::*;
use gradiance::{Grad, Result, Triangle, Vec2, Vec3};

use crate::support::{Gen, Scale, assert_refused, devices};

const AXES: [Vec3; 6] = [Vec3::X, Vec3::Y, Vec3::Z, Vec3::NEG_X, Vec3::NEG_Y, Vec3::NEG_Z];
/// Over [`AXES`], wound outwards.
const OCTAHEDRON: [Triangle; 8] = [
    Triangle([0, 1, 2]),
    Triangle([1, 3, 2]),
    Triangle([3, 4, 2]),
    Triangle([4, 0, 2]),
    Triangle([1, 0, 5]),
    Triangle([3, 1, 5]),
    Triangle([4, 3, 5]),
    Triangle([0, 4, 5]),
];

#[track_caller]
fn assert_close(got: &[Vec3], want: &[Vec3], tolerance: f32) {
    let close = got.len() == want.len() && got.iter().zip(want).all(|(got, want)| got.abs_diff_eq(*want, tolerance));
    assert!(close, "got {got:?}, want {want:?}");
}

#[test]
fn normals_point_outwards_at_any_scale() -> Result<()> {
    let centres =
        OCTAHEDRON.map(|triangle| triangle.0.map(|index| AXES[index as usize]).iter().sum::<Vec3>().normalize());
    for device in devices() {
        for scale in [1e-7, 1.0, 1e7] {
            let positions = device.upload(&AXES.map(|axis| scale * axis), [6])?;
            let indices = device.upload(&OCTAHEDRON, [8])?;
            let (positions, indices) = (positions.view(), indices.view());
            assert_close(
                &FaceNormals::new(FaceNormalsInputs { positions, indices }).forward()?.to_vec()?,
                &centres,
                1e-6,
            );
            assert_close(
                &VertexNormals::new(VertexNormalsInputs { positions, indices }).forward()?.to_vec()?,
                &AXES,
                1e-6,
            );
        }
    }
    Ok(())
}

#[test]
fn vertex_normals_weigh_by_area() -> Result<()> {
    for device in devices() {
        let positions = device.upload(&[Vec3::ZERO, Vec3::X, 3.0 * Vec3::Y, 4.0 * Vec3::Z], [4])?;
        let indices = device.upload(&[[0, 1, 2], [0, 3, 1]], [2])?;
        let op = VertexNormals::new(VertexNormalsInputs { positions: positions.view(), indices: indices.view() });
        let shared = Vec3::new(0.0, 0.8, 0.6);
        assert_close(&op.forward()?.to_vec()?, &[shared, shared, Vec3::Z, Vec3::Y], 1e-6);
    }
    Ok(())
}

#[test]
fn degenerate_triangles_give_zero_normals_and_gradients() -> Result<()> {
    for device in devices() {
        let positions = device.upload(&[Vec3::new(0.1, 0.7, 0.3), Vec3::new(1.3, -0.9, 2.1), Vec3::ONE], [3])?;
        let indices = device.upload(&[[0, 1, 1], [0, 0, 1], [0, 1, 3]], [3])?;
        let positions = positions.view();
        let indices = indices.view();
        let upstream = device.full(Vec3::ONE, [3])?;
        let mut grad = device.zeros([3])?;
        let faces = FaceNormals::new(FaceNormalsInputs { positions, indices });
        let vertices = VertexNormals::new(VertexNormalsInputs { positions, indices });
        faces.backward(upstream.view(), FaceNormalsGrads::default().positions(Grad::add(&mut grad)))?;
        vertices.backward(upstream.view(), VertexNormalsGrads::default().positions(Grad::add(&mut grad)))?;
        for result in [faces.forward()?, vertices.forward()?, grad] {
            assert_eq!(result.to_vec()?, [Vec3::ZERO; 3]);
        }
    }
    Ok(())
}

#[test]
fn tangents_follow_u_across_the_normal() -> Result<()> {
    let cases = [
        ("plain", [Vec2::ZERO, Vec2::X, Vec2::Y], Vec3::Z, Vec3::X),
        ("mirrored in v", [Vec2::ZERO, Vec2::X, Vec2::NEG_Y], Vec3::Z, Vec3::X),
        ("mirrored in u", [Vec2::ZERO, Vec2::NEG_X, Vec2::Y], Vec3::Z, Vec3::NEG_X),
        ("tilted normal", [Vec2::ZERO, Vec2::X, Vec2::Y], Vec3::new(3.0, 0.0, 4.0), Vec3::new(0.8, 0.0, -0.6)),
        ("no area in the texture", [Vec2::ZERO, Vec2::ONE, Vec2::ONE], Vec3::Z, Vec3::ZERO),
    ];
    for device in devices() {
        let positions = device.upload(&[Vec3::ZERO, Vec3::X, Vec3::Y], [3])?;
        let indices = device.upload(&[[0, 1, 2]], [1])?;
        for (case, uvs, normal, want) in cases {
            let uvs = device.upload(&uvs, [3])?;
            let normals = device.full(normal, [3])?;
            let positions = positions.view();
            let normals = normals.view();
            let indices = indices.view();
            let uvs = uvs.view();
            let op =
                VertexTangents::new(VertexTangentsInputs { positions, normals, indices, uvs, uv_indices: indices });
            let got = op.forward()?.to_vec()?;
            assert!(got.iter().all(|tangent| tangent.abs_diff_eq(want, 1e-6)), "{case}: {got:?}");
        }
    }
    Ok(())
}

#[test]
fn laplacians_match_the_octahedrons_eigenvalues() -> Result<()> {
    // The neighbours of each vertex sum to zero, so L p = 4 p; and L of a constant is 0.
    let untidy = [&OCTAHEDRON[..], &[Triangle([0, 1, 2]), Triangle([0, 0, 1]), Triangle([0, 3, 6])]].concat();
    for device in devices() {
        let adjacency = &Adjacency::new(device, &untidy, 6)?;
        assert_eq!(adjacency.max_degree(), 4);
        let positions = device.upload(&AXES.map(|axis| 2.0 * axis + 1.0), [6])?;
        let loss = LaplacianLoss::new(LaplacianLossInputs { positions: positions.view(), adjacency }).forward()?;
        approx::assert_relative_eq!(loss.item()?, 4.0, max_relative = 1e-6);

        let op = LaplacianSmooth::new(LaplacianSmoothInputs { values: positions.view(), adjacency });
        for (strength, iterations) in [(0.0, 1), (1.0, 16), (20.0, 32), (20.0, 60)] {
            let bound = 2.0 * (-(iterations as f32) * (2.0f32 / (1.0 + 4.0 * strength)).sqrt()).exp();
            let want = AXES.map(|axis| 2.0 * axis / (1.0 + 4.0 * strength) + 1.0);
            assert_close(&op.strength(strength).iterations(iterations).forward()?.to_vec()?, &want, 1.5 * bound);
        }
        assert_refused(op.strength(f32::NAN).forward(), &["laplacian_smooth", "strength"]);
        assert_refused(op.iterations(0).forward(), &["laplacian_smooth", "iterations"]);
    }
    Ok(())
}

#[test]
fn weld_agrees_with_comparing_all_pairs() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for (scale, tolerance) in [(1.0, 0.0), (1.0, 1.5), (0.37, 0.5), (1e-30, 1.1e-30), (1e30, 1e-40)] {
        let mut coordinate = || scale * rng.i32(-4..4) as f32 * if rng.bool() { 1.0 } else { -1.0 };
        let positions: Vec<Vec3> = (0..600).map(|_| Vec3::new(coordinate(), coordinate(), coordinate())).collect();
        let mut kept = Vec::<Vec3>::new();
        let mut remap = Vec::new();
        for &position in &positions {
            let near = kept.iter().position(|other| ((*other - position) / scale).length() <= tolerance / scale);
            remap.push(near.unwrap_or(kept.len()) as i32);
            kept.extend(near.is_none().then_some(position));
        }
        let welded = weld(&positions, &[Triangle([599, 0, 300])], tolerance)?;
        assert_eq!(welded.indices, [Triangle([remap[599], 0, remap[300]])]);
        assert_eq!((welded.positions, welded.remap), (kept, remap), "scale {scale}, tolerance {tolerance}");
    }
    Ok(())
}

#[test]
fn weld_keeps_wild_vertices_and_refuses_bad_arguments() -> Result<()> {
    assert_eq!(weld(&[Vec3::NAN, Vec3::NAN, Vec3::INFINITY, Vec3::INFINITY], &[], 1.0)?.remap, [0, 1, 2, 3]);
    assert_refused(weld(&AXES, &[Triangle([0, 1, 2]), Triangle([0, 1, 6])], 0.0), &["weld", "row 1", "0..6"]);
    assert_refused(weld(&AXES, &[], -1.0), &["weld", "tolerance"]);
    Ok(())
}

#[test]
fn weld_merges_equal_points_at_every_tolerance() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let scattered = (0..500).map(|_| Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 1e4);
    let points: Vec<_> =
        scattered.chain([Vec3::new(0.000_934_958_46, -0.421_920_18, -0.057_619_214), Vec3::ZERO]).collect();
    for tolerance in (-45..0).map(|exponent| 10f64.powi(exponent) as f32) {
        let remap = weld(&points.repeat(2), &[], tolerance)?.remap;
        assert!(remap.iter().copied().eq((0..points.len() as i32).cycle().take(remap.len())), "at {tolerance:e}");
    }
    Ok(())
}

#[test]
fn sums_that_cancel_give_zero_and_not_normalised_rounding_error() -> Result<()> {
    let mut random = Gen::new(1, Scale::Small);
    for (device, scale) in devices().iter().flat_map(|device| [1e-5, 1.0, 1e5].map(|scale| (device, scale))) {
        // Separate triangles, each in both windings, from different first corners.
        let points = [(); 60].map(|()| scale * random.near(Vec3::ZERO, 1.0));
        let both: Vec<_> = (0..60).step_by(3).flat_map(|a| [[a, a + 1, a + 2], [a + 2, a + 1, a]]).collect();
        let positions = device.upload(&points, [60])?;
        let indices = device.upload(&both, [40])?;
        let positions = positions.view();
        let indices = indices.view();
        let ones = device.full(Vec3::ONE, [60])?;
        let mut grad = device.zeros([60])?;
        let normals = VertexNormals::new(VertexNormalsInputs { positions, indices });
        normals.backward(ones.view(), VertexNormalsGrads::default().positions(Grad::add(&mut grad)))?;
        assert_eq!(normals.forward()?.to_vec()?, [Vec3::ZERO; 60]);

        // Mirrored charts; then one chart, with normals along its tangents.
        let uvs = [(); 3].map(|()| random.near(Vec3::ZERO, 1.0).truncate());
        let uvs = device.upload(&[uvs, uvs.map(|uv| uv.with_x(-uv.x))].concat(), [6])?;
        let charts = device.upload(&[[0, 1, 2], [5, 4, 3]].repeat(20), [40])?;
        let one_chart = device.upload(&[[0, 1, 2], [2, 1, 0]].repeat(20), [40])?;
        let none = device.zeros([60])?;
        let mirrored = VertexTangentsInputs {
            positions,
            normals: none.view(),
            indices,
            uvs: uvs.view(),
            uv_indices: charts.view(),
        };
        let plain = VertexTangentsInputs { uv_indices: one_chart.view(), ..mirrored };
        let along = VertexTangents::new(plain).forward()?;
        assert!(along.to_vec()?.iter().all(|tangent| tangent.is_normalized()));
        for op in [mirrored, VertexTangentsInputs { normals: along.view(), ..plain }].map(VertexTangents::new) {
            op.backward(ones.view(), VertexTangentsGrads::default().positions(Grad::add(&mut grad)))?;
            assert_eq!(op.forward()?.to_vec()?, [Vec3::ZERO; 60]);
        }
        assert_eq!(grad.to_vec()?, [Vec3::ZERO; 60]);
    }
    Ok(())
}

#[test]
fn corners_in_a_line_have_no_normal_but_a_needle_has() -> Result<()> {
    let step = Vec3::new(0.1, 0.7, -0.3);
    for device in devices() {
        let positions = device.upload(&[Vec3::ZERO, step, 3.3 * step, Vec3::X, Vec3::new(1.0, 1e-9, 0.0)], [5])?;
        let indices = device.upload(&[[0, 1, 2], [0, 3, 4]], [2])?;
        let op = FaceNormals::new(FaceNormalsInputs { positions: positions.view(), indices: indices.view() });
        assert_close(&op.forward()?.to_vec()?, &[Vec3::ZERO, Vec3::Z], 1e-6);
    }
    Ok(())
}
