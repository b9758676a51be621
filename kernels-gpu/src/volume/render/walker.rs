//! A warp's way along a ray, 32 steps at a time.

use glam::Vec3;

use super::Scene;
use crate::gpu::warp;
use crate::math::float::sigmoid;
use crate::volume::composite::{Front, scan_forward};
use crate::volume::lattice::Position;
use crate::volume::ray::Path;

/// Accesses that a lane issues before it waits for the first.
pub const BATCH: usize = 4;

/// Steps that a warp takes at once, and that it scouts at once.
pub const SHORT: u32 = warp::SIZE;
pub const MEDIUM: u32 = SHORT * warp::SIZE;

/// A ray, and which of `MEDIUM` of its steps are occupied. Those are looked up ahead of the march, which would
/// otherwise wait for each lookup in turn.
pub struct Walker<'a> {
    pub scene: &'a Scene,
    pub path: Path,
    /// The first of those steps.
    scouted: u32,
    /// Bit `i` is for step `scouted + 32 i + lane`.
    occupied: u32,
    /// Bit `i` is set if the ray gets that far, and it is set in any lane's `occupied`.
    busy: u32,
}

impl<'a> Walker<'a> {
    /// # Safety
    /// The ray must be in range.
    #[inline(always)]
    pub unsafe fn new(scene: &'a Scene, ray: usize) -> Self {
        // SAFETY: the caller passes a ray in range.
        Self { scene, path: unsafe { scene.path(ray) }, scouted: u32::MAX, occupied: u32::MAX, busy: u32::MAX }
    }

    /// Makes sure that the step `first` is among those scouted.
    #[inline(always)]
    pub fn scout(&mut self, first: u32) {
        let occupancy = &self.scene.occupancy;
        let start = first / MEDIUM * MEDIUM;
        if self.scouted == start || !occupancy.mask.is_present() {
            return;
        }
        let len = MEDIUM.min(self.path.steps - start);
        let mut bit = 0;
        (self.scouted, self.occupied) = (start, 0);
        while bit * SHORT < len {
            for turn in 0..BATCH as u32 {
                let node = occupancy.node(self.path.point(start + (bit + turn) * SHORT + warp::lane_id()));
                // SAFETY: the mask is present, and the node its own.
                self.occupied |= u32::from(unsafe { occupancy.holds(node) }) << (bit + turn);
            }
            bit += BATCH as u32;
        }
        self.busy = warp::any_bits(self.occupied) & u32::MAX >> (32 - len.div_ceil(SHORT));
    }

    /// The first multiple of 32 steps from `first` on that may hold a sample, or else the end of the scouted steps.
    #[inline(always)]
    pub fn skip_empty(&self, first: u32) -> u32 {
        let turn = first / SHORT % 32;
        first + SHORT * (self.busy >> turn).trailing_zeros().min(32 - turn)
    }

    /// Whether the scouted steps from `first` on are worth taking.
    #[inline(always)]
    pub fn is_busy(&self, first: u32) -> bool {
        self.busy >> (first / SHORT % 32) & 1 == 1
    }

    /// Takes `transmittance` through the 32 scouted steps from `first` on. `None`, in all lanes, if none is kept.
    #[inline(always)]
    pub fn take(&self, first: u32, transmittance: &mut f32) -> Option<Sample> {
        let scene = self.scene;
        let step = first + warp::lane_id();
        let live = (self.occupied >> (first / SHORT % 32) & 1 == 1) & (step < self.path.steps);
        let position = scene.lattice.locate(self.path.point(step));
        // SAFETY: the cell is the lattice's.
        let raw = if live { unsafe { scene.raw_density(&scene.lattice.cell(position)) } } else { 0.0 };
        let alpha = scene.opacity.of(raw);
        let kept = live & scene.keeps(alpha.value);
        if warp::ballot(kept) == 0 {
            return None;
        }
        let (alpha, alpha_by_raw) = (if kept { alpha.value } else { 0.0 }, alpha.by_raw);
        let front = scan_forward(alpha, scene.stop, transmittance);
        Some(Sample { t: self.path.t(step), position, alpha, alpha_by_raw, dims: kept & front.used, front })
    }
}

/// A lane's step.
pub struct Sample {
    pub t: f32,
    pub position: Position,
    /// 0 unless it is kept.
    pub alpha: f32,
    pub alpha_by_raw: f32,
    /// It is kept, and the ray has not stopped.
    pub dims: bool,
    pub front: Front,
}

impl Sample {
    /// Its weight and colour, if it shows.
    ///
    /// # Safety
    /// It must have been taken in this scene.
    #[inline(always)]
    pub unsafe fn shade(&self, scene: &Scene) -> Option<(f32, Vec3)> {
        let weight = self.front.transmittance * self.alpha;
        if self.dims & scene.keeps(weight) {
            // SAFETY: the cell is the lattice's.
            let [red, green, blue] = unsafe { scene.raw_color(&scene.lattice.cell(self.position)) };
            Some((weight, Vec3::new(sigmoid(red), sigmoid(green), sigmoid(blue))))
        } else {
            None
        }
    }
}
