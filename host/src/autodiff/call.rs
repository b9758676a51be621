//! The forward pass of any operator, and its entry on the tape.

use std::any::Any;
use std::sync::Arc;

use super::backward::Objective;
use super::graph::{Entry, Node, Origin, Record, Rule, Setting, lock_all, with_arguments};
use super::memory::{Shared, next_number};
use super::operands::Operands;
use super::var::Var;
use crate::call::require_shape;
use crate::error::require;
use crate::operator::{
    AnyTensor, Arguments, Bound, Kind, Operator, Place, Received, Receiver, Returns, Role, ScalarType,
};
use crate::{Device, Element, Error, Result, Shape, Tensor};

/// A call of the operator `O` on variables, from `O::of`.
pub type Call<O> = Bound<O, Operands>;

/// An operator's results with variables for tensors: `Vars<RasterizeOutputs>` has the fields of `RasterizeOutputs`.
pub type Vars<R> = <R as Received>::By<Produced>;

/// The outputs of a call, on their way into [`Vars`].
pub struct Produced {
    tensors: Vec<(Place, Node)>,
    prepared: Vec<(&'static str, Arc<dyn Any + Send + Sync>)>,
}

impl Receiver for Produced {
    type Tensor<T: Element> = Var<T>;

    fn tensor<T: Element>(&mut self, name: &str) -> Option<Var<T>> {
        let position = self.tensors.iter().position(|(place, _)| place.name == name)?;
        Some(Var::new(Ok(self.tensors.remove(position).1)))
    }

    fn prepared<P: Send + Sync + 'static>(&mut self, name: &str) -> Option<Arc<P>> {
        self.prepared.iter().find(|(own, _)| *own == name)?.1.clone().downcast().ok()
    }
}

impl<O: Returns> Call<O> {
    /// Runs the forward pass, and puts it on the tape if an input depends on a parameter.
    ///
    /// # Errors
    /// The operator's, any that an input carries, and [`Error::Argument`] for a view or plan that is only borrowed, or
    /// for a variable that depends on a parameter at an input that gets no gradient.
    pub fn run(self) -> Result<Vars<O::Results>> {
        let schema = &O::OPERATOR.schema;
        let mut produced = self.arguments.run(O::OPERATOR)?;
        O::Results::receive(schema.outputs[0].name, &mut produced)
            .ok_or_else(|| Error::argument(schema.name, "outputs", format_args!("incomplete"), "those of the schema"))
    }
}

impl<O: Returns<Results = Tensor<f32>>> Call<O> {
    /// `weight` times this call's one number, as a term of a loss. The forward pass is not run, since no gradient
    /// depends on the value of a loss.
    ///
    /// # Errors
    /// Those of [`run`](Self::run), [`Error::Shape`] unless the output is one number, and [`Error::Argument`] if no
    /// input depends on a parameter.
    pub fn loss(self, weight: f32) -> Result<Objective> {
        self.arguments.loss(O::OPERATOR, weight)
    }
}

impl Operands {
    /// Whether the call goes on the tape, if it is sound.
    fn check(&mut self, operator: &Operator) -> Result<bool> {
        let schema = &operator.schema;
        self.failure.take().map_or(Ok(()), |error| Err(*error))?;
        if let Some(name) = self.borrowed {
            let expected = "what the tape can keep: a `Var` for a view, or an `&Arc` for a plan";
            return Err(Error::argument(schema.name, name, format_args!("borrowed"), expected));
        }
        let mut is_tracked = false;
        for (place, _) in self.inputs.iter().filter(|(_, input)| input.is_tracked()) {
            let found = format_args!("computed from a parameter");
            let expected = "a constant, as this input gets no gradient: `detach` it";
            require(schema.name, place.name, found, schema.grads.contains(&place.name), expected)?;
            is_tracked = true;
        }
        // Before the forward pass, so that it and the backward pass cannot see different values.
        self.inputs.iter_mut().for_each(|(_, input)| input.value.pin());
        Ok(is_tracked)
    }

