//! The uniform Laplacian of a mesh: a penalty on it, and smoothing by it. Each vertex gathers, so nothing is atomic.

use glam::Vec3;

use crate::buffer::{Input, Output, Sink};
use crate::kernel::ItemKernel;
use crate::math::float;

/// Vertex `v` is joined to `list[starts[v]..starts[v + 1]]`, and each of those to it. The host builds both in range.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Neighbors {
    pub starts: Input<i32>,
    pub list: Input<i32>,
    pub vertices: usize,
}

impl Neighbors {
    /// The sum of `values − origin` over the neighbours of a vertex in range, and their number.
    ///
    /// # Safety
    /// The vertex must be in range, and `values` have a vector for each vertex.
    #[inline(always)]
    unsafe fn sum(&self, vertex: usize, values: Input<f32>, origin: Vec3) -> (Vec3, f32) {
        // SAFETY: the tables are in range, and `values` has a vector for each vertex.
        unsafe {
            let [first, end] = self.starts.read_array(vertex);
            let mut sum = Vec3::ZERO;
            if values.is_present() {
                for slot in first as usize..end as usize {
                    sum += Vec3::from(values.read_array(3 * self.list.read(slot) as usize)) - origin;
                }
            }
            (sum, (end - first) as f32)
        }
    }
}

/// Each vertex's term of the loss, or what [`LaplacianTermsBackward`] needs of it. Both outputs are optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaplacianTerms {
    pub neighbors: Neighbors,
    pub positions: Input<f32>,
    pub terms: Output<f32>,
    /// The derivative of each vertex's term by the position of any one neighbour.
    pub pulls: Output<f32>,
}

impl ItemKernel for LaplacianTerms {
    fn items(&self) -> usize {
        self.neighbors.vertices
    }

    #[inline(always)]
    unsafe fn item(&self, vertex: usize) {
        // SAFETY: the vertex is in range and this item's.
        unsafe {
            // Summing differences keeps the digits of a mesh that lies far from the origin.
            let (sum, degree) =
                self.neighbors.sum(vertex, self.positions, self.positions.read_array(3 * vertex).into());
            let share = float::recip(degree.max(1.0));
            let scale = float::recip(self.neighbors.vertices as f32);
            let offset = sum * share;
            if self.terms.is_present() {
                self.terms.write(vertex, offset.dot(offset) * scale);
            }
            if self.pulls.is_present() {
                self.pulls.write_array(3 * vertex, (offset * (2.0 * scale * share)).to_array());
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaplacianTermsBackward {
    pub neighbors: Neighbors,
    pub pulls: Input<f32>,
    pub d_loss: Input<f32>,
    pub d_positions: Sink,
}

impl ItemKernel for LaplacianTermsBackward {
    fn items(&self) -> usize {
        self.neighbors.vertices
    }

    #[inline(always)]
    unsafe fn item(&self, vertex: usize) {
        // SAFETY: the vertex is in range and this item's.
        unsafe {
            let (sum, _) = self.neighbors.sum(vertex, self.pulls, self.pulls.read_array(3 * vertex).into());
            self.d_positions.put(3 * vertex, (sum * self.d_loss.read(0)).to_array());
        }
    }
}

/// The weight of each step of [`Relax`]. Golub and Varga, "Chebyshev semi-iterative methods", Numer. Math. 3, 1961.
pub fn chebyshev_weights(strength: f32, max_degree: usize) -> impl Iterator<Item = f32> {
    // No eigenvalue of the Jacobi step is larger than its largest row sum.
    let coupling = f64::from(strength) * max_degree as f64;
    let radius = coupling / (1.0 + coupling);
    let next = move |weight: &f64| Some(1.0 / (1.0 - 0.25 * radius * radius * weight));
    core::iter::once(1.0).chain(core::iter::successors(Some(2.0), next).skip(1).map(|weight| weight as f32))
}

/// One accelerated Jacobi step on `(I + strength L) y = values`. Absent iterates are zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Relax {
    pub neighbors: Neighbors,
    pub values: Input<f32>,
    pub current: Input<f32>,
    /// The iterate before `current`. `next` may be the same memory.
    pub previous: Output<f32>,
    pub next: Sink,
    pub strength: f32,
    pub weight: f32,
}

impl ItemKernel for Relax {
    fn items(&self) -> usize {
        self.neighbors.vertices
    }

    #[inline(always)]
    unsafe fn item(&self, vertex: usize) {
        // SAFETY: the vertex is in range, and its `previous` and `next` are this item's.
        unsafe {
            let value = Vec3::from(self.values.read_array(3 * vertex));
            let lane = |lane| if self.previous.is_present() { self.previous.read(3 * vertex + lane) } else { 0.0 };
            let previous = Vec3::new(lane(0), lane(1), lane(2));
            let (sum, degree) = self.neighbors.sum(vertex, self.current, Vec3::ZERO);
            let jacobi = (value + sum * self.strength) * float::recip(1.0 + self.strength * degree);
            self.next.put(3 * vertex, (previous + (jacobi - previous) * self.weight).to_array());
        }
    }
}
