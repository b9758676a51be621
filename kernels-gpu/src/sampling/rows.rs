//! Reading and writing rows of channels, a chunk at a time.

use super::pixels::{Pixel, TILE_WIDTH};

use super::staging::TRIPLES;
use crate::buffer::{Input, Sink};
use crate::gpu::{memory, thread, warp};
use crate::math::{Word, resize};

/// A row of floats, cut into equal chunks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Channels {
    pub count: u32,
    pub chunks: u32,
}

impl Channels {
    /// Chunks of the first of `widths` that divides the row, or else of 1.
    pub fn new(count: u32, widths: &[u32]) -> Self {
        Self { count, chunks: count / widths.iter().find(|&&width| count.is_multiple_of(width)).unwrap_or(&1) }
    }

    /// A row of one chunk.
    #[inline(always)]
    pub fn whole(width: usize) -> Self {
        Self { count: width as u32, chunks: 1 }
    }

    /// The `W` of the kernels for this row.
    pub fn width(self) -> usize {
        self.count.checked_div(self.chunks).unwrap_or(4) as usize
    }

    /// The index of a chunk's first float.
    #[inline(always)]
    pub fn locate<const W: usize>(self, row: usize, chunk: u32) -> usize {
        row * self.count as usize + chunk as usize * W
    }
}

#[inline(always)]
pub fn is_zero<const W: usize>(values: [f32; W]) -> bool {
    let mut bits = 0;
    for channel in 0..W {
        bits |= values[channel].to_bits();
    }
    bits << 1 == 0
}

#[inline(always)]
pub fn add_scaled<const W: usize>(sum: &mut [f32; W], scale: f32, values: [f32; W]) {
    for channel in 0..W {
        sum[channel] += scale * values[channel];
    }
}

/// A chunk of any row, with the least arithmetic that the GPU can address it in.
///
/// # Safety
/// The table must have rows of `channels`, and among them this one, with such a chunk.
#[inline(always)]
pub unsafe fn gather<const WARP: bool, T: Word + Default, const W: usize>(
    table: Input<T>,
    channels: Channels,
    row: u32,
    chunk: u32,
) -> [T; W] {
    let checked = table.address(channels.locate::<W>(row as usize, chunk), W);
    // SAFETY: the caller's contract, and a chunk of 2 or 4 is aligned to its size.
    unsafe {
        if !WARP {
            return checked.cast::<[T; W]>().read_unaligned();
        }
        let column = table.address(chunk as usize * W, W).cast_mut().cast();
        let start = memory::offset(column, row, channels.count * 4);
        match W {
            2 => resize(memory::load_constant::<[T; 2]>(start.cast())),
            4 => resize(memory::load_constant::<[T; 4]>(start.cast())),
            _ => core::array::from_fn(|channel| memory::load_constant(start.cast::<T>().add(channel))),
        }
    }
}

impl<const WARP: bool> Pixel<WARP> {
    /// Puts a chunk of this pixel's row.
    ///
    /// # Safety
    /// If wanted, `sink` must have a row of `channels` for each pixel, with such a chunk.
    #[inline(always)]
    pub(super) unsafe fn put<const W: usize>(self, sink: Sink, channels: Channels, chunk: u32, values: [f32; W]) {
        // SAFETY: the caller's contract.
        unsafe {
            if !sink.is_wanted() {
            } else if WARP && W == 3 && channels.count == 3 {
                self.put_triple(sink, resize(values));
            } else if self.is_live() {
                let index = channels.locate::<W>(self.slot as usize, chunk);
                match W {
                    2 => sink.put_wide::<2>(index, resize(values)),
                    4 => sink.put_wide::<4>(index, resize(values)),
                    _ => sink.put(index, values),
                }
            }
        }
    }

    /// Regroups the triples of each row of a tile, which are consecutive, into six stores of 16 bytes.
    ///
    /// # Safety
    /// `sink` must have three floats for each pixel, and the whole warp must call it.
    #[inline(always)]
    unsafe fn put_triple(self, sink: Sink, triple: [f32; 3]) {
        let (thread, column) = (thread::thread_idx(), thread::thread_idx() % TILE_WIDTH);
        // SAFETY: as for `put`. Barriers part the warp's writes from its reads, and a row starts at a multiple of 8 pixels.
        unsafe {
            warp::sync_warp();
            for channel in 0..3 {
                TRIPLES.write(3 * thread + channel as u32, triple[channel]);
            }
            warp::sync_warp();
            if self.slot | (TILE_WIDTH - 1) >= self.count {
                if self.is_live() {
                    sink.put(self.slot as usize * 3, triple);
                }
            } else if column < TILE_WIDTH * 3 / 4 {
                sink.put_wide(self.slot as usize * 3 + column as usize, TRIPLES.read4(3 * thread + column));
            }
        }
    }

    /// Puts this pixel's whole row.
    ///
    /// # Safety
    /// If wanted, `sink` must have `W` floats for each pixel.
    #[inline(always)]
    pub(super) unsafe fn put_row<const W: usize>(self, sink: Sink, values: [f32; W]) {
        // SAFETY: the caller's contract.
        unsafe { self.put(sink, Channels::whole(W), 0, values) }
    }
}
