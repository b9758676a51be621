//! Unit vectors at the vertices, from the sum of a vector of each triangle around them.
//!
//! The sums take four floats a vertex, so that adding to one is a single atomic. The fourth is the size of the terms.

use glam::Vec3;

use super::faces::{FaceVector, Sum};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output, Sink};
use crate::kernel::ItemKernel;
use crate::math::vector::Unit;

#[inline(always)]
fn padded(vector: Vec3) -> [f32; 4] {
    [vector.x, vector.y, vector.z, 0.0]
}

#[inline(always)]
fn unpadded([x, y, z, _]: [f32; 4]) -> Vec3 {
    Vec3::new(x, y, z)
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SumAtVertices<F> {
    pub faces: F,
    pub sums: Accumulator,
}

impl<F: FaceVector> ItemKernel for SumAtVertices<F> {
    fn items(&self) -> usize {
        self.faces.positions().triangles
    }

    #[inline(always)]
    unsafe fn item(&self, triangle: usize) {
        // SAFETY: the triangle is in range, and `rows` checks its indices.
        unsafe {
            let Some(rows) = self.faces.positions().rows(triangle) else { return };
            let Sum { vector, size } = self.faces.at(triangle, rows);
            for corner in 0..3 {
                self.sums.add_wide(4 * rows[corner], [vector.x, vector.y, vector.z, size]);
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SumAtVerticesBackward<F> {
    pub faces: F,
    pub d_sums: Input<f32>,
    /// Of the positions and of the texture coordinates.
    pub grads: [Accumulator; 2],
}

impl<F: FaceVector> ItemKernel for SumAtVerticesBackward<F> {
    // Left to itself, the assembler spills to save a few registers.
    const MIN_RESIDENT_BLOCKS: u32 = 4;

    fn items(&self) -> usize {
        self.faces.positions().triangles
    }

    #[inline(always)]
    unsafe fn item(&self, triangle: usize) {
        // SAFETY: the triangle is in range, and `rows` checks its indices.
        unsafe {
            let Some(rows) = self.faces.positions().rows(triangle) else { return };
            let d_sum = |corner: usize| unpadded(self.d_sums.read_wide(4 * rows[corner]));
            self.faces.backward(triangle, rows, d_sum(0) + d_sum(1) + d_sum(2), &self.grads);
        }
    }
}

/// A vertex's sum, made perpendicular to its normal and then normalised.
struct Projection {
    sum: Vec3,
    normal: Unit,
    result: Unit,
}

impl Projection {
    /// Absent normals read as zero, and so remove nothing.
    ///
    /// # Safety
    /// The vertex must be in range of both buffers, and no other thread may write its sum.
    #[inline(always)]
    unsafe fn at(vertex: usize, sums: Output<f32>, normals: Input<f32>) -> Self {
        // SAFETY: the caller passes a vertex of its own.
        let (sum, normal) = unsafe {
            (sums.read_wide(4 * vertex), if normals.is_present() { normals.read_array(3 * vertex) } else { [0.0; 3] })
        };
        let size = sum[3];
        let sum = unpadded(sum);
        let normal = Unit::of(normal.into());
        Self { sum, normal, result: Unit::of_sum(sum - normal.direction * normal.direction.dot(sum), size) }
    }

    /// The gradients of the sum and of the normal.
    #[inline(always)]
    fn backward(&self, d_result: Vec3) -> (Vec3, Vec3) {
        let d_flat = self.result.backward(d_result);
        let normal = self.normal.direction;
        let along = normal.dot(d_flat);
        (d_flat - normal * along, self.normal.backward(-(d_flat * normal.dot(self.sum) + self.sum * along)))
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Directions {
    pub sums: Output<f32>,
    pub normals: Input<f32>,
    pub directions: Output<f32>,
    pub vertices: usize,
}

impl ItemKernel for Directions {
    fn items(&self) -> usize {
        self.vertices
    }

    #[inline(always)]
    unsafe fn item(&self, vertex: usize) {
        // SAFETY: the vertex is in range and this item's.
        unsafe {
            let direction = Projection::at(vertex, self.sums, self.normals).result.direction;
            self.directions.write_array(3 * vertex, direction.to_array());
        }
    }
}

/// Replaces each sum by its gradient.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DirectionsBackward {
    pub sums: Output<f32>,
    pub normals: Input<f32>,
    pub d_directions: Input<f32>,
    pub d_normals: Sink,
    pub vertices: usize,
}

impl ItemKernel for DirectionsBackward {
    fn items(&self) -> usize {
        self.vertices
    }

    #[inline(always)]
    unsafe fn item(&self, vertex: usize) {
        // SAFETY: the vertex is in range and this item's.
        unsafe {
            let d_direction = self.d_directions.read_array(3 * vertex).into();
            let (d_sum, d_normal) = Projection::at(vertex, self.sums, self.normals).backward(d_direction);
            self.sums.write_wide(4 * vertex, padded(d_sum));
            self.d_normals.put(3 * vertex, d_normal.to_array());
        }
    }
}
