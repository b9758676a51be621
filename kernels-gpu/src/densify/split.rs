//! Copying, splitting and pruning: Kerbl et al., "3D Gaussian Splatting for Real-Time Radiance Field Rendering", 2023.
//!
//! Gaussian `i` makes two claims on the new rows: claim `2i` to stay, and claim `2i + 1` to become two. [`Judge`] gives each
//! its cost in rows and its rank, [`Deny`] strikes out those that pass a cap, and [`Spawn`] writes a row for each unit of cost.

use super::rows::{NewRows, Row, Rows, normal_vector};
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::primitives::owner_of;
use crate::splats::ordered_bits;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rule {
    /// Whether any Gaussian is dropped.
    pub prunes: bool,
    pub min_opacity: f32,
    pub max_scale: f32,
    /// The mean gradient that a Gaussian must pass to become two. It is not negative.
    pub threshold: f32,
    /// Above this scale it is split, and not copied.
    pub split_scale: f32,
    /// What splitting takes from the scales. It is not negative.
    pub shrink: f32,
    pub max_opacity: f32,
}

impl Rule {
    /// Every Gaussian stays as it is.
    pub const KEEP: Self = Self {
        prunes: false,
        min_opacity: f32::NEG_INFINITY,
        max_scale: f32::INFINITY,
        threshold: f32::INFINITY,
        split_scale: f32::INFINITY,
        shrink: 0.0,
        max_opacity: f32::INFINITY,
    };

    #[inline(always)]
    fn splits(&self, row: &Row) -> bool {
        row.largest_scale() > self.split_scale
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Judge {
    pub rows: Rows,
    pub rule: Rule,
    /// Absent, with `counts`, if none is to grow.
    pub sums: Input<f32>,
    pub counts: Input<i32>,
    pub costs: Output<u32>,
    /// Low ones come first: staying before growing, the opaque before the faint, and large gradients before small. May be absent.
    pub ranks: Output<u32>,
}

impl ItemKernel for Judge {
    fn items(&self) -> usize {
        self.rows.count
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let rule = &self.rule;
        // SAFETY: the row is in range, and its claims are this item's.
        unsafe {
            let (row, is_sound) = self.rows.inspect(index);
            let survives = |shrink: f32| {
                !rule.prunes
                    | is_sound & (row.opacity >= rule.min_opacity) & (row.largest_scale() - shrink <= rule.max_scale)
            };
            let count = if self.counts.is_present() { self.counts.read(index) } else { 0 };
            let gradient = if count > 0 { self.sums.read(index) / count as f32 } else { 0.0 };
            let grows = (gradient > rule.threshold) & survives(if rule.splits(&row) { rule.shrink } else { 0.0 });
            let stays = u32::from(survives(0.0));
            self.costs.write_wide(2 * index, [stays, if grows { 2 - stays } else { 0 }]);
            if self.ranks.is_present() {
                self.ranks.write_wide(
                    2 * index,
                    [!ordered_bits(row.opacity) >> 1, if grows { !gradient.to_bits() } else { 0 }],
                );
            }
        }
    }
}

/// Takes the cost from each claim that would pass the cap.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Deny {
    /// All claims, by rank.
    pub order: Input<u32>,
    /// The prefix sums of their costs, in that order.
    pub sums: Input<u32>,
    pub cap: u32,
    pub costs: Output<u32>,
}

impl ItemKernel for Deny {
    fn items(&self) -> usize {
        self.costs.count()
    }

    #[inline(always)]
    unsafe fn item(&self, place: usize) {
        // SAFETY: the order is a permutation, so the claim is this item's.
        unsafe {
            let claim = self.order.read(place) as usize;
            if self.sums.read(place) + self.costs.read(claim) > self.cap {
                self.costs.write(claim, 0);
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Spawn {
    pub rows: Rows,
    pub rule: Rule,
    pub costs: Input<u32>,
    /// The prefix sums of the costs, whose total is the number of new rows.
    pub starts: Input<u32>,
    pub seed: u64,
    pub new: NewRows,
}

impl ItemKernel for Spawn {
    fn items(&self) -> usize {
        self.new.count()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: each new row has a claim, and is this item's.
        unsafe {
            let claim = owner_of(self.starts, 2 * self.rows.count as u32, index as u32) as usize;
            let parent = claim / 2;
            let mut row = self.rows.read(parent);
            let is_split = (self.costs.read(claim | 1) > 0) & self.rule.splits(&row);
            if is_split {
                row.mean += row.rotation().apply(row.deviations() * normal_vector(self.seed, index));
                row.scales -= self.rule.shrink;
            }
            row.opacity = if row.opacity > self.rule.max_opacity { self.rule.max_opacity } else { row.opacity };
            let is_new = is_split | (claim % 2 == 1);
            self.new.write(index, row, parent, if is_new { -1 } else { parent as i32 });
        }
    }
}
