//! Gathering rows of a table and adding to them: each is the other's adjoint.

use crate::accumulator::Accumulator;
use crate::buffer::{Input, Sink};
use crate::kernel::ItemKernel;
use crate::math::Divisor;

/// Indices into a table of `table_rows` rows of `width` floats. An item is one float of one listed row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows {
    pub indices: Input<i32>,
    pub items: usize,
    pub table_rows: usize,
    pub width: Divisor,
}

impl Rows {
    /// Where the item lies in the table, unless its index is out of range.
    ///
    /// # Safety
    /// The item must be in range.
    #[inline(always)]
    unsafe fn locate(&self, item: usize) -> Option<usize> {
        let (slot, column) = self.width.div_rem(item);
        // SAFETY: the caller passes an item in range.
        let row = usize::try_from(unsafe { self.indices.read(slot) }).ok()?;
        (row < self.table_rows).then(|| row * self.width.get() + column)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Gather {
    pub rows: Rows,
    pub table: Input<f32>,
    pub values: Sink,
}

impl ItemKernel for Gather {
    fn items(&self) -> usize {
        self.rows.items
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the item is in range, and `locate` checks its index.
        unsafe { self.values.put(item, [self.rows.locate(item).map_or(0.0, |place| self.table.read(place))]) }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScatterAdd {
    pub rows: Rows,
    pub values: Input<f32>,
    pub table: Accumulator,
}

impl ItemKernel for ScatterAdd {
    fn items(&self) -> usize {
        self.rows.items
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the item is in range, and `locate` checks its index.
        unsafe {
            if let Some(place) = self.rows.locate(item) {
                self.table.add(place, [self.values.read(item)]);
            }
        }
    }
}
