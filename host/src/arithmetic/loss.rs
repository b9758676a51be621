use gradiance_kernels::arithmetic as kernels;

use crate::call::{Arg, map, require_shape};
use crate::error::require;
use crate::{Float, Result, Shape, Tensor, View, ViewMut};

/// What [`Loss`] charges for an error `e`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Penalty {
    /// `|e|`.
    L1,
    /// `e²`.
    L2,
    /// `e² / 2` up to `|e| = delta`, and `delta (|e| − delta / 2)` from there on.
    Huber,
}

choices!(Penalty { L1 = "l1", L2 = "l2", Huber = "huber" });

operator! {
    /// The mean, over every float, of a [`Penalty`] on the difference of two tensors. Nothing is clamped, so it suits
    /// signed values such as normals, depths and positions.
    ///
    /// ```text
    /// loss = mean(mask · penalty(prediction − target))
    /// ```
    ///
    /// Masked floats count in the mean too: divide by the [`Mean`](super::Mean) of the mask to leave them out. Every
    /// input gets a gradient. The loss of empty tensors is 0.
    ///
    /// # Shapes
    /// The inputs have one rank, and each may have size 1 along any axis, to be repeated along it. An input with one
    /// element may have any rank. The loss has shape `[1]` and stays on the device.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if devices
    /// differ, [`Error::Argument`](crate::Error::Argument) unless `delta` is positive.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (depth, measured) = (cpu.upload(&[-3.0, 1.0], [2])?, cpu.upload(&[1.0, f32::NAN], [2])?);
    /// let known = cpu.upload(&[1.0, 0.0], [2])?;
    /// let op = Loss::new(LossInputs { prediction: depth.view(), target: measured.view() });
    /// assert_eq!(op.penalty(Penalty::L2).mask(known.view()).forward()?.item()?, 8.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Loss<T> as "loss";
    inputs LossInputs {
        /// The values that are fitted.
        prediction: View<'a, T>,
        /// The values to match.
        target: View<'a, T>,
    }
    optional {
        /// A weight for each element; 1 otherwise. Where it is 0, the other inputs may be NaN.
        mask: View<'a, f32>,
    }
    options {
        /// What an error costs.
        penalty: Penalty = Penalty::L1,
        /// Where [`Penalty::Huber`] turns from a parabola into a line.
        delta: f32 = 1.0,
    }
    output loss: f32;
    backward LossGrads<'a, T>, from [loss];
}

grads!(LossGrads<T> for Loss { prediction: T, target: T, mask: f32 });

impl<'a, T: Float> Loss<'a, T> {
    /// The operands, their common shape, and the map that gives each term.
    fn terms(&self) -> Result<([Arg<'a>; 3], Shape, kernels::Loss)> {
        require(Self::OP, "delta", self.delta, self.delta > 0.0, "a positive number")?;
        let operands = [
            Arg::input("prediction", self.inputs.prediction),
            Arg::input("target", self.inputs.target),
            Arg::optional("mask", self.mask),
        ];
        let (_, shape) = map::broadcast(Self::OP, &operands)?;
        let scale = 1.0 / (shape.count() * T::WIDTH).max(1) as f32;
        let penalty = match self.penalty {
            Penalty::L1 => kernels::Loss::L1,
            Penalty::L2 => kernels::Loss::L2,
            Penalty::Huber => kernels::Loss::HUBER,
        };
        Ok((operands, shape, kernels::Loss { scale, delta: self.delta, penalty, has_mask: self.mask.is_some() }))
    }

    /// Computes the loss into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.prediction.device().produce([1], |loss| self.forward_into(loss))
    }

    /// Computes the loss into an existing view.
    pub fn forward_into(&self, loss: ViewMut<'_, f32>) -> Result<()> {
        let (operands, _, kernel) = self.terms()?;
        require_shape(Self::OP, "loss", loss.shape(), loss.shape() == [1], "[1]")?;
        map::forward_summed(Self::OP, kernel, &operands, &[Arg::output("loss", Some(loss))])
    }

    /// Turns `upstream`, the gradient of the loss and usually a 1, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: LossGrads<'_, T>) -> Result<()> {
        let (operands, shape, kernel) = self.terms()?;
        require_shape(Self::OP, "upstream", upstream.shape(), upstream.shape() == [1], "[1]")?;
        let upstream = [Arg::input("upstream", upstream.reshape([])?.broadcast(shape)?)];
        let grads = [
            Arg::grad("grads.prediction", grads.prediction),
            Arg::grad("grads.target", grads.target),
            Arg::grad("grads.mask", grads.mask),
        ];
        map::backward(Self::OP, kernel, &operands, &upstream, &grads)
    }
}
