use std::fmt::{Debug, Display};

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or failed.
///
/// Arguments are checked and memory is reserved before anything is written, so after any error but
/// [`Error::Driver`] the outputs are as they were, and the device still works. The one exception is the backward
/// pass of [`SplitSum`](crate::mesh::SplitSum), a chain of calls that can run out of memory between two gradients.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields hold")]
pub enum Error {
    /// A tensor has the wrong shape.
    #[error("{op}: `{argument}` has shape {found:?}, expected {expected}")]
    #[non_exhaustive]
    Shape { op: &'static str, argument: &'static str, found: Vec<usize>, expected: String },

    /// A tensor belongs to another [`Device`](crate::Device) than the call's first input.
    #[error("{op}: `{argument}` is on another device handle ({found}) than the first input ({expected})")]
    #[non_exhaustive]
    Device { op: &'static str, argument: &'static str, found: String, expected: String },

    /// A parameter is out of range, or a tensor's storage, strides or contents do not suit the call.
    #[error("{op}: `{argument}` is {found}, expected {expected}")]
    #[non_exhaustive]
    Argument { op: &'static str, argument: &'static str, found: String, expected: String },

    /// A size is past one of the library's stated limits.
    #[error("{op}: {what} would be {found}, and the limit is {limit}")]
    #[non_exhaustive]
    Limit { op: &'static str, what: &'static str, found: u128, limit: u128 },

    /// An allocation failed.
    #[error("out of memory: {device} could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { device: String, bytes: usize },

    /// CUDA is not built in, or the driver or the card cannot run the kernels.
    #[error("CUDA is unavailable: needed {needed}, found {found}")]
    #[non_exhaustive]
    Unavailable { needed: String, found: String },

    /// The CUDA driver reported a fault. Work is queued, so it may stem from an earlier call.
    #[error("{call} failed with {name} ({code})")]
    #[non_exhaustive]
    Driver { call: &'static str, code: u32, name: String },
}

impl Error {
    pub(crate) fn shape(op: &'static str, argument: &'static str, found: &[usize], expected: impl Display) -> Self {
        Self::Shape { op, argument, found: found.to_vec(), expected: expected.to_string() }
    }

    pub(crate) fn argument(
        op: &'static str,
        argument: &'static str,
        found: impl Debug,
        expected: impl Display,
    ) -> Self {
        Self::Argument { op, argument, found: format!("{found:?}"), expected: expected.to_string() }
    }
}

/// Refuses a parameter unless `valid`.
pub(crate) fn require(
    op: &'static str,
    argument: &'static str,
    found: impl Debug,
    valid: bool,
    expected: impl Display,
) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::argument(op, argument, found, expected)) }
}

/// Refuses a size past `limit`.
pub(crate) fn limit(op: &'static str, what: &'static str, found: u128, limit: usize) -> Result<usize> {
    if found <= limit as u128 {
        Ok(found as usize)
    } else {
        Err(Error::Limit { op, what, found, limit: limit as u128 })
    }
}
