//! The three nearest neighbours of every point, from the [tree](super::tree) or, if they are few, from all pairs.

use super::tree::{BOX_FLOATS, LEAF_BITS, point};
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float::{mul_add, mul_rounded};

/// Boxes and points share it, and it rises with each term, so rounding never hides a neighbour.
#[inline(always)]
fn length_squared(x: f32, y: f32, z: f32) -> f32 {
    mul_add(x, x, mul_add(y, y, mul_rounded(z, z)))
}

/// The least three squared distances so far, in order.
#[derive(Clone, Copy)]
struct Least([f32; 3]);

impl Least {
    const NONE: Self = Self([f32::INFINITY; 3]);

    /// Whether something this far away could be among them.
    #[inline(always)]
    fn admits(self, distance: f32) -> bool {
        distance < self.0[2]
    }

    /// `distance` must not be NaN.
    #[inline(always)]
    fn with(self, distance: f32) -> Self {
        let Self([a, b, c]) = self;
        Self([smaller(a, distance), larger(a, smaller(b, distance)), larger(b, smaller(c, distance))])
    }

    /// The mean of those that were found, or 0.
    #[inline(always)]
    fn mean(self) -> f32 {
        let found: f32 = self.0.map(|distance| f32::from(distance.is_finite())).iter().sum();
        let [a, b, c] = self.0.map(|distance| if distance.is_finite() { distance / found } else { 0.0 });
        a + b + c
    }
}

/// Like [`Search`], without a tree.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SearchAll {
    pub points: Input<f32>,
    pub distances: Output<f32>,
}

impl ItemKernel for SearchAll {
    fn items(&self) -> usize {
        self.distances.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: there is a point for each distance, and this distance is the item's.
        unsafe {
            let own = point(self.points, index);
            let mut least = Least::NONE;
            for other in 0..self.distances.count() {
                let [x, y, z] = point(self.points, other);
                let distance = length_squared(x - own[0], y - own[1], z - own[2]);
                if least.admits(distance) & (other != index) {
                    least = least.with(distance);
                }
            }
            self.distances.write(index, if own[0].is_finite() { least.mean() } else { f32::NAN });
        }
    }
}

/// Copies the points into the order of the leaves, four floats each.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Arrange {
    pub points: Input<f32>,
    pub order: Input<u32>,
    pub arranged: Output<f32>,
}

impl ItemKernel for Arrange {
    fn items(&self) -> usize {
        self.arranged.count() / 4
    }

    #[inline(always)]
    unsafe fn item(&self, place: usize) {
        // SAFETY: the order holds points, and the place is this item's.
        unsafe {
            let [x, y, z] = point(self.points, self.order.read(place) as usize);
            self.arranged.write_wide(4 * place, [x, y, z, 0.0]);
        }
    }
}

/// Writes each point's mean squared distance to its three nearest neighbours, or to as many as it has.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Search {
    pub arranged: Input<f32>,
    pub order: Input<u32>,
    pub boxes: Input<f32>,
    /// A power of two.
    pub leaves: u32,
    pub distances: Output<f32>,
}

impl Search {
    /// The squared distance to a node's box.
    ///
    /// # Safety
    /// The node must be in the tree.
    #[inline(always)]
    unsafe fn gap(&self, node: u32, own: [f32; 4]) -> f32 {
        // SAFETY: the caller's contract.
        let [low, high] =
            [0, 4].map(|corner| unsafe { self.boxes.read_wide::<4>(node as usize * BOX_FLOATS + corner) });
        let along = |axis: usize| larger(larger(low[axis] - own[axis], own[axis] - high[axis]), 0.0);
        length_squared(along(0), along(1), along(2))
    }

    /// The walk starts in the point's own leaf, takes the nearer child first,
    /// and has a bit for each ancestor's sibling that is still to be seen, in place of a stack.
    ///
    /// # Safety
    /// `own` must be the finite point at `place`.
    #[inline(always)]
    unsafe fn least(&self, place: usize, own: [f32; 4]) -> Least {
        let mut least = Least::NONE;
        let mut node = self.leaves + (place >> LEAF_BITS) as u32;
        let mut pending = self.leaves - 1;
        // SAFETY: nodes stay below twice the leaves, and places below the count.
        unsafe {
            loop {
                if node >= self.leaves {
                    let first = ((node - self.leaves) as usize) << LEAF_BITS;
                    for other in first..first + (1 << LEAF_BITS) {
                        let [x, y, z, _] = self.arranged.read_wide(4 * other.min(self.distances.count() - 1));
                        let distance = length_squared(x - own[0], y - own[1], z - own[2]);
                        if least.admits(distance) & (other != place) & (other < self.distances.count()) {
                            least = least.with(distance);
                        }
                    }
                } else {
                    let first = self.gap(2 * node, own);
                    let second = self.gap(2 * node + 1, own);
                    if least.admits(smaller(first, second)) {
                        node = 2 * node + u32::from(second < first);
                        pending = 2 * pending + u32::from(least.admits(larger(first, second)));
                        continue;
                    }
                }
                loop {
                    if pending == 0 {
                        return least;
                    }
                    node = node >> pending.trailing_zeros() ^ 1;
                    pending = pending >> pending.trailing_zeros() ^ 1;
                    if least.admits(self.gap(node, own)) {
                        break;
                    }
                }
            }
        }
    }
}

/// `max`, without the care for NaN that costs the CPU three instructions.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

impl ItemKernel for Search {
    const ITEMS_PER_TASK: usize = 1024;

    fn items(&self) -> usize {
        self.distances.count()
    }

    #[inline(always)]
    unsafe fn item(&self, place: usize) {
        // SAFETY: the order is a permutation, so the distance is this item's.
        unsafe {
            let own = self.arranged.read_wide(4 * place);
            let mean = if own[0].is_finite() { self.least(place, own).mean() } else { f32::NAN };
            self.distances.write(self.order.read(place) as usize, mean);
        }
    }
}
