//! Marching rays through a cascade of occupancy grids, with steps that grow with distance.
//!
//! 1. The distance of a step follows from its number alone, so 32 steps are looked up at once.
//! 2. [`FindSteps`] notes a bit for each step whose cell is occupied, and counts them.
//! 3. After a scan of the counts, [`WriteSteps`] turns the bits into packed samples.
//!
//! Which samples there are depends on these numbers, so all of them are rounded alike on both devices.

use core::ops::Range;

use glam::Vec3;

use super::cascade::{Cascade, exponent, floor_up_to, power_of_two};
use crate::buffer::{Input, Output};
use crate::gpu::warp;
use crate::map::Map;
use crate::math::float::{self, mul_add, mul_rounded};
use crate::volume::per_ray::RayKernel;
use crate::volume::ray::{Clip, Rays, StartAndUnit, along};

pub const STEPS_PER_WORD: u32 = warp::SIZE;
const MAX_DOUBLINGS: i32 = 100;

/// Steps of `spacing`, which double whenever that leaves them within `growth` times the distance.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Steps {
    spacing: f32,
    growth: f32,
    /// The steps between two doublings. There are twice as many before the first.
    per_doubling: f32,
}

impl Steps {
    pub fn new(spacing: f32, growth: f32) -> Self {
        Self { spacing, growth, per_doubling: (1.0 / growth).min(f32::MAX) }
    }

    /// How far this many steps lead, which need not be whole.
    #[inline(always)]
    fn distance(&self, steps: f32) -> f32 {
        let doublings = floor_up_to(mul_add(steps, self.growth, -1.0), MAX_DOUBLINGS as f32);
        mul_rounded(self.spacing * power_of_two(doublings), mul_add(-doublings as f32, self.per_doubling, steps))
    }

    /// The inverse of `Steps::distance`.
    #[inline(always)]
    #[expect(clippy::manual_clamp, reason = "`clamp` can panic")]
    pub fn count(&self, distance: f32) -> f32 {
        let even_steps = distance / self.spacing;
        let doublings = exponent(even_steps * self.growth).max(0).min(MAX_DOUBLINGS);
        mul_add(doublings as f32, self.per_doubling, even_steps * power_of_two(-doublings))
    }
}

/// `jitter` is absent, or has an element for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Marcher {
    pub rays: Rays,
    pub jitter: Input<f32>,
    pub clip: Clip,
    pub steps: Steps,
    /// Of the notes on each ray: enough for any, and at most 2¹⁶.
    pub words: u32,
}

struct Path {
    origin: Vec3,
    unit: Vec3,
    /// The steps from the origin to where its own begin.
    first: f32,
    /// Those whose middle is in range. They fit the notes.
    steps: u32,
}

impl Marcher {
    /// # Safety
    /// The ray must be in range.
    #[inline(always)]
    unsafe fn path(&self, ray: usize) -> Path {
        // SAFETY: the caller's contract.
        let ((origin, direction), jitter) =
            unsafe { (self.rays.get(ray), if self.jitter.is_present() { self.jitter.read(ray) } else { 0.0 }) };
        let (origin, unit) = StartAndUnit.apply((origin, direction, 0.0));
        let (start, end) = self.clip.apply((origin, unit));
        let first = self.steps.count(start) + if jitter > 0.0 { jitter.min(1.0) } else { 0.0 };
        let steps = float::ceil(self.steps.count(end) - first - 0.5);
        Path { origin, unit, first, steps: floor_up_to(steps, (self.words * STEPS_PER_WORD) as f32) as u32 }
    }

    #[inline(always)]
    fn distance(&self, path: &Path, step: u32, within: f32) -> f32 {
        self.steps.distance(path.first + (step as i32 as f32 + within))
    }

    #[inline(always)]
    fn point(&self, path: &Path, step: u32) -> Vec3 {
        along(path.origin, path.unit, self.distance(path, step, 0.5))
    }
}

/// `limits` is absent, or has an element for each ray, as `counts` does. Of each ray's words of `notes`, only those up to
/// its last sample are sure to be written.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindSteps {
    pub marcher: Marcher,
    pub cascade: Cascade,
    pub occupancy: Input<u8>,
    pub limits: Input<i32>,
    pub notes: Output<u32>,
    pub counts: Output<u32>,
}

impl FindSteps {
    /// `look_up` gives the bits of the 32 steps from one on. Only a `writer` stores anything.
    ///
    /// # Safety
    /// The ray must be in range, and have one writer.
    #[inline(always)]
    unsafe fn find(&self, ray: usize, is_writer: bool, look_up: impl Fn(&Path, u32) -> u32) {
        // SAFETY: the caller's contract, and the path's steps fit the ray's words.
        unsafe {
            let limit = if self.limits.is_present() { self.limits.read(ray).max(0) as u32 } else { u32::MAX };
            let path = self.marcher.path(ray);
            let mut first = 0;
            let mut count = 0;
            while first < path.steps && count < limit {
                let in_range = u32::MAX >> (STEPS_PER_WORD - (path.steps - first).min(STEPS_PER_WORD));
                let word = look_up(&path, first) & in_range;
                if is_writer {
                    self.notes.write(ray * self.marcher.words as usize + (first / STEPS_PER_WORD) as usize, word);
                }
                count += word.count_ones();
                first += STEPS_PER_WORD;
            }
            if is_writer {
                self.counts.write(ray, count.min(limit));
            }
        }
    }
}

