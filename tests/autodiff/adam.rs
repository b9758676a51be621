//! The optimiser: its steps, its state, its rows, and its recording.

use gradiance::autodiff::{Adam, Group, Parameter};
use gradiance::optim::*;
use gradiance::{Device, Result, Storage, Vec2};

use crate::support::{assert_refused, context_turn, devices};

const START: [Vec2; 3] = [Vec2::new(1.0, -2.0), Vec2::new(3.0, 0.5), Vec2::new(-0.25, 4.0)];

fn start(device: &Device) -> Result<(Parameter<Vec2>, Adam)> {
    let x = Parameter::new(device.upload(&START, [3])?);
    Adam::new([Group::new(0.1).with(&x).decay(0.1, 6)]).map(|adam| (x, adam))
}

/// The gradient is the value itself.
fn descend(x: &Parameter<Vec2>, adam: &mut Adam, steps: usize) -> Result<()> {
    (0..steps).try_for_each(|_| adam.step(&x.square().scalars().sum().loss(0.5)?.backward()?))
}

#[test]
fn groups_step_as_the_bare_operators_do() -> Result<()> {
    for device in devices() {
        let [mut plain, mut even] = [device.upload(&START, [3])?, device.upload(&START, [3])?];
        let [a, b, unused] = [(); 3].map(|()| Parameter::new(plain.view().to_tensor().unwrap()));
        let halving = Group::new(0.2).with(&a).with(&unused).beta2(0.9).schedule(|step| 0.5f32.powi(step as i32));
        let mut adam = Adam::new([halving.rates(&a).clamp(-2.0, 3.0), Group::new(1.0).with(&b).uniform(true)])?;
        adam.set_lr(&b, 0.3)?;
        let mut state = AdamState::new(device, [3])?;
        let mut even_state = UniformAdamState::new(device, [3])?;
        for lr in [0.2, 0.1, 0.05] {
            adam.step(&(a.square() + b.square()).scalars().sum().loss(0.5)?.backward()?)?;
            let grad = plain.view().to_tensor()?;
            let even_grad = even.view().to_tensor()?;
            let step = AdamStep::new(AdamStepInputs { grad: grad.view(), lr }).beta2(0.9).rate(grad.view());
            step.apply(plain.view_mut(), &mut state)?;
            plain.view_mut().clamp(-2.0, 3.0)?;
            UniformAdamStep::new(UniformAdamStepInputs { grad: even_grad.view(), lr: 0.3 })
                .apply(even.view_mut(), &mut even_state)?;
        }
        assert_eq!((a.to_vec()?, b.to_vec()?), (plain.to_vec()?, even.to_vec()?));
        assert_eq!((unused.to_vec()?, adam.moments(&unused)?.steps), (START.to_vec(), 0));
    }
    Ok(())
}

#[test]
fn a_restored_optimiser_goes_on_alike() -> Result<()> {
    for device in devices() {
        let (x, mut adam) = start(device)?;
        let (twin, mut resumed) = start(device)?;
        descend(&x, &mut adam, 3)?;
        twin.update(|mut value| value.upload(&x.to_vec()?))?;
        let saved = adam.moments(&x)?;
        let restored = resumed.moments_mut(&twin)?;
        restored.mean.view_mut().upload(&saved.mean.to_vec()?)?;
        restored.square.view_mut().upload(&saved.square.to_vec()?)?;
        restored.steps = saved.steps;
        resumed.set_steps(adam.steps());
        descend(&x, &mut adam, 3)?;
        descend(&twin, &mut resumed, 3)?;
        assert_eq!(twin.to_vec()?, x.to_vec()?);
    }
    Ok(())
}

