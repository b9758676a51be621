//! Operators that treat each lane of an element alike.

use gradiance_kernels::arithmetic as kernels;

use crate::call::{Arg, map};
use crate::error::require;
use crate::{Float, Result, View, ViewMut};

per_element! {
    /// `a x + b y`. Both inputs get gradients. [`ViewMut::add_scaled`] works in place.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (x, y) = (cpu.upload(&[1.0, 2.0], [2])?, cpu.upload(&[10.0], [1])?);
    /// let op = LinearCombination::new(LinearCombinationInputs { x: x.view(), y: y.view() }).a(2.0).b(-1.0);
    /// assert_eq!(op.forward()?.to_vec()?, [-8.0, -6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct LinearCombination<T> as "linear_combination" -> value: T;
    inputs LinearCombinationInputs {
        /// The first operand.
        x: T,
        /// The second operand.
        y: T,
    }
    options {
        /// The factor of `x`.
        a: f32 = 1.0,
        /// The factor of `y`.
        b: f32 = 1.0,
    }
    grads LinearCombinationGrads { x: T, y: T }
}

impl<T: Float> LinearCombination<'_, T> {
    fn map(&self) -> Result<kernels::LinearCombination> {
        Ok(kernels::LinearCombination { a: self.a, b: self.b })
    }
}

per_element! {
    /// `x y`, lane by lane. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (x, y) = (cpu.upload(&[1.0, 2.0], [2])?, cpu.upload(&[10.0], [1])?);
    /// assert_eq!(Multiply::new(MultiplyInputs { x: x.view(), y: y.view() }).forward()?.to_vec()?, [10.0, 20.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Multiply<T> as "multiply" -> value: T;
    inputs MultiplyInputs {
        /// The first operand.
        x: T,
        /// The second operand.
        y: T,
    }
    grads MultiplyGrads { x: T, y: T }
}

impl<T: Float> Multiply<'_, T> {
    fn map(&self) -> Result<kernels::Multiply> {
        Ok(kernels::Multiply)
    }
}

per_element! {
    /// `factor x`, with one factor for all lanes of an element. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (x, factor) = (cpu.upload(&[Vec3::X], [1])?, cpu.upload(&[2.0], [1])?);
    /// assert_eq!(Scale::new(ScaleInputs { x: x.view(), factor: factor.view() }).forward()?.item()?, 2.0 * Vec3::X);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Scale<T> as "scale" -> value: T;
    inputs ScaleInputs {
        /// The operand.
        x: T,
        /// What multiplies it.
        factor: f32,
    }
    grads ScaleGrads { x: T, factor: f32 }
    for_vec3 kernels::OnVec3(kernels::Multiply);
}

impl<T: Float> Scale<'_, T> {
    fn map(&self) -> Result<kernels::Multiply> {
        Ok(kernels::Multiply)
    }
}

per_element! {
    /// `(1 − weight) from + weight to`. Every input gets a gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (x, y) = (cpu.upload(&[1.0, 2.0], [2])?, cpu.upload(&[10.0], [1])?);
    /// let half = cpu.upload(&[0.5], [1])?;
    /// let op = Lerp::new(LerpInputs { from: x.view(), to: y.view(), weight: half.view() });
    /// assert_eq!(op.forward()?.to_vec()?, [5.5, 6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Lerp<T> as "lerp" -> value: T;
    inputs LerpInputs {
        /// The value at weight 0.
        from: T,
        /// The value at weight 1.
        to: T,
        /// The share of `to`, which is not clamped.
        weight: f32,
    }
    grads LerpGrads { from: T, to: T, weight: f32 }
    for_vec3 kernels::OnVec3(kernels::Lerp);
}

impl<T: Float> Lerp<'_, T> {
    fn map(&self) -> Result<kernels::Lerp> {
        Ok(kernels::Lerp)
    }
}

