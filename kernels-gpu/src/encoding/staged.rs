//! The GPU schedule for short rows. A block keeps the features of whole rows in shared memory, and moves them to or
//! from global memory as one contiguous piece.

use super::{DEGREES_IN_FLIGHT, Encode, EncodeBackward, Layout};
use crate::buffer::Input;
use crate::gpu::{shared::Shared, thread};
use crate::kernel::Kernel;

const THREADS: u32 = 256;
/// The most elements, and the most groups of four features, that fall to a thread.
const ELEMENTS: usize = 3;
const QUADS: usize = 6;
const FEATURES: u32 = THREADS * QUADS as u32 * 4;
/// Rows come in multiples of this, so that every piece starts on a sector.
const ROW_STEP: usize = 8;
const STAGE: Shared<f32> = Shared::at(0);

/// The rows for each block, or 0 if they are too long for this schedule.
pub fn staged_rows(layout: &Layout) -> u32 {
    let threads = THREADS as usize;
    let blocks = layout.bands.blocks().max(1) as usize;
    let fitting = (FEATURES as usize / blocks).min(threads * ELEMENTS);
    let whole_rounds = if fitting > threads { fitting / threads * threads } else { fitting };
    (whole_rounds / layout.width.get() / ROW_STEP * ROW_STEP) as u32
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Staged<Pass> {
    pub pass: Pass,
    /// From [`staged_rows`], and not 0.
    pub rows: u32,
}

/// Spreads rows whose length is a multiple of 32 over the banks. Groups of four stay together.
#[inline(always)]
fn swizzled(feature: u32) -> u32 {
    feature ^ (feature >> 3 & 0b11100)
}

/// A block's share.
struct Piece {
    first_element: usize,
    first_feature: usize,
    elements: u32,
    features: u32,
}

impl Piece {
    #[inline(always)]
    fn own(layout: &Layout, rows: u32) -> Self {
        let full = rows as usize * layout.width.get();
        let blocks = layout.bands.blocks();
        let first_element = thread::block_idx() as usize * full;
        let elements = full.min(layout.elements - first_element) as u32;
        Self { first_element, first_feature: first_element * blocks as usize, elements, features: elements * blocks }
    }

    /// Calls `visit` with each of this thread's elements and the place of its first feature in the stage.
    #[inline(always)]
    fn for_each_element(&self, layout: &Layout, mut visit: impl FnMut(usize, u32)) {
        for turn in 0..ELEMENTS {
            let (row, column) = layout.width.div_rem32(Self::nth(turn));
            if Self::nth(turn) < self.elements {
                visit(turn, row * layout.bands.blocks() * layout.width.get() as u32 + column);
            }
        }
    }

    #[inline(always)]
    fn nth(turn: usize) -> u32 {
        turn as u32 * THREADS + thread::thread_idx()
    }

    /// # Safety
    /// `x` must hold the layout's elements, and the piece must not be empty.
    #[inline(always)]
    unsafe fn read_elements(&self, x: Input<f32>) -> [f32; ELEMENTS] {
        // SAFETY: the index is clamped to the piece's last element.
        core::array::from_fn(|turn| unsafe {
            x.read(self.first_element + Self::nth(turn).min(self.elements - 1) as usize)
        })
    }

    /// This thread's feature among those after the last whole group of four, if it has one.
    #[inline(always)]
    fn leftover(&self) -> Option<u32> {
        Some((self.features & !3) + thread::thread_idx()).filter(|&feature| feature < self.features)
    }
}

impl Kernel for Staged<Encode> {
    const SHARED_BYTES: u32 = FEATURES * 4;

    fn blocks(&self) -> usize {
        self.pass.layout.elements.div_ceil(self.rows as usize * self.pass.layout.width.get())
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Encode { layout, x, y } = self.pass;
        let piece = Piece::own(&layout, self.rows);
        let width = layout.width.get() as u32;
        // SAFETY: the piece fits the stage, starts aligned and is this block's; the barrier parts writes from reads.
        unsafe {
            let x = piece.read_elements(x);
            piece.for_each_element(&layout, |turn, first| {
                layout.bands.encode([x[turn]], |block, [value]| STAGE.write(swizzled(first + block * width), value));
            });
            thread::sync_threads();
            for turn in 0..QUADS {
                let feature = 4 * Piece::nth(turn);
                if feature + 4 <= piece.features {
                    y.write_wide(piece.first_feature + feature as usize, STAGE.read4(swizzled(feature)));
                }
            }
            if let Some(feature) = piece.leftover() {
                y.write(piece.first_feature + feature as usize, STAGE.read(swizzled(feature)));
            }
        }
    }

    fn tasks(&self) -> usize {
        self.pass.layout.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.pass.cpu(task) }
    }
}

impl Kernel for Staged<EncodeBackward> {
    // Left to itself, the assembler saves registers by issuing the loads one after another.
    const RESIDENT_BLOCKS: u32 = 5;
    const SHARED_BYTES: u32 = FEATURES * 4;

    fn blocks(&self) -> usize {
        self.pass.layout.elements.div_ceil(self.rows as usize * self.pass.layout.width.get())
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let EncodeBackward { layout, x, d_y, d_x } = self.pass;
        let piece = Piece::own(&layout, self.rows);
        let width = layout.width.get() as u32;
        // SAFETY: the piece fits the stage, starts aligned and is this block's; the barrier parts writes from reads.
        unsafe {
            let x = piece.read_elements(x);
            if let Some(last) = (piece.features & !3).checked_sub(4) {
                let read = |turn| d_y.read_wide(piece.first_feature + (4 * Piece::nth(turn)).min(last) as usize);
                let quads: [[f32; 4]; QUADS] = core::array::from_fn(read);
                for turn in 0..QUADS {
                    if 4 * Piece::nth(turn) <= last {
                        STAGE.write4(swizzled(4 * Piece::nth(turn)), quads[turn]);
                    }
                }
            }
            if let Some(feature) = piece.leftover() {
                STAGE.write(swizzled(feature), d_y.read(piece.first_feature + feature as usize));
            }
            thread::sync_threads();
            piece.for_each_element(&layout, |turn, first| {
                let load = |block| [STAGE.read(swizzled(first + block * width))];
                d_x.put(
                    piece.first_element + Piece::nth(turn) as usize,
                    layout.bands.encode_backward::<1, DEGREES_IN_FLIGHT>([x[turn]], load),
                );
            });
        }
    }

    fn tasks(&self) -> usize {
        self.pass.layout.tasks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.pass.cpu(task) }
    }
}
