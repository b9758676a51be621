//! The passes of any operator.
//!
//! Each takes `values`, which has an object or `None` for each parameter of the schema, in its order.

use gradiance::operator::{self, AnyGrad, AnyTensor, Arguments, ElementType, Place};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::borrow::{Borrower, Plan};
use crate::describe::{describe, element_of};
use crate::site::Site;

/// One of the library's operators.
#[pyclass(frozen)]
pub struct Operator(&'static operator::Operator);

/// All operators.
#[pyfunction]
pub fn operators() -> Vec<Operator> {
    gradiance::operators().map(Operator).collect()
}

impl Operator {
    fn arguments<'a, 'py>(
        &self,
        site: &'a Site,
        values: &'a [Bound<'py, PyAny>],
    ) -> PyResult<(Arguments<'a>, Borrower<'a, 'py>)> {
        let mut arguments = Arguments::new(self.0, &site.ours);
        let mut borrower = Borrower::new(self.0.schema.name, site);
        for (parameter, object) in self.0.schema.parameters().zip(values).filter(|(_, object)| !object.is_none()) {
            let py = object.py();
            let value =
                borrower.value(object, parameter.kind).map_err(|error| borrower.blame(py, parameter.name, error))?;
            arguments.set(parameter.name, value).map_err(|error| site.torch.exception(py, error))?;
        }
        Ok((arguments, borrower))
    }

    fn unknown(&self, name: &str) -> PyErr {
        PyValueError::new_err(format!("{}: there is no tensor `{name}`", self.0.schema.name))
    }

    fn output(&self, name: &str, index: usize) -> PyResult<(Place, ElementType)> {
        let output = self.0.schema.outputs.iter().find(|output| output.name == name);
        let found = output.and_then(|output| Some((Place { name: output.name, index }, element_of(output.kind)?)));
        found.ok_or_else(|| self.unknown(name))
    }
}

#[pymethods]
impl Operator {
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        describe(py, self.0)
    }

    /// The outputs, and with `saving` the saved state, each with its name and its place in a list.
    fn forward<'py>(
        &self,
        device: Bound<'py, PyAny>,
        values: Vec<Bound<'py, PyAny>>,
        saving: bool,
        only_shapes: bool,
    ) -> PyResult<Vec<(&'static str, usize, Bound<'py, PyAny>)>> {
        let py = device.py();
        let site = Site::of(&device, only_shapes)?;
        let site = site.get();
        let (arguments, _borrower) = self.arguments(site, &values)?;
        let outputs = site.run(py, || if saving { arguments.forward_saving() } else { arguments.forward() })?;
        let tensors = outputs
            .tensors
            .into_iter()
            .map(|(place, tensor)| Ok((place.name, place.index, site.memory.release(py, tensor)?)));
        let plans = outputs.prepared.into_iter().map(|(name, contents)| {
            Ok((name, 0, Bound::new(py, Plan { builder: self.0.schema.name, contents })?.into_any()))
        });
        tensors.chain(plans).collect()
    }

    /// The gradient of each of `wanted`. Tensors go by their name and their place in a list.
    fn backward<'py>(
        &self,
        device: Bound<'py, PyAny>,
        values: Vec<Bound<'py, PyAny>>,
        upstream: Vec<(String, usize, Bound<'py, PyAny>)>,
        wanted: Vec<(String, usize)>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let py = device.py();
        let site = Site::of(&device, false)?;
        let site = site.get();
        let (arguments, mut borrower) = self.arguments(site, &values)?;
        let mut views = Vec::with_capacity(upstream.len());
        for (name, index, tensor) in &upstream {
            let (place, element) = self.output(name, *index)?;
            views.push((place, borrower.view(tensor, element).map_err(|error| borrower.blame(py, name, error))?));
        }
        let input = |name: &str, index: usize| {
            let place = Place { name: self.0.schema.parameter(name)?.name, index };
            Some((place, *arguments.get(name)?.tensors().get(index)?))
        };
        let inputs = wanted.iter().map(|(name, index)| input(name, *index).ok_or_else(|| self.unknown(name)));
        let inputs = inputs.collect::<PyResult<Vec<_>>>()?;

        let gradients = site.run(py, || {
            // SAFETY: the backward pass sets all of each, or fails, and then they are dropped.
            let targets = inputs.iter().map(|&(_, input)| unsafe { AnyTensor::uninit_gradient(input) });
            let mut targets = targets.collect::<gradiance::Result<Vec<_>>>()?;
            let grads =
                inputs.iter().zip(&mut targets).map(|(&(place, _), target)| (place, AnyGrad::set(target.view_mut())));
            arguments.backward(views, grads.collect()).map(|()| targets)
        })?;
        gradients.into_iter().map(|gradient| site.memory.release(py, gradient)).collect()
    }

    /// Runs an operator that works in place, on a target for each of its outputs.
    fn apply<'py>(
        &self,
        device: Bound<'py, PyAny>,
        values: Vec<Bound<'py, PyAny>>,
        targets: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<()> {
        let py = device.py();
        let site = Site::of(&device, false)?;
        let site = site.get();
        let (arguments, mut borrower) = self.arguments(site, &values)?;
        let mut views = Vec::with_capacity(targets.len());
        for (output, tensor) in self.0.schema.outputs.iter().zip(&targets) {
            let (place, element) = self.output(output.name, 0)?;
            views.push((
                place,
                borrower.view_mut(tensor, element).map_err(|error| borrower.blame(py, place.name, error))?,
            ));
        }
        site.run(py, || arguments.apply(views))
    }
}
