//! An operator's untyped form, and a call of it.

use std::any::type_name;
use std::fmt;
use std::sync::LazyLock;

use super::fields::{Outputs, Place};
use super::schema::{Parameter, SAVED, Schema};
use super::value::{Argument, Kind, Value};
use crate::error::require;
use crate::tensor::{AnyGrad, AnyView, AnyViewMut};
use crate::{Device, Error, Result};

/// An operator as a value. [`Arguments`] call it.
#[derive(Debug)]
pub struct Operator {
    /// What it takes and gives.
    pub schema: Schema,
    pub(crate) passes: Passes,
}

/// Each builds the typed operator, and runs its pass.
#[derive(Debug)]
#[allow(clippy::type_complexity, reason = "the signatures of the methods of `Arguments`")]
pub(crate) struct Passes {
    pub forward: Option<fn(&Arguments<'_>) -> Result<Outputs>>,
    pub forward_saving: Option<fn(&Arguments<'_>) -> Result<Outputs>>,
    /// `forward_into`, or `apply`.
    pub write: Option<fn(&Arguments<'_>, Vec<(Place, AnyViewMut<'_>)>) -> Result<()>>,
    pub backward: Option<fn(&Arguments<'_>, Vec<(Place, AnyView<'_>)>, Vec<(Place, AnyGrad<'_>)>) -> Result<()>>,
}

impl Operator {
    /// Whether it has [`Arguments::forward_into`]. One whose results are not tensors of a size known beforehand has not.
    pub fn has_forward_into(&self) -> bool {
        self.passes.write.is_some() && !self.schema.works_in_place
    }
}

/// Leads from an operator's type to its untyped form, for any element type: `Scale::<Vec3>::OPERATOR`.
pub trait Described {
    /// That form.
    const OPERATOR: &'static Operator;
}

/// An operator's `Inputs` struct.
pub(crate) trait Inputs<'a>: Sized {
    const PARAMETERS: &'static [Parameter];

    fn read(arguments: &mut Reader<'a>) -> Result<Self>;
}

/// One call of an [`Operator`]: its parameters, set by name. The passes check them as the typed ones do.
#[derive(Clone)]
pub struct Arguments<'a> {
    operator: &'static Operator,
    /// In the order of the schema.
    values: Vec<Option<Value<'a>>>,
}

/// An empty list of values. Most are too large for the system allocator's fast path, so they are worth reusing.
pub(crate) type Room = Vec<Option<Value<'static>>>;

impl<'a> Arguments<'a> {
    /// A call with nothing set. `device` serves the operators that read no tensor.
    pub fn new(operator: &'static Operator, device: &'a Device) -> Self {
        Self::new_in(operator, device, Vec::new())
    }

    /// Like [`Arguments::new`], in what an earlier call [has left](Arguments::into_room).
    pub(crate) fn new_in(operator: &'static Operator, device: &'a Device, room: Room) -> Self {
        let mut values: Vec<Option<Value<'a>>> = room;
        values.resize_with(operator.schema.parameters().count(), || None);
        for (slot, _) in operator.schema.parameters().enumerate().filter(|(_, own)| matches!(own.kind, Kind::Device)) {
            values[slot] = Some(Value::Device(device));
        }
        Self { operator, values }
    }

    pub(crate) fn into_room(mut self) -> Room {
        self.values.clear();
        // This keeps the allocation, and sheds the lifetime.
        self.values.into_iter().map(|_| None).collect()
    }

    /// The schema of the operator that it calls.
    pub fn schema(&self) -> &'static Schema {
        &self.operator.schema
    }

    #[inline]
    fn find(&self, name: &str) -> Option<(usize, &'static Parameter)> {
        let Schema { inputs, settings, .. } = *self.schema();
        let among = |list: &'static [Parameter], first| (first..).zip(list).find(|(_, own)| own.name == name);
        among(inputs, 0).or_else(|| among(settings, inputs.len()))
    }

