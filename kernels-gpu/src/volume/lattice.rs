//! Trilinear interpolation, and its adjoints.
//!
//! A cell's corners are numbered by the parity of their nodes, not as low and high. A ray that crosses into the next
//! cell then keeps the shared nodes under the same numbers. So a warp's loads of one corner touch half as many cache
//! lines, and a thread that follows one corner along a ray meets each node in one unbroken run.

use glam::Vec3;

use super::ray::Bounds;
use crate::accumulator::Accumulator;
use crate::buffer::Input;
use crate::math::float::{self, ROUNDER};
use crate::math::vector::keep_if;

/// The most nodes along an axis, which is as far as `to_integer` reaches.
pub const MAX_AXIS_NODES: usize = 1 << 22;

/// Rounds a number within ±2^22 down; anything else, NaN too, gives a number outside `0..2^22`. Unlike a cast, it
/// vectorises, and spares the GPU's slow conversion unit.
#[inline(always)]
pub fn to_integer(x: f32) -> i32 {
    float::floor_plus_rounder(x).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

/// The nodes of a grid, spread over a box.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lattice {
    size: [u32; 3],
    min: [f32; 3],
    /// Cells in a unit of length, and what rounding that left over: a point on a node must land on it exactly.
    scale: [[f32; 2]; 3],
}

/// A point in units of cells. One that no node reaches is moved to node 0, so that its loads stay in bounds.
#[derive(Clone, Copy)]
pub struct Position {
    cells: [f32; 3],
    reached: bool,
}

/// One of the two nodes around a coordinate. If it is out of range, the other stands in, with no weight.
#[derive(Clone, Copy)]
struct Tap {
    node: u32,
    weight: f32,
    slope: f32,
}

impl Lattice {
    /// Each size is from 1 to [`MAX_AXIS_NODES`].
    pub fn new(size: [u32; 3], bounds: Bounds) -> Self {
        let scale = core::array::from_fn(|axis| {
            let exact = f64::from(size[axis] - 1) / (f64::from(bounds.max[axis]) - f64::from(bounds.min[axis]));
            [exact as f32, (exact - f64::from(exact as f32)) as f32]
        });
        Self { size, min: bounds.min, scale }
    }

    #[inline(always)]
    pub(super) fn locate(&self, point: Vec3) -> Position {
        let mut cells = point.to_array();
        let mut reached = true;
        for axis in 0..3 {
            let offset = cells[axis] - self.min[axis];
            let [scale, rest] = self.scale[axis];
            cells[axis] = float::mul_add(offset, scale, offset * rest);
            reached &= (cells[axis] >= -1.0) & (cells[axis] < self.size[axis] as i32 as f32);
        }
        Position { cells: keep_if(reached, cells.into()).to_array(), reached }
    }

    #[inline(always)]
    fn tap(&self, cells: [f32; 3], axis: usize, parity: u32) -> Tap {
        let low = to_integer(cells[axis]) as u32;
        let fraction = cells[axis] - (float::floor_plus_rounder(cells[axis]) - ROUNDER);
        let rise = (low ^ parity) & 1;
        let node = low.wrapping_add(rise);
        let (weight, slope) = if rise == 1 { (fraction, 1.0) } else { (1.0 - fraction, -1.0) };
        let in_range = node < self.size[axis];
        Tap {
            node: (node as i32).max(0).min(self.size[axis] as i32 - 1) as u32,
            weight: if in_range { weight } else { 0.0 },
            slope: if in_range { slope } else { 0.0 },
        }
    }

    #[inline(always)]
    fn taps(&self, cells: [f32; 3], corner: u32) -> [Tap; 3] {
        [self.tap(cells, 0, corner >> 2), self.tap(cells, 1, corner >> 1), self.tap(cells, 2, corner)]
    }

    #[inline(always)]
    pub(super) fn cell(&self, position: Position) -> Cell {
        let mut cell = Cell { nodes: [0; 8], weights: [0.0; 8], reached: position.reached };
        for corner in 0..8 {
            let [x, y, z] = self.taps(position.cells, corner as u32);
            cell.nodes[corner] = (x.node * self.size[1] + y.node) * self.size[2] + z.node;
            cell.weights[corner] = x.weight * y.weight * z.weight;
        }
        cell
    }

    /// Maps the gradients of a cell's weights to that of the point.
    #[inline(always)]
    pub(super) fn cell_backward(&self, position: Position, d_weights: [f32; 8]) -> Vec3 {
        // An axis at a time, since the weights are products.
        let along = |axis: usize, [even, odd]: [f32; 2]| {
            let first = self.tap(position.cells, axis, 0);
            let second = self.tap(position.cells, axis, 1);
            (first.weight * even + second.weight * odd, first.slope * even + second.slope * odd)
        };
        let line = |xy: usize| along(2, [d_weights[2 * xy], d_weights[2 * xy + 1]]);
        let plane = |x: usize| {
            let even = line(2 * x);
            let odd = line(2 * x + 1);
            (along(1, [even.0, odd.0]), along(1, [even.1, odd.1]).0)
        };
        let ((even, even_by_y), even_by_z) = plane(0);
        let ((odd, odd_by_y), odd_by_z) = plane(1);
        let d_cells =
            Vec3::new(along(0, [even, odd]).1, along(0, [even_by_y, odd_by_y]).0, along(0, [even_by_z, odd_by_z]).0);
        let scale = Vec3::new(self.scale[0][0], self.scale[1][0], self.scale[2][0]);
        keep_if(position.reached, d_cells * scale)
    }
}

