use gradiance_kernels::buffer::Input;
use gradiance_kernels::runtime::WriteWords;
use gradiance_kernels::sampling::{self as kernels, Derivatives, PerPixel, Pixels, Surface};

use super::rows;
use crate::call::{Call, axes};
use crate::error::{limit, require};
use crate::{Error, Float, Grad, Result, Triangle, Vec2, Vec4, View, ViewMut};

operator! {
    /// Vertex attributes at each pixel, and optionally their pixel derivatives.
    ///
    /// With `A₀`, `A₁` and `A₂` the attributes at the corners of the pixel's triangle, and `(u, v) = bary`, unclamped:
    ///
    /// ```text
    /// value     = u A₀ + v A₁ + (1 − u − v) A₂
    /// ∂value/∂X = ∂u/∂X (A₀ − A₂) + ∂v/∂X (A₁ − A₂)      and likewise for Y
    /// ```
    ///
    /// Where `triangle` is outside `0..T`, or one of its indices outside `0..V`, the outputs are 0 and no gradient
    /// passes, whatever the other inputs and the upstream gradients hold there.
    ///
    /// # Errors
    /// [`Error::Shape`] and [`Error::Device`] for tensors that do not agree, [`Error::Argument`] for `derivatives`
    /// outside `0..C` or without `bary_da`, and [`Error::Limit`] past the [limits](super#limits).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::sampling::*;
    /// let cpu = Device::cpu();
    /// let (heights, indices) = (cpu.upload(&[8.0, 4.0, 0.0], [3, 1])?, cpu.upload(&[[0, 1, 2]], [1])?);
    /// let (triangle, bary) = (cpu.upload(&[0, -1], [1, 1, 2])?, cpu.full(Vec2::new(0.5, 0.25), [1, 1, 2])?);
    /// let op = Interpolate::new(InterpolateInputs {
    ///     attributes: heights.view(),
    ///     indices: indices.view(),
    ///     triangle: triangle.view(),
    ///     bary: bary.view(),
    /// });
    /// assert_eq!(op.forward()?.value.to_vec()?, [5.0, 0.0]);
    ///
    /// let (d_value, mut d_heights) = (cpu.full(1.0, [1, 1, 2, 1])?, cpu.zeros([3, 1])?);
    /// let upstream = InterpolateUpstream::default().value(d_value.view());
    /// op.backward(upstream, InterpolateGrads::default().attributes(Grad::set(&mut d_heights)))?;
    /// assert_eq!(d_heights.to_vec()?, [0.5, 0.25, 0.25]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Interpolate<T> as "interpolate";
    inputs InterpolateInputs {
        /// `[B, V, C]`, or `[1, V, C]` or `[V, C]` if all images share them. Gets a gradient.
        ///
        /// Vectors leave out the last axis, but **`f32` needs it even if `C` is 1**: see [channels](super#channels).
        attributes: View<'a, T>,
        /// `[T]`: the triangles that were rasterised, in that order. They may name other vertices, as at texture seams.
        indices: View<'a, Triangle>,
        /// `[B, H, W]`: each pixel's row of `indices`, or -1.
        triangle: View<'a, i32>,
        /// `[B, H, W]`: the weights of corners 0 and 1. Gets a gradient.
        bary: View<'a, Vec2>,
    }
    optional {
        /// `[B, H, W]`: the pixel derivatives of `bary`, which `derivatives` needs. Gets a gradient.
        /// [`Rasterize::derivatives`](crate::raster::Rasterize::derivatives) computes them.
        bary_da: View<'a, Vec4>,
    }
    options {
        /// The `K` channels whose pixel derivatives are wanted, in any order and with repeats. All channels in order
        /// is the quickest.
        derivatives: &'a [usize] = &[],
    }
    outputs InterpolateOutputs<T>;
    backward InterpolateGrads<'a, T>, upstream InterpolateUpstream<'a, T>;
}

outputs!(InterpolateOutputs<T>, InterpolateTargets for Interpolate {
    /// `[B, H, W, C]`, or `[B, H, W]` of vectors.
    value: T,
    /// `[B, H, W, 2K]`, which is empty without `derivatives`.
    value_da: f32,
});
upstream!(InterpolateUpstream<T> for Interpolate { value: T, value_da: f32 });
grads!(InterpolateGrads<T> for Interpolate { attributes: T, bary: Vec2, bary_da: Vec4 });

