//! Masks of the space that is worth sampling: looking points up in one, and making one from densities.

use glam::Vec3;

use super::grid_sample::{Listed, Points};
use super::lattice::{TILE, to_integer};
use super::opacity::Opacity;
use super::ray::Bounds;
use crate::buffer::{Input, Output};
use crate::gpu::thread;
use crate::kernel::{ItemKernel, Kernel, task_range};
use crate::math::{Divisor, float};

/// Added before rounding down. It takes halves away from 0, yet leaves the float just below a half at 0.
const ALMOST_HALF: f32 = 0.5f32.next_down();
const NO_NODE: u32 = u32::MAX;

const THREADS: usize = 256;
const POINTS_PER_THREAD: usize = 4;
const POINTS_PER_TASK: usize = 8192;

/// `mask` has a byte for each node of `size`, and a point's node is `point * scale + offset`, rounded.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Occupancy {
    pub mask: Input<u8>,
    pub size: [u32; 3],
    pub scale: [f32; 3],
    pub offset: [f32; 3],
}

impl Occupancy {
    /// With its first and last nodes on the faces of a box.
    pub fn spanning(mask: Input<u8>, size: [u32; 3], Bounds { min, max }: Bounds) -> Self {
        let scale = core::array::from_fn(|axis| (size[axis] - 1) as f32 / (max[axis] - min[axis]));
        Self { mask, size, scale, offset: core::array::from_fn(|axis| -min[axis] * scale[axis]) }
    }

    #[inline(always)]
    pub(super) fn node(&self, point: Vec3) -> u32 {
        let point = point.to_array();
        let mut node = 0u32;
        let mut in_range = true;
        for axis in 0..3 {
            let nearest =
                to_integer(float::mul_add(point[axis], self.scale[axis], self.offset[axis]) + ALMOST_HALF) as u32;
            in_range &= nearest < self.size[axis];
            node = node.wrapping_mul(self.size[axis]).wrapping_add(nearest);
        }
        if in_range { node } else { NO_NODE }
    }

    /// # Safety
    /// The mask must be present, and `node` come from [`Occupancy::node`].
    #[inline(always)]
    pub(super) unsafe fn holds(&self, node: u32) -> bool {
        let in_range = node != NO_NODE;
        // SAFETY: the caller's contract, and every mask has a node 0.
        in_range & (unsafe { self.mask.read(if in_range { node as usize } else { 0 }) } != 0)
    }
}

/// `occupied` has a byte for each of the `count` points.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lookup {
    pub occupancy: Occupancy,
    pub points: Listed,
    pub count: usize,
    pub occupied: Output<u8>,
}

impl Kernel for Lookup {
    const RESIDENT_BLOCKS: u32 = 6;

    fn blocks(&self) -> usize {
        self.count.div_ceil(THREADS * POINTS_PER_THREAD)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let first = thread::block_idx() as usize * THREADS * POINTS_PER_THREAD;
        let len = (self.count - first).min(THREADS * POINTS_PER_THREAD) as u32;
        let place = |turn: usize| (turn * THREADS) as u32 + thread::thread_idx();
        let mut points = [Vec3::ZERO; POINTS_PER_THREAD];
        let mut occupied = [false; POINTS_PER_THREAD];
        // SAFETY: reads are clamped to the block's points, and each of those is written by one thread.
        unsafe {
            for turn in 0..POINTS_PER_THREAD {
                points[turn] = self.points.get(first + place(turn).min(len - 1) as usize);
            }
            for turn in 0..POINTS_PER_THREAD {
                occupied[turn] = self.occupancy.holds(self.occupancy.node(points[turn]));
            }
            for turn in 0..POINTS_PER_THREAD {
                if place(turn) < len {
                    self.occupied.write(first + place(turn) as usize, occupied[turn].into());
                }
            }
        }
    }

    fn tasks(&self) -> usize {
        self.count.div_ceil(POINTS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let share = task_range(task, POINTS_PER_TASK, self.count);
        let mut nodes = [0; TILE];
        for first in share.clone().step_by(TILE) {
            let len = TILE.min(share.end - first);
            // SAFETY: the points are this task's.
            unsafe {
                for slot in 0..len {
                    nodes[slot] = self.occupancy.node(self.points.get(first + slot));
                }
                for slot in 0..len {
                    self.occupied.write(first + slot, self.occupancy.holds(nodes[slot]).into());
                }
            }
        }
    }
}

/// Marks the nodes next to one whose alpha exceeds `cull`. All buffers have an element for each node of `size`, and
/// `within` is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UpdateOccupancy {
    pub density: Input<f32>,
    pub within: Input<u8>,
    pub size: [Divisor; 3],
    pub opacity: Opacity,
    pub cull: f32,
    pub occupancy: Output<u8>,
}

impl ItemKernel for UpdateOccupancy {
    fn items(&self) -> usize {
        self.size[0].get() * self.size[1].get() * self.size[2].get()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let (row, z) = self.size[2].div_rem32(index as u32);
        let (x, y) = self.size[1].div_rem32(row);
        let size = |axis: usize| self.size[axis].get() as u32;
        let around = |node: u32, axis| [node.saturating_sub(1), node, (node + 1).min(size(axis) - 1)];
        // SAFETY: neighbours are clamped to the grid, and the node is this item's.
        unsafe {
            if self.within.is_present() && self.within.read(index) == 0 {
                return self.occupancy.write(index, 0);
            }
            let xs = around(x, 0);
            let ys = around(y, 1);
            let zs = around(z, 2);
            let mut densest = f32::NEG_INFINITY;
            let mut diverged = false;
            for neighbour in 0..27 {
                let node = (xs[neighbour / 9] * size(1) + ys[neighbour / 3 % 3]) * size(2) + zs[neighbour % 3];
                let raw = self.density.read(node as usize);
                densest = if raw > densest { raw } else { densest };
                diverged |= raw.is_nan();
            }
            self.occupancy.write(index, (diverged | (self.opacity.of(densest).value > self.cull)).into());
        }
    }
}
