//! The three ways to turn a pixel's alphas into weights, and their adjoints, a batch of slots at a time.
//!
//! Wiles et al., "SynSin", CVPR 2020, section 3.2; Porter and Duff, "Compositing Digital Images", 1984.
//! An empty slot has alpha 0 here. A slot's *dot* is the upstream gradient times its features, summed over channels.

use crate::math::{float, over};

pub const WEIGHTED: u8 = 0;
pub const NORMALIZED: u8 = 1;
pub const OVER: u8 = 2;

/// Slots that a thread holds at once.
pub const BATCH: usize = 8;
/// The least divisor of `NORMALIZED`.
const MIN_ALPHA_SUM: f32 = 1e-4;

pub type PerSlot = [f32; BATCH];

/// What the slots so far leave to those behind: the transmittance for `OVER`, and the sum of alphas for `NORMALIZED`.
#[derive(Clone, Copy)]
pub struct Front<const BLEND: u8>(pub f32);

impl<const BLEND: u8> Front<BLEND> {
    pub const START: Self = Self(if BLEND == OVER { 1.0 } else { 0.0 });

    /// Moves behind a batch, and gives the share of each slot's alpha that reaches the image, before [`Front::scale`].
    #[inline(always)]
    pub fn pass(&mut self, alphas: &PerSlot) -> PerSlot {
        let mut visibility = [1.0; BATCH];
        for slot in 0..BATCH {
            if BLEND == OVER {
                visibility[slot] = self.0;
                self.0 *= over::clearness(alphas[slot]);
            } else if BLEND == NORMALIZED {
                self.0 += alphas[slot];
            }
        }
        visibility
    }

    /// The factor on the whole pixel, once all of its slots are passed.
    #[inline(always)]
    pub fn scale(self) -> f32 {
        if BLEND == NORMALIZED { 1.0 / float::clamp(self.0, MIN_ALPHA_SUM, f32::INFINITY) } else { 1.0 }
    }

    /// What raising any alpha takes from the other slots through the divisor, given `Σ alpha · dot` over all slots.
    #[inline(always)]
    pub fn dilution(self, blended: f32) -> f32 {
        if BLEND == NORMALIZED && self.0 >= MIN_ALPHA_SUM { blended * self.scale() } else { 0.0 }
    }
}

/// The gradients of a batch's alphas. `displaced` is the dot that a slot's own replaces: the dilution, or for `OVER`
/// the composite of all that lies behind, which this moves to the front of the batch.
#[inline(always)]
pub fn alphas_backward<const BLEND: u8>(
    alphas: &PerSlot,
    visibility: &PerSlot,
    dots: &PerSlot,
    displaced: &mut f32,
) -> PerSlot {
    let mut d_alphas = [0.0; BATCH];
    for slot in (0..BATCH).rev() {
        d_alphas[slot] = over::d_alpha(visibility[slot], dots[slot], *displaced);
        if BLEND == OVER {
            *displaced = over::in_front(alphas[slot], dots[slot], *displaced);
        }
    }
    d_alphas
}
