//! Tables `[P, C]` as the kernels gather and scatter them: a point's channels adjacent, and padded to fours.

use gradiance_kernels::buffer::{Input, Sink};
use gradiance_kernels::points::{Pack, Table, Teams, Unpack};

use super::sizes::planes;
use crate::Result;
use crate::call::{Call, Scattered, Strided};

/// How to convert a view, unless it is packed already.
fn conversion<B>(
    call: &Call<'_>,
    view: &Strided<B, 2>,
    [points, channels]: [usize; 2],
    teams: Teams,
) -> Result<Option<Table>> {
    let strides = [0, 0, view.strides[0], view.strides[1]];
    let planes = planes(call, &Strided { buffer: (), start: view.start, strides }, [1, 1, points, channels])?;
    let is_packed = planes.in_quads && view.strides[0] == channels;
    Ok((!is_packed && channels > 0).then_some(Table { planes, points, teams }))
}

/// # Safety
/// The view must come from this call, and `teams` be made for the channels of its shape.
pub(super) unsafe fn pack(
    call: &mut Call<'_>,
    view: Strided<Input<f32>, 2>,
    shape: [usize; 2],
    teams: Teams,
) -> Result<Input<f32>> {
    let Some(table) = conversion(call, &view, shape, teams)? else { return Ok(view.buffer) };
    let packed = call.scratch(&[table.points, teams.quads as usize, 4])?;
    // SAFETY: the caller's contract, and the scratch has the packed shape.
    unsafe { call.launch(&Pack { table, source: view.buffer, packed })? };
    Ok(packed.as_input())
}

/// A gradient that is summed in packed form: in its target if that has the form, else in scratch.
pub(super) struct PackedSums {
    pub sums: Scattered,
    unpack: Option<Unpack>,
}

impl PackedSums {
    pub fn new(call: &mut Call<'_>, target: Strided<Sink, 2>, shape: [usize; 2], teams: Teams) -> Result<Self> {
        let Some(table) = conversion(call, &target, shape, teams)?.filter(|_| target.buffer.is_wanted()) else {
            return Ok(Self { sums: call.scattered_into(target.buffer)?, unpack: None });
        };
        let packed = call.scratch(&[table.points, teams.quads as usize, 4])?;
        let unpack = Unpack { table, packed: packed.as_input(), target: target.buffer };
        Ok(Self { sums: call.scattered_into(Sink::set(packed))?, unpack: Some(unpack) })
    }

    /// Moves the sums to their target, and finishes the call.
    ///
    /// # Safety
    /// As for [`pack`], and the call must have scattered into the sums.
    pub unsafe fn finish(self, call: Call<'_>) -> Result<()> {
        // SAFETY: the caller's contract.
        self.unpack.iter().try_for_each(|unpack| unsafe { call.launch(unpack) })?;
        call.finish()
    }
}
