//! Fading each disc towards its rim: `alpha = 1 - dist / radius²`, where `dist` is a squared distance.

use super::is_filled;
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output, Sink};
use crate::kernel::ItemKernel;
use crate::math::float;

#[inline(always)]
fn fade(dist: f32, radius: f32) -> f32 {
    1.0 - dist * float::recip(radius * radius)
}

/// Adjoint of [`fade`]: the gradients of `dist` and `radius`.
#[inline(always)]
fn fade_backward(dist: f32, radius: f32, d_alpha: f32) -> (f32, f32) {
    let inverse = float::recip(radius);
    let d_dist = -d_alpha * inverse * inverse;
    (d_dist, -2.0 * d_dist * dist * inverse)
}

/// What both passes read. An item is four slots, or one of those left over.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Discs {
    pub slots: usize,
    pub points: u32,
    pub idx: Input<i32>,
    pub dists: Input<f32>,
    pub radius: Input<f32>,
}

impl Discs {
    fn items(&self) -> usize {
        self.slots / 4 + self.slots % 4
    }

    /// The slot of an item that is left over.
    #[inline(always)]
    fn leftover(&self, item: usize) -> Option<usize> {
        item.checked_sub(self.slots / 4).map(|past| self.slots / 4 * 4 + past)
    }

    /// The points of `N` slots and their radii, unless all are empty.
    ///
    /// # Safety
    /// The slots must be in range, and `first` a multiple of `N`.
    #[inline(always)]
    unsafe fn read<const N: usize>(&self, first: usize) -> Option<([i32; N], [f32; N])> {
        // SAFETY: the caller passes aligned slots in range. If one is filled, the first point exists.
        unsafe {
            let points: [i32; N] = self.idx.read_wide(first);
            let any_filled = points.iter().fold(false, |any, &point| any | is_filled(point, self.points));
            let radius = |point| self.radius.read(if is_filled(point, self.points) { point as usize } else { 0 });
            any_filled.then(|| (points, points.map(radius)))
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DiscAlphas {
    pub discs: Discs,
    pub alphas: Output<f32>,
}

impl DiscAlphas {
    /// # Safety
    /// The slots must be in range and this thread's, and `first` a multiple of `N`.
    #[inline(always)]
    unsafe fn slots<const N: usize>(&self, first: usize) {
        let mut alphas = [0.0; N];
        // SAFETY: the caller passes aligned slots in range, which are its own.
        unsafe {
            if let Some((points, radii)) = self.discs.read::<N>(first) {
                let dists: [f32; N] = self.discs.dists.read_wide(first);
                for slot in 0..N {
                    let alpha = fade(dists[slot], radii[slot]);
                    alphas[slot] = if is_filled(points[slot], self.discs.points) { alpha } else { 0.0 };
                }
            }
            self.alphas.write_wide(first, alphas);
        }
    }
}

impl ItemKernel for DiscAlphas {
    fn items(&self) -> usize {
        self.discs.items()
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the slots are in range and this item's.
        unsafe {
            match self.discs.leftover(item) {
                None => self.slots::<4>(4 * item),
                Some(slot) => self.slots::<1>(slot),
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DiscAlphasBackward {
    pub discs: Discs,
    pub d_alphas: Input<f32>,
    pub d_dists: Sink,
    pub d_radius: Accumulator,
}

impl DiscAlphasBackward {
    /// # Safety
    /// The slots must be in range and this thread's, and `first` a multiple of `N`.
    #[inline(always)]
    unsafe fn slots<const N: usize>(&self, first: usize) {
        let mut d_dists = [0.0; N];
        // SAFETY: the caller passes aligned slots in range, which are its own; a filled slot's point is in range.
        unsafe {
            if let Some((points, radii)) = self.discs.read::<N>(first) {
                let d_alphas: [f32; N] = self.d_alphas.read_wide(first);
                let dists = if self.d_radius.is_wanted() { self.discs.dists.read_wide(first) } else { [0.0; N] };
                for slot in 0..N {
                    let (d_dist, d_radius) = fade_backward(dists[slot], radii[slot], d_alphas[slot]);
                    if is_filled(points[slot], self.discs.points) {
                        d_dists[slot] = d_dist;
                        self.d_radius.add(points[slot] as usize, [d_radius]);
                    }
                }
            }
            self.d_dists.put_wide(first, d_dists);
        }
    }
}

impl ItemKernel for DiscAlphasBackward {
    fn items(&self) -> usize {
        self.discs.items()
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        // SAFETY: the slots are in range and this item's.
        unsafe {
            match self.discs.leftover(item) {
                None => self.slots::<4>(4 * item),
                Some(slot) => self.slots::<1>(slot),
            }
        }
    }
}
