//! Compositing weights from the alphas of packed samples.

use core::ops::Range;

use super::composite::{Front, goes_on, scan_backward, scan_forward};
use super::optional::{read_or_zeros, write_if_present};
use super::per_ray::RayKernel;
use super::segments::{Segment, Segments};
use crate::buffer::{Input, Output, Sink};
use crate::gpu::warp;
use crate::math::over::{self, clearness};

/// Samples that each lane loads at once.
pub(crate) const TURNS: usize = 4;
pub(crate) const BATCH: u32 = TURNS as u32 * warp::SIZE;

/// `alpha` has an element for each sample of `segments`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Alphas {
    pub segments: Segments,
    pub alpha: Input<f32>,
    pub stop: f32,
}

#[inline(always)]
pub(crate) fn lane_sample(first: u32, turn: usize) -> u32 {
    first + turn as u32 * warp::SIZE + warp::lane_id()
}

/// This lane's elements of the batch from `first` on, with 0 outside the segment, which is not empty.
///
/// # Safety
/// The array must cover the segment, which must not be empty.
#[inline(always)]
pub(crate) unsafe fn load_batch(array: Input<f32>, segment: Segment, first: u32) -> [f32; TURNS] {
    let mut values = [0.0; TURNS];
    for turn in 0..TURNS {
        let sample = lane_sample(first, turn);
        // SAFETY: the caller's array covers the segment, and the index is clamped to below its end.
        let value = unsafe { array.read(sample.min(segment.end - 1) as usize) };
        values[turn] = if segment.contains(sample) { value } else { 0.0 };
    }
    values
}

/// Each output is optional. The first two have an element for each sample, the others for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Weights {
    pub alphas: Alphas,
    pub weights: Output<f32>,
    pub transmittance: Output<f32>,
    pub final_transmittance: Output<f32>,
    pub used: Output<i32>,
}

impl Weights {
    /// # Safety
    /// The sample must be in range and this thread's.
    #[inline(always)]
    unsafe fn put_sample(&self, sample: usize, alpha: f32, Front { used, transmittance }: Front) {
        // SAFETY: the caller passes a sample of its own.
        unsafe {
            write_if_present(self.weights, sample, if used { transmittance * alpha } else { 0.0 });
            write_if_present(self.transmittance, sample, if used { transmittance } else { 0.0 });
        }
    }

    /// # Safety
    /// The ray must be in range and this thread's.
    #[inline(always)]
    unsafe fn put_ray(&self, ray: usize, transmittance: f32, used: u32) {
        // SAFETY: the caller passes a ray of its own.
        unsafe {
            write_if_present(self.final_transmittance, ray, transmittance);
            write_if_present(self.used, ray, used as i32);
        }
    }
}

/// The CPU's form of [`scan_forward`].
#[inline(always)]
fn step_forward(alpha: f32, stop: f32, transmittance: &mut f32) -> Front {
    let front = Front { used: goes_on(*transmittance, stop), transmittance: *transmittance };
    if front.used {
        *transmittance *= clearness(alpha);
    }
    front
}

impl RayKernel for Weights {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.alphas.segments.rays
    }

    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        // SAFETY: the ray is this warp's, and so are the samples of its segment.
        unsafe {
            let segment = self.alphas.segments.of(ray);
            let mut first = segment.aligned_start();
            let mut transmittance = 1.0;
            let mut used = 0;
            while first < segment.end {
                let alphas = load_batch(self.alphas.alpha, segment, first);
                for turn in 0..TURNS {
                    let front = scan_forward(alphas[turn], self.alphas.stop, &mut transmittance);
                    let sample = lane_sample(first, turn);
                    used += warp::ballot(front.used & segment.contains(sample)).count_ones();
                    if segment.contains(sample) {
                        self.put_sample(sample as usize, alphas[turn], front);
                    }
                }
                first += BATCH;
            }
            if warp::lane_id() == 0 {
                self.put_ray(ray, transmittance, used);
            }
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        for ray in rays {
            let (mut transmittance, mut used) = (1.0, 0);
            // SAFETY: the ray is this task's, and so are the samples of its segment.
            unsafe {
                for sample in self.alphas.segments.of(ray).range() {
                    let alpha = self.alphas.alpha.read(sample);
                    let front = step_forward(alpha, self.alphas.stop, &mut transmittance);
                    used += u32::from(front.used);
                    self.put_sample(sample, alpha, front);
                }
                self.put_ray(ray, transmittance, used);
            }
        }
    }
}

