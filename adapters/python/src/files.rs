//! Scenes and splats as dictionaries, whose arrays are bytes for torch to view.

use std::path::PathBuf;

use bytemuck::{Pod, cast_slice};
use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance_io::{Photograph, Scene, Splats, Warning};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};

use crate::threads;

fn read<R: Send>(py: Python<'_>, work: impl FnOnce() -> gradiance_io::Result<R> + Send) -> PyResult<R> {
    threads::run(py, work)?.map_err(|error| PyOSError::new_err(error.to_string()))
}

fn bytes<'py, T: Pod>(py: Python<'py>, values: &[T]) -> Bound<'py, PyByteArray> {
    PyByteArray::new(py, cast_slice(values))
}

fn with_warnings<'py>(py: Python<'py>, warnings: &[Warning]) -> PyResult<Bound<'py, PyDict>> {
    let lines = warnings.iter().map(|warning| format!("{}: {}", warning.path.display(), warning.message));
    let fields = PyDict::new(py);
    fields.set_item("warnings", lines.collect::<Vec<_>>())?;
    Ok(fields)
}

fn with_camera<'py>(py: Python<'py>, camera: &Camera) -> PyResult<Bound<'py, PyDict>> {
    let Pinhole { width, height, focal, principal, .. } = camera.pinhole();
    let fields = PyDict::new(py);
    fields.set_item("size", (height, width))?;
    fields.set_item("intrinsics", [focal.x, focal.y, principal.x, principal.y])?;
    fields.set_item("viewmat", camera.rigid_pose(Convention::OpenCv).inverse().transpose().to_cols_array_2d())?;
    Ok(fields)
}

/// A picture's file, and the camera that took it.
#[pyclass(frozen)]
pub struct Frame(gradiance_io::Frame);

#[pymethods]
impl Frame {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn path(&self) -> PathBuf {
        self.0.path.clone()
    }

    fn load<'py>(&self, py: Python<'py>, size: Option<usize>) -> PyResult<Bound<'py, PyDict>> {
        let photograph = read(py, || Photograph::load(&self.0, size))?;
        let fields = with_camera(py, &photograph.camera)?;
        fields.set_item("colors", bytes(py, &photograph.colors))?;
        fields.set_item("alpha", photograph.alpha.map(|alpha| bytes(py, &alpha)))?;
        fields.set_item("mask", photograph.mask.map(|mask| bytes(py, &mask)))?;
        Ok(fields)
    }
}

#[pyfunction]
pub fn read_scene(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    let scene = read(py, || Scene::open(&path))?;
    let fields = with_warnings(py, &scene.warnings)?;
    for (name, frames) in [("frames", scene.frames), ("test_frames", scene.test_frames)] {
        fields.set_item(name, frames.into_iter().map(Frame).collect::<Vec<_>>())?;
    }
    fields.set_item("points", bytes(py, &scene.points.positions))?;
    fields.set_item("colors", bytes(py, &scene.points.colors))?;
    fields.set_item("bounds", scene.bounds.map(|bounds| [bounds.min.to_array(), bounds.max.to_array()].concat()))?;
    Ok(fields)
}

#[pyfunction]
pub fn read_splats(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    let splats = read(py, || Splats::open(&path))?;
    let fields = with_warnings(py, &splats.warnings)?;
    fields.set_item("means", bytes(py, &splats.means))?;
    fields.set_item("quats", bytes(py, &splats.quats))?;
    fields.set_item("scales", bytes(py, &splats.scales))?;
    fields.set_item("opacities", bytes(py, &splats.opacities))?;
    fields.set_item("coeffs", bytes(py, &splats.coeffs))?;
    fields.set_item("degree", splats.degree)?;
    Ok(fields)
}
