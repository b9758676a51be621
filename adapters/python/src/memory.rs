//! Results and scratch from torch's allocator.

use std::cell::Cell;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use gradiance::Device;
use gradiance::operator::{Allocation, Allocator, AnyTensor, ScalarType};
use pyo3::exceptions::PyRuntimeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use crate::torch::Torch;

/// It finds the shapes of results, and gives them no memory.
pub static META: LazyLock<Device> = LazyLock::new(Device::meta);

thread_local! {
    /// Why this thread's last allocation failed. torch's message says more than ours could.
    pub static REFUSAL: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The library asks for a number of scalars, and tells their shape only afterwards. Reshaping a tensor costs as much as
/// making it, so each is made in the shape that a recent result of its size had.
struct RecentShapes([Mutex<Option<Arc<[usize]>>>; Self::COUNT]);

impl RecentShapes {
    /// A prime, so that sizes that are powers of two spread.
    const COUNT: usize = 251;

    fn entry(&self, count: usize) -> MutexGuard<'_, Option<Arc<[usize]>>> {
        self.0[count % Self::COUNT].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn guess(&self, count: usize) -> Arc<[usize]> {
        let recent = self.entry(count).clone().filter(|shape| shape.iter().product::<usize>() == count);
        recent.unwrap_or_else(|| [count].into())
    }

    fn note(&self, shape: &[usize]) {
        *self.entry(shape.iter().product()) = Some(shape.into());
    }
}

/// What holds an allocation's memory.
struct Owner {
    tensor: Py<PyAny>,
    shape: Arc<[usize]>,
}

/// A shape as arguments. torch parses loose sizes faster than a tuple of them, but needs at least one argument.
fn sizes<'py>(py: Python<'py>, shape: &[usize]) -> PyResult<Bound<'py, PyTuple>> {
    if shape.is_empty() { PyTuple::new(py, [PyTuple::empty(py)]) } else { PyTuple::new(py, shape) }
}

/// Makes tensors on one of torch's devices.
pub struct Memory {
    torch: &'static Torch,
    /// The keywords of `torch.empty`, for each type.
    keywords: Vec<(ScalarType, Py<PyDict>)>,
    recent: RecentShapes,
}

impl Memory {
    pub fn new(torch: &'static Torch, device: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = device.py();
        let keywords = torch.dtypes.iter().map(|(scalars, dtype)| {
            Ok((*scalars, [("dtype", dtype.bind(py)), ("device", device)].into_py_dict(py)?.unbind()))
        });
        let recent = RecentShapes([const { Mutex::new(None) }; RecentShapes::COUNT]);
        Ok(Self { torch, keywords: keywords.collect::<PyResult<_>>()?, recent })
    }

    fn empty<'py>(&self, py: Python<'py>, shape: &[usize], scalars: ScalarType) -> PyResult<Bound<'py, PyAny>> {
        let keywords = self.keywords.iter().find(|(known, _)| *known == scalars);
        let (_, keywords) = keywords.ok_or_else(|| PyRuntimeError::new_err(format!("torch has no {scalars:?}")))?;
        self.torch.empty.bind(py).call(sizes(py, shape)?, Some(keywords.bind(py)))
    }

    fn try_allocate(&self, py: Python<'_>, bytes: usize, scalars: ScalarType) -> PyResult<Allocation> {
        let shape = self.recent.guess(bytes.div_ceil(scalars.bytes()));
        let tensor = self.empty(py, &shape, scalars)?;
        let start: usize = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        if start == 0 || !start.is_multiple_of(16) {
            return Err(PyRuntimeError::new_err("torch.empty gave a tensor without aligned memory"));
        }
        let owner = Box::new(Owner { tensor: tensor.unbind(), shape });
        Ok(Allocation::new(std::ptr::with_exposed_provenance_mut(start), owner))
    }

    /// Hands a result to torch. One that is empty, or of the meta device, has no memory to hand over.
    pub fn release<'py>(&self, py: Python<'py>, result: AnyTensor) -> PyResult<Bound<'py, PyAny>> {
        let shape = result.view().shape();
        let scalars = result.view().scalar_type();
        let has_data = !shape.contains(&0) && result.view().device() != &*META;
        match result.into_owner().and_then(|owner| owner.downcast::<Owner>().ok()) {
            Some(owner) if *owner.shape == shape => Ok(owner.tensor.into_bound(py)),
            Some(owner) => {
                self.recent.note(&shape);
                // A view would do too, but autograd forbids writing to a view that a custom function made.
                owner.tensor.bind(py).call_method1(intern!(py, "resize_"), sizes(py, &shape)?)
            }
            None if has_data => Err(PyRuntimeError::new_err("a result is not in torch's memory")),
            None => self.empty(py, &shape, scalars),
        }
    }
}

// SAFETY: each allocation is a new tensor that only its owner holds, and its alignment is checked. On CUDA, torch hands
// it out and takes it back in the order of the current stream, to which every pass is diverted. On the CPU its bytes
// come from foreign code, and are whatever that left there.
unsafe impl Allocator for Memory {
    fn allocate(&self, bytes: usize, scalars: Option<ScalarType>) -> Option<Allocation> {
        Python::attach(|py| {
            let allocation = self.try_allocate(py, bytes, scalars.unwrap_or(ScalarType::U8));
            allocation.map_err(|error| REFUSAL.set(Some(error))).ok()
        })
    }
}
