//! The passes of any operator.
//!
//! Each takes `values`, which has an object or `None` for each parameter of the schema, in its order.

use gradiance::operator::{AnyGrad, AnyTensor, Arguments, ElementType, Kind, Operator, Place, Schema};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::borrow::{Borrower, Plan};
use crate::describe::element_of;
use crate::site::Site;
use crate::torch::Torch;

pub type Object<'py> = Bound<'py, PyAny>;

/// Where a call runs: on the device of its first tensor, or else on the one that it names.
pub fn site_of<'py>(
    py: Python<'py>,
    schema: &Schema,
    values: &[Object<'py>],
    only_shapes: bool,
) -> PyResult<Bound<'py, Site>> {
    let torch = Torch::get(py)?;
    let mut given = schema.parameters().zip(values);
    let first = given.clone().filter(|(parameter, _)| element_of(parameter.kind).is_some()).find_map(|(_, value)| {
        if torch.is_tensor(value) { Some(value.clone()) } else { torch.listed_tensors(value)?.into_iter().next() }
    });
    match first {
        Some(tensor) => Site::of(&tensor.getattr(intern!(py, "device"))?, only_shapes),
        None => match given.find(|(parameter, _)| parameter.kind == Kind::Device) {
            Some((_, name)) => Site::named(name),
            None => Site::named(py.None().bind(py)),
        },
    }
}

/// An item for each output of the schema, which is a list where the schema says so.
pub fn grouped<'py>(py: Python<'py>, schema: &Schema, results: &[(Place, Object<'py>)]) -> PyResult<Vec<Object<'py>>> {
    let items = schema.outputs.iter().map(|output| {
        let mut own = results.iter().filter(|(place, _)| place.name == output.name).map(|(_, result)| result);
        match output.kind {
            Kind::Tensors(_) => Ok(PyList::new(py, own.collect::<Vec<_>>())?.into_any()),
            _ => own.next().cloned().ok_or_else(|| unknown(schema, output.name)),
        }
    });
    items.collect()
}

pub fn unknown(schema: &Schema, name: &str) -> PyErr {
    PyValueError::new_err(format!("{}: there is no tensor `{name}`", schema.name))
}

/// A call whose values have been read, and which is ready for one pass.
pub struct Pass<'a, 'py> {
    py: Python<'py>,
    site: &'a Site,
    arguments: Arguments<'a>,
    borrower: Borrower<'a, 'py>,
}

impl<'a, 'py> Pass<'a, 'py> {
    pub fn new(
        py: Python<'py>,
        operator: &'static Operator,
        site: &'a Site,
        values: &'a [Object<'py>],
    ) -> PyResult<Self> {
        let mut arguments = Arguments::new(operator, &site.ours);
        let mut borrower = Borrower::new(operator.schema.name, site);
        for (parameter, object) in operator.schema.parameters().zip(values).filter(|(_, object)| !object.is_none()) {
            let value =
                borrower.value(object, parameter.kind).map_err(|error| borrower.blame(py, parameter.name, error))?;
            arguments.set(parameter.name, value).map_err(|error| site.torch.exception(py, error))?;
        }
        Ok(Self { py, site, arguments, borrower })
    }

    fn output(&self, name: &str) -> PyResult<ElementType> {
        let schema = self.arguments.schema();
        let output = schema.outputs.iter().find(|output| output.name == name);
        output.and_then(|output| element_of(output.kind)).ok_or_else(|| unknown(schema, name))
    }

    /// The tensors and then the plans. With `saving`, those include the saved state.
    pub fn forward(self, saving: bool) -> PyResult<Vec<(Place, Object<'py>)>> {
        let Self { py, site, ref arguments, .. } = self;
        let outputs = site.run(py, || if saving { arguments.forward_saving() } else { arguments.forward() })?;
        let tensors = outputs.tensors.into_iter().map(|(place, tensor)| Ok((place, site.memory.release(py, tensor)?)));
        let plans = outputs.prepared.into_iter().map(|(name, contents)| {
            Ok((name.into(), Bound::new(py, Plan { builder: arguments.schema().name, contents })?.into_any()))
        });
        tensors.chain(plans).collect()
    }

    /// The gradient of each of `wanted`.
    pub fn backward(mut self, upstream: &[(Place, Object<'py>)], wanted: &[Place]) -> PyResult<Vec<Object<'py>>> {
        let Self { py, site, .. } = self;
        let mut views = Vec::with_capacity(upstream.len());
        for (place, tensor) in upstream {
            let view = self.borrower.view(tensor, self.output(place.name)?);
            views.push((*place, view.map_err(|error| self.borrower.blame(py, place.name, error))?));
        }
        let arguments = &self.arguments;
        let input = |place: &Place| arguments.get(place.name)?.tensors().get(place.index).copied();
        let inputs = wanted.iter().map(|place| input(place).ok_or_else(|| unknown(arguments.schema(), place.name)));
        let inputs = inputs.collect::<PyResult<Vec<_>>>()?;

        let gradients = site.run(py, || {
            // SAFETY: the backward pass sets all of each, or fails, and then they are dropped.
            let targets = inputs.iter().map(|&input| unsafe { AnyTensor::uninit_gradient(input) });
            let mut targets = targets.collect::<gradiance::Result<Vec<_>>>()?;
            let grads =
                wanted.iter().zip(&mut targets).map(|(&place, target)| (place, AnyGrad::set(target.view_mut())));
            arguments.backward(views, grads.collect()).map(|()| targets)
        })?;
        gradients.into_iter().map(|gradient| site.memory.release(py, gradient)).collect()
    }

    /// Runs an operator that works in place, on a target for each of its outputs.
    pub fn apply(mut self, targets: &[Object<'py>]) -> PyResult<()> {
        let mut views = Vec::with_capacity(targets.len());
        for (output, tensor) in self.arguments.schema().outputs.iter().zip(targets) {
            let view = self.borrower.view_mut(tensor, self.output(output.name)?);
            views.push((output.name.into(), view.map_err(|error| self.borrower.blame(self.py, output.name, error))?));
        }
        let arguments = &self.arguments;
        self.site.run(self.py, || arguments.apply(views))
    }
}
