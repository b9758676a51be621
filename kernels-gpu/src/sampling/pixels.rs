//! The schedules of a kernel that treats each pixel of a batch of images alone.
//!
//! A warp takes a tile of 8 × 4 pixels, whose gathers touch far fewer cache lines than those of a row of 32. It
//! moves down the image a tile at a time, and starts the next tile's loads before it works on this one.

use super::staging::{THREADS, TRIPLES_END};
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

/// Pixels are numbered in 32 bits, with room for the tiles that hang over the end.
pub const MAX_PIXELS: usize = i32::MAX as usize;

pub(super) const TILE_WIDTH: u32 = 8;
const TILE_HEIGHT: u32 = warp::SIZE / TILE_WIDTH;
/// A block's tiles lie side by side.
const STRIP_WIDTH: u32 = THREADS / TILE_HEIGHT;
const MAX_WIDTH: usize = 1 << 20;
const PIXELS_PER_TASK: usize = 1024;

/// The pixels of all images, as one tall image.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pixels {
    count: u32,
    /// Whole tiles, so that each row of a tile fills whole sectors. Where the true width differs, tiles are sheared.
    width: u32,
    /// Tiles for each warp.
    turns: u32,
    strips: Divisor,
    per_image: Divisor,
}

impl Pixels {
    /// There must be at most [`MAX_PIXELS`].
    pub fn new([images, height, width]: [usize; 3]) -> Self {
        let count = (images * height * width) as u32;
        let is_tiled = images * height >= TILE_HEIGHT as usize && (STRIP_WIDTH as usize..=MAX_WIDTH).contains(&width);
        let tiled_width =
            if is_tiled { (width as u32 + TILE_WIDTH / 2) / TILE_WIDTH * TILE_WIDTH } else { STRIP_WIDTH };
        Self {
            count,
            width: tiled_width,
            // A small image needs all the warps that it can get.
            turns: (count >> 20).clamp(1, 4),
            strips: Divisor::new(tiled_width.div_ceil(STRIP_WIDTH) as usize),
            per_image: Divisor::new(height * width),
        }
    }
}

/// One thread's pixel. With `WARP`, the thread is a lane of a GPU warp, all of which must call its methods together.
#[derive(Clone, Copy)]
pub struct Pixel<const WARP: bool> {
    /// It may lie past the last pixel, in a lane that only takes part in exchanges.
    pub(super) slot: u32,
    pub(super) count: u32,
    pub(super) image: u32,
}

impl<const WARP: bool> Pixel<WARP> {
    #[inline(always)]
    fn at(slot: u32, pixels: &Pixels) -> Self {
        let pixel = Self { slot, count: pixels.count, image: 0 };
        Self { image: pixels.per_image.div_rem32(pixel.index() as u32).0, ..pixel }
    }

    /// The number of the pixel to read. Lanes past the end read the last one.
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        (if WARP { self.slot.min(self.count - 1) } else { self.slot }) as usize
    }

    #[inline(always)]
    pub(super) fn is_live(self) -> bool {
        !WARP || self.slot < self.count
    }

    /// Whether `condition` holds in any thread that must keep in step with this one.
    #[inline(always)]
    pub(super) fn any(self, condition: bool) -> bool {
        if WARP { warp::ballot(condition) != 0 } else { condition }
    }
}

/// What [`PerPixel`] does at each pixel.
pub trait PixelBody: Copy + Sync {
    const SHARED_BYTES: u32 = TRIPLES_END;
    const RESIDENT_BLOCKS: u32 = 8;
    const SPILL_BYTES: u32 = 0;

    /// The values that all other loads depend on.
    type Fetched: Copy;
    /// What a thread keeps from one pixel to its next.
    type Memory: Default;

    /// A copy with constants for the fields that the kernel's type fixes, so that the code for other values drops out.
    #[inline(always)]
    fn narrowed(self) -> Self {
        self
    }

    /// Only loads, so that nothing waits for them yet.
    ///
    /// # Safety
    /// As for [`Kernel::gpu`], with `pixel` in range.
    unsafe fn fetch(&self, pixel: usize) -> Self::Fetched;

    /// Fills shared memory.
    ///
    /// # Safety
    /// The whole block must call it together, once.
    #[inline(always)]
    unsafe fn prepare_block(&self) {}

    /// # Safety
    /// As for [`Kernel::gpu`], once for each pixel, after [`PixelBody::prepare_block`] if `WARP`.
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, fetched: Self::Fetched, memory: &mut Self::Memory);
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PerPixel<B> {
    pub pixels: Pixels,
    pub body: B,
}

impl<B: PixelBody> Kernel for PerPixel<B> {
    const THREADS: u32 = THREADS;
    const RESIDENT_BLOCKS: u32 = B::RESIDENT_BLOCKS;
    const SPILL_BYTES: u32 = B::SPILL_BYTES;
    const SHARED_BYTES: u32 = B::SHARED_BYTES;

    fn blocks(&self) -> usize {
        let Pixels { count, width, turns, strips, .. } = self.pixels;
        count.div_ceil(width * TILE_HEIGHT * turns) as usize * strips.get()
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Pixels { count, width, turns, strips, .. } = self.pixels;
        let (band, strip) = strips.div_rem32(thread::block_idx());
        let lane = warp::lane_id();
        let left = strip * STRIP_WIDTH + thread::thread_idx() / warp::SIZE * TILE_WIDTH;
        let step = width * TILE_HEIGHT;
        let within_tile = lane / TILE_WIDTH * width + lane % TILE_WIDTH;
        let body = self.body.narrowed();
        let mut corner = band * turns * step + left;
        let end = (corner + turns * step).min(count);
        // SAFETY: fetches are clamped into range, tiles do not overlap, and every branch is the same in the whole warp.
        unsafe {
            let mut fetched = body.fetch((corner + within_tile).min(count - 1) as usize);
            body.prepare_block();
            if left >= width {
                return;
            }
            let mut memory = B::Memory::default();
            while corner < end {
                let pixel = Pixel::<true>::at(corner + within_tile, &self.pixels);
                let current = fetched;
                corner += step;
                if corner < end {
                    fetched = body.fetch((corner + within_tile).min(count - 1) as usize);
                }
                body.run(pixel, current, &mut memory);
            }
        }
    }

    fn tasks(&self) -> usize {
        (self.pixels.count as usize).div_ceil(PIXELS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let body = self.body.narrowed();
        let mut memory = B::Memory::default();
        for index in task_range(task, PIXELS_PER_TASK, self.pixels.count as usize) {
            // SAFETY: the pixel is in range and this task's.
            unsafe { body.run(Pixel::<false>::at(index as u32, &self.pixels), body.fetch(index), &mut memory) }
        }
    }
}
