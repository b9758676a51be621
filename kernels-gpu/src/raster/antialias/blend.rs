//! The sparse half of antialiasing: what each listed pair adds to the image, and to the gradients.

use super::crossing::{Crossing, Pair, Rendering};
use crate::accumulator::Accumulator;
use crate::buffer::Input;
use crate::gpu::thread;
use crate::kernel::{Kernel, task_range};
use crate::raster::scene::Mesh;

/// Tasks are counted before the pairs are known, so there is one for this many pixels.
const TASK_PIXELS: usize = 1 << 14;

pub trait PairPass: Copy + Sync {
    /// # Safety
    /// The crossing must be of this mesh, and of images of the size of the pass's own.
    unsafe fn apply(&self, mesh: &Mesh, crossing: &Crossing);
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ForEachPair<P> {
    pub rendering: Rendering,
    /// As [`FindPairs`](super::FindPairs) left them, for a frame of this size.
    pub pairs: Input<i32>,
    pub pass: P,
}

impl<P: PairPass> ForEachPair<P> {
    /// # Safety
    /// The list of pairs must have been filled.
    #[inline(always)]
    unsafe fn count(&self) -> usize {
        // SAFETY: the list starts with its length.
        unsafe { self.pairs.read(0) as u32 as usize }
    }

    /// # Safety
    /// `index` must be below the list's count.
    #[inline(always)]
    unsafe fn visit(&self, index: usize) {
        // SAFETY: the caller passes an index below `count`, and the list's pixels are in range.
        unsafe {
            if let Some(crossing) = self.rendering.crossing(Pair(self.pairs.read(1 + index) as u32)) {
                self.pass.apply(&self.rendering.mesh, &crossing);
            }
        }
    }
}

impl<P: PairPass> Kernel for ForEachPair<P> {
    const THREADS: u32 = 128;
    const SCATTERS_SPARSELY: bool = true;

    /// The host does not know how many pairs there are. This gives each a thread unless silhouettes are everywhere.
    #[inline(always)]
    fn blocks(&self) -> usize {
        self.rendering.frame.pixels.div_ceil(16 * Self::THREADS).min(1024) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let mut index = (thread::block_idx() * Self::THREADS + thread::thread_idx()) as usize;
        let step = self.blocks() * Self::THREADS as usize;
        // SAFETY: the caller's contract, and the index is tested.
        unsafe {
            while index < self.count() {
                self.visit(index);
                index += step;
            }
        }
    }

    fn tasks(&self) -> usize {
        (self.rendering.frame.pixels as usize).div_ceil(TASK_PIXELS)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the caller's contract, and the range ends at the count.
        unsafe {
            let count = self.count();
            for index in task_range(task, count.div_ceil(self.tasks()), count) {
                self.visit(index);
            }
        }
    }
}

/// Both images are `[pixels, channels]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Blend {
    pub colors: Input<f32>,
    pub channels: usize,
    pub image: Accumulator,
}

impl PairPass for Blend {
    #[inline(always)]
    unsafe fn apply(&self, _: &Mesh, crossing: &Crossing) {
        let (receiver, weight) = crossing.blend();
        for channel in 0..self.channels {
            let at = |pixel: u32| pixel as usize * self.channels + channel;
            // SAFETY: the pixels and the channel are in range.
            unsafe {
                let contrast = self.colors.read(at(crossing.front)) - self.colors.read(at(crossing.back));
                self.image.add(at(receiver), [weight * contrast]);
            }
        }
    }
}

/// All three images are `[pixels, channels]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BlendBackward {
    pub colors: Input<f32>,
    pub d_image: Input<f32>,
    pub channels: usize,
    pub d_colors: Accumulator,
    pub d_positions: Accumulator,
    pub position_boost: f32,
}

impl PairPass for BlendBackward {
    #[inline(always)]
    unsafe fn apply(&self, mesh: &Mesh, crossing: &Crossing) {
        let (receiver, weight) = crossing.blend();
        let mut d_weight = 0.0;
        // SAFETY: the pixels, the channels and the vertices are in range.
        unsafe {
            for channel in 0..self.channels {
                let at = |pixel: u32| pixel as usize * self.channels + channel;
                let upstream = self.d_image.read(at(receiver));
                d_weight += upstream * (self.colors.read(at(crossing.front)) - self.colors.read(at(crossing.back)));
                self.d_colors.add(at(crossing.front), [weight * upstream]);
                self.d_colors.add(at(crossing.back), [-weight * upstream]);
            }
            if self.d_positions.is_wanted() && !crossing.is_saturated() {
                let d_ends = crossing.backward(self.position_boost * d_weight);
                for end in 0..2 {
                    self.d_positions.add_wide(mesh.offset(crossing.image, crossing.vertices[end]), d_ends[end]);
                }
            }
        }
    }
}
