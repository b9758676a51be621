//! Other views of a variable. They put nothing on the tape: a gradient is written through the same window.

use std::ops::RangeBounds;

use super::graph::{Node, Origin};
use super::var::Var;
use crate::error::require;
use crate::operator::ElementType;
use crate::tensor::Layout;
use crate::{Element, Float, Result, Scalar, Vec3, Vec4};

impl<T: Element> Var<T> {
    /// `rearrange` must give a part of the layout with elements of `U`, and its offset.
    fn part<U: Element>(&self, op: &'static str, rearrange: impl FnOnce(Layout) -> Result<(Layout, usize)>) -> Var<U> {
        Var::new(self.node().and_then(|node| {
            let value = node.value.lock(op, "self")?.rearranged(rearrange)?;
            Ok(Node { value, origin: if node.is_tracked() { node.origin.clone() } else { Origin::Constant } })
        }))
    }

    /// The part in which `axis` runs over `range`.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        self.part("slice", |layout| layout.slice(axis, range))
    }

    /// The part in which `axis` is `index`, without that axis.
    pub fn index(&self, axis: usize, index: usize) -> Self {
        self.part("index", |layout| layout.index(axis, index))
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this variable.
    pub fn permute(&self, axes: impl AsRef<[usize]>) -> Self {
        self.part("permute", |layout| Ok((layout.permute(axes.as_ref())?, 0)))
    }

    /// The same elements, in row-major order, under another shape. Where that needs a copy, call
    /// [`contiguous`](Self::contiguous) first.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        self.part("reshape", |layout| Ok((layout.reshape(shape.as_ref())?, 0)))
    }

    /// Repeats axes of size 1, and adds axes in front, to reach `shape`.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Self {
        self.part("broadcast", |layout| Ok((layout.broadcast(shape.as_ref())?, 0)))
    }

    /// Opens the elements into trailing axes: see [`View::scalars`](crate::View::scalars).
    pub fn scalars(&self) -> Var<T::Scalar> {
        self.part("scalars", |layout| Ok((layout.scalars(ElementType::of::<T>().axes)?, 0)))
    }
}

impl<S: Scalar> Var<S> {
    /// The reverse of [`scalars`](Self::scalars). The scalars of each element must be adjacent.
    pub fn elements<T: Element<Scalar = S>>(&self) -> Var<T> {
        self.part("elements", |layout| Ok((layout.elements(ElementType::of::<T>().axes)?, 0)))
    }
}

impl<T: Float> Var<T> {
    /// As many lanes of each element as `U` has, from `first` on: `lanes::<Vec2>(1)` is `yz`.
    pub fn lanes<U: Float>(&self, first: usize) -> Var<U> {
        self.part("lanes", |layout| {
            let fits = first.saturating_add(U::WIDTH) <= T::WIDTH;
            require("lanes", "first", first, fits, format_args!("the first of {} among {} lanes", U::WIDTH, T::WIDTH))?;
            Ok((Layout { width: U::WIDTH, ..layout }, first))
        })
    }

    /// One lane of each element: 0 is `x`.
    pub fn lane(&self, index: usize) -> Var<f32> {
        self.lanes(index)
    }
}

impl Var<Vec4> {
    /// The first three lanes of each element, such as a colour without its mask.
    pub fn xyz(&self) -> Var<Vec3> {
        self.lanes(0)
    }
}
