//! Files of triangles.

mod colored;
mod export;
mod mtl;
mod obj;
mod polygon;
mod tidy;

pub use colored::ColoredMesh;
pub(crate) use colored::check_indices;
pub use export::TexturedMesh;
pub use mtl::Material;
pub use obj::{Mesh, Part};
