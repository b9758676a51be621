//! The per-pixel passes of the rasteriser: from the winning triangles to the outputs, and back.

use super::barycentric::{Fragment, Sample};
use super::batch::{Batch, LANES, set_lane};
use super::draw::triangle_of;
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output};
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::raster::scene::{Frame, Mesh};

const TASK_PIXELS: usize = 2048;

/// Each buffer has an element for each pixel, and each output is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Resolve {
    pub mesh: Mesh,
    pub frame: Frame,
    /// On the GPU these may lie in `bary`, since a key of 0 is an empty pixel's `bary` too.
    pub keys: Output<u64>,
    pub triangles: Output<i32>,
    pub bary: Output<f32>,
    pub depth: Output<f32>,
    pub bary_da: Output<f32>,
}

impl Resolve {
    /// The triangle at a pixel, or -1.
    ///
    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    unsafe fn triangle(&self, pixel: usize) -> i32 {
        // SAFETY: the caller passes a pixel in range.
        triangle_of(unsafe { self.keys.read(pixel) })
    }

    /// # Safety
    /// The pixel must be in range and this thread's.
    #[inline(always)]
    unsafe fn write(&self, pixel: usize, fragment: Fragment, has_bary: bool) {
        // SAFETY: the caller passes a pixel of its own.
        unsafe {
            if self.bary.is_present() && !has_bary {
                self.bary.write_wide(pixel * 2, fragment.bary);
            }
            if self.depth.is_present() {
                self.depth.write(pixel, fragment.depth);
            }
            if self.bary_da.is_present() {
                self.bary_da.write_wide(pixel * 4, fragment.bary_da);
            }
        }
    }
}

impl Kernel for Resolve {
    fn blocks(&self) -> usize {
        self.frame.pixels.div_ceil(Self::THREADS) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let pixel = thread::block_idx() * Self::THREADS + thread::thread_idx();
        if pixel >= self.frame.pixels {
            return;
        }
        // SAFETY: the pixel is in range and this thread's.
        unsafe {
            let triangle = self.triangle(pixel as usize);
            let place = self.frame.locate(pixel);
            let mut fragment = Fragment::default();
            if let Some((_, corners)) = self.mesh.fetch(place.image, triangle as u32) {
                fragment = Sample::new(&corners, &self.frame, self.frame.centre(place)).fragment();
            }
            if self.triangles.is_present() {
                self.triangles.write(pixel as usize, triangle);
            }
            let holds_keys = self.bary.address(0, 0).addr() == self.keys.address(0, 0).addr();
            self.write(pixel as usize, fragment, holds_keys && triangle < 0);
        }
    }

    fn tasks(&self) -> usize {
        (self.frame.pixels as usize).div_ceil(TASK_PIXELS)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let pixels = task_range(task, TASK_PIXELS, self.frame.pixels as usize);
        // SAFETY: the pixels are in range and this task's.
        unsafe {
            if self.triangles.is_present() {
                pixels.clone().for_each(|pixel| self.triangles.write(pixel, self.triangle(pixel)));
            }
            for (output, width) in [(self.bary, 2), (self.depth, 1), (self.bary_da, 4)] {
                if output.is_present() {
                    output.slice(pixels.start * width..pixels.end * width).fill(0.0);
                }
            }
            if !(self.bary.is_present() || self.depth.is_present() || self.bary_da.is_present()) {
                return;
            }
            let mut batch = Batch::new(&self.frame, pixels);
            let mut fragments = [[0.0; LANES]; 7];
            while batch.refill(&self.mesh, &self.frame, |pixel| self.triangle(pixel) as u32) {
                for lane in 0..LANES {
                    set_lane(&mut fragments, lane, batch.sample(&self.frame, lane).fragment().to_array());
                }
                for lane in 0..batch.len {
                    self.write(batch.pixels[lane], Fragment::from_fn(|scalar| fragments[scalar][lane]), false);
                }
            }
        }
    }
}

