//! The weighted sums of the corners' rows.

use core::ops::Range;

use super::corners::{Corners, TILE, each_corner, with_features};
use super::grid::{GROUP, Grid, Sweep};
use crate::gpu::form::Form;
use crate::gpu::thread;
use crate::kernel::{Kernel, pieces, task_range};
use crate::math::float;
use crate::matrix::{Access, Matrix, Slot};

/// Tasks come level by level, so that few of the table's rows are in use at a time.
const POINTS_PER_TASK: usize = 4096;
/// Up to this many, points and results stay in the L2 cache, so coarse levels may as well have the L1 to themselves.
const FEW_POINTS: u32 = 1 << 19;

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
        let is_by_group = grid.count <= FEW_POINTS || !grid.fits_cache(grid.table.format);
        Self { grid, y, adds, sweep: Sweep::new(&grid, is_by_group, Self::THREADS as usize) }
    }

    fn tasks_per_level(&self) -> usize {
        (self.grid.count as usize).div_ceil(POINTS_PER_TASK)
    }

    /// # Safety
    /// This level's columns of these points must be the task's.
    #[inline(always)]
    unsafe fn encode<const F: usize>(&self, level: usize, points: Range<usize>) {
        let grid = &self.grid;
        let (table, y, columns) = (grid.table.floats(), self.y.floats(), grid.columns() as usize);
        let mut corners = Corners::new();
        for tile in pieces(points, TILE) {
            // SAFETY: the caller's contract, and the rows are within the table.
            unsafe {
                corners.load(grid, tile.clone());
                corners.locate(grid, grid.level(level));
                corners.prefetch::<F>(grid, table.address(0, 0));
                for (lane, point) in (0..TILE).zip(tile) {
                    let index = point * columns + level * F;
                    let mut sums = if self.adds { y.read_wide::<F>(index) } else { [0.0; F] };
                    if corners.counts[lane] != 0 {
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
                    }
                    y.write_wide(index, sums);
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
        self.grid.levels as usize * self.tasks_per_level()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let points = task_range(task % self.tasks_per_level(), POINTS_PER_TASK, self.grid.count as usize);
        // SAFETY: each level of each piece has one task.
        unsafe { with_features!(self.grid, self.encode::<F>(task / self.tasks_per_level(), points)) }
    }
}
