//! Even steps through a box, packed ray after ray.

use core::ops::Range;

use glam::Vec3;

use super::per_ray::{RAYS_PER_TASK, RayKernel};
use super::ray::{March, Path, PathGradient, Ray};
use super::ray_gradients::Curve;
use super::segments::{Segment, Segments};
use crate::buffer::{Input, Output};
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};

/// Rays whose samples are totalled together: a warp's when counting, and a CPU task's when writing.
pub const RAYS_PER_GROUP: usize = warp::SIZE as usize;
const _: () = assert!(RAYS_PER_GROUP == RAYS_PER_TASK);
const GROUPS_PER_TASK: usize = 32;

#[inline(always)]
fn warp_total(mut count: u32) -> u32 {
    for level in 0..5 {
        count += warp::shuffle_xor(count, 1 << level);
    }
    count
}

/// The first three outputs have an element for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CountSamples {
    pub march: March,
    pub counts: Output<i32>,
    pub t_start: Output<f32>,
    pub t_end: Output<f32>,
    /// For each group, the sums of the low and of the high 16 bits of its counts, which cannot overflow.
    pub totals: Output<i32>,
}

impl CountSamples {
    /// The number of samples in a group, from its two `totals`.
    #[inline(always)]
    pub fn total([low, high]: [i32; 2]) -> u64 {
        low as u64 + ((high as u64) << 16)
    }

    /// Writes a ray's outputs, and gives its terms of the totals.
    ///
    /// # Safety
    /// The ray must be in range and this thread's.
    #[inline(always)]
    unsafe fn count(&self, ray: usize) -> [u32; 2] {
        // SAFETY: the caller passes a ray of its own.
        unsafe {
            let Path { span, steps, .. } = self.march.path(ray);
            self.counts.write(ray, steps as i32);
            self.t_start.write(ray, span.t_start);
            self.t_end.write(ray, span.t_end);
            [steps & 0xffff, steps >> 16]
        }
    }
}

impl Kernel for CountSamples {
    const THREADS: u32 = 64;

