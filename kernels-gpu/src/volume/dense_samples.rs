//! Samplers that give every ray the same number of points.

use glam::Vec3;

use super::optional::write_if_present;
use super::ray::{Bounds, Rays, along, largest_magnitude};
use super::ray_gradients::Curve;
use super::segments::Segment;
use crate::buffer::{Input, Output, Sink};
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::math::vector::keep_if;
use crate::math::{Divisor, float};

const THREADS: u32 = 256;
const POINTS_PER_THREAD: usize = 4;
const POINTS_PER_TASK: usize = 8192;
/// A point nearer to the origin than this, in the maximum norm, cannot be folded.
const MIN_NORM: f32 = 1e-18;

pub trait DenseCurve: Curve {
    fn point(&self, ray: &Self::Ray, step: u32) -> Vec3;

    #[inline(always)]
    fn is_outside(&self, _: Vec3) -> bool {
        false
    }
}

#[inline(always)]
fn even_segment(ray: usize, samples: u32) -> Segment {
    Segment { start: ray as u32 * samples, end: (ray as u32 + 1) * samples }
}

/// Even steps from `t = 0` to `t = 1`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Ndc {
    pub rays: Rays,
    pub bounds: Bounds,
    pub samples: u32,
}

impl Ndc {
    #[inline(always)]
    fn intervals(&self) -> f32 {
        (self.samples - 1).max(1) as f32
    }
}

impl DenseCurve for Ndc {
    #[inline(always)]
    fn point(&self, &(origin, direction): &Self::Ray, step: u32) -> Vec3 {
        // A true division, so that the last point of a ray that ends on a face is inside.
        along(origin, direction, step as i32 as f32 / self.intervals())
    }

    #[inline(always)]
    fn is_outside(&self, point: Vec3) -> bool {
        !self.bounds.contains(point)
    }
}

impl Curve for Ndc {
    type Ray = (Vec3, Vec3);

    #[inline(always)]
    fn rays(&self) -> usize {
        self.rays.count
    }

    #[inline(always)]
    unsafe fn ray(&self, index: usize) -> Self::Ray {
        // SAFETY: the caller's contract.
        unsafe { self.rays.get(index) }
    }

    #[inline(always)]
    unsafe fn segment(&self, index: usize) -> Segment {
        even_segment(index, self.samples)
    }

    #[inline(always)]
    fn point_backward(&self, _: &Self::Ray, step: u32, d_point: Vec3) -> (Vec3, Vec3) {
        (d_point, d_point * step as i32 as f32)
    }

    #[inline(always)]
    fn ray_backward(&self, _: &Self::Ray, (d_origin, by_step): (Vec3, Vec3)) -> (Vec3, Vec3) {
        (d_origin, by_step * float::recip(self.intervals()))
    }
}

/// Steps from `t_end` towards infinity, folded into the shell between the cubes of half-width 1 and `inner`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Background {
    pub rays: Rays,
    /// One for each ray, as is its gradient.
    pub t_end: Input<f32>,
    pub d_t_end: Sink,
    pub inner: f32,
    pub samples: u32,
}

/// A point before folding.
struct Distant {
    t: f32,
    point: Vec3,
    norm: f32,
    inverse_norm: f32,
    foldable: bool,
}

impl Background {
    #[inline(always)]
    fn distant(&self, &((origin, direction), t_end): &<Self as Curve>::Ray, step: u32) -> Distant {
        let t = t_end + step as i32 as f32 * float::recip(self.samples.wrapping_sub(step) as i32 as f32);
        let point = along(origin, direction, t);
        let norm = largest_magnitude(point);
        Distant { t, point, norm, inverse_norm: float::recip(norm), foldable: !(norm < MIN_NORM) }
    }
}

impl DenseCurve for Background {
    #[inline(always)]
    fn point(&self, ray: &Self::Ray, step: u32) -> Vec3 {
        let Distant { point, inverse_norm, foldable, .. } = self.distant(ray, step);
        keep_if(foldable, point * inverse_norm * (self.inner + (1.0 - self.inner) * inverse_norm))
    }
}

impl Curve for Background {
    type Ray = ((Vec3, Vec3), f32);

