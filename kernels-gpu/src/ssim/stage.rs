//! The window, and what a blur does before and after it.

use crate::buffer::{Input, Output};

pub const RADIUS: usize = 5;
pub(super) const TAPS: usize = 2 * RADIUS + 1;

/// `exp(-i² / 4.5)`, scaled to sum to 1.
pub(super) const WINDOW: [f32; TAPS] = {
    let [a, b, c, d, e, centre] =
        [0.001_028_380_1, 0.007_598_758, 0.036_000_773, 0.109_360_69, 0.213_005_53, 0.266_011_72];
    [a, b, c, d, e, centre, e, d, c, b, a]
};

/// Where a float lies in the images, and in the map unless it is in the margin that the map lacks.
#[derive(Clone, Copy)]
pub struct Place {
    pub index: usize,
    pub map_index: usize,
    pub is_in_map: bool,
}

/// A sum over all floats, as one partial sum for each tile.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Total {
    /// May be absent.
    pub partials: Output<f32>,
    pub scale: f32,
    /// Added once.
    pub offset: f32,
}

impl Total {
    pub const ABSENT: Self = Self { partials: Output::ABSENT, scale: 0.0, offset: 0.0 };

    /// # Safety
    /// The partial sums must be present, and this one the caller's to write.
    #[inline(always)]
    pub(super) unsafe fn put(self, tile: usize, sum: f32) {
        // SAFETY: the caller's contract.
        unsafe { self.partials.write(tile, self.scale * sum + if tile == 0 { self.offset } else { 0.0 }) }
    }
}

/// The work on each float around a blur. It takes `L` adjacent floats at once: 1 on the GPU, and a vector on the CPU.
pub trait Stage: Copy + Sync {
    /// How many of [`Stage::sources`] there are.
    const SOURCES: usize;
    /// How many of [`Stage::quantities`] are blurred.
    const QUANTITIES: usize;
    /// Whether to start with the last tile, which the kernel before has most likely left in the cache.
    const RUNS_BACKWARDS: bool;
    /// See [`Kernel::RESIDENT_BLOCKS`](crate::kernel::Kernel::RESIDENT_BLOCKS).
    const RESIDENT_BLOCKS: u32;

    /// A bit for each optional part of [`Stage::finish`], so that the GPU's driver compiles only those needed.
    fn paths(&self) -> u32;

    /// Buffers in the shape of the images.
    fn sources(&self) -> [Input<f32>; 3];

    /// What is blurred. Sources of 0 must give 0.
    fn quantities(sources: [f32; 3]) -> [f32; 4];

    /// The factor that [`Stage::finish`] takes, which is read once.
    ///
    /// # Safety
    /// The stage's buffers must be live.
    unsafe fn factor(&self) -> f32;

    /// Loads for [`Stage::finish`], which the GPU issues well ahead.
    ///
    /// # Safety
    /// The floats must lie in the images.
    unsafe fn fetch<const L: usize>(&self, index: usize) -> [[f32; L]; 2];

    /// Writes the results, and gives the terms of [`Stage::total`].
    ///
    /// # Safety
    /// The floats must lie in the images, all in the map or none, and be the caller's to write. `has_path` must test
    /// [`Stage::paths`].
    unsafe fn finish<const L: usize>(
        &self,
        place: Place,
        blurred: [[f32; L]; 4],
        fetched: [[f32; L]; 2],
        factor: f32,
        has_path: impl Fn(u32) -> bool,
    ) -> [f32; L];

    fn total(&self) -> Total;
}
