use gradiance_kernels::arithmetic as kernels;

use crate::{Result, Vec3};

per_element! {
    /// The dot product `x·y`. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let x = cpu.upload(&[Vec3::new(1.0, 2.0, 3.0)], [1])?;
    /// assert_eq!(Dot::new(DotInputs { x: x.view(), y: x.view() }).forward()?.item()?, 14.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Dot as "dot" -> value: f32;
    inputs DotInputs {
        /// The first vector.
        x: Vec3,
        /// The second vector.
        y: Vec3,
    }
    grads DotGrads { x: Vec3, y: Vec3 }
}

impl Dot<'_> {
    fn map(&self) -> Result<kernels::Dot> {
        Ok(kernels::Dot)
    }
}

per_element! {
    /// The cross product `x × y`. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (x, y) = (cpu.upload(&[Vec3::X], [1])?, cpu.upload(&[Vec3::Y], [1])?);
    /// assert_eq!(Cross::new(CrossInputs { x: x.view(), y: y.view() }).forward()?.item()?, Vec3::Z);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Cross as "cross" -> value: Vec3;
    inputs CrossInputs {
        /// The first vector.
        x: Vec3,
        /// The second vector.
        y: Vec3,
    }
    grads CrossGrads { x: Vec3, y: Vec3 }
}

impl Cross<'_> {
    fn map(&self) -> Result<kernels::Cross> {
        Ok(kernels::Cross)
    }
}

per_element! {
    /// The length `|x| = √(x·x)`. `x` gets a gradient, which is zero for `|x|` outside `[1e-18, 1.8e19]`.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let x = Device::cpu().upload(&[Vec3::new(3.0, 0.0, 4.0)], [1])?;
    /// assert_eq!(Length::new(LengthInputs { x: x.view() }).forward()?.item()?, 5.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Length as "length" -> value: f32;
    inputs LengthInputs {
        /// The vector.
        x: Vec3,
    }
    grads LengthGrads { x: Vec3 }
}

impl Length<'_> {
    fn map(&self) -> Result<kernels::Length> {
        Ok(kernels::Length)
    }
}

per_element! {
    /// `x / |x|`, or zero with zero gradient for `|x|` outside `[1e-18, 1.8e19]`. `x` gets a gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let x = cpu.upload(&[4.0 * Vec3::Y, Vec3::ZERO], [2])?;
    /// assert_eq!(Normalize::new(NormalizeInputs { x: x.view() }).forward()?.to_vec()?, [Vec3::Y, Vec3::ZERO]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Normalize as "normalize" -> value: Vec3;
    inputs NormalizeInputs {
        /// The vector.
        x: Vec3,
    }
    grads NormalizeGrads { x: Vec3 }
}

impl Normalize<'_> {
    fn map(&self) -> Result<kernels::Normalize> {
        Ok(kernels::Normalize)
    }
}
