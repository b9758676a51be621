//! Variables and parameters.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use super::graph::{Node, Origin};
use super::memory::{Locked, Shared};
use crate::error::require;
use crate::{Device, Element, Error, Float, Result, Shape, Tensor, View, ViewMut};

/// A tensor of `T` that remembers how it was computed, or the error that kept it from being computed.
///
/// `Var::from(tensor)` is a constant. A clone is the same variable, and copies nothing.
#[derive(Clone)]
#[must_use = "a variable may carry an error"]
pub struct Var<T: Element> {
    any: AnyVar,
    element: PhantomData<T>,
}

/// A [`Var`] of any element type.
#[derive(Clone)]
pub struct AnyVar(Result<Node, Arc<Error>>);

/// A variable that is being fitted: gradients lead back to it, and [`Adam`](super::Adam) steps it.
///
/// A clone is the same parameter, and always has its latest value.
#[derive(Clone, Debug)]
pub struct Parameter<T: Float>(Var<T>);

/// A variable's value, which cannot be stepped or written while this lives.
pub struct Reading<'a, T: Element> {
    lock: Locked<'a>,
    element: PhantomData<T>,
}

impl<T: Element> Reading<'_, T> {
    /// Borrows the elements.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.lock.view().0)
    }
}

impl AnyVar {
    pub(super) fn into_node(self) -> Result<Node> {
        self.0.map_err(Arc::unwrap_or_clone)
    }
}

impl<T: Element> Var<T> {
    /// The node's value must have elements of `T`.
    pub(super) fn new(node: Result<Node>) -> Self {
        Self { any: AnyVar(node.map_err(Arc::new)), element: PhantomData }
    }

    pub(super) fn carrying(result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self::new(Err(error)))
    }

    pub(super) fn node(&self) -> Result<&Node> {
        self.any.0.as_ref().map_err(|error| Error::clone(error))
    }

    /// Itself, or the error that it carries.
    pub fn checked(self) -> Result<Self> {
        self.node()?;
        Ok(self)
    }

    /// Its value, for the bare operators.
    pub fn read(&self) -> Result<Reading<'_, T>> {
        Ok(Reading { lock: self.node()?.value.lock("read", "self")?, element: PhantomData })
    }

    /// The sizes of its axes.
    pub fn shape(&self) -> Result<Shape> {
        Ok(self.read()?.view().shape())
    }

    /// The device that holds it.
    pub fn device(&self) -> Result<Device> {
        Ok(self.read()?.view().device().clone())
    }

    /// Downloads the elements in row-major order, waiting for the work queued so far.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read()?.view().to_vec()
    }

    /// Downloads the only element, such as a loss.
    pub fn item(&self) -> Result<T> {
        self.read()?.view().item()
    }

    /// A copy of its value.
    pub fn to_tensor(&self) -> Result<Tensor<T>> {
        self.read()?.view().to_tensor()
    }

    /// Its value, which is copied only if something else holds it too.
    pub fn into_tensor(self) -> Result<Tensor<T>> {
        match self.any.into_node()?.value.into_tensor() {
            Ok(tensor) => tensor.typed(),
            Err(shared) => Self::new(Ok(Node::constant(shared))).to_tensor(),
        }
    }

    /// Whether it depends on a parameter.
    pub fn has_gradient(&self) -> bool {
        self.node().is_ok_and(Node::has_gradient)
    }

    /// The same memory as a constant, through which no gradient flows.
    pub fn detach(&self) -> Self {
        Self::new(self.node().map(|node| Node::constant(node.value.clone())))
    }

    /// Writes a parameter or a constant in place, off the tape: to clamp it, or to give a recorded step its next input.
    ///
    /// # Errors
    /// Those of `change`, and [`Error::Argument`] for a variable that is rearranged, or computed from a parameter.
    pub fn update<R>(&self, change: impl FnOnce(ViewMut<'_, T>) -> Result<R>) -> Result<R> {
        let Node { value, origin } = self.node()?;
        let is_source = value.is_whole() && !matches!(origin, Origin::Entry(_));
        require("update", "self", format_args!("computed or rearranged"), is_source, "a whole parameter or constant")?;
        value.write("update", |tensor| change(tensor.view_mut().typed()?))
    }
}

impl<T: Float> Parameter<T> {
    /// A parameter that starts at `value`.
    pub fn new(value: Tensor<T>) -> Self {
        let value = Shared::new(value.into());
        value.keep_gradient();
        Self(Var::new(Ok(Node { value, origin: Origin::Parameter })))
    }
}

impl<T: Float> Deref for Parameter<T> {
    type Target = Var<T>;

    fn deref(&self) -> &Var<T> {
        &self.0
    }
}

impl<T: Element> From<Tensor<T>> for Var<T> {
    fn from(tensor: Tensor<T>) -> Self {
        Self::new(Ok(Node::constant(Shared::new(tensor.into()))))
    }
}

impl<T: Element> From<&Var<T>> for Var<T> {
    fn from(variable: &Self) -> Self {
        variable.clone()
    }
}

impl<T: Float> From<&Parameter<T>> for Var<T> {
    fn from(parameter: &Parameter<T>) -> Self {
        parameter.0.clone()
    }
}

impl<T: Element> From<Var<T>> for AnyVar {
    fn from(variable: Var<T>) -> Self {
        variable.any
    }
}

impl<T: Element> From<&Var<T>> for AnyVar {
    fn from(variable: &Var<T>) -> Self {
        variable.any.clone()
    }
}

impl<T: Float> From<&Parameter<T>> for AnyVar {
    fn from(parameter: &Parameter<T>) -> Self {
        parameter.0.any.clone()
    }
}

impl fmt::Debug for AnyVar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Var");
        match &self.0 {
            Ok(node) => {
                let lock = node.value.lock("read", "self");
                fields.field("value", &lock.as_ref().map(Locked::view)).field("has_gradient", &node.has_gradient())
            }
            Err(error) => fields.field("error", error),
        };
        fields.finish()
    }
}

impl<T: Element> fmt::Debug for Var<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(formatter)
    }
}

impl<T: Element> fmt::Debug for Reading<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(formatter)
    }
}
