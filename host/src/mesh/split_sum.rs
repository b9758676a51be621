use super::split_sum_passes::Checked;
use crate::{Grad, Result, Tensor, Vec2, Vec3, View, ViewMut};

/// What [`SplitSum`] reads.
#[derive(Clone, Copy, Debug)]
pub struct SplitSumInputs<'a> {
    /// The base colour.
    pub albedo: View<'a, Vec3>,
    /// Specular attenuation `o`, roughness `r` and metalness `m`.
    pub material: View<'a, Vec3>,
    /// The shaded point.
    pub position: View<'a, Vec3>,
    /// The surface normal, of any length.
    pub normal: View<'a, Vec3>,
    /// The position of the eye.
    pub eye: View<'a, Vec3>,
    /// The levels of [`PrefilterChainOutputs::specular`](crate::cubemap::PrefilterChainOutputs): three or more,
    /// `[6, N >> i, N >> i]`.
    pub specular: &'a [View<'a, Vec3>],
    /// [`PrefilterChainOutputs::diffuse`](crate::cubemap::PrefilterChainOutputs): a cube map of any size.
    pub diffuse: View<'a, Vec3>,
    /// From [`brdf_table`](super::brdf_table()).
    pub brdf_table: View<'a, Vec2>,
}

operator! {
    /// The material of [`PbrBsdf`](crate::shading::PbrBsdf) under an environment that
    /// [`PrefilterChain`](crate::cubemap::PrefilterChain) has filtered. Karis, "Real Shading in Unreal Engine 4", 2013.
    ///
    /// ```text
    /// n = unit(normal)    v = unit(eye − position)    (o, r, m) = material    f0 = (1 − o)(0.04 (1 − m) + m albedo)
    /// (scale, bias) = brdf_table(clamp(n·v, 0, 1), clamp(r, 0.08, 1))
    /// color = (1 − m) albedo diffuse(n) + (f0 scale + bias) specular(2 (n·v) n − v, r)
    /// ```
    ///
    /// Lookups are bilinear, and `specular` blends the two levels whose roughnesses lie around `r`. A zero normal, as
    /// at an empty pixel, gives black. Every input but the table gets a gradient; a roughness of exactly 1 gets that
    /// from below.
    ///
    /// # Shapes
    /// The first five inputs are `[B, H, W]`, and each may have size 1 along any axis, to be repeated along it. One
    /// with a single element may have any rank. The output has the common shape.
    ///
    /// # Limits
    /// The result is the integral of the BSDF under a uniform sky, and an approximation under any other: the lobe is
    /// taken as round and centred on the mirror direction, which is least true on rough surfaces seen at a slant.
    /// Nothing casts a shadow. The [lookups' limits](crate::sampling#limits) apply.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if devices
    /// differ, [`Error::Argument`](crate::Error::Argument) for fewer than three levels, the gradient of a level past
    /// the last, or a gradient target in bf16.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::{cubemap::*, mesh::*};
    /// let cpu = Device::cpu();
    /// let (plan, table) = (PrefilterPlan::new(&cpu, 64, TexelArea::Exact)?, brdf_table(&cpu, 16)?);
    /// let sky = cpu.full(Vec3::ONE, [6, 64, 64])?;
    /// let light = PrefilterChain::new(PrefilterChainInputs { radiance: sky.view(), plan: &plan }).forward()?;
    /// let specular: Vec<_> = light.specular.iter().map(Tensor::view).collect();
    ///
    /// let [red, glossy, origin, up] =
    ///     [Vec3::X, 0.2 * Vec3::Y, Vec3::ZERO, Vec3::Z].map(|value| cpu.full(value, [1, 1, 1]).unwrap());
    /// let op = SplitSum::new(SplitSumInputs {
    ///     albedo: red.view(),
    ///     material: glossy.view(),
    ///     position: origin.view(),
    ///     normal: up.view(),
    ///     eye: up.view(),
    ///     specular: &specular,
    ///     diffuse: light.diffuse.view(),
    ///     brdf_table: table.view(),
    /// });
    /// assert!(op.forward()?.item()?.abs_diff_eq(Vec3::X + 0.04, 1e-3));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct SplitSum(SplitSumInputs<'a>) as "split_sum";
}

optional_fields!("The gradients wanted from [`SplitSum::backward`]; none by default.", SplitSumGrads {
    "Asks for the gradient of `albedo`.", albedo: Grad<'a, Vec3>,
    "Asks for the gradient of `material`.", material: Grad<'a, Vec3>,
    "Asks for the gradient of `position`.", position: Grad<'a, Vec3>,
    "Asks for the gradient of `normal`.", normal: Grad<'a, Vec3>,
    "Asks for the gradient of `eye`.", eye: Grad<'a, Vec3>,
    "Asks for the gradient of `diffuse`.", diffuse: Grad<'a, Vec3>,
} per_level {
    "Asks for the gradient of one level of `specular`.", specular(grad): Grad<'a, Vec3>,
});

pub(super) const OP: &str = SplitSum::OP;

impl SplitSum<'_> {
    /// Computes `color` into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Vec3>> {
        let checked = Checked::new(self.inputs)?;
        self.inputs.material.device().produce(checked.shape, |color| checked.forward(color))
    }

    /// Computes `color` into an existing view.
    pub fn forward_into(&self, color: ViewMut<'_, Vec3>) -> Result<()> {
        Checked::new(self.inputs)?.forward(color)
    }

    /// Turns `upstream`, the gradient of `color`, into those asked for. It repeats the lookups.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: SplitSumGrads<'_>) -> Result<()> {
        Checked::new(self.inputs)?.backward(upstream, grads)
    }
}
