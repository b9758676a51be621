//! Weighted sums over each ray's packed samples.

use core::ops::Range;

use super::per_ray::RayKernel;
use super::segments::Segments;
use crate::buffer::{Input, Output, Sink};
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

/// Terms that a lane loads at once in the forward pass.
const TERMS: usize = 8;
/// Samples that the CPU sums apart, so that long rays keep their precision.
const CPU_PIECE: usize = 256;

const THREADS: u32 = 256;
/// Elements that a thread loads at once in the backward pass.
const TURNS: usize = 4;
const SAMPLES_PER_BLOCK: usize = THREADS as usize * TURNS;
const SAMPLES_PER_TASK: usize = 8192;

/// A weight and `channels` values for each sample. Absent values are one channel of ones.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Terms {
    pub weights: Input<f32>,
    pub values: Input<f32>,
    /// From 1 to [`Terms::MAX_CHANNELS`].
    pub channels: Divisor,
}

impl Terms {
    /// So that a block's values can be counted in 32 bits.
    pub const MAX_CHANNELS: usize = 1 << 20;

    /// # Safety
    /// The sample and the channels must be in range.
    #[inline(always)]
    unsafe fn values<const N: usize>(&self, sample: usize, first: usize) -> [f32; N] {
        if self.values.is_present() {
            // SAFETY: the caller passes a sample and channels in range.
            unsafe { self.values.read_array(sample * self.channels.get() + first) }
        } else {
            [1.0; N]
        }
    }
}

/// `sums` has a row of channels for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Accumulate {
    pub segments: Segments,
    pub terms: Terms,
    pub sums: Output<f32>,
}

impl RayKernel for Accumulate {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.segments.rays
    }

    /// The lanes lie over as many whole samples as fit, so that their loads are consecutive.
    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        let Terms { weights, values, channels } = self.terms;
        let lane = warp::lane_id();
        let width = channels.get() as u32;
        let stride = channels.div_rem32(warp::SIZE).0.max(1);
        let (slot, column) = channels.div_rem32(lane);
        // SAFETY: the ray is this warp's, and loads are clamped to its segment and the channels.
        unsafe {
            let segment = self.segments.of(ray);
            let mut first_channel = 0;
            while first_channel < width {
                let channel = (first_channel + column).min(width - 1) as usize;
                let (mut first, mut sum) = (segment.start, 0.0);
                while first < segment.end {
                    let sample = |turn: usize| first + turn as u32 * stride + slot;
                    let clamped = |turn: usize| sample(turn).min(segment.end - 1) as usize;
                    let mut own_weights = [0.0; TERMS];
                    let mut own_values = [1.0; TERMS];
                    for turn in 0..TERMS {
                        own_weights[turn] = weights.read(clamped(turn));
                    }
                    if values.is_present() {
                        for turn in 0..TERMS {
                            own_values[turn] = values.read(clamped(turn) * width as usize + channel);
                        }
                    }
                    let mut part = 0.0;
                    for turn in 0..TERMS {
                        part += if sample(turn) < segment.end { own_weights[turn] * own_values[turn] } else { 0.0 };
                    }
                    (first, sum) = (first + TERMS as u32 * stride, sum + part);
                }
                let mut distance = width;
                while distance < stride * width {
                    let later = warp::shuffle_down(sum, distance);
                    sum += if lane + distance < stride * width { later } else { 0.0 };
                    distance *= 2;
                }
                if first_channel + lane < width {
                    self.sums.write(ray * width as usize + channel, sum);
                }
                first_channel += warp::SIZE;
            }
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        let channels = self.terms.channels.get();
        for ray in rays {
            // SAFETY: the ray is this task's, and the groups lie within the channels.
            unsafe {
                let samples = self.segments.of(ray).range();
                by_channel_groups!(channels, |first_channel, WIDTH| {
                    let mut sums = [0.0; WIDTH];
                    for first in samples.clone().step_by(CPU_PIECE) {
                        let mut parts = [0.0; WIDTH];
                        for sample in first..samples.end.min(first + CPU_PIECE) {
                            let values = self.terms.values::<WIDTH>(sample, first_channel);
                            for lane in 0..WIDTH {
                                parts[lane] += self.terms.weights.read(sample) * values[lane];
                            }
                        }
                        sums = core::array::from_fn(|lane| sums[lane] + parts[lane]);
                    }
                    self.sums.write_array(ray * channels + first_channel, sums);
                })
            }
        }
    }
}

