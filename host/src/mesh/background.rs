use gradiance_kernels::mesh as kernels;

use crate::{Result, Vec3, Vec4};

per_element! {
    /// A shaded image over a background, with the coverage mask as its fourth channel.
    ///
    /// ```text
    /// image = (color, 1)   if triangle ≥ 0,   else (background, 0)
    /// ```
    ///
    /// The colour that shows gets the gradient, and the other may be NaN. The mask is a step and has none here:
    /// antialias the result, which softens all four channels and gives the vertices their gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::mesh::*;
    /// let cpu = Device::cpu();
    /// let (red, blue, triangle) = (cpu.full(Vec3::X, [2])?, cpu.full(Vec3::Z, [1])?, cpu.upload(&[7, -1], [2])?);
    /// let inputs = BlendBackgroundInputs { color: red.view(), triangle: triangle.view(), background: blue.view() };
    /// assert_eq!(BlendBackground::new(inputs).forward()?.to_vec()?, [Vec4::X + Vec4::W, Vec4::Z]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct BlendBackground as "blend_background" -> image: Vec4;
    inputs BlendBackgroundInputs {
        /// The colour of covered pixels.
        color: Vec3,
        /// The rasteriser's triangle at each pixel, negative where there is none.
        triangle: i32,
        /// The colour of empty pixels.
        background: Vec3,
    }
    grads BlendBackgroundGrads { color: Vec3, background: Vec3 }
}

impl BlendBackground<'_> {
    fn map(&self) -> Result<kernels::BlendBackground> {
        Ok(kernels::BlendBackground)
    }
}
