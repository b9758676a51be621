//! Both passes on the GPU, with a warp for each ray.

use glam::Vec3;

use super::walker::{BATCH, MEDIUM, SHORT, Walker};
use super::{DETERMINISTIC, Pixel, Render, RenderBackward};
use crate::accumulator::{Accumulator, Mode};
use crate::gpu::form::has_path;
use crate::gpu::shared::Shared;
use crate::gpu::warp;
use crate::volume::composite::{goes_on, scan_backward};
use crate::volume::lattice::{Cell, Channels, weighted};
use crate::volume::ray::PathGradient;
use crate::volume::spread::{CellStage, NodeSum};

/// A cell and four gradients for each lane's sample.
pub const STAGE_BYTES: u32 = CellStage::BYTES + 16 * warp::SIZE;
/// Its place among those gradients, after the colour's.
const DENSITY_CHANNEL: u32 = 3;

const LONG: u32 = MEDIUM * warp::SIZE;
const _: () = assert!((LONG * warp::SIZE) as usize == super::MAX_STEPS);

#[inline(always)]
fn sum_over_warp(vector: Vec3) -> Vec3 {
    Vec3::new(warp::sum(vector.x), warp::sum(vector.y), warp::sum(vector.z))
}

/// # Safety
/// The ray must be in range and this warp's, and the whole warp must call it.
#[inline(always)]
pub unsafe fn forward(render: &Render, ray: usize) {
    let scene = &render.scene;
    let mut pixel = Pixel::default();
    let mut transmittance = 1.0;
    let (mut first, mut is_met) = (0, false);
    // SAFETY: the caller passes a ray of this warp's own.
    unsafe {
        let mut walker = Walker::new(scene, ray);
        while first < walker.path.steps && goes_on(transmittance, scene.stop) {
            walker.scout(first);
            if !walker.is_busy(first) {
                first = walker.skip_empty(first);
                continue;
            }
            if let Some(sample) = walker.take(first, &mut transmittance) {
                is_met = true;
                if let Some((weight, color)) = sample.shade(scene) {
                    pixel.add(weight, color, sample.t);
                }
            }
            first += warp::SIZE;
        }
        if is_met {
            pixel = Pixel { rgb: sum_over_warp(pixel.rgb), depth: warp::sum(pixel.depth) };
        }
        if warp::lane_id() == 0 {
            render.put(ray, pixel, transmittance);
        }
    }
}

/// Some steps of a ray, and the transmittance before them.
#[derive(Clone, Copy)]
struct Stretch {
    first: u32,
    end: u32,
    transmittance: f32,
}

/// A stretch cut into at most 32 pieces of `LEN` steps, to be taken from back to front. Lane `i` holds the
/// transmittance before piece `i`, so this takes no memory.
struct Checkpoints<const LEN: u32> {
    whole: Stretch,
    /// A bit for each piece that is still to be taken, and that may hold samples.
    pending: u32,
}

impl<const LEN: u32> Checkpoints<LEN> {
    /// Marches up to the last piece, which is not at all if there is only one. The stretch is not empty.
    #[inline(always)]
    fn record(walker: &mut Walker, whole: Stretch) -> Self {
        let last = (whole.end - whole.first - 1) / LEN;
        let mut offset = 0;
        let mut transmittance = whole.transmittance;
        let mut checkpoints = Self { whole, pending: 0 };
        let stop = walker.scene.stop;
        while offset < last * LEN && goes_on(transmittance, stop) {
            // A stretch of short pieces is scouted as a whole, by the caller.
            if LEN > SHORT {
                walker.scout(whole.first + offset);
            }
            if !walker.is_busy(whole.first + offset) {
                offset = walker.skip_empty(whole.first + offset) - whole.first;
                continue;
            }
            if walker.take(whole.first + offset, &mut transmittance).is_some() {
                checkpoints.pending |= 1 << (offset / LEN);
                if warp::lane_id() > offset / LEN {
                    checkpoints.whole.transmittance = transmittance;
                }
            }
            offset += warp::SIZE;
        }
        let may_hold = LEN > SHORT || walker.is_busy(whole.first + last * LEN);
        checkpoints.pending |= u32::from(may_hold & goes_on(transmittance, stop)) << last;
        checkpoints
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Stretch> {
        let piece = self.pending.checked_ilog2()?;
        self.pending ^= 1 << piece;
        let first = self.whole.first + piece * LEN;
        let transmittance = warp::shuffle(self.whole.transmittance, piece);
        Some(Stretch { first, end: self.whole.end.min(first + LEN), transmittance })
    }
}

/// Hands the gradients of a ray's samples to the grids. Each lane follows one corner in one channel.
struct Spreader {
    /// This lane's grid, and its channel there.
    grid: Accumulator,
    channel: Channels<1>,
    sum: NodeSum<1>,
}

impl Spreader {
    #[inline(always)]
    fn new<const RAYS: bool>(pass: &RenderBackward<RAYS>) -> Self {
        let (mut grid, channel) = match warp::lane_id() % 4 {
            DENSITY_CHANNEL => (pass.d_density, Channels::ALL),
            first => (pass.d_color, Channels { first, count: 3 }),
        };
        if !has_path(DETERMINISTIC) {
            grid.mode = if grid.is_wanted() { Mode::Atomic } else { Mode::Skip };
        }
        Self { grid, channel, sum: NodeSum::EMPTY }
    }

