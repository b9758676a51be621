use gradiance_kernels::buffer::Output;
use gradiance_kernels::raster::{EdgeTable, FindWings, InsertEdges, MAX_TOPOLOGY_TRIANGLES, Mesh};

use super::scene;
use crate::call::Call;
use crate::{Result, Tensor, Triangle, View};

/// Which triangles of a mesh share each edge, for [`Antialias`](super::Antialias).
///
/// It depends on the indices alone, so build it once and keep it while the vertices move. Vertices are matched by
/// index and not by place: in a mesh that is not welded, every edge is a silhouette.
///
/// # Examples
/// ```
/// # use gradiance::*;
/// let quad = Device::cpu().upload(&[[0, 1, 2], [2, 1, 3]], [2])?;
/// let topology = raster::Topology::new(quad.view(), 4)?;
/// assert_eq!(topology.vertices(), 4);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Topology {
    wings: Tensor<Triangle>,
    vertices: usize,
}

impl Topology {
    const OP: &'static str = "antialias_topology";

    /// Builds the topology of `indices`, `[T]`, on their device, for a mesh of this many vertices.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless `indices` has one axis, and [`Error::Limit`](crate::Error::Limit)
    /// for more than 2²⁹ triangles.
    pub fn new(indices: View<'_, Triangle>, vertices: usize) -> Result<Self> {
        let wings = for_each_side(Self::OP, indices, vertices, find_wings)?;
        Ok(Self { wings, vertices })
    }

    /// `[T]`: for the edge opposite each corner, the far vertex of the triangle on its other side.
    ///
    /// It is -1 at a boundary, where more than two different triangles meet, and for a triangle that is not
    /// [valid](super). Winding, order and repeats of a triangle play no part.
    ///
    /// For this project's tests, and no part of the public API.
    #[doc(hidden)]
    pub fn wings(&self) -> View<'_, Triangle> {
        self.wings.view()
    }

    /// The number of vertices that it was built for.
    pub fn vertices(&self) -> usize {
        self.vertices
    }
}

builder! {
    /// Which triangles share each edge, for `antialias`.
    BuildTopology(BuildTopologyInputs {
        /// `[T]`.
        indices: View<'a, Triangle>,
        /// The number of vertices `V`.
        vertices: usize,
    }) as "antialias_topology"
    -> Topology = Topology::new(indices, vertices);
}

/// A number for each side of each triangle, from `find`, whose contract is that of [`insert_edges`].
pub(super) fn for_each_side(
    op: &'static str,
    indices: View<'_, Triangle>,
    vertices: usize,
    find: unsafe fn(&mut Call<'_>, Mesh, Output<i32>) -> Result<()>,
) -> Result<Tensor<Triangle>> {
    scene::triangle_count(op, indices, MAX_TOPOLOGY_TRIANGLES)?;
    let mut call = Call::new(op, indices.device());
    let mesh = scene::connectivity(op, &mut call, indices, vertices)?;
    indices.device().produce(indices.shape(), |sides| {
        let mut call = Call::new(op, indices.device());
        let sides = call.write("sides", sides, &indices.shape())?;
        // SAFETY: the outer call keeps the mesh alive, and there are three sides for each of its few enough triangles.
        unsafe { find(&mut call, mesh, sides)? };
        call.finish()
    })
}

/// # Safety
/// As for [`insert_edges`].
pub(super) unsafe fn find_wings(call: &mut Call<'_>, mesh: Mesh, wings: Output<i32>) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { insert_edges(call, mesh, wings).and_then(|table| call.launch(&FindWings(table))) }
}

/// # Safety
/// The mesh must be live on the call's device, and `wings` the call's own, with three for each triangle, of
/// which there are at most [`MAX_TOPOLOGY_TRIANGLES`].
pub(super) unsafe fn insert_edges(call: &mut Call<'_>, mesh: Mesh, wings: Output<i32>) -> Result<EdgeTable> {
    let sides = 3 * mesh.triangles as usize;
    // A small mesh takes as long as its longest run of collisions, so it gets a sparser table.
    let slots = (8 * sides).min(1 << 20).max(2 * sides);
    // One buffer, so that one pass clears both parts.
    let words = call.zeroed_scratch::<u32>(&[slots + sides])?;
    let part = |start, len| words.part(start, len);
    let table = EdgeTable { mesh, slots: part(0, slots), other_apexes: part(slots, sides), wings };
    // SAFETY: the caller's contract, and the table has the sizes that it states.
    unsafe { call.launch(&InsertEdges(table))? };
    Ok(table)
}
