//! Blends each pixel's splats, front to back. A warp, or the CPU's vectors, take a region of 8 by 8 pixels.

use super::pixel::{Row, add_product_if};
use super::splat::REGION;
use super::walk::{Lists, THREADS, WALKS_PER_TASK, Walk, own_pixels, own_walk};
use crate::buffer::{Input, Output, Sink};
use crate::gpu::warp;
use crate::kernel::{Kernel, task_range};

pub(super) const SIDE: usize = REGION as usize;
pub(super) const MIN_COVERAGE: f32 = 1e-10;
/// Below this `log₂ α`, no pixel of a row is blended.
pub(super) const MIN_PEAK: f32 = -8.0;

/// What the channel after the image's holds.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    None,
    Sum,
    Expected,
}

/// What both passes know of the picture.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Canvas {
    pub lists: Lists,
    /// `[V, channels]`, or absent.
    pub background: Input<f32>,
    pub channels: usize,
    pub depth: Depth,
    /// Two words for each pixel: its last transmittance, and the position after its last splat.
    pub endings: Output<u32>,
    /// For each pixel, if the depth is the expected one.
    pub depth_sums: Output<f32>,
}

impl Canvas {
    /// # Safety
    /// `view` must be in range.
    #[inline(always)]
    pub(super) unsafe fn background(&self, view: u32, channel: usize) -> f32 {
        let is_given = self.background.is_present() && channel < self.channels;
        // SAFETY: the caller's contract.
        if is_given { unsafe { self.background.read(view as usize * self.channels + channel) } } else { 0.0 }
    }
}

/// Takes `C` channels at a time. Each output may be absent.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Blend<const C: usize> {
    pub canvas: Canvas,
    pub image: Output<f32>,
    pub alpha: Output<f32>,
    pub depth: Output<f32>,
}

impl<const C: usize> Blend<C> {
    /// # Safety
    /// The pixel must be this thread's, in this walk.
    #[inline(always)]
    unsafe fn finish(&self, walk: &Walk<'_, C>, pixel: usize, sums: [f32; C], transmittance: f32, end: u32) {
        let canvas = &self.canvas;
        let transmittance = transmittance.abs();
        // SAFETY: the caller's contract; each chunk writes its own channels, and the first the rest.
        unsafe {
            let value =
                |slot: usize| sums[slot] + transmittance * canvas.background(walk.view, walk.first_channel + slot);
            let start = pixel * canvas.channels + walk.first_channel;
            let is_wide = C > 4 && canvas.channels.is_multiple_of(4);
            for slot in 0..C {
                if walk.first_channel + slot >= canvas.channels {
                } else if !is_wide {
                    Sink::set(self.image).put(start + slot, [value(slot)]);
                } else if slot % 4 == 0 {
                    let quad = [value(slot), value((slot + 1) % C), value((slot + 2) % C), value((slot + 3) % C)];
                    Sink::set(self.image).put_wide(start + slot, quad);
                }
            }
            let depth_slot = canvas.channels.wrapping_sub(walk.first_channel);
            if canvas.depth != Depth::None && depth_slot < C {
                let mut depth = (0..C).fold(0.0, |sum, slot| sum + if slot == depth_slot { sums[slot] } else { 0.0 });
                if canvas.depth == Depth::Expected {
                    canvas.depth_sums.write(pixel, depth);
                    depth /= (1.0 - transmittance).max(MIN_COVERAGE);
                }
                Sink::set(self.depth).put(pixel, [depth]);
            }
            if walk.first_channel == 0 {
                Sink::set(self.alpha).put(pixel, [1.0 - transmittance]);
                canvas.endings.write_wide(2 * pixel, [transmittance.to_bits(), end]);
            }
        }
    }

