//! [gradiance]'s operators as [candle](candle_core) operations, so that `backward()` goes through them.
//!
//! Each function takes the tensors of the gradiance operator that it names, in the order of its fields. A vector is
//! a last axis, and a matrix is `[.., column, row]`. Floats are `F32`, `BF16` or `F16`, indices `I32` or `U32`, and masks
//! `U8`; results are `F32`. An operator's [`Options`] are set by a closure: pass `|op| op` for the defaults.
//! [`Call`] reaches any operator and any of its parameters by name.
//!
//! ```
//! use candle_core::{Device, Var};
//! let raw = Var::new(&[0.0f32], &Device::Cpu)?;
//! let alpha = gradiance_candle::raw2alpha(&raw, |op| op.thickness(1.0))?;
//! let gradients = alpha.sum_all()?.backward()?;
//! assert!((gradients.get(&raw).unwrap().to_vec1::<f32>()?[0] - 0.25).abs() < 1e-6);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! Inputs are read where they lie, and results are written straight into memory that candle owns. With the `cuda`
//! feature, work is queued on candle's own stream and nothing passes through the host.
//!
//! # Limits
//! There are no second derivatives and no deterministic mode. The operators that work in place are left out, since
//! candle has its own optimisers. Supplied mip levels need [`Call`].
//!
//! Each pass works these out again: a plan, a texture's mip chain, and the topology and the silhouettes of [`antialias`].

mod bridge;
mod call;
#[cfg(feature = "cuda")]
mod cuda;
mod graph;
mod options;
mod plans;

#[allow(unused_imports, clippy::too_many_arguments, clippy::needless_lifetimes, reason = "one rule writes them all")]
mod functions {
    use candle_core::{Result, Tensor};
    use gradiance::Vec3;

    use crate::call::Call;
    use crate::options::Options;

    include!(concat!(env!("OUT_DIR"), "/functions.rs"));
}

pub use call::Call;
pub use functions::*;
pub use options::Options;
pub use plans::{diffuse_cubemap, laplacian_loss, laplacian_smooth, specular_cubemap};
