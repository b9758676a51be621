//! The splats that reach one region of pixels, in order.

use glam::Vec2;

use super::bins::{DRAWN, Grid, LISTED};
use super::splat::{RECORD, REGION, Splat};
use crate::buffer::Input;
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};

/// The regions of a bin.
pub const REGIONS: u32 = 16;
/// A CPU task is a row of regions too: whole bins differ too much in cost to keep many cores busy.
pub const WALKS_PER_TASK: usize = 4;
/// A block is a row of regions.
pub const THREADS: u32 = 128;
/// Entries that a warp sifts at once.
const ROUNDS: usize = 4;
const QUEUE: u32 = ROUNDS as u32 * warp::SIZE;

/// The binned splats: see `bins`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lists {
    pub grid: Grid,
    pub header: Input<u32>,
    pub order: Input<u32>,
    pub ranges: Input<u32>,
    pub ids: Input<u32>,
    pub regions: Input<u32>,
    pub records: Input<f32>,
    /// `[V N, color_stride]`, padded with zeros.
    pub colors: Input<f32>,
    pub color_stride: u32,
}

/// One region's way through its bin's list and the tail, for one chunk of `C` channels.
pub struct Walk<'a, const C: usize> {
    lists: &'a Lists,
    pub view: u32,
    pub corner: [u32; 2],
    pub first_channel: usize,
    region: u32,
    start: u32,
    listed: u32,
    tail_start: u32,
    /// Positions are below this.
    pub len: u32,
}

/// A splat on the way.
pub struct Stop<const C: usize> {
    pub splat: Splat,
    pub color: [f32; C],
    pub position: u32,
    pub id: u32,
}

impl Lists {
    /// The chunks of `C` channels.
    #[inline(always)]
    pub fn chunks<const C: usize>(&self) -> usize {
        self.color_stride as usize / C.next_multiple_of(4)
    }

    /// The walks, which are numbered by chunk, bin and region.
    #[inline(always)]
    pub fn walks<const C: usize>(&self) -> usize {
        self.chunks::<C>() * self.grid.bins() * REGIONS as usize
    }

    /// `None` if its region is outside the image.
    ///
    /// # Safety
    /// `index` must be below [`Lists::walks`].
    #[inline(always)]
    pub unsafe fn walk<const C: usize>(&self, index: usize) -> Option<Walk<'_, C>> {
        let region = index as u32 % REGIONS;
        let bins = (self.grid.bins() as u32).max(1);
        let bin = (index / REGIONS as usize) as u32;
        let (chunk, bin) = if C <= 4 { (0, bin) } else { (bin / bins, bin % bins) };
        let (view, [x, y]) = self.grid.locate(bin);
        let corner = [x + region % 4 * REGION, y + region / 4 * REGION];
        // SAFETY: the caller's contract.
        let ([start, end], header) =
            unsafe { (self.ranges.read_wide(2 * bin as usize), self.header.read_wide::<4>(0)) };
        (corner[0] < self.grid.width && corner[1] < self.grid.height).then_some(Walk {
            lists: self,
            view,
            corner,
            first_channel: chunk as usize * C,
            region,
            start,
            listed: end - start,
            tail_start: header[LISTED],
            len: end - start + header[DRAWN] - header[LISTED],
        })
    }
}

