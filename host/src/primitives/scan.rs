//! Exclusive prefix sums. Launching [`Expand`](gradiance_kernels::primitives::Expand) on them compacts or repeats items.

use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::primitives::{Count, ScanRows, ScanTiles, SumTiles};

use crate::Result;
use crate::call::Call;

/// Room for a scan, and its result.
#[derive(Clone, Copy)]
pub(crate) struct Scanner {
    /// For each value, the sum of those before it. Sums saturate at `u32::MAX`.
    pub sums: Output<u32>,
    tile_sums: Output<u32>,
}

impl Scanner {
    /// For at most `most` values, which must be below 2³¹.
    pub fn new(call: &mut Call<'_>, most: usize) -> Result<Self> {
        Ok(Self { sums: call.scratch(&[most])?, tile_sums: call.scratch(&[Count::exactly(most).most_tiles()])? })
    }

    /// Scans `values`, taken in `order` if that is present, and writes their sum to the one word of `total`.
    /// `counted` is absent, or one word that lowers the number of values.
    ///
    /// # Safety
    /// The buffers must come from `call`, and hold that many values, or places in `values`.
    pub unsafe fn scan(
        &self,
        call: &Call<'_>,
        values: Input<u32>,
        order: Input<u32>,
        counted: Input<u32>,
        total: Output<u32>,
    ) -> Result<()> {
        let Self { sums, tile_sums } = *self;
        let count = Count { most: sums.count(), actual: counted };
        // SAFETY: the caller's contract, and the scratch was made for this count.
        unsafe {
            call.launch(&SumTiles { values, order, count, sums, tile_sums })?;
            call.launch(&ScanRows { table: tile_sums, rows: 1, count, totals: total })?;
            call.launch(&ScanTiles { sums, tile_starts: tile_sums.as_input(), count })
        }
    }
}
