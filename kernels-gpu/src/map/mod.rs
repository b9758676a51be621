//! Per-element operators: a pure function from values to values, and the two drivers that all of them share.
//!
//! The host reduces the broadcast shape to one *row* axis and three outer axes, and cuts each row into *chunks*.
//! A chunk goes to a group of GPU threads, or to the CPU in tiles. Every operand has its own strides, so one kernel
//! serves contiguous, broadcast, sliced and permuted views, in f32 or bf16.

mod cpu;
mod gpu;
mod value;

pub use value::{Value, Values, Visitor};

use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

pub const MAX_INPUTS: usize = 10;
pub const MAX_OUTPUTS: usize = 8;
pub const OUTER_AXES: usize = 3;
/// Threads in a GPU block, and so in the largest group.
pub const THREADS: u32 = 256;
/// Items in a chunk on the CPU.
pub const CPU_CHUNK: usize = 4096;

/// The maths of a per-element operator. `Self` holds its parameters, and is `#[repr(C)]`.
pub trait Map: Copy + Sync {
    type In: Values;
    type Out: Values;

    /// Items for each GPU thread: enough for their loads to cover the latency of memory.
    const ITEMS: usize = items_for(Self::In::LANES);

    /// See [`Kernel::RESIDENT_BLOCKS`].
    const RESIDENT_BLOCKS: u32 = 0;

    /// Branch-free and `#[inline(always)]`, so that the CPU driver's loop over it vectorises.
    fn apply(&self, input: Self::In) -> Self::Out;

    /// A parameter that chooses between two costly formulas. The drivers test it outside their loops.
    #[inline(always)]
    fn variant(&self) -> bool {
        false
    }
}

/// A [`Map`] with a hand-written adjoint.
pub trait Adjoint: Map {
    /// [`Kernel::RESIDENT_BLOCKS`] for the backward pass.
    const BACKWARD_RESIDENT_BLOCKS: u32 = 0;

    /// The gradient of every input, recomputing what it needs. Inputs without one get any value.
    fn adjoint(&self, input: Self::In, d_out: Self::Out) -> Self::In;
}

/// The backward pass of `M`, which is itself a map.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Backward<M>(pub M);

impl<M: Adjoint> Map for Backward<M> {
    type In = (M::In, M::Out);
    type Out = M::In;
    const RESIDENT_BLOCKS: u32 = M::BACKWARD_RESIDENT_BLOCKS;

    #[inline(always)]
    fn apply(&self, (input, d_out): Self::In) -> M::In {
        self.0.adjoint(input, d_out)
    }

    #[inline(always)]
    fn variant(&self) -> bool {
        self.0.variant()
    }
}

const fn items_for(input_lanes: usize) -> usize {
    match input_lanes {
        0..=3 => 8,
        4..=7 => 4,
        8..=21 => 2,
        _ => 1,
    }
}

/// Applies `map` to the first `items` columns of `inputs`, which has a row for each lane.
#[inline(always)]
fn apply_all<M: Map, const N: usize>(map: &M, inputs: &[[u32; N]], outputs: &mut [[u32; N]], items: usize) {
    #[allow(clippy::if_same_then_else, reason = "the compiler specialises each copy to its side of the test")]
    if map.variant() {
        for item in 0..items {
            map.apply(M::In::read(inputs, item)).write(outputs, item);
        }
    } else {
        for item in 0..items {
            map.apply(M::In::read(inputs, item)).write(outputs, item);
        }
    }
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
    Bf16 = 8,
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
    };

    /// The address of the chunk's first item, or of its sum.
    #[inline(always)]
    fn locate(&self, chunk: &Chunk, summed: bool) -> *mut u8 {
        let along = if summed { chunk.index as usize } else { chunk.first };
        let mut offset = along * self.step as usize + chunk.outer[0] as usize * self.outer_strides[0];
        if chunk.deep {
            offset += chunk.outer[1] as usize * self.outer_strides[1] + chunk.outer[2] as usize * self.outer_strides[2];
        }
        self.start.wrapping_add(offset)
    }
}

/// How the items are cut into chunks, of which there are fewer than 2^32.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tiling {
    pub row_len: usize,
    /// The number of rows if `rows_first`, else of chunks in a row.
    pub fastest: Divisor,
    /// Sizes of the first two outer axes, the fastest first.
    pub outer: [Divisor; OUTER_AXES - 1],
    pub chunk_len: u32,
    pub chunks: u32,
    /// Log₂ of the GPU threads that share a chunk.
    pub group_shift: u32,
    /// The first this many chunks of each row are whole, have a block each, and lie within 32-bit strides.
    pub lean_chunks: u32,
    /// Every input is present, and none is bf16.
    pub plain_inputs: bool,
    /// Some output is summed over chunks that have a block each.
    pub block_sums: bool,
    /// Consecutive chunks lie in consecutive rows, which lets the cache serve rows that interleave or repeat.
    pub rows_first: bool,
    /// More than one outer axis is in use.
    pub deep: bool,
}

struct Chunk {
    outer: [u32; OUTER_AXES],
    deep: bool,
    /// Its place in the row, in chunks and in items.
    index: u32,
    first: usize,
    len: u32,
}

impl Tiling {
    #[inline(always)]
    fn row_and_index(&self, number: u32) -> (u32, u32) {
        let (slow, fast) = self.fastest.div_rem32(number);
        if self.rows_first { (fast, slow) } else { (slow, fast) }
    }

    #[inline(always)]
    fn chunk(&self, number: u32) -> Chunk {
        let (row, index) = self.row_and_index(number);
        let mut outer = [row, 0, 0];
        if self.deep {
            (outer[1], outer[0]) = self.outer[0].div_rem32(row);
            (outer[2], outer[1]) = self.outer[1].div_rem32(outer[1]);
        }
        let first = index as usize * self.chunk_len as usize;
        let len = (self.row_len - first).min(self.chunk_len as usize) as u32;
        Chunk { outer, deep: self.deep, index, first, len }
    }

    fn chunks_per_task(&self) -> usize {
        (2 * CPU_CHUNK).div_ceil(self.row_len.clamp(1, CPU_CHUNK))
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

impl<M: Map> Kernel for MapKernel<M> {
    const THREADS: u32 = THREADS;
    const RESIDENT_BLOCKS: u32 = M::RESIDENT_BLOCKS;
    const SHARED_BYTES: u32 = crate::gpu::block::sum_bytes(THREADS, (value::MAX_LANES * MAX_OUTPUTS) as u32);

    fn blocks(&self) -> usize {
        ((self.tiling.chunks as usize) << self.tiling.group_shift).div_ceil(THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        // SAFETY: the caller's contract.
        unsafe { gpu::run(self) }
    }

    fn tasks(&self) -> usize {
        (self.tiling.chunks as usize).div_ceil(self.tiling.chunks_per_task())
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let chunks = task_range(task, self.tiling.chunks_per_task(), self.tiling.chunks as usize);
        // SAFETY: the caller's contract; each chunk belongs to one task.
        unsafe { cpu::run(self, chunks) }
    }
}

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
