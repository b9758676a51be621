//! Marching tetrahedra: Shen et al., "Deep Marching Tetrahedra", NeurIPS 2021.
//!
//! 1. The grid's edges were sorted once, so a vertex's number is the rank of its edge among those that cross.
//! 2. Each tetrahedron that the surface cuts marks those edges, and one or both of its two slots for triangles.
//! 3. The marks are counted and scanned.
//! 4. A thread for each vertex, and one for each triangle, finds its mark and writes its result.

use glam::Vec3;

use super::crossing::{Edges, is_outside};
use super::marks::{Ranks, mark};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;

/// The weights of an edge's ends at the point where the distance is 0. One distance is positive, and the other is not.
#[inline(always)]
fn weights([first, second]: [f32; 2]) -> [f32; 2] {
    // Through the ratio, since the difference of two finite distances may overflow.
    [1.0 / (1.0 - first / second), 1.0 / (1.0 - second / first)]
}

/// The tetrahedra of a plan, which the host has built in range, and a distance for each node.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Grid {
    /// `[tetrahedra, 4]`: four different nodes each.
    pub corners: Input<i32>,
    pub tetrahedra: usize,
    /// `[K, 2]`: all their edges, each from its lower node, sorted.
    pub edges: Input<i32>,
    /// Node `a` is the lower end of the edges `starts[a]..starts[a + 1]`.
    pub starts: Input<i32>,
    pub distances: Input<f32>,
}

/// The polygon in which the surface cuts a tetrahedron.
struct Cut {
    /// The edges that it runs through, anticlockwise from outside. A triangle repeats one as its fourth, and a
    /// quadrilateral is to be split from its first to its third.
    edges: [u32; 4],
    is_quadrilateral: bool,
}

impl Grid {
    /// A bit for each corner that is outside, or 0 if the surface does not cut the tetrahedron or it is skipped.
    ///
    /// # Safety
    /// The tetrahedron must be in range.
    #[inline(always)]
    unsafe fn outside_corners(&self, tetrahedron: usize) -> u32 {
        // SAFETY: the caller's contract, and the corners are in range.
        let corners = unsafe { self.corners.read_wide::<4>(4 * tetrahedron) };
        let mut outside = 0;
        let mut is_finite = true;
        for corner in 0..4 {
            // SAFETY: as above.
            let distance = unsafe { self.distances.read(corners[corner] as usize) };
            outside |= u32::from(is_outside(distance)) << corner;
            is_finite &= distance.is_finite();
        }
        if is_finite & (outside != 0b1111) { outside } else { 0 }
    }

    /// The number of the edge between two corners.
    ///
    /// # Safety
    /// The tetrahedron must be in range, and the corners different and below 4.
    #[inline(always)]
    unsafe fn edge(&self, tetrahedron: usize, from: u32, to: u32) -> u32 {
        // SAFETY: the caller's contract. The lower node has this edge, and the search stays among its edges.
        unsafe {
            let from = self.corners.read(4 * tetrahedron + from as usize);
            let to = self.corners.read(4 * tetrahedron + to as usize);
            let [mut low, end] = self.starts.read_array(from.min(to) as usize);
            let mut left = end - low;
            while left > 1 {
                let half = left / 2;
                low += if self.edges.read(2 * (low + half) as usize + 1) <= from.max(to) { half } else { 0 };
                left -= half;
            }
            low as u32
        }
    }

    /// # Safety
    /// The tetrahedron must be in range, and `outside` from 1 to 14.
    #[inline(always)]
    unsafe fn cut(&self, tetrahedron: usize, outside: u32) -> Cut {
        let inside = outside ^ 0b1111;
        let is_quadrilateral = outside.count_ones() == 2;
        let is_lone_outside = outside.count_ones() == 1;
        // (a, a ^ 1, a ^ 2, a ^ 3) is an even permutation, and stays one if its last three are rotated.
        let a = if is_lone_outside { outside } else { inside }.trailing_zeros();
        let to_b = if is_quadrilateral { a ^ (inside & (inside - 1)).trailing_zeros() } else { 1 };
        let to_c = if to_b == 3 { 1 } else { to_b + 1 };
        let b = a ^ to_b;
        let c = a ^ to_c;
        let d = b ^ to_c;
        let pairs = match (is_quadrilateral, is_lone_outside) {
            // The diagonal is 02-13, or 03-12 if edge 02 does not cross. That is ac-bd unless ab is 03 or 12.
            (true, _) if to_b == 3 => [[a, d], [b, d], [b, c], [a, c]],
            (true, _) => [[a, c], [a, d], [b, d], [b, c]],
            (false, true) => [[a, b], [a, d], [a, c], [a, c]],
            (false, false) => [[a, b], [a, c], [a, d], [a, d]],
        };
        let mut edges = [0; 4];
        for side in 0..4 {
            // SAFETY: the caller's contract, and a, b, c and d are the four corners.
            edges[side] = unsafe { self.edge(tetrahedron, pairs[side][0], pairs[side][1]) };
        }
        Cut { edges, is_quadrilateral }
    }
}

