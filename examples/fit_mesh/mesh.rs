//! A mesh on the device.

use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use gradiance::autodiff::Var;
use gradiance::mesh::{FaceNormals, VertexNormals};
use gradiance::raster::{Topology, TriangleNeighbors};
use gradiance::{Triangle, Vec2, Vec3};

use crate::tensors::upload;

/// The operator that smooths outlines, and so gives them their gradient.
#[derive(Clone, Copy, ValueEnum)]
pub enum Antialiasing {
    /// `Antialias`, by nvdiffrast's rule, which misses the outline of small triangles.
    Silhouettes,
    /// `AntialiasEdges`, whose gradient is true at any tessellation.
    Edges,
}

/// What each kind of [`Antialiasing`] knows of the triangles.
pub enum Connectivity {
    Silhouettes(Arc<Topology>),
    Edges(Arc<TriangleNeighbors>),
}

pub struct Mesh {
    /// Welded, so that antialiasing finds the true silhouettes.
    pub positions: Var<Vec3>,
    pub indices: Var<Triangle>,
    pub connectivity: Connectivity,
    pub uvs: Var<Vec2>,
    /// The same triangles, over vertices that are split at the seams.
    pub uv_indices: Var<Triangle>,
}

impl Mesh {
    pub fn new(
        positions: Var<Vec3>,
        indices: &[Triangle],
        uvs: &[Vec2],
        uv_indices: &[Triangle],
        antialiasing: Antialiasing,
    ) -> Result<Self> {
        let device = &positions.device()?;
        let vertices = positions.shape()?[0];
        let indices = device.upload(indices, [indices.len()])?;
        let connectivity = match antialiasing {
            Antialiasing::Silhouettes => Connectivity::Silhouettes(Topology::new(indices.view(), vertices)?.into()),
            Antialiasing::Edges => Connectivity::Edges(TriangleNeighbors::new(indices.view(), vertices)?.into()),
        };
        Ok(Self {
            positions,
            indices: indices.into(),
            connectivity,
            uvs: upload(device, uvs)?,
            uv_indices: upload(device, uv_indices)?,
        })
    }

    pub fn smooth_normals(&self) -> Result<Var<Vec3>> {
        Ok(VertexNormals::of(&self.positions, &self.indices).run()?)
    }

    pub fn face_normals(&self) -> Result<Var<Vec3>> {
        Ok(FaceNormals::of(&self.positions, &self.indices).run()?)
    }
}
