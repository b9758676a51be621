use gradiance_kernels::fields::{self as kernels, Cascade};
use rayon::prelude::*;

use super::march::cascade;
use crate::arithmetic::{Mean, MeanInputs};
use crate::call::Call;
use crate::device::thread_state::in_pool;
use crate::error::require;
use crate::host_memory::host_zeros;
use crate::volume::Aabb;
use crate::volume::arguments::not_negative;
use crate::{Device, Result, Shape, Tensor, Vec3, View};

const OP: &str = "occupancy_grid";
/// The most points that a field is asked about at once.
const MAX_PROBES: usize = 1 << 20;

/// One round of [`OccupancyGrid::update`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct OccupancyRound {
    number: u64,
    threshold: f32,
    decay: f32,
    parts: usize,
    seed: u64,
}

impl OccupancyRound {
    /// Give each round the next `number`. `threshold` is the density below which a cell of level 0 is empty: finite, and
    /// not negative. `0.01 / spacing` drops the steps that stop less than 1% of the light.
    pub fn new(number: u64, threshold: f32) -> Self {
        Self { number, threshold, decay: 0.95, parts: 1, seed: 0 }
    }

    /// What is left of a cell's peak at each probe, in `[0, 1]`.
    ///
    /// Default: `0.95`.
    pub fn decay(self, decay: f32) -> Self {
        Self { decay, ..self }
    }

    /// Probes only one cell in this many, so that this many rounds probe each once: at least 1.
    ///
    /// Default: `1`.
    pub fn parts(self, parts: usize) -> Self {
        Self { parts, ..self }
    }

    /// With the number, chooses the points.
    ///
    /// Default: `0`.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

/// The cells that [`MarchRays`](super::MarchRays) should sample, kept up to date while a field is trained.
///
/// A round probes the density at a random point of each cell, and then sets
///
/// ```text
/// peak = max(decay · peak, density)        occupied = peak ≥ min(threshold / 2ᵏ, mean)
/// ```
///
/// Here `k` is the cell's level, in which steps are about `2ᵏ` times as long. `mean` is that of the peaks of level 0 before
/// the round, so that a field which is faint everywhere still has samples to learn from. Cells start occupied, with a
/// peak of 0. A density of NaN or infinity keeps its cell occupied, but leaves no peak. Nothing waits for the device.
///
/// # Examples
/// ```
/// # use gradiance::{fields::*, *};
/// let cpu = Device::cpu();
/// let mut grid = OccupancyGrid::new(&cpu, 1, 2, |_| true)?;
/// for number in 0..2 {
///     grid.update(OccupancyRound::new(number, 0.1), |points| {
///         let densities: Vec<f32> = points.to_vec()?.iter().map(|point| f32::from(point.x >= 0.0)).collect();
///         cpu.upload(&densities, points.shape())
///     })?;
/// }
/// assert_eq!(grid.occupancy.to_vec()?, [0, 0, 0, 0, 1, 1, 1, 1]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct OccupancyGrid {
    /// `[L, S, S, S]`: 1 in the cells to sample.
    pub occupancy: Tensor<u8>,
    /// One for each cell that is probed. With `occupancy`, it is all that a checkpoint must keep.
    pub peaks: Tensor<f32>,
    shape: Shape,
    /// Those that are probed, in rising order.
    cells: Tensor<i32>,
    /// How many of them are of level 0.
    finest: usize,
}

/// A cell's box, unless finer levels cover it.
fn uncovered(cascade: Cascade, index: usize) -> Option<Aabb> {
    let cell = cascade.cell(index as u32);
    let bounds = Aabb { min: cell.corner, max: cell.corner + cell.width };
    // A cell sticks out of the level before by a quarter of its width or more, or not at all.
    let finer_reach = 0.5 * (1 << cell.level) as f32 + 0.125 * cell.width;
    (cell.level == 0 || bounds.max.max(-bounds.min).max_element() > finer_reach).then_some(bounds)
}

