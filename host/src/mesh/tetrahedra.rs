use gradiance_kernels::surfaces::Grid;

use super::neighbor_lists::NeighborLists;
use crate::call::{Call, require_shape};
use crate::error::{limit, require};
use crate::host_memory::host_zeros;
use crate::{Device, Result, Tensor, Vec3, View};

/// Each has two slots for triangles, which are counted in an `i32`.
const MAX_TETRAHEDRA: usize = i32::MAX as usize / 2;

/// A regular grid over `[-1, 1]³`, on the host, with each cell cut into six right-handed tetrahedra.
///
/// They are the paths along the cell's edges from its lowest corner to its highest, so neighbouring cells agree on the
/// diagonals of their faces.
///
/// # Examples
/// ```
/// let grid = gradiance::mesh::TetrahedralGrid::new([3, 3, 2])?;
/// assert_eq!((grid.positions.len(), grid.tetrahedra.len()), (18, 24));
/// # Ok::<(), gradiance::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TetrahedralGrid {
    /// The nodes, with z changing fastest.
    pub positions: Vec<Vec3>,
    /// Their corners, cell after cell in the same order.
    pub tetrahedra: Vec<[i32; 4]>,
}

impl TetrahedralGrid {
    /// With this many nodes along x, y and z.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an axis with fewer than 2 nodes,
    /// [`Error::Limit`](crate::Error::Limit) past 2³⁰ − 1 tetrahedra, and
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) without 108 bytes for each node.
    pub fn new(nodes: [usize; 3]) -> Result<Self> {
        const OP: &str = "tetrahedral_grid";
        require(OP, "nodes", nodes, nodes.iter().all(|&count| count >= 2), "at least 2 along each axis")?;
        let cells = nodes.map(|count| count - 1);
        let count = cells.iter().fold(6u128, |product, &count| product.saturating_mul(count as u128));
        let mut tetrahedra = host_zeros(limit(OP, "the number of tetrahedra", count, MAX_TETRAHEDRA)?)?;
        let mut positions = host_zeros(nodes.iter().product())?;
        let place = |index: usize, [_, rows, columns]: [usize; 3]| {
            [index / columns / rows, index / columns % rows, index % columns]
        };
        for (node, position) in positions.iter_mut().enumerate() {
            let steps = place(node, nodes);
            *position = Vec3::from([0, 1, 2].map(|axis| (2.0 * steps[axis] as f64 / cells[axis] as f64 - 1.0) as f32));
        }
        let [x, y, z] = [nodes[1] * nodes[2], nodes[2], 1].map(|stride| stride as i32);
        // The two corners between the lowest and the highest. Those of an odd order of the axes are swapped.
        let paths = [[x, x + y], [x + z, x], [x + y, y], [y, y + z], [z, x + z], [y + z, z]];
        for (cell, six) in tetrahedra.as_chunks_mut::<6>().0.iter_mut().enumerate() {
            let [i, j, k] = place(cell, cells).map(|steps| steps as i32);
            let lowest = i * x + j * y + k * z;
            *six = paths.map(|[second, third]| [0, second, third, x + y + z].map(|offset| lowest + offset));
        }
        Ok(Self { positions, tetrahedra })
    }
}

/// Tetrahedra with their edges sorted, for [`MarchingTetrahedra`](super::MarchingTetrahedra). Build it once, and reuse
/// it while positions and distances change.
#[derive(Debug)]
pub struct Tetrahedra {
    corners: Tensor<i32>,
    edges: Tensor<i32>,
    starts: Tensor<i32>,
}

impl Tetrahedra {
    const OP: &'static str = "tetrahedra";

    /// Lists the edges on the host, and uploads them. A tetrahedron with a corner outside `0..nodes`, or with the same
    /// corner twice, is left out.
    ///
    /// # Errors
    /// [`Error::Limit`](crate::Error::Limit) past 2³⁰ − 1 tetrahedra or 2³¹ − 1 nodes or edges, and
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) without 40 bytes for each tetrahedron, 12 for each node and 8
    /// for each edge.
    pub fn new(device: &Device, tetrahedra: &[[i32; 4]], nodes: usize) -> Result<Self> {
        Self::check_sizes(tetrahedra.len(), nodes)?;
        let is_valid = |corners: &&[i32; 4]| {
            (0..4).all(|at| (0..nodes as i32).contains(&corners[at]) && !corners[..at].contains(&corners[at]))
        };
        let mut valid = host_zeros::<[i32; 4]>(tetrahedra.len())?;
        valid.clear();
        valid.extend(tetrahedra.iter().filter(is_valid));

        let sides = |&[a, b, c, d]: &[i32; 4]| [[a, b], [a, c], [a, d], [b, c], [b, d], [c, d]];
        let rising = || valid.iter().flat_map(sides).map(|[from, to]| [from.min(to), from.max(to)]);
        let NeighborLists { starts, list, .. } = NeighborLists::new(nodes, rising)?;
        let mut edges = host_zeros(limit(Self::OP, "the number of edges", list.len() as u128, i32::MAX as usize)?)?;
        for (node, bounds) in starts.windows(2).enumerate() {
            (bounds[0] as usize..bounds[1] as usize).for_each(|edge| edges[edge] = [node as i32, list[edge]]);
        }
        Ok(Self {
            corners: device.upload(valid.as_flattened(), [valid.len(), 4])?,
            edges: device.upload(edges.as_flattened(), [edges.len(), 2])?,
            starts: device.upload(&starts, [nodes + 1])?,
        })
    }

    fn check_sizes(tetrahedra: usize, nodes: usize) -> Result<()> {
        limit(Self::OP, "the number of nodes", nodes as u128, i32::MAX as usize)?;
        limit(Self::OP, "the number of tetrahedra", tetrahedra as u128, MAX_TETRAHEDRA).map(drop)
    }

    fn download(tetrahedra: View<'_, i32>, nodes: usize) -> Result<Self> {
        let shape = tetrahedra.shape();
        require_shape(Self::OP, "tetrahedra", shape, matches!(shape[..], [_, 4]), "[T, 4]")?;
        Self::check_sizes(shape[0], nodes)?;
        Self::new(tetrahedra.device(), tetrahedra.to_vec()?.as_chunks().0, nodes)
    }

    /// The number of nodes `V`.
    pub fn nodes(&self) -> usize {
        self.starts.shape()[0] - 1
    }

    /// `[K, 2]`: each edge once, from its lower node to its higher, sorted.
    pub fn edges(&self) -> View<'_, i32> {
        self.edges.view()
    }

    pub(super) fn bind<'a>(&'a self, call: &mut Call<'a>, distances: View<'a, f32>) -> Result<Grid> {
        Ok(Grid {
            corners: call.read("tetrahedra", self.corners.view(), &self.corners.shape())?,
            tetrahedra: self.corners.shape()[0],
            edges: call.read("tetrahedra", self.edges.view(), &self.edges.shape())?,
            starts: call.read("tetrahedra", self.starts.view(), &self.starts.shape())?,
            distances: call.read("distances", distances, &[self.nodes()])?,
        })
    }
}

builder! {
    /// Tetrahedra with their edges sorted, for `marching_tetrahedra`. It downloads the corners.
    BuildTetrahedra(BuildTetrahedraInputs {
        /// `[T, 4]`.
        tetrahedra: View<'a, i32>,
        /// The number of nodes `V`.
        nodes: usize,
    }) as "tetrahedra"
    -> Tetrahedra = Tetrahedra::download(tetrahedra, nodes);
}
