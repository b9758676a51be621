//! Bad tensors are refused with nothing written, and bad values do no harm.

use gradiance::Error;

use super::problems;
use crate::support::{Fault, Gen, Operator, Scale, Settings, devices};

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

/// The run itself asserts that inputs and the memory around results are intact, and debug builds check every index.
pub fn wild_values_are_survived(operator: &Operator) {
    const FLOATS: [f32; 9] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -1e30, 3e9, 1e-42, 0.0, -0.0];
    const INDICES: [i32; 6] = [i32::MIN, i32::MAX, -2, -1, 1 << 24, 0];
    for (seed, clean) in problems(operator, Scale::Varied, 6) {
        let (mut wild, mut random) = (clean.clone(), Gen::new(seed, Scale::Small));
        for array in wild.inputs.values_mut().filter(|array| !array.is_mask()) {
            let (share, floats) = (random.pick(&[0.0, 0.02, 0.5]), array.is_float());
            *array = array.map(|value| match random.rng.f32() < share {
                true if floats => random.pick(&FLOATS).into(),
                true => random.pick(&INDICES).into(),
                false => value,
            });
        }
        for device in devices() {
            let result =
                operator.execute(device, &wild, &Settings { awkward: Some(seed), ..Settings::default() }).result;
            assert!(
                matches!(result, Ok(()) | Err(Error::Argument { .. } | Error::Limit { .. })),
                "{result:?} on {device:?}"
            );
        }
    }
}
