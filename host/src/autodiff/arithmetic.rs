//! `+`, `-`, `*` and `/`, lane by lane and with the operators' broadcasting. Either side may be an `f32`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::var::{Parameter, Var};
use crate::arithmetic::{Binary, BinaryFunction, LinearCombination, Multiply, Unary, UnaryFunction};
use crate::operator::ElementType;
use crate::{Device, Float};

impl<T: Float> Var<T> {
    /// A constant on this variable's device, without axes, that has `value` in every lane.
    pub fn splat(&self, value: f32) -> Self {
        let constant = |device: Device| device.full(value, ElementType::of::<T>().axes)?.into_elements();
        Self::carrying(self.device().and_then(constant).map(Self::from))
    }
}

macro_rules! binary {
    ($($trait:ident::$method:ident, |$x:ident, $y:ident| $call:expr;)*) => {$(
        binary!(@sides $trait::$method, |$x, $y| $call; Var<T>, &Var<T>, &Parameter<T>);
    )*};
    (@sides $trait:ident::$method:ident, |$x:ident, $y:ident| $call:expr; $($side:ty),*) => {$(
        impl<T: Float, R: Into<Var<T>>> $trait<R> for $side {
            type Output = Var<T>;

            fn $method(self, other: R) -> Var<T> {
                let ($x, $y): (_, Var<T>) = (self, other.into());
                Var::carrying($call.run())
            }
        }

        impl<T: Float> $trait<f32> for $side {
            type Output = Var<T>;

            fn $method(self, number: f32) -> Var<T> {
                let number = self.splat(number);
                self.$method(number)
            }
        }

        impl<T: Float> $trait<$side> for f32 {
            type Output = Var<T>;

            fn $method(self, other: $side) -> Var<T> {
                other.splat(self).$method(other)
            }
        }
    )*};
}

binary! {
    Add::add, |x, y| LinearCombination::of(x, y);
    Sub::sub, |x, y| LinearCombination::of(x, y).b(-1.0);
    Mul::mul, |x, y| Multiply::of(x, y);
    Div::div, |x, y| Binary::of(x, y).function(BinaryFunction::Divide);
}

macro_rules! negation {
    ($($operand:ty),*) => {$(
        impl<T: Float> Neg for $operand {
            type Output = Var<T>;

            fn neg(self) -> Var<T> {
                Var::carrying(Unary::of(self).function(UnaryFunction::Negate).run())
            }
        }
    )*};
}

negation!(Var<T>, &Var<T>, &Parameter<T>);
