//! Reading, writing and adding to rows of channels, a chunk at a time, in as few accesses as their alignment allows.

use super::pixels::{Pixel, TILE_WIDTH};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Sink};
use crate::gpu::warp;

/// In a list of rows to add to, a place that has none.
pub const NO_ROW: u32 = u32::MAX;

/// A row of floats, cut into equal chunks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Channels {
    pub count: u32,
    pub chunks: u32,
}

impl Channels {
    pub fn new(count: u32) -> Self {
        Self { count, chunks: count / Self { count, chunks: 0 }.width() as u32 }
    }

    /// The `W` of the kernels for this row: the largest that divides it.
    pub fn width(self) -> usize {
        [4, 3, 2].into_iter().find(|&width| (self.count as usize).is_multiple_of(width)).unwrap_or(1)
    }

    /// The row with a fourth float after each chunk of three, so that one atomic adds a whole chunk.
    pub fn padded(self) -> Self {
        if self.width() == 3 { Self { count: self.chunks * 4, ..self } } else { self }
    }

    /// The index of a chunk's first float.
    #[inline(always)]
    pub fn locate<const W: usize>(self, row: usize, chunk: u32) -> usize {
        row * self.count as usize + chunk as usize * W
    }
}

/// Cuts `values` short, or pads them with zeros.
#[inline(always)]
pub fn resize<T: Copy + Default, const FROM: usize, const TO: usize>(values: [T; FROM]) -> [T; TO] {
    let mut resized = [T::default(); TO];
    for index in 0..FROM.min(TO) {
        resized[index] = values[index];
    }
    resized
}

#[inline(always)]
pub fn add_scaled<const W: usize>(sum: &mut [f32; W], scale: f32, values: [f32; W]) {
    for channel in 0..W {
        sum[channel] += scale * values[channel];
    }
}

/// A chunk next to those that neighbouring threads read.
///
/// # Safety
/// It must be in bounds, and `index` a multiple of `W`.
#[inline(always)]
pub unsafe fn read<T: Copy + Default, const W: usize>(input: Input<T>, index: usize) -> [T; W] {
    // SAFETY: the caller's contract.
    unsafe {
        match W {
            2 => resize(input.read_wide::<2>(index)),
            4 => resize(input.read_wide::<4>(index)),
            _ => input.read_array(index),
        }
    }
}

/// A chunk anywhere. Each access costs a warp a cycle for each cache line, so a triple is an aligned pair and a scalar.
///
/// # Safety
/// As for [`read`].
#[inline(always)]
pub unsafe fn gather<const WARP: bool, T: Copy + Default, const W: usize>(input: Input<T>, index: usize) -> [T; W] {
    // SAFETY: the caller's contract; the pair starts at an even index within the triple.
    unsafe {
        if !(WARP && W == 3) {
            return read(input, index);
        }
        let odd = index & 1;
        let ([first, second], single) = (input.read_wide::<2>(index + odd), input.read(index + 2 - 2 * odd));
        let pick = |if_odd, if_even| if odd == 1 { if_odd } else { if_even };
        resize([pick(single, first), pick(first, second), pick(second, single)])
    }
}

/// # Safety
/// If wanted, the chunk must be in bounds, and `index` a multiple of `W` unless that is 3.
#[inline(always)]
unsafe fn add_chunk<const WARP: bool, const W: usize>(sums: &Accumulator, index: usize, values: [f32; W]) {
    // SAFETY: the caller's contract; the pair starts at an even index within the triple.
    unsafe {
        match W {
            2 => sums.add_wide::<2>(index, resize(values)),
            4 => sums.add_wide::<4>(index, resize(values)),
            3 if WARP => {
                let (odd, [x, y, z]) = (index & 1, resize(values));
                let pick = |if_odd, if_even| if odd == 1 { if_odd } else { if_even };
                sums.add_wide(index + odd, [pick(y, x), pick(z, y)]);
                sums.add(index + 2 - 2 * odd, [pick(x, z)]);
            }
            _ => sums.add(index, values),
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
        // SAFETY: the caller's contract. A row of a tile is consecutive pixels, whose floats its lanes share out.
        unsafe {
            if !sink.is_wanted() {
            } else if WARP && W == 3 && channels.count == 3 {
                let column = self.slot % TILE_WIDTH;
                let first = self.slot - column;
                let live_words = self.count.saturating_sub(first).min(TILE_WIDTH) * 3;
                let words = warp::transpose3_within::<TILE_WIDTH, f32>(resize(values));
                for turn in 0..3 {
                    if column + turn * TILE_WIDTH < live_words {
                        let index = first as usize * 3 + column as usize + (turn * TILE_WIDTH) as usize;
                        sink.put(index, [words[turn as usize]]);
                    }
                }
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

    /// Puts this pixel's whole row.
    ///
    /// # Safety
    /// If wanted, `sink` must have `W` floats for each pixel.
    #[inline(always)]
    pub(super) unsafe fn put_row<const W: usize>(self, sink: Sink, values: [f32; W]) {
        // SAFETY: the caller's contract.
        unsafe { self.put(sink, Channels { count: W as u32, chunks: 1 }, 0, values) }
    }

    /// Adds each of `terms` to a chunk of its row. Neighbouring lanes with the same rows first sum their terms.
    /// With `padded`, a chunk of three takes up four floats.
    ///
    /// # Safety
    /// Each row must be [`NO_ROW`] or one of `sums`, whose rows are `channels` and have such a chunk.
    #[inline(always)]
    pub(super) unsafe fn scatter<const N: usize, const W: usize>(
        self,
        (sums, channels, padded): (&Accumulator, Channels, bool),
        chunk: u32,
        rows: [u32; N],
        mut terms: [[f32; W]; N],
    ) {
        if WARP {
            // Idle lanes stay out of runs, whose length sets the number of steps.
            let (mut differs, mut is_idle) = (false, true);
            for row in rows {
                differs |= warp::shuffle_up(row, 1) != row;
                is_idle &= row == NO_ROW;
            }
            if !warp::merge_marked_runs(differs | is_idle, terms.as_flattened_mut()) {
                return;
            }
        }
        for place in 0..N {
            let row = rows[place] as usize;
            // SAFETY: the caller's contract.
            unsafe {
                if rows[place] == NO_ROW {
                } else if W == 3 && padded {
                    add_chunk::<WARP, 4>(sums, channels.locate::<4>(row, chunk), resize(terms[place]));
                } else {
                    add_chunk::<WARP, W>(sums, channels.locate::<W>(row, chunk), terms[place]);
                }
            }
        }
    }
}
