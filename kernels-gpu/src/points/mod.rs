//! Point rendering: discs into the slots of pixels, distances into alphas, and slots into an image.

mod alphas;
mod bins;
mod blend;
mod composite;
mod disc;
mod pack;
mod planes;
mod rasterize;
mod rasterize_backward;
mod warm;

pub use alphas::{DiscAlphas, DiscAlphasBackward, Discs};
pub use bins::{Cells, Cloud, CountPoints, FillCells, MAX_SIDE, PlaceRows};
pub use blend::{NORMALIZED, OVER, WEIGHTED};
pub use composite::{Composite, CompositeBackward, Layers};
pub use disc::Screen;
pub use pack::{Pack, Table, Unpack};
pub use planes::{Pixels, Planes, Teams};
pub use rasterize::Rasterize;
pub use rasterize_backward::RasterizeBackward;

entries!("points":
    count_points = CountPoints,
    place_rows = PlaceRows,
    fill_cells = FillCells,
    rasterize_points_8 = Rasterize<8>,
    rasterize_points_16 = Rasterize<16>,
    rasterize_points_backward = RasterizeBackward,
    disc_alphas = DiscAlphas,
    disc_alphas_backward = DiscAlphasBackward,
    pack_features = Pack,
    unpack_features = Unpack,
    weighted_sum = Composite<WEIGHTED>,
    weighted_sum_backward = CompositeBackward<WEIGHTED>,
    norm_weighted_sum = Composite<NORMALIZED>,
    norm_weighted_sum_backward = CompositeBackward<NORMALIZED>,
    alpha_composite = Composite<OVER>,
    alpha_composite_backward = CompositeBackward<OVER>,
);

/// Whether a slot that holds `index` is filled, given the number of points, which is below 2³¹.
#[inline(always)]
fn is_filled(index: i32, points: u32) -> bool {
    (index as u32) < points
}
