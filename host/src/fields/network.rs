//! What [`Mlp`](super::Mlp) and [`Field`](super::Field) share: a network's buffers, and its launches on each device.

use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::hashgrid::Grid;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::matrix::Matrix;
use gradiance_kernels::networks::{
    Activation, Chain, CpuBackward, CpuForward, CpuNetwork, Cuts, Forward, Gradients, Inference, Network, Pack, Seed,
    Shallow, Stretch, SumPanels, Transpose, Unfold, Upstream, is_shallow, shallow_slabs,
};

use super::layout::NetworkLayout;
use super::lookup::check_rows;
use crate::call::Call;
use crate::{Device, Grad, Result, Tensor, View};

/// What the GPU's backward pass needs of the forward pass. The CPU recomputes all, and leaves both empty.
#[derive(Debug)]
pub(super) struct Kept {
    pub masks: Tensor<i32>,
    /// The output, if it has an activation.
    pub y: Tensor<f32>,
}

/// Weights and biases that have been checked against a layout.
pub(super) struct Layers<'a> {
    device: &'a Device,
    network: Network,
    rows: usize,
    weights: View<'a, f32>,
    bias: Option<View<'a, f32>>,
}

/// The buffers of [`Layers`] within one call.
pub(super) struct Loaded {
    chain: Chain,
    weights: Input<f32>,
    /// The weights, as the device's schedule orders them.
    ordered: Output<u32>,
}

/// The further buffers of a backward pass.
pub(super) struct Slopes {
    upstream: Upstream,
    schedule: Schedule,
    d_weights: Output<f32>,
    d_bias: Output<f32>,
}

enum Schedule {
    Cpu,
    Shallow,
    Deep { seeds: Output<u32>, units: Output<f32>, trail: Output<u32>, cuts: Cuts },
}

impl<'a> Layers<'a> {
    /// For `rows` of input, which is padded with `padding`.
    pub fn new(
        call: &Call<'a>,
        layout: NetworkLayout,
        (rows, padding): (usize, f32),
        weights: View<'a, f32>,
        bias: Option<View<'a, f32>>,
    ) -> Result<Self> {
        let network = layout.describe(call.op(), padding)?;
        call.check("weights", &weights.raw, &[network.weights()])?;
        bias.map_or(Ok(()), |bias| call.check("bias", &bias.raw, &[network.biases()]))?;
        Ok(Self { device: call.device(), network, rows: check_rows(call.op(), rows)?, weights, bias })
    }

    pub fn input_shape(&self) -> [usize; 2] {
        [self.rows, self.network.inputs as usize]
    }

    pub fn output_shape(&self) -> [usize; 2] {
        [self.rows, self.network.outputs as usize]
    }

    fn mask_shape(&self) -> [usize; 4] {
        Chain::mask_shape(&self.network, if self.device.is_gpu() { self.rows } else { 0 })
    }

    fn kept_shape(&self) -> [usize; 2] {
        let is_needed = self.device.is_gpu() && self.network.activation != Activation::None;
        [if is_needed { self.rows } else { 0 }, self.network.outputs as usize]
    }

    /// Runs a forward pass that writes the output and the masks that it is given.
    pub fn keeping(
        &self,
        pass: impl FnOnce(&mut Tensor<f32>, &mut Tensor<i32>) -> Result<()>,
    ) -> Result<(Tensor<f32>, Kept)> {
        let (mut y, mut masks) =
            (self.device.unwritten(self.output_shape())?, self.device.unwritten(self.mask_shape())?);
        pass(&mut y, &mut masks)?;
        let kept = y.view().slice(0, ..self.kept_shape()[0])?.to_tensor()?;
        Ok((y, Kept { masks, y: kept }))
    }

    fn load(&self, call: &mut Call<'a>, masks: Output<u32>, orders: usize) -> Result<Loaded> {
        let Self { network, rows, .. } = *self;
        let weights = call.read("weights", self.weights, &[network.weights()])?;
        let bias = call.read("bias", self.bias, &[network.biases()])?;
        let words = if self.device.is_gpu() { network.weights() / 2 * orders } else { network.weights() };
        let ordered = call.scratch(&[words])?;
        Ok(Loaded {
            chain: Chain { network, rows: rows as u32, packed: ordered.as_input(), bias, masks },
            weights,
            ordered,
        })
    }

    pub fn load_forward(&self, call: &mut Call<'a>, masks: Option<&'a mut Tensor<i32>>) -> Result<Loaded> {
        let masks = call.write("masks", masks.map(Tensor::view_mut), &self.mask_shape())?;
        self.load(call, masks.cast(), 1)
    }

