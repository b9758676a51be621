//! Antialiasing by blending across silhouette edges.
//!
//! 1. `topology` finds, once for a mesh, the triangle on the other side of each edge.
//! 2. `pairs` copies the image, and lists the neighbouring pixels that a silhouette parts.
//! 3. `crossing` tells it which those are, and where between their centres the edge passes.
//! 4. `blend` visits the list, and moves each pair's colours towards each other by that distance.
//! 5. The backward pass visits the same list, and carries the distance's gradient to the edge's ends.

mod blend;
mod crossing;
mod pairs;
mod topology;

pub use blend::{Blend, BlendBackward};
pub use crossing::Rendering;
pub use pairs::{FindPairs, PassThrough};
pub use topology::{EdgeTable, FindWings, InsertEdges, MAX_TOPOLOGY_TRIANGLES};
