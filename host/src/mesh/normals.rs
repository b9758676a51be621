use gradiance_kernels::buffer::{Input, Sink};
use gradiance_kernels::mesh::{self as kernels, Area};

use super::vertex_sums::{VertexSums, open};
use crate::{Result, Tensor, Triangle, Vec3, View, ViewMut};

operator! {
    /// The normal `unit((p₁ − p₀) × (p₂ − p₀))` of each triangle, `[T]`: towards a viewer who sees its corners run
    /// anticlockwise. A triangle with no area but for rounding error, or with an index out of range, gives zero and no
    /// gradient.
    ///
    /// [`Gather`](crate::arithmetic::Gather) with the rasteriser's `triangle` carries them to the pixels.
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
    /// let op = FaceNormals::new(FaceNormalsInputs { positions: positions.view(), indices: indices.view() });
    /// assert_eq!(op.forward()?.item()?, Vec3::Z);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct FaceNormals as "face_normals";
    inputs FaceNormalsInputs {
        /// `[V]`. Gets a gradient.
        positions: View<'a, Vec3>,
        /// `[T]`.
        indices: View<'a, Triangle>,
    }
    output normals: Vec3;
    backward FaceNormalsGrads<'a>, from [normals];
}

grads!(FaceNormalsGrads for FaceNormals { positions: Vec3 });

impl FaceNormals<'_> {
    /// Computes the normals into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Vec3>> {
        self.inputs.positions.device().produce(self.inputs.indices.shape(), |normals| self.forward_into(normals))
    }

    /// Computes the normals into an existing view.
    pub fn forward_into(&self, normals: ViewMut<'_, Vec3>) -> Result<()> {
        let (mut call, corners) = open(Self::OP, self.inputs.positions, self.inputs.indices)?;
        let normals = call.write("normals", normals, &[corners.triangles])?;
        // SAFETY: the buffers have the sizes that `corners` states.
        unsafe { call.launch(&kernels::FaceNormals { area: Area(corners), normals })? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of the normals, into that of the positions.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: FaceNormalsGrads<'_>) -> Result<()> {
        let (mut call, corners) = open(Self::OP, self.inputs.positions, self.inputs.indices)?;
        let area = Area(corners);
        let d_normals = call.read("upstream", upstream, &[corners.triangles])?;
        let target = call.scattered("grads.positions", grads.positions, &[corners.vertices])?;
        // SAFETY: the buffers have the sizes that `corners` states.
        unsafe {
            call.scatter([target], |[d_positions], _| kernels::FaceNormalsBackward { area, d_normals, d_positions })?;
        }
        call.finish()
    }
}

operator! {
    /// The smooth normal of each vertex, `[V]`: those of the triangles around it, weighted by area.
    ///
    /// ```text
    /// normal = unit(Σ (p₁ − p₀) × (p₂ − p₀))
    /// ```
    ///
    /// A vertex that no triangle with an area uses gives zero and no gradient. So does one whose triangles cancel to
    /// within rounding error, 2e-6 of the terms, as the two sides of a sheet do. Edges must be between about 1e-9 and 1e9
    /// long, or the squared areas leave the range of f32.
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
    /// let op = VertexNormals::new(VertexNormalsInputs { positions: positions.view(), indices: indices.view() });
    /// assert_eq!(op.forward()?.to_vec()?, [Vec3::Z; 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct VertexNormals as "vertex_normals";
    inputs VertexNormalsInputs {
        /// `[V]`. Gets a gradient.
        positions: View<'a, Vec3>,
        /// `[T]`.
        indices: View<'a, Triangle>,
    }
    output normals: Vec3;
    backward VertexNormalsGrads<'a>, from [normals];
}

grads!(VertexNormalsGrads for VertexNormals { positions: Vec3 });

impl<'a> VertexNormals<'a> {
    fn sums(&self) -> Result<VertexSums<'a, Area>> {
        let (call, corners) = open(Self::OP, self.inputs.positions, self.inputs.indices)?;
        Ok(VertexSums { call, faces: Area(corners), normals: Input::ABSENT })
    }

    /// Computes the normals into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Vec3>> {
        self.inputs.positions.device().produce(self.inputs.positions.shape(), |normals| self.forward_into(normals))
    }

    /// Computes the normals into an existing view.
    pub fn forward_into(&self, normals: ViewMut<'_, Vec3>) -> Result<()> {
        self.sums()?.forward("normals", normals)
    }

    /// Turns `upstream`, the gradient of the normals, into that of the positions.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: VertexNormalsGrads<'_>) -> Result<()> {
        let mut sums = self.sums()?;
        let d_positions = sums.call.scattered("grads.positions", grads.positions, &[sums.vertices()])?;
        let d_uvs = sums.call.scattered_into(Sink::SKIP)?;
        sums.backward(upstream, [d_positions, d_uvs], Sink::SKIP)
    }
}
