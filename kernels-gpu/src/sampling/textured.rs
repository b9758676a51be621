//! From the rasteriser's keys to a texture's colours and back, with barycentrics and coordinates kept in registers.

use glam::Vec3;

use super::interpolate::{Hit, channel_of};
use super::interpolate_backward::{value_backward, value_da_backward};
use super::level::Blend;
use super::lookup::{Lookup, Query, TRILINEAR};
use super::pixels::{Pixel, PixelBody};
use super::planar::Planar;
use super::rows::{Channels, gather, is_zero};
use super::scatter::NO_ROW;
use super::staging::{LEVELS_END, RECORDS_END};
use super::taps::{Differential, Projection};
use super::texture::LookupAdjoint;
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output, Sink};
use crate::raster::{Fragment, Frame, Mesh, Sample, triangle_of};

/// A mesh with texture coordinates. Positions and coordinates each number less than 2³¹ over all images.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UvMesh {
    pub mesh: Mesh,
    pub frame: Frame,
    /// `[images or 1, uv_count, 2]`.
    pub uvs: Input<f32>,
    /// Three for each of the mesh's triangles.
    pub uv_indices: Input<i32>,
    pub uv_count: u32,
    /// `uv_count`, or 0 if all images share the coordinates.
    pub uv_stride: u32,
}

/// What a covered pixel sees.
struct Seen {
    /// The corners' rows of positions.
    rows: [u32; 3],
    sample: Sample,
    depth: f32,
    /// Among the texture coordinates, which are zeros unless it is covered.
    hit: Hit,
    uvs: [[f32; 2]; 3],
}

/// A query that reads no texel.
const NOWHERE: Query = Query { coordinates: Differential { at: Vec3::NAN, steps: [Vec3::ZERO; 2] }, bias: 0.0 };

impl UvMesh {
    /// Calls `visit` if the triangle is a valid one.
    ///
    /// # Safety
    /// The pixel must lie in the frame.
    #[inline(always)]
    unsafe fn see<const WARP: bool>(&self, pixel: Pixel<WARP>, triangle: i32, visit: impl FnOnce(&Seen)) {
        let Self { mesh, frame, .. } = self;
        if triangle as u32 >= mesh.triangles || !pixel.is_live() {
            return;
        }
        let place = frame.locate(pixel.slot);
        // SAFETY: the triangle exists, and its rows are checked before they are read.
        unsafe {
            let [vertices, uv_rows] = [mesh.indices, self.uv_indices].map(|indices| {
                gather::<WARP, i32, 3>(indices, Channels::whole(3), triangle as u32, 0).map(|index| index as u32)
            });
            if !mesh.is_valid(vertices) {
                return;
            }
            let corners = mesh.corners(place.image, vertices);
            let (mut hit_rows, mut uvs) = ([NO_ROW; 3], [[0.0; 2]; 3]);
            if uv_rows[0].max(uv_rows[1]).max(uv_rows[2]) < self.uv_count {
                for corner in 0..3 {
                    hit_rows[corner] = place.image * self.uv_stride + uv_rows[corner];
                    uvs[corner] = gather::<WARP, f32, 2>(self.uvs, Channels::whole(2), hit_rows[corner], 0);
                }
            }
            let sample = Sample::new(&corners, frame, frame.centre(place));
            let Fragment { bary, bary_da, depth } = sample.fragment();
            let rows = vertices.map(|vertex| place.image * mesh.image_stride as u32 + vertex);
            visit(&Seen { rows, sample, depth, hit: Hit { rows: hit_rows, bary, bary_da }, uvs });
        }
    }
}

impl Seen {
    #[inline(always)]
    fn query(&self) -> Query {
        let (u, v) = (channel_of(&self.uvs, 0), channel_of(&self.uvs, 1));
        let (u_da, v_da) = (self.hit.value_da(u), self.hit.value_da(v));
        let at = if self.hit.is_covered() { Vec3::new(self.hit.value(u), self.hit.value(v), 0.0) } else { Vec3::NAN };
        let steps = [Vec3::new(u_da[0], v_da[0], 0.0), Vec3::new(u_da[1], v_da[1], 0.0)];
        Query { coordinates: Differential { at, steps }, bias: 0.0 }
    }

    /// Adjoint of [`Seen::query`]: adds to the fragment's gradient, and gives those of the corners' coordinates.
    #[inline(always)]
    fn query_backward(&self, d_query: &Differential<Vec3>, d_fragment: &mut Fragment) -> [[f32; 2]; 3] {
        let mut d_uvs = [[0.0; 2]; 3];
        for axis in 0..2 {
            let corners = channel_of(&self.uvs, axis);
            let of_value = value_backward(&self.hit, corners, d_query.at[axis], &mut d_fragment.bary);
            let d_steps = [d_query.steps[0][axis], d_query.steps[1][axis]];
            let of_steps = value_da_backward(&self.hit, corners, d_steps, &mut d_fragment.bary_da);
            for corner in 0..3 {
                d_uvs[corner][axis] = of_value[corner] + of_steps[corner];
            }
        }
        d_uvs
    }
}

/// Each buffer has a row for each pixel, and each output is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Textured<const W: usize, const CASE: u8> {
    pub surface: UvMesh,
    pub keys: Input<u64>,
    /// It must fall under `CASE`.
    pub lookup: Lookup<Planar>,
    pub color: Output<f32>,
    pub triangles: Output<i32>,
    pub depth: Output<f32>,
}

