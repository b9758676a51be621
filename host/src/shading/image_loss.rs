use gradiance_kernels::shading as kernels;

use crate::call::{Arg, map, require_shape};
use crate::{Float, Result, Shape, Tensor, View, ViewMut};

/// How [`ImageLoss`] compares two tone-mapped values `p` and `q`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// `|p − q|`.
    L1,
    /// `(p − q)²`.
    Mse,
    /// `|p − q| / (p + q + 0.01)`.
    Smape,
    /// `(p − q)² / (p² + q² + 0.1)`.
    RelMse,
}

choices!(Metric { L1 = "l1", Mse = "mse", Smape = "smape", RelMse = "relmse" });

/// What [`ImageLoss`] applies to both images first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tonemap {
    /// Nothing.
    None,
    /// The sRGB curve of `y = ln(1 + x)`: `1.055 y^(1/2.4) − 0.055` if `y > 0.0031308`, else `12.92 y`.
    LogSrgb,
}

choices!(Tonemap { None = "none", LogSrgb = "log_srgb" });

operator! {
    /// The mean, over every float of two HDR images, of a [`Metric`] between their tone-mapped values.
    ///
    /// ```text
    /// loss = mean(metric(T(clamp(image, 0, 65535)), T(clamp(target, 0, 65535))))
    /// ```
    ///
    /// Both images get gradients, through the metric's denominator too. **A value of exactly 0, or below, gets none**,
    /// because of the clamp: start a fit from grey rather than black. For signed values, a mask or a Huber penalty, use
    /// the unclamped [`Loss`](crate::arithmetic::Loss). The loss of empty images is 0.
    ///
    /// # Shapes
    /// The images have one rank, and either may have size 1 along any axis, to be repeated along it. An image with one
    /// element may have any rank. The loss has shape `[1]` and stays on the device.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if devices
    /// differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (image, target) = (cpu.upload(&[3.0, 1.0], [2])?, cpu.upload(&[1.0, 1.0], [2])?);
    /// let op = ImageLoss::new(ImageLossInputs { image: image.view(), target: target.view() }).metric(Metric::Mse);
    /// assert_eq!(op.forward()?.item()?, 2.0);
    /// let (one, mut d_image) = (cpu.full(1.0, [1])?, cpu.zeros([2])?);
    /// op.backward(one.view(), ImageLossGrads::default().image(Grad::set(&mut d_image)))?;
    /// assert_eq!(d_image.to_vec()?, [2.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct ImageLoss<T> as "image_loss";
    inputs ImageLossInputs {
        /// The rendered image.
        image: View<'a, T>,
        /// The image to match.
        target: View<'a, T>,
    }
    options {
        /// The comparison.
        metric: Metric = Metric::L1,
        /// The tone map.
        tonemap: Tonemap = Tonemap::None,
    }
    output loss: f32;
    backward ImageLossGrads<'a, T>, from [loss];
}

grads!(ImageLossGrads<T> for ImageLoss { image: T, target: T });

/// What a pass needs, whatever the element type.
struct Terms<'a> {
    images: [Arg<'a>; 2],
    shape: Shape,
    kernel: kernels::ImageLoss,
}

impl Terms<'_> {
    fn forward(&self, loss: ViewMut<'_, f32>) -> Result<()> {
        require_shape("image_loss", "loss", loss.shape(), loss.shape() == [1], "[1]")?;
        map::forward_summed("image_loss", self.kernel, &self.images, &[Arg::output("loss", Some(loss))])
    }

    fn backward(&self, upstream: View<'_, f32>, grads: &[Arg<'_>]) -> Result<()> {
        require_shape("image_loss", "upstream", upstream.shape(), upstream.shape() == [1], "[1]")?;
        let upstream = [Arg::input("upstream", upstream.reshape([])?.broadcast(self.shape)?)];
        map::backward("image_loss", self.kernel, &self.images, &upstream, grads)
    }
}

impl<'a, T: Float> ImageLoss<'a, T> {
    fn terms(&self) -> Result<Terms<'a>> {
        let images = [Arg::input("image", self.inputs.image), Arg::input("target", self.inputs.target)];
        let (_, shape) = map::broadcast(Self::OP, &images)?;
        let scale = 1.0 / (shape.count() * T::WIDTH).max(1) as f32;
        let metric = match self.metric {
            Metric::L1 => kernels::Metric::L1,
            Metric::Mse => kernels::Metric::MSE,
            Metric::Smape => kernels::Metric::SMAPE,
            Metric::RelMse => kernels::Metric::RELMSE,
        };
        let kernel = kernels::ImageLoss { scale, metric, log_srgb: self.tonemap == Tonemap::LogSrgb };
        Ok(Terms { images, shape, kernel })
    }

    /// Computes the loss into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.image.device().produce([1], |loss| self.forward_into(loss))
    }

    /// Computes the loss into an existing view.
    pub fn forward_into(&self, loss: ViewMut<'_, f32>) -> Result<()> {
        self.terms()?.forward(loss)
    }

    /// Turns `upstream`, the gradient of the loss and usually a 1, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: ImageLossGrads<'_, T>) -> Result<()> {
        self.terms()?
            .backward(upstream, &[Arg::grad("grads.image", grads.image), Arg::grad("grads.target", grads.target)])
    }
}
