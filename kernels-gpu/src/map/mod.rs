//! Per-element operators: a pure function from values to values, and the two drivers that all of them share.
//!
//! The host reduces the broadcast shape to one *row* axis and three outer axes, and cuts each row into *chunks*.
//! A chunk goes to a group of GPU threads, or to the CPU in tiles. Every operand has its own strides, so one kernel
//! serves contiguous, broadcast, sliced and permuted views, in any storage. The driver compiles only the
//! [form](crate::gpu::form) that a call needs: most have whole chunks of f32 alone.

mod cpu;
mod entry;
mod formula;
mod gpu;
mod operands;
mod tiling;
mod value;

pub use formula::{Adjoint, Backward, Map};
pub use operands::{Access, MAX_INPUTS, MAX_OUTPUTS, MapKernel, Operand};
pub use tiling::{CPU_CHUNK, OUTER_AXES, THREADS, Tiling};
pub use value::{Value, Values, Visitor};

/// Exports both passes of maps: `map_entries!("family": forward_name, backward_name = MapType; ...)`.
macro_rules! map_entries {
    ($family:literal: $($forward:ident, $backward:ident = $map:ty;)*) => {
        entries!($family: $(
            $forward = $crate::map::MapKernel<$map>,
            $backward = $crate::map::MapKernel<$crate::map::Backward<$map>>,
        )*);
    };
}
pub(crate) use map_entries;
