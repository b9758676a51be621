//! The backward pass of blending: takes each pixel's splats off again, back to front.
//!
//! Gradients are linear in the pixel's, so each chunk of channels goes alone. The sums of absolute values are not: for
//! those, the first chunk shades with all channels, and the others give colours only.

use glam::Vec2;

use super::blend::{Canvas, Depth, MIN_COVERAGE, MIN_PEAK, SIDE};
use super::pixel::{Moments, Row, Sample, add_product_if};
use super::splat::MOMENTS;
use super::walk::{Stop, THREADS, WALKS_PER_TASK, Walk, own_pixels, own_walk};
use crate::accumulator::Accumulator;
use crate::buffer::Input;
use crate::gpu::form::{self, Form};
use crate::gpu::warp;
use crate::kernel::{Kernel, task_range};

/// The moments that are always wanted.
const SIGNED: usize = MOMENTS - 2;
const ABSOLUTE: u32 = 1;

/// Each upstream gradient may be absent.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Unblend<const C: usize> {
    pub canvas: Canvas,
    pub d_image: Input<f32>,
    pub d_alpha: Input<f32>,
    pub d_depth: Input<f32>,
    pub wants_absolute: bool,
    /// For each splat its moments, then the gradient of its padded colour.
    pub rows: Accumulator,
    pub d_background: Accumulator,
}

/// A pixel behind its last splat.
#[derive(Clone, Copy)]
struct Start<const C: usize> {
    gradient: [f32; C],
    transmittance: f32,
    behind: f32,
    end: u32,
}

/// A splat at a lane's two pixels.
struct Seen<const C: usize> {
    stop: Stop<C>,
    row: Row,
    samples: [Sample; 2],
    blended: [bool; 2],
}

impl<const C: usize> Unblend<C> {
    #[inline(always)]
    fn shades_all(&self, wants_absolute: bool) -> bool {
        C > 4 && wants_absolute && self.canvas.lists.chunks::<C>() > 1
    }

    /// The gradient of a blended sum.
    ///
    /// # Safety
    /// `pixel` must be in range.
    #[inline(always)]
    unsafe fn d_channel(&self, pixel: usize, channel: usize) -> f32 {
        let Canvas { channels, depth, endings, .. } = self.canvas;
        // SAFETY: the caller's contract.
        unsafe {
            if channel < channels && self.d_image.is_present() {
                self.d_image.read(pixel * channels + channel)
            } else if channel != channels || !self.d_depth.is_present() {
                0.0
            } else if depth == Depth::Expected {
                self.d_depth.read(pixel)
                    * crate::math::float::recip((1.0 - f32::from_bits(endings.read(2 * pixel))).max(MIN_COVERAGE))
            } else {
                self.d_depth.read(pixel)
            }
        }
    }

    /// The product of a pixel's gradient and a colour, over the channels past the first chunk.
    ///
    /// # Safety
    /// `pixel` must be in range.
    #[inline(always)]
    unsafe fn other_shade(&self, pixel: Option<usize>, color: impl Fn(usize) -> f32) -> f32 {
        let Some(pixel) = pixel else { return 0.0 };
        // SAFETY: the caller's contract.
        let product = |channel| color(channel) * unsafe { self.d_channel(pixel, channel) };
        (C..self.canvas.lists.color_stride as usize).map(product).sum()
    }

    /// # Safety
    /// The stop must be the walk's, and the pixel in range.
    #[inline(always)]
    unsafe fn other_shade_of(&self, pixel: Option<usize>, stop: &Stop<C>) -> f32 {
        let lists = &self.canvas.lists;
        // SAFETY: the caller's contract.
        unsafe {
            self.other_shade(pixel, |channel| {
                lists.colors.read(stop.id as usize * lists.color_stride as usize + channel)
            })
        }
    }