/// Each input has an element for each pixel, and each upstream gradient is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RasterizeBackward {
    pub mesh: Mesh,
    pub frame: Frame,
    pub triangles: Input<i32>,
    pub d_bary: Input<f32>,
    pub d_depth: Input<f32>,
    pub d_bary_da: Input<f32>,
    pub d_positions: Accumulator,
}

impl RasterizeBackward {
    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    unsafe fn upstream(&self, pixel: usize) -> Fragment {
        // SAFETY: the caller passes a pixel in range.
        unsafe {
            Fragment {
                bary: if self.d_bary.is_present() { self.d_bary.read_wide(pixel * 2) } else { [0.0; 2] },
                bary_da: if self.d_bary_da.is_present() { self.d_bary_da.read_wide(pixel * 4) } else { [0.0; 4] },
                depth: if self.d_depth.is_present() { self.d_depth.read(pixel) } else { 0.0 },
            }
        }
    }

    /// # Safety
    /// The image and the vertices must be in range.
    #[inline(always)]
    unsafe fn scatter(&self, image: u32, vertices: [u32; 3], gradient: impl Fn(usize) -> f32) {
        for k in 0..3 {
            let corner = [gradient(4 * k), gradient(4 * k + 1), gradient(4 * k + 2), gradient(4 * k + 3)];
            // SAFETY: the caller passes an image and vertices in range.
            unsafe { self.d_positions.add_wide(self.mesh.offset(image, vertices[k]), corner) }
        }
    }
}

impl Kernel for RasterizeBackward {
    const THREADS: u32 = 128;

    #[inline(always)]
    fn blocks(&self) -> usize {
        self.frame.pixels.div_ceil(Self::THREADS) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        // Backwards, since the end of a gradient that has just been zeroed is still in the cache.
        let pixel = (self.blocks() as u32 - 1 - thread::block_idx()) * Self::THREADS + thread::thread_idx();
        // SAFETY: only pixels in range are read, `fetch` checks the indices, and the whole warp reaches each exchange.
        unsafe {
            let triangle = if pixel < self.frame.pixels { self.triangles.read(pixel as usize) } else { -1 } as u32;
            if warp::ballot(triangle < self.mesh.triangles) == 0 {
                return;
            }
            let place = self.frame.locate(pixel);
            let mut vertices = None;
            let mut gradient = [0.0; 12];
            // Lanes without a triangle stay apart, so that they do not lengthen the merge.
            let mut run = !(pixel & 1);
            if triangle < self.mesh.triangles {
                let upstream = self.upstream(pixel as usize);
                if let Some((indices, corners)) = self.mesh.fetch(place.image, triangle) {
                    gradient = Sample::new(&corners, &self.frame, self.frame.centre(place)).backward(&upstream);
                    (vertices, run) = (Some(indices), triangle | place.image << 31);
                }
            }
            if warp::merge_runs(run, &mut gradient)
                && let Some(vertices) = vertices
            {
                self.scatter(place.image, vertices, |scalar| gradient[scalar]);
            }
        }
    }

    fn tasks(&self) -> usize {
        (self.frame.pixels as usize).div_ceil(TASK_PIXELS)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let mut batch = Batch::new(&self.frame, task_range(task, TASK_PIXELS, self.frame.pixels as usize));
        let mut upstream = [[0.0; LANES]; 7];
        let mut gradients = [[0.0; LANES]; 12];
        // SAFETY: the pixels are in range, and the batch holds only valid triangles.
        unsafe {
            while batch.refill(&self.mesh, &self.frame, |pixel| self.triangles.read(pixel) as u32) {
                for lane in 0..batch.len {
                    set_lane(&mut upstream, lane, self.upstream(batch.pixels[lane]).to_array());
                }
                for lane in 0..LANES {
                    let upstream = Fragment::from_fn(|scalar| upstream[scalar][lane]);
                    set_lane(&mut gradients, lane, batch.sample(&self.frame, lane).backward(&upstream));
                }
                for lane in 0..batch.len {
                    self.scatter(batch.images[lane], batch.vertices[lane], |scalar| gradients[scalar][lane]);
                }
            }
        }
    }
}
