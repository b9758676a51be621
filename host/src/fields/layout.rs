//! The sizes of hash grids and networks, and their usual starting values.

use gradiance_kernels::hashgrid::{Grid, MAX_LEVELS};
use gradiance_kernels::networks as kernels;

use crate::arithmetic::{Random, RandomInputs};
use crate::error::require;
use crate::{Device, Result, Tensor};

const MAX_SCALE: f32 = (1 << 24) as f32;
const MAX_CHANNELS: usize = 128;

/// How a hash grid weighs the corners of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// By the fraction `f` along each axis.
    Linear,
    /// By `f²(3 − 2f)`, which makes the gradient continuous.
    Smoothstep,
}

choices!(Interpolation { Linear = "linear", Smoothstep = "smoothstep" });

/// What a network applies to its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// Nothing.
    None,
    /// `max(0, z)`.
    Relu,
    /// `1 / (1 + e⁻ᶻ)`.
    Sigmoid,
    /// `eᶻ`.
    Exp,
}

choices!(Activation { None = "none", Relu = "relu", Sigmoid = "sigmoid", Exp = "exp" });

/// A struct of public settings, with a default and a setter for each.
macro_rules! layout {
    ($(#[doc = $doc:expr])* $name:ident { $($(#[doc = $field_doc:expr])* $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        #[must_use]
        pub struct $name {
            $($(#[doc = $field_doc])* #[doc = concat!("Default: `", stringify!($default), "`.")] pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $name {
            $(
                $(#[doc = $field_doc])*
                pub fn $field(self, $field: $type) -> Self {
                    Self { $field, ..self }
                }
            )*
        }
    };
}

layout! {
    /// The levels of a hash grid, and where they lie in its table. The layout is tiny-cuda-nn's, so trained values carry over.
    ///
    /// Level `l` has a scale `s`, which must be below 2²⁴, a resolution `r`, and `n` rows after those of the level before:
    ///
    /// ```text
    /// s = growthˡ base_resolution − 1,    r = ⌈s⌉ + 1,    n = min(rᴰ rounded up to eights, 2^log2_table_size)
    /// ```
    ///
    /// # Examples
    /// ```
    /// # use gradiance::fields::GridLayout;
    /// let layout = GridLayout::default().dimensions(2).log2_table_size(15).growth(1.5);
    /// assert_eq!((layout.table_shape()?, layout.outputs()), ([354_184, 2], 32));
    /// # Ok::<(), gradiance::Error>(())
    /// ```
    GridLayout {
        /// The coordinates `D` of a point: 2 or 3.
        dimensions: usize = 3,
        /// The columns `F` of the table: 1, 2, 4 or 8.
        features: usize = 2,
        /// The number of levels `L`, from 1 to 32.
        levels: usize = 16,
        /// The most rows of a level, as a power of two from 3 to 24.
        log2_table_size: usize = 19,
        /// The resolution of the first level, at least 1.
        base_resolution: usize = 16,
        /// The ratio of one level's resolution to the last one's, at least 1.
        growth: f32 = 1.38,
        /// How the corners of a cell are weighed.
        interpolation: Interpolation = Interpolation::Linear,
    }
}

layout! {
    /// The layers of a network, and where they lie in its flat weights. The layout is tiny-cuda-nn's.
    ///
    /// With `I` and `O` rounded up to sixteens, the weights are the row-major matrices `[W, I]`, `H − 1` of `[W, W]`, and
    /// `[O, W]`, whose rows past the true `O` are unused. The biases are `H` times `W`, then the true `O`.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::fields::NetworkLayout;
    /// let layout = NetworkLayout::default().inputs(19).width(32).outputs(3);
    /// assert_eq!((layout.weights()?, layout.biases()?), (2560, 67));
    /// # Ok::<(), gradiance::Error>(())
    /// ```
    NetworkLayout {
        /// The number of inputs `I`, from 1 to 128.
        inputs: usize = 32,
        /// The units `W` of a hidden layer: 16, 32, 64 or 128.
        width: usize = 64,
        /// The number of hidden layers `H`, from 1 to 8.
        hidden_layers: usize = 2,
        /// The number of outputs `O`, from 1 to 128.
        outputs: usize = 1,
        /// What is applied to the outputs.
        output_activation: Activation = Activation::None,
    }
}

fn require_within(op: &'static str, argument: &'static str, value: usize, [low, high]: [usize; 2]) -> Result<()> {
    require(op, argument, value, (low..=high).contains(&value), format_args!("{low} to {high}"))
}

impl GridLayout {
    const OP: &'static str = "grid_layout";

    /// The columns `LF` of the encoding.
    pub fn outputs(&self) -> usize {
        self.levels.saturating_mul(self.features)
    }

    /// The shape `[E, F]` of the table.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for a setting out of range.
    pub fn table_shape(&self) -> Result<[usize; 2]> {
        self.describe(Self::OP).map(|(_, shape)| shape)
    }

    /// A table as it usually starts: uniform in ±0.0001.
    pub fn initial_table(&self, device: &Device, seed: u64) -> Result<Tensor<f32>> {
        Random::new(RandomInputs { device, shape: &self.table_shape()?, seed }).scale(2e-4).offset(-1e-4).forward()
    }

    /// The levels, still without buffers, and the shape of the table.
    pub(super) fn describe(&self, op: &'static str) -> Result<(Grid, [usize; 2])> {
        let Self { dimensions, features, levels, log2_table_size, base_resolution, growth, interpolation } = *self;
        require_within(op, "dimensions", dimensions, [2, 3])?;
        require(op, "features", features, matches!(features, 1 | 2 | 4 | 8), "1, 2, 4 or 8")?;
        require_within(op, "levels", levels, [1, MAX_LEVELS])?;
        require_within(op, "log2_table_size", log2_table_size, [3, 24])?;
        require_within(op, "base_resolution", base_resolution, [1, MAX_SCALE as usize])?;
        require(op, "growth", growth, (1.0..f32::INFINITY).contains(&growth), "a finite number, at least 1")?;
        let is_smooth = interpolation == Interpolation::Smoothstep;
        let mut grid = Grid { levels: levels as u32, dimensions: dimensions as u32, is_smooth, ..Grid::ABSENT };
        let mut end = 0;
        for level in 0..levels {
            // The last bit can change the resolution, so each step is rounded to f32 on its own.
            let exponent = level as f32 * f64::from(growth).log2() as f32;
            let scale = f64::from(exponent).exp2() as f32 * base_resolution as f32 - 1.0;
            let expected = format_args!("one that keeps the scale of level {level} below 2^24");
            require(op, "growth", growth, scale < MAX_SCALE, expected)?;
            let nodes = (scale.ceil() as u128 + 1).pow(dimensions as u32);
            let rows = nodes.next_multiple_of(8).min(1 << log2_table_size);
            end += rows as u32;
            (grid.scales[level], grid.ends[level]) = (scale, end);
            grid.hashed |= u32::from(nodes > rows) << level;
        }
        Ok((grid, [end as usize, features]))
    }
}

impl NetworkLayout {
    const OP: &'static str = "network_layout";

    /// The number of weights.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for a setting out of range.
    pub fn weights(&self) -> Result<usize> {
        self.describe(Self::OP, 0.0).map(|network| network.weights())
    }

    /// The number of biases.
    pub fn biases(&self) -> Result<usize> {
        self.describe(Self::OP, 0.0).map(|network| network.biases())
    }

    /// Weights as they usually start: each matrix `[p, q]` uniform in `±√(6 / (p + q))`.
    pub fn initial_weights(&self, device: &Device, seed: u64) -> Result<Tensor<f32>> {
        let network = self.describe(Self::OP, 0.0)?;
        let (cpu, shape) = (Device::cpu(), [network.weights()]);
        let drawn = Random::new(RandomInputs { device: &cpu, shape: &shape, seed }).scale(2.0).offset(-1.0);
        let mut weights = drawn.forward()?.to_vec()?;
        for layer in 0..=network.hidden_layers {
            let (rows, columns) = (network.rows(layer), network.columns(layer));
            let bound = (6.0 / (rows + columns) as f32).sqrt();
            let matrix = &mut weights[network.start(layer) as usize..][..(rows * columns) as usize];
            matrix.iter_mut().for_each(|weight| *weight *= bound);
        }
        device.upload(&weights, shape)
    }

    pub(super) fn describe(&self, op: &'static str, padding: f32) -> Result<kernels::Network> {
        require_within(op, "inputs", self.inputs, [1, MAX_CHANNELS])?;
        require(op, "width", self.width, matches!(self.width, 16 | 32 | 64 | 128), "16, 32, 64 or 128")?;
        require_within(op, "hidden_layers", self.hidden_layers, [1, 8])?;
        require_within(op, "outputs", self.outputs, [1, MAX_CHANNELS])?;
        let [inputs, width, hidden_layers, outputs] =
            [self.inputs, self.width, self.hidden_layers, self.outputs].map(|size| size as u32);
        let activation = match self.output_activation {
            Activation::None => kernels::Activation::None,
            Activation::Relu => kernels::Activation::Relu,
            Activation::Sigmoid => kernels::Activation::Sigmoid,
            Activation::Exp => kernels::Activation::Exp,
        };
        Ok(kernels::Network { inputs, width, hidden_layers, outputs, activation, padding })
    }
}

/// Gives an operator, and its form for the tape, a setter that takes a whole layout, and a getter for its own use.
macro_rules! takes_layout {
    ($operator:ident: grid) => {
        takes_layout!($operator: grid, grid_options, GridLayout { levels, log2_table_size, base_resolution, growth, interpolation });
    };
    ($operator:ident: network) => {
        takes_layout!($operator: network, network_options, NetworkLayout { width, hidden_layers, outputs, output_activation });
    };
    ($operator:ident: $setter:ident, $getter:ident, $layout:ident { $($option:ident),* }) => {
        impl $operator<'_> {
            #[doc = concat!("Sets every option that a [`", stringify!($layout), "`] holds.")]
            pub fn $setter(self, layout: $layout) -> Self {
                self$(.$option(layout.$option))*
            }

            fn $getter(&self) -> $layout {
                $layout::default()$(.$option(self.$option))*
            }
        }

        impl<D> $crate::operator::Bound<$operator<'_>, D>
        where
            usize: $crate::operator::Operand<D, usize>,
            f32: $crate::operator::Operand<D, f32>,
            super::Interpolation: $crate::operator::Operand<D, super::Interpolation>,
            super::Activation: $crate::operator::Operand<D, super::Activation>,
        {
            #[doc = concat!("Sets every option that a [`", stringify!($layout), "`] holds.")]
            pub fn $setter(self, layout: $layout) -> Self {
                self$(.$option(layout.$option))*
            }
        }
    };
}
pub(super) use takes_layout;
