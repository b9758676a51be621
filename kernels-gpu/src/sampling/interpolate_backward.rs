//! The adjoint of [`Interpolate`](super::Interpolate).

use super::interpolate::{Derivatives, Hit, Surface, channel_of};
use super::pixels::{Pixel, PixelBody};
use super::rows::Channels;
use super::staging::RECORDS_END;
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Sink};

/// With `PLAIN`, there is one chunk, and there are no derivatives.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct InterpolateBackward<const W: usize, const PLAIN: bool> {
    pub surface: Surface,
    /// Optional.
    pub d_value: Input<f32>,
    /// Present unless there are no derivatives.
    pub d_value_da: Input<f32>,
    pub d_attributes: Accumulator,
    pub d_bary: Sink,
    pub d_bary_da: Sink,
}

/// Adjoint of a channel's value: adds to `d_bary`, and gives the gradients of the corners.
#[inline(always)]
pub(super) fn value_backward(
    hit: &Hit,
    [first, second, third]: [f32; 3],
    d_value: f32,
    d_bary: &mut [f32; 2],
) -> [f32; 3] {
    d_bary[0] += d_value * (first - third);
    d_bary[1] += d_value * (second - third);
    let weights = hit.weights();
    [weights[0] * d_value, weights[1] * d_value, weights[2] * d_value]
}

/// Adjoint of a channel's pixel derivatives: adds to `d_bary_da`, and gives the gradients of the corners.
#[inline(always)]
pub(super) fn value_da_backward(
    hit: &Hit,
    corners: [f32; 3],
    [d_x, d_y]: [f32; 2],
    d_bary_da: &mut [f32; 4],
) -> [f32; 3] {
    let mut d_edges = [0.0; 2];
    for corner in 0..2 {
        let edge = corners[corner] - corners[2];
        d_bary_da[2 * corner] += d_x * edge;
        d_bary_da[2 * corner + 1] += d_y * edge;
        d_edges[corner] = d_x * hit.bary_da[2 * corner] + d_y * hit.bary_da[2 * corner + 1];
    }
    [d_edges[0], d_edges[1], -d_edges[0] - d_edges[1]]
}

impl<const W: usize, const PLAIN: bool> InterpolateBackward<W, PLAIN> {
    /// # Safety
    /// The pixel must be in range, and `place` below the number of derived channels.
    #[inline(always)]
    unsafe fn upstream_da(&self, pixel: usize, place: u32) -> [f32; 2] {
        // SAFETY: the caller's contract.
        unsafe { self.d_value_da.read_chunk(self.surface.derived_channels().locate::<2>(pixel, place)) }
    }

    /// The gradients of a chunk of the corners of a covered pixel.
    ///
    /// # Safety
    /// The pixel must be covered, the hit be its own, and the chunk in range.
    #[inline(always)]
    unsafe fn chunk_backward<const WARP: bool>(
        &self,
        (pixel, hit, chunk): (usize, &Hit, u32),
        d_bary: &mut [f32; 2],
        d_bary_da: &mut [f32; 4],
    ) -> [[f32; W]; 3] {
        let surface = &self.surface;
        let is_derived = self.surface.derivatives == Derivatives::All;
        let mut d_value = [0.0; W];
        let mut d_value_da = [[0.0; 2]; W];
        let mut d_corners = [[0.0; W]; 3];
        // SAFETY: the caller passes a pixel and a chunk in range.
        let corners = unsafe {
            if self.d_value.is_present() {
                let place = surface.channels.locate::<W>(pixel, chunk);
                d_value = if PLAIN { self.d_value.read_once(place) } else { self.d_value.read_chunk(place) };
            }
            if is_derived {
                for channel in 0..W {
                    d_value_da[channel] = self.upstream_da(pixel, chunk * W as u32 + channel as u32);
                }
            }
            surface.corners::<WARP, W>(hit, chunk)
        };
        for channel in 0..W {
            let corners = channel_of(&corners, channel);
            let of_value = value_backward(hit, corners, d_value[channel], d_bary);
            let of_da =
                if is_derived { value_da_backward(hit, corners, d_value_da[channel], d_bary_da) } else { [0.0; 3] };
            for corner in 0..3 {
                d_corners[corner][channel] = of_value[corner] + of_da[corner];
            }
        }
        d_corners
    }
}

impl<const W: usize, const PLAIN: bool> PixelBody for InterpolateBackward<W, PLAIN> {
    const SHARED_BYTES: u32 = RECORDS_END;
    const RESIDENT_BLOCKS: u32 = match (W, PLAIN) {
        (_, true) => 10,
        (3 | 4, _) => 7,
        _ => 8,
    };

    type Fetched = i32;
    type Memory = ();

    #[inline(always)]
    fn narrowed(self) -> Self {
        let surface = Surface { channels: Channels::whole(W), derivatives: Derivatives::None, ..self.surface };
        if PLAIN { Self { surface, ..self } } else { self }
    }

    #[inline(always)]
    unsafe fn fetch(&self, pixel: usize) -> i32 {
        // SAFETY: the caller's contract.
        unsafe { self.surface.triangle.read_once::<1>(pixel)[0] }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, triangle: i32, (): &mut ()) {
        let surface = &self.surface;
        let sums = (&self.d_attributes, surface.channels);
        let mut d_bary = [0.0; 2];
        let mut d_bary_da = [0.0; 4];
        // SAFETY: chunks and listed channels are in range, only covered pixels have rows, and the branches around
        // `scatter` are the same in the whole warp.
        unsafe {
            let hit = surface.hit::<WARP, true>(pixel, triangle);
            if pixel.any(hit.is_covered()) {
                for chunk in 0..surface.channels.chunks {
                    let mut d_corners = [[0.0; W]; 3];
                    if hit.is_covered() {
                        d_corners =
                            self.chunk_backward::<WARP>((pixel.index(), &hit, chunk), &mut d_bary, &mut d_bary_da);
                    }
                    if self.d_attributes.is_wanted() {
                        pixel.scatter(sums, chunk, hit.rows, d_corners);
                    }
                }
                for place in 0..surface.listed() {
                    let channel = surface.list.read(place as usize);
                    let mut d_corners = [0.0; 3];
                    if hit.is_covered() {
                        let corners = channel_of(&surface.corners::<WARP, 1>(&hit, channel), 0);
                        let d_value_da = self.upstream_da(pixel.index(), place);
                        d_corners = value_da_backward(&hit, corners, d_value_da, &mut d_bary_da);
                    }
                    if self.d_attributes.is_wanted() {
                        pixel.scatter(sums, channel, hit.rows, [[d_corners[0]], [d_corners[1]], [d_corners[2]]]);
                    }
                }
            }
            pixel.put_row(self.d_bary, d_bary);
            pixel.put_row(self.d_bary_da, d_bary_da);
        }
    }
}
