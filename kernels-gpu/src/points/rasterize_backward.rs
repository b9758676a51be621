//! The gradient of the points, with the point of every slot held fixed.

use super::blend::BATCH;
use super::disc::{Screen, squared_distance_backward};
use super::warm::warm;
use super::{Pixels, Planes, is_filled};
use crate::accumulator::Accumulator;
use crate::buffer::Input;
use crate::kernel::ItemKernel;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct RasterizeBackward {
    pub screen: Screen,
    pub pixels: Pixels,
    /// Of `idx` and of both upstream gradients, which are optional.
    pub planes: Planes,
    pub idx: Input<i32>,
    pub d_zbuf: Input<f32>,
    pub d_dists: Input<f32>,
    pub count: u32,
    /// `[count, 3]`.
    pub points: Input<f32>,
    /// `[count, 4]`, so that a slot takes one atomic.
    pub d_points: Accumulator,
}

impl ItemKernel for RasterizeBackward {
    const ITEMS_PER_TASK: usize = 1024;

    fn items(&self) -> usize {
        self.pixels.count
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        let screen = self.screen;
        let pixel @ [_, row, column] = self.pixels.locate(item);
        let centre = [screen.centre(column as u32, screen.width), screen.centre(row as u32, screen.height)];
        let list = self.planes.list(pixel);
        let tables = [(self.points, 3), (self.d_points.target.as_input(), 4)];
        // SAFETY: the pixel is in range.
        unsafe { warm(&self.pixels, pixel, (self.idx, &self.planes), self.count, tables) };
        for first in (0..self.planes.len.div_ceil(BATCH as u32)).map(|batch| batch * BATCH as u32) {
            // SAFETY: the pixel and the batch are in range. So is the point of a filled slot, and then the first point.
            unsafe {
                let idx: [i32; BATCH] = self.planes.read(self.idx, list, first);
                let present = self.planes.present::<BATCH>(first);
                let filled = |slot: usize| is_filled(idx[slot], self.count) & ((slot as u32) < present);
                if !(0..BATCH).fold(false, |any, slot| any | filled(slot)) {
                    continue;
                }
                let mut d_z = [0.0; BATCH];
                let mut d_xy = [[0.0; 2]; BATCH];
                if self.d_zbuf.is_present() {
                    d_z = self.planes.read(self.d_zbuf, list, first);
                }
                if self.d_dists.is_present() {
                    let d_dists: [f32; BATCH] = self.planes.read(self.d_dists, list, first);
                    for slot in 0..BATCH {
                        let point =
                            self.points.read_array(3 * if filled(slot) { idx[slot] as u32 } else { 0 } as usize);
                        d_xy[slot] = squared_distance_backward(point, centre, d_dists[slot]);
                    }
                }
                for slot in 0..BATCH {
                    if filled(slot) {
                        self.d_points.add_wide(4 * idx[slot] as usize, [d_xy[slot][0], d_xy[slot][1], d_z[slot], 0.0]);
                    }
                }
            }
        }
    }
}
