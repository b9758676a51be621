//! Hash grids: Müller et al., "Instant Neural Graphics Primitives with a Multiresolution Hash Encoding", 2022.
//!
//! Three kernels serve every pass: [`Encode`] gathers, [`Spread`] scatters and [`Differentiate`] gives the points'
//! gradient. With a direction for each point, each weight is replaced by its derivative along that direction, which
//! turns them into the three parts of the second-order pass.

mod cell;
mod corners;
mod differentiate;
mod encode;
mod grid;
mod spread;

pub use differentiate::Differentiate;
pub use encode::Encode;
pub use grid::{Grid, MAX_LEVELS, Sweep};
pub use spread::Spread;

entries!("hashgrid": encode = Encode, differentiate = Differentiate, spread = Spread);
