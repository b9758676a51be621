//! Sampling a grid at listed points or at the nodes of another grid, and the gradients of that.
//!
//! A GPU thread takes `N` channels: 4 if that divides their number, else 1. Neighbouring threads take neighbouring
//! channels, which lie side by side in memory.

use glam::Vec3;

use super::lattice::{CellTile, Channels, Lattice, NodeSum, TILE, scaled};
use super::ray::Bounds;
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output, Sink};
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

const THREADS: usize = 256;
const POINTS_PER_TASK: usize = 2048;
/// Consecutive points along which a GPU thread follows its corner, and how many of them it loads at once.
const RUN: usize = 16;
const RUN_BATCH: usize = 4;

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

#[inline(always)]
fn global_thread() -> usize {
    thread::block_idx() as usize * THREADS + thread::thread_idx() as usize
}

impl<P: Points> Probes<P> {
    /// Splits this GPU thread's number into its channels and the rest.
    #[inline(always)]
    fn share<const N: usize>(&self) -> (usize, Channels<N>) {
        let (rest, group) =
            if self.groups.get() == 1 { (global_thread(), 0) } else { self.groups.div_rem(global_thread()) };
        (rest, self.channels_from((group * N) as u32))
    }

    #[inline(always)]
    fn channels_from<const N: usize>(&self, first: u32) -> Channels<N> {
        Channels { first, count: self.channels }
    }

    fn tasks(&self) -> usize {
        self.count.div_ceil(POINTS_PER_TASK)
    }

    /// Calls `visit` with the cells of each tile of a task's points, and with the indices of those.
    #[inline(always)]
    unsafe fn for_tiles(&self, task: usize, mut visit: impl FnMut(&CellTile, core::ops::Range<usize>)) {
        let (share, mut tile, mut points) =
            (task_range(task, POINTS_PER_TASK, self.count), CellTile::EMPTY, [[0.0; TILE]; 3]);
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
        let (index, channels) = self.probes.share::<N>();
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

/// The gradient of the grid. `upstream` has a row of channels for each point.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GridScatter<P, const N: usize> {
    pub probes: Probes<P>,
    pub upstream: Input<f32>,
    pub d_grid: Accumulator,
}

impl<P: Points, const N: usize> Kernel for GridScatter<P, N> {
    fn blocks(&self) -> usize {
        (self.probes.count.div_ceil(RUN) * 8 * self.probes.groups.get()).div_ceil(THREADS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Probes { lattice, points, count, .. } = &self.probes;
        let (rest, channels) = self.probes.share::<N>();
        let (mut first, corner) = (rest / 8 * RUN, rest as u32 % 8);
        let (end, mut sum) = ((first + RUN).min(*count), NodeSum::EMPTY);
        // SAFETY: indices are held below `count`, and corners are nodes of the lattice.
        unsafe {
            let emit = |node, sums| channels.add(&self.d_grid, node, sums);
            while first < end {
                let (len, mut batch) = ((end - first) as u32, [(Vec3::ZERO, [0.0; N]); RUN_BATCH]);
                for turn in 0..RUN_BATCH {
                    let index = first + (turn as u32).min(len - 1) as usize;
                    batch[turn] = (points.get(index), Channels::read(self.upstream, channels.in_row(index)));
                }
                for turn in 0..RUN_BATCH {
                    let (position, d_values) = (lattice.locate(batch[turn].0), batch[turn].1);
                    let (node, weight) = lattice.corner(position.cells, corner);
                    let counts = position.reached & ((turn as u32) < len);
                    sum.push(node, if counts { scaled(d_values, weight) } else { [0.0; N] }, emit);
                }
                first += RUN_BATCH;
            }
            sum.flush(emit);
        }
    }

    fn tasks(&self) -> usize {
        self.probes.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the points are in range, and the groups lie within the channels.
        unsafe {
            self.probes.for_tiles(
                task,
                #[inline(always)]
                |tile, indices| {
                    by_channel_groups!(self.probes.channels, |first, WIDTH| {
                        let channels = self.probes.channels_from::<WIDTH>(first);
                        for (slot, index) in indices.clone().enumerate() {
                            let d_values = self.upstream.read_array(channels.in_row(index));
                            tile.get(slot).spread(&self.d_grid, channels, d_values);
                        }
                    })
                },
            )
        }
    }
}

/// The gradients of the points. `upstream` has a row of channels for each.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PointGradients<const N: usize> {
    pub probes: Probes<Listed>,
    pub grid: Input<f32>,
    pub upstream: Input<f32>,
    pub d_points: Sink,
}

impl<const N: usize> PointGradients<N> {
    #[inline(always)]
    unsafe fn of(&self, index: usize) -> [f32; 3] {
        let (lattice, mut d_weights) = (&self.probes.lattice, [0.0; 8]);
        // SAFETY: the caller passes a point's index, and `N` divides the channels.
        unsafe {
            let position = lattice.locate(self.probes.points.get(index));
            let (nodes, mut channels) = (lattice.cell(position).nodes, self.probes.channels_from::<N>(0));
            while channels.first < channels.count {
                let d_values = Channels::<N>::read(self.upstream, channels.in_row(index));
                for corner in 0..8 {
                    let values = Channels::<N>::read(self.grid, channels.in_node(nodes[corner]));
                    for lane in 0..N {
                        d_weights[corner] += d_values[lane] * values[lane];
                    }
                }
                channels.first += N as u32;
            }
            lattice.cell_backward(position, d_weights).to_array()
        }
    }
}

impl<const N: usize> Kernel for PointGradients<N> {
    fn blocks(&self) -> usize {
        self.probes.count.div_ceil(THREADS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let (index, count) = (global_thread(), self.probes.count);
        // SAFETY: the index is held in range, and whole warps take consecutive points.
        unsafe { self.d_points.put_warp_triples(index, count, self.of(index.min(count - 1))) }
    }

    fn tasks(&self) -> usize {
        self.probes.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        for index in task_range(task, POINTS_PER_TASK, self.probes.count) {
            // SAFETY: the point is this task's.
            unsafe { self.d_points.put(3 * index, self.of(index)) }
        }
    }
}
