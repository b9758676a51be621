//! Fetching ahead on the CPU. A pixel's points lie at random in their tables, and a core that waits for them pixel by
//! pixel has too few cache misses in flight.

use super::{Pixels, Planes, is_filled};
use crate::buffer::Input;
use crate::gpu::memory;

/// Pixels of a row that are fetched together.
const PIXELS: usize = 64;
const LINE_BYTES: usize = 64;
/// The hardware follows longer rows by itself.
const MAX_ROW_BYTES: usize = 256;

/// A table, unless it is absent, and the floats that it has for each point.
pub type Rows = (Input<f32>, usize);

/// At the first pixel of each run, asks for the rows of all points in the run. It does nothing on the GPU.
///
/// # Safety
/// The pixel must be in range, and `planes` be those of `indices`.
#[inline(always)]
pub unsafe fn warm<const TABLES: usize>(
    pixels: &Pixels,
    [image, row, column]: [usize; 3],
    (indices, planes): (Input<i32>, &Planes),
    points: u32,
    tables: [Rows; TABLES],
) {
    if cfg!(target_os = "cuda") || !column.is_multiple_of(PIXELS) {
        return;
    }
    for slot in 0..planes.len {
        for column in column..pixels.width.get().min(column + PIXELS) {
            // SAFETY: the pixel and the slot are in range.
            let point = unsafe { indices.read(planes.place(planes.list([image, row, column]), slot)) };
            let point = if is_filled(point, points) { point as usize } else { 0 };
            for (table, floats) in tables.into_iter().filter(|(table, _)| table.is_present()) {
                let first = table.address(0, 0).wrapping_add(point * floats).cast::<u8>();
                memory::prefetch_on_cpu(first);
                for line in 1..(4 * floats).min(MAX_ROW_BYTES).div_ceil(LINE_BYTES) {
                    memory::prefetch_on_cpu(first.wrapping_add(line * LINE_BYTES));
                }
            }
        }
    }
}
