//! The functions that take what their plan is built from.

use std::sync::Arc;

use candle_core::{Error, Result, Tensor};
use gradiance::Triangle;
use gradiance::cubemap::{SpecularLobe, TexelArea};
use gradiance::mesh::LaplacianSmooth;

use crate::call::Call;
use crate::functions::{self, adjacency, diffuse_plan, specular_plan};
use crate::options::Options;

/// The side of a cube map, or the number of vertices. The operator checks the rest of the shape.
fn last_size(vectors: &Tensor) -> usize {
    vectors.dims().iter().nth_back(1).copied().unwrap_or(0)
}

fn edges(vertices: &Tensor, triangles: &[Triangle]) -> Result<Call> {
    let corners: Vec<i32> = triangles.iter().flat_map(|triangle| triangle.0).collect();
    adjacency(&Tensor::from_vec(corners, (triangles.len(), 3), vertices.device())?, last_size(vertices))
}

/// [`DiffuseCubemap`](gradiance::cubemap::DiffuseCubemap) on candle's tensors. It returns `filtered`.
pub fn diffuse_cubemap(radiance: &Tensor, area: TexelArea) -> Result<Tensor> {
    functions::diffuse_cubemap(radiance, &diffuse_plan(last_size(radiance), area)?)
}

/// [`SpecularCubemap`](gradiance::cubemap::SpecularCubemap) on candle's tensors. It returns `filtered`.
pub fn specular_cubemap(radiance: &Tensor, lobe: SpecularLobe, area: TexelArea) -> Result<Tensor> {
    let cos_cutoff = lobe.to_cos_cutoff().map_err(Error::wrap)?;
    let plan = specular_plan(last_size(radiance), lobe.roughness(), area, None, Some(cos_cutoff))?;
    functions::specular_cubemap(radiance, &plan)
}

/// [`LaplacianLoss`](gradiance::mesh::LaplacianLoss) on candle's tensors. It returns `loss`.
pub fn laplacian_loss(positions: &Tensor, triangles: Arc<[Triangle]>) -> Result<Tensor> {
    functions::laplacian_loss(positions, &edges(positions, &triangles)?)
}

/// [`LaplacianSmooth`] on candle's tensors. It returns `smoothed`.
pub fn laplacian_smooth(
    values: &Tensor,
    triangles: Arc<[Triangle]>,
    options: impl for<'a> Fn(Options<LaplacianSmooth<'a>>) -> Options<LaplacianSmooth<'a>> + Send + Sync + 'static,
) -> Result<Tensor> {
    functions::laplacian_smooth(values, &edges(values, &triangles)?, options)
}
