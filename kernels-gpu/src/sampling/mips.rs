//! Building a mip chain: each texel is the mean of the area that it covers in the level before.

use glam::Vec2;

use super::pixels::{Pixel, PixelBody};
use super::rows::{Channels, add_scaled};
use crate::buffer::{Input, Output, Sink};
use crate::gpu::{shared::Shared, thread};
use crate::kernel::Kernel;
use crate::math::resize;
use crate::math::{Divisor, float};

/// The size of one face of a level.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extents {
    pub width: u32,
    pub height: u32,
}

impl Extents {
    #[inline(always)]
    pub fn at_level(self, level: u32) -> Self {
        Self { width: (self.width >> level).max(1), height: (self.height >> level).max(1) }
    }

    #[inline(always)]
    pub fn size(self) -> Vec2 {
        Vec2::new(self.width as f32, self.height as f32)
    }

    /// Whether each texel falls into exactly one of the next level.
    #[inline(always)]
    pub fn halves_evenly(self) -> bool {
        !is_split(self.width) && !is_split(self.height)
    }

    /// The number of a texel among all of its level.
    #[inline(always)]
    pub(super) fn texel(self, face: u32, x: u32, y: u32) -> usize {
        ((face * self.height + y) * self.width + x) as usize
    }

    /// The column and row of a pixel that stands for a texel. `width` is this level's.
    #[inline(always)]
    pub(super) fn place<const WARP: bool>(self, pixel: Pixel<WARP>, width: Divisor) -> (u32, u32) {
        let (row, x) = width.div_rem32(pixel.index() as u32);
        (x, row - pixel.image * self.height)
    }
}

/// Whether texels of the next level share texels along an axis of this extent.
#[inline(always)]
pub(super) fn is_split(extent: u32) -> bool {
    (extent % 2 == 1) & (extent > 1)
}

/// The weight of texel `fine`, along an axis of `extent`, in texel `coarse` of the next level, which overlaps it.
#[inline(always)]
pub(super) fn share(extent: u32, coarse: u32, fine: u32) -> f32 {
    if !is_split(extent) {
        return if extent == 1 { 1.0 } else { 0.5 };
    }
    let overlap = match fine - 2 * coarse {
        0 => extent / 2 - coarse,
        1 => extent / 2,
        _ => coarse + 1,
    };
    overlap as f32 * float::recip(extent as f32)
}

/// Makes one level of any size. Its pixels are the coarse texels, and its images the faces.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Halve<const W: usize> {
    pub fine: Input<f32>,
    pub coarse: Output<f32>,
    pub fine_extents: Extents,
    pub coarse_width: Divisor,
    pub channels: Channels,
}

impl<const W: usize> PixelBody for Halve<W> {
    type Fetched = ();
    type Memory = ();

    #[inline(always)]
    unsafe fn fetch(&self, _: usize) {}

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, (): (), (): &mut ()) {
        let extents @ Extents { width, height } = self.fine_extents;
        let (x, y) = extents.at_level(1).place(pixel, self.coarse_width);
        let covered = |coarse: u32, extent: u32| 2 * coarse..2 * coarse + extent.min(2) + u32::from(is_split(extent));
        for chunk in 0..self.channels.chunks {
            let mut mean = [0.0; W];
            // SAFETY: the covered texels lie within the fine level, and the coarse one is this pixel's.
            unsafe {
                for row in covered(y, height) {
                    for column in covered(x, width) {
                        let index = self.channels.locate::<W>(extents.texel(pixel.image, column, row), chunk);
                        add_scaled(
                            &mut mean,
                            share(height, y, row) * share(width, x, column),
                            self.fine.read_chunk(index),
                        );
                    }
                }
                pixel.put(Sink::set(self.coarse), self.channels, chunk, mean);
            }
        }
    }
}

/// The most levels that one [`HalveTiles`] makes.
pub const HALVING_DEPTH: usize = 6;
/// The side of a block's tile in the first level that it makes.
const TILE: u32 = 1 << (HALVING_DEPTH - 1);
const THREADS: u32 = 256;
/// Room for one channel of a tile at all levels.
const PLANE: u32 = (4 * TILE * TILE - 1) / 3;

