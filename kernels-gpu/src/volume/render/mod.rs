//! The fused renderer: the maths of the separate operators, with no list of samples between them.

#[cfg(not(target_os = "cuda"))]
mod cpu;
mod gpu;
mod walker;

use core::ops::Range;

use glam::Vec3;

use super::lattice::{Cell, Channels, Lattice, Position};
use super::occupancy::Occupancy;
use super::opacity::Opacity;
use super::optional::{read_or_zeros, write_if_present};
use super::per_ray::RayKernel;
use super::ray::{March, Path, PathGradient, Ray};
use crate::accumulator::{Accumulator, Mode};
use crate::buffer::{Input, Output, Sink};
use crate::gpu::per_target;
use crate::math::vector::keep_if;

/// The most steps along a ray: as many as the GPU's three levels of checkpoints cover.
pub const MAX_STEPS: usize = 1 << 20;

/// The path of a backward pass that sums in fixed point.
const DETERMINISTIC: u32 = 1;

/// `density` has a float for each node of `lattice`, and `color` three. The occupancy's mask is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scene {
    pub march: March,
    /// At most [`MAX_STEPS`]. From far enough away, rounding makes a ray's way through the box any length.
    pub max_steps: u32,
    pub lattice: Lattice,
    pub density: Input<f32>,
    pub color: Input<f32>,
    pub occupancy: Occupancy,
    pub opacity: Opacity,
    pub stop: f32,
    pub cull: f32,
    pub background: [f32; 3],
}

impl Scene {
    /// A ray that misses has no steps.
    ///
    /// # Safety
    /// The ray must be in range.
    #[inline(always)]
    unsafe fn path(&self, ray: usize) -> Path {
        // SAFETY: the caller passes a ray in range.
        let mut path = unsafe { self.march.path(ray) };
        path.steps = if path.span.hits { path.steps.min(self.max_steps) } else { 0 };
        path
    }

    /// Whether an alpha or a weight is worth keeping. NaN is, so that a diverged fit shows.
    #[inline(always)]
    fn keeps(&self, amount: f32) -> bool {
        !(amount <= self.cull) | (self.cull == 0.0)
    }

    /// # Safety
    /// The cell must be the lattice's.
    #[inline(always)]
    unsafe fn raw_density(&self, cell: &Cell) -> f32 {
        // SAFETY: the caller passes a cell of the lattice.
        unsafe { cell.interpolate(self.density, Channels::<1>::ALL)[0] }
    }

    /// # Safety
    /// The cell must be the lattice's.
    #[inline(always)]
    unsafe fn raw_color(&self, cell: &Cell) -> [f32; 3] {
        // SAFETY: the caller passes a cell of the lattice.
        unsafe { cell.interpolate(self.color, Channels::ALL) }
    }
}

/// The sums over a ray's samples.
#[derive(Clone, Copy, Default)]
struct Pixel {
    rgb: Vec3,
    depth: f32,
}

impl Pixel {
    #[inline(always)]
    fn add(&mut self, weight: f32, color: Vec3, t: f32) {
        self.rgb += weight * color;
        self.depth += weight * t;
    }

    /// Adjoint of [`Pixel::add`], on the pixel's gradient: gives those of the weight and of the raw colour.
    #[inline(always)]
    fn add_backward(&self, weight: f32, color: Vec3, t: f32) -> (f32, Vec3) {
        (self.rgb.dot(color) + self.depth * t, weight * self.rgb * color * (1.0 - color))
    }
}

/// Each output is optional, and has an element for each ray.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Render {
    pub scene: Scene,
    pub rgb: Output<f32>,
    pub depth: Output<f32>,
    pub final_transmittance: Output<f32>,
}

impl Render {
    fn own_paths(&self) -> u32 {
        0
    }

    /// # Safety
    /// The ray must be in range and this thread's.
    #[inline(always)]
    unsafe fn put(&self, ray: usize, pixel: Pixel, transmittance: f32) {
        let rgb = pixel.rgb + transmittance * Vec3::from(self.scene.background);
        // SAFETY: the caller passes a ray of its own.
        unsafe {
            if self.rgb.is_present() {
                self.rgb.write_array(3 * ray, rgb.to_array());
            }
            write_if_present(self.depth, ray, pixel.depth);
            write_if_present(self.final_transmittance, ray, transmittance);
        }
    }
}

