//! Rasterising triangles.
//!
//! 1. `outline` projects a triangle, and gives the span of pixels that it covers in each row.
//! 2. `draw` keeps the nearest triangle at each pixel as the largest of their keys.
//! 3. On the GPU a large triangle waits in the `queue` for whole warps. The CPU draws `bands` of rows.
//! 4. `resolve` turns each pixel's key into outputs, with the maths of `barycentric`; the CPU in a `batch` of pixels.
//! 5. The backward pass takes each pixel's triangle as given, and scatters to its three vertices.

#[cfg(not(target_os = "cuda"))]
mod bands;
mod barycentric;
mod batch;
mod draw;
mod outline;
mod queue;
mod resolve;

#[cfg(not(target_os = "cuda"))]
pub use bands::{Bands, DrawBands, MarkBands};
pub(crate) use barycentric::{Fragment, Sample};
pub(crate) use draw::triangle_of;
pub use draw::{Canvas, Cull, Draw, DrawQueued, RecallDepth};
pub(super) use outline::{SUBPIXELS, snap};
pub use queue::Queue;
pub use resolve::{RasterizeBackward, Resolve};
