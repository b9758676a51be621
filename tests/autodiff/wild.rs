//! Random programs with wild values, sizes, axes and settings end in a result or an error.

use gradiance::arithmetic::{Loss, Penalty};
use gradiance::autodiff::{Adam, Gradients, Group, Objective, Parameter, Var, no_grad};
use gradiance::{Float, Mat4, Result, Storage, Vec2, Vec3, Vec4};

use crate::support::{Wild, assert_survives};

fn parameter(wild: &mut Wild) -> Result<Parameter<f32>> {
    let mut shape: Vec<_> = (0..wild.rng.usize(..4)).map(|_| wild.size_among(&[1, 2, 3, 3, 4, 4, 5, 37])).collect();
    if wild.strikes() {
        shape.insert(wild.rng.usize(..=shape.len()), 0);
    }
    let storage = if wild.strikes() { wild.pick(&[Storage::Bf16, Storage::F16]) } else { Storage::F32 };
    Ok(Parameter::new(wild.floats::<f32>(&shape, -2.0, 2.0)?.view().to_storage(storage)?))
}

fn axis(wild: &mut Wild, shape: &[usize]) -> usize {
    let axis = wild.rng.usize(..shape.len().max(1));
    wild.size(axis)
}

fn window(wild: &mut Wild, x: &Var<f32>, shape: &[usize]) -> Var<f32> {
    let axis = axis(wild, shape);
    let size = shape.get(axis).copied().unwrap_or(1);
    let start = wild.rng.usize(..size.max(1));
    let end = wild.rng.usize(start..=size);
    let mut order: Vec<_> = (0..shape.len()).collect();
    wild.rng.shuffle(&mut order);
    let shuffled: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
    let lane = wild.size_among(&[0, 1]);
    match wild.rng.usize(..12) {
        0 => x.slice(axis, wild.size(start)..wild.size(end)),
        1 => x.slice(axis, wild.size(start)..=wild.size(end)),
        2 => x.index(axis, wild.size(start)),
        3 => x.permute(wild.sizes(&order)),
        4 => x.reshape(wild.sizes(&shuffled)),
        5 => x.reshape(wild.sizes(&[shape.iter().product(), 1])),
        6 | 7 => {
            let larger =
                [&[1], shape].concat().into_iter().map(|size| if size == 1 { wild.pick(&[1, 2, 4]) } else { size });
            let larger: Vec<_> = larger.collect();
            x.broadcast(wild.sizes(&larger))
        }
        8 => x.elements::<Vec4>().lanes::<Vec3>(lane).scalars(),
        9 => x.elements::<Vec3>().lanes::<Vec2>(lane).scalars(),
        10 => x.elements::<Mat4>().lanes::<Vec4>(lane).lane(lane),
        _ => x.elements::<Vec2>().lane(lane),
    }
}

/// What any element can do. `other` is a variable that may or may not fit `x`.
fn function<T: Float>(wild: &mut Wild, x: &Var<T>, other: &Var<T>) -> Result<Var<T>> {
    let shape = x.shape()?;
    let axis = axis(wild, &shape);
    let number = wild.number(0.5);
    let unary = [Var::abs, Var::sqrt, Var::exp, Var::log, Var::sin, Var::tanh, Var::softplus, Var::relu, Var::sigmoid];
    Ok(match wild.rng.usize(..20) {
        0 => wild.pick::<fn(&Var<T>) -> Var<T>>(&unary)(x),
        1 => x + other,
        2 => x * other,
        3 => other / x - number,
        4 => x.pow(other).minimum(x),
        5 => x.clamp(wild.number(-1.0), number),
        6 => x.scale(other.lane(0)),
        7 => x.lerp(other, x.lane(0)),
        8 => x.sum_along(wild.sizes(&[axis])),
        9 => x.mean_along(wild.sizes(&[axis])),
        10 => {
            let list = wild.sizes(&[3]);
            x.gather(wild.indices(&list, 3)?)
        }
        11 => x.scatter_add(wild.indices(&shape[..shape.len().min(1)], 3)?, wild.size(3)),
        12 => Var::concat([x, other, x].into_iter().take(wild.size(3)), axis),
        13 => Var::stack([other, x].into_iter().take(wild.size(2)), axis),
        14 => x.contiguous(),
        15 => x.keep_grad(),
        16 => x * other.detach(),
        17 => no_grad(|| other.square()) + x,
        18 => Var::from(wild.device.full(wild.rng.u8(..3), [1])?).select(x, other),
        _ => x - wild.floats::<T>(&shape, -1.0, 1.0)?,
    })
}

fn of_vectors(wild: &mut Wild, x: &Var<f32>, other: &Var<f32>) -> Result<Var<f32>> {
    let vectors = |x: &Var<f32>| x.elements().checked().unwrap_or_else(|_| Var::<Vec3>::from_lanes([x, x, x]));
    let [x, other] = [x, other].map(vectors);
    Ok(match wild.rng.usize(..6) {
        0 => x.dot(other),
        1 => x.cross(other).length(),
        2 => x.normalize().scalars(),
        _ => function(wild, &x, &other)?.scalars(),
    })
}

