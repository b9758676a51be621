//! Shapes with strides, and the rearrangements that need no copy.

use std::ops::{Bound, RangeBounds};

use super::shape::{Shape, Sizes};
use crate::error::{Error, Result, require};

/// Strides count scalars. The scalars of one element are always adjacent.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub strides: Sizes,
    /// Scalars in an element.
    pub width: usize,
}

impl Layout {
    pub fn dense(shape: Shape, width: usize) -> Self {
        Self { shape, strides: shape.dense_strides(width), width }
    }

    pub fn strided(op: &'static str, shape: &[usize], strides: &[usize], width: usize) -> Result<Self> {
        require(op, "strides", strides, strides.len() == shape.len(), "one stride for each axis")?;
        Ok(Self { shape: Shape::new(op, shape)?, strides: strides.iter().copied().collect(), width })
    }

    pub fn is_dense(&self) -> bool {
        let mut expected = self.width;
        let adjacent = |(&size, &stride): (&usize, &usize)| {
            let fits = size == 1 || stride == expected;
            expected *= size;
            fits
        };
        self.shape.iter().zip(self.strides.iter()).rev().all(adjacent) || self.shape.count() == 0
    }

    fn size(&self, op: &'static str, axis: usize) -> Result<usize> {
        let rank = self.shape.len();
        self.shape
            .get(axis)
            .copied()
            .ok_or_else(|| Error::argument(op, "axis", axis, format_args!("less than the rank, {rank}")))
    }

    /// The part, and its offset in scalars.
    pub fn slice(mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<(Self, usize)> {
        let size = self.size("slice", axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => size,
        };
        require("slice", "range", start..end, start <= end && end <= size, format_args!("a range within 0..{size}"))?;
        let mut sizes: Sizes = self.shape.iter().copied().collect();
        sizes[axis] = end - start;
        self.shape = Shape::new("slice", &sizes)?;
        Ok((self, start.wrapping_mul(self.strides[axis])))
    }

    /// The part, and its offset in scalars.
    pub fn index(self, axis: usize, index: usize) -> Result<(Self, usize)> {
        let size = self.size("index", axis)?;
        require("index", "index", index, index < size, format_args!("less than {size}"))?;
        let others = (0..self.shape.len()).filter(|&other| other != axis);
        Ok((self.with_axes("index", others)?, index.wrapping_mul(self.strides[axis])))
    }

    pub fn permute(self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        let valid = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        require("permute", "axes", axes, valid, format_args!("each of 0..{rank} once"))?;
        self.with_axes("permute", axes.iter().copied())
    }

    fn with_axes(self, op: &'static str, axes: impl Iterator<Item = usize> + Clone) -> Result<Self> {
        let sizes: Sizes = axes.clone().map(|axis| self.shape[axis]).collect();
        Ok(Self { shape: Shape::new(op, &sizes)?, strides: axes.map(|axis| self.strides[axis]).collect(), ..self })
    }

    /// New axes go in front.
    pub fn broadcast(self, shape: &[usize]) -> Result<Self> {
        let shape = Shape::new("broadcast", shape)?;
        let fits = self.shape.iter().rev().zip(shape.iter().rev()).all(|(&from, &to)| from == to || from == 1);
        let Some(added) = shape.len().checked_sub(self.shape.len()).filter(|_| fits) else {
            return Err(Error::shape(
                "broadcast",
                "self",
                &self.shape,
                format_args!("sizes of 1 or those of {shape:?}"),
            ));
        };
        let stride = |axis: usize| {
            axis.checked_sub(added).filter(|&own| self.shape[own] != 1).map_or(0, |own| self.strides[own])
        };
        Ok(Self { shape, strides: (0..shape.len()).map(stride).collect(), ..self })
    }

    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        let shape = Shape::new("reshape", shape)?;
        if shape.count() != self.shape.count() {
            return Err(Error::shape("reshape", "self", &self.shape, format_args!("as many elements as {shape:?}")));
        }
        let mut reshaped = Self::dense(shape, self.width);
        if self.is_dense() {
            return Ok(reshaped);
        }
        // From the fastest axis on, each new axis takes its share of a run of old axes that are evenly spaced.
        let mut old = self.shape.iter().zip(self.strides.iter()).rev().filter(|&(&size, _)| size != 1);
        let (mut run, mut stride) = (1, 0);
        for axis in (0..shape.len()).rev() {
            while run % shape[axis] != 0 {
                match old.next() {
                    Some((&size, &step)) if run == 1 => (run, stride) = (size, step),
                    Some((&size, &step)) if step == stride * run => run *= size,
                    _ => {
                        let copy = "call `to_tensor` first, or on a variable `contiguous`";
                        let expected = format_args!("strides that allow {shape:?} without a copy; {copy}");
                        return Err(Error::argument("reshape", "self.strides()", &self.strides[..], expected));
                    }
                }
            }
            reshaped.strides[axis] = stride;
            (run, stride) = (run / shape[axis], stride * shape[axis]);
        }
        Ok(reshaped)
    }

    /// Opens each element into the trailing axes `inner`.
    pub fn scalars(self, inner: &[usize]) -> Result<Self> {
        let inner_strides = Shape::new("scalars", inner)?.dense_strides(1);
        let strides = self.strides.iter().chain(inner_strides.iter()).copied().collect();
        Ok(Self { shape: Shape::joined("scalars", &self.shape, inner)?, strides, width: 1 })
    }

    /// Closes the trailing axes `inner` into elements.
    pub fn elements(self, inner: &[usize]) -> Result<Self> {
        if !self.shape.ends_with(inner) {
            let hint = match self.shape.last() {
                Some(0) => ": an output is empty unless its setter, such as `Interpolate::derivatives`, asks for it",
                _ => "",
            };
            return Err(Error::shape(
                "elements",
                "self",
                &self.shape,
                format_args!("one that ends with {inner:?}{hint}"),
            ));
        }
        let rank = self.shape.len() - inner.len();
        let adjacent = self.shape.count() == 0 || self.with_axes("elements", rank..self.shape.len())?.is_dense();
        require("elements", "self.strides()", &self.strides[..], adjacent, "an element's scalars to be adjacent")?;
        Ok(Self { width: inner.iter().product(), ..self.with_axes("elements", 0..rank)? })
    }
}
