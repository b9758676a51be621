//! Cube-map filters for image-based lighting.
//!
//! A cube map is `[6, N, N]`, indexed by face, row `y` and column `x`. With `u = (2x + 1)/N − 1` and
//! `w = (2y + 1)/N − 1`, a texel of faces 0 to 5 looks along
//!
//! ```text
//! (1, −w, −u)    (−1, −w, u)    (u, 1, w)    (u, −1, −w)    (u, −w, 1)    (−u, −w, −1)
//! ```
//!
//! In the formulas, `cᵢⱼ` is the cosine between texels `i` and `j`, and `Aⱼ` a texel's [`TexelArea`].
//!
//! # Plans
//! A filter reads tables that depend on the size and the lobe but not on the radiance. They are kept in a plan
//! ([`DiffusePlan`], [`SpecularPlan`], [`PrefilterPlan`]): build it once, outside the training loop. A plan holds less
//! than 256 MiB on its device.
//!
//! # Accuracy and limits
//! The filters sum over every texel, without sampling, and give the same bits on every run. An infinite or NaN texel
//! spoils the results within its cone, and up to a few texels beyond it.
//!
//! A filter is refused if `N` is above 2048, or if it would weigh more than 2³⁹ pairs of texels, counted as
//! `(6 N²)² (1 − max(cos_cutoff, 0)) / 2`. A lobe that covers the hemisphere reaches that at `N = 418`.

mod area;
mod bounds;
mod chain;
mod filters;
mod geometry;
mod layout;
mod mip;
mod plan;

pub use area::TexelArea;
pub use bounds::*;
pub use chain::*;
pub use filters::*;
pub use mip::*;
pub use plan::{DiffusePlan, SpecularLobe, SpecularPlan};

operators![
    SpecularBounds,
    PrefilterChain,
    CubemapMip<f32>,
    DiffuseCubemap,
    SpecularCubemap,
    SpecularCubemapSums,
    BuildPrefilterPlan,
    plan::BuildDiffusePlan,
    plan::BuildSpecularPlan,
];
