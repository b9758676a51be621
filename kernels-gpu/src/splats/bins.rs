//! Lists, for each bin of the image, the splats that may reach it, nearest first.
//!
//! The splats are sorted by depth once. Each then gets an entry for each bin of its box, and a stable sort by bin alone
//! finishes the lists. There is room for a fixed number of entries, so that the host need not wait to learn how many
//! there are. The furthest splats that do not fit form a *tail*, which every bin takes after its own list.

use glam::Vec2;

use super::splat::{BIN, Splat};
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::{Divisor, float};
use crate::primitives::{Count, DROPPED, owner_of};

/// The words of the header: the splats that are drawn, the entries that all would need, the splats before the tail, and
/// their entries.
pub const DRAWN: usize = 0;
pub const NEEDED: usize = 1;
pub const LISTED: usize = 2;
pub const ENTRIES: usize = 3;
pub const HEADER: usize = 4;

/// The pixels and the bins of `views` images, each with `count` splats.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Grid {
    pub width: u32,
    pub height: u32,
    pub views: u32,
    pub count: u32,
    pub columns: Divisor,
    pub bins_per_view: Divisor,
}

impl Grid {
    #[inline(always)]
    pub fn bins(&self) -> usize {
        if self.width == 0 || self.height == 0 { 0 } else { self.views as usize * self.bins_per_view.get() }
    }

    /// A bin's view, and its first pixel.
    #[inline(always)]
    pub fn locate(&self, bin: u32) -> (u32, [u32; 2]) {
        let (view, within) = self.bins_per_view.div_rem32(bin);
        let (row, column) = self.columns.div_rem32(within);
        (view, [column * BIN, row * BIN])
    }
}

/// Where a kernel leaves each splat of each view for binning.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Intake {
    pub grid: Grid,
    pub records: Output<f32>,
    /// In the order of the depths.
    pub keys: Output<u32>,
    /// Two words: the first bin of its box, and the bins across.
    pub boxes: Output<u32>,
    /// The bins in its box.
    pub sizes: Output<u32>,
}

/// An integer that orders as `value` does, with both zeros alike.
#[inline(always)]
pub fn ordered_bits(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    if bits >> 31 == 1 { !bits } else { bits | 1 << 31 }
}

impl Intake {
    /// Whether its box holds a pixel. If not, only its key is written.
    ///
    /// # Safety
    /// `pair` must be a splat of `view`, and this thread's.
    #[inline(always)]
    pub unsafe fn admit(&self, view: usize, pair: usize, splat: Option<Splat>, depth: f32) -> bool {
        let Grid { width, height, columns, bins_per_view, .. } = self.grid;
        // SAFETY: the caller's contract.
        unsafe {
            if let Some(splat) = splat {
                let half = splat.half_sides();
                let low = (splat.mean - half - 0.5).map(|edge| float::ceil(edge).max(0.0));
                let high =
                    (splat.mean + half - 0.5).map(float::floor).min(Vec2::new(width as f32, height as f32) - 1.0);
                if low.cmple(high).all() & (width > 0) & (height > 0) {
                    let first = [low.x as u32 / BIN, low.y as u32 / BIN];
                    let across = (high.x as u32).min(width - 1) / BIN + 1 - first[0];
                    let down = (high.y as u32).min(height - 1) / BIN + 1 - first[1];
                    let bin = view as u32 * bins_per_view.get() as u32 + first[1] * columns.get() as u32 + first[0];
                    splat.store(self.records, pair, depth);
                    self.keys.write(pair, ordered_bits(depth));
                    self.boxes.write_wide(2 * pair, [bin, across]);
                    self.sizes.write(pair, across * down);
                    return true;
                }
            }
            self.keys.write(pair, DROPPED);
        }
        false
    }
}

/// Writes the entries in order of depth, and the rest of the header. A thread takes four entries, so that a splat which
/// covers the image holds up no one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ListEntries {
    pub header: Output<u32>,
    /// One word for a copy of that one of the header, or absent.
    pub needed: Output<i32>,
    pub order: Input<u32>,
    /// The first entry of each splat in `order`.
    pub starts: Input<u32>,
    pub boxes: Input<u32>,
    pub columns: u32,
    /// A multiple of 4, and not 0.
    pub capacity: u32,
    pub bins: Output<u32>,
    pub ids: Output<u32>,
}

impl ItemKernel for ListEntries {
    /// Short, since only the first few tasks have work if the room is ample.
    const ITEMS_PER_TASK: usize = 512;

    fn items(&self) -> usize {
        self.capacity as usize / 4
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let first = 4 * index as u32;
        // SAFETY: the four entries are this item's, and only the first item writes the header's other words. Each
        // splat has at least one entry, so the next entry is that of the same splat or of the next.
        unsafe {
            let drawn = self.header.read(DRAWN);
            let needed = self.header.read(NEEDED);
            if index == 0 {
                let fits = needed <= self.capacity;
                let listed = if fits { drawn } else { owner_of(self.starts, drawn, self.capacity) };
                if self.needed.is_present() {
                    self.needed.write(0, needed.min(i32::MAX as u32) as i32);
                }
                self.header.write(LISTED, listed);
                self.header.write(ENTRIES, if fits { needed } else { self.starts.read(listed as usize) });
            }
            if first >= needed {
                return;
            }
            let mut rank = owner_of(self.starts, drawn, first) as usize;
            let mut bins = [0; 4];
            let mut ids = [0; 4];
            for turn in 0..4 {
                let entry = (first + turn as u32).min(needed - 1);
                if rank + 1 < drawn as usize && self.starts.read(rank + 1) <= entry {
                    rank += 1;
                }
                ids[turn] = self.order.read(rank);
                let [bin, across] = self.boxes.read_wide(2 * ids[turn] as usize);
                let within = entry - self.starts.read(rank);
                bins[turn] = bin + within / across.max(1) * self.columns + within % across.max(1);
            }
            self.bins.write_wide(4 * index, bins);
            self.ids.write_wide(4 * index, ids);
        }
    }
}

/// Finds each bin's range of the sorted entries, and the regions that each entry reaches.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MarkEntries {
    pub grid: Grid,
    pub entries: Count,
    pub bins: Input<u32>,
    pub ids: Input<u32>,
    pub records: Input<f32>,
    /// `[bins, 2]`, zeroed.
    pub ranges: Output<u32>,
    pub regions: Output<u32>,
}

impl MarkEntries {
    /// Most of the capacity is usually empty, and fewer threads find that out sooner.
    const TURNS: usize = 4;
}

impl ItemKernel for MarkEntries {
    const ITEMS_PER_TASK: usize = 256;

    fn items(&self) -> usize {
        self.entries.most.div_ceil(32 * Self::TURNS) * 32
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: each entry has one item, and each end of a range one entry.
        unsafe {
            let count = self.entries.get();
            for turn in 0..Self::TURNS {
                let entry = (index / 32 * Self::TURNS + turn) * 32 + index % 32;
                if entry >= count {
                    return;
                }
                let bin = self.bins.read(entry);
                let splat = Splat::load(self.records, self.ids.read(entry) as usize);
                if entry == 0 || self.bins.read(entry - 1) != bin {
                    self.ranges.write(2 * bin as usize, entry as u32);
                }
                if entry + 1 == count || self.bins.read(entry + 1) != bin {
                    self.ranges.write(2 * bin as usize + 1, entry as u32 + 1);
                }
                let (_, [x, y]) = self.grid.locate(bin);
                self.regions.write(entry, splat.regions(Vec2::new(x as f32, y as f32)));
            }
        }
    }
}
