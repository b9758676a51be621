//! Gradients from `backward()`, against candle's own operations and against finite differences.

mod common;

use candle_core::op::BackpropOp;
use candle_core::{DType, Device, Result, Tensor, Var};
use common::devices;
use gradiance_candle::*;

fn random(shape: &[usize], seed: u64, device: &Device) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Tensor::from_iter((0..shape.iter().product()).map(|_| 0.2 + 0.7 * rng.f32()), device)?.reshape(shape)
}

fn total(tensor: &Tensor) -> Result<f32> {
    tensor.to_dtype(DType::F32)?.sum_all()?.to_scalar()
}

/// Checks the slope of a weighted sum of `function` along a random direction of each input.
fn check_gradients(inputs: &[Tensor], function: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<()> {
    const STEP: f64 = 2e-3;
    let loss = |inputs: &[Tensor]| {
        let output = function(inputs)?;
        (&output * random(output.dims(), 99, output.device())?)?.sum_all()
    };
    let variables =
        inputs.iter().map(|input| Var::from_tensor(input).map(Var::into_inner)).collect::<Result<Vec<_>>>()?;
    let gradients = loss(&variables)?.backward()?;
    for (place, input) in inputs.iter().enumerate() {
        let direction = (random(input.dims(), 50 + place as u64, input.device())? - 0.4)?;
        let moved = |step: f64| {
            let mut moved = inputs.to_vec();
            moved[place] = (input + (&direction * step)?)?;
            total(&loss(&moved)?)
        };
        let numeric = (moved(STEP)? - moved(-STEP)?) / (2.0 * STEP as f32);
        let analytic = total(&(gradients.get(&variables[place]).expect("a gradient") * &direction)?)?;
        assert!(
            analytic != 0.0 && (numeric - analytic).abs() < 0.02 * analytic.abs() + 3e-4,
            "input {place}: {analytic}, {numeric}"
        );
    }
    Ok(())
}

#[test]
fn views_and_repeats_match_candles_own_gradients() -> Result<()> {
    for device in devices() {
        let normals = Var::from_tensor(&random(&[9, 5], 1, &device)?)?;
        let light = Var::from_tensor(&random(&[1, 3], 2, &device)?)?;
        let normal = normals.narrow(1, 1, 3)?.narrow(0, 2, 6)?;
        let theirs = (normal.broadcast_mul(&light)?.sum(1)?.relu()? / std::f64::consts::PI)?;
        let [ours, theirs] = [lambert(&normal, &light)?, theirs].map(|value| value.sqr()?.sum_all()?.backward());
        let (ours, theirs) = (ours?, theirs?);
        for variable in [&normals, &light] {
            assert!(total(&(ours.get(variable).unwrap() - theirs.get(variable).unwrap())?.abs()?)? < 1e-5);
        }
    }
    Ok(())
}

#[test]
fn six_inputs_each_get_their_gradient() -> Result<()> {
    for device in devices() {
        let mut inputs = (0..6).map(|seed| random(&[4, 3], seed, &device)).collect::<Result<Vec<_>>>()?;
        inputs[2] = (&inputs[2] - 2.0)?;
        inputs[3] = (&inputs[3] * 0.5)?;
        check_gradients(&inputs, |x| pbr_bsdf(&x[0], &x[1], &x[2], &x[3], &x[4], &x[5], |op| op.roughness_floor(0.1)))?;
    }
    Ok(())
}

#[test]
fn several_outputs_and_optional_inputs_chain() -> Result<()> {
    for device in devices() {
        let ray_index = Tensor::new(&[0u32, 0, 0, 2, 2], &device)?;
        check_gradients(&[random(&[5], 1, &device)?, random(&[5, 1], 2, &device)?], |x| {
            let [weights, _, rest, used] = alpha2weight(&raw2alpha(&x[0], |op| op)?, &ray_index, 3, |op| op.stop(0.0))?;
            assert_eq!(used.to_vec1::<i32>()?, [3, 0, 2]);
            let values = positional_encoding(&x[1], 2, |op| op)?;
            accumulate_along_rays(&weights, &ray_index, Some(&values), 3)?.broadcast_add(&rest.unsqueeze(1)?)
        })?;
    }
    Ok(())
}

#[test]
fn saved_outputs_reach_the_backward_pass() -> Result<()> {
    for device in devices() {
        let radius = Tensor::full(4.0f32, 2, &device)?;
        let offsets = Tensor::new(&[0i32, 2], &device)?;
        check_gradients(&[Tensor::new(&[[0.1f32, 0.2, 1.0], [-0.3, 0.4, 2.0]], &device)?], |x| {
            let [_, depth, dist_sq] = rasterize_points(&x[0], &radius, &offsets, 2, 2, |op| op.points_per_pixel(2))?;
            depth + dist_sq
        })?;

        let corners = Tensor::new(&[[-9.0f32, -4.0, 0.1, 1.0], [9.0, -4.0, 0.3, 1.5], [0.0, 9.0, -0.2, 2.0]], &device)?;
        let indices = Tensor::new(&[[0i32, 1, 2]], &device)?;
        for derivatives in [false, true] {
            check_gradients(std::slice::from_ref(&corners), |x| {
                let [_, bary, depth, bary_da] =
                    rasterize(&x[0], &indices, None, None, 2, 2, move |op| op.derivatives(derivatives))?;
                assert_eq!(bary_da.dims(), [usize::from(derivatives), 2, 2, 4]);
                bary.broadcast_add(&depth.unsqueeze(3)?)
            })?;
        }
    }
    Ok(())
}

#[test]
fn each_tensor_of_a_list_gets_its_gradient() -> Result<()> {
    for device in devices() {
        let [albedo, position, normal, eye] = [1, 2, 3, 4].map(|seed| random(&[1, 1, 3, 3], seed, &device).unwrap());
        let material = Tensor::new(&[[[[0.0f32, 0.2, 0.5], [0.0, 0.4, 0.5], [0.0, 0.8, 0.5]]]], &device)?;
        let eye = (eye + 2.0)?;
        let table = random(&[16, 16, 2], 5, &device)?;
        let maps = [8, 4, 2, 2].map(|side| random(&[6, side, side, 3], side as u64, &device).unwrap());
        check_gradients(&maps, |x| split_sum(&albedo, &material, &position, &normal, &eye, &x[3], &table, &x[..3]))?;
    }
    Ok(())
}

#[test]
fn bf16_is_read_and_other_mistakes_are_named() -> Result<()> {
    for device in devices() {
        let raw = Var::from_tensor(&Tensor::zeros(2, DType::BF16, &device)?)?;
        let gradients = raw2alpha(&raw, |op| op)?.sum_all()?.backward()?;
        assert_eq!(total(gradients.get(&raw).unwrap())?, 0.5);

        let message = |result: Result<Tensor>| result.unwrap_err().to_string();
        assert!(message(raw2alpha(&Tensor::zeros(2, DType::F64, &device)?, |op| op)).contains("`raw` holds F64"));
        let good = random(&[2, 3], 1, &device)?;
        let bad = random(&[2, 4], 1, &device)?;
        assert!(message(lambert(&good, &bad)).contains("`to_light`"));
    }
    Ok(())
}

#[test]
fn a_pose_moves_projected_points() -> Result<()> {
    for device in devices() {
        let points = random(&[5, 3], 1, &device)?;
        let w_from_z = Tensor::new(
            &[[[1.0f32, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0], [0.0, 0.0, 0.0, 2.0]]],
            &device,
        )?;
        check_gradients(&[random(&[1, 3], 2, &device)?, random(&[1, 3], 3, &device)?], |x| {
            let world = transform_points(&points, &pose_matrix(&x[0], &x[1])?)?;
            perspective_divide(&transform_points(&world.narrow(2, 0, 3)?, &w_from_z)?)
        })?;
    }
    Ok(())
}

#[test]
fn a_shape_past_its_storage_is_refused() -> Result<()> {
    for device in devices() {
        let pair = Tensor::zeros(2, DType::F32, &device)?;
        let claim = |len: usize| {
            let storage = pair.storage_and_layout().0.try_clone(pair.layout())?;
            Ok::<_, candle_core::Error>(Tensor::from_storage(storage, len, BackpropOp::none(), false))
        };
        for raw in [claim(3)?, claim(1 << 24)?, claim(usize::MAX)?, claim(9)?.narrow(0, 2, 1)?] {
            let message = raw2alpha(&raw, |op| op).unwrap_err().to_string();
            assert!(message.contains("`raw`") && message.contains("past its storage of 2"), "{message}");
        }
        for raw in [claim(2)?, claim(9)?.narrow(0, 1, 1)?, claim(9)?.narrow(0, 5, 0)?] {
            assert_eq!(raw2alpha(&raw, |op| op)?.dims(), raw.dims());
        }
    }
    Ok(())
}
