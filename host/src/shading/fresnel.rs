use gradiance_kernels::shading as kernels;

use crate::{Result, Vec3};

per_element! {
    /// Schlick's Fresnel term: `F(f0, f90, c) = f0 + (f90 − f0)(1 − sat(c))⁵`. Every input gets a gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (f0, f90) = (cpu.upload(&[Vec3::ZERO], [1])?, cpu.upload(&[Vec3::ONE], [1])?);
    /// let cosine = cpu.upload(&[0.5], [1])?;
    /// let op = FresnelSchlick::new(FresnelSchlickInputs { f0: f0.view(), f90: f90.view(), cosine: cosine.view() });
    /// assert_eq!(op.forward()?.item()?, Vec3::splat(1.0 / 32.0));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct FresnelSchlick as "fresnel_schlick" -> value: Vec3;
    inputs FresnelSchlickInputs {
        /// The reflectance at normal incidence.
        f0: Vec3,
        /// The reflectance at grazing incidence.
        f90: Vec3,
        /// The cosine `c` of the angle of incidence.
        cosine: f32,
    }
    grads FresnelSchlickGrads { f0: Vec3, f90: Vec3, cosine: f32 }
}

impl FresnelSchlick<'_> {
    fn map(&self) -> Result<kernels::FresnelSchlick> {
        Ok(kernels::FresnelSchlick)
    }
}