/// Variables, each computed from earlier ones.
fn program(wild: &mut Wild, parameters: &[Parameter<f32>]) -> Result<Vec<Var<f32>>> {
    let mut values: Vec<Var<f32>> = parameters.iter().map(Var::from).collect();
    for _ in 0..wild.rng.usize(1..16) {
        let x = if wild.rng.bool() { wild.pick(&values) } else { values[values.len() - 1].clone() };
        let shape = x.shape()?;
        let mut alike = values.clone();
        alike.retain(|other| wild.strikes() || other.shape().is_ok_and(|own| own.len() == shape.len()));
        let other = wild.pick(&alike);
        let next = match wild.rng.usize(..5) {
            0 | 1 => Ok(window(wild, &x, &shape)),
            2 => of_vectors(wild, &x, &other),
            _ => function(wild, &x, &other),
        };
        match next.as_ref().map(|next| (next, next.shape())) {
            Ok((next, Ok(shape))) if shape.count() < 5000 => values.push(next.clone()),
            // A vast window has a sum, but it would take hours.
            Ok((next, Ok(shape))) if shape.count() > 1 << 40 => assert!(next.exp().checked().is_err()),
            Ok((next, Err(error))) => assert_eq!((next.exp() + &x).sum().item(), Err(error)),
            _ => {}
        }
    }
    Ok(values)
}

fn objective(wild: &mut Wild, x: &Var<f32>) -> Result<Objective> {
    let like = wild.floats::<f32>(&x.shape()?, -1.0, 1.0)?;
    let weight = wild.number(0.5);
    match wild.rng.usize(..5) {
        0 => x.with_upstream(like),
        1 => Loss::of(x, like).penalty(Penalty::L2).loss(weight),
        2 => x.huber_loss(like, wild.number(1.0)).loss(weight),
        3 => x.mean().loss(weight),
        _ => x.sum().loss(weight),
    }
}

fn group(wild: &mut Wild, parameter: &Parameter<f32>) -> Result<Group> {
    let group = Group::new(wild.number(0.1)).with(parameter);
    let group = group.beta1(wild.number(0.9)).beta2(wild.number(0.99)).eps(wild.number(1e-8));
    Ok(match wild.rng.usize(..7) {
        0 => group.uniform(true).skip_zero(wild.strikes()),
        1 => group.skip_zero(true),
        2 => group.clamp(wild.number(-1.0), wild.number(1.0)),
        3 => group.decay(wild.number(0.1), wild.size(10)),
        4 => group.rates(parameter),
        5 => group.rates(&Var::from(wild.floats::<f32>(&[1], 0.0, 1.0)?)),
        _ => group,
    })
}

/// What a fit may do between steps.
fn meddle(wild: &mut Wild, adam: &mut Adam, parameter: &Parameter<f32>) -> Result<()> {
    let rows = wild.size(4);
    let sources = wild.indices(&[rows], 3)?;
    let mut shape = parameter.shape()?.to_vec();
    match wild.rng.usize(..7) {
        0 => adam.select_rows(parameter, sources.view(), wild.size(2)),
        1 => {
            shape.iter_mut().take(1).for_each(|first| *first = rows);
            adam.replace_rows(parameter, wild.floats(&shape, -1.0, 1.0)?, sources.view())
        }
        2 => adam.set_lr(parameter, wild.number(0.1)),
        3 => adam.advance(),
        4 => parameter.update(|mut value| value.fill(wild.number(1.0))),
        _ => {
            adam.set_steps(wild.size(7) as u64);
            let moments = adam.moments_mut(parameter)?;
            moments.steps = wild.size(7) as u64;
            moments.square = wild.floats(&moments.square.shape(), -1.0, 1.0)?;
            Ok(())
        }
    }
}

fn bits(parameters: &[Parameter<f32>]) -> Vec<Vec<u32>> {
    parameters.iter().map(|parameter| parameter.to_vec().unwrap().into_iter().map(f32::to_bits).collect()).collect()
}

fn step(adam: &mut Adam, parameters: &[Parameter<f32>], gradients: &Gradients) -> Result<()> {
    let before = bits(parameters);
    adam.step(gradients).inspect_err(|error| assert_eq!(bits(parameters), before, "moved despite `{error}`"))
}

#[test]
fn random_fits_are_survived() {
    assert_survives(600, |wild| {
        let parameters = [parameter(wild)?, parameter(wild)?];
        let mut adam = Adam::new([group(wild, &parameters[0])?, group(wild, &parameters[1])?])?;
        for _ in 0..2 {
            let values = program(wild, &parameters)?;
            let some = wild.pick(&values);
            let loss = objective(wild, &values[values.len() - 1])? + objective(wild, &some)?;
            let gradients = loss.backward()?;
            for value in &values {
                if let Ok(gradient) = gradients.get(value) {
                    assert_eq!(gradient.shape(), value.shape()?);
                }
            }
            if wild.strikes() {
                _ = meddle(wild, &mut adam, &parameters[0]);
            }
            step(&mut adam, &parameters, &gradients)?;
            _ = meddle(wild, &mut adam, &parameters[1]);
            // Its parameters have moved on, and may have another shape.
            _ = some.to_vec();
        }
        Ok(())
    });
}

/// A window only chooses and repeats elements, so the gradient of its sum counts how often it holds each.
#[test]
fn gradients_go_back_through_random_windows() {
    assert_survives(600, |wild| {
        let shape: Vec<usize> = (0..wild.rng.usize(..4)).map(|_| wild.pick(&[1, 2, 3, 4, 4])).collect();
        let count = shape.iter().product();
        let places = Parameter::new(wild.device.upload(&Vec::from_iter((0..count).map(|place| place as f32)), shape)?);
        let mut counts = vec![0.0; count];
        let mut loss = Objective::default();
        for _ in 0..wild.rng.usize(1..3) {
            let mut part = Var::from(&places);
            for _ in 0..8 {
                let next = window(wild, &part, &part.shape()?);
                if next.shape().is_ok_and(|shape| shape.count() < 5000) {
                    part = next;
                }
            }
            part.to_vec().unwrap().into_iter().for_each(|place| counts[place as usize] += 1.0);
            loss = loss + part.sum().loss(1.0).unwrap();
        }
        assert_eq!(loss.backward().unwrap().get(&places).unwrap().to_vec()?, counts);
        Ok(())
    });
}
