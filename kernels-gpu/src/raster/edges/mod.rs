//! Antialiasing and visibility gradients that do not depend on how finely a mesh is divided.
//!
//! Pidhorskyi et al., "Rasterized Edge Gradients: Handling Discontinuities Differentiably", ECCV 2024, ask of each two
//! neighbouring pixels whether their triangles adjoin, overlap or cut through each other. Here the same is asked of
//! their surfaces, since a triangle smaller than a pixel reaches no neighbour.
//!
//! 1. `twins` links, once for a mesh, each side of a triangle to the triangle beyond it.
//! 2. `walk` follows those links from one pixel's centre towards the next.
//! 3. `boundary` tells from both walks what parts the two pixels, where, and how it moves with the vertices.
//! 4. `passes` lists the pairs that may be parted, weighs them, blends by that, and scatters the gradient of the positions.

mod boundary;
mod passes;
mod twins;
mod walk;

pub use boundary::Surfaces;
pub use passes::{FindEdges, MixAcrossEdges, MoveEdges, WeighEdges};
pub use twins::{FindTwins, OfferTwins, TwinTable};