    /// Sets a parameter.
    ///
    /// # Errors
    /// [`Error::Argument`] for an unknown name or a tensor of other scalars, and [`Error::Shape`] for a tensor whose
    /// last axes are not those of its element. The parameter is then unset.
    #[inline]
    pub fn set(&mut self, name: &str, value: impl Into<Value<'a>>) -> Result<()> {
        let op = self.schema().name;
        let known = || self.schema().parameters().map(|parameter| parameter.name).collect::<Vec<_>>();
        let unknown = || Error::argument(op, "name", name, format_args!("one of {:?}", known()));
        let (slot, parameter) = self.find(name).ok_or_else(unknown)?;
        let slot = &mut self.values[slot];
        slot.insert(value.into()).coerce(op, parameter.name, parameter.kind).inspect_err(|_| *slot = None)
    }

    /// Like [`Arguments::set`], and faster if `name` is that of required input number `guess`. A view is large, so it
    /// is made where it goes.
    #[inline(always)]
    pub(crate) fn set_tensor(&mut self, guess: usize, name: &str, view: impl Fn() -> AnyView<'a>) -> Result<()> {
        let Schema { name: op, inputs, .. } = *self.schema();
        match (inputs.get(guess), self.values.get_mut(guess)) {
            (Some(&Parameter { name: own, kind: Kind::Tensor(element), .. }), Some(slot @ None)) if own == name => {
                slot.insert(Value::Tensor(view())).coerce(op, own, Kind::Tensor(element)).inspect_err(|_| *slot = None)
            }
            _ => self.set(name, view()),
        }
    }

    /// Like [`Arguments::set`], for chaining.
    pub fn with(mut self, name: &str, value: impl Into<Value<'a>>) -> Result<Self> {
        self.set(name, value).map(|()| self)
    }