    /// # Safety
    /// The pixel must be the walk's.
    #[inline(always)]
    unsafe fn start(&self, walk: &Walk<'_, C>, pixel: Option<usize>, shades_all: bool) -> Start<C> {
        let canvas = &self.canvas;
        let Some(pixel) = pixel else { return Start { gradient: [0.0; C], transmittance: 0.0, behind: 0.0, end: 0 } };
        // SAFETY: the caller's contract.
        unsafe {
            let [bits, end] = canvas.endings.read_wide(2 * pixel);
            let transmittance = f32::from_bits(bits);
            let mut gradient = [0.0; C];
            let mut shade = 0.0;
            for slot in 0..C {
                gradient[slot] = self.d_channel(pixel, walk.first_channel + slot);
                shade += gradient[slot] * canvas.background(walk.view, walk.first_channel + slot);
            }
            if walk.first_channel == 0 {
                if shades_all {
                    shade += self.other_shade(Some(pixel), |channel| canvas.background(walk.view, channel));
                }
                if self.d_alpha.is_present() {
                    shade -= self.d_alpha.read(pixel);
                }
                if canvas.depth == Depth::Expected && self.d_depth.is_present() && end > 0 {
                    shade +=
                        self.d_channel(pixel, canvas.channels) * canvas.depth_sums.read(pixel) / (1.0 - transmittance);
                }
            }
            Start { gradient, transmittance, behind: transmittance * shade, end }
        }
    }

    #[inline(always)]
    fn row_start(&self, id: u32) -> usize {
        id as usize * (MOMENTS + self.canvas.lists.color_stride as usize)
    }

    /// Takes a splat off this lane's two pixels. Gives their signed moments, colours and absolute moments, in that order.
    ///
    /// # Safety
    /// The stop must be the walk's, and the pixels this lane's.
    #[inline(always)]
    unsafe fn take_off(&self, walk: &Walk<'_, C>, seen: &Seen<C>, pixels: &mut [Start<C>; 2]) -> [f32; 24] {
        let Seen { stop, row, samples, blended } = seen;
        let shades_all = self.shades_all(form::has_path(ABSOLUTE));
        let (mut moments, mut d_color, mut others) = (Moments::NONE, [0.0; C], [-0.0; 2]);
        if shades_all && walk.first_channel == 0 {
            let (column, line) = own_pixels();
            // SAFETY: the caller's contract.
            others = unsafe { [0, 1].map(|side| self.other_shade_of(walk.pixel(column + side, line), stop)) };
        }
        for side in 0..2 {
            let Start { gradient, transmittance, behind, .. } = &mut pixels[side];
            let shade = (0..C).fold(others[side], |sum, slot| sum + stop.color[slot] * gradient[slot]);
            let (weight, d_log_alpha) = samples[side].unblend(blended[side], shade, transmittance, behind);
            let counts = !shades_all || walk.first_channel == 0;
            moments.add(&stop.splat, row, samples[side], if counts { d_log_alpha } else { 0.0 });
            for slot in 0..C {
                d_color[slot] = add_product_if(blended[side], weight, gradient[slot], d_color[slot]);
            }
        }
        let moments = moments.finish(&stop.splat, row);
        let mut values = [0.0; 24];
        values[..SIGNED].copy_from_slice(&moments[..SIGNED]);
        values[SIGNED..SIGNED + C].copy_from_slice(&d_color);
        values[SIGNED + C..MOMENTS + C].copy_from_slice(&moments[SIGNED..]);
        values
    }

    /// The cell of a splat's row for this lane's sum, or `u32::MAX`, when `G` splats are summed together.
    #[inline(always)]
    fn own_cell<const G: usize>(walk: &Walk<'_, C>) -> u32 {
        let index = warp::lane_id() as usize / G;
        let cell = if index < SIGNED {
            index
        } else if index < SIGNED + C {
            index + MOMENTS - SIGNED + walk.first_channel
        } else {
            index - C
        };
        // Opaque, or it would be worked out again for each splat.
        form::opaque(if index < C + if form::has_path(ABSOLUTE) { MOMENTS } else { SIGNED } {
            cell as u32
        } else {
            u32::MAX
        })
    }

