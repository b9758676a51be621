//! Seeded random expression graphs, against finite differences.

use fastrand::Rng;
use gradiance::autodiff::{Parameter, Var, no_grad};
use gradiance::shading::ImageLoss;
use gradiance::{Device, Result, Vec3};

use crate::support::devices;

const SHAPES: [[usize; 2]; 4] = [[3, 3], [1, 3], [3, 1], [1, 1]];
const FULL: [usize; 2] = SHAPES[0];

/// A smooth function of earlier values, whose axes have size 1 or 3.
fn draw(values: &[Var<Vec3>], rng: &mut Rng) -> Var<Vec3> {
    // The latest values are favoured, so that graphs are deep as well as wide.
    let mut pick = || &values[rng.usize(..values.len()).max(rng.usize(..values.len()))];
    let a = pick();
    let b = pick();
    let c = pick();
    let axis = rng.usize(..2);
    let place = rng.usize(..3);
    let full = |x: &Var<Vec3>| x.broadcast(FULL);
    match rng.usize(..22) {
        0 => 0.5 * (a + b),
        1 => (a - b) * 0.5,
        2 => (a * b + c).sin(),
        3 => a / (b.square() + 1.0),
        4 => (a * a).cos(),
        5 => -(a.tanh() + 2.0).powf(0.5),
        6 => (a.sigmoid().exp() + b.softplus()).log(),
        7 => (1.0 + a.square()).sqrt().pow(b.sigmoid()).sin(),
        8 => a.cross(b).tanh(),
        9 => a.scale(b.dot(c).tanh()),
        10 => a.lerp(b, c.lane(place).sigmoid()),
        11 => a.permute([1, 0]),
        12 => full(a),
        13 => full(a).slice(axis, place..=place),
        14 => full(a).index(axis, place).reshape([3, 1]),
        15 => a.mean_along([axis]),
        16 => a.sum_along([axis]).sin(),
        17 => Var::concat([full(a).slice(axis, 1..), full(b).slice(axis, ..1)], axis),
        18 => Var::from_lanes([full(a).lane(2), full(b).lane(place), full(a).lane(0)]),
        19 => full(a).scalars().permute([2, 0, 1]).contiguous().elements(),
        20 => Var::stack([full(a), full(b)], 0).mean_along([0]).index(0, 0),
        _ => (a.sin() + 2.0).normalize().scale((b.cos() + 2.0).length()).cos(),
    }
}

/// Every value gets a weight of its own, so that each is shared between the loss and what is drawn from it.
fn loss(device: &Device, parameters: &[Parameter<Vec3>], seed: u64) -> Result<Var<f32>> {
    let mut rng = Rng::with_seed(seed);
    let mut values: Vec<Var<Vec3>> = parameters.iter().map(Var::from).collect();
    (0..12).for_each(|_| values.push(draw(&values, &mut rng)));
    let mut total = Var::from(device.zeros([1])?);
    for value in &values {
        total = total + value.dot(random(device, &value.shape()?, &mut rng)?).mean();
    }
    total.checked()
}

fn random(device: &Device, shape: &[usize], rng: &mut Rng) -> Result<gradiance::Tensor<Vec3>> {
    let vectors = (0..shape.iter().product()).map(|_| Vec3::from_array([(); 3].map(|()| 2.0 * rng.f32() - 1.0)));
    device.upload(&vectors.collect::<Vec<_>>(), shape)
}

#[test]
fn random_graphs_match_finite_differences() -> Result<()> {
    const STEP: f32 = 4e-3;
    for (device, seed) in devices().iter().flat_map(|device| (0..60).map(move |seed| (device, seed))) {
        let mut rng = Rng::with_seed(!seed);
        let parameters = SHAPES.map(|shape| Parameter::new(random(device, &shape, &mut rng).unwrap()));
        let gradients = loss(device, &parameters, seed)?.backward()?;
        for parameter in &parameters {
            let direction = random(device, &parameter.shape()?, &mut rng)?;
            let pairs = gradients.get(parameter)?.to_vec()?.into_iter().zip(direction.to_vec()?);
            let got: f32 = pairs.map(|(gradient, direction)| gradient.dot(direction)).sum();
            let shift = |step| parameter.update(|mut value| value.add_scaled(direction.view(), step));
            let after = |step| shift(step).and_then(|()| no_grad(|| loss(device, &parameters, seed))?.item());
            let wanted = (after(STEP)? - after(-2.0 * STEP)?) / (2.0 * STEP);
            shift(STEP)?;
            assert!(
                (got - wanted).abs() < 2e-3 * (1.0 + wanted.abs()),
                "seed {seed} on {device:?}: {got}, not {wanted}"
            );
        }
    }
    Ok(())
}