/// Both lists of marks start as zeros: one has a bit for each edge, and the other two for each tetrahedron.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MarkCrossings {
    pub grid: Grid,
    pub edges: Output<u32>,
    pub slots: Output<u32>,
}

impl ItemKernel for MarkCrossings {
    const ITEMS_PER_TASK: usize = 1 << 14;

    fn items(&self) -> usize {
        self.grid.tetrahedra
    }

    #[inline(always)]
    unsafe fn item(&self, tetrahedron: usize) {
        // SAFETY: the tetrahedron is in range, and so are its edges and slots.
        unsafe {
            let outside = self.grid.outside_corners(tetrahedron);
            if outside == 0 {
                return;
            }
            let Cut { edges, is_quadrilateral } = self.grid.cut(tetrahedron, outside);
            for side in 0..4 {
                if side < 3 || is_quadrilateral {
                    mark(self.edges, edges[side], 1);
                }
            }
            mark(self.slots, 2 * tetrahedron as u32, if is_quadrilateral { 0b11 } else { 0b01 });
        }
    }
}

/// `count` is the number of marks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WriteVertices {
    pub grid: Grid,
    pub positions: Input<f32>,
    pub crossing: Ranks,
    pub count: usize,
    pub vertices: Output<f32>,
    pub edges: Output<i32>,
}

impl ItemKernel for WriteVertices {
    fn items(&self) -> usize {
        self.count
    }

    #[inline(always)]
    unsafe fn item(&self, vertex: usize) {
        // SAFETY: the vertex is this item's, only edges of the grid are marked, and their ends are in range.
        unsafe {
            let ends = self.grid.edges.read_wide::<2>(2 * self.crossing.item_at(vertex as u32) as usize);
            let [a, b] = [ends[0] as usize, ends[1] as usize];
            let [_, share] = weights([self.grid.distances.read(a), self.grid.distances.read(b)]);
            let start = Vec3::from(self.positions.read_array(3 * a));
            let end = Vec3::from(self.positions.read_array(3 * b));
            self.vertices.write_array(3 * vertex, (start + (end - start) * share).to_array());
            self.edges.write_wide(2 * vertex, ends);
        }
    }
}

#[inline(always)]
fn lowest_first([a, b, c]: [u32; 3]) -> [u32; 3] {
    if (a < b) & (a < c) {
        [a, b, c]
    } else if b < c {
        [b, c, a]
    } else {
        [c, a, b]
    }
}

/// `count` is the number of marked `slots`, and the grid is as it was when they were marked.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WriteTriangles {
    pub grid: Grid,
    pub crossing: Ranks,
    pub slots: Ranks,
    pub count: usize,
    pub triangles: Output<i32>,
}

impl ItemKernel for WriteTriangles {
    const ITEMS_PER_TASK: usize = 1024;

    fn items(&self) -> usize {
        self.count
    }

    #[inline(always)]
    unsafe fn item(&self, triangle: usize) {
        // SAFETY: the triangle is this item's, and a marked slot is that of a tetrahedron which the surface cuts.
        unsafe {
            let slot = self.slots.item_at(triangle as u32) as usize;
            let Cut { edges, is_quadrilateral } = self.grid.cut(slot / 2, self.grid.outside_corners(slot / 2));
            let mut ring = [0; 4];
            for side in 0..4 {
                ring[side] = self.crossing.rank_of(edges[side]);
            }
            let first = lowest_first([ring[0], ring[1], ring[2]]);
            let second = lowest_first([ring[0], ring[2], ring[3]]);
            // Two halves that begin alike share a side, which is the second corner of only one of them.
            let is_swapped = is_quadrilateral & ((second[0], second[1]) < (first[0], first[1]));
            let [a, b, c] = if is_swapped == (slot % 2 == 1) { first } else { second };
            self.triangles.write_array(3 * triangle, [a as i32, b as i32, c as i32]);
        }
    }
}

/// Adjoint of [`WriteVertices`], for its `edges`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct VerticesBackward {
    pub edges: Edges,
    pub positions: Input<f32>,
    pub d_vertices: Input<f32>,
    pub d_positions: Accumulator,
    pub d_distances: Accumulator,
}

impl ItemKernel for VerticesBackward {
    fn items(&self) -> usize {
        self.edges.readable()
    }

    #[inline(always)]
    unsafe fn item(&self, vertex: usize) {
        // SAFETY: the vertex is in range, and so are the ends of an edge that crosses.
        unsafe {
            let d_vertex = Vec3::from(self.d_vertices.read_array(3 * vertex));
            let edge = self.edges.get(vertex);
            if !edge.crosses {
                return;
            }
            let start = Vec3::from(self.positions.read_array(3 * edge.ends[0]));
            let end = Vec3::from(self.positions.read_array(3 * edge.ends[1]));
            let slide = d_vertex.dot(end - start) / (edge.distances[0] - edge.distances[1]);
            let weights = weights(edge.distances);
            for side in 0..2 {
                self.d_positions.add(3 * edge.ends[side], (d_vertex * weights[side]).to_array());
                self.d_distances.add(edge.ends[side], [slide * weights[side]]);
            }
        }
    }
}
