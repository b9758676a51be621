//! The CPU's schedule: a tile of points is located on a level in loops that vectorise, and then looks up its rows.

use core::ops::Range;

use super::cell::{Axis, Cell, Level};
use super::grid::Grid;

pub const TILE: usize = 64;

type Lanes<T> = [T; TILE];

/// Runs its expression with `F` as a constant.
macro_rules! with_features {
    ($grid:expr, $body:expr) => {
        with_features!(@each $grid, $body, 1 2 4 8)
    };
    (@each $grid:expr, $body:expr, $($features:literal)*) => {
        match $grid.table.columns {
            $($features => {
                const F: usize = $features;
                $body
            })*
            _ => {}
        }
    };
}
pub(super) use with_features;

/// The cells of a tile on one level.
pub struct Corners {
    points: [Lanes<f32>; 3],
    headings: [Lanes<f32>; 3],
    nodes: [Lanes<u32>; 3],
    /// For each axis: the weight, its slope and its bend.
    shares: [[Lanes<f32>; 3]; 3],
    pub counts: Lanes<bool>,
    /// In the whole table.
    pub rows: [Lanes<u32>; 8],
    pub weights: [Lanes<f32>; 8],
}

impl Corners {
    #[inline(always)]
    pub fn new() -> Self {
        let (zeros, rows) = ([[0.0; TILE]; 3], [[0; TILE]; 8]);
        let (nodes, counts, weights) = ([[0; TILE]; 3], [false; TILE], [[0.0; TILE]; 8]);
        Self { points: zeros, headings: zeros, nodes, shares: [zeros; 3], counts, rows, weights }
    }

    /// # Safety
    /// The points must exist, and be a tile at most.
    #[inline(always)]
    pub unsafe fn load(&mut self, grid: &Grid, points: Range<usize>) {
        let dimensions = grid.dimensions as usize;
        for (source, target) in [(grid.points, &mut self.points), (grid.directions, &mut self.headings)] {
            for axis in (0..dimensions).filter(|_| source.is_present()) {
                for (slot, point) in target[axis].iter_mut().zip(points.clone()) {
                    // SAFETY: the caller's contract.
                    *slot = unsafe { source.read(point * dimensions + axis) };
                }
            }
        }
    }

    #[inline(always)]
    pub fn cell(&self, lane: usize, is_directed: bool) -> Cell {
        let axis = |axis: usize| {
            let [weight, slope, bend] = &self.shares[axis];
            let (node, heading) = (self.nodes[axis][lane], self.headings[axis][lane]);
            Axis { node, weight: weight[lane], slope: slope[lane], bend: bend[lane], heading }
        };
        Cell { axes: [axis(0), axis(1), axis(2)], is_directed }
    }

    /// Fills `counts`, `rows` and `weights`.
    #[inline(always)]
    pub fn locate(&mut self, grid: &Grid, level: &Level) {
        self.counts = [true; TILE];
        for axis in 0..(grid.dimensions as usize).min(3) {
            for lane in 0..TILE {
                let (found, is_valid) = Axis::locate(level.scale, grid.is_smooth, self.points[axis][lane], 0.0);
                self.nodes[axis][lane] = found.node;
                let [weight, slope, bend] = &mut self.shares[axis];
                (weight[lane], slope[lane], bend[lane]) = (found.weight, found.slope, found.bend);
                self.counts[lane] &= is_valid;
            }
        }
        for corner in 0..(1usize << grid.dimensions).min(8) {
            let mut highest = 0;
            for lane in 0..TILE {
                let row = level.row(self.cell(lane, false).nodes(), corner as u32);
                highest = row.max(highest);
                self.rows[corner][lane] = row.wrapping_add(level.first_row);
            }
            if highest >= level.rows {
                for row in &mut self.rows[corner] {
                    *row = level.wrapped(row.wrapping_sub(level.first_row)) + level.first_row;
                }
            }
            if grid.directions.is_present() {
                self.weigh(corner, true);
            } else {
                self.weigh(corner, false);
            }
        }
    }

    #[inline(always)]
    fn weigh(&mut self, corner: usize, is_directed: bool) {
        for lane in 0..TILE {
            self.weights[corner][lane] = self.cell(lane, is_directed).weight(corner as u32);
        }
    }
}

/// Calls `visit` with each corner of a cell, in loops of a fixed length.
#[inline(always)]
pub fn each_corner(grid: &Grid, mut visit: impl FnMut(usize)) {
    for corner in 0..4 {
        visit(corner);
    }
    if grid.dimensions == 3 {
        for corner in 4..8 {
            visit(corner);
        }
    }
}

/// Cuts a task's points into tiles.
#[inline(always)]
pub fn tiles(points: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    points.clone().step_by(TILE).map(move |start| start..points.end.min(start + TILE))
}
