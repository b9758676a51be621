//! Drawing triangles, and antialiasing their silhouettes.

mod antialias;
mod edges;
mod pair_list;
mod rasterize;
mod scene;

pub use antialias::*;
pub use edges::*;
pub use pair_list::ForEachPair;
pub use rasterize::*;
pub use scene::{Frame, MAX_EXTENT, MAX_PIXELS, Mesh};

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
    neighbours_offer_twins = OfferTwins,
    neighbours_find_twins = FindTwins,
    edges_find = FindEdges,
    edges_weigh = ForEachPair<WeighEdges>,
    edges_mix = MixAcrossEdges<false>,
    edges_mix_backward = MixAcrossEdges<true>,
    edges_move = ForEachPair<MoveEdges>,
);
