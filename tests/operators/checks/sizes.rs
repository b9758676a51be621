//! Each axis in turn is empty, or ends on or just off the boundary of a warp, a tile or a block.

use std::collections::BTreeMap;

use super::agreement::{assert_all_match_the_cpu, assert_matches};
use crate::support::{Array, Gen, Operator, Problem, Scale, Settings, devices};

/// What the kernels divide the items of one axis by, or those of all together; in rising order.
const BOUNDARIES: [usize; 16] = [4, 8, 16, 32, 64, 96, 128, 256, 512, 768, 1024, 1536, 2048, 4096, 8192, 16_384];
/// A generator may choose among sets of maxima, so that only some seeds allow a size.
const SEEDS_PER_SIZE: u64 = 16;

/// The most sizes that the operator's generator draws.
fn draws(operator: &Operator) -> usize {
    let count = |seed| {
        let mut random = Gen::new(seed, Scale::Small);
        (operator.generate)(&mut random);
        random.sizes_drawn
    };
    (0..SEEDS_PER_SIZE).map(count).max().unwrap()
}

fn pinned(operator: &Operator, seed: u64, scale: Scale) -> Option<Problem> {
    let mut random = Gen::new(seed, scale);
    Some((operator.generate)(&mut random)).filter(|_| random.is_pinned)
}

/// The results on the CPU. Two devices would agree on the NaN of an element that neither wrote.
fn complete_results(operator: &Operator, problem: &Problem) -> BTreeMap<String, Array> {
    let results = operator.evaluate(&devices()[0], problem);
    for (name, array) in &results {
        assert!(!array.values.iter().any(|value| value.is_nan()), "{name} {:?} has an unwritten element", array.shape);
    }
    results
}

pub fn empty_inputs_succeed(operator: &Operator) {
    for draw in 0..draws(operator) {
        for seed in 0..3 {
            let Some(problem) = pinned(operator, seed, Scale::Pinned { draw, size: 0, alone: false }) else { continue };
            assert_all_match_the_cpu(operator, seed, &problem);
            complete_results(operator, &problem);
        }
    }
}

pub fn sizes_around_every_boundary_agree(operator: &Operator) {
    let around = |boundary: usize| {
        // Rows that just miss a boundary make those after them straddle one, which a lone row does not.
        [(boundary - 1, true), (boundary, true), (boundary + 1, true), (boundary + 1, false)]
    };
    let sizes = [(1, true), (1, false), (2, true)].into_iter().chain(BOUNDARIES.into_iter().flat_map(around));
    let mut seeds = 0..;
    for draw in 0..draws(operator) {
        // Several rows of the longest sizes would be slow, and cross no boundary that shorter ones do not.
        for (size, alone) in sizes.clone().filter(|&(size, alone)| alone || size <= 1025) {
            let attempt = |seed| Some((seed, pinned(operator, seed, Scale::Pinned { draw, size, alone })?));
            let Some((seed, problem)) = seeds.by_ref().take(SEEDS_PER_SIZE as usize).find_map(attempt) else { break };
            let want = complete_results(operator, &problem);
            for device in devices() {
                let settings = Settings { awkward: Some(seed), ..Settings::default() };
                assert_matches(operator, device, &problem, &settings, &want);
            }
        }
    }
}
