//! How both schedules cut the images: into tiles of some rows, some pixels and a group of 1 or 3 channels.

use super::stage::{Place, RADIUS, TAPS};
use crate::math::Divisor;

/// Floats in a row of a tile, with its halo. It fits 64 pixels of 3 channels with only two to spare.
pub(super) const COLUMNS: usize = 224;
/// The rows of a tile. Each tile loads 10 more, but filters only its own.
pub(super) const ROWS: u32 = 32;
/// The outputs that a thread filters together, down or across.
pub(super) const RUN: usize = 8;

/// The pixels in a row of a tile, without its halo.
pub(super) const fn pixels(group: usize) -> usize {
    (COLUMNS / group - (TAPS - 1)) / RUN * RUN
}

/// Images `[B, H, W, C]` of fewer than 2³¹ floats, and a map that lacks `margin` pixels on every side.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tiles {
    height: u32,
    width: u32,
    channels: u32,
    margin: u32,
    map_height: u32,
    map_width: u32,
    count: u32,
    groups: Divisor,
    across: Divisor,
    down: Divisor,
}

/// One tile's corner.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    batch: u32,
    pub top: u32,
    /// The row after its last.
    pub bottom: u32,
    left: u32,
    channel: u32,
}

/// One float of every row of an image.
#[derive(Clone, Copy)]
pub(super) struct Column {
    start: u32,
    map_start: u32,
    /// 0 if the column is outside the image.
    rows: u32,
    /// 0 if the column is outside the map.
    map_rows: u32,
}

impl Tiles {
    pub fn new(shape: [usize; 4], margin: usize) -> Self {
        let [batches, height, width, channels] = if shape.contains(&0) { [0; 4] } else { shape };
        let group = Self::group_of(channels);
        let (groups, across, down) =
            (channels.div_ceil(group), width.div_ceil(pixels(group)), height.div_ceil(ROWS as usize));
        Self {
            height: height as u32,
            width: width as u32,
            channels: channels as u32,
            margin: margin as u32,
            map_height: height.saturating_sub(2 * margin) as u32,
            map_width: width.saturating_sub(2 * margin) as u32,
            count: (batches * down * across * groups) as u32,
            groups: Divisor::new(groups),
            across: Divisor::new(across),
            down: Divisor::new(down),
        }
    }

    fn group_of(channels: usize) -> usize {
        if channels == 1 { 1 } else { 3 }
    }

    /// The channels that a tile takes.
    pub fn group(&self) -> usize {
        Self::group_of(self.channels as usize)
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Whether the floats in a row of a tile are adjacent in memory.
    #[inline(always)]
    pub(super) fn is_contiguous<const GROUP: usize>(&self) -> bool {
        self.channels as usize == GROUP
    }

    #[inline(always)]
    pub(super) fn has_map_row(&self, row: u32) -> bool {
        row.wrapping_sub(self.margin) < self.map_height
    }

    #[inline(always)]
    pub(super) fn tile<const GROUP: usize>(&self, number: u32, backwards: bool) -> Tile {
        let (rest, group) = self.groups.div_rem32(if backwards { self.count - 1 - number } else { number });
        let (rest, across) = self.across.div_rem32(rest);
        let (batch, down) = self.down.div_rem32(rest);
        let top = down * ROWS;
        let bottom = (top + ROWS).min(self.height);
        Tile { batch, top, bottom, left: across * pixels(GROUP) as u32, channel: group * GROUP as u32 }
    }

    /// Column `slot` of those that the tile reads, halo included.
    #[inline(always)]
    pub(super) fn source<const GROUP: usize>(&self, tile: Tile, slot: u32) -> Column {
        let pixel = (tile.left + slot / GROUP as u32).wrapping_sub(RADIUS as u32);
        self.column(tile.batch, pixel, tile.channel + slot % GROUP as u32)
    }

    /// Column `slot` of those that the tile writes. One past them is outside the image.
    #[inline(always)]
    pub(super) fn target<const GROUP: usize>(&self, tile: Tile, slot: u32) -> Column {
        let pixel = if slot < (pixels(GROUP) * GROUP) as u32 { tile.left + slot / GROUP as u32 } else { self.width };
        self.column(tile.batch, pixel, tile.channel + slot % GROUP as u32)
    }

    #[inline(always)]
    fn column(&self, batch: u32, pixel: u32, channel: u32) -> Column {
        let start = |height: u32, width: u32, pixel: u32| {
            (batch * height * width).wrapping_add(pixel).wrapping_mul(self.channels).wrapping_add(channel)
        };
        let map_pixel = pixel.wrapping_sub(self.margin);
        Column {
            start: start(self.height, self.width, pixel),
            map_start: start(self.map_height, self.map_width, map_pixel),
            rows: if (pixel < self.width) & (channel < self.channels) { self.height } else { 0 },
            map_rows: if map_pixel < self.map_width { self.map_height } else { 0 },
        }
    }

    /// Whether the float in this row is in the image, and its place if so. A row above the first has wrapped around.
    #[inline(always)]
    pub(super) fn locate(&self, column: Column, row: u32) -> (bool, Place) {
        let map_row = row.wrapping_sub(self.margin);
        let place = Place {
            index: row.wrapping_mul(self.width * self.channels).wrapping_add(column.start) as usize,
            map_index: map_row.wrapping_mul(self.map_width * self.channels).wrapping_add(column.map_start) as usize,
            is_in_map: map_row < column.map_rows,
        };
        (row < column.rows, place)
    }
}
