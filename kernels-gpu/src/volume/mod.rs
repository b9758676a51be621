//! Ray sampling, voxel grids and compositing.
//!
//! Sun, Sun and Chen, "Direct Voxel Grid Optimization", CVPR 2022; Max, "Optical Models for Direct Volume Rendering",
//! 1995. Rays and samples number fewer than 2^31, and a grid's floats fewer than 2^32, so their indices are `u32`.

/// Runs `body` on groups of up to four channels, with the first of each in `first` and their number in a constant.
macro_rules! by_channel_groups {
    ($channels:expr, |$first:ident, $width:ident| $body:expr) => {{
        let mut $first = 0;
        while $channels - $first >= 4 {
            const $width: usize = 4;
            $body;
            $first += 4;
        }
        by_channel_groups!(@rest $channels - $first, $width, $body, 1 2 3)
    }};
    (@rest $rest:expr, $width:ident, $body:expr, $($count:literal)*) => {
        match $rest {
            $($count => {
                const $width: usize = $count;
                $body;
            })*
            _ => {}
        }
    };
}

mod accumulate;
mod composite;
mod dense_samples;
mod grid_gradients;
mod grid_sample;
mod lattice;
mod occupancy;
mod opacity;
mod optional;
mod packed_samples;
pub(crate) mod per_ray;
pub(crate) mod ray;
mod ray_gradients;
mod render;
pub(crate) mod segments;
mod spread;
mod variation;
pub(crate) mod weights;

pub use accumulate::{Accumulate, AccumulateBackward, Terms};
pub use dense_samples::{Background, DenseCurve, DenseSamples, Ndc};
pub use grid_gradients::{GridScatter, PointGradients};
pub use grid_sample::{GridSample, Listed, Nodes, Points, Probes};
pub use lattice::{Lattice, MAX_AXIS_NODES};
pub use occupancy::{Lookup, Occupancy, UpdateOccupancy};
pub use opacity::{Opacity, VaryingOpacity};
pub use packed_samples::{CountSamples, PackedCurve, PackedSamples, RAYS_PER_GROUP};
pub use per_ray::PerRay;
pub use ray::{Bounds, Clip, March, Rays, StartAndUnit, StepCount};
pub use ray_gradients::RayGradients;
pub use render::{MAX_STEPS, Render, RenderBackward, Scene};
pub use segments::{FindMarchedSegments, FindSegments, Segments};
pub use variation::{TotalVariation, Variation};
pub use weights::{Alphas, Weights, WeightsBackward};

use crate::map::{MapKernel, map_entries};

map_entries!("volume":
    t_minmax, t_minmax_backward = Clip;
    ray_start_dir, ray_start_dir_backward = StartAndUnit;
    raw2alpha, raw2alpha_backward = Opacity;
    raw2alpha_nonuni, raw2alpha_nonuni_backward = VaryingOpacity;
);

entries!("volume":
    n_samples = MapKernel<StepCount>,
    count_samples = CountSamples,
    packed_samples = PerRay<PackedSamples>,
    packed_samples_backward = RayGradients<PackedCurve>,
    ndc_samples = DenseSamples<Ndc>,
    ndc_samples_backward = RayGradients<Ndc>,
    background_samples = DenseSamples<Background>,
    background_samples_backward = RayGradients<Background>,
    maskcache_lookup = Lookup,
    update_occupancy = UpdateOccupancy,
    grid_sample = GridSample<Listed, 1>,
    grid_sample_wide = GridSample<Listed, 4>,
    grid_scatter = GridScatter<Listed, 1>,
    grid_scatter_wide = GridScatter<Listed, 4>,
    grid_point_gradients = PointGradients<1>,
    grid_point_gradients_wide = PointGradients<4>,
    resample = GridSample<Nodes, 1>,
    resample_wide = GridSample<Nodes, 4>,
    resample_backward = GridScatter<Nodes, 1>,
    resample_backward_wide = GridScatter<Nodes, 4>,
    total_variation = TotalVariation<1>,
    total_variation_wide = TotalVariation<4>,
    find_segments = FindSegments,
    find_marched_segments = FindMarchedSegments,
    alpha2weight = PerRay<Weights>,
    alpha2weight_backward = PerRay<WeightsBackward>,
    accumulate = PerRay<Accumulate>,
    accumulate_backward = AccumulateBackward,
    render_rays = PerRay<Render>,
    render_rays_backward = PerRay<RenderBackward<false>>,
    render_rays_backward_to_rays = PerRay<RenderBackward<true>>,
);
