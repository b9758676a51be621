//! The sparse half of antialiasing: what each listed pair adds to the image, and to the gradients.

use super::crossing::Rendering;
use crate::accumulator::Accumulator;
use crate::buffer::Input;
use crate::raster::pair_list::{Pair, PairPass};

/// Both images are `[pixels, channels]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Blend {
    pub rendering: Rendering,
    pub colors: Input<f32>,
    pub channels: usize,
    pub image: Accumulator,
}

impl PairPass for Blend {
    #[inline(always)]
    unsafe fn visit(&self, pair: Pair) {
        // SAFETY: the caller's contract.
        let Some(crossing) = (unsafe { self.rendering.crossing(pair) }) else { return };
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
    pub rendering: Rendering,
    pub colors: Input<f32>,
    pub d_image: Input<f32>,
    pub channels: usize,
    pub d_colors: Accumulator,
    pub d_positions: Accumulator,
    pub position_boost: f32,
}

impl PairPass for BlendBackward {
    #[inline(always)]
    unsafe fn visit(&self, pair: Pair) {
        // SAFETY: the caller's contract.
        let Some(crossing) = (unsafe { self.rendering.crossing(pair) }) else { return };
        let mesh = &self.rendering.mesh;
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
