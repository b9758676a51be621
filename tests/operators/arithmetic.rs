//! Arithmetic, against answers worked out on the host.

use gradiance::arithmetic::*;
use gradiance::{Device, Grad, Result, Vec3};

use crate::support::{assert_refused, devices};

#[test]
fn long_sums_stay_accurate() -> Result<()> {
    for device in devices() {
        // Serial f32 addition is 15% off at the longer length; the emulator is too slow for it.
        let count = if device.name() == "emulated GPU" { 1 << 20 } else { 1 << 24 };
        let tenth = device.full(0.1, [1])?;
        let sum = Sum::new(SumInputs { x: tenth.view().broadcast([count])? }).forward()?.item()?;
        approx::assert_relative_eq!(sum, 0.1 * count as f32, max_relative = 1e-6);
    }
    Ok(())
}

#[test]
fn views_change_in_place() -> Result<()> {
    for device in devices() {
        let mut values = device.upload(&[Vec3::new(-1.0, 0.5, 4.0); 2], [2])?;
        let mut second = values.view_mut().slice(0, 1..)?;
        second.add_scaled(device.full(Vec3::ONE, [1])?.view(), 0.25)?;
        second.scale(2.0)?;
        second.clamp(-1.0, 8.0)?;
        assert_refused(second.clamp(1.0, f32::NAN), &["high", "NaN"]);
        assert_eq!(values.to_vec()?, [Vec3::new(-1.0, 0.5, 4.0), Vec3::new(-1.0, 1.5, 8.0)]);
    }
    Ok(())
}

/// Values and derivatives.
fn unary(device: &Device, function: UnaryFunction, x: &[f32]) -> Result<[Vec<f32>; 2]> {
    let (x, ones, mut d_x) = (device.upload(x, [x.len()])?, device.full(1.0, [x.len()])?, device.zeros([x.len()])?);
    let op = Unary::new(UnaryInputs { x: x.view() }).function(function);
    op.backward(ones.view(), UnaryGrads::default().x(Grad::set(&mut d_x)))?;
    Ok([op.forward()?.to_vec()?, d_x.to_vec()?])
}

#[track_caller]
fn assert_near(got: f32, want: f64, context: impl std::fmt::Debug) {
    let is_near = approx::relative_eq!(got, want as f32, epsilon = 1e-37, max_relative = 1e-5);
    assert!(is_near || (got.is_nan() && want.is_nan()), "{got} for {want}: {context:?}");
}

#[test]
fn functions_of_one_operand_match_double_precision() -> Result<()> {
    type Exact = fn(f64) -> [f64; 2];
    let functions: [(UnaryFunction, Exact); 11] = [
        (UnaryFunction::Negate, |x| [-x, -1.0]),
        (UnaryFunction::Abs, |x| [x.abs(), x.signum()]),
        (UnaryFunction::Square, |x| [x * x, 2.0 * x]),
        (UnaryFunction::Sqrt, |x| [x.sqrt(), 0.5 / x.sqrt()]),
        (UnaryFunction::Exp, |x| [x.exp(); 2]),
        (UnaryFunction::Log, |x| [x.ln(), 1.0 / x]),
        (UnaryFunction::Sin, |x| [x.sin(), x.cos()]),
        (UnaryFunction::Cos, |x| [x.cos(), -x.sin()]),
        (UnaryFunction::Tanh, |x| [x.tanh(), x.cosh().powi(-2)]),
        (UnaryFunction::Softplus, |x| [x.max(0.0) + (-x.abs()).exp().ln_1p(), 1.0 / (1.0 + (-x).exp())]),
        (UnaryFunction::Relu, |x| [x.max(0.0), f64::from(x > 0.0)]),
    ];
    let magnitudes = (-400..280).map(|step| 1.05f32.powi(step)).chain([1e-40, 1.0001, std::f32::consts::PI]);
    let x: Vec<f32> = magnitudes.flat_map(|x| [x, -x]).collect();
    for device in devices() {
        for (function, exact) in functions {
            let [values, slopes] = unary(device, function, &x)?;
            for (index, &x) in x.iter().enumerate() {
                assert_near(values[index], exact(x.into())[0], (function, x));
                assert_near(slopes[index], exact(x.into())[1], (function, x, "slope"));
            }
            assert!(unary(device, function, &[f32::NAN])?[0][0].is_nan(), "{function:?}");
        }
        for function in [UnaryFunction::Abs, UnaryFunction::Sqrt, UnaryFunction::Relu, UnaryFunction::Square] {
            assert_eq!(unary(device, function, &[0.0])?, [[0.0]; 2], "{function:?}");
        }
        assert_eq!(unary(device, UnaryFunction::Log, &[0.0, f32::INFINITY])?[0], [f32::NEG_INFINITY, f32::INFINITY]);
        assert!(unary(device, UnaryFunction::Sin, &[1e9, -3e20, f32::MAX])?[0].iter().all(|sine| sine.abs() <= 1.0));
    }
    Ok(())
}

