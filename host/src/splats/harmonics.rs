use gradiance_kernels::buffer::{Input, Sink};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::splats::{
    CoefficientGradients, Coefficients, DirectionGradients, Directions, Harmonics, MAX_DEGREE, Target,
};

use super::scene::pair_count;
use crate::call::{Call, axes, require_shape};
use crate::error::{limit, require};
use crate::{Grad, Result, Shape, Tensor, Vec3, View, ViewMut};

const MAX_ROW: usize = 1 << 24;

operator! {
    /// Sums real spherical harmonics, which give each Gaussian a colour for each view.
    ///
    /// `values[v, n] = Σ coeffs[n, l² + l + m] Y_lm(dirs[v, n] / |dirs[v, n]|)`, over `l ≤ degree` and `|m| ≤ l`. The
    /// harmonics are orthonormal and have the Condon–Shortley phase, so the first four are `0.28209479`, then
    /// `0.48860251` times `−y`, `z` and `−x`. A direction of 0 keeps the first term alone.
    ///
    /// # Gradients
    /// To `coeffs`, of which those past `degree` get 0, and to `dirs`, through the normalisation.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let (coeffs, dirs) = (cpu.upload(&[0.0, 0.0, 1.0, 0.0], [1, 4, 1])?, cpu.full(5.0 * Vec3::Z, [1, 1])?);
    /// let op = SphericalHarmonics::new(SphericalHarmonicsInputs { coeffs: coeffs.view(), dirs: dirs.view(), degree: 1 });
    /// approx::assert_relative_eq!(op.forward()?.item()?, 0.48860251);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct SphericalHarmonics as "spherical_harmonics";
    inputs SphericalHarmonicsInputs {
        /// `[N, K, C]`, with `K ≥ (degree + 1)²`. Gets a gradient.
        coeffs: View<'a, f32>,
        /// `[V, N]`, of any length. Gets a gradient.
        dirs: View<'a, Vec3>,
        /// From 0 to 4.
        degree: usize,
    }
    optional {
        /// `[V, N]`. Where it is 0 so is the value, and nothing of that pair counts, not even a NaN.
        mask: View<'a, u8>,
    }
    output values: f32;
    backward SphericalHarmonicsGrads<'a>, from [values];
}

grads!(SphericalHarmonicsGrads for SphericalHarmonics { coeffs: f32, dirs: Vec3 });

/// Checks `[N, K, C]` against `degree`, and describes coefficients that are yet to be read.
pub(super) fn coefficients(op: &'static str, shape: Shape, degree: usize) -> Result<Coefficients> {
    require(op, "degree", degree, degree <= MAX_DEGREE as usize, format_args!("at most {MAX_DEGREE}"))?;
    let [_, terms, channels] = axes(op, "coeffs", shape, ["N", "K", "C"])?;
    let used = (degree + 1) * (degree + 1);
    let expected = format_args!("[N, K, C] with K at least {used}, since `degree` is {degree}");
    require_shape(op, "coeffs", shape, terms >= used, expected)?;
    limit(op, "the number of coefficients of a Gaussian", terms as u128 * channels as u128, MAX_ROW)?;
    Ok(Coefficients { values: Input::ABSENT, terms, channels, degree: degree as u32 })
}

/// Where the gradient of the coefficients goes. With no view to write it, it is cleared.
pub(super) fn coefficient_target<'a>(
    call: &mut Call<'a>,
    grad: Option<Grad<'a, f32>>,
    shape: &[usize],
    views: usize,
) -> Result<Target> {
    let mut sink = call.sink("grads.coeffs", grad, shape)?;
    if views == 0 || sink.target.count() == 0 {
        call.scattered_into(sink)?;
        sink = Sink::SKIP;
    }
    Ok(sink.into())
}

/// The kernel for upstream gradients that start at `offset` in each pair's `stride` floats.
pub(super) fn coefficient_gradients(
    coefficients: Coefficients,
    directions: Directions,
    d_values: Input<f32>,
    [stride, offset]: [usize; 2],
    target: Target,
) -> CoefficientGradients {
    let Coefficients { terms, channels, degree, .. } = coefficients;
    CoefficientGradients {
        directions,
        d_values,
        stride,
        offset,
        channels: Divisor::new(channels),
        row_len: Divisor::new(terms * channels),
        degree,
        target,
        constant_step_size: target.adam.step_size,
    }
}

impl<'a> SphericalHarmonics<'a> {
    /// `[V, N, C]`, and the coefficients.
    fn shape(&self) -> Result<([usize; 3], Coefficients)> {
        let SphericalHarmonicsInputs { coeffs, dirs, degree } = self.inputs;
        let [views, count] = axes(Self::OP, "dirs", dirs.shape(), ["V", "N"])?;
        pair_count(Self::OP, views, count)?;
        let coefficients = coefficients(Self::OP, coeffs.shape(), degree)?;
        Ok(([views, count, coefficients.channels], coefficients))
    }

    fn start(self) -> Result<(Call<'a>, Coefficients, Directions)> {
        let SphericalHarmonicsInputs { coeffs, dirs, .. } = self.inputs;
        let ([views, count, channels], mut coefficients) = self.shape()?;
        let mut call = Call::new(Self::OP, coeffs.device());
        coefficients.values = call.read("coeffs", coeffs, &[count, coefficients.terms, channels])?;
        let vectors = call.read("dirs", dirs, &[views, count])?;
        let mask = call.read("mask", self.mask, &[views, count])?;
        Ok((call, coefficients, Directions { vectors, stride: 3, mask, count, views }))
    }

    /// Computes `values`, `[V, N, C]`, into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.coeffs.device().produce(self.shape()?.0, |values| self.forward_into(values))
    }

    /// Computes `values` into an existing view.
    pub fn forward_into(&self, values: ViewMut<'_, f32>) -> Result<()> {
        let (mut call, coefficients, directions) = self.start()?;
        let values = call.write("values", values, &self.shape()?.0)?;
        // SAFETY: all buffers were checked against one shape.
        unsafe { call.launch(&Harmonics { coefficients, directions, values })? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of `values`, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: SphericalHarmonicsGrads<'_>) -> Result<()> {
        let (mut call, coefficients, directions) = self.start()?;
        let shape @ [views, count, channels] = self.shape()?.0;
        let d_values = call.read("upstream", upstream, &shape)?;
        let d_directions = call.sink("grads.dirs", grads.dirs, &[views, count])?;
        let target = coefficient_target(&mut call, grads.coeffs, &self.inputs.coeffs.shape(), views)?;
        // SAFETY: all buffers were checked against one shape, and a wanted target has a view.
        unsafe {
            if d_directions.is_wanted() {
                call.launch(&DirectionGradients { coefficients, directions, d_values, d_directions })?;
            }
            if target.is_wanted() {
                call.launch(&coefficient_gradients(coefficients, directions, d_values, [channels, 0], target))?;
            }
        }
        call.finish()
    }
}
