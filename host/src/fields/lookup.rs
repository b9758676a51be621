//! What the operators that read a hash grid share: checks, buffers, and the gradients of points and table.

use gradiance_kernels::accumulator::{Accumulator, Mode};
use gradiance_kernels::buffer::{Sink, Write};
use gradiance_kernels::hashgrid::{Differentiate, Grid, Spread};
use gradiance_kernels::matrix::Matrix;

use super::layout::GridLayout;
use crate::call::{Call, Scattered, axes, require_shape};
use crate::error::limit;
use crate::{Grad, Result, View};

pub(super) fn check_rows(op: &'static str, rows: usize) -> Result<usize> {
    limit(op, "the number of rows", rows as u128, i32::MAX as usize)
}

/// Points and a table that have been checked against a layout.
pub(super) struct Lookup<'a> {
    points: View<'a, f32>,
    table: View<'a, f32>,
    grid: Grid,
    pub points_shape: [usize; 2],
    table_shape: [usize; 2],
    pub encoding_shape: [usize; 2],
}

impl<'a> Lookup<'a> {
    pub fn new(op: &'static str, points: View<'a, f32>, table: View<'a, f32>, options: GridLayout) -> Result<Self> {
        let [count, dimensions] = axes(op, "points", points.shape(), ["N", "D"])?;
        require_shape(op, "points", points.shape(), matches!(dimensions, 2 | 3), "[N, 2] or [N, 3]")?;
        let [_, features] = axes(op, "table", table.shape(), ["E", "F"])?;
        require_shape(op, "table", table.shape(), matches!(features, 1 | 2 | 4 | 8), "1, 2, 4 or 8 columns")?;
        let layout = options.dimensions(dimensions).features(features);
        let (grid, table_shape) = layout.describe(op)?;
        Call::new(op, points.device()).check("table", &table.raw, &table_shape)?;
        let grid = Grid { count: check_rows(op, count)? as u32, ..grid };
        Ok(Self {
            points,
            table,
            grid,
            points_shape: [count, dimensions],
            table_shape,
            encoding_shape: [count, layout.outputs()],
        })
    }

    pub fn read(&self, call: &mut Call<'a>) -> Result<Grid> {
        let points = call.read("points", self.points, &self.points_shape)?;
        Ok(Grid { points, table: call.read_table("table", self.table, self.table_shape)?, ..self.grid })
    }

    pub fn targets(
        &self,
        call: &mut Call<'a>,
        points: Option<Grad<'a, f32>>,
        table: Option<Grad<'a, f32>>,
    ) -> Result<LookupTargets> {
        let d_points = call.sink("grads.points", points, &self.points_shape)?;
        let d_table = call.sink("grads.table", table, &self.table_shape)?;
        let shared = if call.device().is_gpu() { Some(call.scattered_into(d_table)?) } else { None };
        Ok(LookupTargets { d_points, d_table, shared })
    }
}

pub(super) struct LookupTargets {
    d_points: Sink,
    d_table: Sink,
    /// The table's gradient on the GPU. A CPU task has its level to itself.
    shared: Option<Scattered>,
}

impl LookupTargets {
    pub fn is_wanted(&self) -> bool {
        self.d_points.is_wanted() || self.d_table.is_wanted()
    }

    /// # Safety
    /// All must come from `call`, with the grid from this lookup and the cotangent shaped like its encoding.
    pub unsafe fn fill(&self, call: &mut Call<'_>, grid: Grid, cotangent: Matrix) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            if self.d_points.is_wanted() {
                call.launch(&Differentiate { grid, cotangent, gradient: self.d_points })?;
            }
            match self.shared {
                _ if !self.d_table.is_wanted() => Ok(()),
                Some(shared) => call.scatter([shared], |[sums], _| Spread::new(grid, cotangent, sums, false)),
                None => {
                    let sums = Accumulator { target: self.d_table.target, mode: Mode::Exclusive, ..Accumulator::SKIP };
                    call.launch(&Spread::new(grid, cotangent, sums, self.d_table.write == Write::Set))
                }
            }
        }
    }
}
