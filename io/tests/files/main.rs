//! Files as other programs write them, and as they go wrong.

mod assets;
mod colmap;
mod fuzz;
mod meshes;
mod pictures;
mod ply;
mod support;
mod transforms;