/// Each upstream gradient is optional, and has an element for each ray. The accumulators match the scene's grids.
///
/// Only with `RAYS` does it write the gradients of the rays, which cost loads and registers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RenderBackward<const RAYS: bool> {
    pub scene: Scene,
    pub d_rgb: Input<f32>,
    pub d_depth: Input<f32>,
    pub d_final_transmittance: Input<f32>,
    pub d_density: Accumulator,
    pub d_color: Accumulator,
    /// A triple for each ray, as is `d_directions`.
    pub d_origins: Sink,
    pub d_directions: Sink,
}

impl<const RAYS: bool> RenderBackward<RAYS> {
    fn own_paths(&self) -> u32 {
        let is_fixed = |grid: Accumulator| matches!(grid.mode, Mode::Measure | Mode::Fixed);
        if is_fixed(self.d_density) || is_fixed(self.d_color) { DETERMINISTIC } else { 0 }
    }

    /// Maps the gradients of a sample's raw density and, if it shows, of its raw colour to that of its point.
    ///
    /// # Safety
    /// The position must be the lattice's.
    #[inline(always)]
    unsafe fn point_backward(&self, position: Position, d_density: f32, d_color: Vec3, shows: bool) -> Vec3 {
        let Scene { lattice, density, color, .. } = &self.scene;
        let nodes = lattice.cell(position).nodes;
        let mut d_weights = [0.0; 8];
        // SAFETY: corners are nodes of the lattice.
        unsafe {
            for corner in 0..8 {
                d_weights[corner] = d_density * density.read(nodes[corner] as usize);
            }
            if shows & self.d_rgb.is_present() {
                for corner in 0..8 {
                    d_weights[corner] +=
                        d_color.dot(color.read_array(Channels::<3>::ALL.in_node(nodes[corner])).into());
                }
            }
        }
        lattice.cell_backward(position, d_weights)
    }

    /// # Safety
    /// The ray must be in range and this thread's, and `path` be its own.
    #[inline(always)]
    unsafe fn put_ray(&self, ray: usize, path: &Path, d_path: &PathGradient) {
        let march = &self.scene.march;
        // SAFETY: the caller's contract.
        unsafe {
            let (d_origin, d_direction) = march.path_backward(&Ray::new(march.rays.get(ray)), d_path);
            self.d_origins.put(3 * ray, keep_if(path.span.hits, d_origin).to_array());
            self.d_directions.put(3 * ray, keep_if(path.span.hits, d_direction).to_array());
        }
    }

    /// A sample's colour, or black if `rgb` has no gradient: no other output depends on it, even if it is NaN.
    #[inline(always)]
    fn if_seen(&self, color: Vec3) -> Vec3 {
        keep_if(self.d_rgb.is_present(), color)
    }

    /// Adjoint of [`Render::put`]: the gradients of the pixel and of the final transmittance.
    ///
    /// # Safety
    /// The ray must be in range.
    #[inline(always)]
    unsafe fn upstream(&self, ray: usize) -> (Pixel, f32) {
        // SAFETY: the caller passes a ray in range.
        let (rgb, [depth], [d_transmittance]) = unsafe {
            let rgb = Vec3::from(read_or_zeros::<3>(self.d_rgb, 3 * ray));
            (rgb, read_or_zeros(self.d_depth, ray), read_or_zeros(self.d_final_transmittance, ray))
        };
        (Pixel { rgb, depth }, d_transmittance + rgb.dot(self.scene.background.into()))
    }
}

macro_rules! schedules {
    ($($kernel:ty: $pass:ident, $warps:expr, $shared_bytes:expr, $resident_blocks:expr, $spill_bytes:expr;)*) => {$(
        impl RayKernel for $kernel {
            // A ray that meets something takes many times as long as one that does not.
            const WARPS: u32 = $warps;
            const SHARED_BYTES: u32 = $shared_bytes;
            const RESIDENT_BLOCKS: u32 = $resident_blocks;
            const SPILL_BYTES: u32 = $spill_bytes;

            fn paths(&self) -> u32 {
                self.own_paths()
            }

            #[inline(always)]
            fn rays(&self) -> usize {
                self.scene.march.rays.count
            }

            #[inline(always)]
            unsafe fn warp(&self, ray: usize) {
                // SAFETY: the caller's contract.
                unsafe { gpu::$pass(self, ray) }
            }

            #[inline(always)]
            unsafe fn serial(&self, rays: Range<usize>) {
                // SAFETY: the caller's contract.
                per_target!(ptx: _ = rays, host: unsafe { cpu::$pass(self, rays) })
            }
        }
    )*};
}

schedules! {
    Render: forward, 2, 0, 14, 0;
    // The outer checkpoints spill, for more warps.
    RenderBackward<false>: backward, 1, gpu::STAGE_BYTES, 22, 64;
    RenderBackward<true>: backward, 1, gpu::STAGE_BYTES, 12, 0;
}
