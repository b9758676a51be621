//! The files of differentiable rendering, for [`gradiance`].
//!
//! | Type | Files |
//! |---|---|
//! | [`Scene`], [`Photograph`] | Posed photographs: COLMAP's models and `transforms*.json` |
//! | [`Picture`], [`Cube`] | Pictures and panoramas: PNG, JPEG, EXR, HDR, TGA, BMP, TIFF and WebP |
//! | [`Mesh`], [`TexturedMesh`] | Wavefront OBJ, with its materials |
//! | [`Asset`] | Binary glTF |
//! | [`PointCloud`], [`Splats`], [`ColoredMesh`] | PLY |
//!
//! What cannot be used is an [`Error`] that names the file, the place in it and the cause. What is skipped or ignored
//! is a [`Warning`] in the result. Nothing is printed.
//!
//! # Examples
//! ```no_run
//! let scene = gradiance_io::Scene::open("garden".as_ref())?;
//! scene.warnings.iter().for_each(|warning| eprintln!("{warning}"));
//! for photograph in gradiance_io::Photograph::load_all(&scene.frames, Some(800))? {
//!     println!("{} was taken from {}", photograph.name, photograph.camera.position());
//! }
//! # Ok::<(), gradiance_io::Error>(())
//! ```

mod asset;
mod ball;
mod color;
mod cube;
mod decode;
mod error;
mod files;
mod memory;
mod mesh;
mod openexr;
mod picture;
mod ply;
mod points;
mod scene;
mod splats;

pub use asset::{Asset, PbrMaterial};
pub use ball::Ball;
pub use color::{linear_from_srgb, srgb_from_linear};
pub use cube::Cube;
pub use error::{Error, Result, Warning};
pub use files::write_atomically;
#[doc(hidden)]
pub use memory::require_memory;
pub use mesh::{ColoredMesh, Material, Mesh, Part, TexturedMesh};
pub use picture::Picture;
pub use points::PointCloud;
pub use scene::{Distortion, Frame, Photograph, Scene};
pub use splats::Splats;