    fn blocks(&self) -> usize {
        self.march.rays.count.div_ceil(Self::THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let ray = (thread::block_idx() * Self::THREADS + thread::thread_idx()) as usize;
        // SAFETY: a ray in range is this thread's, and its group this warp's.
        unsafe {
            let [low, high] = if ray < self.march.rays.count { self.count(ray) } else { [0; 2] };
            let totals = [warp_total(low) as i32, warp_total(high) as i32];
            if warp::lane_id() == 0 && ray < self.march.rays.count {
                self.totals.write_wide(2 * (ray / RAYS_PER_GROUP), totals);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.march.rays.count.div_ceil(RAYS_PER_GROUP * GROUPS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let rays = self.march.rays.count;
        for group in task_range(task, GROUPS_PER_TASK, rays.div_ceil(RAYS_PER_GROUP)) {
            let mut totals = [0; 2];
            // SAFETY: the group and its rays are this task's.
            unsafe {
                for ray in task_range(group, RAYS_PER_GROUP, rays) {
                    let [low, high] = self.count(ray);
                    totals = [totals[0] + low as i32, totals[1] + high as i32];
                }
                self.totals.write_array(2 * group, totals);
            }
        }
    }
}

/// Writes the samples that [`CountSamples`] counted. Each output has an element for each of them, except that a GPU
/// without `group_starts` takes any length below 2²⁵, and skips the rays that do not fit.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PackedSamples {
    pub march: March,
    pub counts: Input<i32>,
    pub totals: Input<i32>,
    /// The number of samples before each group. The GPU can do without, and then adds up `totals`.
    pub group_starts: Input<i32>,
    pub points: Output<f32>,
    pub outside: Output<u8>,
    pub ray_index: Output<i32>,
    pub step_index: Output<i32>,
}

impl PackedSamples {
    /// Up to this many groups, it is quicker for each warp to add up `totals` than to upload `group_starts`.
    pub const FEW_GROUPS: usize = 1024;

    /// A number of samples, or one more than fit if it is past that, so that a warp's sum of them cannot wrap.
    #[inline(always)]
    fn clamped(&self, samples: u64) -> u32 {
        samples.min(self.outside.count() as u64 + 1) as u32
    }

    /// This lane's share of the samples before a group.
    ///
    /// # Safety
    /// The group must be in range.
    #[inline(always)]
    unsafe fn share_before(&self, group: usize) -> u32 {
        let mut earlier = warp::lane_id() as usize;
        let mut share = 0;
        // SAFETY: the caller passes a group in range.
        unsafe {
            if self.group_starts.is_present() {
                return if earlier == 0 { self.group_starts.read(group) as u32 } else { 0 };
            }
            while earlier < group {
                share = self.clamped(u64::from(share) + CountSamples::total(self.totals.read_wide(2 * earlier)));
                earlier += warp::SIZE as usize;
            }
        }
        share
    }

    /// # Safety
    /// The sample must be in range and this thread's.
    #[inline(always)]
    unsafe fn label(&self, sample: usize, ray: usize, step: u32, path: &Path) {
        // SAFETY: the caller passes a sample of its own.
        unsafe {
            self.outside.write(sample, (!path.span.hits).into());
            self.ray_index.write(sample, ray as i32);
            self.step_index.write(sample, step as i32);
        }
    }
}

impl RayKernel for PackedSamples {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.march.rays.count
    }

    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        let group = ray / RAYS_PER_GROUP;
        let lane = warp::lane_id();
        let neighbour = group * RAYS_PER_GROUP + lane as usize;
        // SAFETY: the counts give each ray a segment of its own, which is written only if it lies within the outputs.
        unsafe {
            let count = self.clamped(self.counts.read(neighbour.min(ray)) as u64);
            let path = self.march.path(ray);
            let start = warp_total(self.share_before(group) + if neighbour < ray { count } else { 0 });
            let segment = Segment { start, end: start + warp::shuffle(count, warp::SIZE - 1) };
            if segment.end as usize > self.outside.count() {
                return;
            }
            let mut first = segment.aligned_start();
            while first < segment.end {
                let step = (first + lane).wrapping_sub(start);
                let words = warp::transpose3(path.point(step).to_array());
                for turn in 0..3 {
                    let word = turn as u32 * warp::SIZE + lane;
                    if segment.contains(first + word / 3) {
                        self.points.write(3 * first as usize + word as usize, words[turn]);
                    }
                }
                if segment.contains(first + lane) {
                    self.label((first + lane) as usize, ray, step, &path);
                }
                first += warp::SIZE;
            }
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        // SAFETY: the rays are one group, and the counts give each a segment of its own, within the outputs.
        unsafe {
            let mut start = self.group_starts.read(rays.start / RAYS_PER_GROUP) as usize;
            for ray in rays {
                let path = self.march.path(ray);
                let count = self.counts.read(ray) as usize;
                for step in 0..count {
                    self.points.write_array(3 * (start + step), path.point(step as u32).to_array());
                }
                for step in 0..count {
                    self.label(start + step, ray, step as u32, &path);
                }
                start += count;
            }
        }
    }
}

/// The samples of `march`, where `segments` says.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PackedCurve {
    pub march: March,
    pub segments: Segments,
    /// Whether `t_start` moves with the ray.
    pub slides: bool,
}

impl Curve for PackedCurve {
    type Ray = (Vec3, Vec3);

    #[inline(always)]
    fn rays(&self) -> usize {
        self.segments.rays
    }

    #[inline(always)]
    unsafe fn ray(&self, index: usize) -> Self::Ray {
        // SAFETY: the caller's contract.
        unsafe { self.march.rays.get(index) }
    }

    #[inline(always)]
    unsafe fn segment(&self, index: usize) -> Segment {
        // SAFETY: the caller's contract.
        unsafe { self.segments.of(index) }
    }

    #[inline(always)]
    fn point_backward(&self, _: &Self::Ray, step: u32, d_point: Vec3) -> (Vec3, Vec3) {
        (d_point, d_point * step as i32 as f32)
    }

    #[inline(always)]
    fn ray_backward(&self, &ray: &Self::Ray, (d_start, by_step): (Vec3, Vec3)) -> (Vec3, Vec3) {
        let ray = Ray::new(ray);
        if self.slides {
            return self
                .march
                .path_backward(&ray, &PathGradient { start: d_start, stride: by_step, ..Default::default() });
        }
        ray.backward(self.march.clip.span(&ray).t_start, d_start, by_step * self.march.spacing)
    }
}
