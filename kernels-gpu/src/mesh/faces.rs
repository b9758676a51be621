//! Vectors that belong to one triangle: its area vector, its normal and its tangent.

use glam::{Vec2, Vec3};

use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output};
use crate::kernel::ItemKernel;
use crate::math::float::mul_rounded;
use crate::math::vector::{Unit, cross_backward};

/// `triangles` index triples into `vertices` rows of `values`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Corners {
    pub indices: Input<i32>,
    pub values: Input<f32>,
    pub triangles: usize,
    pub vertices: usize,
}

impl Corners {
    /// The rows at a triangle's corners, unless one is out of range.
    ///
    /// # Safety
    /// `triangle` must be in range.
    #[inline(always)]
    pub unsafe fn rows(&self, triangle: usize) -> Option<[usize; 3]> {
        // SAFETY: the caller's contract. A negative index becomes one that is past any buffer.
        let [a, b, c] = unsafe { self.indices.read_array(3 * triangle) };
        let (a, b, c) = (a as usize, b as usize, c as usize);
        ((a < self.vertices) & (b < self.vertices) & (c < self.vertices)).then_some([a, b, c])
    }

    /// The edges from corner 0 to corners 1 and 2, for rows of `N` floats that are in range.
    ///
    /// # Safety
    /// The rows must be in range.
    #[inline(always)]
    unsafe fn edges<const N: usize, V>(&self, rows: [usize; 3]) -> (V, V)
    where
        V: From<[f32; N]> + core::ops::Sub<Output = V> + Copy,
    {
        // SAFETY: the caller's contract.
        let corner = |row: usize| V::from(unsafe { self.values.read_array(N * row) });
        let origin = corner(rows[0]);
        (corner(rows[1]) - origin, corner(rows[2]) - origin)
    }
}

/// Adjoint of [`Corners::edges`], for the `N` floats at each corner's place in `grad`.
///
/// # Safety
/// If `grad` is wanted, the `N` floats at each place must be in bounds.
#[inline(always)]
unsafe fn edges_backward<const N: usize>(grad: &Accumulator, places: [usize; 3], first: [f32; N], second: [f32; N]) {
    // SAFETY: the caller passes places that are in range.
    unsafe {
        grad.add::<N>(places[0], core::array::from_fn(|lane| -(first[lane] + second[lane])));
        grad.add(places[1], first);
        grad.add(places[2], second);
    }
}

/// A sum of products, and the sum of their magnitudes.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub vector: Vec3,
    pub size: f32,
}

impl Sum {
    #[inline(always)]
    fn difference(first: Vec3, second: Vec3) -> Self {
        Self { vector: first - second, size: (first.abs() + second.abs()).element_sum() }
    }

    #[inline(always)]
    pub fn unit(self) -> Unit {
        Unit::of_sum(self.vector, self.size)
    }
}

/// A vector for each triangle, with its adjoint.
pub trait FaceVector: Copy + Sync {
    fn positions(&self) -> &Corners;

    /// # Safety
    /// `rows` must be what [`Corners::rows`] gives for `triangle` and the positions.
    unsafe fn at(&self, triangle: usize, rows: [usize; 3]) -> Sum;

    /// # Safety
    /// As for [`FaceVector::at`]. `grads` are those of the positions and of the texture coordinates.
    unsafe fn backward(&self, triangle: usize, rows: [usize; 3], d_out: Vec3, grads: &[Accumulator; 2]);
}

/// The normal times twice the area.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Area(pub Corners);

impl FaceVector for Area {
    #[inline(always)]
    fn positions(&self) -> &Corners {
        &self.0
    }

    #[inline(always)]
    unsafe fn at(&self, _: usize, rows: [usize; 3]) -> Sum {
        // SAFETY: the caller's contract.
        let (first, second) = unsafe { self.0.edges::<3, Vec3>(rows) };
        // Unfused, so that equal edges give exactly no area.
        let products =
            |a: Vec3, b: Vec3| Vec3::new(mul_rounded(a.y, b.z), mul_rounded(a.z, b.x), mul_rounded(a.x, b.y));
        Sum::difference(products(first, second), products(second, first))
    }

