use gradiance_kernels::mesh::Neighbors;

use super::neighbor_lists::NeighborLists;
use crate::call::Call;
use crate::error::limit;
use crate::{Device, Result, Tensor, Triangle, View};

/// Which vertices share an edge, for [`LaplacianLoss`](super::LaplacianLoss) and
/// [`LaplacianSmooth`](super::LaplacianSmooth). Build it once, and reuse it while the vertices move.
#[derive(Debug)]
pub struct Adjacency {
    starts: Tensor<i32>,
    list: Tensor<i32>,
    max_degree: usize,
}

impl Adjacency {
    /// Lists the edges on the host, and uploads them. An edge counts once, however many triangles share it.
    ///
    /// # Errors
    /// [`Error::Limit`](crate::Error::Limit) past 2³¹ − 1 vertices or 2³⁰ − 1 edges, and
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) without 24 bytes for each triangle and 12 for each vertex.
    pub fn new(device: &Device, indices: &[Triangle], vertices: usize) -> Result<Self> {
        const OP: &str = "adjacency";
        let in_range = 0..limit(OP, "the number of vertices", vertices as u128, i32::MAX as usize)? as i32;
        let edges = || {
            (indices.iter())
                .filter(|triangle| triangle.0.iter().all(|index| in_range.contains(index)))
                .flat_map(|&Triangle([a, b, c])| [[a, b], [b, a], [b, c], [c, b], [c, a], [a, c]])
                .filter(|[from, to]| from != to)
        };
        let NeighborLists { starts, list, max_degree } = NeighborLists::new(vertices, edges)?;
        limit(OP, "the number of edges", list.len() as u128 / 2, i32::MAX as usize / 2)?;
        Ok(Self {
            starts: device.upload(&starts, [vertices + 1])?,
            list: device.upload(&list, [list.len()])?,
            max_degree,
        })
    }

    /// The number of vertices `V`.
    pub fn vertices(&self) -> usize {
        self.starts.shape()[0] - 1
    }

    /// The most neighbours that any vertex has.
    pub fn max_degree(&self) -> usize {
        self.max_degree
    }

    pub(super) fn bind<'a>(&'a self, call: &mut Call<'a>) -> Result<Neighbors> {
        Ok(Neighbors {
            starts: call.read("adjacency", self.starts.view(), &self.starts.shape())?,
            list: call.read("adjacency", self.list.view(), &self.list.shape())?,
            vertices: self.vertices(),
        })
    }
}

builder! {
    /// Which vertices share an edge, for the Laplacians. It downloads the indices.
    BuildAdjacency(BuildAdjacencyInputs {
        /// `[T]`.
        indices: View<'a, Triangle>,
        /// The number of vertices `V`.
        vertices: usize,
    }) as "adjacency"
    -> Adjacency = Adjacency::new(indices.device(), &indices.to_vec()?, vertices);
}
