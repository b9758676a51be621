//! Between a table `[P, C]` of any strides and the packed form `[P, quads, 4]`, in which one access gathers or
//! scatters four channels of a point.

use super::{Planes, Teams};
use crate::buffer::{Input, Output, Sink};
use crate::kernel::ItemKernel;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Table {
    /// As `[1, C, 1, P]`.
    pub planes: Planes,
    pub points: usize,
    pub teams: Teams,
}

impl Table {
    /// Calls `visit` with the list, the first channel and the packed place of each of the item's quads.
    #[inline(always)]
    fn for_each_quad(&self, item: usize, visit: impl Fn(usize, u32, usize)) {
        let point = self.teams.team(item);
        let mut quad = self.teams.member(item);
        while quad < self.teams.quads {
            visit(self.planes.list([0, 0, point]), 4 * quad, 4 * (point * self.teams.quads as usize + quad as usize));
            quad += self.teams.size();
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pack {
    pub table: Table,
    pub source: Input<f32>,
    pub packed: Output<f32>,
}

impl ItemKernel for Pack {
    fn items(&self) -> usize {
        self.table.teams.threads(self.table.points)
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the point and the quad are in range, and this item's.
        self.table.for_each_quad(item, |list, first, place| unsafe {
            self.packed.write_wide(place, self.table.planes.read_padded(self.source, list, first));
        });
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Unpack {
    pub table: Table,
    pub packed: Input<f32>,
    pub target: Sink,
}

impl ItemKernel for Unpack {
    fn items(&self) -> usize {
        self.table.teams.threads(self.table.points)
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the point and the quad are in range, and this item's.
        self.table.for_each_quad(item, |list, first, place| unsafe {
            self.table.planes.put::<4>(self.target, list, first, self.packed.read_wide(place));
        });
    }
}
