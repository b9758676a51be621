use gradiance_kernels::buffer::Sink;
use gradiance_kernels::hashgrid::{Encode, Grid};
use gradiance_kernels::matrix::Matrix;

use super::layout::{Activation, GridLayout, Interpolation, NetworkLayout, takes_layout};
use super::lookup::Lookup;
use super::network::{Kept, Layers};
use crate::call::Call;
use crate::device::ScalarType;
use crate::error::require;
use crate::{Result, Shape, Tensor, View, ViewMut};

/// What [`Field::forward_saving`] keeps: the encoding, in f16 on a GPU, and what [`Mlp`](super::Mlp) would.
#[derive(Debug)]
pub struct FieldActivations {
    encoding: Tensor<f32>,
    kept: Kept,
}

prepared!(FieldActivations from Field::OP);

operator! {
    /// [`Mlp`](super::Mlp) of [`HashGrid`](super::HashGrid), with the encoding padded with zeros. `y` is `[N, O]`.
    ///
    /// On a GPU the encoding goes straight to the tensor cores, unless the table is too large for the cache: that is read
    /// a few levels at a time first. Precision and limits are those of the two operators, and the encoding may have 128
    /// columns at most. tiny-cuda-nn's one vector of parameters is the weights, then the table.
    ///
    /// # Gradients
    /// To the points, the table, the weights and the bias. There is no second order.
    ///
    /// # Errors
    /// Those of the two operators.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{autodiff::*, fields::*, *};
    /// let (cpu, grid) = (Device::cpu(), GridLayout::default().levels(8).log2_table_size(12));
    /// let network = NetworkLayout::default().inputs(grid.outputs()).outputs(3).output_activation(Activation::Sigmoid);
    /// let table = Parameter::new(grid.initial_table(&cpu, 1)?);
    /// let weights = Parameter::new(network.initial_weights(&cpu, 2)?);
    /// let points = Var::from(cpu.full(0.5, [10, 3])?);
    /// let color = Field::of(&points, &table, &weights).grid(grid).network(network).run()?;
    /// assert!(color.to_vec()?.iter().all(|value| (value - 0.5).abs() < 1e-3));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Field as "field";
    inputs FieldInputs {
        /// `[N, D]`, with `D` 2 or 3. For vectors, pass [`View::scalars`].
        points: View<'a, f32>,
        /// `[E, F]`: see [`GridLayout`].
        table: View<'a, f32>,
        /// All matrices, flat: see [`NetworkLayout`].
        weights: View<'a, f32>,
    }
    optional {
        /// `[HW + O]`; zeros without it.
        bias: View<'a, f32>,
    }
    references {
        /// What the forward pass found for the same inputs. Without it, the backward pass repeats that pass.
        saved_activations: &'a FieldActivations,
    }
    options {
        /// The number of levels `L`, from 1 to 32.
        levels: usize = 16,
        /// The most rows of a level, as a power of two from 3 to 24.
        log2_table_size: usize = 19,
        /// The resolution of the first level.
        base_resolution: usize = 16,
        /// The ratio between the resolutions of two levels.
        growth: f32 = 1.38,
        /// How the corners of a cell are weighed.
        interpolation: Interpolation = Interpolation::Linear,
        /// The units `W` of a hidden layer: 16, 32, 64 or 128.
        width: usize = 64,
        /// The number of hidden layers `H`, from 1 to 8.
        hidden_layers: usize = 2,
        /// The number of outputs `O`, from 1 to 128.
        outputs: usize = 1,
        /// What is applied to the outputs.
        output_activation: Activation = Activation::None,
    }
    output y: f32;
    saves activations;
    backward FieldGrads<'a>, from [y];
}

grads!(FieldGrads for Field { points: f32, table: f32, weights: f32, bias: f32 });
takes_layout!(Field: grid);
takes_layout!(Field: network);

