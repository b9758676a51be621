//! Sampling a grid at listed points or at the nodes of another grid.
//!
//! A GPU thread takes `N` channels: 4 if that divides their number, else 1. Neighbouring threads take neighbouring
//! channels, which lie side by side in memory.

use glam::Vec3;

use super::lattice::{CellTile, Channels, Lattice, TILE};
use super::ray::Bounds;
use crate::buffer::{Input, Output};
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

pub const THREADS: usize = 256;
pub const POINTS_PER_TASK: usize = 2048;

pub trait Points: Copy + Sync {
    /// # Safety
    /// `index` must be a point's.
    unsafe fn get(&self, index: usize) -> Vec3;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Listed(pub Input<f32>);

impl Points for Listed {
    #[inline(always)]
    unsafe fn get(&self, index: usize) -> Vec3 {
        // SAFETY: the caller's contract.
        unsafe { self.0.read_array(3 * index) }.into()
    }
}

/// The nodes of one grid, in units of the cells of another that spans the same box.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Nodes {
    inner_sizes: [Divisor; 2],
    cells: [f32; 3],
    source_cells: [f32; 3],
}

impl Nodes {
    /// The nodes of a grid of `size`, and the lattice to sample with them. No size is 0.
    pub fn within(source: [u32; 3], size: [u32; 3]) -> (Self, Lattice) {
        let cells = |size: [u32; 3]| size.map(|nodes| (nodes - 1).max(1) as f32);
        let inner_sizes = [size[1], size[2]].map(|nodes| Divisor::new(nodes as usize));
        let lattice = Lattice::new(source, Bounds { min: [0.0; 3], max: cells(source) });
        (Self { inner_sizes, cells: cells(size), source_cells: cells(source) }, lattice)
    }
}

impl Points for Nodes {
    #[inline(always)]
    unsafe fn get(&self, index: usize) -> Vec3 {
        let (row, z) = self.inner_sizes[1].div_rem32(index as u32);
        let (x, y) = self.inner_sizes[0].div_rem32(row);
        let source_cells = Vec3::from(self.source_cells);
        (Vec3::new(x as f32, y as f32, z as f32) * source_cells / Vec3::from(self.cells)).min(source_cells)
    }
}

/// `count` points in a grid that has `channels` floats at each node of `lattice`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Probes<P> {
    pub lattice: Lattice,
    pub points: P,
    pub count: usize,
    pub channels: u32,
    /// `channels / N`.
    pub groups: Divisor,
}

/// Spares a single channel the division.
#[inline(always)]
pub fn split(number: usize, parts: Divisor) -> (usize, usize) {
    if parts.get() == 1 { (number, 0) } else { parts.div_rem(number) }
}

impl<P: Points> Probes<P> {
    #[inline(always)]
    pub(super) fn channels_from<const N: usize>(&self, first: u32) -> Channels<N> {
        Channels { first, count: self.channels }
    }

    pub(super) fn tasks(&self) -> usize {
        self.count.div_ceil(POINTS_PER_TASK)
    }

    /// Calls `visit` with the cells of each tile of a task's points, and with the indices of those.
    ///
    /// # Safety
    /// The task must be in range, and the points' buffer hold `count` of them.
    #[inline(always)]
    pub(super) unsafe fn for_tiles(&self, task: usize, mut visit: impl FnMut(&CellTile, core::ops::Range<usize>)) {
        let share = task_range(task, POINTS_PER_TASK, self.count);
        let mut tile = CellTile::EMPTY;
        let mut points = [[0.0; TILE]; 3];
        for first in share.clone().step_by(TILE) {
            let len = TILE.min(share.end - first);
            for slot in 0..len {
                // SAFETY: the index is below `count`.
                [points[0][slot], points[1][slot], points[2][slot]] =
                    unsafe { self.points.get(first + slot) }.to_array();
            }
            tile.fill(&self.lattice, len, |slot| Vec3::new(points[0][slot], points[1][slot], points[2][slot]));
            visit(&tile, first..first + len);
        }
    }
}

/// `values` has a row of channels for each point.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GridSample<P, const N: usize> {
    pub probes: Probes<P>,
    pub grid: Input<f32>,
    pub values: Output<f32>,
}

impl<P: Points, const N: usize> Kernel for GridSample<P, N> {
    fn blocks(&self) -> usize {
        (self.probes.count * self.probes.groups.get()).div_ceil(THREADS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Probes { lattice, points, count, .. } = &self.probes;
        let (index, group) = split(thread::global_idx(THREADS), self.probes.groups);
        let channels = self.probes.channels_from::<N>((group * N) as u32);
        if index < *count {
            // SAFETY: the point is in range, and these channels of it are this thread's.
            unsafe {
                let cell = lattice.cell(lattice.locate(points.get(index)));
                self.values.write_wide(channels.in_row(index), cell.interpolate(self.grid, channels));
            }
        }
    }

    fn tasks(&self) -> usize {
        self.probes.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the points are this task's, and the groups lie within the channels.
        unsafe {
            self.probes.for_tiles(
                task,
                #[inline(always)]
                |tile, indices| {
                    by_channel_groups!(self.probes.channels, |first, WIDTH| {
                        let channels = self.probes.channels_from::<WIDTH>(first);
                        for (slot, index) in indices.clone().enumerate() {
                            let values = tile.get(slot).interpolate(self.grid, channels);
                            self.values.write_array(channels.in_row(index), values);
                        }
                    })
                },
            )
        }
    }
}
