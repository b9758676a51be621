//! What a caller's closure may do with an operator.

use std::marker::PhantomData;

use candle_core::Result;
use gradiance::operator::Value;

use crate::call::{Call, owned};

/// An operator of which only the options can be set.
///
/// Its passes are out of reach: their tensors could outlive candle's CUDA stream, or leave that stream's thread.
///
/// ```compile_fail,E0599
/// # let raw = candle_core::Tensor::new(&[0.0f32], &candle_core::Device::Cpu).unwrap();
/// gradiance_candle::raw2alpha(&raw, |op| {
///     std::mem::forget(op.forward());
///     op
/// });
/// ```
#[derive(Debug)]
#[must_use]
pub struct Options<Operator> {
    /// A value that borrows gradiance's memory is missing.
    values: Vec<(&'static str, Option<Value<'static>>)>,
    operator: PhantomData<Operator>,
}

// It holds no borrow, and so none of the trait objects that a value can borrow.
impl<Operator> std::panic::UnwindSafe for Options<Operator> {}
impl<Operator> std::panic::RefUnwindSafe for Options<Operator> {}

impl<Operator> Options<Operator> {
    pub(crate) fn set<'a>(mut self, name: &'static str, value: impl Into<Value<'a>>) -> Self {
        self.values.push((name, value.into().into_owned()));
        self
    }

    pub(crate) fn apply(set: impl Fn(Self) -> Self, call: Call) -> Result<Call> {
        let options = set(Self { values: Vec::new(), operator: PhantomData });
        options.values.into_iter().try_fold(call, |call, (name, value)| call.value(name, owned(name, value)?))
    }
}
