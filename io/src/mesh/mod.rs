//! Wavefront OBJ files.

mod export;
mod mtl;
mod obj;
mod polygon;
mod tidy;

pub use export::TexturedMesh;
pub use mtl::Material;
pub use obj::{Mesh, Part};
