//! One of torch's devices, with ours that stands for it.

use std::sync::Arc;

use gradiance::{Device, Error};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict};

use crate::memory::{META, Memory, REFUSAL};
use crate::threads;
use crate::torch::Torch;

/// Where a call runs. A card has one for all of its streams, so that they share compiled kernels and plans.
#[pyclass(frozen)]
pub struct Site {
    pub torch: &'static Torch,
    pub theirs: Py<PyAny>,
    pub ours: Device,
    pub memory: Arc<Memory>,
    /// On CUDA: torch's function that gives a card's current `CUstream`, and the card's number.
    card: Option<(Py<PyAny>, usize)>,
}

impl Site {
    /// That of a `torch.device`. With `only_shapes`, its results are left unwritten and its inputs unread.
    pub fn of<'py>(device: &Bound<'py, PyAny>, only_shapes: bool) -> PyResult<Bound<'py, Self>> {
        static OPENED: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        let py = device.py();
        if only_shapes {
            return Bound::new(py, Self::open(device, "meta")?);
        }
        let opened = OPENED.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
        let site = match opened.get_item(device)? {
            Some(site) => site,
            None => {
                let site = Self::open(device, &device.getattr("type")?.extract::<String>()?)?;
                // Another thread may have opened it meanwhile.
                opened.call_method1("setdefault", (device, site))?
            }
        };
        Ok(site.cast_into()?)
    }

    /// That of anything that torch takes for a device. `None` is its default one, and a bare `"cuda"` the current card.
    pub fn named<'py>(name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        let py = name.py();
        let probe = Torch::get(py)?.empty.bind(py).call((0,), Some(&[("device", name)].into_py_dict(py)?))?;
        Self::of(&probe.getattr(intern!(py, "device"))?, false)
    }

    fn open(device: &Bound<'_, PyAny>, kind: &str) -> PyResult<Self> {
        let py = device.py();
        let torch = Torch::get(py)?;
        let memory = Arc::new(Memory::new(torch, device)?);
        let (ours, card) = match kind {
            "meta" => (META.clone(), None),
            "cpu" => (Device::cpu(), None),
            "cuda" => {
                let number = device.getattr("index")?.extract()?;
                let current_stream = py.import("torch._C")?.getattr("_cuda_getCurrentRawStream")?.unbind();
                let ours = Device::cuda(number).map_err(|error| torch.exception(py, error))?;
                (ours, Some((current_stream, number)))
            }
            _ => return Err(PyValueError::new_err(format!("gradiance runs on the CPU and on CUDA, not on {device}"))),
        };
        Ok(Self { torch, theirs: device.clone().unbind(), ours: ours.with_allocator(memory.clone()), memory, card })
    }

    pub fn has_memory(&self) -> bool {
        self.ours != *META
    }

    /// Runs `pass` without the GIL, on torch's current stream and in torch's deterministic mode.
    pub fn run<R: Send>(&self, py: Python<'_>, pass: impl FnOnce() -> gradiance::Result<R> + Send) -> PyResult<R> {
        self.ours.set_deterministic(self.torch.is_deterministic.bind(py).call0()?.is_truthy()?);
        let pass = || (pass(), REFUSAL.take());
        let (result, refusal) = match &self.card {
            Some((current_stream, number)) => {
                let stream: usize = current_stream.bind(py).call1((*number,))?.extract()?;
                let ours = &self.ours;
                // SAFETY: torch's streams belong to the card's primary context, as our device does, and are never
                // destroyed. All memory is torch's, whose users order the streams that share it.
                py.detach(|| unsafe { ours.on_cuda_stream(std::ptr::with_exposed_provenance_mut(stream), pass) })
            }
            // torch's fake mode belongs to the thread.
            None if !self.has_memory() => pass(),
            None => threads::run(py, pass)?,
        };
        result.map_err(|error| match (error, refusal) {
            (Error::OutOfMemory { .. }, Some(refusal)) => refusal,
            (error, _) => self.torch.exception(py, error),
        })
    }

    pub fn holds(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let found = tensor.getattr(intern!(tensor.py(), "device"))?;
        if found.eq(&self.theirs)? {
            return Ok(());
        }
        Err(PyValueError::new_err(format!("it is on {found}, expected {}, as the first tensor is", self.theirs)))
    }
}
