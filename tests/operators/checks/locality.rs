//! One bad element of an input or an upstream gradient spoils only what depends on it.
//!
//! What depends on an element is found on the CPU, by giving it other harmless values. That misses a result in which
//! it is multiplied by 0, as the colour of an unlit pixel is. So a pixel, ray or vertex counts as a whole: it is
//! reached in every tensor that has it if it is reached in one.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use gradiance::arithmetic::{Scale, ScaleInputs, Sum, SumInputs};
use gradiance::{Device, Error, Result};

use super::mixed_problems;
use crate::support::{Array, Operator, Outcome, Problem, Run, Settings, deterministic_devices, devices};

const BAD_INDICES: [i32; 4] = [i32::MIN, i32::MAX, -2, 1 << 24];

/// For each tensor, which of its elements are reached.
type Reach = BTreeMap<String, Vec<bool>>;

/// One element of one tensor, in a problem that is otherwise left as it is.
struct Site<'a> {
    operator: &'a Operator,
    problem: &'a Problem,
    /// The results of `problem` on the CPU, in deterministic mode.
    clean: &'a Outcome,
    /// `in.X` or `dout.X`.
    tensor: &'a str,
    shape: &'a [usize],
    element: usize,
    scalars: Range<usize>,
    is_float: bool,
}

fn execute(operator: &Operator, device: &Device, problem: &Problem) -> Outcome {
    operator.execute(device, problem, &Settings::default())
}

fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// Whether the second element lies within the first, as a sample in its ray, or meets it when they are broadcast.
fn meet(shapes: [&[usize]; 2], [mut first, mut second]: [usize; 2]) -> bool {
    if let Some(inner) = shapes[1].strip_prefix(shapes[0]) {
        return second / count(inner) == first;
    }
    shapes[0].len() == shapes[1].len()
        && shapes[0].iter().zip(shapes[1]).rev().all(|(&first_size, &second_size)| {
            let same = first_size == second_size && first % first_size == second % second_size;
            (first, second) = (first / first_size, second / second_size);
            same || first_size == 1 || second_size == 1
        })
}

impl Site<'_> {
    fn upstream(&self) -> BTreeMap<String, Array> {
        let arrays = self.clean.arrays.iter();
        arrays.filter_map(|(name, array)| Some((name.strip_prefix("dout.")?.into(), array.clone()))).collect()
    }

    fn changed(&self, scalars: Range<usize>, change: impl Fn(f64) -> f64) -> Problem {
        let mut problem = self.problem.clone();
        let array = match self.tensor.split_once('.').unwrap() {
            ("in", name) => problem.inputs.get_mut(name),
            (_, name) => problem.upstream.insert(self.upstream()).get_mut(name),
        };
        array.unwrap().values[scalars].iter_mut().for_each(|value| *value = change(*value));
        problem
    }

    /// The problem without upstream gradients at the site's own pixel or ray, which pass none once it is void.
    fn silenced(&self) -> Problem {
        let mut upstream = self.upstream();
        for array in upstream.values_mut().filter(|array| array.shape.starts_with(self.shape)) {
            let len = array.values.len() / count(self.shape);
            array.values[self.element * len..][..len].fill(0.0);
        }
        Problem { upstream: Some(upstream), ..self.problem.clone() }
    }

    /// The elements that harmless values change, and those that the site meets.
    fn direct_reach(&self) -> Reach {
        let met = |shape| (0..count(shape)).map(|other| meet([self.shape, shape], [self.element, other])).collect();
        let mut reach: Reach = self.clean.shapes.iter().map(|(name, shape)| (name.clone(), met(shape))).collect();
        // A factor and an offset. Vast values show faint weights, and take a primitive out of sight.
        let changes: &[[f64; 2]] = if self.is_float {
            &[[0.0, 0.0], [1.0, 0.37], [-1.0, -0.21], [0.0, 1e9], [0.0, -1e9]]
        } else {
            &[[0.0, -1.0], [0.0, 0.0], [1.0, 1.0], [0.0, 1e5]]
        };
        let change = |[factor, offset]: &[f64; 2]| {
            self.changed(self.scalars.clone(), |value| f64::from((factor * value + offset) as f32))
        };
        for problem in changes.iter().map(change).chain(self.tensor.starts_with("in.").then(|| self.silenced())) {
            let moved = execute(self.operator, &deterministic_devices()[0], &problem);
            for (name, new) in moved.arrays.iter().filter(|_| moved.result.is_ok()) {
                let old = &self.clean.arrays[name];
                let reached = reach.get_mut(name).unwrap();
                let width = old.values.len() / reached.len().max(1);
                for (index, value) in old.values.iter().enumerate() {
                    // A harmless value may still be divided by, and the NaN from that leak like any other.
                    let has_moved = |new: f64| new != *value && !new.is_nan();
                    reached[index / width] |= old.shape != new.shape || has_moved(new.values[index]);
                }
            }
        }
        reach
    }

    /// Whether this tensor is a result that the site could spoil, and is not allowed to.
    fn must_spare(&self, name: &str) -> bool {
        let is_downstream = name.starts_with("din.") || (name.starts_with("out.") && self.tensor.starts_with("in."));
        let spreads = |(from, to): &(&str, &str)| self.tensor.starts_with(from) && name.starts_with(to);
        is_downstream && !self.operator.spreads.iter().any(spreads)
    }

    /// The results that have elements to spare.
    fn reach(&self) -> Reach {
        let direct = self.direct_reach();
        let shapes = &self.clean.shapes;
        let mut reach = direct.clone();
        for (name, reached) in reach.iter_mut().filter(|(name, _)| !shapes[*name].is_empty()) {
            for (_, other) in direct.iter().filter(|(other, _)| shapes[*other].starts_with(&shapes[name])) {
                let channels = other.len() / reached.len().max(1);
                other.iter().enumerate().for_each(|(index, &other)| reached[index / channels] |= other);
            }
        }
        reach.retain(|name, reached| self.must_spare(name) && reached.contains(&false));
        reach
    }

    /// Gives whether there was anything to spare.
    fn assert_spares_the_rest(&self, clean_on_devices: &[Outcome], rng: &mut Rng) -> bool {
        if !self.clean.arrays.keys().any(|name| self.must_spare(name)) {
            return false;
        }
        let reach = self.reach();
        let scalar = rng.usize(self.scalars.clone());
        let values = match self.is_float {
            true => vec![f64::NAN, if rng.bool() { f64::INFINITY } else { f64::NEG_INFINITY }],
            false => vec![BAD_INDICES[rng.usize(..BAD_INDICES.len())].into()],
        };
        for value in values.into_iter().filter(|_| !reach.is_empty()) {
            let problem = self.changed(scalar..scalar + 1, |_| value);
            for (device, clean) in devices().iter().zip(clean_on_devices) {
                let mut spoilt = execute(self.operator, device, &problem);
                if matches!(spoilt.result, Err(Error::Argument { .. } | Error::Limit { .. })) {
                    continue;
                }
                assert_eq!(spoilt.result, Ok(()), "on {device:?}");
                for (name, reached) in &reach {
                    let got = spoilt.arrays.get_mut(name).unwrap();
                    let want = &clean.arrays[name];
                    let width = want.values.len() / reached.len();
                    for (index, (got, want)) in got.values.iter_mut().zip(&want.values).enumerate() {
                        *got = if reached[index / width] { *want } else { *got };
                    }
                    // Scattered sums round differently from run to run.
                    if let Err(mismatch) = got.compare(want, self.operator.tolerance) {
                        let tensor = self.tensor;
                        let shape = self.shape;
                        let params = &self.problem.params;
                        panic!(
                            "{value:e} at {scalar} of {tensor} {shape:?} spoils {name} on {device:?}: {mismatch}\n{params:?}"
                        );
                    }
                }
            }
        }
        !reach.is_empty()
    }
}

