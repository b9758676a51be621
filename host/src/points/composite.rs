use gradiance_kernels::kernel::Entry;
use gradiance_kernels::points::{Composite, CompositeBackward, Layers, NORMALIZED, OVER, Pixels, Teams, WEIGHTED};

use super::packed::{PackedSums, pack};
use super::sizes::{list_len, planes, point_count};
use crate::call::{Call, axes};
use crate::{Float, Grad, Result, Tensor, View, ViewMut};

inputs! {
    /// What [`WeightedSum`], [`NormWeightedSum`] and [`AlphaComposite`] read.
    pub struct CompositeInputs [T] {
        /// `[P, C]`, or `[P]` of vectors: a row of [channels](crate::sampling#channels) for each point, shared by all images.
        /// Gets a gradient, summed over the point's appearances.
        ///
        /// A contiguous one with `C` a multiple of 4 is used where it lies, and so is such a gradient target.
        /// Any other costs a pass over the table and a scratch copy of it.
        features: View<'a, T>,
        /// `[N, H, W, K]`: the weight of each slot, which is never clamped. Gets a gradient.
        alphas: View<'a, f32>,
        /// `[N, H, W, K]`: the point in each slot. An index outside `0..P` marks an empty slot.
        indices: View<'a, i32>,
    }
}

optional_fields!(
    "The gradients wanted from a compositor's backward pass; none by default.",
    CompositeGrads<T> of AnyGrad {
        "Asks for the gradient of `features`.", features: Grad<'a, T>,
        "Asks for the gradient of `alphas`.", alphas: Grad<'a, f32>,
    }
);

/// A compositor's inputs, with their ranks checked.
struct Scene<'a> {
    op: &'static str,
    inputs: CompositeInputs<'a, f32>,
    table: [usize; 2],
    slots: [usize; 4],
    image: [usize; 4],
}

impl<'a> Scene<'a> {
    fn new<T: Float>(op: &'static str, inputs: CompositeInputs<'a, T>) -> Result<Self> {
        let CompositeInputs { features, alphas, indices } = inputs;
        let inputs = CompositeInputs { features: features.open_channels()?, alphas, indices };
        let table @ [_, channels] = axes(op, "features", inputs.features.shape(), ["P", "C"])?;
        let slots @ [images, height, width, _] = axes(op, "alphas", inputs.alphas.shape(), ["N", "H", "W", "K"])?;
        point_count(op, table[0])?;
        list_len(op, slots[3].max(channels))?;
        Ok(Self { op, inputs, table, slots, image: [images, height, width, channels] })
    }

    /// The pixels are left out if `written`, the tensor that has a list for each of them, is empty.
    fn layers(&self, call: &mut Call<'a>, written: [usize; 4]) -> Result<Layers> {
        let points = point_count(self.op, self.table[0])?;
        let [images, height, width, len] = written;
        let teams = Teams::new(self.table[1], self.inputs.features.device().is_gpu());
        let features = call.read_strided("features", self.inputs.features, self.table)?;
        let alphas = call.read_strided("alphas", self.inputs.alphas, self.slots)?;
        let indices = call.read_strided("indices", self.inputs.indices, self.slots)?;
        Ok(Layers {
            pixels: Pixels::new(if len == 0 { 0 } else { images }, height, width),
            teams,
            points,
            // SAFETY: the view and the teams were made just above, for this shape.
            features: unsafe { pack(call, features, self.table, teams)? },
            indices: indices.buffer,
            index_planes: planes(call, &indices, self.slots)?,
            alphas: alphas.buffer,
            alpha_planes: planes(call, &alphas, self.slots)?,
        })
    }

