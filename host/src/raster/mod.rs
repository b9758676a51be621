//! Differentiable rasterising of triangle meshes.
//!
//! [`Rasterize`] finds the triangle and the barycentrics at each pixel. Coverage has no gradient there:
//! [`AntialiasEdges`] on the shaded image gives it the true one, and [`Antialias`] gives it nvdiffrast's. `Rasterize` and
//! `Antialias` follow Laine et al., "Modular Primitives for High-Performance Differentiable Rendering", ACM TOG 39(6), 2020.
//!
//! # Conventions
//! Positions are in OpenGL's clip space, where `-w ≤ x, y, z ≤ w` is visible. The pixel in row `r` and column `c` has
//! its centre at `x/w = (2c + 1)/W − 1`, `y/w = (2r + 1)/H − 1`, so **row 0 is at `y = −1`**. That is the bottom of the
//! picture with OpenGL's projection, and the top with [`Camera::clip_matrix`](crate::camera::Camera::clip_matrix).
//!
//! A triangle is *valid* if its three indices are distinct and name vertices that exist. Others are ignored.
//!
//! # Limits
//! An image has at most 32768 rows and columns, a batch at most 2³¹ pixels, and a mesh at most 2³¹ − 2 triangles,
//! or 2²⁹ to be antialiased.

#[macro_use]
mod antialias;
mod edges;
mod neighbors;
mod rasterize;
mod scene;
mod topology;

pub use antialias::*;
pub use edges::*;
pub use neighbors::TriangleNeighbors;
pub use rasterize::*;
pub use topology::Topology;

operators![Antialias<f32>, AntialiasEdges<f32>, Rasterize, neighbors::BuildNeighbors, topology::BuildTopology,];
