//! Listing the nearest discs of each pixel. A round finds the next `N` of them, and rounds repeat until the slots are
//! full or the discs run out.

use core::ops::Range;

use super::bins::{Cells, FINEST_SHIFT, MAX_LEVELS};
use super::disc::{Disc, Key, Nearest, Span, squared_distance};
use crate::buffer::{Input, Output};
use crate::gpu::{shared::Shared, thread, warp};
use crate::kernel::Kernel;
use crate::math::{Divisor, float};

/// Rows and columns of the pixels that a warp takes. They lie in one row of cells, so each level has two runs for them.
const WARP_TILE: [u32; 2] = [1 << FINEST_SHIFT, warp::SIZE >> FINEST_SHIFT];
const TASK_TILE: [u32; 2] = [16, 32];
const WARPS: u32 = 4;
/// The hit test is unrolled over this many candidates.
const GROUP: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rasterize<const N: usize> {
    pub cells: Cells,
    /// From [`Rasterize::tiles`].
    pub tiles: [Divisor; 2],
    pub slots: usize,
    pub points: Input<f32>,
    /// These three as `FillCells` has them.
    pub starts: Input<u32>,
    pub discs: Input<f32>,
    pub rows: Input<u32>,
    /// Optional, each `[images, height, width, slots]`.
    pub idx: Output<i32>,
    pub zbuf: Output<f32>,
    pub dists: Output<f32>,
}

struct Tile {
    image: u32,
    rows: Span,
    columns: Span,
}

impl<const N: usize> Rasterize<N> {
    /// How many tiles an image has, down and across.
    pub fn tiles(cells: &Cells, on_gpu: bool) -> [Divisor; 2] {
        let [rows, columns] = if on_gpu { WARP_TILE } else { TASK_TILE };
        [cells.screen.height.div_ceil(rows), cells.screen.width.div_ceil(columns)].map(|n| Divisor::new(n as usize))
    }

    #[inline(always)]
    fn tile(&self, number: u32, [rows, columns]: [u32; 2]) -> Tile {
        let (line, across) = self.tiles[1].div_rem32(number);
        let (image, down) = self.tiles[0].div_rem32(line);
        let span = |tile: u32, len: u32, size: u32| [tile * len, (tile * len + len).min(size) - 1];
        let screen = self.cells.screen;
        Tile { image, rows: span(down, rows, screen.height), columns: span(across, columns, screen.width) }
    }

    #[inline(always)]
    fn first_slot(&self, image: u32, row: u32, column: u32) -> usize {
        let screen = self.cells.screen;
        ((image as usize * screen.height as usize + row as usize) * screen.width as usize + column as usize)
            * self.slots
    }

    /// # Safety
    /// The place must lie within a cell's run.
    #[inline(always)]
    unsafe fn stored(&self, place: u32) -> (Disc, Key) {
        // SAFETY: the caller passes a place within a run.
        let (disc, row) = unsafe { (self.discs.read_wide(4 * place as usize), self.rows.read(place as usize)) };
        (Disc::from_array(disc), Key::new(Disc::from_array(disc).z, row))
    }

    /// Writes a round's keys to a pixel's slots from `done` on.
    ///
    /// # Safety
    /// The pixel must be in range and this thread's, and the keys' rows in range.
    #[inline(always)]
    unsafe fn write(&self, pixel: usize, done: usize, centre: [f32; 2], keys: &[Key; N]) {
        let mut dists = [-1.0; N];
        // SAFETY: the caller passes a pixel that is its own, and keys hold rows in range.
        unsafe {
            for first in (0..N / 4).map(|quad| 4 * quad) {
                if self.dists.is_present() && keys[first].row() >= 0 {
                    for slot in first..first + 4 {
                        let row = keys[slot].row();
                        let dist = squared_distance(self.points.read_array(3 * row.max(0) as usize), centre);
                        dists[slot] = if row >= 0 { dist } else { -1.0 };
                    }
                }
            }
            self.write_slots(self.idx, pixel, done, |slot| keys[slot].row());
            self.write_slots(self.zbuf, pixel, done, |slot| if keys[slot].row() >= 0 { keys[slot].z() } else { -1.0 });
            self.write_slots(self.dists, pixel, done, |slot| dists[slot]);
        }
    }

