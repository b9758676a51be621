//! The optimisers over many steps, against their formulas in f64.

use gradiance::Result;
use gradiance::optim::*;

use crate::support::{assert_refused, devices};

const LEN: usize = 5;
const STEPS: i32 = 12;
const LR: f32 = 0.1;

fn gradient(step: i32) -> [f32; LEN] {
    std::array::from_fn(|lane| ((step * 7 + lane as i32 * 3) as f32).sin() * (1.0 + lane as f32))
}

fn factor(step: i32) -> f32 {
    0.9f32.powi(step - 1)
}

/// The values after all steps, with the default decays.
fn reference(is_uniform: bool) -> [f64; LEN] {
    let [mut value, mut mean, mut square] = [[0.0f64; LEN]; 3];
    for step in 1..=STEPS {
        let grad = gradient(step).map(f64::from);
        let mean_square = grad.iter().map(|grad| grad * grad).sum::<f64>() / LEN as f64;
        let size = f64::from(LR * factor(step)) * (1.0 - 0.999f64.powi(step)).sqrt() / (1.0 - 0.9f64.powi(step));
        for lane in 0..LEN {
            mean[lane] = 0.9 * mean[lane] + 0.1 * grad[lane];
            square[lane] =
                0.999 * square[lane] + 0.001 * if is_uniform { mean_square } else { grad[lane] * grad[lane] };
            value[lane] -= size * mean[lane] / (square[lane].sqrt() + 1e-8);
        }
    }
    value
}

#[test]
fn both_optimisers_follow_their_formulas_with_and_without_a_clock() -> Result<()> {
    for (device, is_clocked) in devices().iter().flat_map(|device| [(device, false), (device, true)]) {
        let mut each = device.zeros::<f32>([LEN])?;
        let mut uniform = device.zeros::<f32>([LEN])?;
        let mut each_state = AdamState::new(device, [LEN])?;
        let mut uniform_state = UniformAdamState::new(device, [LEN])?;
        let mut clock = Clock::new(device)?;
        for step in 1..=STEPS {
            let grad = device.upload(&gradient(step), [LEN])?;
            let (lr, reading) = if is_clocked { (LR, Some(clock.view())) } else { (LR * factor(step), None) };
            AdamStep::new(AdamStepInputs { grad: grad.view(), lr })
                .clock(reading)
                .apply(each.view_mut(), &mut each_state)?;
            let op = UniformAdamStep::new(UniformAdamStepInputs { grad: grad.view(), lr }).clock(reading);
            op.apply(uniform.view_mut(), &mut uniform_state)?;
            clock.advance(factor(step + 1))?;
        }
        for (got, is_uniform) in [(each, false), (uniform, true)] {
            let got: Vec<f64> = got.to_vec()?.into_iter().map(f64::from).collect();
            approx::assert_abs_diff_eq!(got[..], reference(is_uniform)[..], epsilon = 2e-6);
        }
    }
    Ok(())
}

#[test]
fn adam_refuses_bad_parameters_and_changes_nothing() -> Result<()> {
    for device in devices() {
        let mut value = device.full(1.0, [2])?;
        let grad = device.full(1.0, [2])?;
        let mut state = AdamState::new(device, [2])?;
        let step = |lr| AdamStep::new(AdamStepInputs { grad: grad.view(), lr });
        let bad = [
            (step(f32::NAN), "lr"),
            (step(0.1).beta1(1.0), "beta1"),
            (step(0.1).beta2(-0.1), "beta2"),
            (step(0.1).eps(0.0), "eps"),
        ];
        for (op, name) in bad {
            assert_refused(op.apply(value.view_mut(), &mut state), &["adam_step", name]);
        }
        assert_refused(
            step(0.1).apply_to(value.view_mut(), state.mean.view_mut(), state.square.view_mut(), 0),
            &["`step`"],
        );
        assert_eq!((value.to_vec()?, state.mean.to_vec()?, state.steps), (vec![1.0; 2], vec![0.0; 2], 0));
    }
    Ok(())
}
