//! Recorded steps: graphs on CUDA, and repeated calls elsewhere.

use gradiance::arithmetic::{Multiply, MultiplyInputs};
use gradiance::optim::*;
use gradiance::{Device, Result, Tensor};

use crate::support::{assert_refused, context_turn, devices};

/// Minimises `Σ x⁴ / 4`.
struct Fit {
    value: Tensor<f32>,
    adam: AdamState<f32>,
    clock: Clock,
    /// Made anew by each step.
    squares: Option<Tensor<f32>>,
}

impl Fit {
    fn new(device: &Device) -> Result<Self> {
        let value = device.upload(&[1.0, -2.0, 0.5], [3])?;
        Ok(Self { value, adam: AdamState::new(device, [3])?, clock: Clock::new(device)?, squares: None })
    }

    fn step(&mut self) -> Result<()> {
        let x = self.value.view();
        // A temporary that is dropped early, so that a recording uses its memory again.
        let copy = x.to_tensor()?;
        let squares = Multiply::new(MultiplyInputs { x, y: copy.view() }).forward()?;
        drop(copy);
        let grad = Multiply::new(MultiplyInputs { x, y: squares.view() }).forward()?;
        self.squares = Some(squares);
        let op = AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.05 }).clock(self.clock.view());
        op.apply(self.value.view_mut(), &mut self.adam)
    }
}

#[test]
fn replays_advance_as_direct_steps_do() -> Result<()> {
    let _turn = context_turn();
    for device in devices() {
        let mut direct = Fit::new(device)?;
        direct.step()?;
        let mut recording = device.record(Fit::new(device)?, Fit::step)?;
        for step in 1..20 {
            direct.clock.advance(0.9f32.powi(step))?;
            direct.step()?;
            recording.state_mut().clock.advance(0.9f32.powi(step))?;
            recording.replay()?;
            // Memory that is claimed meanwhile must not be the recording's.
            drop(device.full(f32::NAN, [3])?);
        }
        let replayed = recording.into_state();
        assert_eq!(replayed.value.to_vec()?, direct.value.to_vec()?, "on {device:?}");
        assert_eq!(replayed.squares.unwrap().to_vec()?, direct.squares.unwrap().to_vec()?);
        assert_eq!(replayed.adam.steps, direct.adam.steps);
        assert!(direct.value.to_vec()?[0] < 0.7);
    }
    Ok(())
}

#[test]
fn a_step_number_that_could_not_advance_is_refused() -> Result<()> {
    let _turn = context_turn();
    for device in devices() {
        let mut fit = Fit::new(device)?;
        let grad = device.zeros([3])?;
        let adam = AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.1 });
        assert_refused(
            device.record((), |()| adam.apply(fit.value.view_mut(), &mut fit.adam)),
            &["`clock`", "missing"],
        );
        assert_refused(device.record((), |()| fit.clock.advance(1.0)), &["clock", "between replays"]);
        assert_refused(device.record((), |()| device.record((), |()| Ok(())).map(drop)), &["record"]);
        assert!(!device.is_recording());
        fit.step()?;
    }
    Ok(())
}

#[test]
#[cfg(feature = "gpu-tests")]
fn a_graph_never_runs_on_freed_memory() -> Result<()> {
    let _turn = context_turn();
    let device = Device::cuda(0)?;
    let mut recording = device.record(Fit::new(&device)?, Fit::step)?;
    recording.state_mut().squares = None;
    recording.replay()?;
    recording.state_mut().value = device.zeros([3])?;
    assert_refused(recording.replay(), &["replay", "dropped"]);

    let mut older = Some(device.full(1.0, [3])?);
    let consume = |(): &mut ()| older.take().unwrap().view_mut().scale(2.0);
    assert_refused(device.record((), consume), &["dropped"]);

    // A tensor that leaves a failed recording holds zeros, and not what its memory held before.
    drop(device.full(7.0, [1000])?);
    let mut escaped = None;
    let waits = |(): &mut ()| escaped.insert(device.full(1.0, [1000])?).to_vec().map(drop);
    assert_refused(device.record((), waits), &["download", "capturing"]);
    assert_eq!(escaped.unwrap().to_vec()?, [0.0; 1000]);
    Ok(())
}

#[test]
fn other_threads_are_not_recorded_and_memory_is_handed_back() -> Result<()> {
    let _turn = context_turn();
    for device in [Device::cpu()].into_iter().chain(cfg!(feature = "gpu-tests").then(|| Device::cuda(0).unwrap())) {
        let mut counter = device.zeros::<f32>([1 << 22])?;
        let recording = device.record((), |()| {
            counter.view_mut().add_scaled(device.full(1.0, [1 << 22])?.view(), 1.0)?;
            let elsewhere = std::thread::scope(|scope| scope.spawn(|| device.full(3.0, [1])?.item()).join().unwrap());
            assert_eq!(elsewhere, Ok(3.0));
            Ok(())
        });
        recording?.replay()?;
        assert_eq!(counter.view().index(0, 5)?.item()?, 2.0);
        drop(counter);
        device.release_unused_memory()?;
        assert_eq!(device.reserved_bytes()?, 0, "on {device:?}");
    }
    Ok(())
}
