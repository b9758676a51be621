//! Finds the direction of a light without the tape: each operator's backward pass is called by hand, in reverse order.

use std::time::Instant;

use gradiance::arithmetic::{Loss, LossGrads, LossInputs, Penalty};
use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::shading::{Lambert, LambertGrads, LambertInputs};
use gradiance::{Device, Grad, Result, Vec3};

const STEPS: u32 = 300;

fn main() -> Result<()> {
    let device = Device::best()?;
    let normals = device.upload(&Vec3::AXES, [3])?;
    let truth = device.full(Vec3::new(0.48, 0.6, 0.64), [1])?;
    let target = Lambert::new(LambertInputs { normal: normals.view(), to_light: truth.view() }).forward()?;

    let mut light = device.full(Vec3::ONE, [1])?;
    let mut state = AdamState::new(&device, light.shape())?;
    // The caller owns every buffer, so a step allocates nothing for its results.
    let mut shaded = target.zeros_like()?;
    let mut d_shaded = target.zeros_like()?;
    let mut d_light = light.zeros_like()?;
    let d_loss = device.full(1.0, [1])?;

    let start = Instant::now();
    for _ in 0..STEPS {
        let shade = Lambert::new(LambertInputs { normal: normals.view(), to_light: light.view() });
        shade.forward_into(shaded.view_mut())?;
        let loss = Loss::new(LossInputs { prediction: shaded.view(), target: target.view() }).penalty(Penalty::L2);

        // `Grad::set` overwrites its target. A value that is used twice takes `Grad::add` the second time.
        loss.backward(d_loss.view(), LossGrads::default().prediction(Grad::set(&mut d_shaded)))?;
        shade.backward(d_shaded.view(), LambertGrads::default().to_light(Grad::set(&mut d_light)))?;
        AdamStep::new(AdamStepInputs { grad: d_light.view(), lr: 0.02 }).apply(light.view_mut(), &mut state)?;
    }
    device.synchronize()?;
    println!("time per step: {:.4} ms", 1e3 * (start.elapsed() / STEPS).as_secs_f64());
    println!("light: {:.3}, and truly {:.3}", light.item()?, truth.item()?);
    Ok(())
}