#[test]
fn functions_with_kinks_take_the_side_that_they_are_on() -> Result<()> {
    let x = Parameter::new(Device::cpu().upload(&[-2.0, 0.5, 3.0], [3])?);
    let one = x.splat(1.0);
    for (value, wanted) in [
        (x.abs(), [-1.0, 1.0, 1.0]),
        (x.relu(), [0.0, 1.0, 1.0]),
        (x.clamp(0.0, 1.0), [0.0, 1.0, 0.0]),
        (x.minimum(&one), [1.0, 1.0, 0.0]),
        (x.maximum(&one), [0.0, 0.0, 1.0]),
        (3.0 * x.l1_loss(&one), [-1.0, -1.0, 1.0]),
        (3.0 * x.huber_loss(&one, 1.0), [-1.0, -0.5, 1.0]),
        (Var::from(x.device()?.upload(&[1u8, 0, 1], [3])?).select(&x, -&x), [1.0, -1.0, 1.0]),
        (x.scatter_add(x.device()?.upload(&[1, -1, 1], [3])?, 2), [1.0, 0.0, 1.0]),
        (x.gather(x.device()?.upload(&[2, 2, 0], [3])?), [1.0, 0.0, 2.0]),
    ] {
        assert_eq!(value.sum().backward()?.get(&x)?.to_vec()?, wanted);
    }
    Ok(())
}

#[test]
fn losses_keep_their_own_weights_however_many_there_are() -> Result<()> {
    for device in devices() {
        let x = Parameter::new(device.full(3.0, [1])?);
        let target = Var::from(device.full(1.0, [1])?);
        let term = |weight| ImageLoss::of(&x, &target).loss(weight);
        // More weights than a device keeps as constants, each of them met again later.
        for weight in (0..200).map(|turn| (turn % 100) as f32) {
            let gradients = (term(weight)? + term(0.5)? + term(0.5)?).backward()?;
            assert_eq!(gradients.get(&x)?.item()?, weight + 1.0, "on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn inner_gradients_can_be_kept_and_passes_added() -> Result<()> {
    for device in devices() {
        let x = Parameter::new(device.upload(&[1.0, 2.0, 3.0], [3])?);
        let square = (&x * &x).keep_grad();
        let tail = x.slice(0, 1..).keep_grad();
        let terms = (&square * x.detach()).sum().loss(2.0)? + tail.with_upstream(device.upload(&[10.0, 20.0], [2])?)?;
        let gradients = terms.backward()?;
        assert_eq!(gradients.get(&square)?.to_vec()?, [2.0, 4.0, 6.0]);
        assert_eq!(gradients.get(&tail)?.to_vec()?, [10.0, 20.0]);
        assert_eq!(gradients.get(&x)?.to_vec()?, [4.0, 26.0, 56.0]);
        let gradients = x.index(0, 0).loss(1.0)?.backward_onto(gradients)?;
        assert_eq!(gradients.get(&x)?.to_vec()?, [5.0, 26.0, 56.0]);
        // What no window covers is zero.
        assert_eq!(x.index(0, 1).backward()?.get(&x)?.to_vec()?, [0.0, 1.0, 0.0]);
        assert_eq!(x.broadcast([0, 3]).sum().backward()?.get(&x)?.to_vec()?, [0.0; 3]);
    }
    Ok(())
}

#[test]
fn long_chains_need_no_deep_stack() -> Result<()> {
    let x = Parameter::new(Device::cpu().full(1.0, [1])?);
    let chain = || (0..20_000).fold(Var::from(&x), |total, _| total + &x);
    drop(chain());
    assert_eq!(chain().backward()?.get(&x)?.item()?, 20_001.0);
    Ok(())
}

#[test]
fn values_are_freed_after_their_last_use() -> Result<()> {
    let cpu = Device::cpu();
    // Too small to be pooled, so the device reserves just what is alive.
    let x = Parameter::new(cpu.full(1.0, [1000])?);
    let tensors = || cpu.reserved_bytes().map(|bytes| bytes / 4000);
    let chain = |first: Var<f32>| (0..10).fold(first, |value, _| value.sin());
    let constant = no_grad(|| chain((&x).into()));
    assert_eq!(tensors()?, 2);
    drop(constant);

    let device = cpu.clone();
    let first = Var::custom("probe", [(&x).into()], x.to_tensor()?, move |_, upstream| {
        assert_eq!(device.reserved_bytes()? / 4000, 2, "only the parameter and this gradient are left");
        Ok(vec![upstream.to_tensor()?.into()])
    });
    let loss = chain(first).sum();
    assert_eq!(tensors()?, 12);
    let gradients = loss.backward()?;
    assert_eq!((tensors()?, gradients.get(&x)?.shape().count()), (2, 1000));
    Ok(())
}
