use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::sampling::{Coverage, Pull, PullBackward, Push, PushBackward, Rung};

use crate::call::{Call, require_shape};
use crate::error::limit;
use crate::{Float, Grad, Result, Tensor, View, ViewMut};

operator! {
    /// Fills the empty texels of a texture from the known ones around them.
    ///
    /// Use it on a baked texture, so that filtering and mip levels do not draw the background into the seams.
    ///
    /// Known texels keep their values. Each level of a pyramid has half the sides of the one before, rounded up, and
    /// holds the mean of the known texels under each of its own, or is empty there. From 1 × 1 back down, each empty
    /// texel then takes the bilinear blend of the four nearest on the level above: of the known ones among them, if
    /// there are any. See Gortler et al., "The Lumigraph", SIGGRAPH 1996.
    ///
    /// So a filled texel is a weighted mean of known ones. If it touches one, even by a corner, all of them lie within
    /// 2 rows and columns of it. The texture does not wrap, and one without a known texel becomes 0. What an empty texel
    /// held does not count, even if it is NaN. The work is linear in the number of texels, however wide the gaps are.
    ///
    /// # Gradients
    /// To the known texels. Empty ones get 0.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) for fewer than three axes or a mask of another shape,
    /// [`Error::Limit`](crate::Error::Limit) for 2³¹ texels or more, and [`Error::Device`](crate::Error::Device) if devices
    /// differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::sampling::*;
    /// let cpu = Device::cpu();
    /// let texture = cpu.upload(&[2.0, 0.0, 0.0, 6.0], [1, 4, 1])?;
    /// let known = cpu.upload(&[1u8, 0, 0, 1], [1, 4])?;
    /// let filled = FillTexels::new(FillTexelsInputs { texture: texture.view(), known: known.view() }).forward()?;
    /// assert_eq!(filled.to_vec()?, [2.0, 3.0, 5.0, 6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct FillTexels<T> as "fill_texels";
    inputs FillTexelsInputs {
        /// `[.., height, width, C]`: a texture, or a batch of them. Vectors leave out the last axis: see
        /// [channels](super#channels).
        texture: View<'a, T>,
        /// `[.., height, width]`: 0 where a texel is empty.
        known: View<'a, u8>,
    }
    output filled: T;
    backward FillTexelsGrads<'a, T>, from [filled];
}

grads!(FillTexelsGrads<T> for FillTexels { texture: T });

/// A level after the first.
struct Level {
    /// From the level before to this one.
    rung: Rung,
    /// Its texels, or their gradients.
    values: Output<f32>,
}

/// The levels up to 1 × 1 over a texture of this shape: at least one, unless it has no floats.
fn pyramid(call: &mut Call<'_>, shape: &[usize], mask: Input<u8>) -> Result<Vec<Level>> {
    let mut levels = Vec::new();
    let (false, &[ref batch @ .., mut height, mut width, channels]) = (shape.contains(&0), shape) else {
        return Ok(levels);
    };
    let images: usize = batch.iter().product();
    let coverage = |height, width, mask, counts| Coverage {
        texels: images * height * width,
        height: Divisor::new(height),
        width: Divisor::new(width),
        mask,
        counts,
    };
    let mut fine = coverage(height, width, mask, Output::ABSENT);
    while levels.is_empty() || height * width > 1 {
        height = height.div_ceil(2);
        width = width.div_ceil(2);
        let coarse = coverage(height, width, Input::ABSENT, call.scratch(&[images, height, width])?);
        levels.push(Level { rung: Rung { fine, coarse, channels }, values: call.scratch(&[coarse.texels, channels])? });
        fine = coarse;
    }
    Ok(levels)
}

/// Each level, with the values of the one before unless that is the first.
fn climb(levels: &[Level]) -> impl DoubleEndedIterator<Item = (&Level, Option<Output<f32>>)> {
    levels.iter().enumerate().map(|(index, level)| (level, levels[..index].last().map(|before| before.values)))
}

impl<'a, T: Float> FillTexels<'a, T> {
    /// The texture with its channel axis, once both inputs are checked.
    fn checked_texture(&self) -> Result<View<'a, f32>> {
        let texture = self.inputs.texture.open_channels()?;
        let shape = texture.shape();
        require_shape(Self::OP, "texture", shape, shape.rank() >= 3, "[.., height, width, C]")?;
        let known = self.inputs.known;
        Call::new(Self::OP, texture.device()).check("known", &known.raw, &shape[..shape.rank() - 1])?;
        limit(Self::OP, "the number of texels", known.shape().count() as u128, i32::MAX as usize)?;
        Ok(texture)
    }

    /// Fills into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.checked_texture()?.device().produce(self.inputs.texture.shape(), |filled| self.forward_into(filled))
    }

    /// Fills into an existing view.
    pub fn forward_into(&self, filled: ViewMut<'_, T>) -> Result<()> {
        let texture = self.checked_texture()?;
        let shape = texture.shape();
        let mut call = Call::new(Self::OP, texture.device());
        let filled = call.write("filled", filled.open_channels()?, &shape)?;
        let texture = call.read("texture", texture, &shape)?;
        let mask = call.read("known", self.inputs.known, &self.inputs.known.shape())?;
        let levels = pyramid(&mut call, &shape, mask)?;
        // SAFETY: the pyramid was made for the shape of these buffers, and each level is written before it is read.
        unsafe {
            for (&Level { rung, values }, before) in climb(&levels) {
                call.launch(&Pull { rung, fine: before.map_or(texture, Output::as_input), coarse: values })?;
            }
            for (&Level { rung, values }, before) in climb(&levels).rev() {
                let (known, fine) = before.map_or((texture, filled), |before| (Input::ABSENT, before));
                call.launch(&Push { rung, coarse: values.as_input(), known, fine })?;
            }
        }
        call.finish()
    }

    /// Turns the gradient of the filled texture into that of the texture.
    pub fn backward(&self, upstream: View<'_, T>, grads: FillTexelsGrads<'_, T>) -> Result<()> {
        let texture = self.checked_texture()?;
        let shape = texture.shape();
        let mut call = Call::new(Self::OP, texture.device());
        let upstream = call.read("upstream", upstream.open_channels()?, &shape)?;
        let d_texture = call.sink("grads.texture", grads.texture.map(Grad::open_channels).transpose()?, &shape)?;
        if !d_texture.is_wanted() {
            return call.finish();
        }
        let mask = call.read("known", self.inputs.known, &self.inputs.known.shape())?;
        let levels = pyramid(&mut call, &shape, mask)?;
        // SAFETY: as in the forward pass. Without channels, `Pull` touches the counts alone.
        unsafe {
            for (&Level { rung, values }, before) in climb(&levels) {
                call.launch(&Pull { rung: Rung { channels: 0, ..rung }, fine: Input::ABSENT, coarse: Output::ABSENT })?;
                call.launch(&PushBackward {
                    rung,
                    d_fine: before.map_or(upstream, Output::as_input),
                    d_coarse: values,
                })?;
            }
            for (&Level { rung, values }, before) in climb(&levels).rev() {
                let in_place = |target| (Input::ABSENT, Sink { target, write: Write::Add });
                let (d_filled, d_fine) = before.map_or((upstream, d_texture), in_place);
                call.launch(&PullBackward { rung, d_coarse: values.as_input(), d_filled, d_fine })?;
            }
        }
        call.finish()
    }
}
