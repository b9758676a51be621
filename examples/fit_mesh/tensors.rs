//! Shorthands for variables.

use gradiance::autodiff::Var;
use gradiance::{Device, Element, Float, Result};

/// A list as a constant.
pub fn upload<T: Element>(device: &Device, list: &[T]) -> Result<Var<T>> {
    device.upload(list, [list.len()]).map(Var::from)
}

/// Averages square images `[count, side, side]` down to a `size` that divides their side.
pub fn reduced<T: Float>(images: &Var<T>, size: usize) -> Result<Var<T>> {
    let shape = images.shape()?;
    let factor = shape[1] / size;
    images.reshape([shape[0], size, factor, size, factor]).mean_along([2, 4]).reshape([shape[0], size, size]).checked()
}
