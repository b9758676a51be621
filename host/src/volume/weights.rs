use gradiance_kernels::volume::{self as kernels, PerRay, WeightsBackward};

use super::arguments::{self, Packing};
use crate::call::Call;
use crate::{Result, View};

operator! {
    /// Front-to-back compositing weights of packed samples (Max, "Optical Models for Direct Volume Rendering", 1995).
    ///
    /// ```text
    /// T₀ = 1        Tᵢ₊₁ = Tᵢ (1 − alphaᵢ)        weightᵢ = Tᵢ alphaᵢ
    /// ```
    ///
    /// A ray uses its samples while `Tᵢ ≥ stop`, so it still uses the one that takes it below. `T` is a product
    /// in f32, so each sample may add 6e-8 to its relative error, which shows only on rays of thousands of samples.
    ///
    /// # Gradients
    /// From the weights and the final transmittance to `alpha`; unused samples get 0. It is exact at `alpha = 1` too.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (alpha, ray_index) = (cpu.upload(&[0.5, 1.0, 0.5], [3])?, cpu.full(1, [3])?);
    /// let out = Alpha2Weight::new(Alpha2WeightInputs { alpha: alpha.view(), ray_index: ray_index.view(), rays: 2 }).forward()?;
    /// assert_eq!(out.weights.to_vec()?, [0.5, 0.5, 0.0]);
    /// assert_eq!((out.final_transmittance.to_vec()?, out.used.to_vec()?), (vec![1.0, 0.0], vec![0, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Alpha2Weight as "alpha2weight";
    inputs Alpha2WeightInputs {
        /// `[M]`, in `[0, 1]`. Gets a gradient.
        alpha: View<'a, f32>,
        /// `[M]`: each sample's ray, sorted.
        ray_index: View<'a, i32>,
        /// The number of rays `R`.
        rays: usize,
    }
    options {
        /// The transmittance below which a ray ends, in `[0, 1]`. With 0 it never does.
        stop: f32 = 1e-3,
    }
    outputs Alpha2WeightOutputs;
    backward Alpha2WeightGrads<'a>, upstream Alpha2WeightUpstream<'a>;
}

outputs!(Alpha2WeightOutputs, Alpha2WeightTargets for Alpha2Weight {
    /// `[M]`; 0 for an unused sample.
    weights: f32,
    /// `[M]`: `Tᵢ`; 0 for an unused sample.
    transmittance: f32,
    /// `[R]`: `T` after the last sample used; 1 for a ray without any.
    final_transmittance: f32,
    /// `[R]`: the number of samples used.
    used: i32,
});
upstream!(Alpha2WeightUpstream for Alpha2Weight { weights: f32, final_transmittance: f32 });
grads!(Alpha2WeightGrads for Alpha2Weight { alpha: f32 });

impl<'a> Alpha2Weight<'a> {
    fn packing(self) -> Result<Packing<'a>> {
        Packing::new(Self::OP, self.inputs.ray_index, self.inputs.rays)
    }

    /// The call and its inputs, with the shapes `[M]` and `[R]`.
    fn start(self) -> Result<(Call<'a>, kernels::Alphas, [[usize; 1]; 2])> {
        let packing = self.packing()?;
        let mut call = Call::new(Self::OP, self.inputs.alpha.device());
        let alphas = kernels::Alphas {
            stop: arguments::stop(Self::OP, self.stop)?,
            alpha: call.read("alpha", self.inputs.alpha, &[packing.samples])?,
            segments: packing.segments(&mut call)?,
        };
        Ok((call, alphas, [[packing.samples], [packing.rays]]))
    }

    /// Computes all outputs into new tensors.
    pub fn forward(&self) -> Result<Alpha2WeightOutputs> {
        let device = self.inputs.alpha.device();
        let Packing { samples, rays, .. } = self.packing()?;
        let mut outputs = Alpha2WeightOutputs {
            weights: device.unwritten([samples])?,
            transmittance: device.unwritten([samples])?,
            final_transmittance: device.unwritten([rays])?,
            used: device.unwritten([rays])?,
        };
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Computes outputs into existing views.
    pub fn forward_into(&self, targets: Alpha2WeightTargets<'_>) -> Result<()> {
        let (mut call, alphas, [samples, rays]) = self.start()?;
        let kernel = kernels::Weights {
            alphas,
            weights: call.write("targets.weights", targets.weights, &samples)?,
            transmittance: call.write("targets.transmittance", targets.transmittance, &samples)?,
            final_transmittance: call.write("targets.final_transmittance", targets.final_transmittance, &rays)?,
            used: call.write("targets.used", targets.used, &rays)?,
        };
        // SAFETY: the buffers have an element for each sample or each ray of the segments.
        unsafe { call.launch(&PerRay(kernel))? };
        call.finish()
    }

    /// Turns the gradients of the outputs into that of `alpha`.
    pub fn backward(&self, upstream: Alpha2WeightUpstream<'_>, grads: Alpha2WeightGrads<'_>) -> Result<()> {
        let (mut call, alphas, [samples, rays]) = self.start()?;
        let kernel = WeightsBackward {
            alphas,
            d_weights: call.read("upstream.weights", upstream.weights, &samples)?,
            d_final_transmittance: call.read("upstream.final_transmittance", upstream.final_transmittance, &rays)?,
            checkpoints: call.scratch(&[WeightsBackward::checkpoint_count(samples[0], rays[0])])?,
            d_alpha: call.sink("grads.alpha", grads.alpha, &samples)?,
        };
        if kernel.d_alpha.is_wanted() {
            // SAFETY: as in the forward pass, and the scratch has the size that the kernel asks for.
            unsafe { call.launch(&PerRay(kernel))? };
        }
        call.finish()
    }
}
