//! Rays against a box, and the even steps along them.
//!
//! Sample counts and occupancy depend on these numbers, so all of them are rounded alike on both devices.

use glam::Vec3;

use crate::buffer::Input;
use crate::map::{Adjoint, Map};
use crate::math::float;
use crate::math::vector::{Unit, keep_if};

/// The range of a direction's largest component, within which its squared length is a normal float.
const MIN_COMPONENT: f32 = 1e-18;
const MAX_COMPONENT: f32 = 1e18;
/// A component this much smaller than the largest counts as 0.
const PARALLEL_RATIO: f32 = 1.0 / (1u64 << 40) as f32;

/// `origin + t direction`, rounded once.
#[inline(always)]
pub fn along(origin: Vec3, direction: Vec3, t: f32) -> Vec3 {
    Vec3::new(
        float::mul_add(t, direction.x, origin.x),
        float::mul_add(t, direction.y, origin.y),
        float::mul_add(t, direction.z, origin.z),
    )
}

#[inline(always)]
pub fn largest_magnitude(vector: Vec3) -> f32 {
    vector.x.abs().max(vector.y.abs()).max(vector.z.abs())
}

#[inline(always)]
pub fn is_finite(vector: Vec3) -> bool {
    vector.x.is_finite() & vector.y.is_finite() & vector.z.is_finite()
}

/// `count` origins and as many directions.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rays {
    pub origins: Input<f32>,
    pub directions: Input<f32>,
    pub count: usize,
}

impl Rays {
    /// # Safety
    /// `index` must be below `count`.
    #[inline(always)]
    pub(crate) unsafe fn get(&self, index: usize) -> (Vec3, Vec3) {
        // SAFETY: the caller's contract.
        unsafe { (self.origins.read_array(3 * index).into(), self.directions.read_array(3 * index).into()) }
    }
}

/// A ray made safe to compute with: a void one is all zeros.
#[derive(Clone, Copy)]
pub struct Ray {
    origin: Vec3,
    direction: Vec3,
    length: f32,
    valid: bool,
}

impl Ray {
    #[inline(always)]
    pub fn new((origin, direction): (Vec3, Vec3)) -> Self {
        let largest = largest_magnitude(direction);
        #[allow(clippy::manual_range_contains, reason = "`contains` branches")]
        let in_range = (largest >= MIN_COMPONENT) & (largest <= MAX_COMPONENT);
        let valid = is_finite(origin) & is_finite(direction) & in_range;
        let direction @ Vec3 { x, y, z } = keep_if(valid, direction);
        let length = float::sqrt_rounded(float::mul_add(x, x, float::mul_add(y, y, float::mul_rounded(z, z))));
        Self { origin: keep_if(valid, origin), direction, length, valid }
    }

    #[inline(always)]
    fn unit(&self) -> Vec3 {
        let length = if self.valid { self.length } else { 1.0 };
        self.direction.to_array().map(|component| float::divide(component, length)).into()
    }

    #[inline(always)]
    fn at(&self, t: f32) -> Vec3 {
        along(self.origin, self.direction, t)
    }

    /// Maps the gradients of the point at a fixed `t` and of the unit direction to those of origin and direction.
    #[inline(always)]
    pub fn backward(&self, t: f32, d_point: Vec3, d_unit: Vec3) -> (Vec3, Vec3) {
        let inverse_length = float::recip(self.length);
        let unit = Unit { direction: self.direction * inverse_length, inverse_length };
        (keep_if(self.valid, d_point), keep_if(self.valid, d_point * t + unit.backward(d_unit)))
    }

