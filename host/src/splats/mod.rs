//! Gaussian splatting: rendering 3D Gaussians, and fitting them to photographs.
//!
//! [`RenderGaussians`] draws them. [`ProjectGaussians`], [`SphericalHarmonics`] and [`RasterizeGaussians`] are its steps,
//! for models that put something of their own in between. [`Training::step`] is a whole step of the usual recipe in one
//! call, and [`Ssim`] is part of its loss. None of them waits for the device.
//!
//! `N` counts Gaussians, `V` views and `C` channels; any of them may be 0. Cameras have OpenCV's axes: `x` right, `y` down
//! and `z` ahead. The centre of row `i`, column `j` is `(j + ½, i + ½)`.
//!
//! # Statistics
//! Densifying looks at how hard the pictures pull on each Gaussian's place on the screen. Ask a backward pass for
//! `means2d`, the gradient of that place, or for `means2d_abs`, which sums the absolute value of each pixel's share of it
//! (Ye et al., "AbsGS", 2024). On a tape, give a variable of the same name as a *probe*, and read its gradient.
//!
//! # Densifying
//! [`FromPoints`] makes the first Gaussians. [`Densify`], which reads [`Statistics`], or else [`Mcmc`] adds and removes some
//! between steps. Each waits for the device at most once, and gives a [`Densified`], by which an optimiser follows.
//!
//! # Tile entries
//! Blending lists, for each tile of 32 by 32 pixels, the Gaussians whose boxes touch it. So that the host need not wait to
//! learn how many such entries there are, there is room for a fixed number, at 16 bytes each: by default 3 for each
//! Gaussian in each view, and 2048 for each tile. Nothing is dropped past that. The furthest Gaussians are then tested by
//! every square of 8 by 8 pixels that is not yet opaque, which gives the same picture and can be much slower. A saved state
//! or a training step tells how many entries were needed, and the `entries` option sets the room.
//!
//! # Errors
//! [`Error::Shape`](crate::Error::Shape) or [`Error::Device`](crate::Error::Device) for tensors that do not agree, and
//! [`Error::Argument`](crate::Error::Argument) for an option out of its range or a saved state of other sizes.
//! [`Error::Limit`](crate::Error::Limit) past any of these:
//!
//! | What | Limit |
//! |---|---|
//! | `V N`, `N`, and `entries` | 2³⁰ |
//! | `V` | 2²⁰ |
//! | `H`, `W` and `C` | 2¹⁶ |
//! | `V H W` | 2³¹ |
//! | `V N C`, with `C` rounded up to 4, or past that to a multiple of 16 | 2³³ |
//! | The floats of the images in [`Ssim`], or of a step's photograph | 2³¹ − 1 |
//! | `K C` | 2²⁴ |
//! | Tiles in all views, times `⌈C / 16⌉` | 2²⁶ |

mod blending;
mod densify;
mod gaussians;
mod harmonics;
mod plan;
mod project;
mod rasterize;
mod render;
mod renderer;
mod scene;
mod ssim;
mod step;
mod training;

pub use densify::*;
pub use gaussians::*;
pub use harmonics::*;
pub use project::*;
pub use rasterize::*;
pub use render::*;
pub use scene::CameraModel;
pub use ssim::*;
pub use step::*;
pub use training::*;

operators![ProjectGaussians, SphericalHarmonics, RasterizeGaussians, RenderGaussians, Ssim<f32>, NeighborDistance];
