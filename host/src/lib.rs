#![doc = include_str!("../../README.md")]

#[macro_use]
mod operator;

mod call;
mod device;
mod error;
mod grad;
mod per_level;
mod tensor;

pub mod arithmetic;
pub mod camera;
pub mod cubemap;
pub mod encoding;
pub mod mesh;
pub mod optim;
pub mod points;
pub mod raster;
pub mod sampling;
pub mod shading;
pub mod volume;

pub use device::{Device, Graph};
pub use error::{Error, Result};
pub use glam;
pub use glam::{Mat4, Vec2, Vec3, Vec4};
pub use grad::Grad;
pub use tensor::{Element, Float, HostElement, Scalar, Shape, Storage, Tensor, Triangle, View, ViewMut};
