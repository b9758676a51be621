//! A typed call of an operator on the tensors of someone else, such as the variables of a tape.

use std::marker::PhantomData;
use std::sync::Arc;

use super::arguments::Described;
use super::value::Prepared;
use crate::{Element, Tensor};

/// A call of the operator `O`, whose arguments `D` collects. Each operator's `of` makes one from the fields of its
/// `Inputs`, in their order, and it has that operator's setters.
#[derive(Clone, Debug)]
#[must_use = "a call does nothing until it is run"]
pub struct Bound<O, D> {
    pub(crate) arguments: D,
    operator: PhantomData<O>,
}

impl<O, D: Default> Bound<O, D> {
    pub(crate) fn empty() -> Self {
        Self { arguments: D::default(), operator: PhantomData }
    }
}

impl<O, D> Bound<O, D> {
    pub(crate) fn bind<A>(mut self, name: &'static str, operand: impl Operand<D, A>) -> Self {
        operand.bind(name, &mut self.arguments);
        self
    }
}

/// What `D` takes for a parameter of type `A`. Only this crate implements it.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot stand for a parameter of type `{A}`")]
pub trait Operand<D, A> {
    /// Makes it the parameter of this name.
    #[doc(hidden)]
    fn bind(self, name: &'static str, arguments: &mut D);
}

/// Leads from an operator to what its forward pass returns.
pub trait Returns: Described {
    /// That type.
    type Results: Received;
}

/// Hands out the outputs of a call, each once, in types of its own.
pub trait Receiver {
    /// What stands for a [`Tensor`].
    type Tensor<T: Element>;

    /// The output of this name, or the next of its list.
    fn tensor<T: Element>(&mut self, name: &str) -> Option<Self::Tensor<T>>;

    /// The plan or state of this name.
    fn prepared<P: Send + Sync + 'static>(&mut self, name: &str) -> Option<Arc<P>>;
}

/// What a forward pass returns, or a field of that. Only this crate implements it.
pub trait Received {
    /// The same with the tensors of `R`. For a struct of outputs, it is a struct with the same fields.
    type By<R: Receiver>;

    /// Takes it from `receiver`. A struct goes by the names of its fields instead of `name`.
    #[doc(hidden)]
    fn receive<R: Receiver>(name: &str, receiver: &mut R) -> Option<Self::By<R>>;
}

impl<T: Element> Received for Tensor<T> {
    type By<R: Receiver> = R::Tensor<T>;

    fn receive<R: Receiver>(name: &str, receiver: &mut R) -> Option<Self::By<R>> {
        receiver.tensor(name)
    }
}

impl<T: Element> Received for Vec<Tensor<T>> {
    type By<R: Receiver> = Vec<R::Tensor<T>>;

    fn receive<R: Receiver>(name: &str, receiver: &mut R) -> Option<Self::By<R>> {
        Some(std::iter::from_fn(|| receiver.tensor(name)).collect())
    }
}

impl<P: Prepared> Received for P {
    type By<R: Receiver> = Arc<P>;

    fn receive<R: Receiver>(name: &str, receiver: &mut R) -> Option<Arc<P>> {
        receiver.prepared(name)
    }
}
