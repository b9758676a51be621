//! The specular lobe's integral under a white sky, as a scale and a bias of `f0`: the second sum of Karis,
//! "Real Shading in Unreal Engine 4", 2013.

use glam::{Vec2, Vec3};

use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::map::Map;
use crate::math::vector::Unit;
use crate::math::{Divisor, float};
use crate::shading::{FresnelSchlick, LambdaGgx};

const SAMPLES: u32 = 1024;
/// The cosine and sine of the golden angle, by which the samples spiral.
const GOLDEN_TURN: Vec2 = Vec2::new(-0.737_368_9, 0.675_490_3);
/// Stand-ins for the table's first column and row, where the lobe is singular.
const MIN_COSINE: f32 = 1e-3;
const MIN_ALPHA: f32 = 1e-4;

/// Draws the normals that the eye sees, so that each sample weighs `F G₂ / G₁ ≤ 1`. Dupuy and Benyoub, "Sampling
/// Visible GGX Normals with Spherical Caps", HPG 2023.
#[inline(always)]
fn scale_and_bias(cosine: f32, alpha: f32) -> Vec2 {
    let to_eye = Vec3::new(float::sqrt(float::positive_part(1.0 - cosine * cosine)), 0.0, cosine);
    let stretch = Vec3::new(alpha, alpha, 1.0);
    let stretched_eye = Unit::of(to_eye * stretch).direction;
    let unmasked = 1.0 + LambdaGgx.apply((alpha * alpha, cosine));
    let (mut azimuth, mut total) = (Vec2::X, Vec2::ZERO);
    for sample in 0..SAMPLES {
        let depth = (sample as f32 + 0.5) * (1.0 / SAMPLES as f32) * (1.0 + stretched_eye.z);
        let on_cap = (azimuth * float::sqrt(depth * (2.0 - depth))).extend(1.0 - depth);
        let half = Unit::of((on_cap + stretched_eye) * stretch).direction;
        let v_h = to_eye.dot(half);
        let n_l = 2.0 * v_h * half.z - cosine;
        let unshadowed = unmasked * float::recip(unmasked + LambdaGgx.apply((alpha * alpha, n_l)));
        total += FresnelSchlick.apply((Vec3::X, Vec3::Y, v_h)).truncate() * if n_l > 0.0 { unshadowed } else { 0.0 };
        azimuth = GOLDEN_TURN.rotate(azimuth);
    }
    total * (1.0 / SAMPLES as f32)
}

/// Fills `[size, size]` pairs, for a size of at least 2.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FillBrdfTable {
    pub table: Output<f32>,
    pub size: Divisor,
}

impl ItemKernel for FillBrdfTable {
    const ITEMS_PER_TASK: usize = 64;

    fn items(&self) -> usize {
        self.size.get() * self.size.get()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let (row, column) = self.size.div_rem(index);
        let last = (self.size.get() - 1) as f32;
        let roughness = row as f32 / last;
        let cosine = column as f32 / last;
        let entry = scale_and_bias(cosine.max(MIN_COSINE), (roughness * roughness).max(MIN_ALPHA));
        // SAFETY: the entry is in range and this item's.
        unsafe { self.table.write_wide(2 * index, entry.to_array()) }
    }
}

/// A filled table, for a map to read.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BrdfTable {
    entries: Input<f32>,
    size: u32,
}

/// The scale and the bias at one place, with their derivatives.
pub struct Response {
    pub value: Vec2,
    pub by_cosine: Vec2,
    pub by_roughness: Vec2,
}

impl BrdfTable {
    /// # Safety
    /// `entries` must hold `[size, size]` pairs for as long as the result is used, with `size` in `2..=1 << 15`.
    pub unsafe fn new(entries: Input<f32>, size: u32) -> Self {
        Self { entries, size }
    }

    /// Interpolates bilinearly. Expects arguments in `[0, 1]`, and stays in bounds whatever they are.
    #[inline(always)]
    pub fn at(&self, cosine: f32, roughness: f32) -> Response {
        let last = (self.size - 1) as f32;
        let cell = |coordinate: f32| {
            let first = ((coordinate * last) as u32).min(self.size - 2);
            (first, coordinate * last - first as f32)
        };
        let (column, across) = cell(cosine);
        let (row, down) = cell(roughness);
        let line = |row: u32| {
            // SAFETY: `cell` leaves room for the next row and column.
            let entry = |column| Vec2::from(unsafe { self.entries.read_wide(2 * (row * self.size + column) as usize) });
            let left = entry(column);
            let right = entry(column + 1);
            (left + (right - left) * across, right - left)
        };
        let (top, top_slope) = line(row);
        let (bottom, bottom_slope) = line(row + 1);
        Response {
            value: top + (bottom - top) * down,
            by_cosine: (top_slope + (bottom_slope - top_slope) * down) * last,
            by_roughness: (bottom - top) * last,
        }
    }
}
