use gradiance_kernels::buffer::Sink;

use super::plan::{DiffusePlan, SpecularPlan, Workspace};
use crate::call::Call;
use crate::{Result, Tensor, Vec3, Vec4, View, ViewMut};

inputs! {
    /// What [`DiffuseCubemap`] reads.
    pub struct DiffuseCubemapInputs [] {
        /// `[6, N, N]`. Gets a gradient.
        radiance: View<'a, Vec3>,
        /// The tables for this `N` and device.
        plan: &'a DiffusePlan,
    }
}

inputs! {
    /// What [`SpecularCubemap`] and [`SpecularCubemapSums`] read.
    pub struct SpecularCubemapInputs [] {
        /// `[6, N, N]`. Gets a gradient.
        radiance: View<'a, Vec3>,
        /// The lobe, and its tables for this `N` and device.
        plan: &'a SpecularPlan,
    }
}

grads!(DiffuseCubemapGrads for DiffuseCubemap { radiance: Vec3 });
grads!(SpecularCubemapGrads for SpecularCubemap { radiance: Vec3 });

/// Declares an operator that applies its plan's filter.
macro_rules! filter {
    ($(#[doc = $doc:expr])* $name:ident($inputs:ident, $grads:ident) as $op:literal -> $texel:ty, normalize: $normalize:literal) => {
        operator! {
            $(#[doc = $doc])*
            ///
            /// # Errors
            /// [`Error::Shape`](crate::Error::Shape) unless every map is `[6, N, N]` for the plan's `N`, and
            /// [`Error::Device`](crate::Error::Device) unless all are on the plan's device.
            pub struct $name as $op;
            inputs $inputs;
            output filtered: $texel;
            backward $grads<'a>, from [filtered];
        }

        impl $name<'_> {
            const CHANNELS: u32 = (size_of::<$texel>() / size_of::<f32>()) as u32;

            /// Filters into a new tensor.
            pub fn forward(&self) -> Result<Tensor<$texel>> {
                self.inputs.radiance.device().produce(self.inputs.plan.0.shape(), |filtered| self.forward_into(filtered))
            }

            /// Filters into an existing view.
            pub fn forward_into(&self, filtered: ViewMut<'_, $texel>) -> Result<()> {
                let plan = &self.inputs.plan.0;
                let mut call = Call::new(Self::OP, self.inputs.radiance.device());
                let radiance = call.read("radiance", self.inputs.radiance, &plan.shape())?;
                let filtered = Sink::set(call.write("filtered", filtered, &plan.shape())?);
                let workspace = Workspace::new(&mut call, [plan])?;
                let filter = plan.bind(&mut call, workspace, $normalize)?;
                // SAFETY: both maps have the plan's shape, and their types give their channels.
                unsafe { filter.forward(&call, radiance, filtered, Self::CHANNELS)? };
                call.finish()
            }

            /// Turns `upstream`, the gradient of the filtered map, into that of the radiance.
            pub fn backward(&self, upstream: View<'_, $texel>, grads: $grads<'_>) -> Result<()> {
                let plan = &self.inputs.plan.0;
                let mut call = Call::new(Self::OP, self.inputs.radiance.device());
                plan.check_shape(Self::OP, self.inputs.radiance)?;
                let upstream = call.read("upstream", upstream, &plan.shape())?;
                let d_radiance = call.sink("grads.radiance", grads.radiance, &plan.shape())?;
                let workspace = Workspace::new(&mut call, [plan])?;
                let filter = plan.bind(&mut call, workspace, $normalize)?;
                // SAFETY: both maps have the plan's shape, and their types give their channels.
                unsafe { filter.backward(&call, upstream, Self::CHANNELS, d_radiance)? };
                call.finish()
            }
        }
    };
}

filter! {
    /// What a white Lambertian surface reflects, for each normal: `filteredᵢ = Σⱼ clamp(cᵢⱼ, 0, 0.999) Aⱼ Lⱼ / π`.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::cubemap::*;
    /// let cpu = Device::cpu();
    /// let plan = DiffusePlan::new(&cpu, 16, TexelArea::Exact)?;
    /// let sky = cpu.full(Vec3::ONE, [6, 16, 16])?;
    /// let lit = DiffuseCubemap::new(DiffuseCubemapInputs { radiance: sky.view(), plan: &plan }).forward()?;
    /// assert!(lit.to_vec()?[0].abs_diff_eq(Vec3::ONE, 1e-3));
    /// # Ok::<(), Error>(())
    /// ```
    DiffuseCubemap(DiffuseCubemapInputs, DiffuseCubemapGrads) as "diffuse_cubemap" -> Vec3, normalize: false
}

filter! {
    /// The split-sum prefilter, `filteredᵢ = Σⱼ Wᵢⱼ Lⱼ / Σⱼ Wᵢⱼ`, over the texels with `cᵢⱼ ≥ cos_cutoff`.
    ///
    /// ```text
    /// a = roughness⁴    z = (1 + cᵢⱼ) / 2    Wᵢⱼ = max(cᵢⱼ, 0) Aⱼ a / (4π (1 − z + a z)²)
    /// ```
    ///
    /// Karis, "Real Shading in Unreal Engine 4", 2013. A pair within 1e-6 of the cut-off may fall on either side of
    /// it, but on the same side in both passes.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::cubemap::*;
    /// let cpu = Device::cpu();
    /// let plan = SpecularPlan::new(&cpu, 16, SpecularLobe::new(0.4), TexelArea::Exact)?;
    /// let sky = cpu.full(Vec3::X, [6, 16, 16])?;
    /// let blurred = SpecularCubemap::new(SpecularCubemapInputs { radiance: sky.view(), plan: &plan }).forward()?;
    /// assert!(blurred.to_vec()?[0].abs_diff_eq(Vec3::X, 1e-6));
    /// # Ok::<(), Error>(())
    /// ```
    SpecularCubemap(SpecularCubemapInputs, SpecularCubemapGrads) as "specular_cubemap" -> Vec3, normalize: true
}

filter! {
    /// [`SpecularCubemap`] before its division: `filteredᵢ = (Σⱼ Wᵢⱼ Lⱼ, Σⱼ Wᵢⱼ)`.
    ///
    /// The fourth channel does not depend on the radiance, so its upstream gradient has no effect.
    SpecularCubemapSums(SpecularCubemapInputs, SpecularCubemapGrads) as "specular_cubemap_sums" -> Vec4, normalize: false
}
