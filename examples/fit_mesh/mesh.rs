//! A mesh on the device.

use anyhow::Result;
use gradiance::mesh::{FaceNormals, FaceNormalsInputs, VertexNormals, VertexNormalsInputs};
use gradiance::raster::Topology;
use gradiance::{Tensor, Triangle, Vec2, Vec3};

use crate::tensors::upload;

pub struct Mesh {
    /// Welded, so that antialiasing finds the true silhouettes.
    pub positions: Tensor<Vec3>,
    pub indices: Tensor<Triangle>,
    pub topology: Topology,
    pub uvs: Tensor<Vec2>,
    /// The same triangles, over vertices that are split at the seams.
    pub uv_indices: Tensor<Triangle>,
}

impl Mesh {
    pub fn new(positions: Tensor<Vec3>, indices: &[Triangle], uvs: &[Vec2], uv_indices: &[Triangle]) -> Result<Self> {
        let device = positions.device();
        let indices = upload(device, indices)?;
        Ok(Self {
            topology: Topology::new(indices.view(), positions.shape()[0])?,
            uvs: upload(device, uvs)?,
            uv_indices: upload(device, uv_indices)?,
            positions,
            indices,
        })
    }

    pub fn smooth_normals(&self) -> VertexNormals<'_> {
        VertexNormals::new(VertexNormalsInputs { positions: self.positions.view(), indices: self.indices.view() })
    }

    pub fn face_normals(&self) -> FaceNormals<'_> {
        FaceNormals::new(FaceNormalsInputs { positions: self.positions.view(), indices: self.indices.view() })
    }
}
