//! One element's term of a loss between two HDR images.

use crate::map::{Adjoint, Map};
use crate::math::float;

const MAX_RADIANCE: f32 = 65535.0;
/// Where the sRGB curve turns from a line into a power.
const SRGB_KNEE: f32 = 0.003_130_8;
/// What keeps the relative metrics finite between two blacks.
const SMAPE_FLOOR: f32 = 0.01;
const RELMSE_FLOOR: f32 = 0.1;

/// The values of [`ImageLoss::metric`].
pub struct Metric;

impl Metric {
    pub const L1: u32 = 0;
    pub const MSE: u32 = 1;
    pub const SMAPE: u32 = 2;
    pub const RELMSE: u32 = 3;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ImageLoss {
    /// One over the number of terms.
    pub scale: f32,
    pub metric: u32,
    pub log_srgb: bool,
}

impl ImageLoss {
    /// The tone-mapped value and its derivative.
    #[inline(always)]
    fn tonemap(&self, radiance: f32) -> (f32, f32) {
        let x = float::clamp(radiance, 0.0, MAX_RADIANCE);
        let (value, slope) = if self.log_srgb { log_srgb(x) } else { (x, 1.0) };
        (value, float::clamp_backward(radiance, 0.0, MAX_RADIANCE, slope))
    }

    /// The term and its derivatives by `p` and `q`.
    #[inline(always)]
    fn compare(&self, p: f32, q: f32) -> (f32, f32, f32) {
        let difference = p - q;
        let sign = if difference == 0.0 { 0.0 } else { 1.0f32.copysign(difference) };
        match self.metric {
            Metric::L1 => (difference.abs(), sign, -sign),
            Metric::MSE => (difference * difference, 2.0 * difference, -2.0 * difference),
            Metric::SMAPE => {
                let inverse = float::recip(p + q + SMAPE_FLOOR);
                let slope = sign * inverse * inverse;
                (difference.abs() * inverse, slope * (2.0 * q + SMAPE_FLOOR), -slope * (2.0 * p + SMAPE_FLOOR))
            }
            _ => {
                let inverse = float::recip(p * p + q * q + RELMSE_FLOOR);
                let slope = 2.0 * difference * inverse * inverse;
                (
                    difference * difference * inverse,
                    slope * (q * (p + q) + RELMSE_FLOOR),
                    -slope * (p * (p + q) + RELMSE_FLOOR),
                )
            }
        }
    }
}

/// The sRGB curve of `ln(1 + x)`, and its derivative.
#[inline(always)]
fn log_srgb(x: f32) -> (f32, f32) {
    let y = float::ln_1p(x);
    let power = float::exp2(float::log2(y) * (1.0 / 2.4));
    let curved = y > SRGB_KNEE;
    let slope =
        (if curved { (1.055 / 2.4) * power } else { 12.92 }) * float::recip((if curved { y } else { 1.0 }) * (1.0 + x));
    // Unfused, so that equal elements differ by exactly 0.
    (if curved { 1.055 * power - 0.055 } else { float::mul_rounded(12.92, y) }, slope)
}

impl Map for ImageLoss {
    type In = (f32, f32);
    type Out = f32;
    const VARIANTS: u32 = 8;

    #[inline(always)]
    fn apply(&self, (image, target): Self::In) -> f32 {
        self.compare(self.tonemap(image).0, self.tonemap(target).0).0 * self.scale
    }

    #[inline(always)]
    fn variant(&self) -> u32 {
        2 * self.metric + u32::from(self.log_srgb)
    }

    #[inline(always)]
    fn with_variant(self, variant: u32) -> Self {
        Self { metric: variant / 2, log_srgb: variant % 2 == 1, ..self }
    }
}

impl Adjoint for ImageLoss {
    #[inline(always)]
    fn adjoint(&self, (image, target): Self::In, d_loss: f32) -> Self::In {
        let (p, p_slope) = self.tonemap(image);
        let (q, q_slope) = self.tonemap(target);
        let (_, by_p, by_q) = self.compare(p, q);
        (d_loss * self.scale * by_p * p_slope, d_loss * self.scale * by_q * q_slope)
    }
}
