use gradiance_kernels::sampling as kernels;

use super::MipChain;
use crate::operator::{AnyView, ElementType, Kind, Value};
use crate::{Float, View};

/// How a lookup weighs texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The texel of level 0 that the point lies in. The coordinates get a gradient of 0.
    Nearest,
    /// Bilinear, in level 0.
    Linear,
    /// Bilinear, in level `⌊λ⌋`: it rounds down, unlike OpenGL. Nothing gets a gradient through `λ`.
    LinearMipmapNearest,
    /// Trilinear: levels `⌊λ⌋` and `⌊λ⌋ + 1`, blended by the fractional part of `λ`.
    LinearMipmapLinear,
    /// [`Filter::LinearMipmapLinear`] if derivatives or a bias are given, else [`Filter::Linear`]: nvdiffrast's default.
    Auto,
}

choices!(Filter { Nearest = "nearest", Linear = "linear", LinearMipmapNearest = "linear_mipmap_nearest", LinearMipmapLinear = "linear_mipmap_linear", Auto = "auto" });

impl Filter {
    /// `has_level` says whether the lookup has derivatives or a bias.
    pub(super) fn for_kernel(self, has_level: bool) -> kernels::Filter {
        match self {
            Self::Nearest => kernels::Filter::Nearest,
            Self::Linear => kernels::Filter::Linear,
            Self::LinearMipmapNearest => kernels::Filter::LinearMipmapNearest,
            Self::LinearMipmapLinear => kernels::Filter::LinearMipmapLinear,
            Self::Auto if has_level => kernels::Filter::LinearMipmapLinear,
            Self::Auto => kernels::Filter::Linear,
        }
    }
}

/// What a column or row outside a [`Texture`](super::Texture) stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Boundary {
    /// The texture repeats.
    Wrap,
    /// The nearest one inside.
    Clamp,
    /// Zeros.
    Zero,
}

choices!(Boundary { Wrap = "wrap", Clamp = "clamp", Zero = "zero" });

impl Boundary {
    pub(super) fn for_kernel(self) -> kernels::Boundary {
        match self {
            Self::Wrap => kernels::Boundary::Wrap,
            Self::Clamp => kernels::Boundary::Clamp,
            Self::Zero => kernels::Boundary::Zero,
        }
    }
}

/// Where the mip filters get the levels after level 0. Level `l` has sides of `max(1, ⌊side / 2ˡ⌋)`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Levels<'a, T: Float> {
    /// Each pass builds them, down to 1 × 1, as [`TextureMips`](super::TextureMips) does. Their gradients flow on to
    /// the texture.
    Full,
    /// Like [`Levels::Full`], but no further than this level.
    UpTo(usize),
    /// Like [`Levels::Full`], from a chain that was built beforehand. It must be built again when the texture changes.
    Prebuilt(&'a MipChain<T>),
    /// Levels 1, 2 and so on, which may stop early, each with the axes of the texture. They are inputs in their own
    /// right: they get gradients of their own, and pass none to the texture.
    Supplied(&'a [View<'a, T>]),
}

arguments! {
    [T: Float] Levels<'a, T> = Kind::Levels(ElementType::of::<T>()),
        |levels| match levels {
            Levels::Full => usize::MAX.into(),
            Levels::UpTo(last) => last.into(),
            Levels::Prebuilt(chain) => chain.into(),
            Levels::Supplied(views) => views.into(),
        },
        &Value::Integer(last) => last.try_into().ok().map(Levels::UpTo),
        Value::Prepared(chain) => chain.downcast_ref().map(Levels::Prebuilt),
        Value::Tensors(views) => AnyView::cast_slice(views).map(Levels::Supplied);
}
