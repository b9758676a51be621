use gradiance_kernels::shading as kernels;

use crate::{Result, Vec3};

per_element! {
    /// Lambert's diffuse term, cosine included: `max(n·l, 0) / π`. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let up = cpu.upload(&[Vec3::Z], [1])?;
    /// let op = Lambert::new(LambertInputs { normal: up.view(), to_light: up.view() });
    /// assert_eq!(op.forward()?.item()?, std::f32::consts::FRAC_1_PI);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Lambert as "lambert" -> value: f32;
    inputs LambertInputs {
        /// The surface normal `n`.
        normal: Vec3,
        /// The direction `l` to the light.
        to_light: Vec3,
    }
    grads LambertGrads { normal: Vec3, to_light: Vec3 }
}

impl Lambert<'_> {
    fn map(&self) -> Result<kernels::Lambert> {
        Ok(kernels::Lambert)
    }
}

per_element! {
    /// Frostbite's diffuse term (Lagarde and de Rousiers 2014), without the cosine and without `1 / π`.
    ///
    /// ```text
    /// q = r (1/2 + 2 (l · unit(l + v))²)
    /// value = F(1, q, n·l) F(1, q, n·v) (1 − r · 0.51/1.51)   if n·l > 0 and n·v > 0, else 0
    /// ```
    ///
    /// `F` is [`FresnelSchlick`](super::FresnelSchlick). Every input gets a gradient; the step at the horizon has none.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (up, smooth) = (cpu.upload(&[Vec3::Z], [1])?, cpu.upload(&[0.0], [1])?);
    /// let (normal, to_light, to_eye) = (up.view(), up.view(), up.view());
    /// let op = Frostbite::new(FrostbiteInputs { normal, to_light, to_eye, roughness: smooth.view() });
    /// assert_eq!(op.forward()?.item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Frostbite as "frostbite" -> value: f32;
    inputs FrostbiteInputs {
        /// The surface normal `n`.
        normal: Vec3,
        /// The direction `l` to the light.
        to_light: Vec3,
        /// The direction `v` to the eye.
        to_eye: Vec3,
        /// The roughness `r`, which is not clamped.
        roughness: f32,
    }
    grads FrostbiteGrads { normal: Vec3, to_light: Vec3, to_eye: Vec3, roughness: f32 }
}

impl Frostbite<'_> {
    fn map(&self) -> Result<kernels::Frostbite> {
        Ok(kernels::Frostbite)
    }
}
