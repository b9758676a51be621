//! The shared memory of a [`PerPixel`](super::PerPixel) kernel. Each takes as much of it, from the start, as it needs.

use crate::gpu::shared::Shared;

/// In a block.
pub const THREADS: u32 = 128;
/// The full chain of a side of 65 536.
pub const MAX_LEVELS: usize = 17;

/// Three floats for each thread, on their way to a wide store.
pub const TRIPLES: Shared<f32> = Shared::at(0);
pub const TRIPLES_END: u32 = THREADS * 3 * 4;

/// Four words for each level of a texture, since parameters cannot be indexed at run time.
pub const LEVELS: Shared<u32> = Shared::at(TRIPLES_END);
pub const LEVELS_END: u32 = TRIPLES_END + MAX_LEVELS as u32 * 4 * 4;

/// Words in a record of terms to add: up to four rows, then up to sixteen terms. An odd multiple of 4 keeps the
/// writers' banks apart.
pub const RECORD: u32 = 20;
pub const RECORD_ROWS: Shared<u32> = Shared::at(LEVELS_END);
pub const RECORD_TERMS: Shared<f32> = Shared::at(LEVELS_END + 4 * 4);
pub const RECORDS_END: u32 = LEVELS_END + THREADS * RECORD * 4;
