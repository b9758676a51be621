//! The mesh and the images, as all kernels of this family address them.

use glam::Vec3;

use crate::buffer::Input;
use crate::math::Divisor;
use crate::math::float::mul_rounded;

/// The most rows or columns: snapped coordinates must be exact in f32.
pub const MAX_EXTENT: usize = 1 << 15;
/// The most pixels in a batch: a pixel's number and one more bit must fit a word.
pub const MAX_PIXELS: usize = 1 << 31;

/// Clip-space `(x, y, z, w)` at corners 0, 1 and 2.
pub type Corners = [[f32; 4]; 3];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Mesh {
    /// `[images or 1, V, 4]`.
    pub positions: Input<f32>,
    /// `[triangles, 3]`.
    pub indices: Input<i32>,
    /// `V`, or 0 if all images share the positions.
    pub image_stride: usize,
    /// `V`, clamped to 2^31, so that no negative index is below it.
    pub vertices: u32,
    /// At most 2^31 - 2.
    pub triangles: u32,
}

impl Mesh {
    /// The vertices of a triangle, if they are distinct and in range.
    ///
    /// # Safety
    /// `triangle` must be below `triangles`.
    #[inline(always)]
    pub unsafe fn vertices_of(&self, triangle: u32) -> Option<[u32; 3]> {
        // SAFETY: the caller's contract.
        let [a, b, c] = unsafe { self.indices.read_array(triangle as usize * 3) };
        let vertices = [a as u32, b as u32, c as u32];
        self.is_valid(vertices).then_some(vertices)
    }

    #[inline(always)]
    pub fn is_valid(&self, [a, b, c]: [u32; 3]) -> bool {
        (a.max(b).max(c) < self.vertices) & (a != b) & (b != c) & (c != a)
    }

    /// The vertices of any triangle, unchecked. Those of one that does not exist are not valid.
    ///
    /// # Safety
    /// The indices must be live.
    #[inline(always)]
    pub unsafe fn listed(&self, triangle: u32) -> [u32; 3] {
        if triangle >= self.triangles {
            return [u32::MAX; 3];
        }
        // SAFETY: the triangle has been checked.
        let [a, b, c] = unsafe { self.indices.read_array(triangle as usize * 3) };
        [a as u32, b as u32, c as u32]
    }

    /// Where a vertex starts in `positions`, and in their gradient.
    #[inline(always)]
    pub fn offset(&self, image: u32, vertex: u32) -> usize {
        (image as usize * self.image_stride + vertex as usize) * 4
    }

    /// # Safety
    /// The image and the vertex must be in range.
    #[inline(always)]
    pub unsafe fn position(&self, image: u32, vertex: u32) -> [f32; 4] {
        // SAFETY: the caller's contract.
        unsafe { self.positions.read_wide(self.offset(image, vertex)) }
    }

    /// # Safety
    /// The image and the vertices must be in range.
    #[inline(always)]
    pub unsafe fn corners(&self, image: u32, [a, b, c]: [u32; 3]) -> Corners {
        // SAFETY: the caller's contract.
        unsafe { [self.position(image, a), self.position(image, b), self.position(image, c)] }
    }

    /// The vertices and the corners of a triangle, if it exists and is valid.
    ///
    /// # Safety
    /// The image must be in range.
    #[inline(always)]
    pub unsafe fn fetch(&self, image: u32, triangle: u32) -> Option<([u32; 3], Corners)> {
        if triangle >= self.triangles {
            return None;
        }
        // SAFETY: the triangle and its vertices have been checked.
        unsafe {
            let vertices = self.vertices_of(triangle)?;
            Some((vertices, self.corners(image, vertices)))
        }
    }
}

/// A batch of images, whose pixels are numbered in row-major order.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Frame {
    rows: Divisor,
    columns: Divisor,
    pub images: u32,
    pub height: u32,
    pub width: u32,
    pub pixels: u32,
    /// A pixel's width and height in normalised device coordinates.
    pub pixel_size: [f32; 2],
}

#[derive(Clone, Copy)]
pub struct Place {
    pub image: u32,
    pub row: u32,
    pub column: u32,
}

impl Frame {
    /// The sizes must be within [`MAX_EXTENT`] and [`MAX_PIXELS`].
    pub fn new([images, height, width]: [usize; 3]) -> Self {
        let pixels = (images * height * width) as u32;
        Self {
            rows: Divisor::new(height),
            columns: Divisor::new(width),
            images: if pixels == 0 { 0 } else { images as u32 },
            height: height as u32,
            width: width as u32,
            pixels,
            pixel_size: [2.0 / width as f32, 2.0 / height as f32],
        }
    }

    #[inline(always)]
    pub fn locate(&self, pixel: u32) -> Place {
        let (line, column) = self.columns.div_rem32(pixel);
        let (image, row) = self.rows.div_rem32(line);
        Place { image, row, column }
    }

    /// A pixel's centre, in pixels from the middle of its image.
    #[inline(always)]
    pub fn centre(&self, place: Place) -> [f32; 2] {
        let offset = |index: u32, extent: u32| (2 * index as i32 + 1 - extent as i32) as f32 * 0.5;
        [offset(place.column, self.width), offset(place.row, self.height)]
    }
}

/// A power of two that brings the largest `|w|` near 1, so that products of coordinates stay in range at any scale.
#[inline(always)]
pub fn unit_scale(corners: &Corners) -> f32 {
    const EXPONENT: u32 = 0x7f80_0000;
    let exponent = |corner: usize| corners[corner][3].to_bits() & EXPONENT;
    f32::from_bits(0x7f00_0000 - exponent(0).max(exponent(1)).max(exponent(2)).min(0x7e80_0000))
}

/// `a × b` with the same bits on both devices, and exactly 0 if `a = b`.
#[inline(always)]
pub fn cross_rounded(a: Vec3, b: Vec3) -> Vec3 {
    Vec3::new(
        mul_rounded(a.y, b.z) - mul_rounded(a.z, b.y),
        mul_rounded(a.z, b.x) - mul_rounded(a.x, b.z),
        mul_rounded(a.x, b.y) - mul_rounded(a.y, b.x),
    )
}