impl<const C: usize> Walk<'_, C> {
    const STAGED_WORDS: u32 = (RECORD + C.next_multiple_of(4)) as u32;
    const WARP_BYTES: u32 = 4 * (QUEUE + warp::SIZE * Self::STAGED_WORDS);
    pub const SHARED_BYTES: u32 = THREADS / warp::SIZE * Self::WARP_BYTES;

    /// The place among all pixels of one at this offset in the region, if it is in the image.
    #[inline(always)]
    pub fn pixel(&self, column: u32, row: u32) -> Option<usize> {
        let Grid { width, height, .. } = self.lists.grid;
        let x = self.corner[0] + column;
        let y = self.corner[1] + row;
        (x < width && y < height)
            .then_some((self.view as usize * height as usize + y as usize) * width as usize + x as usize)
    }

    #[inline(always)]
    pub fn centre(&self, column: u32, row: u32) -> Vec2 {
        Vec2::new((self.corner[0] + column) as f32, (self.corner[1] + row) as f32) + 0.5
    }

    /// # Safety
    /// `position` must be below `len`.
    #[inline(always)]
    unsafe fn id(&self, position: u32) -> u32 {
        let (list, index) = if position < self.listed {
            (self.lists.ids, self.start + position)
        } else {
            (self.lists.order, self.tail_start + position - self.listed)
        };
        // SAFETY: the caller's contract.
        unsafe { list.read(index as usize) }
    }

    /// False for a position past the bin's own list.
    #[inline(always)]
    fn is_marked(&self, position: u32) -> bool {
        // SAFETY: the entry is in the bin's range.
        position < self.listed
            && unsafe { self.lists.regions.read((self.start + position) as usize) } >> self.region & 1 == 1
    }

    /// False for a position outside the tail.
    #[inline(always)]
    fn is_reached_from_tail(&self, position: u32) -> bool {
        if position < self.listed || position >= self.len {
            return false;
        }
        let count = self.lists.grid.count;
        let half = 0.5 * (REGION - 1) as f32;
        // SAFETY: the position is in range, and each splat of the tail has its record.
        unsafe {
            let id = self.id(position);
            id.wrapping_sub(self.view * count) < count && {
                let splat = Splat::load(self.lists.records, id as usize);
                !(self.centre(0, 0) + half - splat.mean).abs().cmpgt(splat.half_sides() + half).any()
            }
        }
    }

    #[inline(always)]
    fn color_start(&self, id: u32) -> usize {
        id as usize * self.lists.color_stride as usize + self.first_channel
    }

    /// The splat at `position`, if it may reach the region. For the CPU.
    #[inline(always)]
    pub fn stop(&self, position: u32) -> Option<Stop<C>> {
        if !(self.is_marked(position) || self.is_reached_from_tail(position)) {
            return None;
        }
        // SAFETY: the position is in range, and each listed splat has its record and its colour.
        unsafe {
            let id = self.id(position);
            let splat = Splat::load(self.lists.records, id as usize);
            Some(Stop { splat, color: self.lists.colors.read_array(self.color_start(id)), position, id })
        }
    }

    #[inline(always)]
    fn shared<T: crate::math::Word>(word: u32) -> Shared<T> {
        Shared::at(thread::thread_idx() / warp::SIZE * Self::WARP_BYTES + 4 * word)
    }

    /// Stages, 32 at most at a time, the splats before position `end` that may reach the region. `visit` is given their
    /// number, and says whether to go on.
    ///
    /// # Safety
    /// The whole warp must call it alike, with `end <= len`, in a kernel with [`Walk::SHARED_BYTES`].
    #[inline(always)]
    pub unsafe fn for_each_batch(&self, end: u32, backwards: bool, mut visit: impl FnMut(u32) -> bool) {
        let queue = Self::shared::<u32>(0);
        let staged = Self::shared::<f32>(QUEUE);
        let lane = warp::lane_id();
        let mut done = 0;
        while done < end {
            let position = |round: usize| {
                let step = done + round as u32 * warp::SIZE + lane;
                if step >= end {
                    u32::MAX
                } else if backwards {
                    end - 1 - step
                } else {
                    step
                }
            };
            let mut hits: [bool; ROUNDS] = core::array::from_fn(|round| self.is_marked(position(round)));
            if end > self.listed {
                hits = core::array::from_fn(|round| hits[round] || self.is_reached_from_tail(position(round)));
            }
            let mut queued = 0;
            // SAFETY: this part of shared memory is the warp's, each slot has one writer, and barriers follow the
            // writes and the reads. Queued positions are in range.
            unsafe {
                for round in 0..ROUNDS {
                    let lanes = warp::ballot(hits[round]);
                    if hits[round] {
                        queue.write(queued + (lanes & ((1 << lane) - 1)).count_ones(), position(round));
                    }
                    queued += lanes.count_ones();
                }
                warp::sync_warp();
                let mut taken = 0;
                while taken < queued {
                    if taken + lane < queued {
                        let position = queue.read(taken + lane);
                        let id = self.id(position);
                        let slot = lane * Self::STAGED_WORDS;
                        let first = self.lists.records.read_wide(RECORD * id as usize);
                        let [down, level] = self.lists.records.read_wide(RECORD * id as usize + 4);
                        let colors: [[f32; 4]; 4] = core::array::from_fn(|quad| {
                            if 4 * quad < C {
                                self.lists.colors.read_wide(self.color_start(id) + 4 * quad)
                            } else {
                                [0.0; 4]
                            }
                        });
                        staged.write4(slot, first);
                        staged.write4(slot + 4, [down, level, f32::from_bits(position), f32::from_bits(id)]);
                        (0..C.div_ceil(4)).for_each(|quad| staged.write4(slot + 8 + 4 * quad as u32, colors[quad]));
                    }
                    warp::sync_warp();
                    let goes_on = visit((queued - taken).min(warp::SIZE));
                    warp::sync_warp();
                    if !goes_on {
                        return;
                    }
                    taken += warp::SIZE;
                }
            }
            done += QUEUE;
        }
    }

    /// # Safety
    /// `slot` must be in the batch that is being visited.
    #[inline(always)]
    pub unsafe fn staged(slot: u32) -> Stop<C> {
        let staged = Self::shared::<f32>(QUEUE);
        // SAFETY: the caller's contract.
        let quad = |quad: usize| unsafe { staged.read4(slot * Self::STAGED_WORDS + 4 * quad as u32) };
        let (first, second) = (quad(0), quad(1));
        let colors: [[f32; 4]; 4] =
            core::array::from_fn(|index| if 4 * index < C { quad(2 + index) } else { [0.0; 4] });
        Stop {
            splat: Splat::from_words(first, second),
            color: core::array::from_fn(|channel| colors[channel / 4][channel % 4]),
            position: second[2].to_bits(),
            id: second[3].to_bits(),
        }
    }
}

/// The column and row in its region of the first of this lane's two neighbouring pixels.
#[inline(always)]
pub fn own_pixels() -> (u32, u32) {
    (warp::lane_id() % 4 * 2, warp::lane_id() / 4)
}

/// The walk of this thread's warp.
#[inline(always)]
pub fn own_walk() -> usize {
    thread::global_idx(THREADS as usize) / warp::SIZE as usize
}
