//! The values that parameters take, and how each Rust type reads one.

use std::any::Any;
use std::borrow::Cow;

use crate::tensor::{AnyView, ElementType};
use crate::{Device, Element, Result, Vec3, View};

/// The type of a parameter or an output.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Kind {
    /// A [`Value::Tensor`].
    Tensor(ElementType),
    /// A [`Value::Tensors`].
    Tensors(ElementType),
    /// The [`Levels`](crate::sampling::Levels) of a texture: the last one to build as a [`Value::Integer`], a mip chain
    /// as a [`Value::Prepared`], or levels 1 and on as [`Value::Tensors`].
    Levels(ElementType),
    /// A [`Value::Bool`].
    Bool,
    /// A [`Value::Integer`].
    Integer,
    /// A [`Value::Number`], or an integer.
    Number,
    /// [`Value::Sizes`], and how many if that is fixed.
    Sizes(Option<usize>),
    /// This many [`Value::Numbers`], or sizes. A box lists its lowest corner, then its highest.
    Numbers(usize),
    /// A [`Value::Choice`] among these.
    Choice(&'static [&'static str]),
    /// A [`Value::Prepared`] from the operator of this name: a plan, a topology or saved state.
    Prepared(&'static str),
    /// The call's device, which [`Arguments::new`](super::Arguments::new) fills in.
    Device,
}

