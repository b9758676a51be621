use gradiance_kernels::hashgrid::Grid;

use super::layout::{Activation, NetworkLayout, takes_layout};
use super::network::{Kept, Layers};
use crate::call::{Call, axes, require_shape};
use crate::{Result, Tensor, View, ViewMut};

/// What [`Mlp::forward_saving`] keeps: on a GPU a bit for each hidden unit, and the output if it has an activation.
#[derive(Debug)]
pub struct MlpActivations(Kept);

prepared!(MlpActivations from Mlp::OP);

operator! {
    /// A small network with ReLUs, on any number of rows. `y` is `[N, O]`:
    ///
    /// ```text
    /// h₀ = x, padded with ones to a multiple of 16;    hⱼ₊₁ = max(0, Mⱼ hⱼ + bⱼ);    y = activation(M_H h_H + b_H)
    /// ```
    ///
    /// # Precision
    /// The CPU works in f32. A GPU rounds inputs, weights and hidden values to f16, and sums in f32, which costs about 0.1%.
    /// It holds them to ±65 504, so larger ones give a wrong but finite result. Do not scale your loss: each row of the
    /// upstream gradient is rescaled inside, whatever its size. A row of `x` that is not finite leaves its own outputs, and
    /// the gradients of weights and bias, unspecified.
    ///
    /// # Gradients
    /// To `x`, the weights and the bias, with the same bits on every run. ReLU has the slope 0 at 0, and unused weights get 0.
    /// There is no second order.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an option out of range, [`Error::Shape`](crate::Error::Shape) for
    /// tensors of other shapes than the [`NetworkLayout`]'s, and [`Error::Limit`](crate::Error::Limit) for 2³¹ rows or more.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{autodiff::*, fields::*, *};
    /// let (cpu, layout) = (Device::cpu(), NetworkLayout::default().inputs(5).outputs(3));
    /// let (x, weights) = (Var::from(cpu.full(0.5, [100, 5])?), Parameter::new(layout.initial_weights(&cpu, 1)?));
    /// let y = Mlp::of(&x, &weights).network(layout).run()?;
    /// assert_eq!(y.shape()?, [100, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Mlp as "mlp";
    inputs MlpInputs {
        /// `[N, I]`, with `I` from 1 to 128.
        x: View<'a, f32>,
        /// All matrices, flat: see [`NetworkLayout`].
        weights: View<'a, f32>,
    }
    optional {
        /// `[HW + O]`; zeros without it.
        bias: View<'a, f32>,
    }
    references {
        /// What the forward pass found for the same inputs. Without it, a GPU's backward pass repeats that pass.
        saved_activations: &'a MlpActivations,
    }
    options {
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
    backward MlpGrads<'a>, from [y];
}

grads!(MlpGrads for Mlp { x: f32, weights: f32, bias: f32 });
takes_layout!(Mlp: network);

impl<'a> Mlp<'a> {
    fn start(&self) -> Result<(Call<'a>, Layers<'a>)> {
        let MlpInputs { x, weights } = self.inputs;
        let [rows, inputs] = axes(Self::OP, "x", x.shape(), ["N", "I"])?;
        require_shape(Self::OP, "x", x.shape(), (1..=128).contains(&inputs), "1 to 128 columns")?;
        let call = Call::new(Self::OP, x.device());
        let layers = Layers::new(&call, self.network_options().inputs(inputs), (rows, 1.0), weights, self.bias)?;
        Ok((call, layers))
    }

    fn evaluate(&self, y: ViewMut<'_, f32>, masks: Option<&mut Tensor<i32>>) -> Result<()> {
        let (mut call, layers) = self.start()?;
        let y = call.write_matrix("y", y, layers.output_shape())?;
        let x = call.read_matrix("x", self.inputs.x, layers.input_shape())?;
        let loaded = layers.load_forward(&mut call, masks)?;
        // SAFETY: the buffers have the layers' shapes.
        unsafe { loaded.forward(&call, Grid::ABSENT, x, y)? };
        call.finish()
    }

    /// Evaluates into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.x.device().produce(self.start()?.1.output_shape(), |y| self.forward_into(y))
    }

    /// Evaluates into an existing view.
    pub fn forward_into(&self, y: ViewMut<'_, f32>) -> Result<()> {
        self.evaluate(y, None)
    }

    /// Like [`forward`](Self::forward), and keeps what [`saved_activations`](Self::saved_activations) takes.
    pub fn forward_saving(&self) -> Result<(Tensor<f32>, MlpActivations)> {
        let (y, kept) = self.start()?.1.keeping(|y, masks| self.evaluate(y.view_mut(), Some(masks)))?;
        Ok((y, MlpActivations(kept)))
    }

    /// Turns `upstream`, the gradient of `y`, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: MlpGrads<'_>) -> Result<()> {
        let must_repeat = self.saved_activations.is_none() && self.inputs.x.device().is_gpu();
        let repeated = must_repeat.then(|| self.forward_saving().map(|(_, saved)| saved)).transpose()?;
        let kept = self.saved_activations.or(repeated.as_ref()).map(|MlpActivations(kept)| kept);
        let (mut call, layers) = self.start()?;
        let (loaded, slopes) = layers.load_backward(&mut call, kept, upstream, [grads.weights, grads.bias])?;
        let d_x = call.sink("grads.x", grads.x, &layers.input_shape())?;
        let x = call.read_matrix("x", self.inputs.x, layers.input_shape())?;
        // SAFETY: the buffers have the layers' shapes.
        unsafe { loaded.backward(&call, slopes, x, d_x)? };
        call.finish()
    }
}
