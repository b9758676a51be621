//! Drawing triangles, and antialiasing their silhouettes.

mod barycentric;
mod batch;
mod blend;
mod crossing;
mod draw;
mod outline;
mod pairs;
mod queue;
mod resolve;
mod scene;
mod topology;

pub use blend::{Blend, BlendBackward, ForEachPair};
pub use crossing::Rendering;
pub use draw::{Canvas, Draw, DrawQueued, RecallDepth};
pub use pairs::{FindPairs, PassThrough};
pub use queue::Queue;
pub use resolve::{RasterizeBackward, Resolve};
pub use scene::{Frame, MAX_EXTENT, MAX_PIXELS, Mesh};
pub use topology::{EdgeTable, FindWings, InsertEdges, MAX_TOPOLOGY_TRIANGLES};

entries!("raster":
    rasterize_draw = Draw,
    rasterize_draw_queued = DrawQueued,
    rasterize_recall_depth = RecallDepth,
    rasterize_resolve = Resolve,
    rasterize_backward = RasterizeBackward,
    topology_insert_edges = InsertEdges,
    topology_find_wings = FindWings,
    antialias_find_pairs = FindPairs,
    antialias_pass_through = PassThrough,
    antialias_blend = ForEachPair<Blend>,
    antialias_blend_backward = ForEachPair<BlendBackward>,
);
