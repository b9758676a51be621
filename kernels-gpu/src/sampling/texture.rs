//! Filtered texture lookups and their adjoint.

use glam::{Vec2, Vec3};

use super::level::Blend;
use super::lookup::{ANY, BILINEAR, Filter, Lookup, Query, TRILINEAR};
use super::pixels::{Pixel, PixelBody};
use super::rows::{Channels, add_scaled, is_zero};
use super::scatter::NO_ROW;
use super::staging::{LEVELS_END, RECORDS_END};
use super::taps::{Differential, Projection};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output, Sink, Write};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Texture<P, const W: usize, const CASE: u8> {
    /// It must fall under `CASE`.
    pub lookup: Lookup<P>,
    /// `[pixels, channels]`.
    pub value: Output<f32>,
}

impl<P: Projection, const W: usize, const CASE: u8> PixelBody for Texture<P, W, CASE> {
    const SHARED_BYTES: u32 = LEVELS_END;

    const RESIDENT_BLOCKS: u32 = match (P::IS_CUBE, CASE) {
        (false, BILINEAR) => 12,

        (true, ANY) => 6,
        _ => 8,
    };

    type Fetched = Query;
    /// The value of the background, which is most of a typical image.
    type Memory = Option<[f32; W]>;

    #[inline(always)]
    fn narrowed(self) -> Self {
        Self { lookup: self.lookup.narrowed(CASE, W), ..self }
    }

    #[inline(always)]
    unsafe fn fetch(&self, pixel: usize) -> Query {
        // SAFETY: the caller's contract.
        unsafe { self.lookup.query(pixel) }
    }

    #[inline(always)]
    unsafe fn prepare_block(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.lookup.share_levels() }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, query: Query, background: &mut Option<[f32; W]>) {
        let lookup = &self.lookup;
        let sink = Sink { target: self.value, write: Write::Set };
        let is_background = query.is_background() & (lookup.channels.chunks == 1) & (lookup.textures == 1);
        let known = if P::IS_CUBE { Some([0.0; W]) } else { *background };
        if !pixel.any(!is_background | known.is_none()) {
            // SAFETY: the whole warp is here, and there is one chunk.
            return unsafe { pixel.put_row(sink, known.unwrap_or([0.0; W])) };
        }
        let point = P::of(query.coordinates.at, lookup.boundary);
        let blend = if point.is_valid() & !is_background { lookup.blend(&point, &query) } else { Blend::FIRST_LEVEL };
        for chunk in 0..lookup.channels.chunks {
            // SAFETY: the chunk is in range, and the block has shared the levels.
            let value = unsafe {
                let value = lookup.value(pixel, (&point, &blend), chunk);
                pixel.put(sink, lookup.channels, chunk, value);
                value
            };
            if is_background {
                *background = Some(value);
            }
        }
    }
}

/// What a lookup's adjoint reads and adds to, wherever its coordinates come from.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LookupAdjoint<P> {
    /// Its texels are read only if the coordinates or the level get a gradient.
    pub lookup: Lookup<P>,
    pub d_value: Input<f32>,
    /// A row of channels for each texel of each level in use.
    pub d_texels: Accumulator,
}

impl<P: Projection> LookupAdjoint<P> {
    #[inline(always)]
    pub(super) fn narrowed(self, case: u8, width: usize) -> Self {
        Self { lookup: self.lookup.narrowed(case, width), ..self }
    }

    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    pub(super) unsafe fn first_chunk<const W: usize>(&self, pixel: usize) -> [f32; W] {
        let channels = self.lookup.channels;
        // SAFETY: the caller's contract, and there is a first chunk.
        if channels.chunks == 0 { [0.0; W] } else { unsafe { self.d_value.read_chunk(channels.locate::<W>(pixel, 0)) } }
    }