/// `N` consecutive channels out of a node's `count`. On the GPU, two or four must be aligned as a group.
#[derive(Clone, Copy)]
pub struct Channels<const N: usize> {
    pub first: u32,
    pub count: u32,
}

impl<const N: usize> Channels<N> {
    pub const ALL: Self = Self { first: 0, count: N as u32 };

    /// Their place in row `row` of any array with these channels.
    #[inline(always)]
    pub fn in_row(self, row: usize) -> usize {
        row * self.count as usize + self.first as usize
    }

    #[inline(always)]
    pub fn in_node(self, node: u32) -> usize {
        (node * self.count + self.first) as usize
    }

    /// # Safety
    /// If wanted, `d_grid` must have this node.
    #[inline(always)]
    pub unsafe fn add(self, d_grid: &Accumulator, node: u32, terms: [f32; N]) {
        // SAFETY: the caller's contract.
        unsafe { d_grid.add_chunk(self.in_node(node), terms) }
    }
}

/// A corner's share of a gradient. A corner without weight gets none, even of an infinite one.
#[inline(always)]
pub fn weighted<const N: usize>(mut d_values: [f32; N], weight: f32) -> [f32; N] {
    for lane in 0..N {
        d_values[lane] = if weight == 0.0 { 0.0 } else { d_values[lane] * weight };
    }
    d_values
}

/// The eight nodes around a point, all in range. Unless `reached`, they stand for zeros.
#[derive(Clone, Copy)]
pub struct Cell {
    pub nodes: [u32; 8],
    pub weights: [f32; 8],
    pub reached: bool,
}

impl Cell {
    /// # Safety
    /// `grid` must have these channels at every node of the lattice.
    #[inline(always)]
    pub unsafe fn interpolate<const N: usize>(&self, grid: Input<f32>, channels: Channels<N>) -> [f32; N] {
        let mut sums = [0.0; N];
        for corner in 0..8 {
            // SAFETY: the caller's contract, and corners are nodes of the lattice.
            let values = unsafe { grid.read_chunk::<N>(channels.in_node(self.nodes[corner])) };
            for lane in 0..N {
                sums[lane] = float::mul_add(self.weights[corner], values[lane], sums[lane]);
            }
        }
        for lane in 0..N {
            sums[lane] = if self.reached { sums[lane] } else { 0.0 };
        }
        sums
    }

    /// Adjoint of [`Cell::interpolate`] to the grid, for CPU schedules.
    ///
    /// # Safety
    /// If wanted, `d_grid` must have these channels at every node of the lattice.
    #[inline(always)]
    pub unsafe fn spread<const N: usize>(&self, d_grid: &Accumulator, channels: Channels<N>, d_values: [f32; N]) {
        if self.reached {
            for corner in 0..8 {
                // SAFETY: the caller's contract, and corners are nodes of the lattice.
                unsafe { channels.add(d_grid, self.nodes[corner], weighted(d_values, self.weights[corner])) }
            }
        }
    }
}

/// Points in a [`CellTile`].
pub const TILE: usize = 32;

/// Cells with an array for each field, so that the CPU finds them in a loop that vectorises.
pub struct CellTile {
    nodes: [[u32; TILE]; 8],
    weights: [[f32; TILE]; 8],
    reached: [u32; TILE],
}

impl CellTile {
    pub const EMPTY: Self = Self { nodes: [[0; TILE]; 8], weights: [[0.0; TILE]; 8], reached: [0; TILE] };

    /// Enough slots for `len` points that no scalar loop is left over.
    #[inline(always)]
    pub fn padded(len: usize) -> usize {
        len.next_multiple_of(8).min(TILE)
    }

    /// `point` is asked for every slot below [`CellTile::padded`].
    #[inline(always)]
    pub fn fill(&mut self, lattice: &Lattice, len: usize, point: impl Fn(usize) -> Vec3) {
        for slot in 0..Self::padded(len) {
            let cell = lattice.cell(lattice.locate(point(slot)));
            for corner in 0..8 {
                (self.nodes[corner][slot], self.weights[corner][slot]) = (cell.nodes[corner], cell.weights[corner]);
            }
            self.reached[slot] = cell.reached.into();
        }
    }

    #[inline(always)]
    pub fn get(&self, slot: usize) -> Cell {
        let slot = slot % TILE;
        let mut cell = Cell { nodes: [0; 8], weights: [0.0; 8], reached: self.reached[slot] != 0 };
        for corner in 0..8 {
            (cell.nodes[corner], cell.weights[corner]) = (self.nodes[corner][slot], self.weights[corner][slot]);
        }
        cell
    }
}
