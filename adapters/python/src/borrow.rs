//! Python's objects as arguments: tensors are viewed where they lie.

use std::any::Any;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use gradiance::operator::{AnyView, AnyViewMut, ElementType, Kind, ScalarType, Value};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::site::Site;

/// What an operator has built for others to read: a plan, a topology, a mip chain or saved state.
#[pyclass(frozen, module = "gradiance.torch")]
pub struct Plan {
    pub builder: &'static str,
    pub contents: Box<dyn Any + Send + Sync>,
}

#[pymethods]
impl Plan {
    fn __repr__(&self) -> String {
        format!("<Plan from {}>", self.builder)
    }

    /// A plan never changes, so copies of a module can share it.
    fn __deepcopy__<'py>(plan: Bound<'py, Self>, _memo: &Bound<'py, PyAny>) -> Bound<'py, Self> {
        plan
    }
}

/// Where a tensor's scalars lie.
struct Layout {
    start: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
    scalars: ScalarType,
    /// Whether it has elements, but a storage without memory. Its address is then only its offset, and may not be null.
    is_hollow: bool,
}

impl Layout {
    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.strides.iter().copied().zip(self.shape.iter().copied())
    }

    /// Whether the last `count` axes are dense, as those of a vector or a matrix must be.
    fn is_adjacent(&self, count: usize) -> bool {
        let grow = |span: usize, (stride, size)| (size == 1 || stride == span).then(|| span.saturating_mul(size));
        self.axes().rev().take(count).try_fold(1, grow).is_some()
    }

    fn require_memory(&self) -> PyResult<()> {
        if self.is_hollow { Err(PyValueError::new_err("its storage has no memory")) } else { Ok(()) }
    }

    fn bytes(&self) -> Range<usize> {
        if self.shape.contains(&0) {
            return 0..0;
        }
        let last: usize = self.axes().map(|(stride, size)| stride * (size - 1)).sum();
        self.start..self.start + (last + 1) * self.scalars.bytes()
    }

    /// Whether no two elements can share an address.
    fn is_distinct(&self) -> bool {
        let mut axes: Vec<_> = self.axes().filter(|&(_, size)| size > 1).collect();
        axes.sort_unstable();
        let grow = |span: usize, (stride, size): (usize, usize)| (stride >= span).then(|| span + stride * (size - 1));
        self.shape.contains(&0) || axes.into_iter().try_fold(1, grow).is_some()
    }
}

/// Keeps the tensors of one pass alive. Its views must not be used once it is dropped.
pub struct Borrower<'a, 'py> {
    op: &'static str,
    site: &'a Site,
    held: Vec<(Bound<'py, PyAny>, Range<usize>)>,
}

fn is_list(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>()
}

fn sizes(tuple: Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
    let tuple = tuple.cast::<PyTuple>()?;
    let mut sizes = Vec::with_capacity(tuple.len());
    for size in tuple.iter_borrowed() {
        sizes.push(size.extract()?);
    }
    Ok(sizes)
}

fn sequence<'py, T: FromPyObjectOwned<'py>>(object: &Bound<'py, PyAny>, expected: Option<usize>) -> PyResult<Vec<T>> {
    // A range can claim more items than memory holds, and reserving room for them would abort.
    const MAX_ITEMS: usize = 1 << 16;
    let count = object.len()?;
    let refuse = |expected| Err(PyValueError::new_err(format!("it has {count} items, expected {expected}")));
    match expected {
        Some(expected) if count != expected => refuse(expected.to_string()),
        None if count > MAX_ITEMS => refuse(format!("at most {MAX_ITEMS}")),
        _ => object.extract(),
    }
}

/// An option as it is now, since its owner may change a list or a tensor before the backward pass. What is no such
/// option stays as it is, for the forward pass to refuse.
pub fn snapshot<'py>(object: Bound<'py, PyAny>, kind: Kind) -> Bound<'py, PyAny> {
    let py = object.py();
    if object.is_none() || object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>() {
        return object;
    }
    let copy = match kind {
        Kind::Number => object.extract::<f64>().and_then(|number| number.into_bound_py_any(py)),
        Kind::Integer => object.extract::<i64>().and_then(|number| number.into_bound_py_any(py)),
        Kind::Sizes(count) => sequence::<usize>(&object, count).and_then(|sizes| sizes.into_bound_py_any(py)),
        Kind::Numbers(count) => sequence::<f64>(&object, Some(count)).and_then(|numbers| numbers.into_bound_py_any(py)),
        _ => return object,
    };
    copy.unwrap_or(object)
}

/// torch may leave the sign of a view, such as a conjugate's imaginary part, to whoever reads it.
fn is_negated(tensor: &Bound<'_, PyAny>) -> PyResult<bool> {
    tensor.call_method0(intern!(tensor.py(), "is_neg"))?.is_truthy()
}

fn mismatch(object: &Bound<'_, PyAny>, expected: &str) -> PyErr {
    PyTypeError::new_err(format!("it is of {}, expected {expected}", object.get_type()))
}

impl<'a, 'py> Borrower<'a, 'py> {
    pub fn new(op: &'static str, site: &'a Site) -> Self {
        Self { op, site, held: Vec::with_capacity(16) }
    }

    /// The same error, naming the operator and the argument.
    pub fn blame(&self, py: Python<'_>, name: &str, error: PyErr) -> PyErr {
        let message = format!("{}: `{name}`: {}", self.op, error.value(py));
        if error.is_instance_of::<PyTypeError>(py) {
            PyTypeError::new_err(message)
        } else {
            PyValueError::new_err(message)
        }
    }