    fn forward<const BLEND: u8>(&self, image: ViewMut<'_, f32>) -> Result<()>
    where
        Composite<BLEND>: Entry,
    {
        let mut call = Call::new(self.op, self.inputs.features.device());
        let image = call.write_strided("image", image, self.image)?;
        let layers = self.layers(&mut call, self.image)?;
        // SAFETY: the planes are those of the buffers, whose shapes agree.
        unsafe {
            call.launch(&Composite { layers, image: image.buffer, image_planes: planes(&call, &image, self.image)? })?
        };
        call.finish()
    }

    fn backward<const BLEND: u8>(&self, upstream: View<'_, f32>, grads: CompositeGrads<'_, f32>) -> Result<()>
    where
        CompositeBackward<BLEND>: Entry,
    {
        let mut call = Call::new(self.op, self.inputs.features.device());
        let d_features = call.sink_strided("grads.features", grads.features, self.table)?;
        let d_alphas = call.sink_strided("grads.alphas", grads.alphas, self.slots)?;
        let d_image = call.read_strided("upstream", upstream, self.image)?;
        let d_image_planes = planes(&call, &d_image, self.image)?;
        let d_alpha_planes = planes(&call, &d_alphas, self.slots)?;
        let has_work = d_alphas.buffer.is_wanted() || d_features.buffer.target.count() > 0;
        let layers = self.layers(&mut call, if has_work { self.slots } else { [0; 4] })?;
        let d_features = PackedSums::new(&mut call, d_features, self.table, layers.teams)?;
        let checkpoints = call.scratch(&CompositeBackward::<BLEND>::checkpoint_shape(&layers))?;
        // SAFETY: the planes are those of the buffers, whose shapes agree, and the sums are packed like the features.
        unsafe {
            call.scatter([d_features.sums], |[d_features], pass| CompositeBackward {
                layers,
                d_image: d_image.buffer,
                d_image_planes,
                d_features,
                d_alphas: pass.sink(d_alphas.buffer),
                d_alpha_planes,
                checkpoints,
            })?;
            d_features.finish(call)
        }
    }
}

macro_rules! compositor {
    ($(#[doc = $doc:expr])* $name:ident, $op:literal, $blend:ident, example gives $pixel:literal) => {
        operator! {
            $(#[doc = $doc])*
            ///
            /// The image is `[N, H, W, C]`, or `[N, H, W]` of vectors.
            /// Only filled slots count: an empty one may come anywhere in a pixel's list,
            /// its alpha is ignored even if NaN, and its gradient is 0. A pixel without a filled slot is 0. Slots, image
            /// and gradients may have any strides, and are not copied.
            ///
            /// # Errors
            /// [`Error::Limit`](crate::Error::Limit) for 2³¹ or more points, more than 2²⁹ slots or channels, or a
            /// stride of 2³² or more between those. The usual ones for shapes and devices.
            ///
            /// # Examples
            /// ```
            /// # use gradiance::*;
            /// use gradiance::points::*;
            /// let cpu = Device::cpu();
            /// let features = cpu.upload(&[4.0, 8.0], [2, 1])?;
            /// let (alphas, indices) = (cpu.full(0.25, [1, 1, 1, 3])?, cpu.upload(&[0, -1, 1], [1, 1, 1, 3])?);
            /// let inputs = CompositeInputs { features: features.view(), alphas: alphas.view(), indices: indices.view() };
            #[doc = concat!("assert_eq!(", stringify!($name), "::new(inputs).forward()?.item()?, ", $pixel, ");")]
            /// # Ok::<(), Error>(())
            /// ```
            pub struct $name<T> as $op;
            inputs CompositeInputs;
            output image: T;
            backward CompositeGrads<'a, T>, from [image];
        }

        impl<T: Float> $name<'_, T> {
            /// Computes `image` into a new tensor.
            pub fn forward(&self) -> Result<Tensor<T>> {
                let scene = Scene::new(Self::OP, self.inputs)?;
                self.inputs.features.device().produce(scene.image, |image| scene.forward::<$blend>(image))?.close_channels()
            }

            /// Computes `image` into an existing view.
            pub fn forward_into(&self, image: ViewMut<'_, T>) -> Result<()> {
                Scene::new(Self::OP, self.inputs)?.forward::<$blend>(image.open_channels()?)
            }

            /// Turns `upstream`, the gradient of `image`, into those asked for.
            pub fn backward(&self, upstream: View<'_, T>, grads: CompositeGrads<'_, T>) -> Result<()> {
                let features = grads.features.map(Grad::open_channels).transpose()?;
                let grads = CompositeGrads { features, alphas: grads.alphas };
                Scene::new(Self::OP, self.inputs)?.backward::<$blend>(upstream.open_channels()?, grads)
            }
        }
    };
}

compositor! {
    /// `Σₖ aₖ fₖ`, where `aₖ` is the alpha of a pixel's slot `k`, and `fₖ` the features of its point.
    WeightedSum, "weighted_sum", WEIGHTED, example gives "3.0"
}

compositor! {
    /// `Σₖ aₖ fₖ / max(Σₖ aₖ, 1e-4)`, where `aₖ` is the alpha of a pixel's slot `k`, and `fₖ` the features of its point.
    ///
    /// Below the floor, negative sums included, the divisor is a constant and gets no gradient.
    NormWeightedSum, "norm_weighted_sum", NORMALIZED, example gives "6.0"
}

compositor! {
    /// The "over" operator with slot 0 in front: `Σₖ aₖ fₖ Πₘ (1 - aₘ)` over `m < k`, where `aₖ` is the alpha of a
    /// pixel's slot `k`, and `fₖ` the features of its point.
    ///
    /// The gradient is exact at alpha 1 too, where it depends on what the slot hides.
    AlphaComposite, "alpha_composite", OVER, example gives "2.5"
}
