//! The CPU schedule: tiles of consecutive elements, whatever rows they lie in, so that short rows vectorise too.

use super::{Encode, EncodeBackward, Layout};
use crate::buffer::Input;
use crate::kernel::task_range;

const TILE: usize = 32;
/// Elements that move in one access if they share a row.
const RUN: usize = 8;
const ELEMENTS_PER_TASK: usize = 64 * TILE;

/// Past the end of the input, a tile repeats the last element.
struct Tile {
    x: [f32; TILE],
    first_features: [usize; TILE],
}

impl Tile {
    /// # Safety
    /// `x` must hold the layout's elements, and `first` be one of them.
    #[inline(always)]
    unsafe fn load(layout: &Layout, x: Input<f32>, first: usize) -> Self {
        let mut tile = Self { x: [0.0; TILE], first_features: [0; TILE] };
        let width = layout.width.get();
        let mut place = layout.first_feature(first);
        let mut column = layout.width.div_rem(first).1;
        let to_next_row = layout.bands.blocks().saturating_sub(1) as usize * width + 1;
        for lane in 0..TILE {
            // SAFETY: the index is clamped to the last element.
            tile.x[lane] = unsafe { x.read((first + lane).min(layout.elements - 1)) };
            tile.first_features[lane] = place;
            if first + lane + 1 < layout.elements {
                (place, column) = if column + 1 == width { (place + to_next_row, 0) } else { (place + 1, column + 1) };
            }
        }
        tile
    }

    /// Whether the features of `RUN` lanes from `lane` on are adjacent.
    #[inline(always)]
    fn is_run(&self, lane: usize) -> bool {
        let places = &self.first_features[lane..lane + RUN];
        (places[RUN - 1] == places[0] + RUN - 1) & (places[RUN - 1] != places[RUN - 2])
    }
}

impl Layout {
    pub(super) fn tasks(&self) -> usize {
        self.elements.div_ceil(ELEMENTS_PER_TASK)
    }
}

impl Encode {
    /// # Safety
    /// As for [`Kernel::cpu`](crate::kernel::Kernel::cpu).
    #[inline(always)]
    pub(super) unsafe fn cpu(&self, task: usize) {
        for first in task_range(task, ELEMENTS_PER_TASK, self.layout.elements).step_by(TILE) {
            // SAFETY: the tile's elements are in range, and their features this task's.
            unsafe {
                let tile = Tile::load(&self.layout, self.x, first);
                self.layout.bands.encode(
                    tile.x,
                    #[inline(always)]
                    |block, features| {
                        let offset = block as usize * self.layout.width.get();
                        for (run, values) in features.as_chunks::<RUN>().0.iter().enumerate() {
                            let places = &tile.first_features[run * RUN..];
                            if tile.is_run(run * RUN) {
                                self.y.write_wide(places[0] + offset, *values);
                            } else {
                                (0..RUN).for_each(|lane| self.y.write(places[lane] + offset, values[lane]));
                            }
                        }
                    },
                );
            }
        }
    }
}

impl EncodeBackward {
    /// # Safety
    /// As for [`Kernel::cpu`](crate::kernel::Kernel::cpu).
    #[inline(always)]
    pub(super) unsafe fn cpu(&self, task: usize) {
        for first in task_range(task, ELEMENTS_PER_TASK, self.layout.elements).step_by(TILE) {
            // SAFETY: the tile's elements are in range, and their gradients this task's.
            unsafe {
                let tile = Tile::load(&self.layout, self.x, first);
                let d_x = self.layout.bands.encode_backward::<TILE, 1>(
                    tile.x,
                    #[inline(always)]
                    |block| {
                        let offset = block as usize * self.layout.width.get();
                        let mut upstream = [0.0; TILE];
                        for (run, values) in upstream.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
                            let places = &tile.first_features[run * RUN..];
                            if tile.is_run(run * RUN) {
                                *values = self.d_y.read_wide(places[0] + offset);
                            } else {
                                (0..RUN).for_each(|lane| values[lane] = self.d_y.read(places[lane] + offset));
                            }
                        }
                        upstream
                    },
                );
                for lane in 0..TILE.min(self.layout.elements - first) {
                    self.d_x.put(first + lane, [d_x[lane]]);
                }
            }
        }
    }
}