impl RayKernel for FindSteps {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.marcher.rays.count
    }

    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        let lane = warp::lane_id();
        // SAFETY: the ray is this warp's, and every point has a cell.
        unsafe {
            self.find(ray, lane == 0, |path, first| {
                let cell = self.cascade.index_of(self.marcher.point(path, first + lane));
                warp::ballot(self.occupancy.read(cell as usize) != 0)
            });
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        for ray in rays {
            // SAFETY: the ray is this task's, and every point has a cell.
            unsafe {
                self.find(
                    ray,
                    true,
                    #[inline(always)]
                    |path, first| {
                        let mut cells = [0; STEPS_PER_WORD as usize];
                        for bit in 0..cells.len() {
                            cells[bit] = self.cascade.index_of(self.marcher.point(path, first + bit as u32));
                        }
                        let mut word = 0;
                        for bit in 0..cells.len() {
                            word |= u32::from(self.occupancy.read(cells[bit] as usize) != 0) << bit;
                        }
                        word
                    },
                );
            }
        }
    }
}

/// Takes what [`FindSteps`] wrote, and the sums of the counts before each ray. The outputs have an element for each sample.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WriteSteps {
    pub marcher: Marcher,
    pub notes: Input<u32>,
    pub counts: Input<u32>,
    pub starts: Input<u32>,
    /// The sum of all counts. Where the outputs are shorter the last rays are cut, and where longer the rays are padded.
    pub total: Input<u32>,
    pub points: Output<f32>,
    pub lower: Output<f32>,
    pub upper: Output<f32>,
    pub ray_index: Output<i32>,
}

impl WriteSteps {
    /// Where a ray's samples go, and then its padding.
    ///
    /// # Safety
    /// The ray must be in range.
    #[inline(always)]
    unsafe fn places(&self, ray: usize) -> [Range<u32>; 2] {
        let room = self.lower.count() as u32;
        // SAFETY: the caller's contract.
        let (first, count, total) = unsafe { (self.starts.read(ray), self.counts.read(ray), self.total.read(0)) };
        let spare = room.saturating_sub(total);
        let each = spare.div_ceil((self.marcher.rays.count as u32).max(1));
        let padded = (ray as u32 * each).min(spare);
        let start = (first + padded).min(room);
        let end = (start + count).min(room);
        [start..end, end..end + each.min(spare - padded)]
    }

    /// Calls `visit` with each word of a ray's notes, the step of its first bit, and the samples still to be written.
    ///
    /// # Safety
    /// The ray must be in range, and have at least as many samples as there are `places`.
    #[inline(always)]
    unsafe fn for_each_word(&self, ray: usize, places: Range<u32>, visit: impl Fn(u32, u32, Range<u32>)) {
        let Range { start: mut next, end } = places;
        // SAFETY: the ray's count was reached within the words that were written.
        unsafe {
            let mut index = 0;
            while next < end {
                let word = self.notes.read(ray * self.marcher.words as usize + index as usize);
                visit(word, index * STEPS_PER_WORD, next..end);
                next += word.count_ones();
                index += 1;
            }
        }
    }

    /// `length` is 1, or 0 for padding.
    ///
    /// # Safety
    /// The sample must be in range and this thread's.
    #[inline(always)]
    unsafe fn put(&self, sample: usize, ray: usize, path: &Path, step: u32, length: f32) {
        // SAFETY: the caller's contract.
        unsafe {
            self.points.write_array(3 * sample, self.marcher.point(path, step).to_array());
            self.lower.write(sample, self.marcher.distance(path, step, 0.5 - 0.5 * length));
            self.upper.write(sample, self.marcher.distance(path, step, 0.5 + 0.5 * length));
            self.ray_index.write(sample, ray as i32);
        }
    }
}

impl RayKernel for WriteSteps {
    #[inline(always)]
    fn rays(&self) -> usize {
        self.marcher.rays.count
    }

    #[inline(always)]
    unsafe fn warp(&self, ray: usize) {
        let lane = warp::lane_id();
        // SAFETY: the ray's samples are this warp's, and each set bit has another rank among them.
        unsafe {
            let (path, [places, padding]) = (&self.marcher.path(ray), self.places(ray));
            self.for_each_word(ray, places, |word, first, samples| {
                let sample = samples.start + (word & !(u32::MAX << lane)).count_ones();
                if (word >> lane & 1 == 1) & (sample < samples.end) {
                    self.put(sample as usize, ray, path, first + lane, 1.0);
                }
            });
            let mut sample = padding.start + lane;
            while sample < padding.end {
                self.put(sample as usize, ray, path, path.steps, 0.0);
                sample += warp::SIZE;
            }
        }
    }

    #[inline(always)]
    unsafe fn serial(&self, rays: Range<usize>) {
        for ray in rays {
            // SAFETY: the ray's samples are this task's.
            unsafe {
                let (path, [places, padding]) = (&self.marcher.path(ray), self.places(ray));
                padding.for_each(|sample| self.put(sample as usize, ray, path, path.steps, 0.0));
                self.for_each_word(
                    ray,
                    places,
                    #[inline(always)]
                    |mut word, first, samples| {
                        for sample in samples.take(word.count_ones() as usize) {
                            self.put(sample as usize, ray, path, first + word.trailing_zeros(), 1.0);
                            word &= word - 1;
                        }
                    },
                );
            }
        }
    }
}

/// From a wave's samples used and found, its limit and the count so far, to the next limit and the count.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NextWave {
    pub growth: i32,
}

impl Map for NextWave {
    type In = (i32, i32, i32, i32);
    type Out = (i32, i32);

    #[inline(always)]
    fn apply(&self, (used, found, limit, count): Self::In) -> Self::Out {
        let (lit, limit) = (used.min(found), limit.max(0));
        (if lit >= limit { limit.saturating_mul(self.growth) } else { 0 }, count.max(lit.min(limit)))
    }
}
