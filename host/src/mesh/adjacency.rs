use gradiance_kernels::mesh::Neighbors;

use crate::call::Call;
use crate::error::{host_zeros, limit};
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

        // A counting sort, after which each vertex's place is the end of its neighbours.
        let mut places = host_zeros::<usize>(vertices)?;
        edges().for_each(|[from, _]| places[from as usize] += 1);
        let total = places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        let mut list = host_zeros::<i32>(total)?;
        for [from, to] in edges() {
            list[places[from as usize]] = to;
            places[from as usize] += 1;
        }

        let mut starts = host_zeros::<i32>(vertices + 1)?;
        let (mut first, mut kept, mut max_degree) = (0, 0, 0);
        for (vertex, end) in places.into_iter().enumerate() {
            list[first..end].sort_unstable();
            let start = kept;
            for place in std::mem::replace(&mut first, end)..end {
                if kept == start || list[kept - 1] != list[place] {
                    list[kept] = list[place];
                    kept += 1;
                }
            }
            max_degree = max_degree.max(kept - start);
            starts[vertex + 1] = kept as i32;
        }
        limit(OP, "the number of edges", kept as u128 / 2, i32::MAX as usize / 2)?;
        Ok(Self {
            starts: device.upload(&starts, [vertices + 1])?,
            list: device.upload(&list[..kept], [kept])?,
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
