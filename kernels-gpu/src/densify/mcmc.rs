//! Relocation and noise: Kheradmand et al., "3D Gaussian Splatting as Markov Chain Monte Carlo", NeurIPS 2024.
//!
//! [`Weigh`] gives each live Gaussian a whole number of lots, [`Draw`] chooses a lot for each row that needs a Gaussian,
//! and [`Share`] divides each Gaussian among its rows.

use super::rows::{NewRows, Row, Rows, normal_vector};
use crate::arithmetic::elementary::ln;
use crate::arithmetic::random::{bits, uniform};
use crate::buffer::{Input, Output};
use crate::gpu::atomic;
use crate::kernel::ItemKernel;
use crate::math::float;
use crate::primitives::owner_of;

/// Past this many copies, the sum in [`divide`] would cancel.
const MAX_COPIES: u32 = 51;
/// The logit of the last float below 1.
const MAX_LOGIT: f32 = 16.635_532;
/// In place of a dead Gaussian's parent, until one is drawn.
const DEAD: u32 = u32::MAX;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Weigh {
    pub rows: Rows,
    /// A Gaussian is dead unless its opacity is above this.
    pub min_opacity: f32,
    /// The lots of an opaque Gaussian: a whole number.
    pub most_lots: f32,
    pub seed: u64,
    pub lots: Output<u32>,
    /// Each live Gaussian's own row.
    pub parents: Output<u32>,
}

impl ItemKernel for Weigh {
    fn items(&self) -> usize {
        self.rows.count
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: the row is in range, and this item's.
        unsafe {
            let (row, is_sound) = self.rows.inspect(index);
            let is_live = is_sound & (row.opacity > self.min_opacity);
            // Rounding at random keeps the odds true, however few lots each of many Gaussians can have.
            let lots = float::sigmoid(row.opacity) * self.most_lots + uniform(self.seed, index as u64);
            self.lots.write(index, if is_live { lots.min(self.most_lots) as u32 } else { 0 });
            self.parents.write(index, if is_live { index as u32 } else { DEAD });
        }
    }
}

/// Draws a parent for each row past the old ones, or if there are none such, for each dead one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Draw {
    /// The prefix sums of the lots.
    pub starts: Input<u32>,
    /// One word: the number of lots. If rows are added, it is not 0.
    pub total: Input<u32>,
    pub seed: u64,
    /// One for each new row, of which [`Weigh`] wrote the first.
    pub parents: Output<u32>,
    /// How often each old row is drawn, from 0.
    pub draws: Output<u32>,
}

impl ItemKernel for Draw {
    fn items(&self) -> usize {
        self.parents.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let old = self.draws.count();
        // SAFETY: the parent is this item's, a lot's owner is an old row, and draws are counted atomically.
        unsafe {
            let total = self.total.read(0);
            let is_wanted = if self.parents.count() > old { index >= old } else { self.parents.read(index) == DEAD };
            let mut parent = index as u32;
            if is_wanted & (total > 0) {
                let lot = (u128::from(bits(self.seed, index as u64)) * u128::from(total)) >> 64;
                parent = owner_of(self.starts, old as u32, lot as u32);
                atomic::add_u32(self.draws.address(parent as usize, 1), 1);
            }
            self.parents.write(index, parent);
        }
    }
}

/// The logit of each of `copies` that together look like one Gaussian, and what to add to their scales: equation 9.
#[inline(always)]
fn divide(logit: f32, copies: u32, min_logit: f32) -> (f32, f32) {
    let logit = logit.min(MAX_LOGIT);
    // Each copy has its share of -ln(1 - opacity), and its odds are `exp(depth) - 1`.
    let depth = float::ln_1p(float::exp(logit)) / copies as f32;
    let series = depth * float::polynomial(depth, [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0]);
    let shared = ln(if depth < 0.25 { series } else { float::exp(depth) - 1.0 }).max(min_logit);

    let opacity = f64::from(float::sigmoid(shared));
    let mut term = -1.0;
    let mut sum = 0.0;
    for before in 0..copies {
        let k = f64::from(before + 1);
        let refine = |root: f64| root * (1.5 - 0.5 * k * root * root);
        let inverse_root = refine(refine(float::rsqrt(k as f32).into()));
        term *= -opacity * f64::from(copies - before) * inverse_root * inverse_root;
        sum += term * inverse_root;
    }
    (shared, ln(float::sigmoid(logit) / sum as f32))
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Share {
    pub rows: Rows,
    /// The source of each old row, or absent if that is the row itself.
    pub sources: Input<i32>,
    pub parents: Input<u32>,
    pub draws: Input<u32>,
    pub min_opacity: f32,
    pub new: NewRows,
}

impl ItemKernel for Share {
    fn items(&self) -> usize {
        self.new.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: parents are old rows, and the new one is this item's.
        unsafe {
            let parent = self.parents.read(index) as usize;
            let mut row = self.rows.read(parent);
            let mut source = if self.sources.is_present() { self.sources.read(parent) } else { parent as i32 };
            let draws = self.draws.read(parent);
            if draws > 0 {
                let (opacity, growth) = divide(row.opacity, (draws + 1).min(MAX_COPIES), self.min_opacity);
                row.opacity = opacity;
                row.scales += growth;
                source = -1;
            }
            self.new.write(index, row, parent, source);
        }
    }
}

/// Moves faint Gaussians at random, each along its own covariance.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Jitter {
    pub count: usize,
    pub means: Output<f32>,
    pub quats: Input<f32>,
    pub scales: Input<f32>,
    pub opacities: Input<f32>,
    pub strength: f32,
    /// The opacity, not its logit, at which a Gaussian gets half of the noise.
    pub faint: f32,
    pub seed: u64,
}

impl ItemKernel for Jitter {
    fn items(&self) -> usize {
        self.count
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        const STEEPNESS: f32 = 100.0;
        // SAFETY: the row is in range, and this item's.
        unsafe {
            let row = Row {
                mean: [0, 1, 2].map(|axis| self.means.read(3 * index + axis)).into(),
                quat: self.quats.read_wide(4 * index),
                scales: self.scales.read_array(3 * index).into(),
                opacity: self.opacities.read(index),
            };
            let gate = float::sigmoid(STEEPNESS * (self.faint - float::sigmoid(row.opacity)));
            let rotation = row.rotation();
            let along_axes = rotation.undo(normal_vector(self.seed, index)) * row.deviations() * row.deviations();
            let moved = row.mean + rotation.apply(along_axes) * (self.strength * gate);
            if moved.is_finite() {
                self.means.write_array(3 * index, moved.to_array());
            }
        }
    }
}
