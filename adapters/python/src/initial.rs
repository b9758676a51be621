//! Tensors that the library makes from nothing: the starting values of fields, and the BRDF table.

use gradiance::fields::{GridLayout, NetworkLayout};
use gradiance::{Device, Tensor};
use pyo3::prelude::*;

use crate::site::Site;

fn make<'py>(
    device: &Bound<'py, PyAny>,
    values: impl FnOnce(&Device) -> gradiance::Result<Tensor<f32>> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let site = Site::named(device)?;
    let site = site.get();
    site.memory.release(device.py(), site.run(device.py(), || values(&site.ours))?.into())
}

#[pyfunction]
pub fn initial_table<'py>(
    device: Bound<'py, PyAny>,
    sizes: [usize; 5],
    growth: f32,
    seed: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let [dimensions, features, levels, log2_table_size, base_resolution] = sizes;
    let layout = GridLayout::default().dimensions(dimensions).features(features).levels(levels);
    let layout = layout.log2_table_size(log2_table_size).base_resolution(base_resolution).growth(growth);
    make(&device, |device| layout.initial_table(device, seed))
}

#[pyfunction]
pub fn initial_weights<'py>(device: Bound<'py, PyAny>, sizes: [usize; 4], seed: u64) -> PyResult<Bound<'py, PyAny>> {
    let [inputs, width, hidden_layers, outputs] = sizes;
    let layout = NetworkLayout::default().inputs(inputs).width(width).hidden_layers(hidden_layers).outputs(outputs);
    make(&device, |device| layout.initial_weights(device, seed))
}

#[pyfunction]
pub fn brdf_table<'py>(device: Bound<'py, PyAny>, size: usize) -> PyResult<Bound<'py, PyAny>> {
    make(&device, |device| gradiance::mesh::brdf_table(device, size)?.into_scalars())
}