impl<const W: usize, const CASE: u8> PixelBody for Textured<W, CASE> {
    const SHARED_BYTES: u32 = LEVELS_END;

    type Fetched = u64;
    type Memory = ();

    #[inline(always)]
    fn narrowed(self) -> Self {
        Self { lookup: self.lookup.narrowed(CASE, W), ..self }
    }

    #[inline(always)]
    unsafe fn fetch(&self, pixel: usize) -> u64 {
        // SAFETY: the caller's contract.
        unsafe { self.keys.read(pixel) }
    }

    #[inline(always)]
    unsafe fn prepare_block(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.lookup.share_levels() }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, key: u64, (): &mut ()) {
        let (lookup, triangle) = (&self.lookup, triangle_of(key));
        let (mut point, mut blend, mut depth) =
            (Planar::of(NOWHERE.coordinates.at, lookup.boundary), Blend::FIRST_LEVEL, 0.0);
        // SAFETY: only live pixels write, the chunks are in range, and the whole warp reaches each `put`.
        unsafe {
            self.surface.see(
                pixel,
                triangle,
                #[inline(always)]
                |seen| {
                    let query = seen.query();
                    (point, depth) = (Planar::of(query.coordinates.at, lookup.boundary), seen.depth);
                    if point.is_valid() {
                        blend = lookup.blend(&point, &query);
                    }
                },
            );
            if self.triangles.is_present() && pixel.is_live() {
                self.triangles.write(pixel.index(), triangle);
            }
            pixel.put_row(Sink::set(self.depth), [depth]);
            for chunk in 0..lookup.channels.chunks {
                let value = lookup.value::<WARP, W>(pixel, (&point, &blend), chunk);
                pixel.put(Sink::set(self.color), lookup.channels, chunk, value);
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TexturedBackward<const W: usize, const CASE: u8> {
    pub surface: UvMesh,
    /// One for each pixel.
    pub triangles: Input<i32>,
    /// It must fall under `CASE`. Without an upstream gradient, its lookup has no chunks.
    pub adjoint: LookupAdjoint<Planar>,
    /// Optional, one for each pixel.
    pub d_depth: Input<f32>,
    pub d_positions: Accumulator,
    pub d_uvs: Accumulator,
}

impl<const W: usize, const CASE: u8> PixelBody for TexturedBackward<W, CASE> {
    const SHARED_BYTES: u32 = RECORDS_END;
    const RESIDENT_BLOCKS: u32 = if CASE == TRILINEAR { 6 } else { 5 };

    type Fetched = i32;
    type Memory = ();

    #[inline(always)]
    fn narrowed(self) -> Self {
        Self { adjoint: self.adjoint.narrowed(CASE, W), ..self }
    }

    #[inline(always)]
    unsafe fn fetch(&self, pixel: usize) -> i32 {
        // SAFETY: the caller's contract.
        unsafe { self.triangles.read(pixel) }
    }

    #[inline(always)]
    unsafe fn prepare_block(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.adjoint.lookup.share_levels() }
    }

    #[inline(always)]
    unsafe fn run<const WARP: bool>(&self, pixel: Pixel<WARP>, triangle: i32, (): &mut ()) {
        if !pixel.any((triangle as u32) < self.surface.mesh.triangles) {
            return;
        }
        let wants_slopes = self.d_positions.is_wanted() | self.d_uvs.is_wanted();
        // SAFETY: only covered pixels have rows, and the branches around exchanges are the same in the whole warp.
        unsafe {
            let (first, mut query) = (self.adjoint.first_chunk::<W>(pixel.index()), NOWHERE);
            self.surface.see(
                pixel,
                triangle,
                #[inline(always)]
                |seen| query = seen.query(),
            );
            let d_query = self.adjoint.backward(pixel, query, first, wants_slopes).0;
            if !wants_slopes {
                return;
            }
            let Differential { at, steps: [x, y] } = d_query;
            let moves = !is_zero([at.x, at.y, x.x, x.y, y.x, y.y]);
            let depth = if self.d_depth.is_present() { self.d_depth.read(pixel.index()) } else { 0.0 };
            let (mut rows, mut d_corners) = ([NO_ROW; 3], [[0.0; 4]; 3]);
            let (mut uv_rows, mut d_uvs) = ([NO_ROW; 3], [[0.0; 2]; 3]);
            // Seen again, from the cache: to keep it through the lookup would halve the warps that fit.
            self.surface.see(
                pixel,
                if moves | (depth != 0.0) { triangle } else { -1 },
                #[inline(always)]
                |seen| {
                    let mut d_fragment = Fragment { depth, ..Fragment::default() };
                    if moves {
                        (uv_rows, d_uvs) = (seen.hit.rows, seen.query_backward(&d_query, &mut d_fragment));
                    }
                    let gradient = seen.sample.backward(&d_fragment);
                    rows = seen.rows;
                    d_corners.as_flattened_mut().copy_from_slice(&gradient);
                },
            );
            if self.d_uvs.is_wanted() {
                pixel.scatter((&self.d_uvs, Channels::whole(2)), 0, uv_rows, d_uvs);
            }
            if self.d_positions.is_wanted() {
                pixel.scatter((&self.d_positions, Channels::whole(4)), 0, rows, d_corners);
            }
        }
    }
}
