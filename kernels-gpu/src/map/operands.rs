//! Where a map's inputs and outputs lie.

use super::tiling::{Chunk, OUTER_AXES, Tiling};

pub const MAX_INPUTS: usize = 10;
pub const MAX_OUTPUTS: usize = 8;

/// The bits of a map's form.
pub(super) mod path {
    /// Some chunks are whole: see [`Tiling::whole_chunks`](super::Tiling::whole_chunks).
    pub const WHOLE: u32 = 1;
    /// Some are not.
    pub const BOUNDED: u32 = 2;
    pub const BF16: u32 = 4;
    pub const F16: u32 = 8;
    pub const SUMS: u32 = 16;
    pub const ADDS: u32 = 32;
}

/// How an operand's elements are reached. Each is one bit.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// An input that reads as zeros, or an output that is dropped.
    Absent = 1,
    /// Scalars of the value's own type.
    Plain = 2,
    /// `Plain`, and the GPU may do better: an even number of lanes is aligned for wide accesses, or an output of
    /// three lanes is contiguous along the row, in groups of whole warps.
    Wide = 4,
    /// 16-bit floats: see [`Operand::is_f16`].
    Half = 8,
    /// An output that is summed over each chunk. `step` then leads from one chunk's sum to the next.
    ChunkSum = 16,
    /// `Plain`, for an output that is added to.
    Add = 32,
    /// `Wide`, for an output that is added to.
    WideAdd = 64,
}

/// Where one input or output lies. Strides are in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operand {
    pub start: *mut u8,
    pub outer_strides: [usize; OUTER_AXES],
    /// The stride along a row.
    pub step: u32,
    pub access: Access,
    /// 16 for bf16, else 0. Widening by a shift that the compiler cannot see through lets all loads issue first.
    pub widen: u32,
    /// `Half` stands for f16, and not for bf16.
    pub is_f16: bool,
}

// SAFETY: a bare address; every access is unsafe and rules out races.
unsafe impl Sync for Operand {}

impl Operand {
    pub const ABSENT: Self = Self {
        start: core::ptr::null_mut(),
        outer_strides: [0; OUTER_AXES],
        step: 0,
        access: Access::Absent,
        widen: 0,
        is_f16: false,
    };

    /// The bits of the form that it needs.
    pub(super) fn paths(&self) -> u32 {
        match self.access {
            Access::Absent | Access::Plain | Access::Wide => 0,
            Access::Half if self.is_f16 => path::F16,
            Access::Half => path::BF16,
            Access::ChunkSum => path::SUMS,
            Access::Add | Access::WideAdd => path::ADDS,
        }
    }

    /// The address of the chunk's first item, or of its sum.
    #[inline(always)]
    pub(super) fn locate(&self, chunk: &Chunk, summed: bool) -> *mut u8 {
        let along = if summed { chunk.index as usize } else { chunk.first };
        let mut offset = along * self.step as usize + chunk.outer[0] as usize * self.outer_strides[0];
        if chunk.deep {
            offset += chunk.outer[1] as usize * self.outer_strides[1] + chunk.outer[2] as usize * self.outer_strides[2];
        }
        self.start.wrapping_add(offset)
    }
}

/// A map with its operands. An output may alias an input only element for element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MapKernel<M> {
    pub tiling: Tiling,
    pub inputs: [Operand; MAX_INPUTS],
    pub outputs: [Operand; MAX_OUTPUTS],
    pub map: M,
}
