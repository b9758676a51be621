use std::collections::BTreeMap;

use super::array::Array;

/// The arguments of one call, named as in the recorded cases.
#[derive(Clone, Default)]
pub struct Problem {
    pub inputs: BTreeMap<String, Array>,
    pub params: serde_json::Map<String, serde_json::Value>,
    /// A recorded case's upstream gradients, of which missing ones are zero. Without them, all are random.
    pub upstream: Option<BTreeMap<String, Array>>,
}

impl Problem {
    pub fn input(mut self, name: &str, array: Array) -> Self {
        self.inputs.insert(name.into(), array);
        self
    }

    pub fn param(mut self, name: &str, value: impl serde::Serialize) -> Self {
        self.params.insert(name.into(), serde_json::to_value(value).unwrap());
        self
    }
}