    #[inline(always)]
    fn rays(&self) -> usize {
        self.rays.count
    }

    #[inline(always)]
    unsafe fn ray(&self, index: usize) -> Self::Ray {
        // SAFETY: the caller's contract.
        unsafe { (self.rays.get(index), self.t_end.read(index)) }
    }

    #[inline(always)]
    unsafe fn segment(&self, index: usize) -> Segment {
        even_segment(index, self.samples)
    }

    #[inline(always)]
    fn point_backward(&self, ray: &Self::Ray, step: u32, d_folded: Vec3) -> (Vec3, Vec3) {
        let Distant { t, point, norm, inverse_norm, foldable } = self.distant(ray, step);
        let on_cube = point * inverse_norm;
        let fading = (1.0 - self.inner) * inverse_norm;
        let d_norm = -d_folded.dot(on_cube) * (self.inner + 2.0 * fading);
        // On the axis that sets the norm, `on_cube` is its sign. A tie goes to the first.
        let (by_x, by_y) = (point.x.abs() == norm, point.y.abs() == norm);
        let on_axis = |chosen: bool, sign: f32| if chosen { sign } else { 0.0 };
        let axis =
            Vec3::new(on_axis(by_x, on_cube.x), on_axis(!by_x & by_y, on_cube.y), on_axis(!by_x & !by_y, on_cube.z));
        let d_point = keep_if(foldable, (d_folded * (self.inner + fading) + axis * d_norm) * inverse_norm);
        (d_point, d_point * t)
    }

    #[inline(always)]
    unsafe fn put_others(&self, index: usize, &((_, direction), _): &Self::Ray, d_origin: Vec3) {
        // SAFETY: the caller's contract.
        unsafe { self.d_t_end.put(index, [d_origin.dot(direction)]) }
    }
}

/// Each output is optional, and has an element for each of the `samples` points of each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DenseSamples<C> {
    pub curve: C,
    pub samples: Divisor,
    pub points: Output<f32>,
    pub outside: Output<u8>,
}

impl<C: DenseCurve> DenseSamples<C> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.curve.rays() * self.samples.get()
    }
}

impl<C: DenseCurve> Kernel for DenseSamples<C> {
    fn blocks(&self) -> usize {
        self.count().div_ceil(THREADS as usize * POINTS_PER_THREAD)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let index = |turn: usize| {
            (thread::block_idx() * POINTS_PER_THREAD as u32 + turn as u32) * THREADS + thread::thread_idx()
        };
        let count = self.count() as u32;
        let mut points = [Vec3::ZERO; POINTS_PER_THREAD];
        // SAFETY: loads are clamped to the rays, and whole warps write consecutive points of their own.
        unsafe {
            let load = |turn: usize| {
                let (ray, step) = self.samples.div_rem32(index(turn).min(count - 1));
                (self.curve.ray(ray as usize), step)
            };
            let rays: [_; POINTS_PER_THREAD] = core::array::from_fn(load);
            for turn in 0..POINTS_PER_THREAD {
                points[turn] = self.curve.point(&rays[turn].0, rays[turn].1);
            }
            for turn in 0..POINTS_PER_THREAD {
                let point = points[turn].to_array();
                Sink::set(self.points).put_warp_triples(index(turn) as usize, count as usize, point);
                if index(turn) < count {
                    write_if_present(self.outside, index(turn) as usize, self.curve.is_outside(points[turn]).into());
                }
            }
        }
    }

    fn tasks(&self) -> usize {
        self.count().div_ceil(POINTS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let mut share = task_range(task, POINTS_PER_TASK, self.count());
        while !share.is_empty() {
            let (ray, first_step) = self.samples.div_rem(share.start);
            let len = share.len().min(self.samples.get() - first_step);
            // SAFETY: the points are this task's, and belong to this ray.
            unsafe {
                let ray = self.curve.ray(ray);
                for offset in 0..len {
                    let index = share.start + offset;
                    let point = self.curve.point(&ray, first_step as u32 + offset as u32);
                    if self.points.is_present() {
                        self.points.write_array(3 * index, point.to_array());
                    }
                    write_if_present(self.outside, index, self.curve.is_outside(point).into());
                }
            }
            share.start += len;
        }
    }
}
