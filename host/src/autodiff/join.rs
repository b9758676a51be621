//! Variables that are copied together from others.

use super::graph::Rule;
use super::var::{AnyVar, Var};
use crate::call::require_shape;
use crate::error::require;
use crate::operator::ElementType;
use crate::{Error, Float, Result};

impl<T: Float> Var<T> {
    /// Joins `parts` along `axis`. Their other sizes must agree.
    pub fn concat(parts: impl IntoIterator<Item = impl Into<Self>>, axis: usize) -> Self {
        Self::carrying(Self::joined("concat", parts.into_iter().map(Into::into).collect(), axis))
    }

    /// Joins `parts` of one shape along a new `axis`.
    pub fn stack(parts: impl IntoIterator<Item = impl Into<Self>>, axis: usize) -> Self {
        let with_axis = |part: Self| {
            let shape = part.shape()?;
            require("stack", "axis", axis, axis <= shape.len(), format_args!("at most the rank, {}", shape.len()))?;
            Ok(part.reshape([&shape[..axis], &[1], &shape[axis..]].concat()))
        };
        let parts = parts.into_iter().map(|part| Self::carrying(with_axis(part.into())));
        Self::carrying(Self::joined("stack", parts.collect(), axis))
    }

    /// Vectors from their components, which have one shape. [`Var::lane`] splits them again.
    pub fn from_lanes(lanes: impl IntoIterator<Item = impl Into<Var<f32>>>) -> Self {
        let lanes: Vec<Var<f32>> = lanes.into_iter().map(Into::into).collect();
        let found = format_args!("a list of {}", lanes.len());
        let expected = format_args!("{}", T::WIDTH);
        let shape =
            require("from_lanes", "lanes", found, lanes.len() == T::WIDTH, expected).and_then(|()| lanes[0].shape());
        Self::carrying(shape.map(|shape| {
            let opened = [&shape[..], ElementType::of::<T>().axes].concat();
            Var::<f32>::stack(&lanes, shape.len()).reshape(opened).elements()
        }))
    }

    /// The same elements in row-major order without gaps, which copies them unless they are so already.
    pub fn contiguous(&self) -> Self {
        if !self.read().is_ok_and(|value| value.view().is_contiguous()) {
            return self.copied();
        }
        // Under `no_grad` a copy is constant, and strides must not decide where gradients flow.
        if self.node().is_ok_and(|node| node.is_tracked()) { self.clone() } else { self.detach() }
    }

    /// The same value, whose gradient [`Gradients::get`](super::Gradients::get) will have. Compute the loss from the
    /// result, which is a copy if this variable is rearranged.
    pub fn keep_grad(&self) -> Self {
        let whole = if self.node().is_ok_and(|node| node.value.is_whole()) { self.clone() } else { self.copied() };
        whole.node().iter().for_each(|node| node.value.keep_gradient());
        whole
    }

    fn copied(&self) -> Self {
        Self::carrying(self.to_tensor().map(|copy| Self::with_rule("copy", [self.into()], copy, Rule::Copy)))
    }

    fn joined(op: &'static str, parts: Vec<Self>, axis: usize) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::argument(op, "parts", format_args!("empty"), "at least one"))?;
        let mut shape = first.shape()?.to_vec();
        require(op, "axis", axis, axis < shape.len(), format_args!("less than the rank, {}", shape.len()))?;
        shape[axis] = 0;
        let mut ranges = Vec::new();
        for part in &parts {
            let own = part.shape()?;
            let fits =
                own.len() == shape.len() && (0..own.len()).all(|other| other == axis || own[other] == shape[other]);
            require_shape(op, "parts", own, fits, format_args!("the sizes of the first, but along axis {axis}"))?;
            let start = shape[axis];
            shape[axis] = start.saturating_add(own[axis]);
            ranges.push(start..shape[axis]);
        }
        let value = first.device()?.produce(shape, |mut whole| {
            let mut pieces = parts.iter().zip(ranges.iter().cloned());
            pieces.try_for_each(|(part, range)| whole.view_mut().slice(axis, range)?.copy_from(part.read()?.view()))
        })?;
        Ok(Self::custom(op, parts.into_iter().map(AnyVar::from), value, move |_, upstream| {
            ranges.into_iter().map(|range| Ok(upstream.slice(axis, range)?.to_tensor()?.into())).collect()
        }))
    }
}
