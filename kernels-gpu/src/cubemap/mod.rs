//! Cube-map filters, mips and cone bounds.
//!
//! A filter's weight depends only on the angle between two texels, which the cube's 48 symmetries keep. So only the
//! *wedge*, the texels of face 0 with `x <= y < size / 2`, needs weights, and a filter is a sparse matrix product:
//!
//! 1. [`Fold`] gives each *source*, a texel within reach of the wedge, a row of [`COLUMNS`] floats: the colours of
//!    its 48 images, times their areas.
//! 2. [`Filter`] multiplies those rows by the weights of a *tile*, a 4 × 4 patch of the wedge. A weight is computed
//!    once, serves 144 multiply-adds, and is never stored.
//! 3. [`Unfold`] hands each column of the product to the texel that it stands for, and normalises it.
//!
//! The weights are symmetric, so the backward pass is the same three steps with area and normalisation exchanged.

mod bounds;
mod filter;
mod fold;
mod mip;

pub use bounds::{Bounds, Cone};
pub use filter::{Filter, JOBS_PER_BLOCK, Job, Lobe, Span};
pub use fold::{Fold, Scale, TexelMap, Unfold};
pub use mip::{Mip, MipBackward, MipShape};

use core::marker::PhantomData;

use crate::buffer::Input;

/// Each face's column, row and outward axes.
pub const FRAMES: [[[i8; 3]; 3]; 6] = [
    [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
    [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
    [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
    [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
    [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
    [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
];

pub const SYMMETRIES: usize = 48;
/// Floats in a folded row: a colour for each symmetry.
pub const COLUMNS: usize = 3 * SYMMETRIES;
/// Texels along the side of a patch.
pub const PATCH: usize = 4;
/// Texels in a patch.
pub const PATCH_TEXELS: usize = PATCH * PATCH;

/// A square of texels, which may hang over the edge of its face.
///
/// The sources are numbered as the pixels of an image [`PATCH`] rows high that has all their patches side by side.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Patch {
    pub face: u32,
    pub x: u32,
    pub y: u32,
    /// The number of the source at `(x, y)`.
    pub source: u32,
}

impl Patch {
    /// The number of the patch's texel `texel`, when the image of all sources is `width` wide.
    #[inline(always)]
    fn source(&self, texel: usize, width: usize) -> usize {
        self.source as usize + texel / PATCH * width + texel % PATCH
    }
}

/// A row of a [`Table`].
///
/// # Safety
/// It must be 2 or 4 words of 32 bits, with no padding and no invalid value.
pub unsafe trait Record: Copy + Sync {}

// SAFETY: four `u32`.
unsafe impl Record for Patch {}
// SAFETY: four `f32`.
unsafe impl Record for [f32; 4] {}

/// Records that the host built, stored as words.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Table<T> {
    words: Input<i32>,
    record: PhantomData<T>,
}

impl<T: Record> Table<T> {
    /// What to upload for `records`.
    pub fn words(records: &[T]) -> &[i32] {
        // SAFETY: a record is whole, initialised words.
        unsafe { core::slice::from_raw_parts(records.as_ptr().cast(), size_of_val(records) / 4) }
    }

    pub fn new(words: Input<i32>) -> Self {
        Self { words, record: PhantomData }
    }

    /// # Safety
    /// `index` must be in bounds.
    #[inline(always)]
    unsafe fn get(self, index: usize) -> T {
        // SAFETY: the caller's contract, and any words make a record.
        unsafe {
            match size_of::<T>() {
                8 => core::mem::transmute_copy(&self.words.read_wide::<2>(2 * index)),
                _ => core::mem::transmute_copy(&self.words.read_wide::<4>(4 * index)),
            }
        }
    }
}

entries!("cubemap":
    cubemap_fold = Fold,
    cubemap_filter = Filter,
    cubemap_unfold = Unfold,
    cubemap_mip = Mip,
    cubemap_mip_backward = MipBackward,
    specular_bounds = Bounds,
);
