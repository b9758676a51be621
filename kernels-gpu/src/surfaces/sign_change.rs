//! A penalty on edges that cross: Munkberg et al., "Extracting Triangular 3D Models, Materials, and Lighting From
//! Images", CVPR 2022, eq. 2.

use super::crossing::{Edges, is_outside};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float;

const EDGES_PER_ROW: usize = 8;

/// `softplus(|distance|)`.
#[inline(always)]
fn penalty(distance: f32) -> f32 {
    distance.abs() + float::ln_1p(float::exp(-distance.abs()))
}

#[inline(always)]
fn penalty_slope(distance: f32) -> f32 {
    let slope = float::sigmoid(distance.abs());
    if is_outside(distance) { slope } else { -slope }
}

/// Partial sums `[rows, 2]` of the penalties, and of the number of edges that cross.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SignChangeTerms {
    pub edges: Edges,
    pub terms: Output<f32>,
}

impl SignChangeTerms {
    #[inline(always)]
    pub fn rows(edges: &Edges) -> usize {
        edges.readable().div_ceil(EDGES_PER_ROW)
    }
}

impl ItemKernel for SignChangeTerms {
    fn items(&self) -> usize {
        Self::rows(&self.edges)
    }

    #[inline(always)]
    unsafe fn item(&self, row: usize) {
        let mut sum = 0.0;
        let mut count = 0.0;
        // A row's edges lie far apart, so that neighbouring threads read neighbouring ones.
        for turn in 0..EDGES_PER_ROW {
            let index = row + turn * self.items();
            // SAFETY: with a row there is an edge and a node.
            let edge = unsafe { self.edges.get(index.min(self.edges.count - 1)) };
            if edge.crosses & (index < self.edges.count) {
                sum += penalty(edge.distances[0]) + penalty(edge.distances[1]);
                count += 1.0;
            }
        }
        // SAFETY: the row is this item's.
        unsafe { self.terms.write_wide(2 * row, [sum, count]) }
    }
}

/// The loss, from the two `totals` of [`SignChangeTerms`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SignChangeMean {
    pub totals: Input<f32>,
    pub loss: Output<f32>,
}

impl ItemKernel for SignChangeMean {
    fn items(&self) -> usize {
        1
    }

    #[inline(always)]
    unsafe fn item(&self, _: usize) {
        // SAFETY: there is one item.
        unsafe { self.loss.write(0, self.totals.read(0) / self.totals.read(1).max(1.0)) }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SignChangeBackward {
    pub edges: Edges,
    pub totals: Input<f32>,
    pub d_loss: Input<f32>,
    pub d_distances: Accumulator,
}

impl ItemKernel for SignChangeBackward {
    const ITEMS_PER_TASK: usize = 1 << 14;

    fn items(&self) -> usize {
        self.edges.readable()
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        // SAFETY: the edge is in range, and so are its ends if it crosses.
        unsafe {
            let edge = self.edges.get(index);
            if edge.crosses {
                let d_term = self.d_loss.read(0) * float::recip(self.totals.read(1));
                for side in 0..2 {
                    self.d_distances.add(edge.ends[side], [d_term * penalty_slope(edge.distances[side])]);
                }
            }
        }
    }
}
