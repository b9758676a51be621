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
    /// Small, except that this call of [`Gen::size`] gives 0.
    Empty(usize),
}

/// Seeded random arguments.
pub struct Gen {
    pub rng: Rng,
    pub scale: Scale,
    pub sizes_drawn: usize,
}

impl Gen {
    pub fn new(seed: u64, scale: Scale) -> Self {
        Self { rng: Rng::with_seed(seed), scale, sizes_drawn: 0 }
    }

    /// The size of an axis that may be empty.
    pub fn size(&mut self, max: usize) -> usize {
        self.sizes_drawn += 1;
        if self.scale == Scale::Empty(self.sizes_drawn - 1) { 0 } else { self.extent(max) }
    }

    /// The size of an axis that may not be empty.
    pub fn extent(&mut self, max: usize) -> usize {
        if self.scale != Scale::Varied {
            return self.rng.usize(2..=5).min(max);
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