/// Makes several levels in one pass over the fine one, on the GPU only. Each step must halve evenly.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalveTiles<const W: usize> {
    pub fine: Input<f32>,
    /// The levels that follow it, as far as they are present.
    pub coarser: [Output<f32>; HALVING_DEPTH],
    pub fine_extents: Extents,
    pub channels: Channels,
    faces: u32,
    tiles_across: Divisor,
    tiles_down: Divisor,
    chunks: Divisor,
}

impl<const W: usize> HalveTiles<W> {
    pub fn new(fine: Input<f32>, coarser: &[Output<f32>], faces: u32, extents: Extents, channels: Channels) -> Self {
        let tiles = |extent: u32| Divisor::new(extent.div_ceil(2 * TILE) as usize);
        Self {
            fine,
            coarser: core::array::from_fn(|step| coarser.get(step).copied().unwrap_or(Output::ABSENT)),
            fine_extents: extents,
            channels,
            faces,
            tiles_across: tiles(extents.width),
            tiles_down: tiles(extents.height),
            chunks: Divisor::new(channels.chunks as usize),
        }
    }
}

/// The mean of the texels that `(x, y)` covers. An axis of one texel reads it twice.
#[inline(always)]
fn mean_of_four<const W: usize>(fine: Extents, x: u32, y: u32, read: impl Fn(u32, u32) -> [f32; W]) -> [f32; W] {
    let mut mean = [0.0; W];
    for tap in 0..4 {
        add_scaled(
            &mut mean,
            0.25,
            read(2 * x + (tap % 2).min(fine.width - 1), 2 * y + (tap / 2).min(fine.height - 1)),
        );
    }
    mean
}

impl<const W: usize> Kernel for HalveTiles<W> {
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = PLANE * W as u32 * 4;

    fn blocks(&self) -> usize {
        self.faces as usize * self.tiles_down.get() * self.tiles_across.get() * self.channels.chunks as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let (tile, chunk) = self.chunks.div_rem32(thread::block_idx());
        let (tile_row, across) = self.tiles_across.div_rem32(tile);
        let (face, down) = self.tiles_down.div_rem32(tile_row);
        let plane = |channel: usize| Shared::<f32>::at(channel as u32 * PLANE * 4);
        // Where the tile's level before, and the one being made, start in each plane.
        let (mut before, mut start) = (0, 0);
        for step in 0..HALVING_DEPTH {
            if !self.coarser[step].is_present() {
                break;
            }
            let fine = self.fine_extents.at_level(step as u32);
            let side = TILE >> step;
            let coarse = fine.at_level(1);
            for turn in 0..(side * side).div_ceil(THREADS) {
                let slot = turn * THREADS + thread::thread_idx();
                let x = across * side + slot % side;
                let y = down * side + slot / side;
                // SAFETY: global reads are clamped to the level. A barrier parts each level's writes to shared
                // memory from its reads, which are of texels that were made. Each texel has one writer.
                unsafe {
                    let mut mean = [0.0; W];
                    if step == 0 {
                        mean = mean_of_four(fine, x.min(coarse.width - 1), y.min(coarse.height - 1), |x, y| {
                            self.fine.read_chunk(self.channels.locate::<W>(fine.texel(face, x, y), chunk))
                        });
                    }
                    if slot >= side * side || x >= coarse.width || y >= coarse.height {
                        continue;
                    }
                    if step > 0 {
                        mean = mean_of_four(fine, slot % side, slot / side, |x, y| {
                            core::array::from_fn(|channel| plane(channel).read(before + y * 2 * side + x))
                        });
                    }
                    for channel in 0..W {
                        plane(channel).write(start + slot, mean[channel]);
                    }
                    let index = self.channels.locate::<W>(coarse.texel(face, x, y), chunk);
                    match W {
                        4 => self.coarser[step].write_wide::<4>(index, resize(mean)),
                        _ => self.coarser[step].write_array(index, mean),
                    }
                }
            }
            thread::sync_threads();
            (before, start) = (start, start + side * side);
        }
    }

    fn tasks(&self) -> usize {
        unreachable!("the CPU halves one level at a time")
    }

    unsafe fn cpu(&self, _: usize) {}
}