    /// Takes in the sample of each lane where it `counts`, from back to front.
    ///
    /// # Safety
    /// The cell must be the lattice's, and the block be this one warp, all of which calls it.
    #[inline(always)]
    unsafe fn spread(&mut self, cell: &Cell, gradients: [f32; 4], counts: bool) {
        let lane = warp::lane_id();
        let cells = CellStage::at(0);
        let staged_gradients = Shared::at(CellStage::BYTES);
        let counting = warp::ballot(counts);
        let own_slot = (counting >> lane >> 1).count_ones();
        let len = counting.count_ones();
        let mut first = 0;
        // SAFETY: the block is this one warp, slots below `len` have one writer, and barriers part writes from reads.
        unsafe {
            if counts {
                cells.write(own_slot, cell);
                staged_gradients.write4(4 * own_slot, gradients);
            }
            warp::sync_warp();
            while first < len {
                let mut batch = [(0, [0.0]); BATCH];
                for turn in 0..BATCH {
                    let slot = (first + turn as u32).min(len - 1);
                    let (node, weight) = cells.read(slot, lane / 4);
                    let gradient = staged_gradients.read(4 * slot + lane % 4);
                    batch[turn] = (node, weighted([gradient], if first + (turn as u32) < len { weight } else { 0.0 }));
                }
                for turn in 0..BATCH {
                    self.sum.push(batch[turn].0, batch[turn].1, |node, sum| self.channel.add(&self.grid, node, sum));
                }
                first += BATCH as u32;
            }
            warp::sync_warp();
        }
    }
}

/// # Safety
/// The ray must be in range and this warp's, and the whole warp must call it.
#[inline(always)]
pub unsafe fn backward<const RAYS: bool>(pass: &RenderBackward<RAYS>, ray: usize) {
    // SAFETY: the caller's contract.
    unsafe {
        let own = march_back(pass, ray);
        if RAYS {
            let d_path = PathGradient {
                start: sum_over_warp(own.start),
                stride: sum_over_warp(own.stride),
                t_start: warp::sum(own.t_start),
                t_stride: warp::sum(own.t_stride),
            };
            if warp::lane_id() == 0 {
                pass.put_ray(ray, &pass.scene.path(ray), &d_path);
            }
        }
    }
}

/// Marches forward through the densities alone to record checkpoints, then back over the steps that hold samples. With
/// `RAYS`, it gives this lane's part of the gradient of the path.
///
/// # Safety
/// The ray must be in range, and the whole warp must call it.
#[inline(always)]
unsafe fn march_back<const RAYS: bool>(pass: &RenderBackward<RAYS>, ray: usize) -> PathGradient {
    let mut d_path = PathGradient::default();
    let scene = &pass.scene;
    let mut spreader = Spreader::new(pass);
    // SAFETY: the caller passes a ray in range.
    let (mut walker, (d_pixel, mut behind)) = unsafe { (Walker::new(scene, ray), pass.upstream(ray)) };
    let whole = Stretch { first: 0, end: walker.path.steps, transmittance: 1.0 };
    if whole.end == 0 {
        return d_path;
    }
    let mut long = Checkpoints::<LONG>::record(&mut walker, whole);
    while let Some(stretch) = long.pop() {
        let mut medium = Checkpoints::<MEDIUM>::record(&mut walker, stretch);
        while let Some(stretch) = medium.pop() {
            walker.scout(stretch.first);
            let mut short = Checkpoints::<SHORT>::record(&mut walker, stretch);
            while let Some(Stretch { first, mut transmittance, .. }) = short.pop() {
                let Some(sample) = walker.take(first, &mut transmittance) else { continue };
                // SAFETY: the walker's scene is this one.
                let shaded = unsafe { sample.shade(scene) };
                let (d_weight, d_color) = match shaded {
                    Some((weight, color)) => d_pixel.add_backward(weight, pass.if_seen(color), sample.t),
                    None => (0.0, Vec3::ZERO),
                };
                let d_density = scan_backward(sample.alpha, sample.front, d_weight, &mut behind) * sample.alpha_by_raw;
                if RAYS && sample.dims {
                    // SAFETY: the position is the lattice's.
                    let d_point = unsafe { pass.point_backward(sample.position, d_density, d_color, shaded.is_some()) };
                    let d_t = shaded.map_or(0.0, |(weight, _)| d_pixel.depth * weight);
                    d_path.add(first + warp::lane_id(), d_point, d_t);
                }
                if RAYS && !pass.d_density.is_wanted() && !pass.d_color.is_wanted() {
                    continue;
                }
                let cell = scene.lattice.cell(sample.position);
                let gradients = [d_color.x, d_color.y, d_color.z, d_density];
                // SAFETY: the cell is the lattice's.
                unsafe { spreader.spread(&cell, gradients, sample.dims & cell.reached) };
            }
        }
    }
    // SAFETY: the sum holds a corner of one of the lattice's cells.
    spreader.sum.flush(|node, sum| unsafe { spreader.channel.add(&spreader.grid, node, sum) });
    d_path
}
