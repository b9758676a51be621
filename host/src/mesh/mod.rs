//! What a mesh fit needs around the rasteriser: normals, tangents, regularisers, a background and image-based shading.
//! [`MarchingTetrahedra`] makes a mesh from signed distances, so that a fit can change its topology.
//!
//! A mesh is `positions` `[V]` and `indices` `[T]`. A triangle with an index outside `0..V` takes no part. Vertices
//! are matched by index, not by place, so [`weld`] a mesh first. In the formulas, `unit(x)` is `x / |x|`, or zero with
//! zero gradient for `|x|` outside `[1e-18, 1.8e19]`.

mod adjacency;
mod background;
mod brdf_table;
mod laplacian;
mod marching;
mod neighbor_lists;
mod normals;
mod sign_change;
mod split_sum;
mod split_sum_passes;
mod tangents;
mod tetrahedra;
mod vertex_sums;
mod weld;

pub use adjacency::*;
pub use background::*;
pub use brdf_table::*;
pub use laplacian::*;
pub use marching::*;
pub use normals::*;
pub use sign_change::*;
pub use split_sum::*;
pub use tangents::*;
pub use tetrahedra::*;
pub use weld::*;

operators![
    BlendBackground,
    LaplacianLoss,
    LaplacianSmooth,
    FaceNormals,
    VertexNormals,
    SplitSum,
    VertexTangents,
    MarchingTetrahedra,
    SignChangeLoss,
    BuildAdjacency,
    BuildTetrahedra,
];
