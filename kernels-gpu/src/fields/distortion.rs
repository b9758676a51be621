//! How far each ray's weights are spread: Barron et al., "Mip-NeRF 360", CVPR 2022, eq. 15.
//!
//! The sum over pairs comes from running sums of the weights and their moments, as in Sun, Sun and Chen, "Improved
//! Direct Voxel Grid Optimization", 2022. Midpoints are measured from the start of the ray's first sample.

use core::ops::{Add, Range, Sub};

use crate::buffer::{Input, Output, Sink};
use crate::gpu::warp;
use crate::volume::per_ray::RayKernel;
use crate::volume::segments::{Segment, Segments};
use crate::volume::weights::{BATCH, TURNS, lane_sample, load_batch};

/// Sums over samples.
#[derive(Clone, Copy, Default)]
struct Mass {
    weight: f32,
    /// Of weight times midpoint.
    moment: f32,
}

impl Add for Mass {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { weight: self.weight + other.weight, moment: self.moment + other.moment }
    }
}

impl Sub for Mass {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { weight: self.weight - other.weight, moment: self.moment - other.moment }
    }
}

impl Mass {
    #[inline(always)]
    fn map(self, change: impl Fn(f32) -> f32) -> Self {
        Self { weight: change(self.weight), moment: change(self.moment) }
    }

    /// Adds every lane's `own`, and gives the sums from before this lane's.
    #[inline(always)]
    fn scan(&mut self, own: Self) -> Self {
        let from_below = |sums: Self, distance: u32| {
            let below = sums.map(|sum| warp::shuffle_up(sum, distance));
            below.map(|sum| if warp::lane_id() >= distance { sum } else { 0.0 })
        };
        let mut running = own;
        for level in 0..5 {
            running = running + from_below(running, 1 << level);
        }
        let before = *self + from_below(running, 1);
        *self = *self + running.map(|sum| warp::shuffle(sum, warp::SIZE - 1));
        before
    }
}

#[derive(Clone, Copy, Default)]
struct Sample {
    weight: f32,
    middle: f32,
    width: f32,
}

impl Sample {
    #[inline(always)]
    fn new(weight: f32, lower: f32, upper: f32, origin: f32) -> Self {
        Self { weight, middle: 0.5 * ((lower - origin) + (upper - origin)), width: upper - lower }
    }

    #[inline(always)]
    fn mass(self) -> Mass {
        Mass { weight: self.weight, moment: self.weight * self.middle }
    }

    /// Its own term, and its pairs with the samples before it.
    #[inline(always)]
    fn loss(self, before: Mass) -> f32 {
        self.weight * (2.0 * (self.middle * before.weight - before.moment) + self.weight * self.width * (1.0 / 3.0))
    }

    /// The derivatives of its ray's loss by its weight and by its two ends.
    #[inline(always)]
    fn slopes(self, before: Mass, total: Mass) -> [f32; 3] {
        let excess = before - (total - before - self.mass());
        let by_weight = 2.0 * (self.middle * excess.weight - excess.moment + self.weight * self.width * (1.0 / 3.0));
        let by_end = self.weight * excess.weight;
        let by_width = self.weight * self.weight * (1.0 / 3.0);
        [by_weight, by_end - by_width, by_end + by_width]
    }
}

/// Each array has an element for each sample of `segments`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Intervals {
    pub segments: Segments,
    pub weights: Input<f32>,
    pub lower: Input<f32>,
    pub upper: Input<f32>,
}

impl Intervals {
    /// Visits a ray's samples 32 at a time, in all lanes. A lane that falls outside gets a weight of 0.
    ///
    /// # Safety
    /// A whole warp must call it, with one of the segments.
    #[inline(always)]
    unsafe fn visit_across_warp(&self, segment: Segment, mut visit: impl FnMut(u32, Sample)) {
        let mut first = segment.aligned_start();
        while first < segment.end {
            // SAFETY: the arrays cover the segment, which is not empty.
            let (origin, weights, lower, upper) = unsafe {
                (
                    self.lower.read(segment.start as usize),
                    load_batch(self.weights, segment, first),
                    load_batch(self.lower, segment, first),
                    load_batch(self.upper, segment, first),
                )
            };
            for turn in 0..TURNS {
                if first + turn as u32 * warp::SIZE < segment.end {
                    visit(lane_sample(first, turn), Sample::new(weights[turn], lower[turn], upper[turn], origin));
                }
            }
            first += BATCH;
        }
    }