impl<'a> Field<'a> {
    fn start(&self) -> Result<(Call<'a>, Lookup<'a>, Layers<'a>)> {
        let FieldInputs { points, table, weights } = self.inputs;
        let lookup = Lookup::new(Self::OP, points, table, self.grid_options())?;
        let [rows, inputs] = lookup.encoding_shape;
        require(Self::OP, "levels", self.levels, inputs <= 128, "few enough for an encoding of 128 columns")?;
        let call = Call::new(Self::OP, points.device());
        let layers = Layers::new(&call, self.network_options().inputs(inputs), (rows, 0.0), weights, self.bias)?;
        Ok((call, lookup, layers))
    }

    fn unwritten_encoding(&self, lookup: &Lookup<'_>) -> Result<Tensor<f32>> {
        let device = self.inputs.points.device();
        let kind = if device.is_gpu() { ScalarType::F16 } else { ScalarType::F32 };
        Tensor::unwritten(device, Shape::new(Self::OP, &lookup.encoding_shape)?, kind)
    }

    fn evaluate(&self, y: ViewMut<'_, f32>, kept: Option<(&mut Tensor<f32>, &mut Tensor<i32>)>) -> Result<()> {
        let (mut call, lookup, layers) = self.start()?;
        let y = call.write_matrix("y", y, layers.output_shape())?;
        let grid = lookup.read(&mut call)?;
        let is_fused = call.device().is_gpu() && grid.fits_cache(grid.table.format);
        let (encoding, masks) = kept.unzip();
        let mut passing = (!is_fused && encoding.is_none()).then(|| self.unwritten_encoding(&lookup)).transpose()?;
        let x = match encoding.or(passing.as_mut()) {
            Some(encoding) => call.write_matrix("encoding", encoding.view_mut(), lookup.encoding_shape)?,
            None => Matrix::ABSENT,
        };
        let loaded = layers.load_forward(&mut call, masks)?;
        // SAFETY: the buffers have the shapes of the lookup and the layers, and a GPU's encoding is f16.
        unsafe {
            if !is_fused {
                call.launch(&Encode::new(grid, x, false))?;
            }
            loaded.forward(&call, if is_fused { grid } else { Grid::ABSENT }, x, y)?;
        }
        call.finish()
    }

    /// Evaluates into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.points.device().produce(self.start()?.2.output_shape(), |y| self.forward_into(y))
    }

    /// Evaluates into an existing view.
    pub fn forward_into(&self, y: ViewMut<'_, f32>) -> Result<()> {
        self.evaluate(y, None)
    }

    /// Like [`forward`](Self::forward), and keeps what [`saved_activations`](Self::saved_activations) takes.
    pub fn forward_saving(&self) -> Result<(Tensor<f32>, FieldActivations)> {
        let (_, lookup, layers) = self.start()?;
        let mut encoding = self.unwritten_encoding(&lookup)?;
        let (y, kept) = layers.keeping(|y, masks| self.evaluate(y.view_mut(), Some((&mut encoding, masks))))?;
        Ok((y, FieldActivations { encoding, kept }))
    }

    /// Turns `upstream`, the gradient of `y`, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: FieldGrads<'_>) -> Result<()> {
        let repeated;
        let FieldActivations { encoding, kept } = match self.saved_activations {
            Some(saved) => saved,
            None => {
                repeated = self.forward_saving()?.1;
                &repeated
            }
        };
        let (mut call, lookup, layers) = self.start()?;
        let (loaded, slopes) = layers.load_backward(&mut call, Some(kept), upstream, [grads.weights, grads.bias])?;
        let x = call.read_matrix("saved_activations", encoding.view(), lookup.encoding_shape)?;
        let targets = lookup.targets(&mut call, grads.points, grads.table)?;
        let grid = lookup.read(&mut call)?;
        let d_x = if targets.is_wanted() { Sink::set(call.scratch(&lookup.encoding_shape)?) } else { Sink::SKIP };
        // SAFETY: the buffers have the shapes of the lookup and the layers. Without `d_x`, no target reads it.
        unsafe {
            loaded.backward(&call, slopes, x, d_x)?;
            targets.fill(&mut call, grid, Matrix::dense(d_x.target.address(0, 0), lookup.encoding_shape))?;
        }
        call.finish()
    }
}
