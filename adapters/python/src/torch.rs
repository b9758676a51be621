//! What we use of torch, looked up once, and our errors as its users expect them.

use gradiance::Error;
use gradiance::operator::ScalarType;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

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
    pub tensor: Py<PyAny>,
    pub empty: Py<PyAny>,
    pub is_deterministic: Py<PyAny>,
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
                tensor: item("Tensor")?,
                empty: item("empty")?,
                is_deterministic: item("are_deterministic_algorithms_enabled")?,
                out_of_memory: module.getattr("cuda")?.getattr("OutOfMemoryError")?.cast_into::<PyType>()?.unbind(),
                dtypes: DTYPES.iter().map(|&(scalars, name)| Ok((scalars, item(name)?))).collect::<PyResult<_>>()?,
            })
        })
    }

    pub fn is_tensor(&self, object: &Bound<'_, PyAny>) -> PyResult<bool> {
        object.is_instance(self.tensor.bind(object.py()))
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
