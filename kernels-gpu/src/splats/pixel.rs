//! What one splat does to one pixel, in both passes. It has no branches, so that the CPU's loops vectorise.

use super::splat::{MIN_ALPHA, MOMENTS, Splat};
use crate::math::float::{self, mul_add, mul_rounded};

const MAX_ALPHA: f32 = 0.99;
const MIN_TRANSMITTANCE: f32 = 1e-4;

/// `sum + a b` if `condition` holds. A weight of 0 would let a NaN in.
#[inline(always)]
pub fn add_product_if(condition: bool, a: f32, b: f32, sum: f32) -> f32 {
    #[cfg(target_os = "cuda")]
    {
        let mut sum = sum;
        // SAFETY: the instructions only read their operands and write their result.
        unsafe {
            core::arch::asm!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; @p fma.rn.f32 {0}, {2}, {3}, {0}; }}",
                inout(reg32) sum, in(reg32) condition as u32, in(reg32) a, in(reg32) b, options(pure, nomem, nostack));
        }
        sum
    }
    #[cfg(not(target_os = "cuda"))]
    {
        sum + if condition { a * b } else { 0.0 }
    }
}

/// `value − x²`, rounded once. Negating outside the assembly would cost the GPU an instruction.
#[inline(always)]
fn less_square(value: f32, x: f32) -> f32 {
    crate::gpu::per_target!(
        ptx: crate::gpu::ptx_value!("{{ .reg .f32 t; neg.f32 t, {1}; fma.rn.f32 {0}, t, {1}, {2}; }}", reg32, x, value),
        host: mul_add(-x, x, value)
    )
}

/// A splat along one row of pixels. Every rounding is spelt out, since both passes must decide alike.
#[derive(Clone, Copy)]
pub struct Row {
    pub dy: f32,
    v: f32,
    sheared: f32,
    /// The greatest `log₂ α` in the row.
    pub peak: f32,
}

impl Row {
    #[inline(always)]
    pub fn new(splat: &Splat, y: f32) -> Self {
        let dy = y - splat.mean.y;
        let v = mul_rounded(splat.down, dy);
        Self { dy, v, sheared: mul_rounded(splat.shear, dy), peak: less_square(splat.level, v) }
    }

    #[inline(always)]
    pub fn at(&self, splat: &Splat, x: f32) -> Sample {
        let dx = x - splat.mean.x;
        let u = mul_add(splat.across, dx, self.sheared);
        Sample { dx, u, unclamped: float::exp2(less_square(self.peak, u)) }
    }
}

#[derive(Clone, Copy)]
pub struct Sample {
    dx: f32,
    u: f32,
    unclamped: f32,
}

impl Sample {
    #[inline(always)]
    fn alpha(self) -> f32 {
        if cfg!(target_os = "cuda") || self.unclamped >= MAX_ALPHA {
            self.unclamped.min(MAX_ALPHA)
        } else {
            self.unclamped
        }
    }

    /// Whether it is blended, and with what weight. A pixel that has stopped keeps its transmittance negated.
    #[inline(always)]
    pub fn blend(self, transmittance: &mut f32) -> (bool, f32) {
        let is_hit = self.unclamped >= MIN_ALPHA;
        let weight = mul_rounded(*transmittance, self.alpha());
        let next = *transmittance - weight;
        let is_blended = is_hit & (next > MIN_TRANSMITTANCE);
        let unblended = if is_hit { -transmittance.abs() } else { *transmittance };
        *transmittance = if is_blended { next } else { unblended };
        (is_blended, weight)
    }

    #[inline(always)]
    pub fn is_hit(self) -> bool {
        self.unclamped >= MIN_ALPHA
    }

    /// Takes the splat off the pixel again, and returns its weight and the gradient of `ln α`.
    ///
    /// `shade` is its colour times the pixel's gradient, and `behind` the weighted sum of that over all that follows.
    #[inline(always)]
    pub fn unblend(self, is_blended: bool, shade: f32, transmittance: &mut f32, behind: &mut f32) -> (f32, f32) {
        let alpha = if is_blended { self.alpha() } else { 0.0 };
        let inverse = float::recip(1.0 - alpha);
        *transmittance *= inverse;
        let weight = *transmittance * alpha;
        let d_log_alpha = weight * shade - *behind * (alpha * inverse);
        *behind = add_product_if(is_blended, weight, shade, *behind);
        (weight, if is_blended & (self.unclamped <= MAX_ALPHA) { d_log_alpha } else { 0.0 })
    }
}

/// Sums over pixels of one row.
#[derive(Clone, Copy)]
pub struct Moments {
    plain: f32,
    u: f32,
    x: f32,
    xx: f32,
    abs: [f32; 2],
}

impl Moments {
    /// Adding to −0 costs nothing.
    pub const NONE: Self = Self { plain: -0.0, u: -0.0, x: -0.0, xx: -0.0, abs: [-0.0; 2] };

    #[inline(always)]
    pub fn add(&mut self, splat: &Splat, row: &Row, sample: Sample, d_log_alpha: f32) {
        let along_u = d_log_alpha * sample.u;
        self.plain += d_log_alpha;
        self.u += along_u;
        self.x += d_log_alpha * sample.dx;
        self.xx += d_log_alpha * sample.dx * sample.dx;
        self.abs[0] += along_u.abs() * splat.across;
        self.abs[1] += (along_u * splat.shear + d_log_alpha * (row.v * splat.down)).abs();
    }

    /// In the form that adds up across rows, for [`Splat::gradient`].
    #[inline(always)]
    pub fn finish(&self, splat: &Splat, row: &Row) -> [f32; MOMENTS] {
        let Self { plain, u, x, xx, abs: [x_abs, y_abs] } = *self;
        let y = u * splat.shear + plain * (row.v * splat.down);
        [u * splat.across, y, xx, x * row.dy, plain * row.dy * row.dy, plain, x_abs, y_abs]
    }
}
