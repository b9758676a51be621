#![doc = include_str!("../../README.md")]

#[macro_use]
pub mod operator;

mod call;
mod catalogue;
mod device;
mod error;
mod host_memory;
mod primitives;
mod tensor;

pub mod arithmetic;
pub mod autodiff;
pub mod camera;
pub mod cubemap;
pub mod encoding;
pub mod fields;
pub mod mesh;
pub mod optim;
pub mod points;
pub mod raster;
pub mod sampling;
pub mod shading;
pub mod splats;
pub mod volume;

pub use catalogue::{find_operator, operators};
pub use device::{Device, Graph, Recording};
pub use error::{Error, Result};
pub use glam;
pub use glam::{Mat4, Vec2, Vec3, Vec4};
pub use host_memory::host_could_hold;
pub use tensor::{Element, Float, Grad, HostElement, Scalar, Shape, Storage, Tensor, Triangle, View, ViewMut};
