//! What normals and tangents share: reading corners, and both passes of a normalised sum over triangles.

use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::mesh::{Corners, Directions, DirectionsBackward, FaceVector};
use gradiance_kernels::mesh::{SumAtVertices, SumAtVerticesBackward};

use crate::call::{Call, Scattered, axes};
use crate::{Float, Result, Triangle, Vec3, View, ViewMut};

/// `values` `[V]` and the `indices` `[triangles]` into them, each with its name.
pub(super) fn corners<'a, T: Float>(
    op: &'static str,
    call: &mut Call<'a>,
    values: (&'static str, View<'a, T>),
    indices: (&'static str, View<'a, Triangle>),
    triangles: usize,
) -> Result<Corners> {
    let [vertices] = axes(op, values.0, values.1.shape(), ["V"])?;
    Ok(Corners {
        values: call.read(values.0, values.1, &[vertices])?,
        indices: call.read(indices.0, indices.1, &[triangles])?,
        triangles,
        vertices,
    })
}

/// Starts a call on a mesh.
pub(super) fn open<'a>(
    op: &'static str,
    positions: View<'a, Vec3>,
    indices: View<'a, Triangle>,
) -> Result<(Call<'a>, Corners)> {
    let [triangles] = axes(op, "indices", indices.shape(), ["T"])?;
    let mut call = Call::new(op, positions.device());
    let corners = corners(op, &mut call, ("positions", positions), ("indices", indices), triangles)?;
    Ok((call, corners))
}

/// The sum of `faces` at each vertex, made perpendicular to `normals` if present, and normalised. All of its buffers
/// come from `call`, with the sizes that the positions' corners state.
pub(super) struct VertexSums<'a, F> {
    pub call: Call<'a>,
    pub faces: F,
    pub normals: Input<f32>,
}

impl<'a, F: FaceVector> VertexSums<'a, F>
where
    SumAtVertices<F>: Entry,
    SumAtVerticesBackward<F>: Entry,
{
    pub fn vertices(&self) -> usize {
        self.faces.positions().vertices
    }

    fn sum(&mut self) -> Result<Output<f32>> {
        let faces = self.faces;
        let sums = self.call.scratch(&[self.vertices(), 4])?;
        let target = self.call.scattered_into(Sink::set(sums))?;
        // SAFETY: there is a padded sum for each vertex.
        unsafe { self.call.scatter([target], |[sums], _| SumAtVertices { faces, sums })? };
        Ok(sums)
    }

    pub fn forward(mut self, name: &'static str, output: ViewMut<'a, Vec3>) -> Result<()> {
        let vertices = self.vertices();
        let directions = self.call.write(name, output, &[vertices])?;
        let sums = self.sum()?;
        // SAFETY: every buffer has a row for each vertex.
        unsafe { self.call.launch(&Directions { sums, normals: self.normals, directions, vertices })? };
        self.call.finish()
    }

    /// `grads` are those of the positions and of the texture coordinates.
    pub fn backward(mut self, upstream: View<'a, Vec3>, grads: [Scattered; 2], d_normals: Sink) -> Result<()> {
        let faces = self.faces;
        let normals = self.normals;
        let vertices = self.vertices();
        let d_directions = self.call.read("upstream", upstream, &[vertices])?;
        let sums = self.sum()?;
        // SAFETY: each gradient has the shape of its input, and the other buffers a row for each vertex.
        unsafe {
            self.call.launch(&DirectionsBackward { sums, normals, d_directions, d_normals, vertices })?;
            self.call.scatter(grads, |grads, _| SumAtVerticesBackward { faces, d_sums: sums.as_input(), grads })?;
        }
        self.call.finish()
    }
}
