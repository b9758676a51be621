//! Point clouds to images: Wiles et al., "SynSin", CVPR 2020, section 3.2.
//!
//! [`RasterizePoints`] lists the nearest discs of each pixel, [`DiscAlphas`] fades them towards their rims, and a
//! compositor ([`WeightedSum`], [`NormWeightedSum`] or [`AlphaComposite`]) blends their features.
//!
//! Slots are `[N, H, W, K]`, features `[P, C]` and images `[N, H, W, C]`. The compositors follow the strides of their
//! views, so for channels-first data a `permute` copies nothing. To draw a cloud through a camera, see
//! [`PerspectiveDivide`](crate::shading::PerspectiveDivide).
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
//! let (indices, dist_sq) = (slots.indices.view(), slots.dist_sq.view());
//! let alphas = DiscAlphas::new(DiscAlphasInputs { indices, dist_sq, radius }).forward()?;
//! let inputs = CompositeInputs { features: colors.view(), alphas: alphas.view(), indices };
//! let image = AlphaComposite::new(inputs).forward()?;
//! assert_eq!(image.to_vec()?, [Vec3::new(1.0, 0.5, 0.0), Vec3::ZERO, Vec3::ZERO, Vec3::ZERO]);
//! # Ok::<(), Error>(())
//! ```
//!
//! # Orthographic cameras
//! An orthographic matrix leaves `w` at 1, so there is nothing to divide by, and the depth is `z`. Move the near plane to
//! `z = 0`, and draw the first three coordinates. Gradients go through the same view of the positions' gradient.
//!
//! ```
//! # use gradiance::*;
//! use gradiance::{points::*, shading::*};
//! let cpu = Device::cpu();
//! // OpenGL's matrix takes the depths from 1 to 10 to z from −1 to 1, and the translation to z from 0 to 2.
//! let orthographic = glam::camera::rh::proj::opengl::orthographic(-1.0, 1.0, -1.0, 1.0, 1.0, 10.0);
//! let matrix = cpu.full(Mat4::from_translation(Vec3::Z) * orthographic, [1])?;
//! let cloud = cpu.upload(&[0.5, 7.0, 2.0, 20.0].map(|depth| -depth * Vec3::Z), [4])?;
//! let clip = TransformPoints::new(TransformPointsInputs { points: cloud.view(), matrix: matrix.view() }).forward()?;
//! let points = clip.view().reshape([4])?.scalars()?.slice(1, ..3)?.elements()?;
//!
//! let (radius, offsets) = (cpu.full(0.1, [4])?, cpu.upload(&[0, 4], [2])?);
//! let inputs = RasterizePointsInputs { points, radius: radius.view(), offsets: offsets.view(), height: 1, width: 1 };
//! let slots = RasterizePoints::new(inputs).far(2.0).points_per_pixel(3).forward()?;
//! assert_eq!(slots.indices.to_vec()?, [2, 1, -1]);
//! # Ok::<(), Error>(())
//! ```

mod alphas;
mod composite;
mod packed;
mod rasterize;
mod sizes;

pub use alphas::*;
pub use composite::*;
pub use rasterize::*;

operators![DiscAlphas, RasterizePoints, WeightedSum<f32>, NormWeightedSum<f32>, AlphaComposite<f32>,];
