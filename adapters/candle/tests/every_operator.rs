//! Every function, on the inputs that gradiance's own tests draw, against gradiance's own passes.

macro_rules! check_operators {
    ($($operator:ident),*) => {};
}

mod common;
#[path = "../../../tests/registry/mod.rs"]
mod registry;
#[path = "../../../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use candle_core::{DType, Device, Tensor, Var};
use gradiance::cubemap::SpecularLobe;
use gradiance::operator::{AnyGrad, AnyTensor, AnyView, Argument, Arguments, Kind, Place, Role, Value};
use gradiance::{Triangle, find_operator};
use gradiance_candle::*;
use support::{Array, Gen, Operator, Run, Scale, Settings};

/// The arguments of a function, or of its plan's builder.
#[derive(Default)]
struct Given {
    tensors: BTreeMap<&'static str, Vec<Tensor>>,
    values: BTreeMap<&'static str, Value<'static>>,
    builder: Option<(&'static Given, Call)>,
}

fn download(view: AnyView<'_>) -> Result<Array> {
    Ok(Array::download_any(view, &Vec::from_iter(0..view.shape().len()))?)
}

fn to_candle(array: &Array, device: &Device) -> Result<Tensor> {
    let values = array.values.iter();
    Ok(match array {
        _ if array.is_float() => Tensor::from_iter(values.map(|&value| value as f32), device)?,
        _ if array.is_mask() => Tensor::from_iter(values.map(|&value| value as u8), device)?,
        _ => Tensor::from_iter(values.map(|&value| value as i32), device)?,
    }
    .reshape(&array.shape[..])?)
}

fn from_candle(tensor: &Tensor) -> Result<Array> {
    let flat = tensor.flatten_all()?;
    Ok(match tensor.dtype() {
        DType::I32 => Array::new(tensor.dims(), flat.to_vec1::<i32>()?),
        DType::U8 => Array::new(tensor.dims(), flat.to_vec1::<u8>()?),
        _ => Array::new(tensor.dims(), flat.to_vec1::<f32>()?),
    })
}

impl Given {
    /// It is leaked, since a closure of options must be `'static`.
    fn new(run: &Run, arguments: &Arguments<'_>, device: &Device) -> Result<&'static Self> {
        let mut given = Self::default();
        let schema = arguments.schema();
        let given_tensors =
            schema.parameters().filter_map(|parameter| arguments.get(parameter.name)).flat_map(Value::tensors);
        let ranks = given_tensors.map(|&view| Ok(download(view)?.shape.len())).collect::<Result<Vec<_>>>()?;
        let generic_rank = ranks.into_iter().max().filter(|_| schema.is_generic).unwrap_or(0);
        let is_per_element = ["arithmetic", "mesh"].iter().any(|family| schema.family() == *family);
        for parameter in schema.parameters() {
            let value = arguments.get(parameter.name).cloned();
            let tensor = |&view| {
                let mut tensor = to_candle(&download(view)?, device)?;
                // The functions see vectors as an axis of numbers, so a weight for a whole vector needs that axis too.
                if is_per_element && tensor.rank() + 1 == generic_rank && tensor.dtype() != DType::I32 {
                    tensor = tensor.unsqueeze(tensor.rank())?;
                }
                Ok(if schema.grads.contains(&parameter.name) {
                    Var::from_tensor(&tensor)?.into_inner()
                } else {
                    tensor
                })
            };
            given
                .tensors
                .insert(parameter.name, value.iter().flat_map(Value::tensors).map(tensor).collect::<Result<_>>()?);
            given
                .values
                .extend(value.and_then(Value::into_owned).or(parameter.default()).map(|value| (parameter.name, value)));
            if let (Kind::Prepared(builder), Role::Required) = (parameter.kind, parameter.role) {
                let inner =
                    run.with_builder(find_operator(builder)?, arguments, |call| Ok(Self::new(run, call, device)))??;
                given.builder = Some((inner, call_function(builder, inner)?.plan.context("no plan")?));
            }
        }
        Ok(Box::leak(Box::new(given)))
    }

    fn tensors(&self, name: &str) -> &[Tensor] {
        &self.tensors[name]
    }

    fn optional_tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors[name].first()
    }

    fn tensor(&self, name: &str) -> &Tensor {
        &self.tensors[name][0]
    }

    fn plan(&self, _: &str) -> &Call {
        &self.builder.as_ref().unwrap().1
    }

    fn optional_value<'a, A: Argument<'a>>(&'static self, name: &str) -> Option<A> {
        self.values.get(name).map(|value| A::from_value(value).unwrap())
    }