    /// Visits a ray's samples in order, each with the sums before it, and gives the total. Summing a batch at a time
    /// keeps long rays as precise as on the GPU.
    ///
    /// # Safety
    /// It must be one of the segments.
    #[inline(always)]
    unsafe fn visit_in_order(&self, segment: Segment, mut visit: impl FnMut(usize, Sample, Mass)) -> Mass {
        let samples = segment.range();
        let mut total = Mass::default();
        for first in samples.clone().step_by(BATCH as usize) {
            let mut part = Mass::default();
            for index in first..samples.end.min(first + BATCH as usize) {
                // SAFETY: the arrays cover the segment.
                let sample = unsafe {
                    let origin = self.lower.read(samples.start);
                    Sample::new(self.weights.read(index), self.lower.read(index), self.upper.read(index), origin)
                };
                visit(index, sample, total + part);
                part = part + sample.mass();
            }
            total = total + part;
        }
        total
    }
}

/// `loss` has an element for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Distortion {
    pub intervals: Intervals,
    pub loss: Output<f32>,
}

impl RayKernel for Distortion {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.intervals.segments.rays
    }

    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        let mut mass = Mass::default();
        let mut loss = 0.0;
        // SAFETY: the ray is this warp's.
        unsafe {
            self.intervals.visit_across_warp(
                self.intervals.segments.of(ray),
                #[inline(always)]
                |_, sample| loss += sample.loss(mass.scan(sample.mass())),
            );
            let loss = warp::sum(loss);
            if warp::lane_id() == 0 {
                self.loss.write(ray, loss);
            }
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        for ray in rays {
            let mut loss = 0.0;
            // SAFETY: the ray is this task's.
            unsafe {
                let segment = self.intervals.segments.of(ray);
                self.intervals.visit_in_order(segment, |_, sample, before| loss += f64::from(sample.loss(before)));
                self.loss.write(ray, loss as f32);
            }
        }
    }
}

/// Goes along each ray twice: for its total, and then for the gradients. `upstream` has an element for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DistortionBackward {
    pub intervals: Intervals,
    pub upstream: Input<f32>,
    pub d_weights: Sink,
    pub d_lower: Sink,
    pub d_upper: Sink,
}

impl DistortionBackward {
    /// # Safety
    /// The sample must be in range and this thread's.
    #[inline(always)]
    unsafe fn put(&self, sample: usize, [by_weight, by_lower, by_upper]: [f32; 3], d_loss: f32) {
        // SAFETY: the caller's contract.
        unsafe {
            self.d_weights.put(sample, [d_loss * by_weight]);
            self.d_lower.put(sample, [d_loss * by_lower]);
            self.d_upper.put(sample, [d_loss * by_upper]);
        }
    }
}

impl RayKernel for DistortionBackward {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.intervals.segments.rays
    }

    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        // SAFETY: the ray is this warp's, and so are the samples of its segment.
        unsafe {
            let segment = self.intervals.segments.of(ray);
            let d_loss = self.upstream.read(ray);
            let mut share = Mass::default();
            self.intervals.visit_across_warp(segment, |_, sample| share = share + sample.mass());
            let total = share.map(warp::sum);
            let mut mass = Mass::default();
            self.intervals.visit_across_warp(
                segment,
                #[inline(always)]
                |index, sample| {
                    let slopes = sample.slopes(mass.scan(sample.mass()), total);
                    if segment.contains(index) {
                        self.put(index as usize, slopes, d_loss);
                    }
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        for ray in rays {
            // SAFETY: the ray is this task's, and so are the samples of its segment.
            unsafe {
                let segment = self.intervals.segments.of(ray);
                let d_loss = self.upstream.read(ray);
                let total = self.intervals.visit_in_order(segment, |_, _, _| {});
                self.intervals.visit_in_order(
                    segment,
                    #[inline(always)]
                    |index, sample, before| self.put(index, sample.slopes(before, total), d_loss),
                );
            }
        }
    }
}