impl OccupancyGrid {
    /// `levels` grids of `side³` cells. Those that `matters` refuses, such as any that no camera sees, are empty for good
    /// and cost no probes. So are those that a finer level covers.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) for no cells or more than 16 levels, and [`Error::Limit`](crate::Error::Limit)
    /// from 2³¹ cells.
    pub fn new(device: &Device, levels: usize, side: usize, matters: impl Fn(Aabb) -> bool + Sync) -> Result<Self> {
        let shape = Shape::new(OP, &[levels, side, side, side])?;
        let cascade = cascade(OP, shape)?;
        let mut occupancy = host_zeros::<u8>(shape.count())?;
        in_pool(|| {
            occupancy.par_iter_mut().enumerate().for_each(|(index, occupied)| {
                *occupied = uncovered(cascade, index).is_some_and(&matters).into();
            })
        });
        let probed = || (0..).zip(&occupancy).filter(|&(_, &occupied)| occupied == 1).map(|(index, _)| index);
        let mut cells = host_zeros::<i32>(probed().count())?;
        cells.iter_mut().zip(probed()).for_each(|(cell, index)| *cell = index);
        Ok(Self {
            occupancy: device.upload(&occupancy, shape)?,
            peaks: device.zeros([cells.len()])?,
            shape,
            cells: device.upload(&cells, [cells.len()])?,
            finest: cells.partition_point(|&cell| (cell as usize) < side.pow(3)),
        })
    }

    /// Takes a round. `density` turns points `[P]` into their densities `[P]`, and gets 2²⁰ at most in each call.
    ///
    /// # Errors
    /// Those of `density`, after which some cells may have been updated; [`Error::Argument`](crate::Error::Argument) for a
    /// setting out of range; and the usual ones for shapes and devices.
    pub fn update(
        &mut self,
        round: OccupancyRound,
        mut density: impl FnMut(View<'_, Vec3>) -> Result<Tensor<f32>>,
    ) -> Result<()> {
        let OccupancyRound { number, threshold, decay, parts, seed } = round;
        not_negative(OP, "threshold", threshold)?;
        require(OP, "decay", decay, (0.0..=1.0).contains(&decay), "a number in [0, 1]")?;
        require(OP, "parts", parts, parts > 0, "at least 1")?;
        let device = self.cells.device();
        let listed = self.cells.shape();
        Call::new(OP, device).check("peaks", &self.peaks.view().raw, &listed)?;
        let cascade = cascade(OP, self.shape)?;
        let seed = gradiance_kernels::arithmetic::random::bits(seed, number);
        let mean = match self.finest {
            0 => device.full(threshold, [1])?,
            finest => Mean::new(MeanInputs { x: self.peaks.view().slice(0, ..finest)? }).forward()?,
        };
        for first in ((number % parts as u64) as usize..listed[0]).step_by(parts.saturating_mul(MAX_PROBES)) {
            let count = (listed[0] - first).div_ceil(parts).min(MAX_PROBES);
            let start = || {
                let mut call = Call::new(OP, device);
                let cells = call.read("cells", self.cells.view(), &listed)?;
                Ok((call, kernels::Round { cascade, cells, first, stride: parts, count }))
            };
            let points = device.produce::<Vec3>([count], |points| {
                let (mut call, round) = start()?;
                let points = call.write("points", points, &[count])?;
                // SAFETY: the round lies within the list, and there is a point for each of its items.
                unsafe { call.launch(&kernels::ProbeCells { round, seed, points })? };
                call.finish()
            })?;
            let probed = density(points.view())?;
            let (mut call, round) = start()?;
            let kernel = kernels::UpdateCells {
                round,
                probed: call.read("density", probed.view(), &[count])?,
                ceiling: call.read("mean", mean.view(), &[1])?,
                threshold,
                decay,
                peaks: call.update("peaks", self.peaks.view_mut(), &listed)?,
                occupancy: call.update("occupancy", self.occupancy.view_mut(), &self.shape)?,
            };
            // SAFETY: the buffers have the sizes just checked, and the list holds distinct cells of this shape.
            unsafe { call.launch(&kernel)? };
            call.finish()?;
        }
        Ok(())
    }
}
