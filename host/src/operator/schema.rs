//! What an operator takes and gives.

use super::value::{Kind, Value};

/// The description of an operator.
#[derive(Debug)]
#[non_exhaustive]
pub struct Schema {
    /// Its name in errors, such as `pbr_bsdf`.
    pub name: &'static str,
    /// Its type, such as `PbrBsdf`.
    pub type_name: &'static str,
    /// Whether that type is generic over an element `T`.
    pub is_generic: bool,
    /// Its rustdoc.
    pub doc: &'static str,
    /// What the forward pass gives or, if it works in place, what it changes.
    pub outputs: &'static [Output],
    /// Whether it has [`apply`](super::Arguments::apply) and no other pass.
    pub works_in_place: bool,
    /// The outputs that take an upstream gradient.
    pub upstream: &'static [&'static str],
    /// The parameters that get a gradient. Without any it has no backward pass.
    pub grads: &'static [&'static str],
    pub(crate) module: &'static str,
    pub(crate) inputs: &'static [Parameter],
    pub(crate) settings: &'static [Parameter],
}

/// Something that an operator reads.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// The name of its field or setter.
    pub name: &'static str,
    /// Its rustdoc.
    pub doc: &'static str,
    /// Its type as a value.
    pub kind: Kind,
    /// Its type as the source writes it, where `T` is a generic operator's element.
    pub type_name: &'static str,
    /// Whether it must be given.
    pub role: Role,
    pub(crate) default: fn() -> Option<Value<'static>>,
}

/// What becomes of a [`Parameter`] that is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It is an error.
    Required,
    /// The operator does without.
    Optional,
    /// It takes its [default](Parameter::default).
    Option,
    /// The backward pass works it out again. It is named `saved_` and the name of an output, or of other state from
    /// [`forward_saving`](super::Arguments::forward_saving).
    Saved,
}

/// Something that an operator gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// The name of its field.
    pub name: &'static str,
    /// A tensor, a list of them, or something prepared.
    pub kind: Kind,
}

pub(super) const SAVED: &str = "saved_";

impl Role {
    /// That of a parameter without a default that need not be given.
    pub(crate) const fn of_optional(name: &str) -> Self {
        if matches!(name.as_bytes(), [b's', b'a', b'v', b'e', b'd', b'_', ..]) { Self::Saved } else { Self::Optional }
    }
}

impl Parameter {
    /// The value of an option that is left out.
    pub fn default(&self) -> Option<Value<'static>> {
        (self.default)()
    }
}

impl Schema {
    /// The module that holds it, such as `shading`.
    pub fn family(&self) -> &'static str {
        self.module.split("::").nth(1).unwrap_or_default()
    }

    /// The fields of its `Inputs`, then its setters.
    pub fn parameters(&self) -> impl Iterator<Item = &'static Parameter> + Clone + use<> {
        self.inputs.iter().chain(self.settings)
    }

    /// The parameter of this name.
    pub fn parameter(&self, name: &str) -> Option<&'static Parameter> {
        self.parameters().find(|parameter| parameter.name == name)
    }
}
