//! What both passes of a texture lookup read: each pixel's coordinates, and the texels of any level.

use core::marker::PhantomData;

use glam::{Vec2, Vec3};

use super::level::{Blend, Footprint};
use super::mips::Extents;
use super::pixels::Pixel;
use super::rows::{Channels, gather, is_zero};
use super::staging::{LEVELS, MAX_LEVELS};
use super::taps::{Boundary, Differential, Projection, Taps};
use crate::buffer::{Input, Output};
use crate::gpu::thread;
use crate::math::resize;

/// The cases that RGB and RGBA lookups have kernels for. Only this one takes a batch of textures, or several chunks.
pub const ANY: u8 = 0;
pub const BILINEAR: u8 = 1;
pub const TRILINEAR: u8 = 2;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    Nearest,
    Linear,
    LinearMipmapNearest,
    LinearMipmapLinear,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Level {
    /// `[textures, faces, height, width, channels]`.
    pub texels: Input<f32>,
    /// Where it starts in the gradient of all levels, in texels.
    pub first_row: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lookup<P> {
    /// Those up to `last_level` are in use.
    pub levels: [Level; MAX_LEVELS],
    /// Two floats for each pixel, or three for a cube.
    pub coordinates: Input<f32>,
    /// Optional: two floats for each coordinate.
    pub coordinates_da: Input<f32>,
    /// Optional.
    pub bias: Input<f32>,
    /// Of level 0.
    pub extents: Extents,
    pub channels: Channels,
    /// 1, or the number of images.
    pub textures: u32,
    pub last_level: u32,
    /// The most levels that a pixel reads: 1 or 2. As a parameter, it keeps the loop over them rolled up.
    pub levels_read: u32,
    pub filter: Filter,
    pub boundary: Boundary,
    /// Whether the queries have derivatives, from `coordinates_da` or from elsewhere.
    pub has_derivatives: bool,
    pub projection: PhantomData<P>,
}

/// What a pixel asks for.
#[derive(Clone, Copy)]
pub struct Query {
    pub(super) coordinates: Differential<Vec3>,
    pub(super) bias: f32,
}

impl Query {
    /// Whether it is what interpolation leaves at an empty pixel.
    #[inline(always)]
    pub(super) fn is_background(&self) -> bool {
        let Differential { at, steps: [x, y] } = self.coordinates;
        is_zero([at.x, at.y, at.z, x.x, x.y, x.z, y.x, y.y, y.z, self.bias])
    }
}

/// The taps of a pixel at one level.
pub(super) struct LevelTaps {
    /// Numbered over all textures of the batch.
    pub taps: Taps,
    pub level: Level,
    pub extents: Extents,
}

impl<P: Projection> Lookup<P> {
    const FACES: u32 = if P::IS_CUBE { 6 } else { 1 };

    /// The narrowest case that it falls under.
    pub fn case(&self) -> u8 {
        match self.filter {
            _ if self.channels.chunks != 1 || self.textures != 1 => ANY,
            Filter::Linear => BILINEAR,
            Filter::LinearMipmapLinear if self.last_level > 0 => TRILINEAR,
            _ => ANY,
        }
    }

    /// A lookup of this `case`, with constants for what that fixes.
    #[inline(always)]
    pub(super) fn narrowed(self, case: u8, width: usize) -> Self {
        let common = Self { channels: Channels::whole(width), textures: 1, ..self };
        match case {
            BILINEAR => Self {
                filter: Filter::Linear,
                last_level: 0,
                levels_read: 1,
                coordinates_da: Input::ABSENT,
                bias: Input::ABSENT,
                has_derivatives: false,
                ..common
            },
            TRILINEAR => Self { filter: Filter::LinearMipmapLinear, last_level: self.last_level.max(1), ..common },
            _ => self,
        }
    }

    /// # Safety
    /// The whole block must call it together, with room in shared memory for the levels.
    #[inline(always)]
    pub(super) unsafe fn share_levels(&self) {
        if self.last_level == 0 {
            return;
        }
        if thread::thread_idx() == 0 {
            for number in 0..MAX_LEVELS {
                let Level { texels, first_row } = self.levels[number];
                let address = texels.address(0, 0).expose_provenance() as u64;
                // SAFETY: the table has room for every level, and one thread writes it before the barrier.
                unsafe { LEVELS.write4(4 * number as u32, [address as u32, (address >> 32) as u32, first_row, 0]) }
                if number as u32 == self.last_level {
                    break;
                }
            }
        }
        thread::sync_threads();
    }

    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    pub(super) unsafe fn query(&self, pixel: usize) -> Query {
        let mut da = [0.0; 6];
        let mut bias = 0.0;
        // SAFETY: the caller's contract, for the inputs that are present.
        let at = unsafe {
            if !self.coordinates_da.is_present() {
            } else if P::IS_CUBE {
                for pair in 0..3 {
                    [da[2 * pair], da[2 * pair + 1]] = self.coordinates_da.read_chunk(pixel * 6 + 2 * pair);
                }
            } else {
                da = resize(self.coordinates_da.read_chunk::<4>(pixel * 4));
            }
            if self.bias.is_present() {
                bias = self.bias.read(pixel);
            }
            if P::IS_CUBE {
                self.coordinates.read_chunk(pixel * 3)
            } else {
                resize(self.coordinates.read_chunk::<2>(pixel * 2))
            }
        };
        let steps = [Vec3::new(da[0], da[2], da[4]), Vec3::new(da[1], da[3], da[5])];
        Query { coordinates: Differential { at: Vec3::from_array(at), steps }, bias }
    }

    #[inline(always)]
    pub(super) fn footprint(&self, point: &P, query: &Query) -> Footprint {
        let [x, y] = query.coordinates.steps;
        let size = self.extents.size();
        Footprint::new([point.step(x) * size, point.step(y) * size])
    }

    #[inline(always)]
    pub(super) fn blend(&self, point: &P, query: &Query) -> Blend {
        if self.last_level == 0 {
            return Blend::FIRST_LEVEL;
        }
        let level = if self.has_derivatives { self.footprint(point, query).level() } else { 0.0 };
        Blend::new(level + query.bias, self.last_level, self.filter == Filter::LinearMipmapLinear)
    }

    /// # Safety
    /// The point must be valid, the level at most the last, and on the GPU the levels shared.
    #[inline(always)]
    pub(super) unsafe fn taps<const WARP: bool>(&self, pixel: Pixel<WARP>, point: &P, number: u32) -> LevelTaps {
        let extents = self.extents.at_level(number);
        let per_texture = Self::FACES * extents.width * extents.height;
        let level = if self.last_level == 0 {
            self.levels[0]
        } else if WARP {
            // SAFETY: `share_levels` wrote this level.
            let [low, high, first_row, _] = unsafe { LEVELS.read4(4 * number) };
            let start = core::ptr::with_exposed_provenance_mut((u64::from(high) << 32 | u64::from(low)) as usize);
            let len = self.textures as usize * per_texture as usize * self.channels.count as usize;
            Level { texels: Output::new(start, len).as_input(), first_row }
        } else {
            self.levels[number as usize]
        };
        let mut taps = point.taps(extents, self.filter == Filter::Nearest);
        if self.textures > 1 {
            for tap in 0..4 {
                taps.texels[tap] += pixel.image * per_texture;
            }
        }
        LevelTaps { taps, level, extents }
    }

    /// # Safety
    /// The chunk must be in range, and the level's texels present.
    #[inline(always)]
    pub(super) unsafe fn values<const WARP: bool, const W: usize>(&self, at: &LevelTaps, chunk: u32) -> [[f32; W]; 4] {
        let mut values = [[0.0; W]; 4];
        for tap in 0..4 {
            // SAFETY: every tap is a texel of its level, even a missing one.
            values[tap] = unsafe { gather::<WARP, f32, W>(at.level.texels, self.channels, at.taps.texels[tap], chunk) };
        }
        at.taps.fill_missing(&mut values);
        values
    }

    /// A chunk of what a point reads.
    ///
    /// # Safety
    /// The chunk must be in range, the blend this lookup's, and on the GPU the levels shared.
    #[inline(always)]
    pub(super) unsafe fn value<const WARP: bool, const W: usize>(
        &self,
        pixel: Pixel<WARP>,
        (point, blend): (&P, &Blend),
        chunk: u32,
    ) -> [f32; W] {
        let mut value = [0.0; W];
        for offset in 0..if blend.fraction > 0.0 { self.levels_read } else { point.is_valid().into() } {
            // SAFETY: only valid points read a level, and a fraction above 0 means that there is a next one.
            unsafe {
                let at = self.taps(pixel, point, blend.finer + offset);
                at.taps.add_blend(&mut value, blend.weight(offset), &self.values::<WARP, W>(&at, chunk));
            }
        }
        value
    }

    /// Turns the gradients of a valid point's `(u, v)` and level into those of its coordinates.
    #[inline(always)]
    pub(super) fn query_backward(&self, point: &P, query: &Query, d_uv: Vec2, d_level: f32) -> Differential<Vec3> {
        let mut d_uv = Differential { at: d_uv, steps: [Vec2::ZERO; 2] };
        if self.has_derivatives && d_level != 0.0 {
            let [d_x, d_y] = self.footprint(point, query).level_backward(d_level);
            let size = self.extents.size();
            d_uv.steps = [d_x * size, d_y * size];
        }
        point.backward(query.coordinates.steps, d_uv)
    }
}
