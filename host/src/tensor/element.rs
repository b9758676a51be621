//! What tensors hold.

use std::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use glam::{Mat4, Vec2, Vec3, Vec4};

use crate::device::ScalarType;

mod sealed {
    use super::ScalarType;

    pub trait Sealed {}

    pub trait Stored {
        const KIND: ScalarType;
        /// The axes that one element spans when viewed as scalars.
        const AXES: &'static [usize];
    }
}

/// The precision in which a tensor keeps its floats. Arithmetic is always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Storage {
    /// Single precision.
    #[default]
    F32,
    /// bfloat16: widened on load, and rounded to nearest even once on store.
    Bf16,
    /// IEEE half precision, which is treated alike. What lies beyond ±65 504 is stored as infinite.
    F16,
}

impl Storage {
    pub(crate) fn kind(self) -> ScalarType {
        match self {
            Self::F32 => ScalarType::F32,
            Self::Bf16 => ScalarType::Bf16,
            Self::F16 => ScalarType::F16,
        }
    }

    /// Indices and masks, which have no choice of storage, count as `F32`.
    pub(crate) fn of(kind: ScalarType) -> Self {
        match kind {
            ScalarType::F32 | ScalarType::I32 | ScalarType::U8 => Self::F32,
            ScalarType::Bf16 => Self::Bf16,
            ScalarType::F16 => Self::F16,
        }
    }
}

/// An [`Element`] type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ElementType {
    /// What it is made of. `F32` stands for floats in any storage.
    pub scalar: ScalarType,
    /// The last axes that one element spans in a tensor of scalars.
    pub axes: &'static [usize],
}

impl ElementType {
    /// That of `T`.
    pub const fn of<T: Element>() -> Self {
        Self { scalar: T::KIND, axes: T::AXES }
    }
}

/// The vertex indices at corners 0, 1 and 2 of a triangle.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Triangle(pub [i32; 3]);

/// What a tensor can hold: `f32`, [`Vec2`], [`Vec3`], [`Vec4`], [`Mat4`], `i32`, [`Triangle`], or `u8` for a mask.
pub trait Element: sealed::Stored + HostElement<Element = Self> + Debug + Default + Send + Sync {
    /// What it is made of.
    type Scalar: Scalar;
    /// How many of those.
    const WIDTH: usize = size_of::<Self>() / size_of::<Self::Scalar>();
}

/// The elements that others are made of: `f32`, `i32` and `u8`.
pub trait Scalar: Element<Scalar = Self> {}

/// The elements made of floats, which can have gradients.
pub trait Float: Element<Scalar = f32> {}

/// The channel axis that an element stands for. An `f32` stands for none, as its tensor has that axis already.
pub(crate) fn channel_axis<T: Float>() -> &'static [usize] {
    if T::WIDTH == 1 { &[] } else { const { &[T::WIDTH] } }
}

/// A type with the memory layout of an [`Element`], which uploads and downloads without conversion.
///
/// These are the elements themselves, plain arrays, and nalgebra's types with the `nalgebra` feature. A
/// `[[f32; 4]; 4]` lists columns, as [`Mat4`] does.
pub trait HostElement: sealed::Sealed + Pod {
    /// The element that it stands for.
    type Element: Element;
}

macro_rules! elements {
    ($($element:ty = $scalar:ty, $kind:ident, $axes:expr $(, $marker:ident)*;)*) => {$(
        impl sealed::Stored for $element {
            const KIND: ScalarType = ScalarType::$kind;
            const AXES: &'static [usize] = &$axes;
        }

        impl Element for $element {
            type Scalar = $scalar;
        }

        $(impl $marker for $element {})*
        host_elements!($element => $element);
    )*};
}

macro_rules! host_elements {
    ($($host:ty => $element:ty),*) => {$(
        const _: () = assert!(size_of::<$host>() == size_of::<$element>());

        impl sealed::Sealed for $host {}

        impl HostElement for $host {
            type Element = $element;
        }
    )*};
}

elements! {
    f32 = f32, F32, [], Scalar, Float;
    Vec2 = f32, F32, [2], Float;
    Vec3 = f32, F32, [3], Float;
    Vec4 = f32, F32, [4], Float;
    Mat4 = f32, F32, [4, 4], Float;
    i32 = i32, I32, [], Scalar;
    Triangle = i32, I32, [3];
    u8 = u8, U8, [], Scalar;
}

host_elements!([f32; 2] => Vec2, [f32; 3] => Vec3, [f32; 4] => Vec4, [[f32; 4]; 4] => Mat4, [i32; 3] => Triangle);

#[cfg(feature = "nalgebra")]
host_elements!(
    nalgebra::Vector2<f32> => Vec2,
    nalgebra::Vector3<f32> => Vec3,
    nalgebra::Vector4<f32> => Vec4,
    nalgebra::Point2<f32> => Vec2,
    nalgebra::Point3<f32> => Vec3,
    nalgebra::Matrix4<f32> => Mat4
);