/// Goes along each ray to note the transmittance before each batch, then back through the batches.
/// Both upstream gradients are optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WeightsBackward {
    pub alphas: Alphas,
    pub d_weights: Input<f32>,
    pub d_final_transmittance: Input<f32>,
    /// Scratch of [`WeightsBackward::checkpoint_count`] floats.
    pub checkpoints: Output<f32>,
    pub d_alpha: Sink,
}

impl WeightsBackward {
    pub fn checkpoint_count(samples: usize, rays: usize) -> usize {
        samples / BATCH as usize + rays
    }

    /// The slot of a ray's batch. Adding the ray keeps apart the batches of two rays that start close together.
    #[inline(always)]
    fn checkpoint(ray: usize, first: u32) -> usize {
        (first / BATCH) as usize + ray
    }
}

impl RayKernel for WeightsBackward {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.alphas.segments.rays
    }

    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        let Alphas { segments, alpha, stop } = self.alphas;
        // SAFETY: the ray is this warp's, and so are its samples and checkpoints, which a barrier hands to all lanes.
        unsafe {
            let segment = segments.of(ray);
            let [mut behind] = read_or_zeros(self.d_final_transmittance, ray);
            let mut first = segment.aligned_start();
            let mut transmittance = 1.0;
            if first == segment.end {
                return;
            }
            while first + BATCH < segment.end {
                let alphas = load_batch(alpha, segment, first);
                if warp::lane_id() == 0 {
                    self.checkpoints.write(Self::checkpoint(ray, first), transmittance);
                }
                for turn in 0..TURNS {
                    scan_forward(alphas[turn], stop, &mut transmittance);
                }
                first += BATCH;
            }
            warp::sync_warp();
            loop {
                let alphas = load_batch(alpha, segment, first);
                let d_weights =
                    if self.d_weights.is_present() { load_batch(self.d_weights, segment, first) } else { [0.0; TURNS] };
                let mut fronts = [Front { used: false, transmittance: 0.0 }; TURNS];
                for turn in 0..TURNS {
                    fronts[turn] = scan_forward(alphas[turn], stop, &mut transmittance);
                }
                for back in 0..TURNS {
                    let turn = TURNS - 1 - back;
                    let d_alpha = scan_backward(alphas[turn], fronts[turn], d_weights[turn], &mut behind);
                    if segment.contains(lane_sample(first, turn)) {
                        self.d_alpha.put(lane_sample(first, turn) as usize, [d_alpha]);
                    }
                }
                if first <= segment.start {
                    return;
                }
                first -= BATCH;
                transmittance = self.checkpoints.read(Self::checkpoint(ray, first));
            }
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        let Alphas { segments, alpha, stop } = self.alphas;
        let mut fronts = [Front { used: false, transmittance: 0.0 }; BATCH as usize];
        for ray in rays {
            // SAFETY: the ray is this task's, and so are its samples and checkpoints.
            unsafe {
                let samples = segments.of(ray).range();
                let [mut behind] = read_or_zeros(self.d_final_transmittance, ray);
                let batch = |first: usize| (first..samples.end.min(first + BATCH as usize)).enumerate();
                let mut transmittance = 1.0;
                for first in samples.clone().step_by(BATCH as usize) {
                    self.checkpoints.write(Self::checkpoint(ray, first as u32), transmittance);
                    if first + (BATCH as usize) < samples.end {
                        for (_, sample) in batch(first) {
                            step_forward(alpha.read(sample), stop, &mut transmittance);
                        }
                    }
                }
                for first in samples.clone().step_by(BATCH as usize).rev() {
                    transmittance = self.checkpoints.read(Self::checkpoint(ray, first as u32));
                    for (slot, sample) in batch(first) {
                        fronts[slot] = step_forward(alpha.read(sample), stop, &mut transmittance);
                    }
                    for (slot, sample) in batch(first).rev() {
                        let [d_weight] = read_or_zeros(self.d_weights, sample);
                        let mut d_alpha = 0.0;
                        if fronts[slot].used {
                            d_alpha = over::d_alpha(fronts[slot].transmittance, d_weight, behind);
                            behind = over::in_front(alpha.read(sample), d_weight, behind);
                        }
                        self.d_alpha.put(sample, [d_alpha]);
                    }
                }
            }
        }
    }
}