#[test]
fn rows_take_their_moments_along_and_new_ones_start_at_zero() -> Result<()> {
    for device in devices() {
        let (x, mut adam) = start(device)?;
        descend(&x, &mut adam, 1)?;
        let old = x.to_vec()?;
        let mean = adam.moments(&x)?.mean.to_vec()?;
        let square = adam.moments(&x)?.square.to_vec()?;
        let sources = device.upload(&[2, 0, 0, 2], [4])?;
        let tail = x.slice(0, 2..);
        assert_refused(adam.select_rows(&x, sources.view(), 5), &["5"]);
        assert_refused(adam.replace_rows(&x, device.zeros([3])?, sources.view()), &["value", "[4]"]);
        adam.select_rows(&x, sources.view(), 2)?;
        assert_eq!(x.to_vec()?, [old[2], old[0], old[0], old[2]]);
        assert_eq!(adam.moments(&x)?.mean.to_vec()?, [&mean[4..], &mean[..2], &[0.0; 4]].concat());
        assert_eq!(adam.moments(&x)?.square.to_vec()?, [&square[4..], &square[..2], &[0.0; 4]].concat());
        descend(&x, &mut adam, 1)?;

        adam.replace_rows(&x, device.full(Vec2::ONE, [1])?, device.full(-1, [1])?.view())?;
        assert_refused(tail.to_vec(), &["written"]);
        descend(&x, &mut adam, 1)?;
        assert!(x.item()?.cmplt(Vec2::ONE).all());
    }
    Ok(())
}

#[test]
fn a_recorded_step_replays_with_its_schedule() -> Result<()> {
    let _turn = context_turn();
    for device in devices() {
        let (x, mut adam) = start(device)?;
        let (twin, mut recorded) = start(device)?;
        descend(&x, &mut adam, 7)?;
        descend(&twin, &mut recorded, 1)?;
        assert_refused(device.record(&mut recorded, |adam| descend(&twin, adam, 1)), &["advance"]);
        recorded.advance()?;
        let mut step = device.record(recorded, |adam| descend(&twin, adam, 1))?;
        for _ in 0..4 {
            step.state_mut().advance()?;
            step.replay()?;
        }
        descend(&twin, &mut step.into_state(), 1)?;
        assert!(x.to_vec()?.iter().zip(twin.to_vec()?).all(|(a, b)| a.abs_diff_eq(b, 1e-4)), "on {device:?}");
    }
    Ok(())
}

#[test]
fn replays_count_for_the_parameters_that_they_step_and_outdate_their_values() -> Result<()> {
    let _turn = context_turn();
    for device in devices() {
        let (x, mut adam) = start(device)?;
        let frozen = Parameter::new(device.upload(&START, [3])?);
        adam.add(Group::new(0.1).with(&frozen))?;
        adam.advance()?;
        let mut step = device.record(adam, |adam| descend(&x, adam, 1))?;
        let earlier = x.square().scalars().sum();
        step.state_mut().advance()?;
        step.replay()?;
        assert_refused(earlier.backward(), &["stepped"]);
        assert_eq!([step.state().moments(&x)?.steps, step.state().moments(&frozen)?.steps], [2, 0], "on {device:?}");
    }
    Ok(())
}

#[test]
fn moments_in_16_bits_are_refused_before_any_parameter_moves() -> Result<()> {
    let device = Device::cpu();
    let (x, mut adam) = start(&device)?;
    let y = Parameter::new(device.upload(&START, [3])?);
    adam.add(Group::new(0.1).with(&y))?;
    let moments = adam.moments_mut(&y)?;
    moments.mean = moments.mean.view().to_storage(Storage::Bf16)?;
    assert_refused(adam.step(&(&x * &y).scalars().sum().backward()?), &["mean", "bf16"]);
    assert_eq!(x.to_vec()?, START);
    Ok(())
}

#[test]
fn a_model_can_move_to_another_thread() -> Result<()> {
    let (x, mut adam) = start(&Device::cpu())?;
    std::thread::scope(|scope| scope.spawn(|| descend(&x, &mut adam, 1)).join().unwrap())?;
    assert!(x.to_vec()?[0].abs_diff_eq(Vec2::new(0.9, -1.9), 1e-5));
    Ok(())
}
