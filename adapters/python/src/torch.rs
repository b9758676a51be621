//! What we use of torch, looked up once, and our errors as its users expect them.

use gradiance::Error;
use gradiance::operator::ScalarType;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple, PyType};

/// `bool` is only read: a result that is a mask gets the first name for its scalars.
const DTYPES: [(ScalarType, &str); 6] = [
    (ScalarType::F32, "float32"),
    (ScalarType::I32, "int32"),
    (ScalarType::F16, "float16"),
    (ScalarType::Bf16, "bfloat16"),
    (ScalarType::U8, "uint8"),
    (ScalarType::U8, "bool"),
];

pub struct Torch {
    tensor: Py<PyType>,
    pub empty: Py<PyAny>,
    pub is_deterministic: Py<PyAny>,
    pub is_grad_enabled: Py<PyAny>,
    out_of_memory: Py<PyType>,
    pub dtypes: Vec<(ScalarType, Py<PyAny>)>,
}

impl Torch {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        TORCH.get_or_try_init(py, || {
            let module = py.import("torch")?;
            let item = |name: &str| module.getattr(name).map(Bound::unbind);
            Ok(Self {
                tensor: module.getattr("Tensor")?.cast_into::<PyType>()?.unbind(),
                empty: item("empty")?,
                is_deterministic: item("are_deterministic_algorithms_enabled")?,
                is_grad_enabled: item("is_grad_enabled")?,
                out_of_memory: module.getattr("cuda")?.getattr("OutOfMemoryError")?.cast_into::<PyType>()?.unbind(),
                dtypes: DTYPES.iter().map(|&(scalars, name)| Ok((scalars, item(name)?))).collect::<PyResult<_>>()?,
            })
        })
    }

    pub fn is_tensor(&self, object: &Bound<'_, PyAny>) -> bool {
        // SAFETY: both are live objects, the second a type, and the thread is attached. `isinstance` would also ask
        // torch's metaclass about everything that is no tensor, which is slow.
        unsafe { pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), self.tensor.as_ptr().cast()) != 0 }
    }

    /// The items of a list or a tuple that holds only tensors.
    pub fn listed_tensors<'py>(&self, object: &Bound<'py, PyAny>) -> Option<Vec<Bound<'py, PyAny>>> {
        let items: Vec<_> = match object.cast::<PyList>() {
            Ok(list) => list.iter().collect(),
            Err(_) => object.cast::<PyTuple>().ok()?.iter().collect(),
        };
        items.iter().all(|item| self.is_tensor(item)).then_some(items)
    }

    /// What `dtype` is in memory, if it can stand for `wanted`.
    pub fn scalars(&self, dtype: &Bound<'_, PyAny>, wanted: ScalarType) -> PyResult<ScalarType> {
        let suitable = self.dtypes.iter().zip(DTYPES).filter(|((scalars, _), _)| scalars.widened() == wanted);
        let found = suitable.clone().find(|((_, known), _)| dtype.is(known));
        found.map(|((scalars, _), _)| *scalars).ok_or_else(|| {
            let names: Vec<_> = suitable.map(|(_, (_, name))| name).collect();
            PyTypeError::new_err(format!("it holds {dtype}, expected {}", names.join(" or ")))
        })
    }

    pub fn exception(&self, py: Python<'_>, error: Error) -> PyErr {
        let message = error.to_string();
        match error {
            Error::OutOfMemory { .. } => PyErr::from_type(self.out_of_memory.bind(py).clone(), message),
            Error::Unavailable { .. } | Error::Driver { .. } => PyRuntimeError::new_err(message),
            _ => PyValueError::new_err(message),
        }
    }
}

pub fn dtype_name(scalars: ScalarType) -> &'static str {
    DTYPES.iter().find(|(known, _)| *known == scalars).map_or("", |(_, name)| name)
}
