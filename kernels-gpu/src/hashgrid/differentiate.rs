//! The gradient, by each point, of its encoding's product with a cotangent.

use core::ops::Range;

use super::corners::{Corners, TILE, each_corner, with_features};
use super::grid::{Grid, join_faces};
use crate::buffer::Sink;
use crate::gpu::form::Form;
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, pieces, task_range};
use crate::matrix::{Access, Matrix, Slot};

const POINTS_PER_TASK: usize = 256;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Differentiate {
    pub grid: Grid,
    /// `[count, columns]`.
    pub cotangent: Matrix,
    /// `[count, dimensions]`.
    pub gradient: Sink,
}

impl Differentiate {
    /// # Safety
    /// The points must be the task's, and a tile at most.
    #[inline(always)]
    unsafe fn differentiate<const F: usize>(&self, corners: &mut Corners, tile: Range<usize>) {
        let grid = &self.grid;
        let (table, cotangent, columns) = (grid.table.floats(), self.cotangent.floats(), grid.columns() as usize);
        let (mut products, mut sums) = ([[0.0; TILE]; 8], [[0.0; TILE]; 3]);
        // SAFETY: the caller's contract, and the rows are within the table.
        unsafe {
            corners.load(grid, tile.clone());
            for level in 0..grid.levels as usize {
                corners.locate(grid, grid.level(level));
                corners.prefetch::<F>(grid, table.address(0, 0));
                for (lane, point) in (0..TILE).zip(tile.clone()) {
                    let factors = cotangent.read_wide::<F>(point * columns + level * F);
                    each_corner(
                        grid,
                        #[inline(always)]
                        |corner| {
                            let row = table.read_wide::<F>(corners.rows[corner][lane] as usize * F);
                            products[corner][lane] = (0..F).map(|feature| row[feature] * factors[feature]).sum();
                        },
                    );
                }
                corners.add_gradients(grid, grid.level(level), &products, &mut sums);
            }
            for (lane, point) in tile.enumerate() {
                for axis in 0..grid.dimensions as usize {
                    self.gradient.put(point * grid.dimensions as usize + axis, [sums[axis][lane]]);
                }
            }
        }
    }
}

impl Kernel for Differentiate {
    const THREADS: u32 = 128;

    fn form(&self) -> Form {
        let formats = self.grid.table.paths(Slot::Table) | self.cotangent.paths(Slot::Read);
        Form { paths: self.grid.paths() | formats, variant: 0 }
    }

    fn blocks(&self) -> usize {
        (self.grid.count as usize).div_ceil(Self::THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let grid = &self.grid;
        let own = thread::global_idx(Self::THREADS as usize) as u32;
        let (side, levels) = (own & 1, grid.deal_levels());
        let (mut sums, mut column) = ([[0.0; 2]; 3], 0);
        // SAFETY: reads are clamped, all lanes stay together, and its point's gradient is this thread's.
        unsafe {
            let pair = [grid.probe(own & !1), grid.probe(own | 1)];
            while column < grid.columns() {
                let row = [own.min(grid.count - 1)];
                let [mine] = self.cotangent.read(Access::of(Slot::Read), row, [column, Grid::chunk()], 0.0);
                let faces = grid.gather(levels, &pair, side, column);
                let mut products = [[0.0; 4]; 2];
                for feature in 0..4 {
                    if (feature as u32) < Grid::chunk() {
                        let theirs = warp::shuffle_xor(mine[feature], 1);
                        for slot in 0..8 {
                            let factor = if side == slot as u32 / 4 { mine[feature] } else { theirs };
                            products[slot / 4][slot % 4] += factor * faces[slot / 4].2[slot % 4][feature];
                        }
                    }
                }
                for point in 0..2 {
                    let (cell, counts, _) = &faces[point];
                    let mut change = [0.0; 3];
                    for corner in 0..4 {
                        if Grid::has_corner(corner) {
                            let slopes = cell.weight_gradient(side | (2 * corner as u32));
                            change = core::array::from_fn(|axis| change[axis] + slopes[axis] * products[point][corner]);
                        }
                    }
                    for axis in 0..3 {
                        sums[axis][point] += if *counts { change[axis] } else { 0.0 };
                    }
                }
                column += Grid::chunk();
            }
            // All exchanges come before the branch, or the compiler may copy one into both of its arms.
            let totals = [join_faces(sums[0], side, 1), join_faces(sums[1], side, 1), join_faces(sums[2], side, 1)];
            for axis in 0..3 {
                if axis < Grid::gpu_dimensions() && own < grid.count {
                    self.gradient.put(own as usize * Grid::gpu_dimensions() + axis, [totals[axis]]);
                }
            }
        }
    }

    fn tasks(&self) -> usize {
        (self.grid.count as usize).div_ceil(POINTS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let mut corners = Corners::new();
        for tile in pieces(task_range(task, POINTS_PER_TASK, self.grid.count as usize), TILE) {
            // SAFETY: the points are this task's.
            unsafe { with_features!(self.grid, self.differentiate::<F>(&mut corners, tile)) }
        }
    }
}
