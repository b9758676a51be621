//! Between callers' tensors and the records, padded colours and gradient rows of blending.

use super::bins::Intake;
use super::splat::{MOMENTS, RECORD, Splat, SplatGradient};
use crate::buffer::{Input, Output, Sink};
use crate::kernel::ItemKernel;
use crate::math::{Divisor, float};
use crate::primitives::DROPPED;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PackSplats {
    pub means2d: Input<f32>,
    pub conics: Input<f32>,
    pub depths: Input<f32>,
    pub opacities: Input<f32>,
    /// The splats of a view.
    pub count: Divisor,
    pub intake: Intake,
}

impl ItemKernel for PackSplats {
    fn items(&self) -> usize {
        self.intake.keys.count()
    }

    #[inline(always)]
    unsafe fn item(&self, pair: usize) {
        // SAFETY: the pair is this item's.
        unsafe {
            let depth = self.depths.read(pair);
            let mean = self.means2d.read_wide(2 * pair).into();
            let splat = Splat::new(mean, self.conics.read_array(3 * pair).into(), depth, self.opacities.read(pair));
            self.intake.admit(self.count.div_rem32(pair as u32).0 as usize, pair, splat, depth);
        }
    }
}

/// Pads the colours of the splats that were admitted, after appending their depths if `with_depth`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PackColors {
    /// `[rows, channels]`, which repeats for each view if it has only one's rows.
    pub colors: Input<f32>,
    pub rows: Divisor,
    pub channels: usize,
    pub with_depth: bool,
    pub intake: Intake,
    /// A padded colour's floats, over 4.
    pub quads: Divisor,
    pub padded: Output<f32>,
}

impl ItemKernel for PackColors {
    fn items(&self) -> usize {
        self.padded.count() / 4
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let (pair, quad) = self.quads.div_rem32(index as u32);
        let row = self.rows.div_rem32(pair).1 as usize;
        // SAFETY: the quad is this item's, and an admitted splat has its record.
        unsafe {
            if self.intake.keys.read(pair as usize) == DROPPED {
                return;
            }
            let value = |slot: usize| match 4 * quad as usize + slot {
                channel if channel < self.channels => self.colors.read(row * self.channels + channel),
                channel if channel == self.channels && self.with_depth => {
                    self.intake.records.read(RECORD * pair as usize + RECORD - 1)
                }
                _ => 0.0,
            };
            self.padded.write_wide(4 * index, [value(0), value(1), value(2), value(3)]);
        }
    }
}

/// What [`Unblend`](super::Unblend) summed for each splat.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GradientRows {
    pub values: Output<f32>,
    pub stride: usize,
}

impl GradientRows {
    /// # Safety
    /// `pair` must be in range.
    #[inline(always)]
    pub unsafe fn splat(&self, pair: usize) -> SplatGradient {
        // SAFETY: the caller's contract.
        let [[a, b, c, d], [e, f, g, h]] =
            unsafe { [self.values.read_wide(pair * self.stride), self.values.read_wide(pair * self.stride + 4)] };
        Splat::gradient([a, b, c, d, e, f, g, h])
    }

    #[inline(always)]
    pub fn color_index(&self, pair: usize, channel: usize) -> usize {
        pair * self.stride + MOMENTS + channel
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct UnpackSplats {
    pub rows: GradientRows,
    pub pairs: usize,
    /// Needed for their own gradient only.
    pub opacities: Input<f32>,
    pub d_means2d: Sink,
    pub d_means2d_abs: Sink,
    pub d_conics: Sink,
    pub d_opacities: Sink,
}

impl ItemKernel for UnpackSplats {
    fn items(&self) -> usize {
        self.pairs
    }

    #[inline(always)]
    unsafe fn item(&self, pair: usize) {
        // SAFETY: the pair is this item's.
        unsafe {
            let d = self.rows.splat(pair);
            if self.d_opacities.is_wanted() {
                let d_opacity = d.log_opacity * float::recip(self.opacities.read(pair));
                self.d_opacities.put(pair, [if d.log_opacity == 0.0 { 0.0 } else { d_opacity }]);
            }
            self.d_means2d.put_wide(2 * pair, d.mean.to_array());
            self.d_means2d_abs.put_wide(2 * pair, d.mean_abs.to_array());
            self.d_conics.put(3 * pair, d.conic.to_array());
        }
    }
}

/// Sums over the `repeats` views that share each of `count` colours.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UnpackColors {
    pub rows: GradientRows,
    pub count: usize,
    pub repeats: usize,
    pub channels: usize,
    /// The channels over 4, rounded up.
    pub quads: Divisor,
    pub d_colors: Sink,
}

impl ItemKernel for UnpackColors {
    fn items(&self) -> usize {
        self.count * self.channels.div_ceil(4)
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let (row, quad) = self.quads.div_rem32(index as u32);
        let channel = 4 * quad as usize;
        let start = row as usize * self.channels + channel;
        let mut sums = [0.0; 4];
        // SAFETY: these channels are this item's, and the rows are padded to whole quads.
        unsafe {
            for repeat in 0..self.repeats {
                let terms =
                    self.rows.values.read_wide::<4>(self.rows.color_index(repeat * self.count + row as usize, channel));
                sums = core::array::from_fn(|slot| sums[slot] + terms[slot]);
            }
            if self.channels.is_multiple_of(4) {
                return self.d_colors.put_wide(start, sums);
            }
            for slot in 0..4 {
                if channel + slot < self.channels {
                    self.d_colors.put(start + slot, [sums[slot]]);
                }
            }
        }
    }
}
