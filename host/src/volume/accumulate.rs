use gradiance_kernels::math::Divisor;
use gradiance_kernels::volume::{self as kernels, PerRay, Terms};

use super::arguments::Packing;
use crate::call::{Call, axes};
use crate::error::{limit, require};
use crate::{Result, Tensor, View, ViewMut};

operator! {
    /// `sums[r] = Σ weights[i] values[i]` over the packed samples of each ray, as `[R, C]`; 0 for a ray without any.
    ///
    /// The sums take no atomics, so they have the same bits on every run.
    ///
    /// # Errors
    /// Those of [the family](super#errors), and [`Error::Limit`](crate::Error::Limit) past 2²⁰ channels.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (weights, ray_index) = (cpu.upload(&[0.5, 0.25, 1.0], [3])?, cpu.upload(&[0, 0, 2], [3])?);
    /// let values = cpu.upload(&[2.0, 4.0, 7.0], [3, 1])?;
    /// let inputs = AccumulateAlongRaysInputs { weights: weights.view(), ray_index: ray_index.view(), rays: 3 };
    /// assert_eq!(AccumulateAlongRays::new(inputs).values(values.view()).forward()?.to_vec()?, [2.0, 0.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct AccumulateAlongRays as "accumulate_along_rays";
    inputs AccumulateAlongRaysInputs {
        /// `[M]`. Gets a gradient.
        weights: View<'a, f32>,
        /// `[M]`: each sample's ray, sorted.
        ray_index: View<'a, i32>,
        /// The number of rays `R`.
        rays: usize,
    }
    optional {
        /// `[M, C]`, as [`View::scalars`] makes of vectors. Gets a gradient. Without it, `C = 1` and every value is 1.
        values: View<'a, f32>,
    }
    output sums: f32;
    backward AccumulateAlongRaysGrads<'a>, from [sums];
}

grads!(AccumulateAlongRaysGrads for AccumulateAlongRays { weights: f32, values: f32 });

impl<'a> AccumulateAlongRays<'a> {
    /// The samples, and the number of channels.
    fn layout(self) -> Result<(Packing<'a>, usize)> {
        let [_, channels] =
            self.values.map_or(Ok([1; 2]), |values| axes(Self::OP, "values", values.shape(), ["M", "C"]))?;
        limit(Self::OP, "the number of channels", channels as u128, Terms::MAX_CHANNELS)?;
        Ok((Packing::new(Self::OP, self.inputs.ray_index, self.inputs.rays)?, channels))
    }

    fn start(self) -> Result<(Call<'a>, Terms)> {
        let (packing, channels) = self.layout()?;
        let mut call = Call::new(Self::OP, self.inputs.weights.device());
        let weights = call.read("weights", self.inputs.weights, &[packing.samples])?;
        let values = call.read("values", self.values, &[packing.samples, channels])?;
        Ok((call, Terms { weights, values, channels: Divisor::new(channels) }))
    }

    /// Sums into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        let (packing, channels) = self.layout()?;
        self.inputs.weights.device().produce([packing.rays, channels], |sums| self.forward_into(sums))
    }

    /// Sums into an existing view.
    pub fn forward_into(&self, sums: ViewMut<'_, f32>) -> Result<()> {
        let (packing, channels) = self.layout()?;
        let (mut call, terms) = self.start()?;
        let sums = call.write("sums", sums, &[packing.rays, channels])?;
        let segments = packing.segments(&mut call)?;
        if channels > 0 {
            // SAFETY: the terms cover the segments, and `sums` has a row for each.
            unsafe { call.launch(&PerRay(kernels::Accumulate { segments, terms, sums }))? };
        }
        call.finish()
    }

    /// Turns `upstream`, the gradient of the sums, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: AccumulateAlongRaysGrads<'_>) -> Result<()> {
        let possible = self.values.is_some() || grads.values.is_none();
        require(Self::OP, "grads.values", format_args!("asked for"), possible, "that input to be given")?;
        let (Packing { samples, rays, .. }, channels) = self.layout()?;
        let (mut call, terms) = self.start()?;
        let kernel = kernels::AccumulateBackward {
            terms,
            samples,
            rays: rays as u32,
            ray_index: call.read("ray_index", self.inputs.ray_index, &[samples])?,
            upstream: call.read("upstream", upstream, &[rays, channels])?,
            d_weights: call.sink("grads.weights", grads.weights, &[samples])?,
            d_values: call.sink("grads.values", grads.values, &[samples, channels])?,
        };
        if channels == 0 {
            // An empty sum, which `finish` clears if it is to be set.
            call.scattered_into(kernel.d_weights)?;
        } else {
            // SAFETY: the buffers have the sizes given, and there is a ray if there is a sample.
            unsafe { call.launch(&kernel)? };
        }
        call.finish()
    }
}
