//! Point clouds to images: Wiles et al., "SynSin", CVPR 2020, section 3.2.
//!
//! [`RasterizePoints`] lists the nearest discs of each pixel, [`DiscAlphas`] fades them towards their rims, and a
//! compositor ([`WeightedSum`], [`NormWeightedSum`] or [`AlphaComposite`]) blends their features.
//!
//! The rasteriser's slots are `[N, H, W, K]` and the compositors' `[N, K, H, W]`. The compositors follow the strides
//! of their views, so a `permute` joins the two and copies nothing. The same gives channels-last features and images.
//!
//! ```
//! # use gradiance::*;
//! use gradiance::points::*;
//! let cpu = Device::cpu();
//! let (points, radius) = (cpu.upload(&[Vec3::new(0.5, 0.5, 1.0)], [1])?, cpu.full(0.4, [1])?);
//! let (colors, offsets) = (cpu.upload(&[Vec3::new(1.0, 0.5, 0.0)], [1])?, cpu.upload(&[0, 1], [2])?);
//! let (points, radius, offsets) = (points.view(), radius.view(), offsets.view());
//!
//! let slots = RasterizePoints::new(RasterizePointsInputs { points, radius, offsets, height: 2, width: 2 }).forward()?;
//! let alphas = DiscAlphas::new(DiscAlphasInputs { idx: slots.idx.view(), dists: slots.dists.view(), radius }).forward()?;
//! let mut image = cpu.zeros::<Vec3>([1, 2, 2])?;
//! AlphaComposite::new(CompositeInputs {
//!     features: colors.view().scalars()?.permute([1, 0])?,
//!     alphas: alphas.view().permute([0, 3, 1, 2])?,
//!     indices: slots.idx.view().permute([0, 3, 1, 2])?,
//! })
//! .forward_into(image.view_mut().scalars()?.permute([0, 3, 1, 2])?)?;
//! assert_eq!(image.to_vec()?, [Vec3::new(1.0, 0.5, 0.0), Vec3::ZERO, Vec3::ZERO, Vec3::ZERO]);
//! # Ok::<(), Error>(())
//! ```

mod alphas;
mod composite;
mod packed;
mod rasterize;

pub use alphas::*;
pub use composite::*;
pub use rasterize::*;

use gradiance_kernels::points::Planes;

use crate::Result;
use crate::call::{Call, Strided};
use crate::error::limit;

/// Slots name points by an `i32`.
fn point_count(op: &'static str, count: usize) -> Result<u32> {
    Ok(limit(op, "the number of points", count as u128, i32::MAX as usize)? as u32)
}

/// How the kernels address a view `[N, K or C, H, W]`.
fn planes<B>(call: &Call<'_>, view: &Strided<B, 4>, shape: [usize; 4]) -> Result<Planes> {
    limit(call.op(), "the number of slots or channels", shape[1] as u128, Planes::MAX_LEN)?;
    if shape[1] > 1 && !shape.contains(&0) {
        limit(call.op(), "the stride between slots or channels", view.strides[1] as u128, Planes::MAX_STRIDE)?;
    }
    Ok(Planes::new(view.start, shape, view.strides))
}
