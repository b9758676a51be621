//! Reading vertex attributes and textures at pixels: the steps of deferred rendering that follow rasterisation.
//!
//! [`Interpolate`] carries attributes to the pixels. [`Texture`] and [`CubeTexture`] look an image up at the
//! coordinates that it gives, and [`TextureMips`] builds a [`MipChain`] that several lookups can share. See Laine et
//! al., "Modular Primitives for High-Performance Differentiable Rendering", ACM TOG 39(6), 2020. [`FillTexels`] pads
//! the charts of a baked texture. [`RenderTextured`] goes from a mesh to its textured picture in one call.
//!
//! # Channels
//! Shapes are written here with a last axis of `C` channels. A tensor of `f32` has that axis, of any length. In a
//! tensor of vectors, each element is its own channels and the axis is left out: `[V, C]` is `[V]` of `Vec3`. Results
//! have the type of the input, and errors show shapes with the axis.
//!
//! **An `f32` needs its channel axis even if `C` is 1.** One number at each vertex is `[V, 1]`: a batch `[B, V]` would
//! be read as `B` vertices of `V` channels.
//!
//! # Derivatives
//! A `_da` tensor holds derivatives for a step of one pixel along the column index X and the row index Y,
//! interleaved: `(∂q₀/∂X, ∂q₀/∂Y, ∂q₁/∂X, ∂q₁/∂Y, ..)`.
//!
//! # Limits
//! A call takes fewer than 2³¹ pixels, vertices and texels of level 0, each counted over the whole batch, and fewer than
//! 2³⁰ channels. A texture's side is at most 2²⁴, and a chain has at most 17 levels, which is all of a side of 65 536.

#[macro_use]
mod rows;

mod fill;
mod interpolate;
mod lookup;
mod mips;
mod options;
mod pyramid;
mod sampler;
mod texture;
mod textured;

pub use fill::*;
pub use interpolate::*;
pub use mips::*;
pub use options::*;
pub use texture::*;
pub use textured::*;

operators![Interpolate<f32>, TextureMips<f32>, Texture<f32>, CubeTexture<f32>, FillTexels<f32>, RenderTextured<f32>,];