    /// # Safety
    /// `output` must be absent or have the slots of every pixel, and this pixel be this thread's.
    #[inline(always)]
    unsafe fn write_slots<T: Copy>(&self, output: Output<T>, pixel: usize, done: usize, value: impl Fn(usize) -> T) {
        let count = if output.is_present() { (self.slots - done).min(N) } else { 0 };
        for first in (0..N / 4).map(|quad| 4 * quad) {
            let quad = [value(first), value(first + 1), value(first + 2), value(first + 3)];
            // SAFETY: only slots of the caller's pixel are written, and in one access only if all pixels are aligned.
            unsafe {
                if !self.slots.is_multiple_of(4) {
                    for lane in 0..4 {
                        if first + lane < count {
                            output.write(pixel + done + first + lane, quad[lane]);
                        }
                    }
                } else if first < count {
                    output.write_wide(pixel + done + first, quad);
                }
            }
        }
    }

    /// Offers a run's discs to the pixels of a warp, 32 discs at a time. The lanes first take a disc each, and keep
    /// those that touch the tile and are not hidden all over it. Then each lane marks the ones that cover its own
    /// pixel, so that the costly insertion runs as often as the busiest pixel needs, and not once for every disc.
    ///
    /// # Safety
    /// The run must lie within the stored discs, and the whole warp call it.
    #[inline(always)]
    unsafe fn offer_run(
        &self,
        mut run: Range<u32>,
        corners: [[f32; 2]; 2],
        centre: [f32; 2],
        nearest: &mut Nearest<N>,
    ) {
        // Each candidate has x, y, the squared radius and the key's high word; the low words follow them all.
        let candidates = Shared::<u32>::at(0);
        let low_words = Shared::<u32>::at(WARPS * warp::SIZE * 16);
        let lane = warp::lane_id();
        let own = thread::thread_idx() / warp::SIZE * warp::SIZE;
        // SAFETY: places are clamped to the run. A warp uses its own 32 candidates, with barriers around the writes.
        unsafe {
            let mut next = self.stored((run.start + lane).min(run.end - 1));
            while run.start < run.end {
                let (disc, key) = next;
                let exists = run.start + lane < run.end;
                run.start += warp::SIZE;
                next = self.stored((run.start + lane).min(run.end - 1));

                let own_limit = nearest.farthest().words()[0];
                let mut limit = own_limit;
                if warp::ballot(!nearest.is_full()) != 0 {
                    limit = u32::MAX;
                } else {
                    for level in 0..5 {
                        limit = limit.max(warp::shuffle_xor(limit, 1 << level));
                    }
                }
                let [high, low] = key.words();
                let [least, most] = corners;
                let closest = [float::clamp(disc.x, least[0], most[0]), float::clamp(disc.y, least[1], most[1])];
                let is_kept = exists & disc.covers(closest) & (high <= limit);
                let kept = warp::ballot(is_kept);

                // The others go to the back, with no radius, and so pad the last group.
                let kept_before = (kept & ((1 << lane) - 1)).count_ones();
                let place = own + if is_kept { kept_before } else { kept.count_ones() + lane - kept_before };
                let radius_squared = if is_kept { disc.radius_squared() } else { 0.0 };
                warp::sync_warp();
                candidates.write4(4 * place, [disc.x.to_bits(), disc.y.to_bits(), radius_squared.to_bits(), high]);
                low_words.write(place, low);
                warp::sync_warp();

                let (mut hits, mut first) = (0u32, 0);
                while first < kept.count_ones() {
                    let mut group = 0;
                    for member in 0..GROUP {
                        let [x, y, radius_squared, high] = candidates.read4(4 * (own + first + member));
                        let dist = squared_distance([f32::from_bits(x), f32::from_bits(y)], centre);
                        group |= u32::from((dist < f32::from_bits(radius_squared)) & (high <= own_limit)) << member;
                    }
                    (hits, first) = (hits | group << first, first + GROUP);
                }
                while hits != 0 {
                    let hit = hits.ilog2();
                    hits ^= 1 << hit;
                    nearest.offer(Key::from_words(candidates.read(4 * (own + hit) + 3), low_words.read(own + hit)));
                }
            }
        }
    }

    /// Offers a stored disc to the pixels of a CPU tile within its bounds.
    #[inline(always)]
    fn offer_disc(&self, tile: &Tile, (disc, key): (Disc, Key), centres: &Centres, pixels: &mut [Nearest<N>]) {
        let Some((rows, columns)) = self.cells.screen.bounds(&disc) else { return };
        let within = |[first, last]: Span, [low, high]: Span| {
            (first.max(low) - low) as usize..(last.min(high) + 1).saturating_sub(low) as usize
        };
        for row in within(rows, tile.rows) {
            for column in within(columns, tile.columns) {
                if disc.covers([centres.x[column], centres.y[row]]) {
                    pixels[row * TASK_TILE[1] as usize + column].offer(key);
                }
            }
        }
    }
}

