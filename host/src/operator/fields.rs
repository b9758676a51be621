//! How an operator's typed results, targets and gradients are filled from, or turned into, lists by name.

use std::any::Any;

use super::schema::Output;
use super::value::{Kind, Prepared};
use crate::tensor::{AnyGrad, AnyTensor, AnyView, AnyViewMut, ElementType};
use crate::{Element, Error, Float, Grad, Result, Tensor, View, ViewMut};

/// A parameter or an output, and the place within it if it is a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// As the schema has it.
    pub name: &'static str,
    /// From 0, and 0 for a lone tensor.
    pub index: usize,
}

impl From<&'static str> for Place {
    fn from(name: &'static str) -> Self {
        Self { name, index: 0 }
    }
}

/// What a forward pass gives, in the order of the schema.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Outputs {
    /// The tensors, with those of a list one after another.
    pub tensors: Vec<(Place, AnyTensor)>,
    /// Plans and saved state, each for a [`Value::Prepared`](super::Value::Prepared).
    pub prepared: Vec<(&'static str, Box<dyn Any + Send + Sync>)>,
}

/// What `forward` returns, or a field of that.
pub(crate) trait Results {
    /// Its kind as one output.
    const KIND: Kind = Kind::Bool;
    /// Its fields, if it is a struct of several outputs.
    const FIELDS: &'static [Output] = &[];

    fn add_to(self, name: &'static str, outputs: &mut Outputs);
}

impl<T: Element> Results for Tensor<T> {
    const KIND: Kind = Kind::Tensor(ElementType::of::<T>());

    fn add_to(self, name: &'static str, outputs: &mut Outputs) {
        outputs.tensors.push((name.into(), self.into()));
    }
}

impl<T: Element> Results for Vec<Tensor<T>> {
    const KIND: Kind = Kind::Tensors(ElementType::of::<T>());

    fn add_to(self, name: &'static str, outputs: &mut Outputs) {
        outputs
            .tensors
            .extend(self.into_iter().enumerate().map(|(index, tensor)| (Place { name, index }, tensor.into())));
    }
}

impl<P: Prepared> Results for P {
    const KIND: Kind = Kind::Prepared(P::BUILDER);

    fn add_to(self, name: &'static str, outputs: &mut Outputs) {
        outputs.prepared.push((name, Box::new(self)));
    }
}

/// A borrow that has an untyped form.
pub(crate) trait Untyped: Sized {
    type Any;

    fn typed(op: &'static str, name: &'static str, any: Self::Any) -> Result<Self>;
}

/// Targets, upstream gradients or gradient requests: a struct of optional borrows, or one borrow.
pub(crate) trait Fields<Any>: Sized {
    const NAMES: &'static [&'static str] = &[];

    /// The places have been checked against the schema, and none repeats.
    fn gather(op: &'static str, items: Vec<(Place, Any)>) -> Result<Self>;
}

macro_rules! borrows {
    ($($typed:ident<T: $bound:ident> = $any:ident, $role:literal;)*) => {$(
        impl<'a, T: $bound> Untyped for $typed<'a, T> {
            type Any = $any<'a>;

            fn typed(op: &'static str, name: &'static str, any: $any<'a>) -> Result<Self> {
                any.typed_as(op, name)
            }
        }

        impl<'a, T: $bound> Fields<$any<'a>> for $typed<'a, T> {
            fn gather(op: &'static str, mut items: Vec<(Place, $any<'a>)>) -> Result<Self> {
                let (place, any) = items.pop().ok_or_else(|| Error::argument(op, $role, format_args!("missing"), "a tensor"))?;
                any.typed_as(op, place.name)
            }
        }
    )*};
}

borrows! {
    View<T: Element> = AnyView, "upstream";
    ViewMut<T: Element> = AnyViewMut, "targets";
    Grad<T: Float> = AnyGrad, "grads";
}

/// The last of `names`, with which a macro lets an optional name replace a default one.
pub(crate) const fn name_of(names: &[&'static str]) -> &'static str {
    names[names.len() - 1]
}
