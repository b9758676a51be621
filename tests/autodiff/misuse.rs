//! What the tape refuses.

use gradiance::arithmetic::{Multiply, Sum};
use gradiance::autodiff::{Adam, Group, Parameter, Var, no_grad};
use gradiance::raster::Antialias;
use gradiance::volume::UpdateOccupancy;
use gradiance::{Device, Result, Tensor, Triangle, Vec3, Vec4};
use rayon::prelude::*;

use crate::support::assert_refused;

fn parameter() -> Result<(Parameter<f32>, Adam)> {
    let x = Parameter::new(Device::cpu().upload(&[1.0, 2.0], [2])?);
    Adam::new([Group::new(0.1).with(&x)]).map(|adam| (x, adam))
}

#[test]
fn a_second_backward_pass() -> Result<()> {
    let (x, _) = parameter()?;
    let shared = x.exp();
    let loss = shared.sum();
    loss.backward()?;
    assert_refused(loss.backward(), &["sum", "second time"]);
    assert_refused(shared.mean().backward(), &["unary", "second time"]);
    Ok(())
}

#[test]
fn values_from_before_a_step() -> Result<()> {
    let (x, mut adam) = parameter()?;
    let part = x.slice(0, 1..);
    let early = x.exp().sum();
    let loss = x.sum();
    let gradients = loss.backward()?;
    adam.step(&gradients)?;
    assert_refused(part.to_vec(), &["stepped"]);
    assert_refused((&part + 1.0).checked(), &["stepped"]);
    assert_refused(early.backward(), &["unary", "`x`", "stepped"]);
    assert_refused(adam.step(&gradients), &["gradients", "stepped"]);
    assert_refused(x.sum().loss(1.0)?.backward_onto(gradients), &["gradients", "stepped"]);
    assert_eq!(loss.item()?, 3.0);
    Ok(())
}

#[test]
fn writing_what_is_being_read() -> Result<()> {
    let (x, mut adam) = parameter()?;
    let gradients = x.sum().backward()?;
    let reading = x.read()?;
    assert_refused(adam.step(&gradients), &["Reading"]);
    assert_eq!(reading.view().to_vec()?, [1.0, 2.0]);
    drop(reading);
    assert_refused(x.update(|_| x.to_vec()), &["update"]);
    assert_refused(x.exp().update(|_| Ok(())), &["computed"]);
    assert_refused(x.broadcast([2, 2]).update(|_| Ok(())), &["rearranged"]);
    Ok(())
}

#[test]
fn gradients_that_would_silently_be_zero() -> Result<()> {
    let (x, mut adam) = parameter()?;
    let cpu = x.device()?;
    let density = Parameter::new(cpu.full(1.0, [2, 2, 2])?);
    assert_refused(UpdateOccupancy::of(&density, 0.1).run(), &["update_occupancy", "`density`", "detach"]);
    assert_eq!(UpdateOccupancy::of(density.detach(), 0.1).run()?.to_vec()?, [1; 8]);

    let color = cpu.zeros::<Vec3>([1, 1, 2])?;
    let triangle = cpu.zeros::<i32>([1, 1, 2])?;
    let positions = cpu.zeros::<Vec4>([1, 3])?;
    let indices = cpu.zeros::<Triangle>([1])?;
    assert_refused(
        Antialias::of(color, triangle, x.reshape([1, 1, 2]), positions, indices).run(),
        &["`depth`", "detach"],
    );

    assert_refused(no_grad(|| x.sum()).backward(), &["constant", "no_grad"]);
    assert_refused(Sum::of(x.detach()).loss(1.0), &["constant"]);
    let inner = density.exp();
    let gradients = inner.sum().backward()?;
    assert_refused(gradients.get(&inner), &["keep_grad"]);
    assert_refused(gradients.get(&x), &["without a gradient"]);
    assert_refused(adam.step(&gradients), &["none of its parameters"]);
    Ok(())
}

