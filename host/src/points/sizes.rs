//! The limits that this family's kernels share.

use gradiance_kernels::points::Planes;

use crate::Result;
use crate::call::{Call, Strided};
use crate::error::limit;

/// Slots name points by an `i32`.
pub(super) fn point_count(op: &'static str, count: usize) -> Result<u32> {
    Ok(limit(op, "the number of points", count as u128, i32::MAX as usize)? as u32)
}

pub(super) fn list_len(op: &'static str, len: usize) -> Result<usize> {
    limit(op, "the number of slots or channels", len as u128, Planes::MAX_LEN)
}

/// How the kernels address a view `[N, H, W, K or C]`.
pub(super) fn planes<B>(call: &Call<'_>, view: &Strided<B, 4>, shape: [usize; 4]) -> Result<Planes> {
    let [shape, strides] = [shape, view.strides].map(|[image, row, column, plane]| [image, plane, row, column]);
    list_len(call.op(), shape[1])?;
    if shape[1] > 1 && !shape.contains(&0) {
        limit(call.op(), "the stride between slots or channels", strides[1] as u128, Planes::MAX_STRIDE)?;
    }
    Ok(Planes::new(view.start, shape, strides))
}
