//! Features of coordinates, for a network to read.

mod positional;

pub use positional::*;

operators![PositionalEncoding,];
