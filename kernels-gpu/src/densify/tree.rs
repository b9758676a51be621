//! A balanced k-d tree, built a level at a time: after Brown, "Building a Balanced k-d Tree in O(kn log n) Time", 2015.
//!
//! Three lists hold the points in the order of each axis. A node is the same aligned run of `2^bits` places in all three,
//! so their ends give its box. Its first half along the box's longest side goes to its first child, and a stable partition
//! keeps every list in order. Node 1 is the root, and node `n` has the children `2n` and `2n + 1`.

use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::Divisor;
use crate::splats::ordered_bits;

/// A leaf has `2^LEAF_BITS` points.
pub const LEAF_BITS: u32 = 3;
/// A box is its lowest corner, its longest axis, its highest corner and padding.
pub const BOX_FLOATS: usize = 8;

/// A point that is not finite lies at +∞ on every axis, where it is nobody's neighbour.
///
/// # Safety
/// `points` must have that point.
#[inline(always)]
pub(super) unsafe fn point(points: Input<f32>, index: usize) -> [f32; 3] {
    // SAFETY: the caller's contract.
    let [x, y, z] = unsafe { points.read_array(3 * index) };
    if x.is_finite() & y.is_finite() & z.is_finite() { [x, y, z] } else { [f32::INFINITY; 3] }
}

/// A key for each point, that sorts them along one axis.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AxisKeys {
    pub points: Input<f32>,
    pub axis: u32,
    pub keys: Output<u32>,
}

impl ItemKernel for AxisKeys {
    fn items(&self) -> usize {
        self.keys.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: there is a point for each key, and this key is the item's.
        unsafe {
            let [x, y, z] = point(self.points, index);
            let across = if self.axis == 1 { y } else { z };
            self.keys.write(index, ordered_bits(if self.axis == 0 { x } else { across }));
        }
    }
}

/// The nodes of one size.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Level {
    /// The number of points.
    pub count: Divisor,
    /// `[3, count]`.
    pub lists: Input<u32>,
    /// A node has `2^bits` places.
    pub bits: u32,
    /// The number of nodes, and so that of the first. The last ones may lack points.
    pub nodes: usize,
}

impl Level {
    /// Whether this place of a list is in the second half of its node.
    #[inline(always)]
    fn is_second(&self, place: usize) -> bool {
        (2 * place) >> self.bits & 1 == 1
    }
}

/// Writes the boxes of a level's nodes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bound {
    pub level: Level,
    pub points: Input<f32>,
    pub boxes: Output<f32>,
}

impl ItemKernel for Bound {
    fn items(&self) -> usize {
        self.level.nodes
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let Level { count, lists, bits, nodes } = self.level;
        let count = count.get();
        let first = index << bits;
        let last = (first + (1 << bits)).min(count) - 1;
        let mut low = [f32::INFINITY; 3];
        let mut high = [f32::INFINITY; 3];
        // SAFETY: the lists hold points, and the box is this item's.
        unsafe {
            for axis in 0..3 {
                if first < count {
                    low[axis] = point(self.points, lists.read(axis * count + first) as usize)[axis];
                    high[axis] = point(self.points, lists.read(axis * count + last) as usize)[axis];
                }
            }
            let [x, y, z] = [high[0] - low[0], high[1] - low[1], high[2] - low[2]];
            let across = if z > y { 2.0 } else { 1.0 };
            let axis = if y.max(z) > x { across } else { 0.0 };
            self.boxes.write_wide((nodes + index) * BOX_FLOATS, [low[0], low[1], low[2], axis]);
            self.boxes.write_wide((nodes + index) * BOX_FLOATS + 4, [high[0], high[1], high[2], 0.0]);
        }
    }
}

/// Gives each point 1 if it goes to its node's second child, and else 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Mark {
    pub level: Level,
    pub boxes: Input<f32>,
    pub sides: Output<u32>,
}

impl ItemKernel for Mark {
    fn items(&self) -> usize {
        self.sides.count()
    }

    #[inline(always)]
    unsafe fn item(&self, place: usize) {
        let Level { count, lists, bits, nodes } = self.level;
        // SAFETY: a node's run holds the same points in each list, so every point is met once.
        unsafe {
            let axis = self.boxes.read((nodes + (place >> bits)) * BOX_FLOATS + 3) as usize;
            self.sides.write(lists.read(axis * count.get() + place) as usize, self.level.is_second(place).into());
        }
    }
}

/// Writes the lists of the next level.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Partition {
    pub level: Level,
    pub sides: Input<u32>,
    /// The prefix sums of the sides, in the order of the lists.
    pub sums: Input<u32>,
    pub lists: Output<u32>,
}

impl ItemKernel for Partition {
    fn items(&self) -> usize {
        self.lists.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let Level { count, lists, bits, .. } = self.level;
        let start = index - (count.div_rem32(index as u32).1 as usize & ((1 << bits) - 1));
        // SAFETY: a node with a second child has a full first one, so the targets are a permutation of its run.
        unsafe {
            let point = lists.read(index);
            let seconds = (self.sums.read(index) - self.sums.read(start)) as usize;
            let target =
                if self.sides.read(point as usize) == 0 { index - seconds } else { start + (1 << bits) / 2 + seconds };
            self.lists.write(target, point);
        }
    }
}
