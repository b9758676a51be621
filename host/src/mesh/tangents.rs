use gradiance_kernels::mesh::Tangent;

use super::vertex_sums::{VertexSums, corners, open};
use crate::{Result, Tensor, Triangle, Vec2, Vec3, View, ViewMut};

operator! {
    /// The direction in which `u` grows at each vertex, `[V]`, perpendicular to its normal: the `tangent` that
    /// [`PrepareShadingNormal`](crate::shading::PrepareShadingNormal) needs for a normal map.
    ///
    /// ```text
    /// s = Σ A ∂position/∂u    n = unit(normal)    tangent = unit(s − n (n·s))
    /// ```
    ///
    /// The sum runs over the triangles around the vertex, and `A` is a triangle's area in the texture. One with no such
    /// area, or with an index out of range, adds nothing, and a vertex without any gives zero. Charts that meet at a
    /// vertex are averaged, and mirrored ones cancel: split the vertices along such seams. Where only rounding error is
    /// left, 2e-6 of the terms, the tangent is zero and passes no gradient.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless the tensors have the stated shapes,
    /// [`Error::Device`](crate::Error::Device) if devices differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::mesh::*;
    /// let cpu = Device::cpu();
    /// let (positions, indices) = (cpu.upload(&[Vec3::ZERO, Vec3::X, Vec3::Y], [3])?, cpu.upload(&[[0, 1, 2]], [1])?);
    /// let (normals, uvs) = (cpu.full(Vec3::Z, [3])?, cpu.upload(&[Vec2::ZERO, Vec2::Y, Vec2::X], [3])?);
    /// let op = VertexTangents::new(VertexTangentsInputs {
    ///     positions: positions.view(),
    ///     normals: normals.view(),
    ///     indices: indices.view(),
    ///     uvs: uvs.view(),
    ///     uv_indices: indices.view(),
    /// });
    /// assert_eq!(op.forward()?.to_vec()?, [Vec3::Y; 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct VertexTangents as "vertex_tangents";
    inputs VertexTangentsInputs {
        /// `[V]`. Gets a gradient.
        positions: View<'a, Vec3>,
        /// `[V]`, of any length. Gets a gradient.
        normals: View<'a, Vec3>,
        /// `[T]`, into `positions` and `normals`.
        indices: View<'a, Triangle>,
        /// Texture coordinates, `[U]`. Gets a gradient.
        uvs: View<'a, Vec2>,
        /// `[T]`, into `uvs`.
        uv_indices: View<'a, Triangle>,
    }
    output tangents: Vec3;
    backward VertexTangentsGrads<'a>, from [tangents];
}

grads!(VertexTangentsGrads for VertexTangents { positions: Vec3, normals: Vec3, uvs: Vec2 });

impl<'a> VertexTangents<'a> {
    fn sums(&self) -> Result<VertexSums<'a, Tangent>> {
        let VertexTangentsInputs { positions, normals, indices, uvs, uv_indices } = self.inputs;
        let (mut call, positions) = open(Self::OP, positions, indices)?;
        let uvs = corners(Self::OP, &mut call, ("uvs", uvs), ("uv_indices", uv_indices), positions.triangles)?;
        let normals = call.read("normals", normals, &[positions.vertices])?;
        Ok(VertexSums { call, faces: Tangent { positions, uvs }, normals })
    }

    /// Computes the tangents into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Vec3>> {
        self.inputs.positions.device().produce(self.inputs.positions.shape(), |tangents| self.forward_into(tangents))
    }

    /// Computes the tangents into an existing view.
    pub fn forward_into(&self, tangents: ViewMut<'_, Vec3>) -> Result<()> {
        self.sums()?.forward("tangents", tangents)
    }

    /// Turns `upstream`, the gradient of the tangents, into those asked for.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: VertexTangentsGrads<'_>) -> Result<()> {
        let mut sums = self.sums()?;
        let d_positions = sums.call.scattered("grads.positions", grads.positions, &[sums.vertices()])?;
        let d_uvs = sums.call.scattered("grads.uvs", grads.uvs, &[sums.faces.uvs.vertices])?;
        let d_normals = sums.call.sink("grads.normals", grads.normals, &[sums.vertices()])?;
        sums.backward(upstream, [d_positions, d_uvs], d_normals)
    }
}
