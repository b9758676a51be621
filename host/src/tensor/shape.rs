use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::Result;
use crate::error::limit;

pub(crate) const MAX_RANK: usize = 8;
/// Far past any memory, and low enough that no offset in bytes overflows.
const MAX_ELEMENTS: usize = 1 << if usize::BITS < 64 { 24 } else { 48 };

/// The sizes of a tensor's axes, slowest first. It dereferences to `[usize]`, whose `len` and `is_empty` speak
/// of axes: [`Shape::count`] counts elements.
///
/// There are at most 8 axes, whose non-zero sizes multiply to at most 2⁴⁸.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    sizes: Sizes,
}

/// A short list of numbers, one for each axis.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sizes {
    rank: usize,
    values: [usize; MAX_RANK],
}

impl Shape {
    pub(crate) fn new(op: &'static str, sizes: &[usize]) -> Result<Self> {
        Self::joined(op, sizes, &[])
    }

    /// The axes of `outer`, then those of `inner`.
    pub(crate) fn joined(op: &'static str, outer: &[usize], inner: &[usize]) -> Result<Self> {
        limit(op, "the number of axes", (outer.len() + inner.len()) as u128, MAX_RANK)?;
        let all = outer.iter().chain(inner).copied();
        let elements = all.clone().fold(1u128, |product, size| product.saturating_mul(size.max(1) as u128));
        limit(op, "the number of elements", elements, MAX_ELEMENTS)?;
        Ok(Self { sizes: all.collect() })
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.len()
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.iter().product()
    }

    /// Row-major strides, in scalars, for elements of `width` scalars.
    pub(crate) fn dense_strides(&self, width: usize) -> Sizes {
        let mut strides = self.sizes;
        strides.iter_mut().rfold(width, |stride, size| stride * std::mem::replace(size, stride));
        strides
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.sizes
    }
}

impl AsRef<[usize]> for Shape {
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, other: &[usize; N]) -> bool {
        self[..] == other[..]
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(formatter)
    }
}

impl FromIterator<usize> for Sizes {
    /// Keeps the first [`MAX_RANK`]; [`Shape`] refuses more.
    fn from_iter<I: IntoIterator<Item = usize>>(values: I) -> Self {
        let mut sizes = Self::default();
        for (slot, value) in sizes.values.iter_mut().zip(values) {
            *slot = value;
            sizes.rank += 1;
        }
        sizes
    }
}

impl Deref for Sizes {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.values[..self.rank]
    }
}

impl DerefMut for Sizes {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.values[..self.rank]
    }
}