    /// Takes off the `count` staged splats, `G` at a time, which is 1 or 2. Two overlap their waits and share their sums.
    ///
    /// # Safety
    /// The whole warp must call it, for the batch that is being visited, with its own pixels.
    #[inline(always)]
    unsafe fn take_batch<const G: usize>(
        &self,
        walk: &Walk<'_, C>,
        count: u32,
        centre: Vec2,
        pixels: &mut [Start<C>; 2],
    ) {
        let (mut first, cell) = (0, Self::own_cell::<G>(walk));
        while first < count {
            let see = |slot: u32| {
                // SAFETY: the slot is clamped to the batch.
                let stop = unsafe { Walk::<C>::staged(if slot == first { slot } else { slot.min(count - 1) }) };
                let row = Row::new(&stop.splat, centre.y);
                let samples = [row.at(&stop.splat, centre.x), row.at(&stop.splat, centre.x + 1.0)];
                let position = if slot < count { stop.position } else { u32::MAX };
                let blended = [0, 1].map(|side| samples[side].is_hit() & (position < pixels[side].end));
                Seen { stop, row, samples, blended }
            };
            let seen = [see(first), see(first + G as u32 - 1)];
            first += G as u32;
            if warp::ballot(seen[0].blended[0] | seen[0].blended[1] | seen[1].blended[0] | seen[1].blended[1]) == 0 {
                continue;
            }
            let (mut ids, mut values) = ([0; G], [[0.0; 24]; G]);
            // SAFETY: the caller's contract.
            unsafe {
                for own in 0..G {
                    (ids[own], values[own]) = (seen[own].stop.id, self.take_off(walk, &seen[own], pixels));
                }
                let dealt: [f32; 32] = core::array::from_fn(|slot| values[slot % G][slot / G % 24]);
                let sum = match form::has_path(ABSOLUTE) {
                    true => warp::sum_each(&dealt[..G * (MOMENTS + C)]),
                    false => warp::sum_each(&dealt[..G * (SIGNED + C)]),
                };
                if cell != u32::MAX {
                    let id = if warp::lane_id().is_multiple_of(G as u32) { ids[0] } else { ids[G - 1] };
                    self.rows.add(self.row_start(id) + cell as usize, [sum]);
                }
            }
        }
    }

    /// # Safety
    /// `slot` must be below `C`.
    #[inline(always)]
    unsafe fn add_background(&self, walk: &Walk<'_, C>, slot: usize, sum: f32) {
        let channel = walk.first_channel + slot;
        if channel < self.canvas.channels {
            // SAFETY: the view and the channel are in range.
            unsafe { self.d_background.add(walk.view as usize * self.canvas.channels + channel, [sum]) }
        }
    }