    /// `kept` may be missing on the CPU alone.
    pub fn load_backward(
        &self,
        call: &mut Call<'a>,
        kept: Option<&'a Kept>,
        upstream: View<'a, f32>,
        [d_weights, d_bias]: [Option<Grad<'a, f32>>; 2],
    ) -> Result<(Loaded, Slopes)> {
        let Self { network, rows, .. } = *self;
        let masks = call.read("saved_activations", kept.map(|kept| kept.masks.view()), &self.mask_shape())?;
        let y = call.read("saved_activations", kept.map(|kept| kept.y.view()), &self.kept_shape())?;
        let d_y = call.read_matrix("upstream", upstream, self.output_shape())?;
        let d_weights = call.sink("grads.weights", d_weights, &[network.weights()])?;
        let d_bias = call.sink("grads.bias", d_bias, &[network.biases()])?;
        let upstream =
            Upstream { network, rows: rows as u32, d_y, y: Matrix::dense(y.address(0, 0), self.kept_shape()) };
        let has_sums = d_weights.is_wanted() || d_bias.is_wanted();
        let (schedule, slabs) = if !self.device.is_gpu() {
            (Schedule::Cpu, CpuBackward::slabs(rows))
        } else if has_sums && is_shallow(&network) {
            (Schedule::Shallow, shallow_slabs(rows))
        } else {
            let cuts = Cuts::new(&network, rows);
            let seeds = call.scratch(&Seed::shape(&network, rows))?;
            let units = call.scratch(&[Chain::tiles(rows), 16])?;
            let trail =
                call.scratch(&[if has_sums { cuts.per_stretch as usize } else { 0 }, Cuts::trail_words(&network)])?;
            (Schedule::Deep { seeds, units, trail, cuts }, cuts.slabs())
        };
        let (d_weights, d_bias) = (call.partial_sums(slabs, d_weights)?, call.partial_sums(slabs, d_bias)?);
        let slopes = Slopes { upstream, schedule, d_weights, d_bias };
        // The backward kernel only reads them.
        let masks = Output::new(masks.address(0, 0).cast_mut().cast(), self.mask_shape().iter().product());
        Ok((self.load(call, masks, 2)?, slopes))
    }
}

impl Loaded {
    /// # Safety
    /// It must come from `call`.
    unsafe fn order_weights(&self, call: &Call<'_>) -> Result<()> {
        let (network, weights) = (self.chain.network, self.weights);
        // SAFETY: the scratch was sized for this device.
        unsafe {
            match call.device().is_gpu() {
                true => call.launch(&Pack { network, weights, packed: self.ordered }),
                false => call.launch(&Transpose { network, weights, transposed: self.ordered.cast() }),
            }
        }
    }

    fn on_cpu(&self, x: Matrix) -> CpuNetwork {
        let Chain { network, rows, bias, .. } = self.chain;
        let transposed = self.ordered.cast().as_input();
        CpuNetwork { network, rows: rows as usize, weights: self.weights, transposed, bias, x: x.floats().as_input() }
    }

    /// # Safety
    /// All must come from `call`, in the layers' shapes. Only a GPU may be given a grid: see [`Inference`].
    pub unsafe fn forward(&self, call: &Call<'_>, grid: Grid, x: Matrix, y: Matrix) -> Result<()> {
        let pass = Inference { chain: self.chain, grid, x, y };
        // SAFETY: the caller's contract, and each kernel is that of the width.
        unsafe {
            self.order_weights(call)?;
            match self.chain.network.width {
                _ if !call.device().is_gpu() => call.launch(&CpuForward { pass: self.on_cpu(x), y: y.floats() }),
                16 => call.launch(&Forward::<1>(pass)),
                32 => call.launch(&Forward::<2>(pass)),
                64 => call.launch(&Forward::<4>(pass)),
                _ => call.launch(&Forward::<8>(pass)),
            }
        }
    }

    /// # Safety
    /// All must come from `call`, in the layers' shapes, and the slopes with this.
    pub unsafe fn backward(&self, call: &Call<'_>, slopes: Slopes, x: Matrix, d_x: Sink) -> Result<()> {
        let Slopes { upstream, schedule, d_weights, d_bias } = slopes;
        let (pass, width) = (Gradients { chain: self.chain, x, d_x, d_weights, d_bias }, self.chain.network.width);
        // SAFETY: the caller's contract, and each kernel is that of the width.
        unsafe {
            self.order_weights(call)?;
            match schedule {
                Schedule::Cpu => {
                    let d_y = upstream.d_y.floats().as_input();
                    call.launch(&CpuBackward { pass: self.on_cpu(x), d_y, d_x, d_weights, d_bias })
                }
                Schedule::Shallow => {
                    let slabs = shallow_slabs(self.chain.rows as usize) as u32;
                    match width {
                        16 => call.launch(&Shallow::<1> { pass, upstream, slabs }),
                        32 => call.launch(&Shallow::<2> { pass, upstream, slabs }),
                        _ => call.launch(&Shallow::<4> { pass, upstream, slabs }),
                    }
                }
                Schedule::Deep { seeds, units, trail, cuts } => {
                    call.launch(&Seed { upstream, seeds, units })?;
                    let (seeds, units) = (seeds.as_input(), units.as_input());
                    (0..cuts.tiles).step_by(cuts.per_stretch as usize).try_for_each(|first_tile| {
                        let stretch = Stretch { pass, seeds, units, trail, cuts, first_tile };
                        match width {
                            16 => launch_stretch::<1, 2, 1>(call, stretch),
                            32 => launch_stretch::<2, 2, 1>(call, stretch),
                            64 => launch_stretch::<4, 2, 2>(call, stretch),
                            _ => launch_stretch::<8, 1, 4>(call, stretch),
                        }
                    })
                }
            }
        }
    }
}

/// # Safety
/// The stretch's buffers must come from `call`, with its seeds filled, for a network of `B` blocks.
unsafe fn launch_stretch<const B: usize, const T: usize, const D: usize>(
    call: &Call<'_>,
    stretch: Stretch,
) -> Result<()>
where
    Unfold<B>: Entry,
    SumPanels<B, T, D>: Entry,
{
    let has_sums = stretch.pass.d_weights.is_present() || stretch.pass.d_bias.is_present();
    // SAFETY: the caller's contract.
    unsafe {
        call.launch(&Unfold::<B>(stretch))?;
        if has_sums { call.launch(&SumPanels::<B, T, D>::new(stretch)) } else { Ok(()) }
    }
}
