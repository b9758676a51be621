//! The table's gradient.
//!
//! A GPU thread follows a run of points on one face of one level, and adds to memory only when the cell changes: samples
//! along a ray share their coarse cells. A CPU task takes a whole level, and so needs no atomics.

use super::cell::Level;
use super::corners::{Corners, TILE, each_corner, with_features};
use super::grid::{Face, GROUP, Grid, Sweep};
use crate::accumulator::Accumulator;
use crate::gpu::form::Form;
use crate::gpu::thread;
use crate::kernel::{Kernel, pieces};
use crate::math::resize;
use crate::matrix::{Access, Format, Matrix, Slot};

/// Runs are as long as they can be while there are this many, which keeps a large card full.
const ENOUGH_RUNS: usize = 1 << 15;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Spread {
    grid: Grid,
    /// `[count, columns]`.
    cotangent: Matrix,
    /// Shaped like the table. The CPU uses its target alone.
    d_table: Accumulator,
    /// Whether the CPU must zero it first.
    clears: bool,
    run: u32,
    sweep: Sweep,
}

impl Spread {
    pub fn new(grid: Grid, cotangent: Matrix, d_table: Accumulator, clears: bool) -> Self {
        let run = (grid.count as usize / ENOUGH_RUNS).clamp(4, 32);
        let runs = (Self::THREADS / 2 / GROUP * grid.table.columns.min(4)) as usize;
        Self {
            grid,
            cotangent,
            d_table,
            clears,
            run: run as u32,
            sweep: Sweep::new(&grid, !grid.fits_cache(Format::F32), runs * run),
        }
    }

    /// # Safety
    /// `feature` must start a chunk.
    #[inline(always)]
    unsafe fn flush(&self, level: &Level, nodes: [u32; 3], [side, feature]: [u32; 2], sums: &Face<[f32; 4]>) {
        let [rows] = Grid::face_rows(level, [nodes], side);
        for corner in 0..4 {
            let index = rows[corner] as usize * self.grid.gpu_features() as usize + feature as usize;
            // SAFETY: the row is one of the level's, and the chunk is aligned within it.
            unsafe {
                match Grid::chunk() {
                    _ if !Grid::has_corner(corner) => {}
                    1 => self.d_table.add::<1>(index, resize(sums[corner])),
                    2 => self.d_table.add_wide::<2>(index, resize(sums[corner])),
                    _ => self.d_table.add_wide(index, sums[corner]),
                }
            }
        }
    }

    /// # Safety
    /// The level must be the task's.
    #[inline(always)]
    unsafe fn spread<const F: usize>(&self, number: usize) {
        let grid = &self.grid;
        let (level, d_table, columns) = (grid.level(number), self.d_table.target, grid.columns() as usize);
        let mut corners = Corners::new();
        // SAFETY: the caller's contract, and the rows are the level's.
        unsafe {
            if self.clears {
                d_table.slice(level.first_row as usize * F..grid.ends[number] as usize * F).fill(0.0);
            }
            for tile in pieces(0..grid.count as usize, TILE) {
                corners.load(grid, tile.clone());
                corners.locate(grid, level);
                corners.prefetch::<F>(grid, d_table.address(0, 0));
                for (lane, point) in (0..TILE).zip(tile) {
                    let factors = self.cotangent.floats().read_wide::<F>(point * columns + number * F);
                    if corners.counts[lane] != 0 && factors != [0.0; F] {
                        each_corner(
                            grid,
                            #[inline(always)]
                            |corner| {
                                let index = corners.rows[corner][lane] as usize * F;
                                let mut sums = d_table.read_wide::<F>(index);
                                for feature in 0..F {
                                    sums[feature] += factors[feature] * corners.weights[corner][lane];
                                }
                                d_table.write_wide(index, sums);
                            },
                        );
                    }
                }
            }
        }
    }
}

impl Kernel for Spread {
    fn form(&self) -> Form {
        Form { paths: self.grid.paths() | self.cotangent.paths(Slot::Read), variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.sweep.blocks
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let grid = &self.grid;
        let (first_column, piece) = self.sweep.place();
        let side = thread::thread_idx() % 2;
        // Counted in columns, over all runs of the block.
        let place = thread::thread_idx() / 2 * Grid::chunk();
        let column = first_column + place % GROUP;
        let run = piece * (Self::THREADS / 2 / GROUP * Grid::chunk()) + place / GROUP;
        let (level, feature) = grid.split(grid.deal_levels(), column);
        let mut point = run * self.run;
        let end = (point + self.run).min(grid.count);

        let (mut held, mut is_holding, mut sums) = ([0; 3], false, [[0.0; 4]; 4]);
        while (point < end) | is_holding {
            // SAFETY: reads are clamped, and the column starts a chunk.
            unsafe {
                let row = [point.min(grid.count - 1)];
                let [factors] = self.cotangent.read(Access::of(Slot::Read), row, [column, Grid::chunk()], 0.0);
                let (cell, is_valid) = Grid::locate(&level, &grid.probe(point));
                let any = |any, feature: usize| any | (factors[feature] != 0.0) & ((feature as u32) < Grid::chunk());
                let counts = (point < end) & is_valid & (0..4).fold(false, any);
                let nodes = cell.nodes();
                let has_moved = (nodes[0] != held[0]) | (nodes[1] != held[1]) | (nodes[2] != held[2]);
                if is_holding & (counts & has_moved | (point >= end)) {
                    self.flush(&level, held, [side, feature], &sums);
                    (is_holding, sums) = (false, [[0.0; 4]; 4]);
                }
                if counts {
                    (held, is_holding) = (nodes, true);
                    for slot in 0..16 {
                        sums[slot / 4][slot % 4] += cell.weight(side | (2 * (slot as u32 / 4))) * factors[slot % 4];
                    }
                }
            }
            point += 1;
        }
    }

    fn tasks(&self) -> usize {
        self.grid.levels as usize
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: each level has one task.
        unsafe { with_features!(self.grid, self.spread::<F>(task)) }
    }
}
