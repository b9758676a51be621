//! The sizes of a network, and its last activation.

use crate::math::float;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    None,
    Relu,
    Sigmoid,
    Exp,
}

impl Activation {
    #[inline(always)]
    pub fn apply(self, z: f32) -> f32 {
        match self {
            Self::None => z,
            Self::Relu => float::positive_part(z),
            Self::Sigmoid => float::sigmoid(z),
            Self::Exp => float::exp(z),
        }
    }

    /// Chooses the formula once for all `values`.
    #[inline(always)]
    pub fn apply_all(self, values: &mut [f32]) {
        for known in [Self::Relu, Self::Sigmoid, Self::Exp] {
            if self == known {
                for value in values.iter_mut() {
                    *value = known.apply(*value);
                }
            }
        }
    }

    /// The gradient of its argument, from its result `y`.
    #[inline(always)]
    pub fn backward(self, y: f32, d_y: f32) -> f32 {
        match self {
            Self::None => d_y,
            Self::Relu => {
                if y > 0.0 {
                    d_y
                } else {
                    0.0
                }
            }
            Self::Sigmoid => d_y * y * (1.0 - y),
            Self::Exp => d_y * y,
        }
    }
}

/// Layer 0 reads the input, and layer `hidden_layers` gives the output.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Network {
    pub inputs: u32,
    pub width: u32,
    pub hidden_layers: u32,
    pub outputs: u32,
    pub activation: Activation,
    /// The value of the input's columns from `inputs` on.
    pub padding: f32,
}

impl Network {
    /// The rows of a layer's matrix.
    #[inline(always)]
    pub fn rows(&self, layer: u32) -> u32 {
        if layer == self.hidden_layers { self.outputs.div_ceil(16) * 16 } else { self.width }
    }

    /// Those of its rows that are used.
    #[inline(always)]
    pub fn units(&self, layer: u32) -> u32 {
        if layer == self.hidden_layers { self.outputs } else { self.width }
    }

    #[inline(always)]
    pub fn columns(&self, layer: u32) -> u32 {
        if layer == 0 { self.inputs.div_ceil(16) * 16 } else { self.width }
    }

    /// Where a layer's matrix is among the weights.
    #[inline(always)]
    pub fn start(&self, layer: u32) -> u32 {
        if layer == 0 { 0 } else { self.width * (self.columns(0) + (layer - 1) * self.width) }
    }

    #[inline(always)]
    pub fn weights(&self) -> usize {
        (self.start(self.hidden_layers) + self.rows(self.hidden_layers) * self.width) as usize
    }

    #[inline(always)]
    pub fn biases(&self) -> usize {
        (self.hidden_layers * self.width + self.outputs) as usize
    }
}
