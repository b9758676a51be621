//! The per-pixel passes of the rasteriser: from the winning triangles to the outputs, and back.

use super::barycentric::{Fragment, Sample};
use super::scene::{Frame, Mesh};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output};
use crate::gpu::{thread, warp};
use crate::kernel::{ItemKernel, Kernel, task_range};

/// Each buffer has an element for each pixel, and each output is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Resolve {
    pub mesh: Mesh,
    pub frame: Frame,
    pub keys: Input<u64>,
    pub triangles: Output<i32>,
    pub bary: Output<f32>,
    pub depth: Output<f32>,
    pub bary_da: Output<f32>,
}

impl ItemKernel for Resolve {
    fn items(&self) -> usize {
        self.frame.pixels as usize
    }

    #[inline(always)]
    unsafe fn item(&self, pixel: usize) {
        // SAFETY: the pixel is in range and this item's.
        unsafe {
            let (key, mut triangle, mut fragment) = (self.keys.read(pixel), -1, Fragment::default());
            if key != 0 {
                let place = self.frame.locate(pixel as u32);
                triangle = key as i32;
                if let Some((_, corners)) = self.mesh.fetch(place.image, key as u32) {
                    fragment = Sample::new(&corners, &self.frame, place).fragment();
                }
            }
            if self.triangles.is_present() {
                self.triangles.write(pixel, triangle);
            }
            if self.bary.is_present() {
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
    const ROWS_PER_TASK: usize = 16;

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

    #[inline(always)]
    unsafe fn scatter(&self, image: u32, vertices: [u32; 3], gradient: [f32; 12]) {
        for k in 0..3 {
            let corner = [gradient[4 * k], gradient[4 * k + 1], gradient[4 * k + 2], gradient[4 * k + 3]];
            // SAFETY: the caller passes an image and vertices in range.
            unsafe { self.d_positions.add_wide(self.mesh.offset(image, vertices[k]), corner) }
        }
    }
}

impl Kernel for RasterizeBackward {
    const THREADS: u32 = 128;

    fn blocks(&self) -> usize {
        self.frame.pixels.div_ceil(Self::THREADS) as usize
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let pixel = thread::block_idx() * Self::THREADS + thread::thread_idx();
        // SAFETY: only pixels in range are read, `fetch` checks the indices, and the whole warp reaches each exchange.
        unsafe {
            let triangle = if pixel < self.frame.pixels { self.triangles.read(pixel as usize) } else { -1 } as u32;
            if warp::ballot(triangle < self.mesh.triangles) == 0 {
                return;
            }
            let (place, mut vertices, mut gradient) = (self.frame.locate(pixel), None, [0.0; 12]);
            // Lanes without a triangle stay apart, so that they do not lengthen the merge.
            let mut run = !(pixel & 1);
            if triangle < self.mesh.triangles {
                let upstream = self.upstream(pixel as usize);
                if let Some((indices, corners)) = self.mesh.fetch(place.image, triangle) {
                    gradient = Sample::new(&corners, &self.frame, place).backward(&upstream);
                    (vertices, run) = (Some(indices), triangle | place.image << 31);
                }
            }
            if warp::merge_runs(run, &mut gradient)
                && let Some(vertices) = vertices
            {
                self.scatter(place.image, vertices, gradient);
            }
        }
    }

    fn tasks(&self) -> usize {
        (self.frame.images as usize * self.frame.height as usize).div_ceil(Self::ROWS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let width = self.frame.width as usize;
        for line in task_range(task, Self::ROWS_PER_TASK, self.frame.images as usize * self.frame.height as usize) {
            let mut place = self.frame.locate((line * width) as u32);
            // SAFETY: the row is in range, and `fetch` checks the indices.
            unsafe {
                for run in self.triangles.slice(line * width..(line + 1) * width).chunk_by(i32::eq) {
                    let end = place.column + run.len() as u32;
                    if let Some((vertices, corners)) = self.mesh.fetch(place.image, run[0] as u32) {
                        let mut sums = [0.0; 12];
                        while place.column < end {
                            let upstream = self.upstream(line * width + place.column as usize);
                            let gradient = Sample::new(&corners, &self.frame, place).backward(&upstream);
                            for slot in 0..12 {
                                sums[slot] += gradient[slot];
                            }
                            place.column += 1;
                        }
                        self.scatter(place.image, vertices, sums);
                    }
                    place.column = end;
                }
            }
        }
    }
}
