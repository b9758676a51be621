//! A call of any operator on candle's tensors.

use std::any::Any;
use std::collections::BTreeMap;

use candle_core::{Device, Error, Result, Tensor, bail};
use gradiance::operator::{AnyGrad, AnyTensor, Arguments, Kind, Operator, Place, Value};

use crate::bridge::{Borrowed, Fallible, Named, into_candle, on_device};
use crate::graph::{self, Differentiable};

/// A call of one of [`gradiance::operators`], whose parameters are set by the names in its schema.
///
/// ```
/// # use candle_core::{Device, Tensor};
/// let x = Tensor::new(&[-1.0f32, 3.0], &Device::Cpu)?;
/// let outputs = gradiance_candle::Call::new("clamp")?.tensor("x", &x)?.value("high", 2.0)?.run()?;
/// assert_eq!(outputs[0].to_vec1::<f32>()?, [0.0, 2.0]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Call {
    operator: &'static Operator,
    tensors: Named,
    values: Vec<(&'static str, Value<'static>)>,
    /// Built in each pass, since gradiance's memory must not outlive it on candle's stream.
    plans: BTreeMap<&'static str, Call>,
}

pub(crate) fn owned(name: &str, value: Option<Value<'static>>) -> Result<Value<'static>> {
    value.ok_or_else(|| Error::msg(format!("`{name}` borrows gradiance's memory, where candle's is needed")))
}

impl Call {
    /// A call of the operator of this name, with nothing set.
    pub fn new(operator: &str) -> Result<Self> {
        let operator = gradiance::find_operator(operator).map_err(Error::wrap)?;
        Ok(Self { operator, tensors: Named::new(), values: Vec::new(), plans: BTreeMap::new() })
    }

    fn known(&self, name: &str) -> Result<&'static str> {
        let schema = &self.operator.schema;
        let Some(parameter) = schema.parameter(name) else { bail!("{}: there is no parameter `{name}`", schema.name) };
        Ok(parameter.name)
    }

    /// Sets a tensor.
    pub fn tensor(self, name: &str, tensor: &Tensor) -> Result<Self> {
        self.tensors(name, std::slice::from_ref(tensor))
    }

    /// Sets a list of tensors.
    pub fn tensors(mut self, name: &str, tensors: &[Tensor]) -> Result<Self> {
        let name = self.known(name)?;
        self.tensors.retain(|place, _| place.name != name);
        self.tensors.extend(tensors.iter().enumerate().map(|(index, tensor)| (Place { name, index }, tensor.clone())));
        Ok(self)
    }

    /// Sets a number, a choice or the like.
    pub fn value<'a>(mut self, name: &str, value: impl Into<Value<'a>>) -> Result<Self> {
        self.values.push((self.known(name)?, owned(name, value.into().into_owned())?));
        Ok(self)
    }

    /// Sets a plan, as the call that builds it.
    pub fn plan(mut self, name: &str, builder: &Self) -> Result<Self> {
        self.plans.insert(self.known(name)?, builder.clone());
        Ok(self)
    }

    /// The outputs in the order of the schema, with those of a list one after another. They lie on the device of the
    /// tensors, or on the CPU if there are none.
    pub fn run(&self) -> Result<Vec<Tensor>> {
        let schema = &self.operator.schema;
        let device = self.tensors.values().next().map_or(&Device::Cpu, Tensor::device);
        let outputs = on_device(device, |ours| {
            let results =
                self.with_arguments(device, ours, &Named::new(), &mut |arguments| Ok(arguments.forward()?))?;
            results
                .tensors
                .into_iter()
                .map(|(place, tensor)| Ok((place, into_candle(device, tensor)?)))
                .collect::<Fallible<Vec<_>>>()
        })?;

        let is_tracked = |(place, tensor): &(&Place, &Tensor)| schema.grads.contains(&place.name) && tensor.track_op();
        let tracked = self.tensors.iter().filter(is_tracked).map(|(&place, tensor)| (place, tensor.clone())).collect();
        let detached = self.tensors.iter().map(|(&place, tensor)| (place, tensor.detach())).collect();
        graph::attach(Self { tensors: detached, ..self.clone() }, schema, tracked, outputs)
    }

    pub(crate) fn run_array<const N: usize>(&self) -> Result<[Tensor; N]> {
        self.run()?.try_into().map_err(|_| Error::msg("an operator gave other outputs than its schema lists"))
    }

    pub(crate) fn run_one(&self) -> Result<Tensor> {
        self.run_array().map(|[output]| output)
    }

    /// Runs `pass` with everything borrowed and built, and `saved` offered.
    fn with_arguments<R>(
        &self,
        device: &Device,
        ours: &gradiance::Device,
        saved: &Named,
        pass: &mut dyn FnMut(&Arguments<'_>) -> Fallible<R>,
    ) -> Fallible<R> {
        let schema = &self.operator.schema;
        let build = |builder: &Self| -> Fallible<Box<dyn Any + Send + Sync>> {
            let mut built =
                builder.with_arguments(device, ours, &Named::new(), &mut |arguments| Ok(arguments.forward()?))?;
            Ok(built.prepared.pop().ok_or_else(|| format!("{} builds no plan", builder.operator.schema.name))?.1)
        };
        let plans =
            self.plans.iter().map(|(name, builder)| Ok((name, build(builder)?))).collect::<Fallible<Vec<_>>>()?;
        let tensors = Borrowed::adjacent(&self.tensors)?;
        let tensors = Borrowed::new(schema.name, device, ours, &tensors)?;
        let saved = Borrowed::new(schema.name, device, ours, saved)?;

        let mut arguments = Arguments::new(self.operator, ours);
        self.values.iter().try_for_each(|(name, value)| arguments.set(name, value.clone()))?;
        plans.iter().try_for_each(|(name, plan)| arguments.set(name, Value::Prepared(&**plan)))?;
        let views = tensors.views()?;
        for parameter in schema.parameters() {
            let list: Vec<_> =
                views.iter().filter(|(place, _)| place.name == parameter.name).map(|&(_, view)| view).collect();
            match (parameter.kind, &list[..]) {
                (Kind::Tensor(_), &[view]) => arguments.set(parameter.name, view)?,
                (Kind::Tensors(_), _) | (_, [_, ..]) => arguments.set(parameter.name, Value::Tensors(list))?,
                _ => {}
            }
        }
        saved.views()?.into_iter().try_for_each(|(place, view)| arguments.offer_saved(place.name, view))?;
        pass(&arguments)
    }
}

impl Differentiable for Call {
    fn gradients(&self, device: &Device, saved: &Named, upstream: &Named, wanted: &[Place]) -> Result<Named> {
        let upstream = Borrowed::adjacent(upstream)?;
        on_device(device, |ours| {
            let upstream = Borrowed::new(self.operator.schema.name, device, ours, &upstream)?;
            self.with_arguments(device, ours, saved, &mut |arguments| {
                let input = |place: &Place| {
                    arguments.get(place.name).and_then(|value| value.tensors().get(place.index).copied())
                };
                let target = |place| {
                    // SAFETY: the backward pass sets all of it, or fails, and then it is dropped.
                    Ok(unsafe { AnyTensor::uninit_gradient(input(place).ok_or("a tracked input is missing")?)? })
                };
                let mut targets = wanted.iter().map(target).collect::<Fallible<Vec<_>>>()?;
                let grads =
                    wanted.iter().zip(&mut targets).map(|(&place, target)| (place, AnyGrad::set(target.view_mut())));
                arguments.backward(upstream.views()?, grads.collect())?;
                wanted
                    .iter()
                    .zip(targets)
                    .map(|(&place, target)| Ok((place, into_candle(device, target)?.into_tensor())))
                    .collect()
            })
        })
    }
}
