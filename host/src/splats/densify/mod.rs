//! Making the first Gaussians, and changing their number while they are trained.

mod claims;
mod mcmc;
mod neighbors;
mod rows;
mod settings;
mod split;
mod start;
mod statistics;

pub use mcmc::*;
pub use neighbors::*;
pub use rows::{Densified, GaussianViews};
pub use split::*;
pub use start::*;
pub use statistics::*;
