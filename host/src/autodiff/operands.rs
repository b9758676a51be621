//! What stands for each type of parameter in a call on the tape.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::graph::{Inputs, Setting, Settings};
use super::var::{AnyVar, Parameter, Var};
use crate::operator::{Argument, Operand, Place, Value};
use crate::sampling::{Levels, MipChain};
use crate::{Device, Element, Error, Float, Tensor, View};

/// The arguments of a [`Call`](super::Call).
#[derive(Clone)]
pub struct Operands {
    pub(super) inputs: Inputs,
    pub(super) settings: Settings,
    /// That of an operator which reads no tensor.
    pub(super) device: Option<Device>,
    /// The first error that a variable carried.
    pub(super) failure: Option<Box<Error>>,
    /// A parameter that was given as a borrow, which the tape cannot keep.
    pub(super) borrowed: Option<&'static str>,
}

impl Default for Operands {
    fn default() -> Self {
        // Room for the tensors of nearly every operator.
        let inputs = Vec::with_capacity(8);
        Self { inputs, settings: Vec::new(), device: None, failure: None, borrowed: None }
    }
}

impl Operands {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.inputs.iter().map(|(place, _)| place.name).chain(self.settings.iter().map(|(name, _)| *name))
    }

    fn unset(&mut self, name: &str) {
        if self.names().any(|own| own == name) {
            self.inputs.retain(|(place, _)| place.name != name);
            self.settings.retain(|(own, _)| *own != name);
        }
    }

    fn push(&mut self, place: Place, variable: AnyVar) {
        match variable.into_node() {
            Ok(node) => self.inputs.push((place, node)),
            Err(error) => _ = self.failure.get_or_insert(error.into()),
        }
    }

    fn set_tensor(&mut self, name: &'static str, variable: AnyVar) {
        self.unset(name);
        self.push(name.into(), variable);
    }

    fn set_list<T: Element>(&mut self, name: &'static str, variables: &[Var<T>]) {
        self.set(name, Setting::List);
        variables.iter().enumerate().for_each(|(index, variable)| self.push(Place { name, index }, variable.into()));
    }

    fn set(&mut self, name: &'static str, setting: Setting) {
        self.unset(name);
        self.settings.push((name, setting));
    }

    fn set_value(&mut self, name: &'static str, value: Value<'_>) {
        if let Value::Device(device) = value {
            self.device = Some(device.clone());
        } else if let Some(value) = value.into_owned() {
            self.set(name, Setting::Plain(value));
        } else {
            self.borrowed = Some(name);
        }
    }
}

impl fmt::Debug for Operands {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.names()).finish()
    }
}

/// `[generics] operand => parameter, |operand, name, operands| how it is set;`
macro_rules! operands {
    ($([$($generics:tt)*] $operand:ty => $parameter:ty, |$value:ident, $name:ident, $all:ident| $bind:expr;)*) => {$(
        impl<$($generics)*> Operand<Operands, $parameter> for $operand {
            fn bind(self, $name: &'static str, $all: &mut Operands) {
                let $value = self;
                $bind
            }
        }
    )*};
}

operands! {
    ['a, A: Argument<'a>] A => A, |value, name, all| all.set_value(name, value.into());
    [const N: usize] [usize; N] => &[usize], |sizes, name, all| all.set_value(name, sizes.into());
    [const N: usize] &[usize; N] => &[usize], |sizes, name, all| all.set_value(name, (*sizes).into());
    [T: Element] Var<T> => View<'_, T>, |variable, name, all| all.set_tensor(name, variable.into());
    [T: Element] &Var<T> => View<'_, T>, |variable, name, all| all.set_tensor(name, variable.into());
    [T: Element] Option<&Var<T>> => View<'_, T>, |variable, name, all| match variable {
        Some(variable) => all.set_tensor(name, variable.into()),
        None => all.unset(name),
    };
    [T: Float] &Parameter<T> => View<'_, T>, |parameter, name, all| all.set_tensor(name, parameter.into());
    [T: Element] Tensor<T> => View<'_, T>, |tensor, name, all| all.set_tensor(name, Var::from(tensor).into());
    [T: Element] &[Var<T>] => &[View<'_, T>], |list, name, all| all.set_list(name, list);
    [T: Element] &Vec<Var<T>> => &[View<'_, T>], |list, name, all| all.set_list(name, list);
    [T: Float] &[Var<T>] => Levels<'_, T>, |list, name, all| all.set_list(name, list);
    [T: Float] &Vec<Var<T>> => Levels<'_, T>, |list, name, all| all.set_list(name, list);
    [T: Float] &Arc<MipChain<T>> => Levels<'_, T>, |chain, name, all| all.set(name, Setting::Prepared(chain.clone()));
    [P: Any + Send + Sync] &Arc<P> => &P, |plan, name, all| all.set(name, Setting::Prepared(plan.clone()));
}