pub fn one_bad_element_spoils_only_what_depends_on_it(operator: &Operator) {
    let (mut sites, mut conclusive) = (0, 0);
    for (seed, problem) in mixed_problems(operator, 8, 2) {
        let clean = &execute(operator, &deterministic_devices()[0], &problem);
        let mut rng = Rng::with_seed(seed);
        let clean_on_devices: Vec<_> = devices().iter().map(|device| execute(operator, device, &problem)).collect();
        let inputs = problem.inputs.iter().map(|(name, array)| (format!("in.{name}"), array));
        let upstream = clean.arrays.iter().filter(|(name, _)| name.starts_with("dout."));
        for (tensor, array) in inputs.chain(upstream.map(|(name, array)| (name.clone(), array))) {
            // An input that is changed in place goes by the name of an output.
            let shape = clean.shapes.get(&tensor).or_else(|| clean.shapes.get(&tensor.replacen("in.", "out.", 1)));
            let Some(shape) = shape.filter(|_| !array.is_mask() && !array.values.is_empty()) else { continue };
            // Idle lanes load the first or the last element, so those are the likeliest to leak.
            let last = count(shape) - 1;
            let width = array.values.len() / count(shape);
            let element = [0, last, rng.usize(..=last)][rng.usize(..3)];
            let scalars = element * width..(element + 1) * width;
            let is_float = array.is_float();
            let site = Site { operator, problem: &problem, clean, tensor: &tensor, shape, element, scalars, is_float };
            conclusive += usize::from(site.assert_spares_the_rest(&clean_on_devices, &mut rng));
            sites += 1;
        }
    }
    assert!(conclusive > 0 || sites == 0, "every element reaches every result");
}

/// `x + 0 Σ x` is `x` for all finite values.
#[test]
#[should_panic(expected = "of in.x [40] spoils out.y")]
fn a_leak_is_noticed() {
    fn run(run: &Run) -> Result<()> {
        let x = run.input::<f32>("x")?;
        let total = Sum::new(SumInputs { x }).forward()?.to_vec()?[0];
        let factor = run.device.full(1.0 + 0.0 * total, [1])?;
        run.output("y", Scale::new(ScaleInputs { x, factor: factor.view() }).forward()?.view())
    }
    let leaky = Operator::of::<Scale<f32>>(|random| Problem::default().input("x", random.uniform(&[40], 1.0, 2.0)));
    one_bad_element_spoils_only_what_depends_on_it(&Operator { run, ..leaky });
}