    fn layout(&self, tensor: &Bound<'py, PyAny>, element: ElementType) -> PyResult<Layout> {
        let py = tensor.py();
        if !self.site.torch.is_tensor(tensor) {
            return Err(mismatch(tensor, "a tensor"));
        }
        self.site.holds(tensor)?;
        let scalars = self.site.torch.scalars(&tensor.getattr(intern!(py, "dtype"))?, element.scalar)?;
        let shape = sizes(tensor.getattr(intern!(py, "shape"))?)?;
        let strides = sizes(tensor.call_method0(intern!(py, "stride"))?)?;
        if !self.site.has_memory() {
            return Ok(Layout { start: 0, shape, strides, scalars, is_hollow: false });
        }
        let start = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        let offset: usize = tensor.call_method0(intern!(py, "storage_offset"))?.extract()?;
        let is_hollow = start == offset.wrapping_mul(scalars.bytes()) && !shape.contains(&0);
        Ok(Layout { start, shape, strides, scalars, is_hollow })
    }

    /// Only a tensor whose vectors or matrices are scattered in memory, whose sign is pending, or whose zeros are
    /// only implied, is copied.
    pub fn view(&mut self, tensor: &Bound<'py, PyAny>, element: ElementType) -> PyResult<AnyView<'a>> {
        let mut tensor = tensor.clone();
        let mut layout = self.layout(&tensor, element)?;
        // Autograd hands out such a tensor for a gradient that it knows to be 0.
        if layout.is_hollow && tensor.call_method0("_is_zerotensor")?.is_truthy()? {
            tensor = tensor.call_method0("clone")?;
            layout = self.layout(&tensor, element)?;
        }
        layout.require_memory()?;
        if !layout.is_adjacent(element.axes.len()) || is_negated(&tensor)? {
            let py = tensor.py();
            for method in [intern!(py, "detach"), intern!(py, "contiguous"), intern!(py, "resolve_neg")] {
                tensor = tensor.call_method0(method)?;
            }
            layout = self.layout(&tensor, element)?;
        }
        self.held.push((tensor, layout.bytes()));
        let Layout { start, shape, strides, scalars, .. } = layout;
        // SAFETY: torch keeps a tensor's layout within its storage, which is on this device and is held until the pass
        // has been queued. As with torch's own operations, the caller must not change it from another thread.
        unsafe {
            AnyView::from_raw_parts(&self.site.ours, with_exposed_provenance_mut(start), &shape, &strides, scalars)
        }
        .map_err(|error| PyValueError::new_err(error.to_string()))
    }

    /// Call it once all that is only read has been viewed.
    pub fn view_mut(&mut self, tensor: &Bound<'py, PyAny>, element: ElementType) -> PyResult<AnyViewMut<'a>> {
        let layout = self.layout(tensor, element)?;
        layout.require_memory()?;
        if is_negated(tensor)? {
            return Err(PyValueError::new_err("it is written to, so it must not be a negated view"));
        }
        let bytes = layout.bytes();
        let overlaps = |(_, other): &(_, Range<usize>)| other.start < bytes.end && bytes.start < other.end;
        if !layout.is_distinct() || self.site.has_memory() && self.held.iter().any(overlaps) {
            return Err(PyValueError::new_err("it is written to, so it must not overlap itself or another argument"));
        }
        self.held.push((tensor.clone(), bytes));
        let Layout { start, shape, strides, scalars, .. } = layout;
        // SAFETY: as in `view`, and no other element of this call has the same address.
        unsafe {
            AnyViewMut::from_raw_parts(&self.site.ours, with_exposed_provenance_mut(start), &shape, &strides, scalars)
        }
        .map_err(|error| PyValueError::new_err(error.to_string()))
    }

    pub fn value(&mut self, object: &'a Bound<'py, PyAny>, kind: Kind) -> PyResult<Value<'a>> {
        Ok(match kind {
            Kind::Tensor(element) => Value::Tensor(self.view(object, element)?),
            Kind::Tensors(element) | Kind::Levels(element) if is_list(object) => {
                Value::Tensors(object.try_iter()?.map(|item| self.view(&item?, element)).collect::<PyResult<_>>()?)
            }
            Kind::Tensors(_) => return Err(mismatch(object, "a list of tensors")),
            Kind::Prepared(_) | Kind::Levels(_) if object.is_instance_of::<Plan>() => {
                Value::Prepared(&*object.cast::<Plan>()?.get().contents)
            }
            Kind::Prepared(builder) => return Err(mismatch(object, &format!("what `{builder}` returns"))),
            Kind::Bool => Value::Bool(object.extract()?),
            Kind::Integer | Kind::Levels(_) => Value::Integer(
                object.extract::<i64>().map(i128::from).or_else(|_| object.extract::<u64>().map(i128::from))?,
            ),
            Kind::Number => Value::Number(object.extract()?),
            Kind::Sizes(count) => Value::Sizes(sequence(object, count)?),
            Kind::Numbers(count) => Value::Numbers(sequence(object, Some(count))?),
            Kind::Choice(_) => Value::Choice(object.extract::<String>()?.into()),
            Kind::Device => Value::Device(&self.site.ours),
            other => return Err(PyTypeError::new_err(format!("it is a {other:?}, which Python cannot give"))),
        })
    }
}