    #[inline(always)]
    unsafe fn backward(&self, _: usize, rows: [usize; 3], d_out: Vec3, grads: &[Accumulator; 2]) {
        // SAFETY: the caller's contract.
        unsafe {
            let (first, second) = self.0.edges(rows);
            let (d_first, d_second) = cross_backward(first, second, d_out);
            edges_backward(&grads[0], rows.map(|row| 3 * row), d_first.into(), d_second.into());
        }
    }
}

#[inline(always)]
fn determinant(first: Vec2, second: Vec2) -> f32 {
    mul_rounded(first.x, second.y) - mul_rounded(first.y, second.x)
}

/// `∂position/∂u` times twice the area in the texture, a product that needs no division by that area.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tangent {
    pub positions: Corners,
    pub uvs: Corners,
}

impl Tangent {
    /// The texture rows, the steps in `v` along both edges, and the winding in the texture; `None` without an area.
    ///
    /// # Safety
    /// The triangle must be in range.
    #[inline(always)]
    unsafe fn chart(&self, triangle: usize) -> Option<([usize; 3], Vec2, f32)> {
        // SAFETY: the caller passes a triangle in range, and `rows` checks its indices.
        let rows = unsafe { self.uvs.rows(triangle)? };
        // SAFETY: as above.
        let (first, second) = unsafe { self.uvs.edges(rows) };
        let area = determinant(first, second);
        (area != 0.0).then_some((rows, Vec2::new(first.y, second.y), 1.0f32.copysign(area)))
    }
}

impl FaceVector for Tangent {
    #[inline(always)]
    fn positions(&self) -> &Corners {
        &self.positions
    }

    #[inline(always)]
    unsafe fn at(&self, triangle: usize, rows: [usize; 3]) -> Sum {
        // SAFETY: the caller's contract.
        unsafe {
            let Some((_, steps, winding)) = self.chart(triangle) else { return Sum::default() };
            let (first, second) = self.positions.edges::<3, Vec3>(rows);
            Sum::difference(first * (steps.y * winding), second * (steps.x * winding))
        }
    }

    #[inline(always)]
    unsafe fn backward(&self, triangle: usize, rows: [usize; 3], d_out: Vec3, grads: &[Accumulator; 2]) {
        // SAFETY: the caller's contract.
        unsafe {
            let Some((uv_rows, steps, winding)) = self.chart(triangle) else { return };
            let (first, second) = self.positions.edges(rows);
            let d_out = d_out * winding;
            edges_backward(&grads[0], rows.map(|row| 3 * row), (d_out * steps.y).into(), (d_out * -steps.x).into());
            // Only the winding depends on `u`.
            edges_backward(&grads[1], uv_rows.map(|row| 2 * row + 1), [-d_out.dot(second)], [d_out.dot(first)]);
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FaceNormals {
    pub area: Area,
    pub normals: Output<f32>,
}

impl ItemKernel for FaceNormals {
    fn items(&self) -> usize {
        self.area.0.triangles
    }

    #[inline(always)]
    unsafe fn item(&self, triangle: usize) {
        // SAFETY: the triangle is in range and this item's, and `rows` checks its indices.
        unsafe {
            let area = self.area.0.rows(triangle).map_or(Sum::default(), |rows| self.area.at(triangle, rows));
            self.normals.write_array(3 * triangle, area.unit().direction.to_array());
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FaceNormalsBackward {
    pub area: Area,
    pub d_normals: Input<f32>,
    pub d_positions: Accumulator,
}

impl ItemKernel for FaceNormalsBackward {
    fn items(&self) -> usize {
        self.area.0.triangles
    }

    #[inline(always)]
    unsafe fn item(&self, triangle: usize) {
        // SAFETY: the triangle is in range, and `rows` checks its indices.
        unsafe {
            let d_normal = self.d_normals.read_array(3 * triangle).into();
            let Some(rows) = self.area.0.rows(triangle) else { return };
            let d_area = self.area.at(triangle, rows).unit().backward(d_normal);
            self.area.backward(triangle, rows, d_area, &[self.d_positions, Accumulator::SKIP]);
        }
    }
}
