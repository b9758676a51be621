//! Blocks of 16 × 16 values, spread over a warp. Lane `4 g + t` has columns `4 t` to `4 t + 3` of rows `g` and `g + 8`.
//!
//! The tensor cores give a lane columns `2 t`, `2 t + 1`, `2 t + 8` and `2 t + 9`. Calling those `4 t` to `4 t + 3`
//! costs nothing if the weights are ordered to match, and lets a lane move its four in one access.

use crate::gpu::{per_target, tensor_core, warp};
use crate::math::half;

/// The words of a block of f16.
pub const BLOCK_WORDS: u32 = 128;

/// A block of f16: the lane's first two columns of each row, then its last two.
pub type Block = [u32; 4];
/// A block of f32: the lane's columns of each row.
pub type Sums = [[f32; 4]; 2];

pub const ZEROS: Sums = [[0.0; 4]; 2];

#[inline(always)]
pub fn own_row() -> u32 {
    warp::lane_id() / 4
}

#[inline(always)]
pub fn own_column() -> u32 {
    warp::lane_id() % 4 * 4
}

/// The column that the tensor cores know as number `index` of their first eight, or of their second.
#[inline(always)]
pub fn true_column(index: u32, second: usize) -> u32 {
    index / 2 * 4 + index % 2 + 2 * second as u32
}

#[inline(always)]
pub fn of_rows(upper: [u32; 2], lower: [u32; 2]) -> Block {
    [upper[0], lower[0], upper[1], lower[1]]
}

#[inline(always)]
fn pack_with([upper, lower]: Sums, pack: impl Fn(f32, f32) -> u32) -> Block {
    of_rows([pack(upper[0], upper[1]), pack(upper[2], upper[3])], [pack(lower[0], lower[1]), pack(lower[2], lower[3])])
}

#[inline(always)]
pub fn rounded(sums: Sums) -> Block {
    pack_with(sums, half::pack_f16)
}

#[inline(always)]
pub fn rectified(sums: Sums) -> Block {
    pack_with(sums, half::pack_positive_f16)
}

/// `sums + left · right`. Words `2 u` and `2 u + 1` of `right` are the lane's four factors for `true_column(g, u)`.
#[inline(always)]
pub fn multiply_add(left: Block, right: [u32; 4], [upper, lower]: Sums) -> Sums {
    let first = tensor_core::multiply_add(left, [right[0], right[1]], [upper[0], upper[1], lower[0], lower[1]]);
    let second = tensor_core::multiply_add(left, [right[2], right[3]], [upper[2], upper[3], lower[2], lower[3]]);
    [[first[0], first[1], second[0], second[1]], [first[2], first[3], second[2], second[3]]]
}

/// Which values of a rectified block are above 0, in the top two bits of each byte of a word.
#[inline(always)]
pub fn active_bits(block: Block) -> u32 {
    let flags = |word: usize| (((block[word] & 0x7fff_7fff) + 0x7fff_7fff) & 0x8000_8000) >> (word % 2 * 8 + word / 2);
    flags(0) | flags(1) | flags(2) | flags(3)
}

/// The block, with zeros where [`active_bits`] has none.
#[inline(always)]
pub fn masked(block: Block, bits: u32) -> Block {
    let keep = |word: usize| block[word] & spread_signs(bits << (word / 2), word.is_multiple_of(2));
    [keep(0), keep(1), keep(2), keep(3)]
}

/// Fills each half of a word with the top bit of its upper byte, or else of its lower.
#[inline(always)]
fn spread_signs(word: u32, of_upper: bool) -> u32 {
    per_target!(
        ptx: crate::gpu::ptx_value!("prmt.b32 {}, {}, 0, {};", reg32, word, if of_upper { 0xbb99u32 } else { 0xaa88 }),
        host: (word >> if of_upper { 15 } else { 7 } & 0x1_0001) * 0xffff,
    )
}
