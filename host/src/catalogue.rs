//! Every operator, for callers that find them by name.

use crate::operator::Operator;
use crate::{Error, Result};
use crate::{arithmetic, cubemap, encoding, fields, mesh, optim, points, raster, sampling, shading, splats, volume};

#[rustfmt::skip]
const FAMILIES: &[&[&Operator]] = &[
    arithmetic::OPERATORS,
    cubemap::OPERATORS,
    encoding::OPERATORS,
    fields::OPERATORS,
    mesh::OPERATORS,
    optim::OPERATORS,
    points::OPERATORS,
    raster::OPERATORS,
    sampling::OPERATORS,
    shading::OPERATORS,
    splats::OPERATORS,
    volume::OPERATORS,
];

/// The [untyped form](crate::operator) of every operator, and of each plan's constructor. A generic one has `f32` as
/// its element.
pub fn operators() -> impl Iterator<Item = &'static Operator> + Clone {
    FAMILIES.iter().copied().flatten().copied()
}

/// The one of [`operators`] that has this name, such as `pbr_bsdf`.
///
/// # Errors
/// [`Error::Argument`] if there is none.
pub fn find_operator(name: &str) -> Result<&'static Operator> {
    let found = operators().find(|operator| operator.schema.name == name);
    found.ok_or_else(|| Error::argument("find_operator", "name", name, "the name of an operator"))
}
