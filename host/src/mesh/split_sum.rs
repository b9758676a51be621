use crate::{Grad, Vec2, Vec3, View};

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
    /// the last, or a gradient target that is not f32.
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
    pub struct SplitSum as "split_sum";
    inputs SplitSumInputs {
        /// The base colour.
        albedo: View<'a, Vec3>,
        /// Specular attenuation `o`, roughness `r` and metalness `m`.
        material: View<'a, Vec3>,
        /// The shaded point.
        position: View<'a, Vec3>,
        /// The surface normal, of any length.
        normal: View<'a, Vec3>,
        /// The position of the eye.
        eye: View<'a, Vec3>,
        /// The levels of [`PrefilterChainOutputs::specular`](crate::cubemap::PrefilterChainOutputs): three or more,
        /// `[6, N >> i, N >> i]`.
        specular: &'a [View<'a, Vec3>],
        /// [`PrefilterChainOutputs::diffuse`](crate::cubemap::PrefilterChainOutputs): a cube map of any size.
        diffuse: View<'a, Vec3>,
        /// From [`brdf_table`](super::brdf_table()).
        brdf_table: View<'a, Vec2>,
    }
    output color: Vec3;
    backward SplitSumGrads<'a>, from [color];
}

optional_fields!("The gradients wanted from [`SplitSum::backward`]; none by default.", SplitSumGrads of AnyGrad {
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
