//! The gradients of sampling a grid: to the grid, and to the points.

use super::grid_sample::{Listed, POINTS_PER_TASK, Points, Probes, THREADS, split};
use super::lattice::weighted;
use super::spread::{CellStage, NodeSum};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Sink};
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

/// Consecutive points along which a GPU thread follows its corner, and how many of them it loads at once.
const RUN: u32 = 32;
const RUN_BATCH: usize = 4;

/// The gradient of the grid. `upstream` has a row of channels for each point.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GridScatter<P, const N: usize> {
    probes: Probes<P>,
    upstream: Input<f32>,
    d_grid: Accumulator,
    /// A team of GPU threads takes a run of points. It has one thread for each corner, or else four, for four groups
    /// of channels. This is the number of teams that share a run.
    teams: Divisor,
}

impl<P: Points, const N: usize> GridScatter<P, N> {
    pub fn new(probes: Probes<P>, upstream: Input<f32>, d_grid: Accumulator) -> Self {
        Self { probes, upstream, d_grid, teams: Divisor::new(probes.groups.get().div_ceil(4)) }
    }

    /// # Safety
    /// As for [`Kernel::gpu`], with the team size that the grid was made for.
    #[inline(always)]
    unsafe fn in_teams<const TEAM: u32>(&self) {
        let Probes { lattice, points, count, groups, .. } = &self.probes;
        let lane = warp::lane_id();
        let (run, team) = split(thread::global_idx(THREADS) / TEAM as usize, self.teams);
        let member = lane % TEAM;
        let per_corner = TEAM / 8;
        let corner = member / per_corner;
        let group = team as u32 * per_corner + member % per_corner;
        let channels = self.probes.channels_from::<N>(group.min(groups.get() as u32 - 1) * N as u32);
        let start = (run * RUN as usize).min(count - 1);
        let len = (count.saturating_sub(run * RUN as usize)).min(RUN as usize) as u32;
        let clamped = |offset: u32| start + offset.min(len.max(1) - 1) as usize;
        let stage = CellStage::at(thread::thread_idx() / warp::SIZE * CellStage::BYTES);
        let mut sum = NodeSum::EMPTY;
        // SAFETY: points and channels are clamped into range, corners are nodes of the lattice, and barriers part the
        // writes to the warp's stage from its reads.
        unsafe {
            let emit = |node, sums| {
                if group < groups.get() as u32 {
                    channels.add(&self.d_grid, node, sums);
                }
            };
            let mut offset = 0;
            // The warp's first team has its longest run.
            let longest = warp::shuffle(len, 0);
            while offset < longest {
                if offset % TEAM == 0 {
                    let mut cell = lattice.cell(lattice.locate(points.get(clamped(offset + member))));
                    cell.weights = if cell.reached & (offset + member < len) { cell.weights } else { [0.0; 8] };
                    warp::sync_warp();
                    stage.write(lane, &cell);
                    warp::sync_warp();
                }
                let mut batch = [((0, 0.0), [0.0; N]); RUN_BATCH];
                for turn in 0..RUN_BATCH {
                    let d_values = self.upstream.read_chunk(channels.in_row(clamped(offset + turn as u32)));
                    batch[turn] = (stage.read(lane - member + offset % TEAM + turn as u32, corner), d_values);
                }
                for turn in 0..RUN_BATCH {
                    let ((node, weight), d_values) = batch[turn];
                    sum.push(node, weighted(d_values, weight), emit);
                }
                offset += RUN_BATCH as u32;
            }
            sum.flush(emit);
        }
    }
}

impl<P: Points, const N: usize> Kernel for GridScatter<P, N> {
    const SHARED_BYTES: u32 = THREADS as u32 / warp::SIZE * CellStage::BYTES;

    fn blocks(&self) -> usize {
        let team = if self.probes.groups.get() == 1 { 8 } else { 32 };
        (self.probes.count.div_ceil(RUN as usize) * self.teams.get() * team).div_ceil(THREADS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        // SAFETY: the caller's contract.
        unsafe { if self.probes.groups.get() == 1 { self.in_teams::<8>() } else { self.in_teams::<32>() } }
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
    /// # Safety
    /// `index` must be a point's, and `N` divide the channels.
    #[inline(always)]
    unsafe fn of(&self, index: usize) -> [f32; 3] {
        let lattice = &self.probes.lattice;
        let mut d_weights = [0.0; 8];
        // SAFETY: the caller passes a point's index, and `N` divides the channels.
        unsafe {
            let position = lattice.locate(self.probes.points.0.read_once(3 * index).into());
            let nodes = lattice.cell(position).nodes;
            let mut channels = self.probes.channels_from::<N>(0);
            while channels.first < channels.count {
                let d_values: [f32; N] = self.upstream.read_once(channels.in_row(index));
                for corner in 0..8 {
                    let values = self.grid.read_chunk::<N>(channels.in_node(nodes[corner]));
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
        let index = thread::global_idx(THREADS);
        let count = self.probes.count;
        // SAFETY: the index is clamped into range, and whole warps take consecutive points.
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