struct Centres {
    y: [f32; TASK_TILE[0] as usize],
    x: [f32; TASK_TILE[1] as usize],
}

impl<const N: usize> Kernel for Rasterize<N> {
    const THREADS: u32 = WARPS * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = if N <= 8 { 6 } else { 4 };
    const SHARED_BYTES: u32 = Self::THREADS * 20;

    fn blocks(&self) -> usize {
        self.tasks().div_ceil(WARPS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        const { assert!(2 * MAX_LEVELS <= warp::SIZE) };
        let tile = self.tile(thread::block_idx() * WARPS + thread::thread_idx() / warp::SIZE, WARP_TILE);
        if tile.image >= self.cells.images {
            return;
        }
        let screen = self.cells.screen;
        let lane = warp::lane_id();
        // Lanes past the edge of the image repeat a pixel on it.
        let row = tile.rows[0] + lane / WARP_TILE[1];
        let column = tile.columns[0] + lane % WARP_TILE[1];
        let centre = [
            screen.centre(column.min(tile.columns[1]), screen.width),
            screen.centre(row.min(tile.rows[1]), screen.height),
        ];
        let corners = [warp::SIZE - 1, 0].map(|lane| centre.map(|coordinate| warp::shuffle(coordinate, lane)));
        let level = lane / 2;
        let cell_rows = Cells::near(tile.rows, lane / 2);
        let cell_row = cell_rows.start + lane % 2;
        // SAFETY: the tile, the level and the row of cells are in range, and a pixel within the image is this lane's.
        unsafe {
            let has_run = level < self.cells.levels && cell_row < cell_rows.end;
            let run =
                if has_run { self.cells.run(self.starts, tile.image, level, cell_row, tile.columns) } else { 0..0 };
            let mut runs = warp::ballot(!run.is_empty());
            let mut nearest = Nearest::<N>::START;
            let mut done = 0;
            while done < self.slots {
                let mut left = runs;
                while left != 0 {
                    let holder = left.ilog2();
                    left ^= 1 << holder;
                    let run = warp::shuffle(run.start, holder)..warp::shuffle(run.end, holder);
                    self.offer_run(run, corners, centre, &mut nearest);
                }
                if row < screen.height && column < screen.width {
                    self.write(self.first_slot(tile.image, row, column), done, centre, &nearest.keys);
                }
                runs = if warp::ballot(nearest.is_full()) == 0 { 0 } else { runs };
                nearest.next_round();
                done += N;
            }
        }
    }

    fn tasks(&self) -> usize {
        self.cells.images as usize * self.tiles[0].get() * self.tiles[1].get()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        const COLUMNS: usize = TASK_TILE[1] as usize;
        let screen = self.cells.screen;
        let tile = self.tile(task as u32, TASK_TILE);
        let centres = Centres {
            y: core::array::from_fn(|row| screen.centre(tile.rows[0] + row as u32, screen.height)),
            x: core::array::from_fn(|column| screen.centre(tile.columns[0] + column as u32, screen.width)),
        };
        let mut pixels = [Nearest::<N>::START; TASK_TILE[0] as usize * COLUMNS];
        let mut may_find_more = true;
        // SAFETY: the tile, the levels and their rows of cells are in range, and the tile's pixels this task's.
        unsafe {
            for done in (0..self.slots).step_by(N) {
                for level in 0..if may_find_more { self.cells.levels } else { 0 } {
                    for cell_row in Cells::near(tile.rows, level) {
                        for place in self.cells.run(self.starts, tile.image, level, cell_row, tile.columns) {
                            self.offer_disc(&tile, self.stored(place), &centres, &mut pixels);
                        }
                    }
                }
                may_find_more = false;
                for (down, row) in (tile.rows[0]..tile.rows[1] + 1).enumerate() {
                    for (across, column) in (tile.columns[0]..tile.columns[1] + 1).enumerate() {
                        let nearest = &mut pixels[down * COLUMNS + across];
                        let centre = [centres.x[across], centres.y[down]];
                        self.write(self.first_slot(tile.image, row, column), done, centre, &nearest.keys);
                        may_find_more |= nearest.is_full();
                        nearest.next_round();
                    }
                }
            }
        }
    }
}
