//! The backward pass of every sampler: sums over each ray's points.

use glam::Vec3;

use super::per_ray::RAYS_PER_TASK;
use super::segments::Segment;
use crate::buffer::{Input, Sink};
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};

/// Few, because a block lasts as long as its longest ray.
const THREADS: u32 = 64;
/// Threads for each ray. Half a warp halves the cost of the sums at the end, and still reads whole sectors.
const GROUP: u32 = 16;
/// Points that a thread loads at once.
const TURNS: usize = 9;
/// Running sums on the CPU, in columns so that the loop over them vectorises.
const COLUMNS: usize = 32;

/// How a sampler's points depend on their ray.
pub trait Curve: Copy + Sync {
    type Ray: Copy;

    fn rays(&self) -> usize;

    /// # Safety
    /// `index` must be a ray's.
    unsafe fn ray(&self, index: usize) -> Self::Ray;

    /// Where its points lie.
    ///
    /// # Safety
    /// `index` must be a ray's.
    unsafe fn segment(&self, index: usize) -> Segment;

    /// One point's terms in two sums.
    fn point_backward(&self, ray: &Self::Ray, step: u32, d_point: Vec3) -> (Vec3, Vec3);

    /// From those sums to the gradients of origin and direction.
    #[inline(always)]
    fn ray_backward(&self, _: &Self::Ray, sums: (Vec3, Vec3)) -> (Vec3, Vec3) {
        sums
    }

    /// Writes the gradients of any other inputs.
    ///
    /// # Safety
    /// `index` must be a ray's, and this thread's.
    #[inline(always)]
    unsafe fn put_others(&self, _index: usize, _: &Self::Ray, _d_origin: Vec3) {}
}

/// `upstream` has a triple for each point of the curve's segments, and the sinks one for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RayGradients<C> {
    pub curve: C,
    pub upstream: Input<f32>,
    pub d_origins: Sink,
    pub d_directions: Sink,
}

impl<C: Curve> RayGradients<C> {
    #[inline(always)]
    fn terms(&self, ray: &C::Ray, step: u32, d_point: [f32; 3]) -> [f32; 6] {
        let (first, second) = self.curve.point_backward(ray, step, d_point.into());
        [first.x, first.y, first.z, second.x, second.y, second.z]
    }

    /// # Safety
    /// `index` must be a ray in range, and this thread's.
    #[inline(always)]
    unsafe fn put(&self, index: usize, ray: &C::Ray, sums: [f32; 6]) {
        let sums = (Vec3::new(sums[0], sums[1], sums[2]), Vec3::new(sums[3], sums[4], sums[5]));
        let (d_origin, d_direction) = self.curve.ray_backward(ray, sums);
        // SAFETY: the caller passes a ray of its own.
        unsafe {
            self.d_origins.put(3 * index, d_origin.to_array());
            self.d_directions.put(3 * index, d_direction.to_array());
            self.curve.put_others(index, ray, d_origin);
        }
    }
}

impl<C: Curve> Kernel for RayGradients<C> {
    const THREADS: u32 = THREADS;
    // Left to itself, the assembler saves registers by issuing the loads one after another.
    const RESIDENT_BLOCKS: u32 = 16;

    fn blocks(&self) -> usize {
        self.curve.rays().div_ceil((THREADS / GROUP) as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let index = (thread::block_idx() * (THREADS / GROUP) + thread::thread_idx() / GROUP) as usize;
        let clamped = index.min(self.curve.rays() - 1);
        let member = thread::thread_idx() % GROUP;
        let mut sums = [0.0; 6];
        // SAFETY: the ray is clamped into range, loads within its segment, and one thread writes for each ray.
        unsafe {
            let ray = self.curve.ray(clamped);
            let segment = self.curve.segment(clamped);
            let mut next = segment.start + member;
            while next < segment.end {
                let sample = |turn: usize| next + turn as u32 * GROUP;
                let mut d_points = [[0.0; 3]; TURNS];
                for turn in 0..TURNS {
                    d_points[turn] = self.upstream.read_array(3 * sample(turn).min(segment.end - 1) as usize);
                }
                for turn in 0..TURNS {
                    let terms = self.terms(&ray, sample(turn) - segment.start, d_points[turn]);
                    for lane in 0..6 {
                        sums[lane] += if sample(turn) < segment.end { terms[lane] } else { 0.0 };
                    }
                }
                next += TURNS as u32 * GROUP;
            }
            for level in 0..GROUP.ilog2() {
                for lane in 0..6 {
                    sums[lane] += warp::shuffle_xor(sums[lane], 1 << level);
                }
            }
            if member == 0 && index == clamped {
                self.put(index, &ray, sums);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.curve.rays().div_ceil(RAYS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        for index in task_range(task, RAYS_PER_TASK, self.curve.rays()) {
            let mut columns = [[0.0; COLUMNS]; 6];
            // SAFETY: the ray is this task's, and loads stay within its segment.
            unsafe {
                let ray = self.curve.ray(index);
                let samples = self.curve.segment(index).range();
                for first in samples.clone().step_by(COLUMNS) {
                    for column in 0..COLUMNS.min(samples.end - first) {
                        let step = (first - samples.start) as u32 + column as u32;
                        let terms = self.terms(&ray, step, self.upstream.read_array(3 * (first + column)));
                        for lane in 0..6 {
                            columns[lane][column] += terms[lane];
                        }
                    }
                }
                let mut sums = [0.0; 6];
                for column in 0..COLUMNS.min(samples.len()) {
                    for lane in 0..6 {
                        sums[lane] += columns[lane][column];
                    }
                }
                self.put(index, &ray, sums);
            }
        }
    }
}
