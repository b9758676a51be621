//! Short names for the operators of [`arithmetic`](crate::arithmetic).

use super::var::Var;
use crate::arithmetic::*;
use crate::{Float, Vec3};

macro_rules! unary {
    ($($method:ident = $function:ident),*) => {$(
        #[doc = concat!("[`UnaryFunction::", stringify!($function), "`] of each lane.")]
        pub fn $method(&self) -> Self {
            Self::carrying(Unary::of(self).function(UnaryFunction::$function).run())
        }
    )*};
}

macro_rules! binary {
    ($($method:ident = $function:ident),*) => {$(
        #[doc = concat!("[`BinaryFunction::", stringify!($function), "`] of each lane. [`Var::splat`] makes `other` from a number.")]
        pub fn $method(&self, other: impl Into<Self>) -> Self {
            Self::carrying(Binary::of(self, other.into()).function(BinaryFunction::$function).run())
        }
    )*};
}

impl<T: Float> Var<T> {
    unary!(abs = Abs, square = Square, sqrt = Sqrt, exp = Exp, log = Log, sin = Sin, cos = Cos);
    unary!(tanh = Tanh, softplus = Softplus, relu = Relu);
    binary!(pow = Power, minimum = Minimum, maximum = Maximum);

    /// Each lane to the power of a number.
    pub fn powf(&self, exponent: f32) -> Self {
        self.pow(self.splat(exponent))
    }

    /// [`Sigmoid`] of each lane.
    pub fn sigmoid(&self) -> Self {
        Self::carrying(Sigmoid::of(self).run())
    }

    /// [`Clamp`] of each lane.
    pub fn clamp(&self, low: f32, high: f32) -> Self {
        Self::carrying(Clamp::of(self).low(low).high(high).run())
    }

    /// [`Scale`]: each element times a number.
    pub fn scale(&self, factor: impl Into<Var<f32>>) -> Self {
        Self::carrying(Scale::of(self, factor.into()).run())
    }

    /// [`Lerp`] from this variable.
    pub fn lerp(&self, to: impl Into<Self>, weight: impl Into<Var<f32>>) -> Self {
        Self::carrying(Lerp::of(self, to.into(), weight.into()).run())
    }

    /// [`Gather`]: the rows that `indices` name.
    pub fn gather(&self, indices: impl Into<Var<i32>>) -> Self {
        Self::carrying(Gather::of(self, indices.into()).run())
    }

    /// [`ScatterAdd`]: each row added to the one that its index names, among `rows` new ones.
    pub fn scatter_add(&self, indices: impl Into<Var<i32>>, rows: usize) -> Self {
        Self::carrying(ScatterAdd::of(self, indices.into(), rows).run())
    }

    /// [`Sum`] along all axes, which stay with size 1. Lanes stay apart: take the [`scalars`](Self::scalars) for one number.
    pub fn sum(&self) -> Self {
        Self::carrying(Sum::of(self).run())
    }

    /// [`Sum`] along `axes`, which stay with size 1.
    pub fn sum_along(&self, axes: impl AsRef<[usize]>) -> Self {
        Self::carrying(Sum::of(self).axes(axes.as_ref()).run())
    }

    /// [`Mean`] along all axes, which stay with size 1. Lanes stay apart: take the [`scalars`](Self::scalars) for one number.
    pub fn mean(&self) -> Self {
        Self::carrying(Mean::of(self).run())
    }

    /// [`Mean`] along `axes`, which stay with size 1.
    pub fn mean_along(&self, axes: impl AsRef<[usize]>) -> Self {
        Self::carrying(Mean::of(self).axes(axes.as_ref()).run())
    }

    /// The mean absolute difference from `target`, `[1]`. [`Loss`] also takes a mask.
    pub fn l1_loss(&self, target: impl Into<Self>) -> Var<f32> {
        Var::carrying(Loss::of(self, target.into()).penalty(Penalty::L1).run())
    }

    /// The mean squared difference from `target`, `[1]`.
    pub fn l2_loss(&self, target: impl Into<Self>) -> Var<f32> {
        Var::carrying(Loss::of(self, target.into()).penalty(Penalty::L2).run())
    }

    /// The mean of [`Penalty::Huber`] on the difference from `target`, `[1]`.
    pub fn huber_loss(&self, target: impl Into<Self>, delta: f32) -> Var<f32> {
        Var::carrying(Loss::of(self, target.into()).penalty(Penalty::Huber).delta(delta).run())
    }
}

impl Var<u8> {
    /// [`Select`] by this mask.
    pub fn select<T: Float>(&self, if_set: impl Into<Var<T>>, if_clear: impl Into<Var<T>>) -> Var<T> {
        Var::carrying(Select::of(self, if_set.into(), if_clear.into()).run())
    }
}

impl Var<Vec3> {
    /// [`Dot`] with `other`.
    pub fn dot(&self, other: impl Into<Self>) -> Var<f32> {
        Var::carrying(Dot::of(self, other.into()).run())
    }

    /// [`Cross`] with `other`.
    pub fn cross(&self, other: impl Into<Self>) -> Self {
        Self::carrying(Cross::of(self, other.into()).run())
    }

    /// [`Length`] of each vector.
    pub fn length(&self) -> Var<f32> {
        Var::carrying(Length::of(self).run())
    }

    /// [`Normalize`] of each vector.
    pub fn normalize(&self) -> Self {
        Self::carrying(Normalize::of(self).run())
    }
}
