use gradiance_kernels::shading as kernels;

use crate::error::require;
use crate::{Result, Vec3};

per_element! {
    /// The GGX specular lobe, already multiplied by `n·l`.
    ///
    /// ```text
    /// a = clamp(alpha, ρ², 1)²    h = unit(l + v)
    /// color = F(f0, 1, v·h) D(a, n·h) G(a, n·l, n·v) / (4 n·v)   if n·l > ε and n·v > ε, else 0
    /// ```
    ///
    /// `F`, `D` and `G` are [`FresnelSchlick`](super::FresnelSchlick), [`NdfGgx`](super::NdfGgx) and
    /// [`MaskingSmith`](super::MaskingSmith). Every input gets a gradient. An `alpha` of exactly 1 gets the derivative
    /// from below, so that an optimiser that clamps it to `[0, 1]` can leave that limit.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (up, one) = (cpu.upload(&[Vec3::Z], [1])?, cpu.upload(&[1.0], [1])?);
    /// let f0 = cpu.upload(&[Vec3::ONE], [1])?;
    /// let (normal, to_eye, to_light) = (up.view(), up.view(), up.view());
    /// let op = PbrSpecular::new(PbrSpecularInputs { f0: f0.view(), normal, to_eye, to_light, alpha: one.view() });
    /// approx::assert_relative_eq!(op.forward()?.item()?.x, 0.25 / std::f32::consts::PI, max_relative = 1e-3);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct PbrSpecular as "pbr_specular" -> color: Vec3;
    inputs PbrSpecularInputs {
        /// The reflectance at normal incidence.
        f0: Vec3,
        /// The surface normal `n`.
        normal: Vec3,
        /// The direction `v` to the eye.
        to_eye: Vec3,
        /// The direction `l` to the light.
        to_light: Vec3,
        /// The lobe width: the square of the roughness.
        alpha: f32,
    }
    options {
        /// The least roughness `ρ`, in `[0, 1]`, which keeps highlights wider than a pixel.
        roughness_floor: f32 = 0.08,
    }
    grads PbrSpecularGrads { f0: Vec3, normal: Vec3, to_eye: Vec3, to_light: Vec3, alpha: f32 }
}

impl PbrSpecular<'_> {
    fn map(&self) -> Result<kernels::PbrSpecular> {
        specular_lobe(Self::OP, self.roughness_floor)
    }
}

pub(super) fn specular_lobe(op: &'static str, floor: f32) -> Result<kernels::PbrSpecular> {
    require(op, "roughness_floor", floor, (0.0..=1.0).contains(&floor), "a number in [0, 1]")?;
    Ok(kernels::PbrSpecular { min_alpha: floor * floor })
}
