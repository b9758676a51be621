//! One float's term of a loss between signed values.

use super::elementary::sign;
use crate::map::{Adjoint, Map};
use crate::math::float;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Loss {
    /// One over the number of terms.
    pub scale: f32,
    pub delta: f32,
    /// One of its constants.
    pub penalty: u32,
    pub has_mask: bool,
}

impl Loss {
    pub const L1: u32 = 0;
    pub const L2: u32 = 1;
    pub const HUBER: u32 = 2;

    /// The penalty and its derivative.
    #[inline(always)]
    fn penalize(&self, error: f32) -> (f32, f32) {
        match self.penalty {
            Self::L1 => (error.abs(), sign(error)),
            Self::L2 => (error * error, 2.0 * error),
            _ => {
                let slope = float::clamp(error, -self.delta, self.delta);
                (slope * (error - 0.5 * slope), slope)
            }
        }
    }

    /// A value under a mask of 0 may be NaN.
    #[inline(always)]
    fn masked(&self, value: f32, mask: f32) -> f32 {
        let weight = if self.has_mask { mask } else { 1.0 };
        if weight == 0.0 { 0.0 } else { value * weight }
    }
}

impl Map for Loss {
    type In = (f32, f32, f32);
    type Out = f32;
    const VARIANTS: u32 = 3;

    #[inline(always)]
    fn apply(&self, (prediction, target, mask): Self::In) -> f32 {
        self.masked(self.penalize(prediction - target).0 * self.scale, mask)
    }

    #[inline(always)]
    fn variant(&self) -> u32 {
        self.penalty
    }

    #[inline(always)]
    fn with_variant(self, penalty: u32) -> Self {
        Self { penalty, ..self }
    }
}

impl Adjoint for Loss {
    #[inline(always)]
    fn adjoint(&self, (prediction, target, mask): Self::In, d_loss: f32) -> Self::In {
        let (penalty, slope) = self.penalize(prediction - target);
        let d_prediction = self.masked(d_loss * self.scale * slope, mask);
        (d_prediction, -d_prediction, d_loss * self.scale * penalty)
    }
}
