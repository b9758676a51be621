//! The weighted sums of the corners' rows.

use core::ops::Range;

use super::corners::{Corners, TILE, each_corner, tiles, with_features};
use super::grid::{GROUP, Grid, Sweep};
use crate::gpu::form::Form;
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::math::float;
use crate::matrix::{Access, Matrix, Slot};

const POINTS_PER_TASK: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Encode {
    grid: Grid,
    /// `[count, columns]`.
    y: Matrix,
    /// Whether to add to `y`, which is then f32.
    adds: bool,
    sweep: Sweep,
}

impl Encode {
    pub fn new(grid: Grid, y: Matrix, adds: bool) -> Self {
        Self { grid, y, adds, sweep: Sweep::new(&grid, grid.table.format, Self::THREADS as usize) }
    }

    fn pieces(&self) -> usize {
        (self.grid.count as usize).div_ceil(POINTS_PER_TASK)
    }

    /// # Safety
    /// These columns of these points must be the task's.
    #[inline(always)]
    unsafe fn encode<const F: usize>(&self, group: usize, points: Range<usize>) {
        let grid = &self.grid;
        let (table, y, columns) = (grid.table.floats(), self.y.floats(), grid.columns() as usize);
        let mut corners = Corners::new();
        for tile in tiles(points) {
            // SAFETY: the caller's contract, and the rows are within the table.
            unsafe {
                corners.load(grid, tile.clone());
                for level in task_range(group, GROUP as usize / F, grid.levels as usize) {
                    corners.locate(grid, &grid.level(level));
                    for (lane, point) in (0..TILE).zip(tile.clone()) {
                        let mut sums = [0.0; F];
                        each_corner(
                            grid,
                            #[inline(always)]
                            |corner| {
                                let row = table.read_wide::<F>(corners.rows[corner][lane] as usize * F);
                                for feature in 0..F {
                                    sums[feature] =
                                        float::mul_add(corners.weights[corner][lane], row[feature], sums[feature]);
                                }
                            },
                        );
                        let index = point * columns + level * F;
                        let mut values = if self.adds { y.read_wide::<F>(index) } else { [0.0; F] };
                        for feature in (0..F).filter(|_| corners.counts[lane]) {
                            values[feature] += sums[feature];
                        }
                        y.write_wide(index, values);
                    }
                }
            }
        }
    }
}

impl Kernel for Encode {
    fn form(&self) -> Form {
        let formats = self.grid.table.paths(Slot::Table) | self.y.paths(Slot::Written);
        Form { paths: self.grid.paths() | formats, variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.sweep.blocks
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let (first, piece) = self.sweep.place();
        let point = piece * Self::THREADS + thread::thread_idx();
        let levels = self.grid.deal_levels();
        let mut column = first;
        while column < (first + GROUP).min(self.grid.columns()) {
            // SAFETY: neighbouring lanes have neighbouring points, and these columns of its point are this thread's.
            unsafe {
                let mut quad = self.grid.encode_quad(levels, point, 1, column);
                if point < self.grid.count {
                    if self.adds {
                        let [old] = self.y.read(Access::of(Slot::Written), [point], [column, 4], 0.0);
                        quad = core::array::from_fn(|offset| quad[offset] + old[offset]);
                    }
                    self.y.write(Access::of(Slot::Written), point, column, quad);
                }
            }
            column += 4;
        }
    }

    fn tasks(&self) -> usize {
        self.grid.columns().div_ceil(GROUP) as usize * self.pieces()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let points = task_range(task % self.pieces(), POINTS_PER_TASK, self.grid.count as usize);
        // SAFETY: each group of columns of each piece has one task.
        unsafe { with_features!(self.grid, self.encode::<F>(task / self.pieces(), points)) }
    }
}
