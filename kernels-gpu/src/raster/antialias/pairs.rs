//! The dense half of antialiasing: copying the image, and listing the few pairs of pixels that a silhouette parts.

use super::crossing::Rendering;
use crate::buffer::{Input, Output, Sink, Write};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::raster::pair_list::{Pair, reserve};

const THREADS: u32 = 128;
/// Pixels for each GPU thread, to keep enough loads in flight.
const TURNS: u32 = 4;
const BLOCK_PIXELS: u32 = THREADS * TURNS;
const WARP_PIXELS: u32 = warp::SIZE * TURNS;
const TASK_PIXELS: usize = 4096;

/// Copies or adds an image.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PassThrough {
    /// `[pixels, channels]`, as is the target.
    pub source: Input<f32>,
    pub target: Sink,
    pub pixels: usize,
    pub channels: usize,
}

impl Kernel for PassThrough {
    const THREADS: u32 = THREADS;

    fn blocks(&self) -> usize {
        self.pixels.div_ceil(BLOCK_PIXELS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        const { assert!(TURNS == 4, "a thread moves a quad for each channel") };
        let block = thread::block_idx() as usize;
        let index = thread::thread_idx() as usize;
        let len = self.target.target.count();
        let quads = task_range(block, THREADS as usize * self.channels, len / 4);
        let mut first = quads.start + index;
        // SAFETY: reads are clamped to the block's last quad, and each quad and each float after them has one writer.
        unsafe {
            while first < quads.end {
                let quad = |turn: usize| first + turn * THREADS as usize;
                let values: [[f32; 4]; 4] =
                    core::array::from_fn(|turn| self.source.read_wide(quad(turn).min(quads.end - 1) * 4));
                for turn in 0..4 {
                    if quad(turn) < quads.end {
                        self.target.put_wide(quad(turn) * 4, values[turn]);
                    }
                }
                first = quad(4);
            }
            if block == 0 && index < len % 4 {
                self.target.put(len - 1 - index, [self.source.read(len - 1 - index)]);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.pixels.div_ceil(TASK_PIXELS)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let floats = task_range(task, TASK_PIXELS * self.channels, self.pixels * self.channels);
        // SAFETY: the floats are in range and this task's.
        let buffers = || unsafe { (self.target.target.slice(floats.clone()), self.source.slice(floats.clone())) };
        match self.target.write {
            Write::Skip => {}
            Write::Set => {
                let (target, source) = buffers();
                target.copy_from_slice(source);
            }
            Write::Add => {
                let (target, source) = buffers();
                target.iter_mut().zip(source).for_each(|(sum, term)| *sum += term);
            }
        }
    }
}

/// Lists the pairs that have a crossing, in no fixed order. It does the copy too, which hides its waiting.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindPairs {
    pub rendering: Rendering,
    /// Over the same pixels.
    pub copy: PassThrough,
    /// The number of pairs, zeroed, and then room for two for each pixel.
    pub pairs: Output<i32>,
}

impl Kernel for FindPairs {
    const THREADS: u32 = THREADS;
    const RESIDENT_BLOCKS: u32 = 10;
    /// One word, for a quarter more warps.
    const SPILL_BYTES: u32 = 8;
    const SHARED_BYTES: u32 = 2 * BLOCK_PIXELS * 4;

    fn blocks(&self) -> usize {
        self.copy.blocks()
    }

    /// A warp gathers the pairs whose triangles differ, so that all its lanes have one to examine.
    #[inline(always)]
    unsafe fn gpu(&self) {
        let Rendering { frame, triangles, .. } = &self.rendering;
        let lane = warp::lane_id();
        let first_of_warp = thread::thread_idx() / warp::SIZE * WARP_PIXELS;
        let pixel = |turn: usize| thread::block_idx() * BLOCK_PIXELS + first_of_warp + turn as u32 * warp::SIZE + lane;
        let candidates = Shared::<u32>::at(first_of_warp * 2 * 4);
        let lanes_below = (1 << lane) - 1;
        // SAFETY: reads are clamped to the last pixel, so pixels past it differ from no neighbour. The candidates are this
        // warp's, at most two for each pixel. The whole warp reaches each exchange.
        unsafe {
            let read = |pixel: u32| triangles.read(pixel.min(frame.pixels - 1) as usize);
            let seen: [[i32; 3]; TURNS as usize] = core::array::from_fn(|turn| {
                [read(pixel(turn)), read(pixel(turn) + 1), read(pixel(turn) + frame.width)]
            });
            self.copy.gpu();

            let mut count = 0;
            for turn in 0..TURNS as usize {
                for axis in 0..2 {
                    let differs = seen[turn][0] != seen[turn][1 + axis];
                    let lanes = warp::ballot(differs);
                    if differs {
                        candidates
                            .write(count + (lanes & lanes_below).count_ones(), Pair::new(pixel(turn), axis == 1).0);
                    }
                    count += lanes.count_ones();
                }
            }
            warp::sync_warp();

            let mut done = 0;
            while done < count {
                let pair = candidates.read((done + lane).min(count - 1));
                let crosses = done + lane < count && self.rendering.crossing(Pair(pair)).is_some();
                let lanes = warp::ballot(crosses);
                if lanes != 0 {
                    let first =
                        warp::shuffle(if lane == 0 { reserve(self.pairs, lanes.count_ones()) as u32 } else { 0 }, 0);
                    if crosses {
                        self.pairs.write((first + (lanes & lanes_below).count_ones()) as usize, pair as i32);
                    }
                }
                done += warp::SIZE;
            }
        }
    }

    fn tasks(&self) -> usize {
        self.copy.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        const GROUP: usize = u64::BITS as usize;
        let Rendering { frame, triangles, .. } = &self.rendering;
        let total = self.copy.pixels;
        // SAFETY: both pixels of each pair are in range, and each pair is listed at most once.
        unsafe {
            self.copy.cpu(task);
            for start in task_range(task, TASK_PIXELS, total).step_by(GROUP) {
                for axis in 0..2 {
                    let next = (start + if axis == 1 { frame.width as usize } else { 1 }).min(total);
                    let neighbours = triangles.slice(next..total.min(next + GROUP));
                    let compared = triangles.slice(start..total).iter().zip(neighbours).enumerate();
                    let mut differing = compared.fold(0, |bits, (bit, (a, b))| bits | u64::from(a != b) << bit);
                    while differing != 0 {
                        let pair = Pair::new(start as u32 + differing.trailing_zeros(), axis == 1);
                        if self.rendering.crossing(pair).is_some() {
                            self.pairs.write(reserve(self.pairs, 1), pair.0 as i32);
                        }
                        differing &= differing - 1;
                    }
                }
            }
        }
    }
}
