//! The gradient of a Huber penalty on each edge of a grid, after Rudin, Osher and Fatemi, 1992.

use core::ops::Range;

use crate::buffer::{Input, Output};
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::math::{Divisor, float};

const THREADS: usize = 256;
/// Planes along x that a GPU thread takes. They are each other's neighbours, which saves a third of the loads.
const PLANES: usize = 4;
const FLOATS_PER_TASK: usize = 1 << 15;
/// Floats that the CPU tests together for a gradient of 0.
const CPU_PIECE: usize = 128;

/// `grid` and `grad` have `planes` planes of `rows` rows of `row_len` floats.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Variation {
    pub grid: Input<f32>,
    pub grad: Output<f32>,
    pub planes: u32,
    pub rows: Divisor,
    pub row_len: Divisor,
    pub channels: u32,
    pub axis_weights: [f32; 3],
    pub skip_zero: bool,
}

/// Takes `N` floats at a time on the GPU. `N` divides the length of a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TotalVariation<const N: usize>(pub Variation);

impl Variation {
    #[inline(always)]
    fn plane_len(&self) -> u32 {
        (self.rows.get() * self.row_len.get()) as u32
    }

    /// How far back and ahead the neighbours lie along x and y, in floats; 0 for one that is out of range.
    #[inline(always)]
    fn across(&self, x: u32, y: u32) -> [[u32; 2]; 2] {
        let reach =
            |place: u32, size: u32, stride| [u32::from(place > 0) * stride, u32::from(place + 1 < size) * stride];
        [reach(x, self.planes, self.plane_len()), reach(y, self.rows.get() as u32, self.row_len.get() as u32)]
    }

    /// The same along z.
    #[inline(always)]
    fn along(&self, column: u32) -> [u32; 2] {
        let rest = self.row_len.get() as u32 - column;
        [u32::from(column >= self.channels) * self.channels, u32::from(rest > self.channels) * self.channels]
    }

    #[inline(always)]
    fn updated(&self, grad: f32, centre: f32, neighbours: [[f32; 2]; 3], distances: [[u32; 2]; 3]) -> f32 {
        let mut sum = 0.0;
        for axis in 0..3 {
            let pull = |side: usize| {
                let slope = float::clamp(centre - neighbours[axis][side], -1.0, 1.0);
                if distances[axis][side] == 0 { 0.0 } else { slope }
            };
            sum += self.axis_weights[axis] * (1.0 / 6.0) * (pull(0) + pull(1));
        }
        if self.skip_zero & (grad == 0.0) { grad } else { grad + sum }
    }

    #[inline(always)]
    fn skips(&self, grads: &[f32]) -> bool {
        self.skip_zero && grads.iter().fold(0, |bits, grad| bits | grad.to_bits()) << 1 == 0
    }

    /// Updates `N` floats at `y` and `column` in the planes from `first` on, which are this thread's. With
    /// `whole_nodes` they lie in one node, so their neighbours along z are aligned too.
    ///
    /// # Safety
    /// The place must be in range, aligned to `N` floats, and this thread's in each of its planes.
    #[inline(always)]
    unsafe fn update_planes<const N: usize>(&self, first: u32, y: u32, column: u32, whole_nodes: bool) {
        let index = |x: u32| x.min(self.planes - 1) * self.plane_len() + y * self.row_len.get() as u32 + column;
        // SAFETY: planes are clamped into range, and distances lead to neighbours in range or nowhere.
        unsafe {
            let mut grads = [[0.0; N]; PLANES];
            let mut line = [[0.0; N]; PLANES + 2];
            for plane in 0..PLANES {
                grads[plane] = self.grad.read_wide(index(first + plane as u32) as usize);
            }
            if self.skips(grads.as_flattened()) {
                return;
            }
            let read = |index: u32| self.grid.read_wide::<N>(index as usize);
            for plane in 0..PLANES + 2 {
                line[plane] = read(index((first + plane as u32).saturating_sub(1)));
            }
            for plane in 0..PLANES {
                let here = index(first + plane as u32);
                let [by_x, by_y] = self.across(first + plane as u32, y);
                let beside = [read(here - by_y[0]), read(here + by_y[1])];
                for lane in 0..N {
                    let by_z = self.along(if whole_nodes { column } else { column + lane as u32 });
                    let own = if whole_nodes { here } else { here + lane as u32 };
                    let near =
                        |index: u32| if whole_nodes { read(index)[lane] } else { self.grid.read(index as usize) };
                    let neighbours = [
                        [line[plane][lane], line[plane + 2][lane]],
                        [beside[0][lane], beside[1][lane]],
                        [near(own - by_z[0]), near(own + by_z[1])],
                    ];
                    let centre = line[plane + 1][lane];
                    grads[plane][lane] = self.updated(grads[plane][lane], centre, neighbours, [by_x, by_y, by_z]);
                }
            }
            for plane in 0..PLANES {
                if first + (plane as u32) < self.planes {
                    self.grad.write_wide(index(first + plane as u32) as usize, grads[plane]);
                }
            }
        }
    }