impl<'a, T: Float> Interpolate<'a, T> {
    fn open_channels(&self) -> Result<Interpolate<'a, f32>> {
        let Self { inputs: InterpolateInputs { attributes, indices, triangle, bary }, bary_da, derivatives } = *self;
        let inputs = InterpolateInputs { attributes: attributes.open_channels()?, indices, triangle, bary };
        Ok(Interpolate { inputs, bary_da, derivatives })
    }

    /// Interpolates into new tensors.
    pub fn forward(&self) -> Result<InterpolateOutputs<T>> {
        let sizes = self.open_channels()?.sizes()?;
        let device = self.inputs.attributes.device();
        let value = device.unwritten::<f32>(sizes.value)?.close_channels()?;
        let mut outputs = InterpolateOutputs { value, value_da: device.unwritten(sizes.value_da)? };
        self.forward_into(outputs.targets())?;
        Ok(outputs)
    }

    /// Interpolates into existing views.
    pub fn forward_into(&self, targets: InterpolateTargets<'_, T>) -> Result<()> {
        let value = targets.value.map(ViewMut::open_channels).transpose()?;
        self.open_channels()?.interpolate(InterpolateTargets { value, value_da: targets.value_da })
    }

    /// Turns the gradients of the outputs into those asked for.
    pub fn backward(&self, upstream: InterpolateUpstream<'_, T>, grads: InterpolateGrads<'_, T>) -> Result<()> {
        let value = upstream.value.map(View::open_channels).transpose()?;
        let attributes = grads.attributes.map(Grad::open_channels).transpose()?;
        self.open_channels()?.interpolate_backward(
            InterpolateUpstream { value, value_da: upstream.value_da },
            InterpolateGrads { attributes, bary: grads.bary, bary_da: grads.bary_da },
        )
    }
}

/// The checked sizes of a call.
struct Sizes {
    image: [usize; 3],
    value: [usize; 4],
    value_da: [usize; 4],
    vertices: usize,
    is_shared: bool,
}

impl<'a> Interpolate<'a, f32> {
    fn sizes(&self) -> Result<Sizes> {
        let image @ [images, height, width] =
            axes(Self::OP, "triangle", self.inputs.triangle.shape(), ["B", "H", "W"])?;
        let shape = self.inputs.attributes.shape();
        let (meshes, vertices, channels) = match shape[..] {
            [vertices, channels] => (1, vertices, channels),
            [meshes, vertices, channels] if meshes == 1 || meshes == images => (meshes, vertices, channels),
            _ => {
                let expected = format_args!("[V, C], [1, V, C] or [B, V, C] with B = {images} (taken from `triangle`)");
                return Err(Error::shape(Self::OP, "attributes", &shape, expected));
            }
        };
        limit(Self::OP, "the number of vertices", (meshes.max(1) * vertices) as u128, i32::MAX as usize)?;
        rows::pixels(Self::OP, image)?;
        rows::channels(Self::OP, channels)?;
        let list = self.derivatives;
        let in_range = list.iter().all(|&channel| channel < channels);
        require(Self::OP, "derivatives", list, in_range, format_args!("channels below C = {channels}"))?;
        require(Self::OP, "derivatives", list, list.is_empty() || self.bary_da.is_some(), "none without `bary_da`")?;
        if let Some(bary_da) = self.bary_da {
            rows::require_derivatives(Self::OP, "bary_da", bary_da.shape(), &image, "Rasterize")?;
        }
        let with_channels = |count| [images, height, width, count];
        let value = with_channels(channels);
        let value_da = with_channels(2 * list.len());
        Ok(Sizes { image, value, value_da, vertices, is_shared: meshes == 1 })
    }

    /// Reads the inputs. Derivatives are left out unless `derives`.
    fn surface(&self, call: &mut Call<'a>, sizes: &Sizes, derives: bool) -> Result<(Pixels, Surface)> {
        let InterpolateInputs { attributes, indices, triangle, bary } = self.inputs;
        let [triangles] = axes(Self::OP, "indices", indices.shape(), ["T"])?;
        let pixels = rows::pixels(Self::OP, sizes.image)?;
        let channels = rows::channels(Self::OP, sizes.value[3])?;
        let derivatives = match self.derivatives {
            list if list.is_empty() || !derives => Derivatives::None,
            list if list.iter().copied().eq(0..sizes.value[3]) => Derivatives::All,
            _ => Derivatives::Listed,
        };
        let surface = Surface {
            attributes: call.read("attributes", attributes, &attributes.shape())?,
            indices: call.read("indices", indices, &[triangles])?,
            triangle: call.read("triangle", triangle, &sizes.image)?,
            bary: call.read("bary", bary, &sizes.image)?,
            bary_da: call.read("bary_da", self.bary_da, &sizes.image)?,
            channels,
            triangles: triangles.min(1 << 31) as u32,
            vertices: sizes.vertices as u32,
            image_stride: if sizes.is_shared { 0 } else { sizes.vertices as u32 },
            derivatives,
            derived: rows::channels(Self::OP, self.derivatives.len())?.count,
            list: if derivatives == Derivatives::Listed { self.list(call)? } else { Input::ABSENT },
        };
        Ok((pixels, surface))
    }

