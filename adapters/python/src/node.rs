//! A call that autograd follows.

use std::sync::{Mutex, OnceLock, PoisonError};

use gradiance::operator::{Operator, Place, Role, Schema};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::describe::element_of;
use crate::pass::{Object, Pass, grouped, site_of};
use crate::site::Site;
use crate::torch::Torch;

/// What a node remembers of one value.
enum Slot {
    Tensor,
    Tensors(usize),
    /// An option or a plan, or something for the forward pass to refuse.
    Other(Py<PyAny>),
}

/// What both passes need, but for the tensors. Autograd keeps those, so that it can check, offload and free them.
#[pyclass(frozen)]
pub struct Node {
    operator: &'static Operator,
    site: Py<Site>,
    slots: Vec<Slot>,
    /// What each result of the forward pass is.
    results: OnceLock<Vec<Place>>,
    /// Saved state that is no tensor, by its slot.
    states: Mutex<Vec<(usize, Py<PyAny>)>>,
}

impl Node {
    /// Whether a tensor needs a gradient. It refuses one whose gradient the operator lacks.
    pub fn is_needed(py: Python<'_>, schema: &Schema, values: &[Object<'_>]) -> PyResult<bool> {
        let torch = Torch::get(py)?;
        if !torch.is_grad_enabled.bind(py).call0()?.is_truthy()? {
            return Ok(false);
        }
        let mut is_needed = false;
        for (parameter, value) in schema.parameters().zip(values).filter(|(_, value)| !value.is_none()) {
            let listed = torch.listed_tensors(value).unwrap_or_default();
            for tensor in torch.is_tensor(value).then_some(value).into_iter().chain(&listed) {
                if !tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
                    continue;
                }
                if !schema.grads.contains(&parameter.name) {
                    let message = format!("{}: `{}` gets no gradient, so detach it", schema.name, parameter.name);
                    return Err(PyRuntimeError::new_err(message));
                }
                is_needed = true;
            }
        }
        Ok(is_needed)
    }

    /// Takes the tensors out of a call's values.
    pub fn split<'py>(
        py: Python<'py>,
        operator: &'static Operator,
        values: Vec<Object<'py>>,
    ) -> PyResult<(Self, Vec<Object<'py>>)> {
        let site = site_of(py, &operator.schema, &values, false)?;
        let torch = site.get().torch;
        let mut tensors = Vec::with_capacity(values.len());
        let slots = operator.schema.parameters().zip(values).map(|(parameter, value)| {
            let takes_tensors = element_of(parameter.kind).is_some();
            if takes_tensors && torch.is_tensor(&value) {
                tensors.push(value);
                Slot::Tensor
            } else if takes_tensors && let Some(listed) = torch.listed_tensors(&value) {
                let count = listed.len();
                tensors.extend(listed);
                Slot::Tensors(count)
            } else {
                Slot::Other(value.unbind())
            }
        });
        let slots = slots.collect();
        Ok((Self { operator, site: site.unbind(), slots, results: OnceLock::new(), states: Mutex::default() }, tensors))
    }

    /// What each of the tensors is.
    fn inputs(&self) -> impl Iterator<Item = Place> {
        self.operator.schema.parameters().zip(&self.slots).flat_map(|(parameter, slot)| {
            let count = match *slot {
                Slot::Tensor => 1,
                Slot::Tensors(count) => count,
                Slot::Other(_) => 0,
            };
            (0..count).map(|index| Place { name: parameter.name, index })
        })
    }

    fn results(&self) -> impl Iterator<Item = Place> {
        self.results.get().into_iter().flatten().copied()
    }

    /// The slot through which the backward pass takes this result of the forward one.
    fn saved_slot(&self, result: Place) -> Option<usize> {
        let mut parameters = self.operator.schema.parameters();
        parameters.position(|own| own.role == Role::Saved && own.name.strip_prefix("saved_") == Some(result.name))
    }

    /// Puts the tensors back among the values, taking no more than it needs.
    fn join<'py>(
        &self,
        py: Python<'py>,
        tensors: &mut impl Iterator<Item = Object<'py>>,
    ) -> PyResult<Vec<Object<'py>>> {
        let values = self.slots.iter().map(|slot| match slot {
            Slot::Tensor => tensors.next().ok_or_else(|| PyValueError::new_err("a tensor is missing")),
            Slot::Tensors(count) => Ok(PyTuple::new(py, tensors.take(*count).collect::<Vec<_>>())?.into_any()),
            Slot::Other(value) => Ok(value.bind(py).clone()),
        });
        values.collect()
    }
}

