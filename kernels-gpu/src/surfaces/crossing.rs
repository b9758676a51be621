//! Edges whose ends lie on different sides of the surface.

use crate::buffer::Input;

#[inline(always)]
pub(super) fn is_outside(distance: f32) -> bool {
    distance > 0.0
}

/// `count` pairs of nodes, which may be out of range, and a distance for each of the `nodes`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Edges {
    pub ends: Input<i32>,
    pub count: usize,
    pub distances: Input<f32>,
    pub nodes: usize,
}

/// Unless it `crosses`, its other fields mean nothing.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub ends: [usize; 2],
    pub distances: [f32; 2],
    pub crosses: bool,
}

impl Edges {
    /// An edge with an end out of range, or not finite, does not cross.
    ///
    /// # Safety
    /// `index` must be below the count, and there must be a node.
    #[inline(always)]
    pub(super) unsafe fn get(&self, index: usize) -> Edge {
        // SAFETY: the caller's contract, and the ends are clamped.
        unsafe {
            let [a, b] = self.ends.read_wide::<2>(2 * index);
            let ends = [a as usize, b as usize];
            let first = self.distances.read(ends[0].min(self.nodes - 1));
            let second = self.distances.read(ends[1].min(self.nodes - 1));
            let is_usable = (ends[0] < self.nodes) & (ends[1] < self.nodes) & first.is_finite() & second.is_finite();
            Edge { ends, distances: [first, second], crosses: is_usable & (is_outside(first) != is_outside(second)) }
        }
    }

    /// The edges that are worth reading: none can cross without nodes.
    #[inline(always)]
    pub(super) fn readable(&self) -> usize {
        if self.nodes == 0 { 0 } else { self.count }
    }
}