    /// A parameter, if it has been set.
    pub fn get(&self, name: &str) -> Option<&Value<'a>> {
        self.values[self.find(name)?.0].as_ref()
    }

    /// Offers the backward pass an output or other state of the forward pass, by its name. It is taken if there is a
    /// [`Role::Saved`](super::Role::Saved) parameter for it.
    pub fn offer_saved(&mut self, name: &str, value: impl Into<Value<'a>>) -> Result<()> {
        let saves_it = |parameter: &&Parameter| parameter.name.strip_prefix(SAVED) == Some(name);
        self.schema().parameters().find(saves_it).map_or(Ok(()), |parameter| self.set(parameter.name, value))
    }

    fn pass<F>(&self, name: &'static str, pass: Option<F>) -> Result<F> {
        pass.ok_or_else(|| Error::argument(self.schema().name, "pass", name, "one that this operator has"))
    }

    /// Refuses a place that is not among `names`, is past the first of a lone tensor, or repeats.
    fn check_places<T>(
        &self,
        argument: &'static str,
        items: &[(Place, T)],
        kind_of: impl Fn(&str) -> Option<Kind>,
    ) -> Result<()> {
        items.iter().enumerate().try_for_each(|(position, (place, _))| {
            let exists = kind_of(place.name).is_some_and(|kind| place.index == 0 || !matches!(kind, Kind::Tensor(_)));
            let is_new = items[..position].iter().all(|(earlier, _)| earlier != place);
            require(self.schema().name, argument, place, exists && is_new, "a place that the schema lists, once")
        })
    }

    fn output_kind(&self, name: &str) -> Option<Kind> {
        self.schema().outputs.iter().find(|output| output.name == name).map(|output| output.kind)
    }

    /// Computes the outputs into new tensors, from the [allocator](Device::with_allocator) of the first input's device.
    pub fn forward(&self) -> Result<Outputs> {
        self.pass("forward", self.operator.passes.forward)?(self)
    }

    /// Like [`Arguments::forward`], and also keeps any other state that makes the backward pass faster.
    pub fn forward_saving(&self) -> Result<Outputs> {
        self.operator.passes.forward_saving.map_or_else(|| self.forward(), |pass| pass(self))
    }

    /// Checks the arguments, and gives the shape of each output in scalars. It reads no tensor and allocates none.
    ///
    /// # Errors
    /// Those of the forward pass, and one about a download if the shapes depend on the data.
    pub fn shapes(&self) -> Result<Vec<(Place, Vec<usize>)>> {
        static META: LazyLock<Device> = LazyLock::new(Device::meta);
        let meta = &*META;
        let moved = |view: &AnyView<'a>| AnyView(view.0.seen_from(meta));
        let on_meta = |value: &Value<'a>| match value {
            Value::Tensor(view) => Value::Tensor(moved(view)),
            Value::Tensors(views) => Value::Tensors(views.iter().map(moved).collect()),
            Value::Device(_) => Value::Device(meta),
            other => other.clone(),
        };
        let values = self.values.iter().map(|value| value.as_ref().map(on_meta)).collect();
        let outputs = Arguments { operator: self.operator, values }.forward()?;
        Ok(outputs.tensors.iter().map(|(place, tensor)| (*place, tensor.view().shape())).collect())
    }

    /// Computes the outputs that have a target.
    pub fn forward_into(&self, targets: Vec<(Place, AnyViewMut<'_>)>) -> Result<()> {
        let pass = self.pass("forward_into", self.operator.passes.write.filter(|_| !self.schema().works_in_place))?;
        self.check_places("targets", &targets, |name| self.output_kind(name))?;
        pass(self, targets)
    }

    /// Runs an operator that works in place, on a target for each of its outputs.
    pub fn apply(&self, targets: Vec<(Place, AnyViewMut<'_>)>) -> Result<()> {
        let pass = self.pass("apply", self.operator.passes.write.filter(|_| self.schema().works_in_place))?;
        self.check_places("targets", &targets, |name| self.output_kind(name))?;
        pass(self, targets)
    }

    /// Turns the gradients of outputs into those of parameters. Of several upstream gradients, those left out are zero.
    pub fn backward(&self, upstream: Vec<(Place, AnyView<'_>)>, grads: Vec<(Place, AnyGrad<'_>)>) -> Result<()> {
        let schema = self.schema();
        let pass = self.pass("backward", self.operator.passes.backward)?;
        self.check_places("upstream", &upstream, |name| {
            self.output_kind(name).filter(|_| schema.upstream.contains(&name))
        })?;
        let parameter_kind = |name: &str| Some(schema.parameter(name).filter(|_| schema.grads.contains(&name))?.kind);
        self.check_places("grads", &grads, parameter_kind)?;
        pass(self, upstream, grads)
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { op: self.schema().name, values: self.values.iter() }
    }
}

/// Hands out a call's arguments in the order of its schema.
pub(crate) struct Reader<'a> {
    op: &'static str,
    values: std::slice::Iter<'a, Option<Value<'a>>>,
}

// Views are large, so these are written to copy each but once.
impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn optional<A: Argument<'a>>(&mut self, name: &'static str) -> Result<Option<A>> {
        let Some(Some(value)) = self.values.next() else { return Ok(None) };
        match A::from_value(value) {
            None => Err(self.refusal(name, Some(value), type_name::<A>(), A::KIND)),
            typed => Ok(typed),
        }
    }

    #[inline(always)]
    pub fn required<A: Argument<'a>>(&mut self, name: &'static str) -> Result<A> {
        let value = self.values.next().and_then(Option::as_ref);
        match value.and_then(A::from_value) {
            Some(typed) => Ok(typed),
            None => Err(self.refusal(name, value, type_name::<A>(), A::KIND)),
        }
    }

    #[cold]
    fn refusal(&self, name: &'static str, found: Option<&Value<'_>>, type_name: &str, kind: Kind) -> Error {
        match found {
            Some(value) => Error::argument(self.op, name, value, format_args!("a `{type_name}`, given as {kind:?}")),
            None => Error::argument(self.op, name, format_args!("missing"), format_args!("{kind:?}")),
        }
    }
}

impl fmt::Debug for Arguments<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct(self.schema().name);
        for (parameter, value) in self.schema().parameters().zip(&self.values) {
            value.iter().for_each(|value| _ = fields.field(parameter.name, value));
        }
        fields.finish()
    }
}
