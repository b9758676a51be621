//! Shorthands for tensors.

use gradiance::arithmetic::{Gather, GatherInputs, Sum, SumInputs};
use gradiance::{Device, Element, Float, Result, Tensor};

pub fn upload<T: Element>(device: &Device, list: &[T]) -> Result<Tensor<T>> {
    device.upload(list, [list.len()])
}

pub fn gather<T: Float>(table: &Tensor<T>, indices: &Tensor<i32>) -> Result<Tensor<T>> {
    Gather::new(GatherInputs { table: table.view(), indices: indices.view() }).forward()
}

/// Averages square images `[count, side, side]` down to a `size` that divides their side.
pub fn reduced<T: Float>(images: &Tensor<T>, size: usize) -> Result<Tensor<T>> {
    let count = images.shape()[0];
    let factor = images.shape()[1] / size;
    let blocks = images.view().reshape([count, size, factor, size, factor])?;
    let mut sums = Sum::new(SumInputs { x: blocks }).axes(&[2, 4]).forward()?.into_shape([count, size, size])?;
    sums.view_mut().scale(1.0 / (factor * factor) as f32)?;
    Ok(sums)
}