    /// From 1 to 2^31 - 1.
    #[inline(always)]
    fn steps(&self, t_start: f32, t_end: f32, spacing: f32) -> i32 {
        (float::ceil((t_end - t_start) * self.length / spacing) as i32).max(1)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bounds {
    pub min: [f32; 3],
    pub max: [f32; 3],
}

impl Bounds {
    #[inline(always)]
    fn spans(&self, axis: usize, coordinate: f32) -> bool {
        (coordinate >= self.min[axis]) & (coordinate <= self.max[axis])
    }

    #[inline(always)]
    pub(super) fn contains(&self, point: Vec3) -> bool {
        self.spans(0, point.x) & self.spans(1, point.y) & self.spans(2, point.z)
    }
}

/// Cuts rays to a box and to `near..=far`. As a map, it gives `t_start` and `t_end`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Clip {
    pub bounds: Bounds,
    pub near: f32,
    pub far: f32,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub t_start: f32,
    pub t_end: f32,
    pub hits: bool,
}

/// Where a ray crosses the two faces on one axis, unless it is parallel to them.
struct Slab {
    parallel: bool,
    earlier: f32,
    later: f32,
}

impl Clip {
    #[inline(always)]
    fn slab(&self, ray: &Ray, axis: usize) -> Slab {
        let origin = ray.origin.to_array()[axis];
        let direction = ray.direction.to_array()[axis];
        let parallel = direction.abs() <= PARALLEL_RATIO * largest_magnitude(ray.direction);
        let slope = if parallel { 1.0 } else { direction };
        let low = self.bounds.min[axis] - origin;
        let high = self.bounds.max[axis] - origin;
        let (earlier, later) = if slope > 0.0 { (low, high) } else { (high, low) };
        Slab { parallel, earlier: float::divide(earlier, slope), later: float::divide(later, slope) }
    }

    /// The slab test.
    #[inline(always)]
    pub(super) fn span(&self, ray: &Ray) -> Span {
        let origin = ray.origin.to_array();
        let mut entry = self.near;
        let mut exit = self.far;
        let mut lost = !ray.valid;
        for axis in 0..3 {
            let Slab { parallel, earlier, later } = self.slab(ray, axis);
            entry = if !parallel & (earlier > entry) { earlier } else { entry };
            exit = if !parallel & (later < exit) { later } else { exit };
            lost |= parallel & !self.bounds.spans(axis, origin[axis]);
        }
        Span {
            t_start: if lost { self.near } else { entry.min(self.far) },
            t_end: if lost { self.near } else { exit.max(self.near) },
            hits: !lost & (entry <= exit),
        }
    }

    /// Adjoint of one end `t` of a span, which is `(face − origin) / direction` on the first axis that gives it.
    #[inline(always)]
    fn end_backward<const START: bool>(&self, ray: &Ray, t: f32, d_t: f32) -> (Vec3, Vec3) {
        let mut d_origin = [0.0; 3];
        let mut is_sought = (t > self.near) & (t < self.far);
        for axis in 0..3 {
            let Slab { parallel, earlier, later } = self.slab(ray, axis);
            let is_found = is_sought & !parallel & (t == if START { earlier } else { later });
            d_origin[axis] = if is_found { -d_t * float::recip(ray.direction.to_array()[axis]) } else { 0.0 };
            is_sought &= !is_found;
        }
        (d_origin.into(), keep_if(t.is_finite(), Vec3::from(d_origin) * t))
    }
}

impl Map for Clip {
    type In = (Vec3, Vec3);
    type Out = (f32, f32);
    const ITEMS: usize = 2;
    const RESIDENT_BLOCKS: u32 = 4;

    #[inline(always)]
    fn apply(&self, ray: Self::In) -> Self::Out {
        let span = self.span(&Ray::new(ray));
        (span.t_start, span.t_end)
    }
}

impl Adjoint for Clip {
    #[inline(always)]
    fn adjoint(&self, ray: Self::In, (d_t_start, d_t_end): Self::Out) -> Self::In {
        let ray = Ray::new(ray);
        let span = self.span(&ray);
        let by_start = self.end_backward::<true>(&ray, span.t_start, d_t_start);
        let by_end = self.end_backward::<false>(&ray, span.t_end, d_t_end);
        (by_start.0 + by_end.0, by_start.1 + by_end.1)
    }
}

/// From a direction, `t_start` and `t_end` to the number of samples.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StepCount {
    pub spacing: f32,
}

