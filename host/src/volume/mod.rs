//! Volume rendering with voxel grids: sampling rays, looking up grids, and compositing.
//!
//! [`RenderRays`] does all of it in one kernel for each pass, and stores no samples. The other operators are its
//! steps, for models that put something of their own in between, such as a network for the colour.
//!
//! - **Rays** are `origins` `o` and `directions` `d`, both `[R]`, with the point `o + t d` at parameter `t`; `d` need
//!   not be a unit vector. [`Camera::rays`](crate::camera::Camera::rays) makes them. A ray is *void* if it holds a
//!   number that is not finite, or if `max |dₐ|` is outside `[1e-18, 1e18]`. Operators that clip or march treat a void
//!   ray as `o = d = 0`, and give it no gradient.
//! - **Packed samples** are `[M]`, ray after ray and front to back, with a non-decreasing `ray_index` in `0..R`. A ray
//!   may own none. An index that is unsorted or out of range gives unspecified numbers, and does no other harm.
//! - **Grids** are `[X, Y, Z]` and no size is 0. The first and last nodes of an axis lie on the faces of an [`Aabb`].
//!   [`GridSample`], [`ResampleGrid`] and [`TotalVariationAddGrad`] take any [channels](crate::sampling#channels), so
//!   a grid of `f32` is `[X, Y, Z, C]` to them, even if `C` is 1.
//! - **Held fixed in every gradient:** counts, step numbers, the box, and which samples are kept. [`SamplePtsOnRays`] also
//!   holds `t_start` fixed, unless it is asked for [exact gradients](SamplePtsOnRays::exact_gradients).
//!
//! # Errors
//! Besides those that it lists, each operator gives [`Error::Shape`](crate::Error::Shape) or
//! [`Error::Device`](crate::Error::Device) for tensors that do not agree, [`Error::Argument`](crate::Error::Argument)
//! for a parameter out of its range, and [`Error::Limit`](crate::Error::Limit) from 2³¹ rays or packed samples, from
//! 2³² floats in a grid, or past 2²² nodes along an axis.
//!
//! The family follows Sun, Sun and Chen, "Direct Voxel Grid Optimization", CVPR 2022, called DVGO here.

mod accumulate;
pub(crate) mod arguments;
mod dense_samples;
mod grid_sample;
mod occupancy;
mod opacity;
mod packed_samples;
mod rays;
mod render;
mod variation;
mod weights;

pub use accumulate::*;
pub use arguments::Aabb;
pub use dense_samples::*;
pub use grid_sample::*;
pub use occupancy::*;
pub use opacity::*;
pub use packed_samples::*;
pub use rays::*;
pub use render::*;
pub use variation::*;
pub use weights::*;

operators![
    AccumulateAlongRays,
    SampleNdcPtsOnRays,
    SampleBgPtsOnRays,
    GridSample<f32>,
    ResampleGrid<f32>,
    MaskcacheLookup,
    UpdateOccupancy,
    Raw2Alpha,
    Raw2AlphaNonuni,
    SamplePtsOnRays,
    InferTMinmax,
    InferNSamples,
    InferRayStartDir,
    RenderRays,
    TotalVariationAddGrad<f32>,
    Alpha2Weight,
];
