use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::ssim::{Blur, Compare, RADIUS, Spread, Stage, Tiles, Total};

use crate::call::{Call, axes};
use crate::error::{limit, require};
use crate::{Float, Grad, Result, Tensor, View, ViewMut};

/// Which windows [`Ssim`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Padding {
    /// One around every pixel. Pixels outside the image count as 0, and the window is not renormalised.
    Same,
    /// Those wholly inside the image. The map lacks 5 pixels on every side, and is empty if a side is below 11.
    Valid,
}

choices!(Padding { Same = "same", Valid = "valid" });

/// What [`Ssim::forward_saving`] keeps for the gradient of `image`. It takes three times an image's memory.
#[derive(Debug)]
pub struct SsimSlopes {
    planes: [Tensor<f32>; 3],
    padding: Padding,
}

prepared!(SsimSlopes from Ssim::<f32>::OP);

operator! {
    /// The structural similarity of two images whose values span about 0 to 1: 1 where they are equal, and less elsewhere.
    ///
    /// For each channel alone, with `E` the average under an 11 × 11 Gaussian window of σ = 1.5, `μx = E[x]` and
    /// `μy = E[y]`:
    ///
    /// ```text
    /// map = (2 μx μy + 0.0001) (2 (E[xy] − μx μy) + 0.0009)
    ///     / ((μx² + μy² + 0.0001) (E[x²] − μx² + E[y²] − μy² + 0.0009))
    /// ```
    ///
    /// Nothing is clamped. See Wang et al., "Image Quality Assessment: From Error Visibility to Structural Similarity",
    /// IEEE TIP 13(4), 2004.
    ///
    /// # Gradients
    /// From both outputs to both images.
    ///
    /// # Speed
    /// For a loss, turn [`with_map`](Self::with_map) off, and pass [`saved_slopes`](Self::saved_slopes) what
    /// [`forward_saving`](Self::forward_saving) returns. Images of 1 or 3 channels are the fastest.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless the images have one shape, [`Error::Limit`](crate::Error::Limit) if
    /// they have 2³¹ floats or more, [`Error::Argument`](crate::Error::Argument) for slopes that were saved with another
    /// padding, and [`Error::Device`](crate::Error::Device) if devices differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let (image, photo) = (cpu.full(Vec3::splat(0.25), [1, 16, 16])?, cpu.full(Vec3::splat(0.5), [1, 16, 16])?);
    /// let op = Ssim::new(SsimInputs { image: image.view(), target: photo.view() });
    /// let op = op.padding(Padding::Valid).with_map(false);
    /// let (similarity, slopes) = op.forward_saving()?;
    /// assert!((similarity.mean.item()? - 0.8).abs() < 1e-3);
    ///
    /// let (one, mut d_image) = (cpu.full(1.0, [1])?, image.zeros_like()?);
    /// let upstream = SsimUpstream::default().mean(one.view());
    /// op.saved_slopes(&slopes).backward(upstream, SsimGrads::default().image(Grad::set(&mut d_image)))?;
    /// assert!(d_image.to_vec()?.iter().sum::<Vec3>().x > 0.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Ssim<T> as "ssim";
    inputs SsimInputs {
        /// `[B, H, W]` of vectors, or `[B, H, W, C]` of `f32`: see [channels](crate::sampling#channels).
        image: View<'a, T>,
        /// The image to compare it with, of the same shape.
        target: View<'a, T>,
    }
    references {
        /// What the forward pass found for the same inputs. It halves the work for the gradient from `mean` to `image`.
        saved_slopes: &'a SsimSlopes,
    }
    options {
        /// What happens at the borders.
        padding: Padding = Padding::Same,
        /// Whether to compute the map. Without it, `map` has no rows and no columns.
        with_map: bool = true,
    }
    outputs SsimOutputs<T>;
    saves slopes;
    backward SsimGrads<'a, T>, upstream SsimUpstream<'a, T>;
}

outputs!(SsimOutputs<T>, SsimTargets for Ssim {
    /// The similarity of each window, shaped like the images but for the [`Padding`].
    map: T,
    /// `[1]`: the mean of all floats of the map, or 0 if there is no window.
    mean: f32,
});
upstream!(SsimUpstream<T> for Ssim { map: T, mean: f32 });
grads!(SsimGrads<T> for Ssim { image: T, target: T });