impl Map for StepCount {
    type In = (Vec3, f32, f32);
    type Out = i32;

    #[inline(always)]
    fn apply(&self, (direction, t_start, t_end): Self::In) -> i32 {
        Ray::new((Vec3::ZERO, direction)).steps(t_start, t_end, self.spacing)
    }
}

/// From an origin, a direction and `t_start` to the first sample and the unit direction.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StartAndUnit;

impl Map for StartAndUnit {
    type In = (Vec3, Vec3, f32);
    type Out = (Vec3, Vec3);
    const ITEMS: usize = 2;

    #[inline(always)]
    fn apply(&self, (origin, direction, t_start): Self::In) -> Self::Out {
        let ray = Ray::new((origin, direction));
        (keep_if(ray.valid, ray.at(t_start)), ray.unit())
    }
}

impl Adjoint for StartAndUnit {
    #[inline(always)]
    fn adjoint(&self, (origin, direction, t_start): Self::In, (d_start, d_unit): Self::Out) -> Self::In {
        let ray = Ray::new((origin, direction));
        let (d_origin, d_direction) = ray.backward(t_start, d_start, d_unit);
        (d_origin, d_direction, d_origin.dot(ray.direction))
    }
}

/// Rays to be sampled every `spacing` in world units, within a box.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct March {
    pub rays: Rays,
    pub clip: Clip,
    pub spacing: f32,
}

/// One ray's samples.
#[derive(Clone, Copy)]
pub struct Path {
    pub span: Span,
    pub steps: u32,
    start: Vec3,
    stride: Vec3,
    t_stride: f32,
}

impl March {
    /// # Safety
    /// `index` must be a ray's.
    #[inline(always)]
    pub(super) unsafe fn path(&self, index: usize) -> Path {
        // SAFETY: the caller's contract.
        let ray = Ray::new(unsafe { self.rays.get(index) });
        let span = self.clip.span(&ray);
        Path {
            span,
            steps: ray.steps(span.t_start, span.t_end, self.spacing) as u32,
            start: ray.at(span.t_start),
            stride: ray.unit() * self.spacing,
            t_stride: self.spacing * float::recip(ray.length),
        }
    }

    /// Adjoint of [`March::path`], with the number of steps held fixed: the gradients of origin and direction.
    #[inline(always)]
    pub(super) fn path_backward(&self, ray: &Ray, d_path: &PathGradient) -> (Vec3, Vec3) {
        let t_start = self.clip.span(ray).t_start;
        let (d_origin, d_direction) = ray.backward(t_start, d_path.start, d_path.stride * self.spacing);
        let sliding = self.clip.end_backward::<true>(ray, t_start, d_path.t_start + d_origin.dot(ray.direction));
        let inverse_length = float::recip(ray.length);
        let d_length = -d_path.t_stride * self.spacing * inverse_length * inverse_length;
        (d_origin + sliding.0, d_direction + sliding.1 + keep_if(ray.valid, ray.unit() * d_length))
    }
}

/// The gradient of a [`Path`].
#[derive(Clone, Copy, Default)]
pub struct PathGradient {
    pub start: Vec3,
    pub stride: Vec3,
    pub t_start: f32,
    pub t_stride: f32,
}

impl PathGradient {
    /// Adjoint of [`Path::point`] and [`Path::t`].
    #[inline(always)]
    pub fn add(&mut self, step: u32, d_point: Vec3, d_t: f32) {
        let step = step as i32 as f32;
        self.start += d_point;
        self.stride += d_point * step;
        self.t_start += d_t;
        self.t_stride += d_t * step;
    }
}

impl Path {
    #[inline(always)]
    pub fn point(&self, step: u32) -> Vec3 {
        along(self.start, self.stride, step as i32 as f32)
    }

    /// The ray's parameter at a step, if it hits.
    #[inline(always)]
    pub fn t(&self, step: u32) -> f32 {
        self.span.t_start + step as i32 as f32 * self.t_stride
    }
}
