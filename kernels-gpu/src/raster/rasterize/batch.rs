//! The CPU's walk over covered pixels: it gathers them into an array for each scalar, so that the maths vectorises.

use core::ops::Range;

use super::barycentric::Sample;
use crate::raster::scene::{Frame, Mesh, Place};

pub const LANES: usize = 32;

/// A value for each lane, for each of `N` scalars.
type Lanes<const N: usize> = [[f32; LANES]; N];

#[inline(always)]
pub fn set_lane<const N: usize>(lanes: &mut Lanes<N>, lane: usize, values: [f32; N]) {
    for scalar in 0..N {
        lanes[scalar][lane] = values[scalar];
    }
}

pub struct Batch {
    remaining: Range<usize>,
    /// Of the first pixel remaining.
    place: Place,
    /// The lanes in use. The others hold stale values, which are harmless to compute with.
    pub len: usize,
    pub pixels: [usize; LANES],
    pub images: [u32; LANES],
    pub vertices: [[u32; 3]; LANES],
    corners: [Lanes<4>; 3],
    centres: Lanes<2>,
}

impl Batch {
    #[inline(always)]
    pub fn new(frame: &Frame, pixels: Range<usize>) -> Self {
        Self {
            place: frame.locate(pixels.start as u32),
            remaining: pixels,
            len: 0,
            pixels: [0; LANES],
            images: [0; LANES],
            vertices: [[0; 3]; LANES],
            corners: [[[0.0; LANES]; 4]; 3],
            centres: [[0.0; LANES]; 2],
        }
    }

    /// Takes the next pixels that show a valid triangle, and says whether there were any.
    ///
    /// # Safety
    /// The pixels must lie in the frame, and the mesh have positions for all its images.
    #[inline(always)]
    pub unsafe fn refill(&mut self, mesh: &Mesh, frame: &Frame, triangle_at: impl Fn(usize) -> u32) -> bool {
        let mut lane = 0;
        let mut pixel = self.remaining.start;
        let mut place = self.place;
        while lane < LANES && pixel < self.remaining.end {
            // SAFETY: the caller's contract.
            if let Some((vertices, corners)) = unsafe { mesh.fetch(place.image, triangle_at(pixel)) } {
                (self.pixels[lane], self.images[lane], self.vertices[lane]) = (pixel, place.image, vertices);
                set_lane(&mut self.centres, lane, frame.centre(place));
                for k in 0..3 {
                    set_lane(&mut self.corners[k], lane, corners[k]);
                }
                lane += 1;
            }
            pixel += 1;
            place.column += 1;
            if place.column == frame.width {
                place = frame.locate(pixel as u32);
            }
        }
        (self.len, self.remaining.start, self.place) = (lane, pixel, place);
        lane > 0
    }

    #[inline(always)]
    pub fn sample(&self, frame: &Frame, lane: usize) -> Sample {
        let [a, b, c] = &self.corners;
        let corner = |[x, y, z, w]: &Lanes<4>| [x[lane], y[lane], z[lane], w[lane]];
        Sample::new(&[corner(a), corner(b), corner(c)], frame, [self.centres[0][lane], self.centres[1][lane]])
    }
}
