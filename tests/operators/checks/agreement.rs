//! Results depend on neither the device, the layout, the storage nor the mode.

use std::collections::BTreeMap;

use gradiance::{Device, Storage};

use super::{mixed_problems, problems};
use crate::support::{Array, Operator, Outcome, Problem, Repeat, Scale, Settings, deterministic_devices, devices};

/// The nearest value that a storage holds.
fn rounded(storage: Storage, value: f64) -> f64 {
    match storage {
        Storage::Bf16 => half::bf16::from_f64(value).to_f64(),
        Storage::F16 => half::f16::from_f64(value).to_f64(),
        _ => value,
    }
}

/// Half an ulp.
fn storage_error(storage: Storage) -> f64 {
    if storage == Storage::F16 { 1.0 / 2048.0 } else { 1.0 / 256.0 }
}

fn succeed(operator: &Operator, device: &Device, problem: &Problem, settings: &Settings) -> Outcome {
    let outcome = operator.execute(device, problem, settings);
    assert_eq!(outcome.result, Ok(()), "on {device:?} with {settings:?}");
    outcome
}

pub(super) fn assert_matches(
    operator: &Operator,
    device: &Device,
    problem: &Problem,
    settings: &Settings,
    want: &BTreeMap<String, Array>,
) {
    let outcome = succeed(operator, device, problem, settings);
    for (name, got) in outcome.arrays.iter().filter(|(name, _)| !name.starts_with("dout.")) {
        let added = settings.add_to.filter(|_| name.starts_with("din.")).unwrap_or(0.0);
        let is_narrow = outcome.narrowed.contains(name);
        let tolerance = operator.tolerance + if is_narrow { storage_error(settings.storage) } else { 0.0 };
        let overflows = |value| is_narrow && rounded(settings.storage, value).is_infinite();
        let want =
            want[name].map(|value| if overflows(value) { value * f64::INFINITY } else { value + f64::from(added) });
        if let Err(mismatch) = got.compare(&want, tolerance) {
            let shapes: Vec<_> = problem.inputs.iter().map(|(name, array)| (name, &array.shape)).collect();
            panic!("{name} on {device:?}: {mismatch}\n{settings:?}\n{shapes:?}\n{:?}", problem.params);
        }
    }
}

pub(super) fn assert_all_match_the_cpu(operator: &Operator, seed: u64, problem: &Problem) {
    let plain = Settings { sparse_upstream: (seed % 3 == 2).then_some(seed), ..Settings::default() };
    let want = succeed(operator, &devices()[0], problem, &plain).arrays;
    let add_to = (seed % 2 == 1).then_some(0.25);
    for device in devices() {
        assert_matches(operator, device, problem, &Settings { add_to, ..plain.clone() }, &want);
        assert_matches(operator, device, problem, &Settings { awkward: Some(seed), add_to, ..plain.clone() }, &want);
    }
}

pub fn devices_and_layouts_agree(operator: &Operator) {
    problems(operator, Scale::Varied, 12)
        .for_each(|(seed, problem)| assert_all_match_the_cpu(operator, seed, &problem));
}

pub fn broadcast_views_agree(operator: &Operator) {
    for (seed, problem) in mixed_problems(operator, 4, 2) {
        let settings = |repeat| Settings { repeat: Some((seed, repeat)), ..Settings::default() };
        // Repeated values make sums cancel, which leaves nothing but the rounding of their order.
        for device in deterministic_devices() {
            let copied = operator.execute(device, &problem, &settings(Repeat::Copied));
            if copied.result.is_err() {
                assert_eq!(operator.execute(device, &problem, &settings(Repeat::Broadcast)).result, copied.result);
                continue;
            }
            assert_matches(operator, device, &problem, &settings(Repeat::Broadcast), &copied.arrays);
        }
    }
}

pub fn narrow_floats_are_storage_only(operator: &Operator) {
    for storage in [Storage::Bf16, Storage::F16] {
        for (seed, mut problem) in problems(operator, Scale::Varied, 3) {
            for array in problem.inputs.values_mut().filter(|array| array.is_float()) {
                *array = array.map(|value| rounded(storage, value));
            }
            let settings = Settings { awkward: (seed > 0).then_some(seed), storage, ..Settings::default() };
            for device in devices() {
                assert_matches(operator, device, &problem, &settings, &operator.evaluate(device, &problem));
            }
        }
    }
}

pub fn deterministic_mode_repeats(operator: &Operator) {
    let pools = [1, 3].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for (seed, problem) in problems(operator, Scale::Varied, 3) {
        let want = operator.evaluate(&devices()[0], &problem);
        for device in deterministic_devices() {
            let settings = Settings { add_to: (seed % 2 == 1).then_some(0.25), ..Settings::default() };
            assert_matches(operator, device, &problem, &settings, &want);
            let [first, second] = pools.each_ref().map(|pool| pool.install(|| operator.evaluate(device, &problem)));
            for (name, array) in &first {
                assert!(array.has_same_bits(&second[name]), "{name} differs between two runs on {device:?}");
            }
        }
    }
}