/// `upstream` has a row of channels for each of the `rays`, of which there is at least one if there are samples.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AccumulateBackward {
    pub terms: Terms,
    pub ray_index: Input<i32>,
    pub samples: usize,
    pub rays: u32,
    pub upstream: Input<f32>,
    pub d_weights: Sink,
    pub d_values: Sink,
}

impl AccumulateBackward {
    /// Where a sample's row of `upstream` starts. An index out of range is taken as the last ray.
    ///
    /// # Safety
    /// The sample must be in range, and there must be a ray.
    #[inline(always)]
    unsafe fn row_of(&self, sample: usize) -> usize {
        // SAFETY: the caller passes a sample in range.
        (unsafe { self.ray_index.read(sample) } as u32).min(self.rays - 1) as usize * self.terms.channels.get()
    }

    /// A thread for each of a block's `len` samples.
    ///
    /// # Safety
    /// The samples must be in range and this block's, and `len` at least 1.
    #[inline(always)]
    unsafe fn put_d_weights(&self, first: usize, len: u32) {
        let place = |turn: usize| turn as u32 * THREADS + thread::thread_idx();
        let clamped = |turn: usize| first + place(turn).min(len - 1) as usize;
        let mut rows = [0; TURNS];
        let mut sums = [0.0; TURNS];
        let channels = self.terms.channels.get();
        // SAFETY: loads are clamped to the block's samples, and each of those is written by one thread.
        unsafe {
            for turn in 0..TURNS {
                rows[turn] = self.row_of(clamped(turn));
            }
            for channel in 0..channels {
                let mut values = [1.0; TURNS];
                if self.terms.values.is_present() {
                    for turn in 0..TURNS {
                        values[turn] = self.terms.values.read(clamped(turn) * channels + channel);
                    }
                }
                for turn in 0..TURNS {
                    sums[turn] += self.upstream.read(rows[turn] + channel) * values[turn];
                }
            }
            for turn in 0..TURNS {
                if place(turn) < len {
                    self.d_weights.put(clamped(turn), [sums[turn]]);
                }
            }
        }
    }

    /// A thread for each value of a block's `len` samples, so that the stores are consecutive.
    ///
    /// # Safety
    /// The samples must be in range and this block's, and `len` at least 1.
    #[inline(always)]
    unsafe fn put_d_values(&self, first: usize, len: u32) {
        let channels = self.terms.channels;
        let count = len * channels.get() as u32;
        let mut next = thread::thread_idx();
        while next < count {
            let place = |turn: usize| next + turn as u32 * THREADS;
            let mut products = [0.0; TURNS];
            // SAFETY: loads are clamped to the block's values, and each of those is written by one thread.
            unsafe {
                for turn in 0..TURNS {
                    let (offset, channel) = channels.div_rem32(place(turn).min(count - 1));
                    let sample = first + offset as usize;
                    let d_sum = self.upstream.read(self.row_of(sample) + channel as usize);
                    products[turn] = self.terms.weights.read(sample) * d_sum;
                }
                for turn in 0..TURNS {
                    if place(turn) < count {
                        self.d_values.put(first * channels.get() + place(turn) as usize, [products[turn]]);
                    }
                }
            }
            next += TURNS as u32 * THREADS;
        }
    }
}

impl Kernel for AccumulateBackward {
    fn blocks(&self) -> usize {
        self.samples.div_ceil(SAMPLES_PER_BLOCK)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let samples = task_range(thread::block_idx() as usize, SAMPLES_PER_BLOCK, self.samples);
        let len = (samples.end - samples.start) as u32;
        // SAFETY: the samples are this block's.
        unsafe {
            if self.d_weights.is_wanted() {
                self.put_d_weights(samples.start, len);
            }
            if self.d_values.is_wanted() {
                self.put_d_values(samples.start, len);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.samples.div_ceil(SAMPLES_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let channels = self.terms.channels.get();
        for sample in task_range(task, SAMPLES_PER_TASK, self.samples) {
            // SAFETY: the sample is this task's, and the groups lie within the channels.
            unsafe {
                let row = self.row_of(sample);
                let weight = self.terms.weights.read(sample);
                let mut d_weight = 0.0;
                by_channel_groups!(channels, |first, WIDTH| {
                    let d_sums = self.upstream.read_array::<WIDTH>(row + first);
                    let values = self.terms.values::<WIDTH>(sample, first);
                    d_weight += (0..WIDTH).map(|lane| d_sums[lane] * values[lane]).sum::<f32>();
                    self.d_values.put(sample * channels + first, d_sums.map(|d_sum| d_sum * weight));
                });
                self.d_weights.put(sample, [d_weight]);
            }
        }
    }
}
