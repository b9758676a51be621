//! What tensors hold.

use std::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use glam::{Mat4, Vec2, Vec3, Vec4};

mod sealed {
    /// What a scalar is in memory.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Kind {
        F32,
        Bf16,
        I32,
        U8,
    }

    pub trait Sealed {}

    pub trait Stored {
        const KIND: Kind;
        /// The axes that one element spans when viewed as scalars.
        const AXES: &'static [usize];
    }
}
pub(crate) use sealed::Kind;

impl Kind {
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::Bf16 => 2,
            Self::U8 => 1,
        }
    }

    pub(crate) fn storage(self) -> Storage {
        if self == Self::Bf16 { Storage::Bf16 } else { Storage::F32 }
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
}

impl Storage {
    pub(crate) fn kind(self) -> Kind {
        if self == Self::Bf16 { Kind::Bf16 } else { Kind::F32 }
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
pub(super) fn channel_axis<T: Float>() -> &'static [usize] {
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
            const KIND: Kind = Kind::$kind;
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
