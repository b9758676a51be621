//! An operator's schema as plain dictionaries.

use gradiance::operator::{ElementType, Kind, Operator, Parameter, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::torch::dtype_name;

pub fn element_of(kind: Kind) -> Option<ElementType> {
    if let Kind::Tensor(element) | Kind::Tensors(element) | Kind::Levels(element) = kind { Some(element) } else { None }
}

fn field<'py>(py: Python<'py>, name: &str, kind: Kind) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("name", name)?;
    // The name of the variant.
    fields.set_item("kind", format!("{kind:?}").split('(').next())?;
    if let Some(element) = element_of(kind) {
        fields.set_item("dtype", dtype_name(element.scalar))?;
        fields.set_item("axes", PyTuple::new(py, element.axes)?)?;
    }
    match kind {
        Kind::Choice(choices) => fields.set_item("choices", PyTuple::new(py, choices)?)?,
        Kind::Prepared(builder) => fields.set_item("builder", builder)?,
        _ => {}
    }
    Ok(fields)
}

/// `None` also stands for a count without limit.
fn default<'py>(py: Python<'py>, parameter: &Parameter) -> PyResult<Bound<'py, PyAny>> {
    // An f32's shortest digits, so that 0.08 does not show as 0.07999999821.
    let written = |number: f64| match parameter.type_name {
        "f64" => number,
        _ => (number as f32).to_string().parse().unwrap_or(number),
    };
    match parameter.default() {
        Some(Value::Bool(value)) => value.into_bound_py_any(py),
        Some(Value::Integer(value)) => i64::try_from(value).ok().into_bound_py_any(py),
        Some(Value::Number(value)) => written(value).into_bound_py_any(py),
        Some(Value::Sizes(values)) => PyTuple::new(py, values).map(Bound::into_any),
        Some(Value::Numbers(values)) => PyTuple::new(py, values.into_iter().map(written)).map(Bound::into_any),
        Some(Value::Choice(name)) => name.into_bound_py_any(py),
        _ => Ok(py.None().into_bound(py)),
    }
}

pub fn describe<'py>(py: Python<'py>, operator: &Operator) -> PyResult<Bound<'py, PyDict>> {
    let schema = &operator.schema;
    let parameters = schema.parameters().map(|parameter| {
        let fields = field(py, parameter.name, parameter.kind)?;
        fields.set_item("doc", parameter.doc)?;
        fields.set_item("role", format!("{:?}", parameter.role))?;
        fields.set_item("default", default(py, parameter)?)?;
        fields.set_item("is_differentiable", schema.grads.contains(&parameter.name))?;
        Ok(fields)
    });
    let outputs = schema.outputs.iter().map(|output| {
        let fields = field(py, output.name, output.kind)?;
        fields.set_item("is_differentiable", schema.upstream.contains(&output.name))?;
        Ok(fields)
    });
    let fields = PyDict::new(py);
    fields.set_item("name", schema.name)?;
    fields.set_item("type_name", schema.type_name)?;
    fields.set_item("doc", schema.doc)?;
    fields.set_item("parameters", parameters.collect::<PyResult<Vec<_>>>()?)?;
    fields.set_item("outputs", outputs.collect::<PyResult<Vec<_>>>()?)?;
    fields.set_item("works_in_place", schema.works_in_place)?;
    fields.set_item("has_known_shapes", operator.has_forward_into())?;
    Ok(fields)
}
