use gradiance_kernels::mesh::Neighbors;
use rayon::prelude::*;

use crate::call::Call;
use crate::error::{host_zeros, limit};
use crate::{Device, Result, Tensor, Triangle};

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
    /// [`Error::Limit`](crate::Error::Limit) past 2³¹ − 1 vertices or 2³⁰ − 1 edges.
    pub fn new(device: &Device, indices: &[Triangle], vertices: usize) -> Result<Self> {
        const OP: &str = "adjacency";
        let in_range = 0..limit(OP, "the number of vertices", vertices as u128, i32::MAX as usize)? as i32;
        let mut edges: Vec<[i32; 2]> = (indices.iter())
            .filter(|triangle| triangle.0.iter().all(|index| in_range.contains(index)))
            .flat_map(|&Triangle([a, b, c])| [[a, b], [b, a], [b, c], [c, b], [c, a], [a, c]])
            .filter(|[from, to]| from != to)
            .collect();
        edges.par_sort_unstable();
        edges.dedup();
        limit(OP, "the number of edges", edges.len() as u128 / 2, i32::MAX as usize / 2)?;

        let mut starts = host_zeros::<i32>(vertices + 1)?;
        edges.iter().for_each(|&[from, _]| starts[from as usize + 1] += 1);
        let max_degree = starts.iter().max().map_or(0, |&degree| degree as usize);
        (0..vertices).for_each(|vertex| starts[vertex + 1] += starts[vertex]);
        let list: Vec<i32> = edges.into_iter().map(|[_, to]| to).collect();
        Ok(Self {
            starts: device.upload(&starts, [starts.len()])?,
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
