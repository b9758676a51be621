use gradiance_kernels::buffer::Output;
use gradiance_kernels::raster::{FindTwins, Mesh, OfferTwins, TwinTable};

use super::topology::{for_each_side, insert_edges};
use crate::call::Call;
use crate::{Result, Tensor, Triangle, View};

/// The triangle beyond each edge of a mesh, for [`AntialiasEdges`](super::AntialiasEdges).
///
/// It depends on the indices alone, so build it once and keep it while the vertices move. Vertices are matched by
/// index and not by place. A surface ends at an edge with no other triangle, or with several different ones.
///
/// # Examples
/// ```
/// # use gradiance::*;
/// let quad = Device::cpu().upload(&[[0, 1, 2], [2, 1, 3]], [2])?;
/// let neighbors = raster::TriangleNeighbors::new(quad.view(), 4)?;
/// assert_eq!(neighbors.vertices(), 4);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct TriangleNeighbors {
    pub(super) twins: Tensor<Triangle>,
    vertices: usize,
}

impl TriangleNeighbors {
    const OP: &'static str = "triangle_neighbors";

    /// Finds the neighbours in `indices`, `[T]`, on their device, for a mesh of this many vertices.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless `indices` has one axis, and [`Error::Limit`](crate::Error::Limit)
    /// for more than 2²⁹ triangles.
    pub fn new(indices: View<'_, Triangle>, vertices: usize) -> Result<Self> {
        let twins = for_each_side(Self::OP, indices, vertices, find_twins)?;
        Ok(Self { twins, vertices })
    }

    /// The number of vertices that it was built for.
    pub fn vertices(&self) -> usize {
        self.vertices
    }
}

builder! {
    /// The triangle beyond each edge, for `antialias_edges`.
    BuildNeighbors(BuildNeighborsInputs {
        /// `[T]`.
        indices: View<'a, Triangle>,
        /// The number of vertices `V`.
        vertices: usize,
    }) as "triangle_neighbors"
    -> TriangleNeighbors = TriangleNeighbors::new(indices, vertices);
}

/// # Safety
/// As for [`insert_edges`].
pub(super) unsafe fn find_twins(call: &mut Call<'_>, mesh: Mesh, twins: Output<i32>) -> Result<()> {
    let offers = call.zeroed_scratch(&[mesh.triangles as usize, 3])?;
    // SAFETY: the caller's contract, and there is an offer for each side.
    unsafe {
        let table = TwinTable { edges: insert_edges(call, mesh, twins)?, offers };
        call.launch(&OfferTwins(table))?;
        call.launch(&FindTwins(table))
    }
}
