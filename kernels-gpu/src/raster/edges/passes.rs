//! The kernels. Examining a boundary takes many registers, so only those that visit a list of pairs do it.
//!
//! They share two *weights* for each pixel, for the next in its row and in its column. A weight is 0 if nothing parts the
//! two or there is no next. Otherwise it is the part of the second pixel that shows the first one's surface or, if
//! negative, the reverse.

use super::boundary::Surfaces;
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output, Sink, Write};
use crate::kernel::ItemKernel;
use crate::math::float;
use crate::raster::pair_list::{Pair, PairPass, reserve};
use crate::raster::scene::Frame;

/// Stands for 0 where a boundary lies just half way, since that one has a gradient too.
const LEAST_WEIGHT: f32 = 1e-20;
/// The most that a pixel takes from its neighbours: so far below 1 that rounding cannot pass it.
const MAX_INTAKE: f32 = 1.0 - 8.0 * f32::EPSILON;

/// Zeroes the weights, and lists the pairs that may get another, in no fixed order.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindEdges {
    pub surfaces: Surfaces,
    /// `[pixels, 2]`.
    pub weights: Output<f32>,
    /// The number of pairs, zeroed, and then room for two for each pixel.
    pub pairs: Output<i32>,
}

impl ItemKernel for FindEdges {
    fn items(&self) -> usize {
        2 * self.surfaces.frame.pixels as usize
    }

    #[inline(always)]
    unsafe fn item(&self, pair: usize) {
        // SAFETY: the pair is in range and this item's, and is listed at most once.
        unsafe {
            self.weights.write(pair, 0.0);
            if self.surfaces.may_part(Pair(pair as u32)) {
                self.pairs.write(reserve(self.pairs, 1), pair as i32);
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct WeighEdges {
    pub surfaces: Surfaces,
    /// As [`FindEdges`] left them.
    pub weights: Output<f32>,
}

impl PairPass for WeighEdges {
    #[inline(always)]
    unsafe fn visit(&self, pair: Pair) {
        // SAFETY: the pair is in range and this thread's.
        unsafe {
            self.surfaces.with_boundary(
                pair,
                #[inline(always)]
                |boundary| {
                    let size = ((boundary.distance - 0.5).abs() * boundary.share).max(LEAST_WEIGHT);
                    self.weights.write(pair.0 as usize, if boundary.distance > 0.5 { size } else { -size });
                },
            );
        }
    }
}

/// Adds to an image what blending changes in it; or, if `ADJOINT`, the same to its gradient.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MixAcrossEdges<const ADJOINT: bool> {
    pub frame: Frame,
    /// As [`WeighEdges`] left them, for a frame of this size.
    pub weights: Input<f32>,
    /// `[pixels, channels]`, as is the target, which already holds it.
    pub source: Input<f32>,
    pub target: Output<f32>,
    pub channels: usize,
}

impl<const ADJOINT: bool> MixAcrossEdges<ADJOINT> {
    /// What a pixel takes from the one before it and after it in its row, and then in its column. Negative if it gives.
    ///
    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    unsafe fn flows(&self, pixel: usize) -> [f32; 4] {
        // SAFETY: the pixel is in range, and so are those before it.
        let read = |pixel: usize, axis: usize| unsafe { self.weights.read(2 * pixel + axis) };
        let before = |step: usize, axis: usize| {
            let weight = read(pixel.saturating_sub(step), axis);
            if pixel >= step { weight } else { 0.0 }
        };
        [before(1, 0), -read(pixel, 0), before(self.frame.width as usize, 1), -read(pixel, 1)]
    }
}

/// The factor on what a pixel takes, which keeps its colour between its own and its neighbours'.
#[inline(always)]
fn restraint([a, b, c, d]: [f32; 4]) -> f32 {
    let intake = a.max(0.0) + b.max(0.0) + c.max(0.0) + d.max(0.0);
    if intake > MAX_INTAKE { MAX_INTAKE * float::recip(intake) } else { 1.0 }
}

impl<const ADJOINT: bool> ItemKernel for MixAcrossEdges<ADJOINT> {
    fn items(&self) -> usize {
        self.frame.pixels as usize
    }

    #[inline(always)]
    unsafe fn item(&self, pixel: usize) {
        let width = self.frame.width as usize;
        // SAFETY: the pixel is in range and this item's, and a flow that is not 0 has a neighbour in range.
        unsafe {
            let flows @ [a, b, c, d] = self.flows(pixel);
            if (a == 0.0) & (b == 0.0) & (c == 0.0) & (d == 0.0) {
                return;
            }
            let neighbours = [pixel.wrapping_sub(1), pixel + 1, pixel.wrapping_sub(width), pixel + width];
            let taken = flows.map(|flow| flow.max(0.0) * restraint(flows));
            let given: [f32; 4] = core::array::from_fn(|k| {
                if ADJOINT && flows[k] < 0.0 { -flows[k] * restraint(self.flows(neighbours[k])) } else { 0.0 }
            });
            for channel in 0..self.channels {
                let read = |pixel: usize| self.source.read(pixel * self.channels + channel);
                let change = |k: usize| match (taken[k] > 0.0, ADJOINT) {
                    (true, false) => taken[k] * (read(neighbours[k]) - read(pixel)),
                    (true, true) => -taken[k] * read(pixel),
                    _ if given[k] > 0.0 => given[k] * read(neighbours[k]),
                    _ => 0.0,
                };
                let sum = change(0) + change(1) + change(2) + change(3);
                Sink { target: self.target, write: Write::Add }.put(pixel * self.channels + channel, [sum]);
            }
        }
    }
}

/// The gradient of the positions.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MoveEdges {
    pub surfaces: Surfaces,
    /// As [`WeighEdges`] left them, for a frame of this size.
    pub weights: Input<f32>,
    /// `[pixels, channels]`, as is `d_image`.
    pub colors: Input<f32>,
    pub d_image: Input<f32>,
    pub channels: usize,
    pub d_positions: Accumulator,
}

impl PairPass for MoveEdges {
    #[inline(always)]
    unsafe fn visit(&self, pair: Pair) {
        let [first, second] = self.surfaces.pixels(pair);
        // SAFETY: the pair and both of its pixels are in range.
        unsafe {
            let weight = self.weights.read(pair.0 as usize);
            if weight == 0.0 {
                return;
            }
            let crossed = if weight > 0.0 { second } else { first };
            let mut d_area = 0.0;
            for channel in 0..self.channels {
                let at = |pixel: usize| pixel * self.channels + channel;
                d_area += self.d_image.read(at(crossed)) * (self.colors.read(at(first)) - self.colors.read(at(second)));
            }
            if d_area != 0.0 {
                self.surfaces.with_boundary(
                    pair,
                    #[inline(always)]
                    |boundary| self.surfaces.boundary_backward(boundary, d_area, &self.d_positions),
                );
            }
        }
    }
}
