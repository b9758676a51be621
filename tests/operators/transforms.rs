//! Poses and the perspective divide against glam and their formulas, and sources without a batch axis.

use std::array::from_fn;

use gradiance::glam::{Mat3, Quat};
use gradiance::shading::*;
use gradiance::{Grad, Mat4, Result, Vec3, Vec4};

use crate::support::{Gen, Scale, devices};

/// The derivative of `function` along each axis, in double precision.
fn slopes<const N: usize>(at: [f32; N], function: impl Fn([f64; N]) -> f64) -> [f32; N] {
    const STEP: f64 = 1e-5;
    let moved = |axis, step| function(from_fn(|lane| f64::from(at[lane]) + if lane == axis { step } else { 0.0 }));
    from_fn(|axis| ((moved(axis, STEP) - moved(axis, -STEP)) / (2.0 * STEP)) as f32)
}

/// Rodrigues' formula, column after column.
fn rodrigues([x, y, z]: [f64; 3]) -> [f64; 9] {
    let angle = x.hypot(y).hypot(z).max(1e-100);
    let first = angle.sin() / angle;
    let second = 2.0 * ((0.5 * angle).sin() / angle).powi(2);
    let cross = [0.0, z, -y, -z, 0.0, x, y, -x, 0.0];
    from_fn(|at| {
        first * cross[at] + second * [x, y, z][at / 3] * [x, y, z][at % 3] + if at % 4 == 0 { angle.cos() } else { 0.0 }
    })
}

#[test]
fn poses_match_glam_at_every_angle() -> Result<()> {
    let mut random = Gen::new(1, Scale::Small);
    let tiny = (0..=45).map(|digits| 0.1f32.powi(digits));
    let quarter_turns = (0..=40).map(|quarter| quarter as f32 * std::f32::consts::FRAC_PI_2);
    let angles = tiny.chain(quarter_turns).chain((0..400).map(|step| 0.033 * step as f32)).chain([1e3, 1e4]);
    let rotations: Vec<_> = angles.map(|angle| angle * random.near(Vec3::ZERO, 1.0).normalize()).collect();
    let shift = Vec3::new(1.0, -2.0, 3.0);
    let weights = [(); 9].map(|()| random.number(-1.0, 1.0));
    let loss =
        |rotation| rodrigues(rotation).iter().zip(weights).map(|(entry, weight)| entry * f64::from(weight)).sum();
    for device in devices() {
        let rotation = device.upload(&rotations, [rotations.len()])?;
        let translation = device.full(shift, [1])?;
        let d_matrix = device.full(Mat4::from_mat3(Mat3::from_cols_array(&weights)), rotation.shape())?;
        let mut d_rotation = rotation.zeros_like()?;
        let op = PoseMatrix::new(PoseMatrixInputs { rotation: rotation.view(), translation: translation.view() });
        op.backward(d_matrix.view(), PoseMatrixGrads::default().rotation(Grad::set(&mut d_rotation)))?;
        for ((&rotation, matrix), gradient) in rotations.iter().zip(op.forward()?.to_vec()?).zip(d_rotation.to_vec()?) {
            let angle = rotation.length();
            let context = format!("{matrix} and {gradient} for {rotation} on {device:?}");
            let exact = Mat3::from_cols_array(&rodrigues(rotation.to_array().map(f64::from)).map(|entry| entry as f32));
            let glams = Mat4::from_rotation_translation(Quat::from_scaled_axis(rotation), shift);
            let bound = 1e-6 * angle.max(1.0);
            assert!(
                Mat3::from_mat4(matrix).abs_diff_eq(exact, bound) && matrix.abs_diff_eq(glams, 2.0 * bound),
                "{context}"
            );
            // Off the diagonal, a small turn is right relative to its own size.
            assert!(
                (matrix.x_axis.y - exact.x_axis.y).abs() <= 2e-6 * rotation.abs().max_element() + 1e-37,
                "{context}"
            );
            assert!(gradient.abs_diff_eq(slopes(rotation.to_array(), loss).into(), 2.0 * bound), "{context}");
        }
    }
    Ok(())
}

#[test]
fn the_divide_matches_glam_ahead_of_the_eye_and_hides_the_rest() -> Result<()> {
    let mut random = Gen::new(2, Scale::Small);
    let ahead: Vec<_> = (0..100).map(|_| random.near(Vec3::ZERO, 3.0).extend(random.number(0.2, 9.0))).collect();
    let behind = [0.0, -0.0, 1e-30, -1.0, f32::NEG_INFINITY].map(|w| Vec3::ONE.extend(w));
    let weights = Vec3::new(0.5, -2.0, 1.5);
    let loss = |[x, y, _, w]: [f64; 4]| (0.5 * x - 2.0 * y) / w + 1.5 * w;
    for device in devices() {
        let positions = device.upload(&[&ahead[..], &behind].concat(), [ahead.len() + behind.len()])?;
        let d_points = device.full(weights, positions.shape())?;
        let mut d_positions = positions.zeros_like()?;
        let op = PerspectiveDivide::new(PerspectiveDivideInputs { positions: positions.view() });
        op.backward(d_points.view(), PerspectiveDivideGrads::default().positions(Grad::set(&mut d_positions)))?;
        let points = op.forward()?.to_vec()?;
        let gradients = d_positions.to_vec()?;
        for ((position, point), gradient) in ahead.iter().zip(&points).zip(&gradients) {
            let want = position.project().with_z(position.w);
            let slope = Vec4::from(slopes(position.to_array(), loss));
            assert!(point.abs_diff_eq(want, 1e-6 * want.length()), "{point} on {device:?}");
            assert!(gradient.abs_diff_eq(slope, 1e-5 * slope.length()), "{gradient} on {device:?}");
        }
        assert_eq!((&points[ahead.len()..], &gradients[ahead.len()..]), (&[-Vec3::Z; 5][..], &[Vec4::ZERO; 5][..]));
    }
    Ok(())
}

#[test]
fn sources_without_a_batch_axis_are_shared() -> Result<()> {
    let matrices = [Mat4::from_rotation_x(1.0), Mat4::from_translation(Vec3::ONE)];
    for (device, batches) in devices().iter().flat_map(|device| [(device, 1), (device, 2)]) {
        let matrix = device.upload(&matrices[..batches], [batches])?;
        let results = |shape: &[usize]| -> Result<_> {
            let points = device.upload(&Vec3::AXES, shape)?;
            let op = TransformPoints::new(TransformPointsInputs { points: points.view(), matrix: matrix.view() });
            let transformed = op.forward()?;
            let mut d_points = points.zeros_like()?;
            op.backward(transformed.view(), TransformPointsGrads::default().points(Grad::set(&mut d_points)))?;
            Ok((transformed.shape(), transformed.to_vec()?, d_points.to_vec()?))
        };
        assert_eq!(results(&[3])?, results(&[1, 3])?);
    }
    Ok(())
}
