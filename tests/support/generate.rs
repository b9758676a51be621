use std::ops::RangeInclusive;

use fastrand::Rng;
use gradiance::Vec3;

use super::Array;

/// Which sizes a [`Gen`] draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// A few elements along each axis, for checks that run the operator many times.
    Small,
    /// Anything up to the maximum, and often on or just off a warp, tile or block boundary.
    Varied,
    /// Small, except that this draw gives this size if it may. If `alone`, the other axes that may be empty have size
    /// 1, so that the number of items is the size too.
    Pinned { draw: usize, size: usize, alone: bool },
}

/// Just past the most items that a block takes.
const LONGEST: usize = 4097;

/// Seeded random arguments.
pub struct Gen {
    pub rng: Rng,
    pub scale: Scale,
    pub sizes_drawn: usize,
    /// Whether the size of [`Scale::Pinned`] was given out.
    pub is_pinned: bool,
}

impl Gen {
    pub fn new(seed: u64, scale: Scale) -> Self {
        Self { rng: Rng::with_seed(seed), scale, sizes_drawn: 0, is_pinned: false }
    }

    /// The size of an axis that may be empty.
    pub fn size(&mut self, max: usize) -> usize {
        self.pinned(0..=max).unwrap_or_else(|| self.free(max, true))
    }

    /// The size of an axis that may not be empty.
    pub fn extent(&mut self, max: usize) -> usize {
        self.pinned(1..=max).unwrap_or_else(|| self.free(max, false))
    }

    /// Like [`Gen::size`], for an axis that the kernels divide into blocks: it may be pinned beyond `max`.
    pub fn length(&mut self, max: usize) -> usize {
        self.lengths(1, max)
    }

    /// `count` times a [`Gen::length`], unless it is pinned.
    pub fn lengths(&mut self, count: usize, max: usize) -> usize {
        self.pinned(0..=LONGEST.max(count * max)).unwrap_or_else(|| count * self.free(max, true))
    }

    /// `tame` in the sweep over sizes, else `usual`. That sweep is about addresses, and some of its hundreds of tiny
    /// problems would otherwise be mere cancellation, on which devices that round differently cannot agree.
    pub fn unless_sweeping<T>(&self, usual: T, tame: T) -> T {
        if matches!(self.scale, Scale::Pinned { .. }) { tame } else { usual }
    }

    fn pinned(&mut self, allowed: RangeInclusive<usize>) -> Option<usize> {
        self.sizes_drawn += 1;
        let Scale::Pinned { draw, size, .. } = self.scale else { return None };
        (draw + 1 == self.sizes_drawn && allowed.contains(&size)).then(|| {
            self.is_pinned = true;
            size
        })
    }

    fn free(&mut self, max: usize, may_be_empty: bool) -> usize {
        match self.scale {
            Scale::Varied => {}
            Scale::Pinned { alone: true, .. } if may_be_empty => return 1,
            _ => return self.rng.usize(2..=5).min(max),
        }
        let boundary = (1usize << self.rng.u32(0..=max.ilog2())) + self.rng.usize(0..3) - 1;
        if self.rng.bool() { boundary.clamp(1, max) } else { self.rng.usize(1..=max) }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn number(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.rng.f32()
    }

    pub fn uniform(&mut self, shape: &[usize], low: f32, high: f32) -> Array {
        Array::from_fn(shape, |_| self.number(low, high))
    }

    pub fn indices(&mut self, shape: &[usize], range: std::ops::Range<i32>) -> Array {
        Array::from_fn(shape, |_| self.rng.i32(range.clone()))
    }

    pub fn mask(&mut self, shape: &[usize], share_set: f32) -> Array {
        Array::from_fn(shape, |_| u8::from(self.rng.f32() < share_set))
    }

    /// `[..shape, 3]`.
    pub fn vectors(&mut self, shape: &[usize], mut vector: impl FnMut(&mut Self) -> Vec3) -> Array {
        let count = shape.iter().product();
        Array::new(&[shape, &[3]].concat(), (0..count).flat_map(|_| vector(self).to_array()))
    }

    /// A point within `spread` of `centre` on each axis.
    pub fn near(&mut self, centre: Vec3, spread: f32) -> Vec3 {
        centre + Vec3::from_array([(); 3].map(|()| self.number(-spread, spread)))
    }

    /// `[B, H, W]` for a per-element operator: at times with long rows, at times with short ones.
    pub fn pixels(&mut self) -> Vec<usize> {
        self.pick(&[[4, 9, 40], [3, 2, 2100], [2, 70, 5], [1, 2, 20_000]]).map(|max| self.size(max)).to_vec()
    }

    /// `shape`, or at times that with some axes of size 1.
    pub fn repeated(&mut self, shape: &[usize]) -> Vec<usize> {
        let whole = self.rng.f32() < 0.6;
        shape.iter().map(|&size| if whole || self.rng.bool() { size } else { 1 }).collect()
    }
}
