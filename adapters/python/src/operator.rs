//! An operator as Python sees it.

use gradiance::operator::{self, Place};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::describe::describe;
use crate::node::Node;
use crate::pass::{Object, Pass, grouped, site_of, unknown};

/// One of the library's operators. Its methods' `values` have an object or `None` for each parameter of the schema.
#[pyclass(frozen)]
pub struct Operator(&'static operator::Operator);

/// All operators.
#[pyfunction]
pub fn operators() -> Vec<Operator> {
    gradiance::operators().map(Operator).collect()
}

#[pymethods]
impl Operator {
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        describe(py, self.0)
    }

    /// An item for each output. With `only_shapes` they are left unwritten.
    fn forward<'py>(&self, values: &Bound<'py, PyTuple>, only_shapes: bool) -> PyResult<Vec<Object<'py>>> {
        let py = values.py();
        let values: Vec<_> = values.iter().collect();
        let site = site_of(py, &self.0.schema, &values, only_shapes)?;
        grouped(py, &self.0.schema, &Pass::new(py, self.0, site.get(), &values)?.forward(false)?)
    }

    /// The gradient of each of `wanted`, which go by their name and their place in a list.
    fn backward<'py>(
        &self,
        py: Python<'py>,
        values: Vec<Object<'py>>,
        upstream: Vec<(String, Object<'py>)>,
        wanted: Vec<(String, usize)>,
    ) -> PyResult<Vec<Object<'py>>> {
        let schema = &self.0.schema;
        let place = |names: &[&'static str], name: String, index| {
            let known = names.iter().find(|known| **known == name);
            known.map(|&name| Place { name, index }).ok_or_else(|| unknown(schema, &name))
        };
        let upstream = upstream.into_iter().map(|(name, tensor)| Ok((place(schema.upstream, name, 0)?, tensor)));
        let upstream = upstream.collect::<PyResult<Vec<_>>>()?;
        let wanted = wanted.into_iter().map(|(name, index)| place(schema.grads, name, index));
        let wanted = wanted.collect::<PyResult<Vec<_>>>()?;
        let site = site_of(py, schema, &values, false)?;
        Pass::new(py, self.0, site.get(), &values)?.backward(&upstream, &wanted)
    }

    /// Runs an operator that works in place, on a target for each of its outputs.
    fn apply<'py>(&self, py: Python<'py>, values: Vec<Object<'py>>, targets: Vec<Object<'py>>) -> PyResult<()> {
        let site = site_of(py, &self.0.schema, &values, false)?;
        Pass::new(py, self.0, site.get(), &values)?.apply(&targets)
    }

    /// The call as a node and its tensors, if it has a backward pass and autograd follows it, or else `always`.
    fn record<'py>(&self, values: &Bound<'py, PyTuple>, always: bool) -> PyResult<Option<(Node, Bound<'py, PyTuple>)>> {
        let schema = &self.0.schema;
        let is_recorded = !schema.upstream.is_empty() && (Node::is_needed(schema, values)? || always);
        is_recorded.then(|| Node::split(self.0, values)).transpose()
    }
}
