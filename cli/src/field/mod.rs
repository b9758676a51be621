//! Training and drawing radiance fields: Müller et al., "Instant Neural Graphics Primitives with a Multiresolution Hash
//! Encoding", SIGGRAPH 2022.

mod batch;
mod design;
mod forecast;
mod model;
mod network;
mod recipe;
mod sight;
mod surface;
mod trace;
mod trainer;

pub use model::RadianceField;
pub use recipe::FieldOptions;
pub use trainer::FieldTrainer;