    /// `derivatives`, on the device.
    fn list(&self, call: &mut Call<'a>) -> Result<Input<u32>> {
        let list = call.scratch::<u32>(&[self.derivatives.len()])?;
        for (number, piece) in self.derivatives.chunks(WriteWords::MOST).enumerate() {
            let words = std::array::from_fn(|place| piece.get(place).map_or(0, |&channel| channel as u32));
            let target = list.part(number * WriteWords::MOST, piece.len());
            // SAFETY: the piece is part of this call's scratch.
            unsafe { call.launch(&WriteWords { words, target })? };
        }
        Ok(list.as_input())
    }

    fn interpolate(&self, targets: InterpolateTargets<'_, f32>) -> Result<()> {
        let sizes = self.sizes()?;
        let mut call = Call::new(Self::OP, self.inputs.attributes.device());
        let value = call.write("targets.value", targets.value, &sizes.value)?;
        if let Some(target) = &targets.value_da {
            rows::require_derivatives(Self::OP, "targets.value_da", target.shape(), &sizes.value_da, "Interpolate")?;
        }
        let value_da = call.write("targets.value_da", targets.value_da, &sizes.value_da)?;
        let (pixels, surface) = self.surface(&mut call, &sizes, value_da.is_present())?;
        // SAFETY: every buffer was checked against the sizes that `pixels` and `surface` hold.
        unsafe {
            with_chunk_width!(
                surface.channels,
                [1, 2, 3],
                call.launch(&PerPixel { pixels, body: kernels::Interpolate::<W> { surface, value, value_da } })?
            );
        }
        call.finish()
    }

    fn interpolate_backward(
        &self,
        upstream: InterpolateUpstream<'_, f32>,
        grads: InterpolateGrads<'_, f32>,
    ) -> Result<()> {
        let sizes = self.sizes()?;
        let mut call = Call::new(Self::OP, self.inputs.attributes.device());
        rows::require_input(Self::OP, "grads.bary_da", grads.bary_da.is_some(), self.bary_da.is_some())?;
        let d_value = call.read("upstream.value", upstream.value, &sizes.value)?;
        if let Some(view) = upstream.value_da {
            rows::require_derivatives(Self::OP, "upstream.value_da", view.shape(), &sizes.value_da, "Interpolate")?;
        }
        let d_value_da = call.read("upstream.value_da", upstream.value_da, &sizes.value_da)?;
        let d_attributes = call.scattered("grads.attributes", grads.attributes, &self.inputs.attributes.shape())?;
        let d_bary = call.sink("grads.bary", grads.bary, &sizes.image)?;
        let d_bary_da = call.sink("grads.bary_da", grads.bary_da, &sizes.image)?;
        let (pixels, surface) = self.surface(&mut call, &sizes, d_value_da.is_present())?;
        macro_rules! scatter {
            ($width:expr, $plain:expr) => {
                call.scatter([d_attributes], |[d_attributes], pass| {
                    let d_bary = pass.sink(d_bary);
                    let d_bary_da = pass.sink(d_bary_da);
                    let body = kernels::InterpolateBackward::<$width, $plain> {
                        surface,
                        d_value,
                        d_value_da,
                        d_attributes,
                        d_bary,
                        d_bary_da,
                    };
                    PerPixel { pixels, body }
                })?
            };
        }
        // SAFETY: every buffer was checked against the sizes that `pixels` and `surface` hold.
        unsafe {
            match (surface.channels.count, surface.derivatives) {
                (3, Derivatives::None) => scatter!(3, true),
                _ => with_chunk_width!(surface.channels, [1, 2, 3], scatter!(W, false)),
            }
        }
        call.finish()
    }
}
