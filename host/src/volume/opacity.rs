use gradiance_kernels::volume as kernels;

use super::arguments;
use crate::Result;

per_element! {
    /// Opacity from raw density: `alpha = 1 − exp(−thickness softplus(raw + bias))`, with `softplus(x) = ln(1 + eˣ)`.
    ///
    /// The value and the gradient of `raw` keep their relative accuracy down to `e⁻⁸⁷`, and are finite for all finite
    /// inputs.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let raw = Device::cpu().zeros([1])?;
    /// let alpha = Raw2Alpha::new(Raw2AlphaInputs { raw: raw.view() }).thickness(2.0).forward()?;
    /// approx::assert_relative_eq!(alpha.item()?, 0.75, epsilon = 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Raw2Alpha as "raw2alpha" -> alpha: f32;
    inputs Raw2AlphaInputs {
        /// The density before its activation.
        raw: f32,
    }
    options {
        /// Added to `raw`: finite. With `ln(a / (1 − a))`, a raw density of 0 has opacity `a` at thickness 1.
        bias: f32 = 0.0,
        /// The length of a step, in the density's unit of length: finite, and not negative.
        thickness: f32 = 1.0,
    }
    grads Raw2AlphaGrads { raw: f32 }
}

impl Raw2Alpha<'_> {
    fn map(&self) -> Result<kernels::Opacity> {
        arguments::opacity(Self::OP, self.bias, self.thickness)
    }
}

per_element! {
    /// [`Raw2Alpha`] with a thickness for each sample. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (raw, thickness) = (cpu.full(1e4, [2])?, cpu.upload(&[0.0, 1.0], [2])?);
    /// let op = Raw2AlphaNonuni::new(Raw2AlphaNonuniInputs { raw: raw.view(), thickness: thickness.view() });
    /// assert_eq!(op.forward()?.to_vec()?, [0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Raw2AlphaNonuni as "raw2alpha_nonuni" -> alpha: f32;
    inputs Raw2AlphaNonuniInputs {
        /// The density before its activation.
        raw: f32,
        /// The length of each step, not negative.
        thickness: f32,
    }
    options {
        /// Added to `raw`: finite.
        bias: f32 = 0.0,
    }
    grads Raw2AlphaNonuniGrads { raw: f32, thickness: f32 }
}

impl Raw2AlphaNonuni<'_> {
    fn map(&self) -> Result<kernels::VaryingOpacity> {
        Ok(kernels::VaryingOpacity { bias: arguments::finite(Self::OP, "bias", self.bias)? })
    }
}
