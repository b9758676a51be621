//! Bad tensors are refused with nothing written, and bad values do no harm.

use gradiance::Error;

use super::{mixed_problems, problems};
use crate::support::{
    Array, Fault, Gen, Operator, Scale, Settings, WILD_FLOATS, WILD_INDICES, deterministic_devices, devices,
};

pub fn bad_tensors_are_refused(operator: &Operator) {
    for ((seed, problem), device) in problems(operator, Scale::Small, devices().len() as u64).zip(devices()) {
        let spoil = |name: &str, fault| Settings {
            awkward: Some(seed),
            fault: Some((name.into(), fault)),
            ..Settings::default()
        };
        let tensors = operator.execute(device, &problem, &spoil("nothing", Fault::OtherDevice)).changed;
        for name in tensors.keys() {
            for fault in [Fault::OtherDevice, Fault::Longer(0), Fault::Longer(1), Fault::Longer(2), Fault::Longer(9)] {
                let outcome = operator.execute(device, &problem, &spoil(name, fault));
                let context = format!("{fault:?} in {name} on {device:?}: {:?}", outcome.result);
                match (&outcome.result, fault) {
                    (Err(Error::Device { .. }), Fault::OtherDevice) | (Err(Error::Shape { .. }), Fault::Longer(_)) => {}
                    // An input's size may be free, and a lone tensor has none to disagree with.
                    (_, Fault::Longer(_)) if name.starts_with("in.") => continue,
                    (Ok(()), _) if tensors.len() == 1 => continue,
                    _ => panic!("{context}"),
                }
                // The forward pass may have succeeded before the backward pass was refused.
                let spared = if name.starts_with("out.") { "out." } else { "din." };
                assert!(
                    !outcome.changed.iter().any(|(other, &changed)| changed && other.starts_with(spared)),
                    "{context}"
                );
            }
        }
    }
}

/// Replaces none, a few, half or all of the values, at times with denormals only.
fn scatter_wild_values(array: &Array, random: &mut Gen) -> Array {
    const DENORMALS: [f32; 5] = [1e-45, -1e-45, 1e-42, -1e-39, f32::MIN_POSITIVE.next_down()];
    let share = random.pick(&[0.0, 0.0, 0.02, 0.02, 0.5, 1.0]);
    let floats = random.pick(&[&WILD_FLOATS[..], &WILD_FLOATS, &DENORMALS]);
    array.map(|value| match random.rng.f32() < share {
        true if array.is_float() => random.pick(floats).into(),
        true if array.is_mask() => random.pick(&[2.0, 128.0, 255.0]),
        true => random.pick(&WILD_INDICES).into(),
        false => value,
    })
}

/// The run itself asserts that inputs and the memory around results are intact, and debug builds check every index.
pub fn wild_values_are_survived(operator: &Operator) {
    for (seed, mut problem) in mixed_problems(operator, 24, 6) {
        let mut random = Gen::new(seed, Scale::Small);
        // Wild inputs may change the size of an output, so wild upstream gradients get problems of their own.
        if seed % 6 == 5 {
            let results = operator.evaluate(&devices()[0], &problem).into_iter();
            let upstream = results.filter_map(|(name, array)| Some((name.strip_prefix("dout.")?.into(), array)));
            problem.upstream = Some(upstream.collect());
        }
        for array in problem.upstream.as_mut().unwrap_or(&mut problem.inputs).values_mut() {
            *array = scatter_wild_values(array, &mut random);
        }
        for device in if seed % 4 == 3 { deterministic_devices() } else { devices() } {
            let result =
                operator.execute(device, &problem, &Settings { awkward: Some(seed), ..Settings::default() }).result;
            assert!(
                matches!(result, Ok(()) | Err(Error::Argument { .. } | Error::Limit { .. })),
                "{result:?} on {device:?}"
            );
        }
    }
}