    /// # Safety
    /// The walk must be of this kernel's lists.
    #[inline(always)]
    unsafe fn region_on_cpu(&self, walk: &Walk<'_, C>) {
        let shades_all = self.shades_all(self.wants_absolute);
        let xs: [f32; SIDE] = core::array::from_fn(|column| walk.centre(column as u32, 0).x);
        let mut gradients = [[[0.0; SIDE]; C]; SIDE];
        let [mut transmittance, mut behind] = [[[0.0; SIDE]; SIDE]; 2];
        let mut ends = [[0; SIDE]; SIDE];
        let mut d_background = [0.0; C];
        // SAFETY: the pixels and the stops are the walk's.
        unsafe {
            for (x, y) in (0..SIDE * SIDE).map(|index| (index % SIDE, index / SIDE)) {
                let start = self.start(walk, walk.pixel(x as u32, y as u32), shades_all);
                (transmittance[y][x], behind[y][x], ends[y][x]) = (start.transmittance, start.behind, start.end);
                for slot in 0..C {
                    gradients[y][slot][x] = start.gradient[slot];
                    d_background[slot] += start.transmittance * start.gradient[slot];
                }
            }
            (0..C).for_each(|slot| self.add_background(walk, slot, d_background[slot]));
            let row_ends = ends.map(|row| row.into_iter().max().unwrap_or(0));
            for position in (0..row_ends.into_iter().max().unwrap_or(0)).rev() {
                let Some(stop) = walk.stop(position) else { continue };
                let mut moments = [[0.0; SIDE]; MOMENTS];
                let mut d_color = [[0.0; SIDE]; C];
                for y in 0..SIDE {
                    let row = Row::new(&stop.splat, walk.centre(0, y as u32).y);
                    if row.peak < MIN_PEAK || position >= row_ends[y] {
                        continue;
                    }
                    let mut shades = [0.0; SIDE];
                    if shades_all && walk.first_channel == 0 {
                        shades = core::array::from_fn(|x| self.other_shade_of(walk.pixel(x as u32, y as u32), &stop));
                    }
                    for x in 0..SIDE {
                        let sample = row.at(&stop.splat, xs[x]);
                        let is_blended = sample.is_hit() & (position < ends[y][x]);
                        let shade = (0..C).fold(shades[x], |sum, slot| sum + stop.color[slot] * gradients[y][slot][x]);
                        let (weight, d_log_alpha) =
                            sample.unblend(is_blended, shade, &mut transmittance[y][x], &mut behind[y][x]);
                        let mut own = Moments::NONE;
                        own.add(&stop.splat, &row, sample, d_log_alpha);
                        let own = own.finish(&stop.splat, &row);
                        (0..MOMENTS).for_each(|moment| moments[moment][x] += own[moment]);
                        for slot in 0..C {
                            d_color[slot][x] =
                                add_product_if(is_blended, weight, gradients[y][slot][x], d_color[slot][x]);
                        }
                    }
                    // Lanes that live in memory are vectorised; in registers each would be summed alone.
                    core::hint::black_box((&mut moments, &mut d_color));
                }
                let total = |[a, b, c, d, e, f, g, h]: [f32; SIDE]| ((a + e) + (c + g)) + ((b + f) + (d + h));
                if !shades_all || walk.first_channel == 0 {
                    self.rows.add(self.row_start(stop.id), moments.map(total));
                }
                self.rows.add(self.row_start(stop.id) + MOMENTS + walk.first_channel, d_color.map(total));
            }
        }
    }
}

impl<const C: usize> Kernel for Unblend<C> {
    const THREADS: u32 = THREADS;
    // Left to itself, the assembler spills for 16 channels.
    const RESIDENT_BLOCKS: u32 = if C > 4 { 3 } else { 0 };
    const SHARED_BYTES: u32 = Walk::<C>::SHARED_BYTES;

    fn form(&self) -> Form {
        Form { paths: if self.wants_absolute { ABSOLUTE } else { 0 }, variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.canvas.lists.walks::<C>() / (THREADS / warp::SIZE) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let shades_all = self.shades_all(form::has_path(ABSOLUTE));
        // SAFETY: the walk is this warp's, and its pixels' ends are within it.
        unsafe {
            let Some(walk) = self.canvas.lists.walk::<C>(own_walk()) else { return };
            let (column, line) = own_pixels();
            let centre = walk.centre(column, line);
            let mut pixels = [
                self.start(&walk, walk.pixel(column, line), shades_all),
                self.start(&walk, walk.pixel(column + 1, line), shades_all),
            ];
            if self.d_background.is_wanted() {
                let share = |side: usize, slot: usize| pixels[side].transmittance * pixels[side].gradient[slot];
                let sum = warp::sum_each(&core::array::from_fn::<_, C, _>(|slot| share(0, slot) + share(1, slot)));
                if (warp::lane_id() as usize) < C {
                    self.add_background(&walk, warp::lane_id() as usize, sum);
                }
            }
            let end =
                (0..5).fold(pixels[0].end.max(pixels[1].end), |end, level| end.max(warp::shuffle_xor(end, 1 << level)));
            walk.for_each_batch(
                end,
                true,
                #[inline(always)]
                |count| {
                    if C <= 4 {
                        self.take_batch::<2>(&walk, count, centre, &mut pixels);
                    } else {
                        self.take_batch::<1>(&walk, count, centre, &mut pixels);
                    }
                    true
                },
            );
        }
    }

    fn tasks(&self) -> usize {
        self.canvas.lists.walks::<C>() / WALKS_PER_TASK
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        for index in task_range(task, WALKS_PER_TASK, usize::MAX) {
            // SAFETY: the index is in range.
            unsafe {
                if let Some(walk) = self.canvas.lists.walk::<C>(index) {
                    self.region_on_cpu(&walk);
                }
            }
        }
    }
}