    /// Adds to the texels' gradient. With `wants_slopes`, it gives those of the coordinates and the level.
    ///
    /// # Safety
    /// The pixel must be in range, and on the GPU the levels shared and the whole warp calling.
    #[inline(always)]
    pub(super) unsafe fn backward<const WARP: bool, const W: usize>(
        &self,
        pixel: Pixel<WARP>,
        query: Query,
        first: [f32; W],
        wants_slopes: bool,
    ) -> (Differential<Vec3>, f32) {
        let lookup = &self.lookup;
        let sums = (&self.d_texels, lookup.channels);
        let wants_slopes = wants_slopes && lookup.filter != Filter::Nearest;
        let mut d_uv = Vec2::ZERO;
        let mut d_level = 0.0;
        let mut was_read = false;
        // SAFETY: only valid points read a level, a sloped blend has a next one, and the branches around exchanges
        // are the same in the whole warp.
        unsafe {
            let point = P::of(query.coordinates.at, lookup.boundary);
            let blend = lookup.blend(&point, &query);
            for chunk in 0..lookup.channels.chunks {
                let index = lookup.channels.locate::<W>(pixel.index(), chunk);
                let d_value = if chunk == 0 { first } else { self.d_value.read_chunk(index) };
                let mut reads = pixel.is_live() & point.is_valid() & !is_zero(d_value);
                was_read |= reads;
                for offset in 0..lookup.levels_read {
                    if !pixel.any(reads) {
                        break;
                    }
                    let weight = blend.weight(offset);
                    let mut rows = [NO_ROW; 4];
                    let mut terms = [[0.0; W]; 4];
                    if reads {
                        let at = lookup.taps(pixel, &point, blend.finer + offset);
                        if wants_slopes {
                            let (d_fractions, d_weight) =
                                at.taps.blend_backward(&lookup.values::<WARP, W>(&at, chunk), d_value);
                            d_uv += if weight == 0.0 { Vec2::ZERO } else { d_fractions * at.extents.size() * weight };
                            d_level += if offset == 0 { -d_weight } else { d_weight };
                        }
                        let shares = at.taps.shares(weight);
                        for tap in 0..4 {
                            let is_idle = at.taps.is_missing(tap) | (weight == 0.0);
                            rows[tap] = if is_idle { NO_ROW } else { at.level.first_row + at.taps.texels[tap] };
                            add_scaled(&mut terms[tap], shares[tap], d_value);
                        }
                    }
                    if self.d_texels.is_wanted() {
                        pixel.scatter(sums, chunk, rows, terms);
                    }
                    reads &= blend.is_sloped;
                }
            }
            if !(was_read & wants_slopes) {
                return Default::default();
            }
            let d_level = if blend.is_sloped { d_level } else { 0.0 };
            (lookup.query_backward(&point, &query, d_uv, d_level), d_level)
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TextureBackward<P, const W: usize, const CASE: u8> {
    /// It must fall under `CASE`.
    pub adjoint: LookupAdjoint<P>,
    pub d_coordinates: Sink,
    pub d_coordinates_da: Sink,
    pub d_bias: Sink,
}

impl<P: Projection, const W: usize, const CASE: u8> PixelBody for TextureBackward<P, W, CASE> {
    const SHARED_BYTES: u32 = RECORDS_END;

    const RESIDENT_BLOCKS: u32 = match (P::IS_CUBE, CASE) {
        (true, ANY) => 5,
        (false, TRILINEAR) => 8,
        _ => 6,
    };
    /// On sm_75 alone.
    const SPILL_BYTES: u32 = if P::IS_CUBE && CASE == TRILINEAR { 8 } else { 0 };

    /// The first chunk of the upstream gradient. Where all of that is 0, as on a background, nothing else is read.
    type Fetched = [f32; W];
    type Memory = ();

    #[inline(always)]
    fn narrowed(self) -> Self {
        Self { adjoint: self.adjoint.narrowed(CASE, W), ..self }
    }

    #[inline(always)]
    unsafe fn fetch(&self, pixel: usize) -> [f32; W] {
        // SAFETY: the caller's contract.
        unsafe { self.adjoint.first_chunk(pixel) }
    }

    #[inline(always)]
    unsafe fn prepare_block(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.adjoint.lookup.share_levels() }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, first: [f32; W], (): &mut ()) {
        let lookup = &self.adjoint.lookup;
        let wants_slopes = self.d_coordinates.is_wanted() | self.d_coordinates_da.is_wanted() | self.d_bias.is_wanted();
        // SAFETY: the branch is the same in the whole warp, and each sink has the shape of its input.
        unsafe {
            let has_work = pixel.any((lookup.channels.chunks > 1) | !is_zero(first));
            let (Differential { at, steps: [x, y] }, d_bias) = if has_work {
                self.adjoint.backward(pixel, lookup.query(pixel.index()), first, wants_slopes)
            } else {
                Default::default()
            };
            if P::IS_CUBE {
                pixel.put_row(self.d_coordinates, at.to_array());
                for pair in 0..3 {
                    let pairs = Channels { count: 6, chunks: 3 };
                    pixel.put(self.d_coordinates_da, pairs, pair as u32, [x[pair], y[pair]]);
                }
            } else {
                pixel.put_row(self.d_coordinates, [at.x, at.y]);
                pixel.put_row(self.d_coordinates_da, [x.x, y.x, x.y, y.y]);
            }
            pixel.put_row(self.d_bias, [d_bias]);
        }
    }
}