    /// # Safety
    /// The walk must be this task's.
    #[inline(always)]
    unsafe fn region_on_cpu(&self, walk: &Walk<'_, C>) {
        let pixel = |column: usize, row: usize| walk.pixel(column as u32, row as u32);
        let xs: [f32; SIDE] = core::array::from_fn(|column| walk.centre(column as u32, 0).x);
        let mut transmittance: [[f32; SIDE]; SIDE] = core::array::from_fn(|row| {
            core::array::from_fn(|column| if pixel(column, row).is_some() { 1.0 } else { -1.0 })
        });
        let mut sums = [[[0.0; SIDE]; C]; SIDE];
        let mut ends = [[0; SIDE]; SIDE];
        let mut visited = 0u32;
        for position in 0..walk.len {
            let Some(stop) = walk.stop(position) else { continue };
            for y in 0..SIDE {
                let row = Row::new(&stop.splat, walk.centre(0, y as u32).y);
                if row.peak < MIN_PEAK {
                    continue;
                }
                for x in 0..SIDE {
                    let (is_blended, weight) = row.at(&stop.splat, xs[x]).blend(&mut transmittance[y][x]);
                    ends[y][x] = ends[y][x].max(if is_blended { position + 1 } else { 0 });
                    for channel in 0..C {
                        sums[y][channel][x] =
                            add_product_if(is_blended, weight, stop.color[channel], sums[y][channel][x]);
                    }
                }
            }
            visited += 1;
            if visited.is_multiple_of(8)
                && transmittance.as_flattened().iter().fold(true, |all, &left| all & (left < 0.0))
            {
                break;
            }
        }
        for (x, y) in (0..SIDE * SIDE).map(|index| (index % SIDE, index / SIDE)) {
            if let Some(pixel) = pixel(x, y) {
                let sums = core::array::from_fn(|channel| sums[y][channel][x]);
                // SAFETY: the caller's contract.
                unsafe { self.finish(walk, pixel, sums, transmittance[y][x], ends[y][x]) }
            }
        }
    }
}

impl<const C: usize> Kernel for Blend<C> {
    const THREADS: u32 = THREADS;
    // Left to itself, the assembler spills for 16 channels.
    const RESIDENT_BLOCKS: u32 = if C > 4 { 4 } else { 0 };
    const SHARED_BYTES: u32 = Walk::<C>::SHARED_BYTES;

    fn blocks(&self) -> usize {
        self.canvas.lists.walks::<C>() / (THREADS / warp::SIZE) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        // SAFETY: the walk is this warp's, and each of its pixels one lane's.
        unsafe {
            let Some(walk) = self.canvas.lists.walk::<C>(own_walk()) else { return };
            let (column, row) = own_pixels();
            let centre = walk.centre(column, row);
            let mut transmittance =
                [0, 1].map(|side| if walk.pixel(column + side, row).is_some() { 1.0 } else { -1.0f32 });
            let mut sums = [[0.0; C]; 2];
            let mut lasts = [u32::MAX; 2];
            walk.for_each_batch(
                walk.len,
                false,
                #[inline(always)]
                |count| {
                    for slot in 0..count {
                        let stop = Walk::<C>::staged(slot);
                        let row = Row::new(&stop.splat, centre.y);
                        for side in 0..2 {
                            let x = if side == 0 { centre.x } else { centre.x + 1.0 };
                            let (is_blended, weight) = row.at(&stop.splat, x).blend(&mut transmittance[side]);
                            lasts[side] = if is_blended { stop.position } else { lasts[side] };
                            for channel in 0..C {
                                sums[side][channel] =
                                    add_product_if(is_blended, weight, stop.color[channel], sums[side][channel]);
                            }
                        }
                    }
                    warp::ballot(transmittance[0].max(transmittance[1]) > 0.0) != 0
                },
            );
            if let Some(pixel) = walk.pixel(column, row) {
                self.finish(&walk, pixel, sums[0], transmittance[0], lasts[0].wrapping_add(1));
            }
            if let Some(pixel) = walk.pixel(column + 1, row) {
                self.finish(&walk, pixel, sums[1], transmittance[1], lasts[1].wrapping_add(1));
            }
        }
    }

    fn tasks(&self) -> usize {
        self.canvas.lists.walks::<C>() / WALKS_PER_TASK
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        for index in task_range(task, WALKS_PER_TASK, usize::MAX) {
            // SAFETY: these walks are this task's.
            unsafe {
                if let Some(walk) = self.canvas.lists.walk::<C>(index) {
                    self.region_on_cpu(&walk);
                }
            }
        }
    }
}
