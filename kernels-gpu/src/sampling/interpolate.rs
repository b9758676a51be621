//! Vertex attributes, blended by each pixel's barycentrics.

use super::pixels::{Pixel, PixelBody};
use super::rows::{Channels, gather};
use super::scatter::NO_ROW;
use crate::buffer::{Input, Output, Sink};

/// Which channels get pixel derivatives.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derivatives {
    None,
    /// Every channel, in order, which lets them share the loads of the values.
    All,
    Listed,
}

/// What both passes read.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Surface {
    /// `[images or 1, vertices, channels]`.
    pub attributes: Input<f32>,
    /// `[triangles, 3]`.
    pub indices: Input<i32>,
    pub triangle: Input<i32>,
    pub bary: Input<f32>,
    /// Present unless there are no derivatives.
    pub bary_da: Input<f32>,
    /// For [`Derivatives::Listed`]: `derived` channels, each in range.
    pub list: Input<u32>,
    pub channels: Channels,
    /// At most 2³¹, as is `vertices`, so that a negative index is out of range.
    pub triangles: u32,
    pub vertices: u32,
    /// `vertices`, or 0 if all images share the attributes.
    pub image_stride: u32,
    pub derivatives: Derivatives,
    /// The number of channels with derivatives.
    pub derived: u32,
}

/// Where a pixel lies on the surface.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    /// The corners' rows of attributes: all [`NO_ROW`] at an empty pixel, and for a bad index.
    pub rows: [u32; 3],
    pub bary: [f32; 2],
    pub bary_da: [f32; 4],
}

impl Hit {
    #[inline(always)]
    pub fn is_covered(&self) -> bool {
        self.rows[0] != NO_ROW
    }

    #[inline(always)]
    pub fn weights(&self) -> [f32; 3] {
        [self.bary[0], self.bary[1], 1.0 - self.bary[0] - self.bary[1]]
    }

    #[inline(always)]
    pub fn value(&self, [first, second, third]: [f32; 3]) -> f32 {
        let weights = self.weights();
        weights[0] * first + weights[1] * second + weights[2] * third
    }

    #[inline(always)]
    pub fn value_da(&self, [first, second, third]: [f32; 3]) -> [f32; 2] {
        let along = |axis: usize| self.bary_da[axis] * (first - third) + self.bary_da[2 + axis] * (second - third);
        [along(0), along(1)]
    }
}

/// One channel of the three corners.
#[inline(always)]
pub(super) fn channel_of<const W: usize>(corners: &[[f32; W]; 3], channel: usize) -> [f32; 3] {
    [corners[0][channel], corners[1][channel], corners[2][channel]]
}

impl Surface {
    /// An empty pixel loads nothing more, which spares most of the input of a typical image. `ONCE` leaves the cache
    /// to the attributes and their gradient.
    ///
    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    pub(super) unsafe fn hit<const WARP: bool, const ONCE: bool>(&self, pixel: Pixel<WARP>, triangle: i32) -> Hit {
        let mut hit = Hit { rows: [NO_ROW; 3], bary: [0.0; 2], bary_da: [0.0; 4] };
        if (triangle as u32) < self.triangles && pixel.is_live() {
            // SAFETY: the pixel and its triangle are in range.
            let [first, second, third] = unsafe {
                let place = pixel.index() * 2;
                hit.bary = if ONCE { self.bary.read_once(place) } else { self.bary.read_wide(place) };
                if self.derivatives != Derivatives::None {
                    hit.bary_da = self.bary_da.read_wide(pixel.index() * 4);
                }
                if ONCE {
                    self.indices.read_once(triangle as u32 as usize * 3)
                } else {
                    gather::<WARP, i32, 3>(self.indices, Channels::whole(3), triangle as u32, 0)
                }
            };
            let vertices = [first as u32, second as u32, third as u32];
            let base = pixel.image * self.image_stride;
            if vertices[0].max(vertices[1]).max(vertices[2]) < self.vertices {
                hit.rows = [base + vertices[0], base + vertices[1], base + vertices[2]];
            }
        }
        hit
    }

    /// # Safety
    /// The hit must be a covered one from [`Surface::hit`], and the chunk in range.
    #[inline(always)]
    pub(super) unsafe fn corners<const WARP: bool, const W: usize>(&self, hit: &Hit, chunk: u32) -> [[f32; W]; 3] {
        let mut corners = [[0.0; W]; 3];
        for corner in 0..3 {
            // SAFETY: `hit` checked the row.
            corners[corner] =
                unsafe { gather::<WARP, f32, W>(self.attributes, self.channels, hit.rows[corner], chunk) };
        }
        corners
    }

    /// A pixel's row of derivatives.
    #[inline(always)]
    pub(super) fn derived_channels(&self) -> Channels {
        Channels { count: 2 * self.derived, chunks: self.derived }
    }

    /// How many channels [`Surface::list`] has.
    #[inline(always)]
    pub(super) fn listed(&self) -> u32 {
        if self.derivatives == Derivatives::Listed { self.derived } else { 0 }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Interpolate<const W: usize> {
    pub surface: Surface,
    /// Optional, `[pixels, channels]`.
    pub value: Output<f32>,
    /// `[pixels, derived, 2]`, unless there are no derivatives.
    pub value_da: Output<f32>,
}

impl<const W: usize> PixelBody for Interpolate<W> {
    const RESIDENT_BLOCKS: u32 = 10;

    type Fetched = i32;
    type Memory = ();

    #[inline(always)]
    unsafe fn fetch(&self, pixel: usize) -> i32 {
        // SAFETY: the caller's contract.
        unsafe { self.surface.triangle.read(pixel) }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, triangle: i32, (): &mut ()) {
        let surface = &self.surface;
        let sink_da = Sink::set(self.value_da);
        let derived = surface.derived_channels();
        // SAFETY: chunks and listed channels are in range, and only covered pixels read corners.
        unsafe {
            let hit = surface.hit::<WARP, false>(pixel, triangle);
            for chunk in 0..surface.channels.chunks {
                let mut value = [0.0; W];
                let mut value_da = [[0.0; 2]; W];
                if hit.is_covered() {
                    let corners = surface.corners::<WARP, W>(&hit, chunk);
                    for channel in 0..W {
                        value[channel] = hit.value(channel_of(&corners, channel));
                        value_da[channel] = hit.value_da(channel_of(&corners, channel));
                    }
                }
                pixel.put(Sink::set(self.value), surface.channels, chunk, value);
                if surface.derivatives != Derivatives::All {
                } else if W.is_multiple_of(2) {
                    for pair in 0..W / 2 {
                        let [a, b] = value_da[2 * pair];
                        let [c, d] = value_da[2 * pair + 1];
                        pixel.put(sink_da, derived, chunk * (W / 2) as u32 + pair as u32, [a, b, c, d]);
                    }
                } else {
                    for channel in 0..W {
                        pixel.put(sink_da, derived, chunk * W as u32 + channel as u32, value_da[channel]);
                    }
                }
            }
            for place in 0..surface.listed() {
                let mut value_da = [0.0; 2];
                if hit.is_covered() {
                    let corners = surface.corners::<WARP, 1>(&hit, surface.list.read(place as usize));
                    value_da = hit.value_da(channel_of(&corners, 0));
                }
                pixel.put(sink_da, derived, place, value_da);
            }
        }
    }
}
