//! Positional encoding. The input is read as `[rows, width]` and the features as `[rows, blocks, width]`.

mod cpu;
mod direct;
mod sinusoid;
mod staged;

pub use direct::Direct;
pub use sinusoid::{Bands, MAX_DEGREES};
pub use staged::{Staged, staged_rows};

use crate::buffer::{Input, Output, Sink};
use crate::math::Divisor;

/// Degrees whose upstream gradients a GPU thread loads together.
const DEGREES_IN_FLIGHT: usize = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layout {
    pub bands: Bands,
    /// Of `x`.
    pub elements: usize,
    pub width: Divisor,
}

impl Layout {
    /// Where the first feature of an element lies. The others follow at intervals of `width`.
    #[inline(always)]
    fn first_feature(&self, element: usize) -> usize {
        let (row, column) = self.width.div_rem(element);
        row * self.bands.blocks() as usize * self.width.get() + column
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Encode {
    pub layout: Layout,
    pub x: Input<f32>,
    pub y: Output<f32>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct EncodeBackward {
    pub layout: Layout,
    pub x: Input<f32>,
    pub d_y: Input<f32>,
    pub d_x: Sink,
}

entries!("encoding":
    encode = Direct<Encode, 1>,
    encode_wide = Direct<Encode, 4>,
    encode_staged = Staged<Encode>,
    encode_backward = Direct<EncodeBackward, 1>,
    encode_backward_wide = Direct<EncodeBackward, 4>,
    encode_backward_staged = Staged<EncodeBackward>,
);