    fn with_arguments<R>(
        &self,
        operator: &'static Operator,
        pass: impl FnOnce(&Arguments<'_>, &Device) -> Result<R>,
    ) -> Result<R> {
        let op = operator.schema.name;
        let locks = lock_all(op, &self.inputs)?;
        let device = self.device.as_ref().or(locks.first().map(|lock| lock.device()));
        let device = device.ok_or_else(|| Error::argument(op, "inputs", format_args!("missing"), "a tensor"))?;
        with_arguments(operator, device, &self.inputs, &locks, &self.settings, |arguments| pass(arguments, device))
    }

    fn into_entry(self, operator: &'static Operator, outputs: Vec<(Place, u64)>) -> Arc<Entry> {
        let rule = Rule::Operator(operator, self.settings);
        Entry::new(operator.schema.name, Record { inputs: self.inputs, outputs, rule })
    }

    fn run(mut self, operator: &'static Operator) -> Result<Produced> {
        let is_tracked = self.check(operator)?;
        let forward =
            |call: &Arguments<'_>, _: &Device| if is_tracked { call.forward_saving() } else { call.forward() };
        let mut outputs = self.with_arguments(operator, forward)?;
        // Drained, since collecting in place would reallocate, which is slower than allocating.
        let tensors = outputs.tensors.drain(..).map(|(place, tensor)| (place, Node::constant(Shared::new(tensor))));
        let prepared = outputs.prepared.into_iter().map(|(name, prepared)| (name, prepared.into()));
        let mut produced = Produced { tensors: tensors.collect(), prepared: prepared.collect() };
        if is_tracked {
            self.save(operator, &produced);
            let is_float = |place: &Place| holds_floats(operator, place.name);
            let floats = produced.tensors.iter().filter(|(place, _)| is_float(place));
            let entry = self.into_entry(operator, floats.map(|(place, output)| (*place, output.value.id())).collect());
            for (_, output) in produced.tensors.iter_mut().filter(|(place, _)| is_float(place)) {
                output.origin = Origin::Entry(entry.clone());
            }
        }
        Ok(produced)
    }

    /// Sets each parameter through which the backward pass takes state of the forward pass.
    fn save(&mut self, operator: &Operator, produced: &Produced) {
        for parameter in operator.schema.parameters().filter(|parameter| parameter.role == Role::Saved) {
            let is_it = |name| parameter.name.strip_prefix("saved_") == Some(name);
            let tensors = produced.tensors.iter().filter(|(place, _)| is_it(place.name));
            self.inputs.extend(tensors.map(|(_, output)| (parameter.name.into(), output.clone())));
            let prepared = produced.prepared.iter().filter(|(name, _)| is_it(name));
            self.settings.extend(prepared.map(|(_, state)| (parameter.name, Setting::Prepared(state.clone()))));
        }
    }

    fn loss(mut self, operator: &'static Operator, weight: f32) -> Result<Objective> {
        let op = operator.schema.name;
        require(op, "inputs", format_args!("constant"), self.check(operator)?, "one that depends on a parameter")?;
        let upstream = self.with_arguments(operator, |arguments, device| {
            let shape = arguments.shapes()?.pop().map(|(_, shape)| shape).unwrap_or_default();
            let shape = Shape::new(op, &shape)?;
            require_shape(op, "loss", shape, shape.count() == 1, "one element")?;
            // SAFETY: no variable has the id that it gets, so the backward pass only reads it, as an upstream gradient.
            let constant = unsafe { AnyTensor::constant(device, weight, shape) };
            constant.map_or_else(|| device.full(weight, shape).map(AnyTensor::from), Ok)
        })?;
        let id = next_number();
        let entry = self.into_entry(operator, vec![(operator.schema.outputs[0].name.into(), id)]);
        Ok(Objective::uncomputed(entry, id, upstream))
    }
}

/// Whether the output of this name is made of floats. Integers and saved state are constants.
fn holds_floats(operator: &Operator, name: &str) -> bool {
    operator.schema.outputs.iter().any(|output| match output.kind {
        Kind::Tensor(element) | Kind::Tensors(element) => element.scalar == ScalarType::F32 && output.name == name,
        _ => false,
    })
}