/// An argument. Each typed one converts with `into`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Kind` says what each stands for")]
#[allow(clippy::large_enum_variant, reason = "most are tensors, and boxing them would cost each call its allocations")]
pub enum Value<'a> {
    Tensor(AnyView<'a>),
    Tensors(Vec<AnyView<'a>>),
    Bool(bool),
    Integer(i128),
    Number(f64),
    Sizes(Vec<usize>),
    Numbers(Vec<f64>),
    Choice(Cow<'a, str>),
    Prepared(&'a (dyn Any + Send + Sync)),
    Device(&'a Device),
}

impl<'a> Value<'a> {
    /// The same value without a borrow, unless it is one that stands for memory on a device.
    pub fn into_owned(self) -> Option<Value<'static>> {
        Some(match self {
            Self::Bool(value) => Value::Bool(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Number(value) => Value::Number(value),
            Self::Sizes(values) => Value::Sizes(values),
            Self::Numbers(values) => Value::Numbers(values),
            Self::Choice(name) => Value::Choice(name.into_owned().into()),
            Self::Tensors(views) if views.is_empty() => Value::Tensors(Vec::new()),
            Self::Tensor(_) | Self::Tensors(_) | Self::Prepared(_) | Self::Device(_) => return None,
        })
    }

    /// Its tensors: one, a list, or none.
    pub fn tensors(&self) -> &[AnyView<'a>] {
        match self {
            Self::Tensor(view) => std::slice::from_ref(view),
            Self::Tensors(views) => views,
            _ => &[],
        }
    }

    /// Gives tensors the element of `kind`, and turns whole numbers into real ones where it wants those.
    #[inline(always)]
    pub(super) fn coerce(&mut self, op: &'static str, argument: &'static str, kind: Kind) -> Result<()> {
        match (&mut *self, kind) {
            (Self::Tensor(view), Kind::Tensor(element)) => view.retype(op, argument, element)?,
            (Self::Tensors(views), Kind::Tensors(element) | Kind::Levels(element)) => {
                views.iter_mut().try_for_each(|view| view.retype(op, argument, element))?;
            }
            (Self::Integer(value), Kind::Number) => *self = Self::Number(*value as f64),
            (Self::Sizes(values), Kind::Numbers(_)) => {
                *self = Self::Numbers(values.iter().map(|&value| value as f64).collect());
            }
            _ => {}
        }
        Ok(())
    }
}

/// A type that an operator's parameter has.
pub trait Argument<'a>: Into<Value<'a>> {
    /// What its schema says of it.
    const KIND: Kind;

    /// `None` if the value is of another kind, or out of this type's range.
    fn from_value(value: &'a Value<'a>) -> Option<Self>;
}

/// What an operator builds for others to read.
pub(crate) trait Prepared: Any + Send + Sync {
    /// The name of that operator.
    const BUILDER: &'static str;
}

/// Makes types [`Argument`]s: `[generics] type = kind, |typed| untyped, pattern of the untyped => Option<typed>;`.
macro_rules! arguments {
    ($([$($generics:tt)*] $type:ty = $kind:expr, |$typed:ident| $untyped:expr, $($pattern:pat => $read:expr),+;)*) => {$(
        impl<'a, $($generics)*> From<$type> for $crate::operator::Value<'a> {
            fn from($typed: $type) -> Self {
                $untyped
            }
        }

        impl<'a, $($generics)*> $crate::operator::Argument<'a> for $type {
            const KIND: $crate::operator::Kind = $kind;

            #[inline]
            fn from_value(value: &'a $crate::operator::Value<'a>) -> Option<Self> {
                match value {
                    $($pattern => $read,)+
                    _ => None,
                }
            }
        }
    )*};
}

/// Makes an enum an [`Argument`], by the names of its variants.
macro_rules! choices {
    ($type:ident { $($variant:ident = $name:literal),* $(,)? }) => {
        arguments! {
            [] $type = $crate::operator::Kind::Choice(&[$($name),*]),
                |choice| Self::from(match choice { $($type::$variant => $name),* }),
                $crate::operator::Value::Choice(name) => match &name[..] {
                    $($name => Some($type::$variant),)*
                    _ => None,
                };
        }
    };
}

/// Makes a type [`Prepared`], and a reference to it an [`Argument`].
macro_rules! prepared {
    ($type:ident $(<$element:ident>)? from $builder:expr) => {
        impl$(<$element: $crate::Float>)? $crate::operator::Prepared for $type$(<$element>)? {
            const BUILDER: &'static str = $builder;
        }

        arguments! {
            [$($element: $crate::Float)?] &'a $type$(<$element>)? = $crate::operator::Kind::Prepared($builder),
                |prepared| Self::Prepared(prepared),
                $crate::operator::Value::Prepared(prepared) => prepared.downcast_ref();
        }
    };
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(name: &'a str) -> Self {
        Self::Choice(name.into())
    }
}

impl<'a> From<AnyView<'a>> for Value<'a> {
    fn from(view: AnyView<'a>) -> Self {
        Self::Tensor(view)
    }
}

arguments! {
    [T: Element] View<'a, T> = Kind::Tensor(ElementType::of::<T>()), |view| Self::Tensor(view.into()),
        Value::Tensor(view) => view.cast().or_else(|| view.typed().ok());
    [T: Element] &'a [View<'a, T>] = Kind::Tensors(ElementType::of::<T>()),
        |views| Self::Tensors(views.iter().map(|&view| view.into()).collect()),
        Value::Tensors(views) => AnyView::cast_slice(views);
    [] bool = Kind::Bool, |value| Self::Bool(value), &Value::Bool(value) => Some(value);
    [] usize = Kind::Integer, |value| Self::Integer(value as i128), &Value::Integer(value) => value.try_into().ok();
    [] isize = Kind::Integer, |value| Self::Integer(value as i128), &Value::Integer(value) => value.try_into().ok();
    [] u64 = Kind::Integer, |value| Self::Integer(value.into()), &Value::Integer(value) => value.try_into().ok();
    [] f32 = Kind::Number, |value| Self::Number(value.into()), &Value::Number(value) => Some(value as f32);
    [] f64 = Kind::Number, |value| Self::Number(value), &Value::Number(value) => Some(value);
    [] &'a [usize] = Kind::Sizes(None), |sizes| Self::Sizes(sizes.into()), Value::Sizes(sizes) => Some(sizes);
    [const N: usize] [usize; N] = Kind::Sizes(Some(N)), |sizes| Self::Sizes(sizes.into()),
        Value::Sizes(sizes) => sizes[..].try_into().ok();
    [] Vec3 = Kind::Numbers(3), |vector| Self::Numbers(vector.to_array().map(f64::from).into()),
        Value::Numbers(values) => <[f64; 3]>::try_from(&values[..]).ok().map(|lanes| lanes.map(|lane| lane as f32).into());
    [] &'a Device = Kind::Device, |device| Self::Device(device), Value::Device(device) => Some(device);
}
