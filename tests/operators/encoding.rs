//! Positional encoding against double precision.

use std::f64::consts::PI;

use gradiance::encoding::*;
use gradiance::{Grad, Result, View};

use crate::support::{assert_refused, devices};

fn encoding(x: View<'_, f32>, frequencies: usize) -> PositionalEncoding<'_> {
    PositionalEncoding::new(PositionalEncodingInputs { x, frequencies })
}

fn exact(x: f32, degree: usize) -> (f64, f64) {
    (PI * (f64::from(x) * f64::from(1 << degree) % 2.0)).sin_cos()
}

#[test]
fn every_degree_is_within_the_bound_under_every_schedule() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut x = vec![0.0, -0.0, 1.0, -0.5, 1e-42, 8_388_609.0, 16_777_215.0, 3e9, f32::MAX, f32::MIN];
    x.resize_with(3 * 4 * 101 * 5, || (2.0 * rng.f32() - 1.0) * 2f32.powi(rng.i32(-4..4).pow(2) - 1));
    let d_y: Vec<f32> = (0..x.len() * 33).map(|_| rng.f32() - 0.5).collect();
    for (device, width) in devices().iter().flat_map(|device| [1, 3, 101, 404].map(|width| (device, width))) {
        let shape = [x.len() / width, width];
        let input = device.upload(&x, shape)?;
        let mut d_x = device.zeros(shape)?;
        let op = encoding(input.view(), 16).include_input(true);
        let y = op.forward()?;
        let grads = PositionalEncodingGrads::default().x(Grad::set(&mut d_x));
        op.backward(device.upload(&d_y, y.shape())?.view(), grads)?;
        let (y, d_x) = (y.to_vec()?, d_x.to_vec()?);
        for (element, &x) in x.iter().enumerate() {
            let place = |block: usize| (element / width * 33 + block) * width + element % width;
            assert_eq!(y[place(32)].to_bits(), x.to_bits());
            let mut slope = f64::from(d_y[place(32)]);
            let mut magnitude = f64::from(d_y[place(32)].abs());
            for degree in 0..16 {
                let (sin, cos) = exact(x, degree);
                let places = [place(2 * degree), place(2 * degree + 1)];
                let [got_sin, got_cos] = places.map(|place| f64::from(y[place]));
                assert!((got_sin - sin).abs() <= 1e-6 && (got_cos - cos).abs() <= 1e-6, "{x} {degree} on {device:?}");
                let [d_sin, d_cos] = places.map(|place| f64::from(d_y[place]) * PI * f64::from(1 << degree));
                (slope, magnitude) = (slope + cos * d_sin - sin * d_cos, magnitude + d_sin.abs() + d_cos.abs());
            }
            assert!((f64::from(d_x[element]) - slope).abs() <= 2e-6 * magnitude, "gradient at {x} on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn an_element_that_is_not_finite_spoils_only_its_own_results() -> Result<()> {
    for device in devices() {
        let x = device.upload(&[f32::NAN, 0.3, f32::INFINITY], [3])?;
        let mut d_x = device.zeros([3])?;
        let op = encoding(x.view(), 2);
        op.backward(device.full(1.0, [12])?.view(), PositionalEncodingGrads::default().x(Grad::set(&mut d_x)))?;
        for block in op.forward()?.to_vec()?.chunks(3).chain([&d_x.to_vec()?[..]]) {
            assert!(block[0].is_nan() && block[1].is_finite() && block[2].is_nan(), "{block:?} on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn bad_parameters_are_refused() -> Result<()> {
    let x = devices()[0].zeros([2, 3])?;
    assert_refused(encoding(x.view(), 17).forward(), &["frequencies", "17", "16"]);
    for axis in [2, -3, isize::MIN] {
        assert_refused(encoding(x.view(), 1).axis(axis).forward(), &["axis", "2 axes"]);
    }
    assert_refused(encoding(x.view().index(0, 0)?.index(0, 0)?, 1).forward(), &["axis", "0 axes"]);
    Ok(())
}

#[cfg(feature = "gpu-tests")]
#[test]
fn huge_encodings_are_right_at_their_last_element() -> Result<()> {
    let device = gradiance::Device::cuda(0)?;
    // Each has more than 2^32 outputs.
    for [rows, width] in [[45_000_000, 3], [2, 67_500_000], [2, 67_500_001]] {
        let mut x = device.full(0.7, [rows, width])?;
        x.view_mut().index(0, rows - 1)?.slice(0, width - 1..)?.fill(0.3)?;
        let op = encoding(x.view(), 16);
        let mut d_x = device.zeros([rows, width])?;
        let mut y = op.forward()?;
        let (sin, cos) = exact(0.3, 15);
        let last = y.view().index(0, rows - 1)?.index(0, 32 * width - 1)?.item()?;
        approx::assert_abs_diff_eq!(f64::from(last), cos, epsilon = 1e-6);

        y.view_mut().fill(0.0)?;
        y.view_mut().index(0, rows - 1)?.slice(0, 32 * width - 1..)?.fill(1.0)?;
        op.backward(y.view(), PositionalEncodingGrads::default().x(Grad::set(&mut d_x)))?;
        let slope = d_x.view().index(0, rows - 1)?.index(0, width - 1)?.item()?;
        approx::assert_relative_eq!(f64::from(slope), -32_768.0 * PI * sin, max_relative = 1e-5);
    }
    Ok(())
}