pub(super) fn check_floats(op: &'static str, image: View<'_, f32>) -> Result<()> {
    limit(op, "the number of floats in the images", image.shape().count() as u128, i32::MAX as usize).map(drop)
}

/// The sizes of one comparison.
struct Windows {
    images: [usize; 4],
    map: [usize; 4],
    tiles: Tiles,
}

impl Windows {
    fn new(op: &'static str, image: View<'_, f32>, padding: Padding) -> Result<Self> {
        let images = axes(op, "image", image.shape(), ["B", "H", "W", "C"])?;
        check_floats(op, image)?;
        let margin = if padding == Padding::Valid { RADIUS } else { 0 };
        let [batches, height, width, channels] = images;
        let map = [batches, height.saturating_sub(2 * margin), width.saturating_sub(2 * margin), channels];
        Ok(Self { images, map, tiles: Tiles::new(images, margin) })
    }

    /// One window's share of the mean.
    fn share(&self) -> f32 {
        1.0 / self.map.iter().product::<usize>().max(1) as f32
    }

    /// A comparison that gives nothing yet.
    fn compare(&self, x: Input<f32>, y: Input<f32>) -> Compare {
        Compare {
            x,
            y,
            map: Output::ABSENT,
            slopes: [Output::ABSENT; 3],
            d_map: Input::ABSENT,
            d_mean: Input::ABSENT,
            mean_scale: self.share(),
            total: Total::ABSENT,
        }
    }

    fn scratch_slopes(&self, call: &mut Call<'_>) -> Result<[Output<f32>; 3]> {
        Ok([call.scratch(&self.images)?, call.scratch(&self.images)?, call.scratch(&self.images)?])
    }

    /// # Safety
    /// The stage's buffers must come from `call`, in these shapes, with a partial sum for each tile.
    unsafe fn launch<S: Stage>(&self, call: &Call<'_>, stage: S) -> Result<()>
    where
        Blur<S, 1>: Entry,
        Blur<S, 3>: Entry,
    {
        let tiles = self.tiles;
        // SAFETY: the caller's contract, and the group is that of the tiles.
        unsafe {
            match tiles.group() {
                1 => call.launch(&Blur::<S, 1> { tiles, stage }),
                _ => call.launch(&Blur::<S, 3> { tiles, stage }),
            }
        }
    }
}

impl<'a, T: Float> Ssim<'a, T> {
    fn windows(&self) -> Result<Windows> {
        let windows = Windows::new(Self::OP, self.inputs.image.open_channels()?, self.padding)?;
        let target = self.inputs.target.open_channels()?;
        Call::new(Self::OP, self.inputs.image.device()).check("target", &target.raw, &windows.images)?;
        Ok(windows)
    }

    fn map_shape(&self, windows: &Windows) -> [usize; 4] {
        if self.with_map { windows.map } else { [windows.map[0], 0, 0, windows.map[3]] }
    }

    fn start(&self, windows: &Windows) -> Result<(Call<'a>, Compare)> {
        let mut call = Call::new(Self::OP, self.inputs.image.device());
        let x = call.read("image", self.inputs.image.open_channels()?, &windows.images)?;
        let y = call.read("target", self.inputs.target.open_channels()?, &windows.images)?;
        Ok((call, windows.compare(x, y)))
    }

    fn unwritten_outputs(&self, windows: &Windows) -> Result<SsimOutputs<T>> {
        let device = self.inputs.image.device();
        let map = device.unwritten::<f32>(self.map_shape(windows))?.close_channels()?;
        Ok(SsimOutputs { map, mean: device.unwritten([1])? })
    }

    fn compare(&self, windows: &Windows, targets: SsimTargets<'_, T>, saved: Option<&mut SsimSlopes>) -> Result<()> {
        let (mut call, mut compare) = self.start(windows)?;
        let map = targets.map.map(ViewMut::open_channels).transpose()?;
        let map = call.write("targets.map", map, &self.map_shape(windows))?;
        compare.map = if self.with_map { map } else { Output::ABSENT };
        let mean = Sink::set(call.write("targets.mean", targets.mean, &[1])?);
        let partials = call.partial_sums(windows.tiles.count(), mean)?;
        compare.total = Total { partials, scale: windows.share(), offset: 0.0 };
        for (slopes, plane) in compare.slopes.iter_mut().zip(saved.into_iter().flat_map(|saved| &mut saved.planes)) {
            *slopes = call.write("saved_slopes", plane.view_mut(), &windows.images)?;
        }
        // SAFETY: every buffer was checked against, or made for, these windows.
        unsafe { windows.launch(&call, compare)? };
        call.finish()
    }