#[test]
fn functions_of_two_operands_keep_their_special_cases() -> Result<()> {
    const NAN: f64 = f64::NAN;
    // The operands, then the value and both derivatives.
    let cases = [
        (BinaryFunction::Subtract, [3.0, 5.0], [-2.0, 1.0, -1.0]),
        (BinaryFunction::Divide, [3.0, -2.0], [-1.5, -0.5, -0.75]),
        (BinaryFunction::Power, [4.0, 1.5], [8.0, 3.0, 8.0 * 4f64.ln()]),
        (BinaryFunction::Power, [-2.0, 3.0], [-8.0, 12.0, NAN]),
        (BinaryFunction::Power, [-2.0, 0.5], [NAN; 3]),
        (BinaryFunction::Power, [0.0, 0.5], [0.0; 3]),
        (BinaryFunction::Power, [0.0, 0.0], [1.0, 0.0, 0.0]),
        (BinaryFunction::Power, [0.0, 1.0], [0.0, 1.0, 0.0]),
        (BinaryFunction::Minimum, [1.0, 2.0], [1.0, 1.0, 0.0]),
        (BinaryFunction::Minimum, [1.0, f32::NAN], [NAN, 0.0, 1.0]),
        (BinaryFunction::Maximum, [1.0, 2.0], [2.0, 0.0, 1.0]),
        (BinaryFunction::Maximum, [2.0, 2.0], [2.0, 0.5, 0.5]),
        (BinaryFunction::Maximum, [f32::NAN, 1.0], [NAN, 1.0, 0.0]),
    ];
    for device in devices() {
        for (function, operands, want) in cases {
            let (x, y, one) = (device.full(operands[0], [1])?, device.full(operands[1], [1])?, device.full(1.0, [1])?);
            let (mut d_x, mut d_y) = (x.zeros_like()?, y.zeros_like()?);
            let op = Binary::new(BinaryInputs { x: x.view(), y: y.view() }).function(function);
            op.backward(one.view(), BinaryGrads::default().x(Grad::set(&mut d_x)).y(Grad::set(&mut d_y)))?;
            for (got, want) in [op.forward()?, d_x, d_y].iter().zip(want) {
                assert_near(got.item()?, want, (function, operands));
            }
        }
    }
    Ok(())
}

#[test]
fn losses_are_signed_and_ignore_what_is_masked() -> Result<()> {
    for device in devices() {
        let prediction = device.upload(&[Vec3::new(-3.0, 0.5, 0.0), Vec3::ONE], [2])?;
        let target = device.upload(&[Vec3::ZERO, Vec3::NAN], [2])?;
        let (mask, one) = (device.upload(&[6.0, 0.0], [2])?, device.full(1.0, [1])?);
        let op = Loss::new(LossInputs { prediction: prediction.view(), target: target.view() }).mask(mask.view());
        for (penalty, loss, slopes) in [
            (Penalty::L1, 3.5, [-1.0, 1.0, 0.0]),
            (Penalty::L2, 9.25, [-6.0, 1.0, 0.0]),
            (Penalty::Huber, 4.125, [-2.0, 0.5, 0.0]),
        ] {
            let (op, mut grad) = (op.penalty(penalty).delta(2.0), prediction.zeros_like()?);
            assert_near(op.forward()?.item()?, loss, penalty);
            op.backward(one.view(), LossGrads::default().prediction(Grad::set(&mut grad)))?;
            assert_eq!(grad.to_vec()?, [slopes.into(), Vec3::ZERO]);
        }
        assert_refused(op.delta(0.0).forward(), &["delta", "positive"]);
    }
    Ok(())
}

#[test]
fn random_numbers_follow_their_distribution_with_the_same_bits_everywhere() -> Result<()> {
    const COUNT: usize = 1 << 16;
    let draw = |device, distribution, seed| {
        Random::new(RandomInputs { device, shape: &[COUNT], seed }).distribution(distribution).forward()?.to_vec()
    };
    let cpu = &devices()[0];
    // Points of each cumulative distribution, and its mean and variance.
    for (distribution, quantiles, mean, variance) in [
        (Distribution::Uniform, [(0.0, 0.0), (0.1, 0.1), (0.5, 0.5), (0.99, 0.99), (1.0, 1.0)], 0.5, 1.0 / 12.0),
        (Distribution::Normal, [(-3.0, 0.00135), (-1.0, 0.15866), (0.0, 0.5), (2.0, 0.97725), (7.0, 1.0)], 0.0, 1.0),
    ] {
        let values = draw(cpu, distribution, 0)?;
        for device in devices() {
            assert!(draw(device, distribution, 0)? == values, "{distribution:?} on {device:?}");
        }
        for (bound, share) in quantiles {
            let found = values.iter().filter(|&&value| value < bound).count() as f32 / COUNT as f32;
            assert!((found - share).abs() <= 4.0 * (share * (1.0 - share) / COUNT as f32).sqrt(), "{found} < {bound}");
        }
        let correlation = |other: &[f32]| {
            values.iter().zip(other).map(|(a, b)| (a - mean) * (b - mean)).sum::<f32>() / (variance * COUNT as f32)
        };
        assert!((correlation(&values) - 1.0).abs() < 0.025);
        assert!(correlation(&values[1..]).abs() < 0.016 && correlation(&draw(cpu, distribution, 1)?).abs() < 0.016);
    }
    Ok(())
}
