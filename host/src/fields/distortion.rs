use gradiance_kernels::fields as kernels;
use gradiance_kernels::volume::PerRay;

use crate::call::Call;
use crate::volume::arguments::Packing;
use crate::{Result, Tensor, View, ViewMut};

operator! {
    /// How far the weights of each ray's packed samples are spread, as `[R]`: Barron et al., "Mip-NeRF 360", CVPR 2022,
    /// eq. 15. As a loss it gathers them at one surface, and so clears floaters away.
    ///
    /// ```text
    /// loss = 2 Σ_(j<i) wᵢ wⱼ (mᵢ − mⱼ) + Σᵢ wᵢ² (upperᵢ − lowerᵢ) / 3        m = (lower + upper) / 2
    /// ```
    ///
    /// Samples count in their stored order, and a ray without any gives 0. Both passes take time in proportion to `M`, and
    /// have the same bits on every run. Midpoints are measured from each ray's first sample, so a far ray is as accurate
    /// as a near one.
    ///
    /// # Errors
    /// Those of [`volume`](crate::volume#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{fields::*, *};
    /// let cpu = Device::cpu();
    /// let (w, ends, rays) = (cpu.full(0.5, [2])?, cpu.upload(&[0.0, 3.0, 6.0], [3])?, cpu.full(1, [2])?);
    /// let (lower, upper) = (ends.view().slice(0, ..2)?, ends.view().slice(0, 1..)?);
    /// let inputs = DistortionLossInputs { weights: w.view(), lower, upper, ray_index: rays.view(), rays: 2 };
    /// assert_eq!(DistortionLoss::new(inputs).forward()?.to_vec()?, [0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct DistortionLoss as "distortion_loss";
    inputs DistortionLossInputs {
        /// `[M]`. Gets a gradient.
        weights: View<'a, f32>,
        /// `[M]`: where each sample starts, in any measure along its ray. Gets a gradient.
        lower: View<'a, f32>,
        /// `[M]`: where it ends. Gets a gradient.
        upper: View<'a, f32>,
        /// `[M]`: each sample's ray, sorted.
        ray_index: View<'a, i32>,
        /// The number of rays `R`.
        rays: usize,
    }
    output loss: f32;
    backward DistortionLossGrads<'a>, from [loss];
}

grads!(DistortionLossGrads for DistortionLoss { weights: f32, lower: f32, upper: f32 });

impl<'a> DistortionLoss<'a> {
    fn packing(self) -> Result<Packing<'a>> {
        Packing::new(Self::OP, self.inputs.ray_index, self.inputs.rays)
    }

    /// The call and its inputs, with the shapes `[M]` and `[R]`.
    fn start(self) -> Result<(Call<'a>, kernels::Intervals, [[usize; 1]; 2])> {
        let packing = self.packing()?;
        let samples = [packing.samples];
        let mut call = Call::new(Self::OP, self.inputs.weights.device());
        let intervals = kernels::Intervals {
            weights: call.read("weights", self.inputs.weights, &samples)?,
            lower: call.read("lower", self.inputs.lower, &samples)?,
            upper: call.read("upper", self.inputs.upper, &samples)?,
            segments: packing.segments(&mut call)?,
        };
        Ok((call, intervals, [samples, [packing.rays]]))
    }

    /// Computes the loss into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.weights.device().produce([self.packing()?.rays], |loss| self.forward_into(loss))
    }

    /// Computes the loss into an existing view.
    pub fn forward_into(&self, loss: ViewMut<'_, f32>) -> Result<()> {
        let (mut call, intervals, [_, rays]) = self.start()?;
        let loss = call.write("loss", loss, &rays)?;
        // SAFETY: the buffers have an element for each sample or each ray of the segments.
        unsafe { call.launch(&PerRay(kernels::Distortion { intervals, loss }))? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of the loss, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: DistortionLossGrads<'_>) -> Result<()> {
        let (mut call, intervals, [samples, rays]) = self.start()?;
        let kernel = kernels::DistortionBackward {
            intervals,
            upstream: call.read("upstream", upstream, &rays)?,
            d_weights: call.sink("grads.weights", grads.weights, &samples)?,
            d_lower: call.sink("grads.lower", grads.lower, &samples)?,
            d_upper: call.sink("grads.upper", grads.upper, &samples)?,
        };
        // SAFETY: as in the forward pass.
        unsafe { call.launch(&PerRay(kernel))? };
        call.finish()
    }
}
