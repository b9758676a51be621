//! The arguments of a map.

use gradiance_kernels::buffer::Write;

use crate::tensor::RawView;
use crate::{Element, Float, Grad, View, ViewMut};

/// One named input or output of a map, which may be absent.
#[derive(Clone, Copy)]
pub(crate) struct Arg<'a> {
    pub(super) name: &'static str,
    pub(super) view: Option<RawView<'a>>,
    /// `Skip` for an input. Anything else means that the view came from an exclusive borrow.
    pub(super) write: Write,
}

impl<'a> Arg<'a> {
    pub const ABSENT: Self = Self { name: "", view: None, write: Write::Skip };

    pub fn input<T: Element>(name: &'static str, view: View<'a, T>) -> Self {
        Self::optional(name, Some(view))
    }

    /// An input that reads as zeros if it is missing.
    pub fn optional<T: Element>(name: &'static str, view: Option<View<'a, T>>) -> Self {
        Self { name, view: view.map(|view| view.raw), write: Write::Skip }
    }

    pub fn output<T: Element>(name: &'static str, view: Option<ViewMut<'a, T>>) -> Self {
        Self { name, view: view.map(|view| view.raw), write: Write::Set }
    }

    /// `name` is `grads.` and the name of its input.
    pub fn grad<T: Float>(name: &'static str, grad: Option<Grad<'a, T>>) -> Self {
        grad.map_or(Self::ABSENT, |grad| Self::raw(name, grad.target.raw, grad.write()))
    }

    /// Unless `write` is `Skip`, the view must come from an exclusive borrow.
    pub fn raw(name: &'static str, view: RawView<'a>, write: Write) -> Self {
        Self { name, view: Some(view), write }
    }
}
