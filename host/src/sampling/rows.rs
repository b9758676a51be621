//! The sizes that this family's kernels take, and the choice among their chunk widths.

use gradiance_kernels::sampling::{Channels, MAX_PIXELS, Pixels};

use crate::call::require_shape;
use crate::error::{limit, require};
use crate::{Result, Shape};

/// Twice as many still fit 32 bits.
const MAX_CHANNELS: usize = (1 << 30) - 1;

pub(super) fn channels(op: &'static str, count: usize) -> Result<Channels> {
    Ok(Channels::new(limit(op, "the number of channels", count as u128, MAX_CHANNELS)? as u32, &[4, 3, 2]))
}

pub(super) fn pixels(op: &'static str, shape: [usize; 3]) -> Result<Pixels> {
    limit(op, "the number of pixels", shape.iter().product::<usize>() as u128, MAX_PIXELS)?;
    Ok(Pixels::new(shape))
}

/// Refuses a request for the gradient of an optional input that was not given.
pub(super) fn require_input(op: &'static str, grad: &'static str, is_asked: bool, is_given: bool) -> Result<()> {
    require(op, grad, format_args!("asked for"), is_given || !is_asked, "no request, as that input was not given")
}

/// Refuses pixel derivatives that are empty, or should be, and names the setter of the operator `source` that makes them.
pub(super) fn require_derivatives(
    op: &'static str,
    argument: &'static str,
    found: Shape,
    expected: &[usize],
    source: &str,
) -> Result<()> {
    let hint = format_args!("{expected:?}: it is empty unless `{source}::derivatives` is set");
    require_shape(op, argument, found, (found.count() == 0) == expected.contains(&0), hint)
}

/// A texel's channels, of which [`channels`] has accepted the count. Textures have no kernels for chunks of 2.
pub(super) fn texel_channels(count: usize) -> Channels {
    Channels::new(count as u32, &[4, 3])
}

/// Evaluates `$body` with the constant `W` as the width of the chunks of `$channels`: 4, or one of those listed.
macro_rules! with_chunk_width {
    ($channels:expr, [$($width:literal),*], $body:expr) => {
        match $channels.width() {
            $($width => {
                const W: usize = $width;
                $body
            })*
            _ => {
                const W: usize = 4;
                $body
            }
        }
    };
}
