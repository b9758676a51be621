//! Passing the gradients of coarser levels on to a finer one: the adjoint of building them.

use super::mips::{Extents, is_split, share};
use super::pixels::{Pixel, PixelBody};
use super::rows::{Channels, add_scaled};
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
    /// The weight in one of its texels of a texel of that level, if every step halves evenly.
    pub weight: f32,
}

/// Gives one level its own gradient and its share of those of `depth` coarser ones. Unless that is 1, all steps
/// must halve evenly. Its pixels are the level's texels, and its images the faces. With `WHOLE`, there is one chunk.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FoldLevels<const W: usize, const WHOLE: bool> {
    /// A row of channels for each texel of each level. The rows that are read are not written.
    pub d_levels: Input<f32>,

    /// The rows of this level alone, unless `target` holds them already.
    pub own: Input<f32>,
    pub ancestors: [Ancestor; FOLD_DEPTH],
    /// At least 1.
    pub depth: u32,
    pub extents: Extents,
    pub width: Divisor,
    pub channels: Channels,
    pub target: Sink,
}

impl<const W: usize, const WHOLE: bool> FoldLevels<W, WHOLE> {
    /// # Safety
    /// The row and the chunk must be in range.
    #[inline(always)]
    unsafe fn chunk(&self, rows: Input<f32>, row: usize, chunk: u32) -> [f32; W] {
        // SAFETY: the caller's contract.
        unsafe { rows.read_chunk(self.channels.locate::<W>(row, chunk)) }
    }

    /// A texel's share of the gradients of the up to four that overlap it in the first ancestor.
    ///
    /// # Safety
    /// The texel and the chunk must be in range.
    #[inline(always)]
    unsafe fn overlapped(&self, face: u32, x: u32, y: u32, chunk: u32) -> [f32; W] {
        let Extents { width, height } = self.extents;
        let Ancestor { first_row, extents, .. } = self.ancestors[0];
        let covering = |fine: u32, extent: u32| {
            fine.saturating_sub(is_split(extent).into()) / 2..(fine / 2 + 1).min((extent / 2).max(1))
        };
        let mut sum = [0.0; W];
        for row in covering(y, height) {
            for column in covering(x, width) {
                // SAFETY: the covering texels lie within the ancestor.
                let term =
                    unsafe { self.chunk(self.d_levels, first_row as usize + extents.texel(face, column, row), chunk) };
                add_scaled(&mut sum, share(height, row, y) * share(width, column, x), term);
            }
        }
        sum
    }

    /// A texel's share of the gradients of the one that holds it in each ancestor.
    ///
    /// # Safety
    /// The texel and the chunk must be in range, and the levels halve evenly.
    #[inline(always)]
    unsafe fn inherited<const WARP: bool>(&self, face: u32, x: u32, y: u32, chunk: u32) -> [f32; W] {
        let mut sum = [0.0; W];
        let mut row = 0;
        for step in 0..FOLD_DEPTH {
            let ancestor = self.ancestors[step];
            let is_used = step == 0 || (step as u32) < self.depth;
            // The GPU reads the last row again rather than branch, so that all loads are in flight together.
            if is_used {
                row = ancestor.first_row as usize + ancestor.extents.texel(face, x >> (step + 1), y >> (step + 1));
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

impl<const W: usize, const WHOLE: bool> PixelBody for FoldLevels<W, WHOLE> {
    const RESIDENT_BLOCKS: u32 = if WHOLE { 10 } else { 6 };

    /// The first chunk of the texel's own gradient.
    type Fetched = [f32; W];
    type Memory = ();

    #[inline(always)]
    fn narrowed(self) -> Self {
        if WHOLE { Self { channels: Channels::whole(W), ..self } } else { self }
    }

    #[inline(always)]
    unsafe fn fetch(&self, texel: usize) -> [f32; W] {
        if self.own.is_present() && self.channels.chunks > 0 {
            // SAFETY: the caller's contract, and there is a first chunk.
            unsafe { self.chunk(self.own, texel, 0) }
        } else {
            [0.0; W]
        }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, first: [f32; W], (): &mut ()) {
        let (x, y) = self.extents.place(pixel, self.width);
        for chunk in 0..self.channels.chunks {
            // SAFETY: the texel and the chunk are in range, and this pixel's.
            unsafe {
                let mut sum =
                    if chunk > 0 && self.own.is_present() { self.chunk(self.own, pixel.index(), chunk) } else { first };
                let inherited = if self.extents.halves_evenly() {
                    self.inherited::<WARP>(pixel.image, x, y, chunk)
                } else {
                    self.overlapped(pixel.image, x, y, chunk)
                };
                add_scaled(&mut sum, 1.0, inherited);
                pixel.put(self.target, self.channels, chunk, sum);
            }
        }
    }
}
