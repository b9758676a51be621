//! The CPU's schedule: a tile of points is located on a level in a loop that vectorises, and then looks up its rows.

use core::ops::Range;

use super::cell::{Axis, Cell, Level};
use super::grid::Grid;
use crate::gpu::memory::prefetch_on_cpu;
use crate::kernel::vectorized;

pub const TILE: usize = 64;

pub type Lanes<T> = [T; TILE];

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

/// Runs `body` out of line, with the number of corners and whether there are directions as constants.
#[inline(always)]
fn specialized(grid: &Grid, body: impl FnOnce(usize, bool)) {
    match (grid.dimensions, grid.directions.is_present()) {
        (2, false) => vectorized(
            #[inline(always)]
            move || body(4, false),
        ),
        (2, true) => vectorized(
            #[inline(always)]
            move || body(4, true),
        ),
        (_, false) => vectorized(
            #[inline(always)]
            move || body(8, false),
        ),
        (_, true) => vectorized(
            #[inline(always)]
            move || body(8, true),
        ),
    }
}

/// The cells of a tile on one level.
pub struct Corners {
    points: [Lanes<f32>; 3],
    headings: [Lanes<f32>; 3],
    /// 1 where the point is in range, else 0.
    pub counts: Lanes<u32>,
    /// In the whole table.
    pub rows: [Lanes<u32>; 8],
    pub weights: [Lanes<f32>; 8],
}

impl Corners {
    #[inline(always)]
    pub fn new() -> Self {
        let zeros = [[0.0; TILE]; 3];
        Self { points: zeros, headings: zeros, counts: [0; TILE], rows: [[0; TILE]; 8], weights: [[0.0; TILE]; 8] }
    }

    /// # Safety
    /// The points must exist, and be a tile at most.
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
    fn cell(&self, (scale, is_smooth): (f32, bool), lane: usize, corners: usize, is_directed: bool) -> (Cell, bool) {
        let axis = |axis: usize| Axis::locate(scale, is_smooth, self.points[axis][lane], self.headings[axis][lane]);
        let ((x, has_x), (y, has_y)) = (axis(0), axis(1));
        let (z, has_z) = if corners == 8 { axis(2) } else { (Axis::default(), true) };
        (Cell { axes: [x, y, z], is_directed }, has_x & has_y & has_z)
    }

    /// Fills `counts`, `rows` and `weights`.
    pub fn locate(&mut self, grid: &Grid, level: Level) {
        let lattice = (level.scale, grid.is_smooth);
        specialized(
            grid,
            #[inline(always)]
            move |corners, is_directed| {
                let mut nodes = [[0; TILE]; 3];
                for lane in 0..TILE {
                    let (cell, counts) = self.cell(lattice, lane, corners, is_directed);
                    self.counts[lane] = counts.into();
                    [nodes[0][lane], nodes[1][lane], nodes[2][lane]] = cell.nodes();
                    for corner in 0..corners {
                        self.weights[corner][lane] = cell.weight(corner as u32);
                    }
                }
                let mut highest = 0;
                for corner in 0..corners {
                    for lane in 0..TILE {
                        let row = level.row([nodes[0][lane], nodes[1][lane], nodes[2][lane]], corner as u32);
                        highest = row.max(highest);
                        self.rows[corner][lane] = row.wrapping_add(level.first_row);
                    }
                }
                if highest >= level.rows {
                    self.wrap(level, corners);
                }
            },
        );
    }

    #[inline(never)]
    fn wrap(&mut self, level: Level, corners: usize) {
        for row in self.rows[..corners].as_flattened_mut() {
            if row.wrapping_sub(level.first_row) >= level.rows {
                *row = level.wrapped(row.wrapping_sub(level.first_row)) + level.first_row;
            }
        }
    }

    /// Asks for all rows at once, which keeps more loads under way than the sums that follow would.
    #[inline(always)]
    pub fn prefetch<const F: usize>(&self, grid: &Grid, table: *const f32) {
        // The other face mostly shares these lines.
        for rows in self.rows.iter().take(1 << grid.dimensions).step_by(2) {
            for &row in rows {
                prefetch_on_cpu(table.wrapping_add(row as usize * F).cast());
            }
        }
    }

    /// Adds each corner's factor times the gradient of its weight.
    pub fn add_gradients(&self, grid: &Grid, level: Level, factors: &[Lanes<f32>; 8], sums: &mut [Lanes<f32>; 3]) {
        let lattice = (level.scale, grid.is_smooth);
        specialized(
            grid,
            #[inline(always)]
            move |corners, is_directed| {
                let mut totals = *sums;
                for lane in 0..TILE {
                    let (cell, counts) = self.cell(lattice, lane, corners, is_directed);
                    let mut change = [0.0; 3];
                    for corner in 0..corners {
                        let (slopes, factor) = (cell.weight_gradient(corner as u32), factors[corner][lane]);
                        change = [
                            change[0] + slopes[0] * factor,
                            change[1] + slopes[1] * factor,
                            change[2] + slopes[2] * factor,
                        ];
                    }
                    for axis in 0..3 {
                        totals[axis][lane] += if counts { change[axis] } else { 0.0 };
                    }
                }
                *sums = totals;
            },
        );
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
