//! Keeping a cascade's occupancy up to date, from the density at a random point of each cell.

use super::cascade::{Cascade, power_of_two};
use crate::arithmetic::random::uniform;
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float::mul_add;

/// `count` places in a list of distinct cells, `stride` apart from `first` on.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Round {
    pub cascade: Cascade,
    pub cells: Input<i32>,
    pub first: usize,
    pub stride: usize,
    pub count: usize,
}

impl Round {
    /// An item's place in the list, and its cell.
    ///
    /// # Safety
    /// The item must be below `count`.
    #[inline(always)]
    unsafe fn get(&self, item: usize) -> (usize, u32) {
        let place = self.first + item * self.stride;
        // SAFETY: the caller's contract.
        (place, unsafe { self.cells.read(place) } as u32)
    }
}

/// `points` has an element for each item of the round.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ProbeCells {
    pub round: Round,
    pub seed: u64,
    pub points: Output<f32>,
}

impl ItemKernel for ProbeCells {
    fn items(&self) -> usize {
        self.round.count
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the item is in range, and its point is this thread's.
        unsafe {
            let (_, index) = self.round.get(item);
            let cell = self.round.cascade.cell(index);
            let corner = cell.corner.to_array();
            for axis in 0..3 {
                let within = uniform(self.seed, 3 * u64::from(index) + axis as u64);
                self.points.write(3 * item + axis, mul_add(within, cell.width, corner[axis]));
            }
        }
    }
}

/// `probed` has an element for each item of the round, `peaks` for each place in its list, and `occupancy` for each cell.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UpdateCells {
    pub round: Round,
    pub probed: Input<f32>,
    /// One density, which no level's threshold exceeds.
    pub ceiling: Input<f32>,
    pub threshold: f32,
    pub decay: f32,
    pub peaks: Output<f32>,
    pub occupancy: Output<u8>,
}

impl ItemKernel for UpdateCells {
    fn items(&self) -> usize {
        self.round.count
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the item is in range, and no other has its place or its cell.
        unsafe {
            let (place, index) = self.round.get(item);
            let probed = self.probed.read(item);
            // NaN and infinity keep a cell occupied, so that a diverged fit shows, but are not remembered.
            let peak = (self.decay * self.peaks.read(place)).max(if probed.is_finite() { probed } else { 0.0 });
            let level = self.round.cascade.cell(index).level;
            let threshold = (self.threshold * power_of_two(-(level as i32))).min(self.ceiling.read(0));
            self.peaks.write(place, peak);
            self.occupancy.write(index as usize, u8::from(!((peak < threshold) & (probed < threshold))));
        }
    }
}
