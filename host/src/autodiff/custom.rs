//! A caller's own operator on the tape.

use super::graph::{Entry, Node, Origin, Record, Rule};
use super::memory::Shared;
use super::var::{AnyVar, Var};
use crate::operator::{AnyTensor, AnyView, Place};
use crate::{Float, Result, Tensor, View};

impl<T: Float> Var<T> {
    /// Puts `value`, which the caller has computed from `inputs`, on the tape. `op` names it in errors.
    ///
    /// `backward` gets the inputs and the gradient of the value, and gives a gradient for each input, with its shape and
    /// element. Those of constants are dropped unseen.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{autodiff::*, *};
    /// let cpu = Device::cpu();
    /// let x = Parameter::new(cpu.full(2.0, [1])?);
    /// let cube = Var::custom("cube", [(&x).into()], cpu.full(x.item()?.powi(3), [1])?, |inputs, upstream| {
    ///     let x = inputs[0].typed::<f32>()?;
    ///     Ok(vec![x.device().full(3.0 * x.item()?.powi(2) * upstream.item()?, [1])?.into()])
    /// });
    /// assert_eq!(cube.backward()?.get(&x)?.item()?, 12.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn custom(
        op: &'static str,
        inputs: impl IntoIterator<Item = AnyVar>,
        value: Tensor<T>,
        backward: impl FnOnce(&[AnyView<'_>], View<'_, T>) -> Result<Vec<AnyTensor>> + Send + 'static,
    ) -> Self {
        let rule = Rule::Custom(Box::new(|inputs, upstream| backward(inputs, upstream.typed()?)));
        Self::with_rule(op, inputs, value, rule)
    }

    pub(super) fn with_rule(
        op: &'static str,
        inputs: impl IntoIterator<Item = AnyVar>,
        value: Tensor<T>,
        rule: Rule,
    ) -> Self {
        let node = || {
            let placed = |(index, input): (usize, AnyVar)| Ok((Place { name: "inputs", index }, input.into_node()?));
            let inputs = inputs.into_iter().enumerate().map(placed).collect::<Result<Vec<_>>>()?;
            let value = Shared::new(value.into());
            if !inputs.iter().any(|(_, input)| input.is_tracked()) {
                return Ok(Node::constant(value));
            }
            let entry = Entry::new(op, Record { inputs, outputs: vec![("value".into(), value.id())], rule });
            Ok(Node { value, origin: Origin::Entry(entry) })
        };
        Self::new(node())
    }
}