    /// Compares into new tensors.
    pub fn forward(&self) -> Result<SsimOutputs<T>> {
        let mut outputs = self.unwritten_outputs(&self.windows()?)?;
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Compares into existing views.
    pub fn forward_into(&self, targets: SsimTargets<'_, T>) -> Result<()> {
        self.compare(&self.windows()?, targets, None)
    }

    /// Like [`forward`](Self::forward), and keeps what [`saved_slopes`](Self::saved_slopes) takes.
    pub fn forward_saving(&self) -> Result<(SsimOutputs<T>, SsimSlopes)> {
        let windows = self.windows()?;
        let mut outputs = self.unwritten_outputs(&windows)?;
        let plane = || self.inputs.image.device().unwritten(windows.images);
        let mut saved = SsimSlopes { planes: [plane()?, plane()?, plane()?], padding: self.padding };
        self.compare(&windows, outputs.targets(), Some(&mut saved))?;
        Ok((outputs, saved))
    }

    fn read_saved(&self, call: &mut Call<'a>, windows: &Windows) -> Result<Option<[Input<f32>; 3]>> {
        let Some(SsimSlopes { planes, padding }) = self.saved_slopes else { return Ok(None) };
        let expected = format_args!("slopes saved with the padding {:?}", self.padding);
        require(Self::OP, "saved_slopes", padding, *padding == self.padding, expected)?;
        let mut read = |plane: usize| call.read("saved_slopes", planes[plane].view(), &windows.images);
        Ok(Some([read(0)?, read(1)?, read(2)?]))
    }

    /// Turns the gradients of the outputs into those asked for.
    pub fn backward(&self, upstream: SsimUpstream<'_, T>, grads: SsimGrads<'_, T>) -> Result<()> {
        let windows = self.windows()?;
        let (mut call, compare) = self.start(&windows)?;
        let saved = self.read_saved(&mut call, &windows)?;
        let d_map = upstream.map.map(View::open_channels).transpose()?;
        let d_map = call.read("upstream.map", d_map, &self.map_shape(&windows))?;
        let d_map = if self.with_map { d_map } else { Input::ABSENT };
        let d_mean = call.read("upstream.mean", upstream.mean, &[1])?;
        let d_image = call.sink("grads.image", grads.image.map(Grad::open_channels).transpose()?, &windows.images)?;
        let d_target =
            call.sink("grads.target", grads.target.map(Grad::open_channels).transpose()?, &windows.images)?;

        // The map's gradient must weigh the slopes before they are blurred. That of the mean can wait until after.
        let (saved, scale, late_d_mean) = match (d_map.is_present(), d_mean.is_present()) {
            (true, _) => (None, 1.0, Input::ABSENT),
            (false, true) => (saved, windows.share(), d_mean),
            (false, false) => (saved, 0.0, Input::ABSENT),
        };
        let needs_slopes = d_target.is_wanted() || (d_image.is_wanted() && saved.is_none());
        let slopes = if needs_slopes { windows.scratch_slopes(&mut call)? } else { [Output::ABSENT; 3] };
        // The similarity is symmetric, so the target's gradient is the image's with the two exchanged.
        for (x, y, d_x, saved) in [(compare.x, compare.y, d_image, saved), (compare.y, compare.x, d_target, None)] {
            if !d_x.is_wanted() {
                continue;
            }
            // SAFETY: every buffer was checked against, or made for, these windows.
            unsafe {
                if saved.is_none() {
                    windows.launch(&call, Compare { x, y, slopes, d_map, d_mean, ..compare })?;
                }
                let slopes = saved.unwrap_or(slopes.map(Output::as_input));
                windows
                    .launch(&call, Spread { x, y, slopes, scale, d_mean: late_d_mean, d_x, total: Total::ABSENT })?;
            }
        }
        call.finish()
    }
}

/// Sets `loss [1]` to `(1 − w) mean |image − photo| + w (1 − ssim)`, with [`Padding::Valid`], and `d_image` to its gradient.
pub(super) fn photo_loss(
    op: &'static str,
    image: View<'_, f32>,
    photo: View<'_, f32>,
    ssim_weight: f32,
    mut loss: ViewMut<'_, f32>,
    d_image: ViewMut<'_, f32>,
) -> Result<()> {
    let windows = Windows::new(op, image, Padding::Valid)?;
    let mut call = Call::new(op, image.device());
    let x = call.read("image", image, &windows.images)?;
    let y = call.read("photo", photo, &windows.images)?;
    let d_x = call.sink("d_image", Some(Grad::set(d_image)), &windows.images)?;
    let tiles = windows.tiles.count();
    if tiles == 0 {
        call.check("loss", &loss.raw, &[1])?;
        return loss.fill(ssim_weight);
    }
    let loss = Sink::set(call.write("loss", loss, &[1])?);
    let partials = call.partial_sums(2 * tiles, loss)?;
    let [of_ssim, of_distance] = [0, tiles].map(|first| partials.part(first, tiles));
    let slopes = windows.scratch_slopes(&mut call)?;
    let scale = -ssim_weight * windows.share();
    let similarity = Total { partials: of_ssim, scale, offset: ssim_weight };
    let distance =
        Total { partials: of_distance, scale: (1.0 - ssim_weight) / image.shape().count() as f32, offset: 0.0 };
    // SAFETY: every buffer was checked against, or made for, these windows; each kernel has half of the partial sums.
    unsafe {
        windows.launch(&call, Compare { slopes, total: similarity, ..windows.compare(x, y) })?;
        let slopes = slopes.map(Output::as_input);
        windows.launch(&call, Spread { x, y, slopes, scale, d_mean: Input::ABSENT, d_x, total: distance })?;
    }
    call.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;
    use crate::arithmetic::{Loss, LossGrads, LossInputs, Random, RandomInputs};

    fn devices() -> Result<Vec<Device>> {
        Ok(vec![
            Device::cpu(),
            #[cfg(feature = "emulator")]
            Device::emulated_gpu(),
            #[cfg(feature = "gpu-tests")]
            Device::cuda(0)?,
        ])
    }

    #[test]
    fn photo_loss_equals_the_separate_operators() -> Result<()> {
        const WEIGHT: f32 = 0.2;
        for device in &devices()? {
            for shape in [[2, 45, 70, 3], [1, 12, 230, 1], [1, 20, 13, 4], [1, 7, 30, 3], [1, 0, 30, 3]] {
                let random = |seed| Random::new(RandomInputs { device, shape: &shape, seed }).forward();
                let (image, photo) = (random(1)?, random(2)?);
                let (image, photo) = (image.view(), photo.view());
                let (mut loss, mut d_image) = (device.full(f32::NAN, [1])?, device.full(f32::NAN, shape)?);
                photo_loss("test", image, photo, WEIGHT, loss.view_mut(), d_image.view_mut())?;

                let distance = Loss::new(LossInputs { prediction: image, target: photo });
                let ssim = Ssim::new(SsimInputs { image, target: photo }).padding(Padding::Valid);
                let want =
                    (1.0 - WEIGHT) * distance.forward()?.item()? + WEIGHT * (1.0 - ssim.forward()?.mean.item()?);
                approx::assert_relative_eq!(loss.item()?, want, max_relative = 1e-5);

                let (d_distance, d_ssim) = (device.full(1.0 - WEIGHT, [1])?, device.full(-WEIGHT, [1])?);
                let mut want = device.zeros(shape)?;
                distance.backward(d_distance.view(), LossGrads::default().prediction(Grad::set(&mut want)))?;
                let upstream = SsimUpstream::default().mean(d_ssim.view());
                ssim.backward(upstream, SsimGrads::default().image(Grad::add(&mut want)))?;
                let tolerance = 1e-5 / image.shape().count() as f32;
                approx::assert_abs_diff_eq!(d_image.to_vec()?[..], want.to_vec()?[..], epsilon = tolerance);
            }
        }
        Ok(())
    }
}