    /// Updates floats of this task's that all have their neighbours at the same distances.
    ///
    /// # Safety
    /// The run must be in range and this task's, and each distance lead to a neighbour in range or be 0.
    #[inline(always)]
    unsafe fn update_run(&self, run: Range<usize>, distances: [[u32; 2]; 3]) {
        for first in run.clone().step_by(CPU_PIECE) {
            let len = CPU_PIECE.min(run.end - first);
            // SAFETY: the caller's contract, and distances lead to neighbours in range or nowhere.
            let (grads, from) =
                unsafe { (self.grad.slice(first..first + len), |start: usize| self.grid.slice(start..start + len)) };
            if self.skips(grads) {
                continue;
            }
            let sides =
                |axis: usize| [from(first - distances[axis][0] as usize), from(first + distances[axis][1] as usize)];
            let centres = from(first);
            let [x, y, z] = [sides(0), sides(1), sides(2)];
            for at in 0..len {
                let neighbours = [[x[0][at], x[1][at]], [y[0][at], y[1][at]], [z[0][at], z[1][at]]];
                grads[at] = self.updated(grads[at], centres[at], neighbours, distances);
            }
        }
    }

    fn rows_per_task(&self) -> usize {
        FLOATS_PER_TASK.div_ceil(self.row_len.get())
    }
}

impl<const N: usize> Kernel for TotalVariation<N> {
    fn blocks(&self) -> usize {
        ((self.0.planes as usize).div_ceil(PLANES) * self.0.plane_len() as usize / N).div_ceil(THREADS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let grid = &self.0;
        let item = thread::block_idx() * THREADS as u32 + thread::thread_idx();
        let (row, column) = grid.row_len.div_rem32(item * N as u32);
        let (slab, y) = grid.rows.div_rem32(row);
        let first = slab * PLANES as u32;
        // SAFETY: each place in each slab of planes has one thread.
        unsafe {
            if first >= grid.planes {
            } else if grid.channels.is_multiple_of(N as u32) {
                grid.update_planes::<N>(first, y, column, true);
            } else {
                grid.update_planes::<N>(first, y, column, false);
            }
        }
    }

    fn tasks(&self) -> usize {
        (self.0.planes as usize * self.0.rows.get()).div_ceil(self.0.rows_per_task())
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let grid = &self.0;
        let len = grid.row_len.get();
        let channels = grid.channels as usize;
        let last_node = (len - channels).max(channels);
        for row in task_range(task, grid.rows_per_task(), grid.planes as usize * grid.rows.get()) {
            let (x, y) = grid.rows.div_rem32(row as u32);
            let [by_x, by_y] = grid.across(x, y);
            for (start, end) in [(0, channels), (channels, last_node), (last_node, len)] {
                // SAFETY: the row is this task's, and only its first and last nodes lack a neighbour along it.
                unsafe { grid.update_run(row * len + start..row * len + end, [by_x, by_y, grid.along(start as u32)]) }
            }
        }
    }
}
