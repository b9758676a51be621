//! How long each operator's first forward and backward call takes on a new CUDA device, which must load its kernels.
//!
//! It is the longest of three problems. With `CUDA_CACHE_DISABLE=1` the driver compiles them too.
//! An argument selects the operators whose name contains it.

macro_rules! check_operators {
    ($($operator:ident),*) => {};
}

#[path = "../tests/registry/mod.rs"]
mod registry;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use gradiance::operator::{AnyGrad, Place, Value};
use gradiance::{Device, Result};
use support::{Gen, Operator, Problem, Scale, Settings};

/// Large, odd sizes with some inputs repeated are what needs most of a kernel.
fn largest_problems(operator: &Operator) -> Vec<Problem> {
    let mut problems: Vec<_> = (0..40).map(|seed| (operator.generate)(&mut Gen::new(seed, Scale::Varied))).collect();
    problems.sort_by_key(|problem| problem.inputs.values().map(|array| array.values.len()).max());
    problems.split_off(37)
}

/// Milliseconds for each pass. Plans are built beforehand.
fn first_calls(operator: &Operator, problem: &Problem) -> Result<[f64; 2]> {
    let device = Device::cuda(0)?;
    let milliseconds = |start: Instant| device.synchronize().map(|()| start.elapsed().as_secs_f64() * 1e3);
    let settings = Settings::default();
    let run = operator.start(&device, problem, &settings);
    let mut arguments = run.arguments()?;
    let plans = run.plans(&arguments)?;
    plans.iter().try_for_each(|(name, plan)| arguments.set(name, Value::Prepared(&**plan)))?;
    let schema = arguments.schema();

    let start = Instant::now();
    if schema.works_in_place {
        return run.all_passes().and_then(|()| Ok([milliseconds(start)?, 0.0]));
    }
    let outputs = arguments.forward()?.tensors;
    let forward = milliseconds(start)?;
    if schema.grads.is_empty() {
        return Ok([forward, 0.0]);
    }

    let mut targets = Vec::new();
    for &name in schema.grads {
        for (index, &input) in arguments.get(name).into_iter().flat_map(Value::tensors).enumerate() {
            targets.push((Place { name, index }, device.zeros::<f32>(input.shape())?));
        }
    }
    let upstream = outputs.iter().filter(|(place, _)| schema.upstream.contains(&place.name));
    let start = Instant::now();
    arguments.backward(
        upstream.map(|(place, tensor)| (*place, tensor.view())).collect(),
        targets.iter_mut().map(|(place, target)| (*place, AnyGrad::add(target.view_mut()))).collect(),
    )?;
    Ok([forward, milliseconds(start)?])
}

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    // Holds the context, which would otherwise be made again for each operator.
    let _first = Device::cuda(0)?;
    let mut calls = Vec::new();
    println!("{:32}{:>12}{:>12}", "operator", "forward ms", "backward ms");
    for operator in registry::all().filter(|operator| operator.name.contains(&filter)) {
        let times = largest_problems(operator)
            .iter()
            .map(|problem| first_calls(operator, problem))
            .collect::<Result<Vec<_>>>()?;
        let [forward, backward] = [0, 1].map(|pass| times.iter().map(|time| time[pass]).fold(0.0, f64::max));
        println!("{:32}{forward:12.1}{backward:12.1}", operator.name);
        calls.extend([(forward, operator.name), (backward, operator.name)].into_iter().filter(|call| call.0 > 0.0));
    }
    calls.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let Some((slowest, name)) = calls.last() {
        println!("median {:.1} ms, slowest {slowest:.1} ms ({name})", calls[calls.len() / 2].0);
    }
    Ok(())
}