per_element! {
    /// `x` clamped to `[low, high]`; NaN stays NaN. `x` gets a gradient strictly inside the range only.
    ///
    /// [`ViewMut::clamp`] works in place.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let x = cpu.upload(&[-1.0, 0.5, 3.0], [3])?;
    /// assert_eq!(Clamp::new(ClampInputs { x: x.view() }).high(2.0).forward()?.to_vec()?, [0.0, 0.5, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Clamp<T> as "clamp" -> value: T;
    inputs ClampInputs {
        /// The operand.
        x: T,
    }
    options {
        /// The lower limit.
        low: f32 = 0.0,
        /// The upper limit, not below `low`.
        high: f32 = 1.0,
    }
    grads ClampGrads { x: T }
}

impl<T: Float> Clamp<'_, T> {
    fn map(&self) -> Result<kernels::Clamp> {
        clamp_map(self.low, self.high)
    }
}

per_element! {
    /// `if_set` where `mask` is not 0, else `if_clear`. The chosen one gets the gradient, and the other may be NaN.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (x, y) = (cpu.upload(&[1.0, 2.0], [2])?, cpu.upload(&[10.0], [1])?);
    /// let mask = cpu.upload(&[1u8, 0], [2])?;
    /// let op = Select::new(SelectInputs { mask: mask.view(), if_set: x.view(), if_clear: y.view() });
    /// assert_eq!(op.forward()?.to_vec()?, [1.0, 10.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Select<T> as "select" -> value: T;
    inputs SelectInputs {
        /// What chooses.
        mask: u8,
        /// The value where the mask is set.
        if_set: T,
        /// The value where it is 0.
        if_clear: T,
    }
    grads SelectGrads { if_set: T, if_clear: T }
}

impl<T: Float> Select<'_, T> {
    fn map(&self) -> Result<kernels::Select> {
        Ok(kernels::Select)
    }
}

per_element! {
    /// `1 / (1 + e⁻ˣ)`. `x` gets a gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let x = cpu.upload(&[0.0], [1])?;
    /// assert_eq!(Sigmoid::new(SigmoidInputs { x: x.view() }).forward()?.item()?, 0.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Sigmoid<T> as "sigmoid" -> value: T;
    inputs SigmoidInputs {
        /// The operand.
        x: T,
    }
    grads SigmoidGrads { x: T }
}

impl<T: Float> Sigmoid<'_, T> {
    fn map(&self) -> Result<kernels::Sigmoid> {
        Ok(kernels::Sigmoid)
    }
}

fn clamp_map(low: f32, high: f32) -> Result<kernels::Clamp> {
    require("clamp", "high", high, low <= high, format_args!("a number no less than `low`, {low}"))?;
    Ok(kernels::Clamp { low, high })
}

/// Arithmetic in place, for parameters and gradients.
impl<T: Float> ViewMut<'_, T> {
    /// This view as both an input and the output of a map, which may alias element for element.
    fn in_place(&mut self) -> (Arg<'_>, [Arg<'_>; 1]) {
        (Arg::input("self", View::<T>::new(self.raw)), [Arg::output("self", Some(ViewMut::<T>::new(self.raw)))])
    }

    /// Adds `factor` times `other`, which is repeated along its axes of size 1.
    pub fn add_scaled(&mut self, other: View<'_, T>, factor: f32) -> Result<()> {
        let (own, output) = self.in_place();
        map::onto(
            "add_scaled",
            kernels::LinearCombination { a: 1.0, b: factor },
            &[own, Arg::input("other", other)],
            &output,
        )
    }

    /// Multiplies every element by `factor`.
    pub fn scale(&mut self, factor: f32) -> Result<()> {
        let (own, output) = self.in_place();
        map::onto("scale", kernels::LinearCombination { a: factor, b: 0.0 }, &[own, Arg::ABSENT], &output)
    }

    /// Clamps every lane to `[low, high]`.
    pub fn clamp(&mut self, low: f32, high: f32) -> Result<()> {
        let (own, output) = self.in_place();
        map::onto("clamp", clamp_map(low, high)?, &[own], &output)
    }
}
