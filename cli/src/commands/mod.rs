//! The subcommands, and what they share.

mod common;
mod curve;
pub mod field;
pub mod inspect;
pub mod mesh;
pub mod render;
mod results;
mod session;
pub mod splat;