#[pymethods]
impl Node {
    #[getter]
    fn name(&self) -> &'static str {
        self.operator.schema.name
    }

    fn values<'py>(&self, py: Python<'py>, tensors: Vec<Object<'py>>) -> PyResult<Vec<Object<'py>>> {
        self.join(py, &mut tensors.into_iter())
    }

    /// The results, with those of a list one after another; those that the backward pass wants back; and those that
    /// take no gradient.
    fn forward<'py>(
        &self,
        tensors: &Bound<'py, PyTuple>,
    ) -> PyResult<(Bound<'py, PyTuple>, Vec<Object<'py>>, Vec<Object<'py>>)> {
        let py = tensors.py();
        let site = self.site.get();
        let values = self.join(py, &mut tensors.iter())?;
        let outputs = Pass::new(py, self.operator, site, &values)?.forward(true)?;
        let (results, states): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|(_, item)| site.torch.is_tensor(item));
        let states = states.into_iter().filter_map(|(place, state)| Some((self.saved_slot(place)?, state.unbind())));
        *self.states.lock().unwrap_or_else(PoisonError::into_inner) = states.collect();
        self.results.get_or_init(|| results.iter().map(|(place, _)| *place).collect());

        let those = |is_chosen: &dyn Fn(Place) -> bool| {
            results.iter().filter(|(place, _)| is_chosen(*place)).map(|(_, result)| result.clone()).collect()
        };
        let kept = those(&|place| self.saved_slot(place).is_some());
        let fixed = those(&|place| !self.operator.schema.upstream.contains(&place.name));
        Ok((PyTuple::new(py, results.iter().map(|(_, result)| result))?, kept, fixed))
    }

    /// An item for each output of the schema.
    fn grouped<'py>(&self, py: Python<'py>, results: Vec<Object<'py>>) -> PyResult<Vec<Object<'py>>> {
        grouped(py, &self.operator.schema, &self.results().zip(results).collect::<Vec<_>>())
    }

    /// A gradient or `None` for each tensor. `stored` has the tensors, and then the results that were wanted back.
    fn backward<'py>(
        &self,
        stored: &Bound<'py, PyTuple>,
        d_results: &Bound<'py, PyTuple>,
        needed: Vec<bool>,
    ) -> PyResult<Vec<Option<Object<'py>>>> {
        let py = stored.py();
        let upstream: Vec<_> = self.results().zip(d_results).filter(|(_, gradient)| !gradient.is_none()).collect();
        if upstream.is_empty() {
            return Ok(vec![None; needed.len()]);
        }
        let mut stored = stored.iter();
        let mut values = self.join(py, &mut stored)?;
        for (slot, result) in self.results().filter_map(|place| self.saved_slot(place)).zip(stored) {
            values[slot] = result;
        }
        // The node outlives this pass, and the state can be large. Another pass would work it out again.
        let states = std::mem::take(&mut *self.states.lock().unwrap_or_else(PoisonError::into_inner));
        for (slot, state) in states {
            values[slot] = state.into_bound(py);
        }
        let wanted: Vec<_> = self.inputs().zip(&needed).filter_map(|(place, needed)| needed.then_some(place)).collect();
        let gradients = Pass::new(py, self.operator, self.site.get(), &values)?.backward(&upstream, &wanted)?;
        let mut gradients = gradients.into_iter();
        Ok(needed.iter().map(|&needed| if needed { gradients.next() } else { None }).collect())
    }
}