#[test]
fn bad_arguments_are_carried_to_the_first_result() -> Result<()> {
    let (x, _) = parameter()?;
    let cpu = x.device()?;
    let elsewhere = Device::cpu().full(1.0, [2])?;
    assert_refused((&x * cpu.full(1.0, [3])? + 1.0).exp().sum().backward(), &["multiply", "[3]"]);
    assert_refused((&x + elsewhere).sum().item(), &["another device"]);
    assert_refused(x.slice(0, ..3).sum().backward(), &["slice", "0..2"]);
    assert_refused(x.lane(1).checked(), &["lanes"]);
    assert_refused(Var::<Vec3>::from_lanes([&x, &x]).checked(), &["from_lanes", "3"]);
    assert_refused(Var::<f32>::concat([x.reshape([1, 2]), x.reshape([2, 1])], 0).checked(), &["concat", "[2, 1]"]);
    assert_refused(x.exp().backward(), &["one element"]);
    assert_refused(Multiply::of(&x, &x).loss(1.0), &["one element"]);
    assert_refused(Multiply::<f32>::of(&x, cpu.full(1.0, [2])?.view()).run(), &["`y`", "borrowed"]);
    assert_refused(x.with_upstream(cpu.full(1.0, [3])?)?.backward(), &["gradient", "[3]"]);
    Ok(())
}

#[test]
fn a_custom_rule_that_gives_the_wrong_gradients() -> Result<()> {
    let (x, _) = parameter()?;
    let cpu = x.device()?;
    let gives = |gradients: Vec<Tensor<f32>>| {
        let rule = Var::custom("mine", [(&x).into()], cpu.zeros::<f32>([1])?, |_, _| {
            Ok(gradients.into_iter().map(Into::into).collect())
        });
        rule.backward()
    };
    assert_refused(gives(vec![]), &["mine", "one for each input"]);
    assert_refused(gives(vec![cpu.zeros([3])?]), &["mine", "[3]"]);
    assert_eq!(gives(vec![cpu.full(7.0, [2])?])?.get(&x)?.to_vec()?, [7.0; 2]);
    Ok(())
}

#[test]
fn bad_groups() -> Result<()> {
    let (x, _) = parameter()?;
    let group = Group::new(0.1).with(&x);
    assert_refused(Adam::new([group.clone(), group.clone()]), &["twice"]);
    assert_refused(Adam::new([group.clone().beta1(1.0)]), &["beta1"]);
    assert_refused(Adam::new([group.clone().clamp(1.0, 0.0)]), &["high"]);
    assert_refused(Adam::new([group.clone().uniform(true).skip_zero(true)]), &["uniform"]);
    let other = Parameter::new(x.to_tensor()?);
    let unfit = Group::new(0.1).with(&other).rates(&Var::from(x.device()?.full(1.0, [3])?));
    assert_refused(Adam::new([group.clone(), unfit])?.step(&(&x * &other).sum().backward()?), &["rates", "[3]"]);
    assert_refused(Adam::new([group.schedule(|_| f32::NAN)])?.step(&x.sum().backward()?), &["lr", "NaN"]);
    assert_eq!(x.to_vec()?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn no_grad_holds_whatever_the_strides() -> Result<()> {
    let (x, _) = parameter()?;
    let gradients = (no_grad(|| x.contiguous()) * &x).sum().backward()?;
    assert_eq!(gradients.get(&x)?.to_vec()?, [1.0, 2.0]);
    Ok(())
}

/// A thread that waits for an operator's tasks takes on other jobs meanwhile.
#[test]
fn no_grad_does_not_leak_into_other_jobs_of_the_pool() -> Result<()> {
    let (x, _) = parameter()?;
    let large = Var::from(x.device()?.full(1.0, [1 << 17])?);
    let job = |_| no_grad(|| large.exp().checked()).and_then(|_| x.sum().backward().map(drop));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    pool.install(|| (0..1000).into_par_iter().with_max_len(1).try_for_each(job))
}
