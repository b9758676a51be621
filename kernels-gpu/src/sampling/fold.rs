//! Handing out the gradient of all levels: the adjoint of building them.

use super::mips::{Extents, is_split, share};
use super::pixels::{Pixel, PixelBody};
use super::rows::{Channels, add_scaled, read, resize};
use crate::buffer::{Input, Sink};
use crate::math::Divisor;

/// The most coarser levels that one [`FoldLevels`] takes in.
pub const FOLD_DEPTH: usize = 6;

/// A level that was built from the one being written.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Ancestor {
    pub first_row: u32,
    pub extents: Extents,
    /// The weight in one of its texels of a texel of the first ancestor.
    pub weight: f32,
}

/// Gives one level its own gradient and its share of those of `depth` coarser ones. All steps after the first must
/// halve evenly. Its pixels are the level's texels, and its images the faces.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FoldLevels<const W: usize> {
    /// A row of `padded` channels for each texel of each level. The rows that are read are not written.
    pub d_levels: Input<f32>,
    pub padded: Channels,
    /// The rows of this level alone, unless `target` holds them already.
    pub own: Input<f32>,
    pub ancestors: [Ancestor; FOLD_DEPTH],
    pub depth: u32,
    pub extents: Extents,
    pub width: Divisor,
    pub channels: Channels,
    pub target: Sink,
}

impl<const W: usize> FoldLevels<W> {
    /// The row and the chunk must be in range.
    #[inline(always)]
    unsafe fn chunk(&self, rows: Input<f32>, row: usize, chunk: u32) -> [f32; W] {
        // SAFETY: the caller's contract.
        unsafe {
            match W {
                3 => resize(read::<f32, 4>(rows, self.padded.locate::<4>(row, chunk))),
                _ => read(rows, self.padded.locate::<W>(row, chunk)),
            }
        }
    }

    /// The whole gradient of a texel of the first ancestor, which must be in range.
    #[inline(always)]
    unsafe fn inherited<const WARP: bool>(&self, face: u32, x: u32, y: u32, chunk: u32) -> [f32; W] {
        let (mut sum, mut row) = ([0.0; W], 0);
        for step in 0..FOLD_DEPTH {
            let (ancestor, is_used) = (self.ancestors[step], step == 0 || (step as u32) < self.depth);
            // The GPU reads the last row again rather than branch, so that all loads are in flight together.
            if is_used {
                row = ancestor.first_row as usize + ancestor.extents.texel(face, x >> step, y >> step);
            } else if !WARP {
                break;
            }
            // SAFETY: the levels halve evenly, so the texel lies within the ancestor.
            let term = unsafe { self.chunk(self.d_levels, row, chunk) };
            for channel in 0..W {
                sum[channel] += if is_used { ancestor.weight * term[channel] } else { 0.0 };
            }
        }
        sum
    }
}

impl<const W: usize> PixelBody for FoldLevels<W> {
    /// The first chunk of the texel's own gradient.
    type Fetched = [f32; W];

    #[inline(always)]
    unsafe fn fetch(&self, texel: usize) -> [f32; W] {
        // SAFETY: the caller's contract, and there is a first chunk.
        if self.own.is_present() && self.channels.chunks > 0 {
            unsafe { self.chunk(self.own, texel, 0) }
        } else {
            [0.0; W]
        }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, first: [f32; W]) {
        let (Extents { width, height }, (x, y)) = (self.extents, self.extents.place(pixel, self.width));
        let covering = |fine: u32, extent: u32| {
            fine.saturating_sub(is_split(extent).into()) / 2..(fine / 2 + 1).min((extent / 2).max(1))
        };
        for chunk in 0..self.channels.chunks {
            // SAFETY: the covering texels lie within the first ancestor, and the target's texel is this pixel's.
            unsafe {
                let mut sum =
                    if chunk > 0 && self.own.is_present() { self.chunk(self.own, pixel.index(), chunk) } else { first };
                if self.depth > 0 {
                    for row in covering(y, height) {
                        for column in covering(x, width) {
                            let weight = share(height, row, y) * share(width, column, x);
                            add_scaled(&mut sum, weight, self.inherited::<WARP>(pixel.image, column, row, chunk));
                        }
                    }
                }
                pixel.put(self.target, self.channels, chunk, sum);
            }
        }
    }
}
