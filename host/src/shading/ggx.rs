use gradiance_kernels::shading as kernels;

use crate::Result;

per_element! {
    /// The GGX normal distribution (Walter et al. 2007): `D(a, c) = a / (π (1 − z + a z)²)`, where `z = sat(c)²`.
    ///
    /// It is not zero below the horizon, and `sat` flattens its peak. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (alpha_sq, cosine) = (cpu.upload(&[1.0], [1])?, cpu.upload(&[0.5], [1])?);
    /// let op = NdfGgx::new(NdfGgxInputs { alpha_sq: alpha_sq.view(), cosine: cosine.view() });
    /// approx::assert_relative_eq!(op.forward()?.item()?, std::f32::consts::FRAC_1_PI);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct NdfGgx as "ndf_ggx" -> value: f32;
    inputs NdfGgxInputs {
        /// The squared lobe width `a`, in `[0, 1]`.
        alpha_sq: f32,
        /// The cosine `c` between the normal and the half vector.
        cosine: f32,
    }
    grads NdfGgxGrads { alpha_sq: f32, cosine: f32 }
}

impl NdfGgx<'_> {
    fn map(&self) -> Result<kernels::NdfGgx> {
        Ok(kernels::NdfGgx)
    }
}

per_element! {
    /// Smith's auxiliary function for GGX: `Λ(a, c) = (√(1 + a (1 − z)/z) − 1) / 2`, where `z = sat(c)²`.
    ///
    /// Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (alpha_sq, cosine) = (cpu.upload(&[1.0], [1])?, cpu.upload(&[0.5], [1])?);
    /// let op = LambdaGgx::new(LambdaGgxInputs { alpha_sq: alpha_sq.view(), cosine: cosine.view() });
    /// approx::assert_relative_eq!(op.forward()?.item()?, 0.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct LambdaGgx as "lambda_ggx" -> value: f32;
    inputs LambdaGgxInputs {
        /// The squared lobe width `a`, in `[0, 1]`.
        alpha_sq: f32,
        /// The cosine `c` between the normal and a direction.
        cosine: f32,
    }
    grads LambdaGgxGrads { alpha_sq: f32, cosine: f32 }
}

impl LambdaGgx<'_> {
    fn map(&self) -> Result<kernels::LambdaGgx> {
        Ok(kernels::LambdaGgx)
    }
}

per_element! {
    /// Height-correlated masking and shadowing (Heitz 2014): `G(a, c₁, c₂) = 1 / (1 + Λ(a, c₁) + Λ(a, c₂))`.
    ///
    /// `Λ` is [`LambdaGgx`]. Every input gets a gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (alpha_sq, cosine) = (cpu.upload(&[1.0], [1])?, cpu.upload(&[0.5], [1])?);
    /// let inputs = MaskingSmithInputs { alpha_sq: alpha_sq.view(), cos_light: cosine.view(), cos_eye: cosine.view() };
    /// approx::assert_relative_eq!(MaskingSmith::new(inputs).forward()?.item()?, 0.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct MaskingSmith as "masking_smith" -> value: f32;
    inputs MaskingSmithInputs {
        /// The squared lobe width `a`, in `[0, 1]`.
        alpha_sq: f32,
        /// The cosine `c₁` between the normal and the direction to the light.
        cos_light: f32,
        /// The cosine `c₂` between the normal and the direction to the eye.
        cos_eye: f32,
    }
    grads MaskingSmithGrads { alpha_sq: f32, cos_light: f32, cos_eye: f32 }
}

impl MaskingSmith<'_> {
    fn map(&self) -> Result<kernels::MaskingSmith> {
        Ok(kernels::MaskingSmith)
    }
}
