//! Checks on shapes.

use std::fmt::Display;

use crate::{Error, Result, Shape};

/// The sizes of a shape that must have as many axes as there are `names`.
pub(crate) fn axes<const N: usize>(
    op: &'static str,
    argument: &'static str,
    shape: Shape,
    names: [&str; N],
) -> Result<[usize; N]> {
    shape[..].try_into().map_err(|_| Error::shape(op, argument, &shape, format_args!("[{}]", names.join(", "))))
}

/// Refuses a shape unless `valid`.
pub(crate) fn require_shape(
    op: &'static str,
    argument: &'static str,
    shape: Shape,
    valid: bool,
    expected: impl Display,
) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::shape(op, argument, &shape, expected)) }
}
