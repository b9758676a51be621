use gradiance_kernels::arithmetic::random as kernels;

use crate::call::Call;
use crate::{Device, Result, Shape, Tensor, ViewMut};

/// What [`Random`] draws from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Distribution {
    /// The multiples of 2⁻²⁴ in `[0, 1)`.
    Uniform,
    /// Mean 0 and variance 1.
    Normal,
}

choices!(Distribution { Uniform = "uniform", Normal = "normal" });

operator! {
    /// `offset + scale r` in every element, with each `r` drawn independently from a [`Distribution`].
    ///
    /// A number depends only on the seed and on its place in row-major order, and has the same bits on every device.
    /// So give each tensor and each step a seed of its own; a replayed recording draws the same numbers again. They
    /// are not fit for cryptography. There are no gradients.
    ///
    /// # Errors
    /// [`Error::Limit`](crate::Error::Limit) for a shape that no tensor can have, and the usual ones for shapes and
    /// devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let op = Random::new(RandomInputs { device: &cpu, shape: &[100, 3], seed: 7 }).scale(2.0).offset(-1.0);
    /// let points = op.forward()?.into_elements::<Vec3>()?;
    /// assert!(points.to_vec()?.iter().all(|point| point.abs().max_element() <= 1.0));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Random as "random";
    inputs RandomInputs {
        /// Where the numbers are made.
        device: &'a Device,
        /// The shape of the result.
        shape: &'a [usize],
        /// Chooses the sequence. Neighbouring seeds give unrelated ones.
        seed: u64,
    }
    options {
        /// What to draw from.
        distribution: Distribution = Distribution::Uniform,
        /// The width of the range, or the standard deviation.
        scale: f32 = 1.0,
        /// The start of the range, or the mean.
        offset: f32 = 0.0,
    }
    output values: f32;
}

impl Random<'_> {
    /// Draws into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.device.produce(Shape::new(Self::OP, self.inputs.shape)?, |values| self.forward_into(values))
    }

    /// Draws into an existing view.
    pub fn forward_into(&self, values: ViewMut<'_, f32>) -> Result<()> {
        let mut call = Call::new(Self::OP, self.inputs.device);
        let values = call.write("values", values, self.inputs.shape)?;
        let Self { scale, offset, .. } = *self;
        let is_normal = self.distribution == Distribution::Normal;
        // SAFETY: the kernel writes as many floats as its buffer has.
        unsafe { call.launch(&kernels::Random { values, seed: self.inputs.seed, scale, offset, is_normal })? };
        call.finish()
    }
}
