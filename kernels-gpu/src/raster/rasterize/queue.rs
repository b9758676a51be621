//! The GPU's list of triangles that are too large for one thread, each cut into numbered parts.

use crate::buffer::Output;
use crate::gpu::{atomic, warp};
use crate::math::Divisor;

pub const THREADS: u32 = 256;

/// The triangles left to [`DrawQueued`](super::DrawQueued) by a run of blocks of [`Draw`](super::Draw). It has room for all that they see.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Queue {
    /// One, zeroed: the entries in the upper half, and all their parts in the lower.
    pub totals: Output<u64>,
    /// `[blocks * BLOCK, 2]`: the thread that queued a triangle, and the number of parts before its own.
    pub entries: Output<u32>,
    /// The image that the run starts in, and the block within that.
    pub first_image: u32,
    pub first_block: u32,
    pub blocks: usize,
    pub blocks_per_image: Divisor,
    /// At least 1, and at most `u32::MAX / (2 * blocks * BLOCK)`.
    pub max_parts: u32,
}

impl Queue {
    /// The triangles that a block sees.
    pub const BLOCK: usize = THREADS as usize;

    /// The image and the triangle of a thread of a block of [`Draw`](super::Draw).
    #[inline(always)]
    pub(super) fn locate(&self, block: u32, thread: u32) -> (u32, u32) {
        let (image, block) = self.blocks_per_image.div_rem32(self.first_block + block);
        (self.first_image + image, block * THREADS + thread)
    }

    /// Queues the triangle of each lane that has parts. One atomic takes both the slots and the parts' numbers, so
    /// the entries come out sorted.
    ///
    /// # Safety
    /// The whole warp must call it, once, and the queue have a slot for each thread of the grid.
    #[inline(always)]
    pub(super) unsafe fn push(&self, thread: u32, parts: u32) {
        let lane = warp::lane_id();
        let queued = warp::ballot(parts != 0);
        if queued == 0 {
            return;
        }
        let parts_so_far = warp::running_total(parts);
        let last = warp::SIZE - 1;
        let mut before = 0;
        // SAFETY: each thread takes at most one slot, which is then its own.
        unsafe {
            if lane == last {
                let added = u64::from(queued.count_ones()) << 32 | u64::from(parts_so_far);
                before = atomic::add_u64(self.totals.address(0, 1), added);
            }
            let slot = warp::shuffle((before >> 32) as u32, last) + (queued & ((1 << lane) - 1)).count_ones();
            let first_part = warp::shuffle(before as u32, last) + parts_so_far - parts;
            if parts != 0 {
                self.entries.write_wide(slot as usize * 2, [thread, first_part]);
            }
        }
    }

    /// The entry that a part belongs to. The whole warp must call it, and each lane probes one place.
    ///
    /// # Safety
    /// `totals` must be the filled queue's and `part` below its parts, and the whole warp must call it.
    #[inline(always)]
    pub(super) unsafe fn find(&self, part: u32, totals: u64) -> [u32; 2] {
        let entries = self.entries.as_input();
        let len = (totals >> 32) as u32;
        let parts = totals as u32;
        // Every entry has a part and most have just one, which narrows the search.
        let mut first = part.saturating_sub(parts - len);
        let mut count = len.min(part + 1) - first;
        // SAFETY: `first + count` never grows, and starts within the entries.
        unsafe {
            while count > 1 {
                let step = count.div_ceil(warp::SIZE);
                let probe = warp::lane_id() * step;
                let reached = probe < count && entries.read((first + probe) as usize * 2 + 1) <= part;
                let skipped = (warp::ballot(reached).count_ones() - 1) * step;
                (first, count) = (first + skipped, step.min(count - skipped));
            }
            entries.read_wide(first as usize * 2)
        }
    }
}
