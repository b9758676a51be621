//! How a map's items are cut into chunks.

use crate::math::Divisor;

pub const OUTER_AXES: usize = 3;
/// Threads in a GPU block, and so in the largest group.
pub const THREADS: u32 = 256;
/// Items in a chunk on the CPU.
pub const CPU_CHUNK: usize = 4096;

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
    pub whole_chunks: u32,
    /// Every input is present, and none has 16 bits.
    pub plain_inputs: bool,
    /// Some output is summed over chunks that have a block each.
    pub block_sums: bool,
    /// Consecutive chunks lie in consecutive rows, which lets the cache serve rows that interleave or repeat.
    pub rows_first: bool,
    /// More than one outer axis is in use.
    pub deep: bool,
}

pub(super) struct Chunk {
    pub outer: [u32; OUTER_AXES],
    pub deep: bool,
    /// Its place in the row, in chunks and in items.
    pub index: u32,
    pub first: usize,
    pub len: u32,
}

impl Tiling {
    #[inline(always)]
    pub(super) fn row_and_index(&self, number: u32) -> (u32, u32) {
        let (slow, fast) = self.fastest.div_rem32(number);
        if self.rows_first { (fast, slow) } else { (slow, fast) }
    }

    #[inline(always)]
    pub(super) fn chunk(&self, number: u32) -> Chunk {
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

    pub(super) fn chunks_per_task(&self) -> usize {
        (2 * CPU_CHUNK).div_ceil(self.row_len.clamp(1, CPU_CHUNK))
    }
}
