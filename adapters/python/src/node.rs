//! A call that autograd follows.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use gradiance::operator::{Operator, Place, Role, Schema};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::borrow::snapshot;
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

fn needs_gradient(torch: &Torch, value: &Object<'_>) -> PyResult<bool> {
    let is_set = |tensor: &Object<'_>| tensor.getattr(intern!(tensor.py(), "requires_grad"))?.is_truthy();
    if torch.is_tensor(value) {
        return is_set(value);
    }
    torch.listed_tensors(value).iter().flatten().try_fold(false, |any, tensor| Ok(any || is_set(tensor)?))
}

impl Node {
    /// Whether a tensor needs a gradient. It refuses one whose gradient the operator lacks.
    pub fn is_needed(schema: &Schema, values: &Bound<'_, PyTuple>) -> PyResult<bool> {
        let py = values.py();
        let torch = Torch::get(py)?;
        if !torch.is_grad_enabled.bind(py).call0()?.is_truthy()? {
            return Ok(false);
        }
        let mut is_needed = false;
        for (parameter, value) in schema.parameters().zip(values.iter_borrowed()) {
            if needs_gradient(torch, &value)? {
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
        operator: &'static Operator,
        values: &Bound<'py, PyTuple>,
    ) -> PyResult<(Self, Bound<'py, PyTuple>)> {
        let py = values.py();
        let values: Vec<_> = values.iter().collect();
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
                Slot::Other(snapshot(value, parameter.kind).unbind())
            }
        });
        let slots = slots.collect();
        let node = Self { operator, site: site.unbind(), slots, results: OnceLock::new(), states: Mutex::default() };
        Ok((node, PyTuple::new(py, tensors)?))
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

    fn states(&self) -> MutexGuard<'_, Vec<(usize, Py<PyAny>)>> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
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
        let mut values = Vec::with_capacity(self.slots.len());
        for slot in &self.slots {
            values.push(match slot {
                Slot::Tensor => tensors.next().ok_or_else(|| PyValueError::new_err("a tensor is missing"))?,
                Slot::Tensors(count) => PyTuple::new(py, tensors.take(*count).collect::<Vec<_>>())?.into_any(),
                Slot::Other(value) => value.bind(py).clone(),
            });
        }
        Ok(values)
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

    /// The results, with those of a list one after another; and what to store for the backward pass.
    fn forward<'py>(&self, tensors: &Bound<'py, PyTuple>) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyTuple>)> {
        let py = tensors.py();
        let site = self.site.get();
        let values = self.join(py, &mut tensors.iter())?;
        let mut results = Pass::new(py, self.operator, site, &values)?.forward(true)?;
        while let Some((place, state)) = results.pop_if(|(_, item)| !site.torch.is_tensor(item)) {
            self.states().extend(self.saved_slot(place).map(|slot| (slot, state.unbind())));
        }
        self.results.get_or_init(|| results.iter().map(|(place, _)| *place).collect());
        let mut stored = tensors.clone();
        for (_, kept) in results.iter().filter(|(place, _)| self.saved_slot(*place).is_some()) {
            stored = PyTuple::new(py, stored.iter().chain([kept.clone()]).collect::<Vec<_>>())?;
        }
        Ok((PyTuple::new(py, results.into_iter().map(|(_, result)| result))?, stored))
    }

    /// Those of the results that take no gradient.
    fn fixed<'py>(&self, results: &Bound<'py, PyTuple>) -> Vec<Object<'py>> {
        let is_fixed = |place: Place| !self.operator.schema.upstream.contains(&place.name);
        self.results().zip(results).filter_map(|(place, result)| is_fixed(place).then_some(result)).collect()
    }

    /// An item for each output of the schema.
    fn grouped<'py>(&self, py: Python<'py>, results: Vec<Object<'py>>) -> PyResult<Vec<Object<'py>>> {
        grouped(py, &self.operator.schema, &self.results().zip(results).collect::<Vec<_>>())
    }

    /// A gradient or `None` for each tensor. `stored` has the tensors, and then the results that the pass can use.
    fn backward<'py>(
        &self,
        stored: &Bound<'py, PyTuple>,
        d_results: &Bound<'py, PyTuple>,
        needed: &Bound<'py, PyTuple>,
    ) -> PyResult<Vec<Option<Object<'py>>>> {
        let py = stored.py();
        let needed = needed.iter_borrowed().map(|item| item.is_truthy()).collect::<PyResult<Vec<_>>>()?;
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
        let states = std::mem::take(&mut *self.states());
        for (slot, state) in states {
            values[slot] = state.into_bound(py);
        }
        let wanted: Vec<_> = self.inputs().zip(&needed).filter_map(|(place, needed)| needed.then_some(place)).collect();
        let gradients = Pass::new(py, self.operator, self.site.get(), &values)?.backward(&upstream, &wanted)?;
        let mut gradients = gradients.into_iter();
        Ok(needed.iter().map(|&needed| if needed { gradients.next() } else { None }).collect())
    }
}
