//! Drawing triangles, and antialiasing their silhouettes.

mod barycentric;
mod draw;
mod outline;
mod resolve;
mod scene;

pub use draw::{Canvas, Draw, DrawQueued, Queue, RecallDepth};
pub use resolve::{RasterizeBackward, Resolve};
pub use scene::{Frame, MAX_EXTENT, MAX_PIXELS, Mesh};

entries!("raster":
    rasterize_draw = Draw,
    rasterize_draw_queued = DrawQueued,
    rasterize_recall_depth = RecallDepth,
    rasterize_resolve = Resolve,
    rasterize_backward = RasterizeBackward,
);
