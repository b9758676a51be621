//! Recovering a mesh, its materials and its light from pictures, and drawing such assets: Munkberg et al., "Extracting
//! Triangular 3D Models, Materials, and Lighting From Images", CVPR 2022.
//!
//! 1. The masks' `hull` gives the place, the size and the first distances of a grid of tetrahedra.
//! 2. `shape` fits those distances, a field of `paint` and the light.
//! 3. Its surface loses the `pieces` that are not seen, and `remesh`, `charts` and `atlas` lay it out in a texture.
//! 4. `refine` bakes the paint, and fits vertices, textures and the light.

mod atlas;
mod chamfer;
mod charts;
mod hull;
mod light;
mod paint;
mod painter;
mod pieces;
mod recipe;
mod refine;
mod remesh;
mod scores;
mod shape;
mod silhouette;
mod studio;
mod subject;
mod teapot;
mod trainer;
mod views;

pub use light::{open_light, sky};
pub use painter::AssetPainter;
pub use recipe::MeshOptions;
pub use subject::Subject;
pub use trainer::MeshTrainer;