    fn value<'a, A: Argument<'a>>(&'static self, name: &str) -> A {
        self.optional_value(name).unwrap()
    }
}

/// What any of the functions returns.
#[derive(Default)]
struct Returned {
    tensors: Vec<Tensor>,
    plan: Option<Call>,
}

impl From<Vec<Tensor>> for Returned {
    fn from(tensors: Vec<Tensor>) -> Self {
        Self { tensors, plan: None }
    }
}

impl<const N: usize> From<[Tensor; N]> for Returned {
    fn from(tensors: [Tensor; N]) -> Self {
        Vec::from(tensors).into()
    }
}

impl From<Tensor> for Returned {
    fn from(tensor: Tensor) -> Self {
        [tensor].into()
    }
}

impl From<Call> for Returned {
    fn from(plan: Call) -> Self {
        Self { plan: Some(plan), ..Self::default() }
    }
}

fn call_function(name: &str, given: &'static Given) -> Result<Returned> {
    Ok(include!(concat!(env!("OUT_DIR"), "/calls.rs")))
}

fn written_by_hand(name: &str, given: &'static Given) -> Result<Returned> {
    let plan = given.builder.as_ref().with_context(|| format!("no function `{name}`"))?.0;
    let triangles = || -> Result<_> {
        let rows = plan.tensor("indices").to_vec2::<i32>()?;
        Ok(rows.iter().map(|row| Triangle([row[0], row[1], row[2]])).collect())
    };
    Ok(Returned::from(match name {
        "diffuse_cubemap" => diffuse_cubemap(given.tensor("radiance"), plan.value("area"))?,
        "specular_cubemap" => {
            let lobe = SpecularLobe::new(plan.value("roughness")).cos_cutoff(plan.value("cos_cutoff"));
            specular_cubemap(given.tensor("radiance"), lobe, plan.value("area"))?
        }
        "laplacian_loss" => laplacian_loss(given.tensor("positions"), triangles()?)?,
        "laplacian_smooth" => laplacian_smooth(given.tensor("values"), triangles()?, move |op| {
            op.strength(given.value("strength")).iterations(given.value("iterations"))
        })?,
        _ => bail!("no function `{name}`"),
    }))
}

/// The way to what the functions' signatures leave out.
fn call_by_name(name: &str, given: &Given) -> Result<Vec<Tensor>> {
    let call = given.values.iter().try_fold(Call::new(name)?, |call, (name, value)| call.value(name, value.clone()))?;
    Ok(given.tensors.iter().try_fold(call, |call, (name, tensors)| call.tensors(name, tensors))?.run()?)
}

fn check(operator: &Operator, seed: u64, device: &Device) -> Result<()> {
    let problem = (operator.generate)(&mut Gen::new(seed, Scale::Small));
    let settings = Settings::default();
    let run = operator.start(&support::devices()[0], &problem, &settings);
    let mut arguments = run.arguments()?;
    let schema = arguments.schema();
    let given = Given::new(&run, &arguments, device)?;
    let plans = run.plans(&arguments)?;
    plans.iter().try_for_each(|(name, plan)| arguments.set(name, Value::Prepared(&**plan)))?;
    let same = |name: &str, got: &Tensor, want| {
        from_candle(got)?.compare(&download(want)?, operator.tolerance).map_err(|error| anyhow!("{name}: {error}"))
    };

    let supplies_levels = schema
        .parameters()
        .any(|parameter| parameter.role == Role::Option && !given.tensors[parameter.name].is_empty());
    let got =
        if supplies_levels { call_by_name(schema.name, given)? } else { call_function(schema.name, given)?.tensors };
    let want = arguments.forward()?.tensors;
    assert_eq!(got.len(), want.len());
    let mut weights = Vec::new();
    let mut loss = Tensor::zeros((), DType::F32, device)?;
    for (got, (place, want)) in got.iter().zip(&want) {
        same(place.name, got, want.view())?;
        if schema.upstream.contains(&place.name) && got.elem_count() > 0 {
            let weight = Gen::new(seed, Scale::Small).uniform(got.dims(), -0.5, 1.0);
            loss = (loss + (got * to_candle(&weight, device)?)?.sum_all()?)?;
            let values: Vec<f32> = weight.values.iter().map(|&value| value as f32).collect();
            weights.push((*place, run.device.upload(&values, &weight.shape)?));
        }
    }
    if weights.is_empty() {
        return Ok(());
    }

    let mut targets = Vec::new();
    for &name in schema.grads {
        for (index, &input) in arguments.get(name).into_iter().flat_map(Value::tensors).enumerate() {
            // SAFETY: the backward pass sets it before it is read.
            targets.push((Place { name, index }, unsafe { AnyTensor::uninit_gradient(input)? }));
        }
    }
    let upstream = weights.iter().map(|(place, weight)| (*place, weight.view().into())).collect();
    arguments.backward(
        upstream,
        targets.iter_mut().map(|(place, target)| (*place, AnyGrad::set(target.view_mut()))).collect(),
    )?;
    let gradients = loss.backward()?;
    for (place, want) in &targets {
        let got = gradients.get(&given.tensors[place.name][place.index]).context("no gradient")?;
        same(place.name, &got.reshape(download(want.view())?.shape)?, want.view())?;
    }
    Ok(())
}

#[test]
fn every_function_gives_the_results_and_gradients_of_its_operator() {
    let has_function = |operator: &&Operator| {
        let schema = &operator.described.schema;
        !schema.works_in_place && !matches!(schema.outputs[0].kind, Kind::Prepared(_))
    };
    let mut failures = Vec::new();
    for device in common::devices() {
        for operator in registry::all().filter(has_function) {
            for seed in 1..if operator.is_costly { 2 } else { 7 } {
                let failure = check(operator, seed, &device).err();
                failures
                    .extend(failure.map(|error| format!("{}, seed {seed}, on {device:?}: {error:#}", operator.name)));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
