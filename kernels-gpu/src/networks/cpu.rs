//! The CPU's schedule, in f32: a tile of rows goes through all layers while it is in the cache. The backward pass
//! recomputes it.

use core::ops::Range;
use std::{vec, vec::Vec};

use super::network::Network;
use super::product::{Left, ROWS, multiply_add};
use crate::buffer::{Input, Output, Sink};
use crate::kernel::{CpuKernel, pieces, task_range};
use crate::math::float;

const TILE: usize = 64;
const ROWS_PER_TASK: usize = 512;
/// Each slab has a whole gradient of the weights to itself.
const MAX_SLABS: usize = 128;

/// Transposes each matrix, for the forward pass.
#[derive(Clone, Copy)]
pub struct Transpose {
    pub network: Network,
    pub weights: Input<f32>,
    pub transposed: Output<f32>,
}

fn matrix_range(network: &Network, layer: u32) -> Range<usize> {
    let start = network.start(layer) as usize;
    start..start + (network.rows(layer) * network.columns(layer)) as usize
}

impl CpuKernel for Transpose {
    fn tasks(&self) -> usize {
        1
    }

    #[inline(always)]
    unsafe fn cpu(&self, _: usize) {
        for layer in 0..=self.network.hidden_layers {
            let range = matrix_range(&self.network, layer);
            // SAFETY: both hold all weights, and there is one task.
            let (weights, transposed) = unsafe { (self.weights.slice(range.clone()), self.transposed.slice(range)) };
            let rows = self.network.rows(layer) as usize;
            for (row, weights) in weights.chunks_exact(self.network.columns(layer) as usize).enumerate() {
                transposed[row..].iter_mut().step_by(rows).zip(weights).for_each(|(slot, weight)| *slot = *weight);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct CpuNetwork {
    pub network: Network,
    pub rows: usize,
    pub weights: Input<f32>,
    /// From [`Transpose`].
    pub transposed: Input<f32>,
    /// Optional.
    pub bias: Input<f32>,
    /// `[rows, inputs]`.
    pub x: Input<f32>,
}

impl CpuNetwork {
    /// Room for a tile of what each layer reads, and of the output.
    fn buffers(&self) -> Vec<Vec<f32>> {
        let last = self.network.hidden_layers;
        let sizes = (0..=last).map(|layer| self.network.columns(layer)).chain([self.network.rows(last)]);
        sizes.map(|size| vec![self.network.padding; TILE * size as usize]).collect()
    }

    /// Fills the buffers, the last of them before its activation.
    ///
    /// # Safety
    /// The rows must exist, and be a tile at most.
    #[inline(always)]
    unsafe fn evaluate(&self, rows: Range<usize>, buffers: &mut [Vec<f32>]) {
        let network = &self.network;
        let (inputs, padded) = (network.inputs as usize, rows.len().next_multiple_of(ROWS));
        for (values, row) in buffers[0].chunks_exact_mut(network.columns(0) as usize).zip(rows) {
            // SAFETY: the caller's contract.
            values[..inputs].copy_from_slice(unsafe { self.x.slice(row * inputs..(row + 1) * inputs) });
        }
        for layer in 0..=network.hidden_layers {
            let [values, results, ..] = &mut buffers[layer as usize..] else { return };
            let [size, depth, units] =
                [network.rows(layer), network.columns(layer), network.units(layer)].map(|size| size as usize);
            results.fill(0.0);
            // SAFETY: the layer's weights and biases exist.
            unsafe {
                if self.bias.is_present() {
                    let first = (layer * network.width) as usize;
                    let bias = self.bias.slice(first..first + units);
                    results.chunks_exact_mut(size).for_each(|row| row[..units].copy_from_slice(bias));
                }
                let weights = self.transposed.slice(matrix_range(network, layer));
                multiply_add(results, Left(values, [depth, 1]), weights, [padded, depth, size]);
            }
            if layer < network.hidden_layers {
                for value in results {
                    *value = float::positive_part(*value);
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct CpuForward {
    pub pass: CpuNetwork,
    /// `[rows, outputs]`.
    pub y: Output<f32>,
}

impl CpuKernel for CpuForward {
    fn tasks(&self) -> usize {
        self.pass.rows.div_ceil(ROWS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let network = &self.pass.network;
        let (last, outputs) = (network.hidden_layers, network.outputs as usize);
        let mut buffers = self.pass.buffers();
        for tile in pieces(task_range(task, ROWS_PER_TASK, self.pass.rows), TILE) {
            // SAFETY: the rows are this task's.
            let y = unsafe {
                self.pass.evaluate(tile.clone(), &mut buffers);
                self.y.slice(tile.start * outputs..tile.end * outputs)
            };
            let sums = buffers[last as usize + 1].chunks_exact(network.rows(last) as usize);
            for (y, sums) in y.chunks_exact_mut(outputs).zip(sums) {
                y.copy_from_slice(&sums[..outputs]);
            }
            network.activation.apply_all(y);
        }
    }
}

#[derive(Clone, Copy)]
pub struct CpuBackward {
    pub pass: CpuNetwork,
    /// `[rows, outputs]`.
    pub d_y: Input<f32>,
    /// `[rows, inputs]`.
    pub d_x: Sink,
    /// Optional: `[slabs, weights]` and `[slabs, biases]`.
    pub d_weights: Output<f32>,
    pub d_bias: Output<f32>,
}

impl CpuBackward {
    fn rows_per_slab(rows: usize) -> usize {
        rows.div_ceil(MAX_SLABS).max(ROWS_PER_TASK).next_multiple_of(TILE)
    }

    pub fn slabs(rows: usize) -> usize {
        rows.div_ceil(Self::rows_per_slab(rows))
    }

    /// Turns the last sums into their gradients, with zeros in the padding.
    ///
    /// # Safety
    /// The rows must exist.
    #[inline(always)]
    unsafe fn seed(&self, rows: Range<usize>, sums: &[f32], slopes: &mut [f32]) {
        let network = &self.pass.network;
        let (size, outputs) = (network.rows(network.hidden_layers) as usize, network.outputs as usize);
        slopes.fill(0.0);
        for ((slopes, sums), row) in slopes.chunks_exact_mut(size).zip(sums.chunks_exact(size)).zip(rows) {
            // SAFETY: the caller's contract.
            let d_y = unsafe { self.d_y.slice(row * outputs..(row + 1) * outputs) };
            for ((slope, &sum), &d_y) in slopes.iter_mut().zip(sums).zip(d_y) {
                *slope = network.activation.backward(network.activation.apply(sum), d_y);
            }
        }
    }
}

/// A slab's row of partial sums, zeroed, or nothing.
///
/// # Safety
/// The row must be the task's.
unsafe fn own_sums<'a>(partials: Output<f32>, slab: usize, len: usize) -> Option<&'a mut [f32]> {
    // SAFETY: the caller's contract.
    let sums = partials.is_present().then(|| unsafe { partials.slice(slab * len..(slab + 1) * len) })?;
    sums.fill(0.0);
    Some(sums)
}

impl CpuKernel for CpuBackward {
    fn tasks(&self) -> usize {
        Self::slabs(self.pass.rows)
    }

    #[inline(always)]
    unsafe fn cpu(&self, slab: usize) {
        let network = &self.pass.network;
        let (last, inputs) = (network.hidden_layers as usize, network.inputs as usize);
        let (mut values, mut slopes) = (self.pass.buffers(), self.pass.buffers());
        // SAFETY: the slab's rows and partial sums are this task's.
        unsafe {
            let mut d_weights = own_sums(self.d_weights, slab, network.weights());
            let mut d_bias = own_sums(self.d_bias, slab, network.biases());
            for tile in pieces(task_range(slab, Self::rows_per_slab(self.pass.rows), self.pass.rows), TILE) {
                self.pass.evaluate(tile.clone(), &mut values);
                self.seed(tile.clone(), &values[last + 1], &mut slopes[last + 1]);
                for layer in (0..=last as u32).rev() {
                    let [earlier, later, ..] = &mut slopes[layer as usize..] else { return };
                    let [size, depth, units] =
                        [network.rows(layer), network.columns(layer), network.units(layer)].map(|size| size as usize);
                    let (matrix, read) = (matrix_range(network, layer), &values[layer as usize]);
                    if let Some(d_weights) = &mut d_weights {
                        let shape = [units.next_multiple_of(ROWS), tile.len(), depth];
                        multiply_add(&mut d_weights[matrix.clone()], Left(later, [1, size]), read, shape);
                        d_weights[matrix.start + units * depth..][..(shape[0] - units) * depth].fill(0.0);
                    }
                    if let Some(d_bias) = &mut d_bias {
                        let d_bias = &mut d_bias[(layer * network.width) as usize..][..units];
                        for row in later.chunks_exact(size).take(tile.len()) {
                            d_bias.iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope);
                        }
                    }
                    if layer > 0 || self.d_x.is_wanted() {
                        earlier.fill(0.0);
                        let shape = [tile.len().next_multiple_of(ROWS), units, depth];
                        multiply_add(earlier, Left(later, [size, 1]), self.pass.weights.slice(matrix), shape);
                    }
                    if layer > 0 {
                        for (slope, &value) in earlier.iter_mut().zip(read) {
                            *slope = if value > 0.0 { *slope } else { 0.0 };
                        }
                    }
                }
                for (row, slopes) in tile.zip(slopes[0].chunks_exact(network.columns(0) as usize)) {
                    for (column, &slope) in slopes[..inputs].iter().enumerate() {
                        self.d_x.put(row * inputs + column, [slope]);
                    }
                }
            }
        }
    }
}
