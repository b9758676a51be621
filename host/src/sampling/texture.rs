use gradiance_kernels::sampling::{Cube, Planar};

use super::lookup::{Kind, Lookup, LookupGrads};
use super::sampler::Coarser;
use super::{Boundary, Filter, Levels};
use crate::{Float, Grad, Result, Tensor, Vec2, Vec3, Vec4, View, ViewMut};

operator! {
    /// Looks a texture up at each pixel, giving `[B, H, W, C]`, or `[B, H, W]` of vectors.
    ///
    /// In a level of `w × h` texels, the linear filters blend the four around `(u w − ½, v h − ½)`. A `uv` that is not
    /// finite gives 0 and no gradient.
    ///
    /// # Choice of level
    /// The mip filters need `uv_da`, `bias` or both, and **the others ignore them, the default one too**. [`Filter::Auto`]
    /// uses them if they are given. With `f` and `g` the steps of `uv` along X and Y in texels of level 0, `P` the squared
    /// major axis of that footprint, and `L` the last level:
    ///
    /// ```text
    /// P = (f·f + g·g)/2 + √((f·f − g·g)²/4 + (f·g)²)        λ = clamp(log₂(P)/2 + bias, 0, L)
    /// ```
    ///
    /// An input that is left out drops its term. `P = 0` and NaN give level 0.
    ///
    /// # Gradients
    /// At texel centres and whole levels, level 0 included, they are the derivatives from above. The root counts as a
    /// constant where it is 0. A pixel whose upstream gradient is 0 passes none, even from texels that are not finite,
    /// and costs little.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) and [`Error::Device`](crate::Error::Device) for tensors that do not agree
    /// or a side of 0; [`Error::Argument`](crate::Error::Argument) for a mip filter with neither `uv_da` nor `bias`,
    /// for levels past 1 × 1, and for the gradient of an input that was not given; and
    /// [`Error::Limit`](crate::Error::Limit) past the [limits](super#limits).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::sampling::*;
    /// let cpu = Device::cpu();
    /// let (ramp, uv) = (cpu.upload(&[0.0, 8.0], [1, 2, 1])?, cpu.full(Vec2::new(0.375, 0.5), [1, 1, 1])?);
    /// let op = Texture::new(TextureInputs { texture: ramp.view(), uv: uv.view() }).boundary(Boundary::Clamp);
    /// assert_eq!(op.forward()?.to_vec()?, [2.0]);
    ///
    /// // Halfway to level 1, which holds the mean.
    /// let bias = cpu.full(0.5, [1, 1, 1])?;
    /// let op = op.filter(Filter::LinearMipmapLinear).bias(bias.view());
    /// assert_eq!(op.forward()?.to_vec()?, [3.0]);
    ///
    /// let (d_value, mut d_ramp) = (cpu.full(1.0, [1, 1, 1, 1])?, cpu.zeros(ramp.shape())?);
    /// op.backward(d_value.view(), TextureGrads::default().texture(Grad::set(&mut d_ramp)))?;
    /// assert_eq!(d_ramp.to_vec()?, [0.625, 0.375]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Texture<T> as "texture";
    inputs TextureInputs {
        /// Level 0: `[B, height, width, C]`, or `[1, height, width, C]` or `[height, width, C]` if all images share it.
        /// Gets a gradient.
        ///
        /// Vectors leave out the last axis, but **`f32` needs it even if `C` is 1**: see [channels](super#channels).
        texture: View<'a, T>,
        /// `[B, H, W]`: `u` runs from 0 to 1 along the columns, and `v` along the rows. Gets a gradient.
        uv: View<'a, Vec2>,
    }
    optional {
        /// `[B, H, W]`: the pixel derivatives of `uv`. Gets a gradient.
        uv_da: View<'a, Vec4>,
        /// `[B, H, W]`: added to the level. Gets a gradient.
        bias: View<'a, f32>,
    }
    options {
        /// How texels are weighed.
        filter: Filter = Filter::Linear,
        /// What lies outside the texture.
        boundary: Boundary = Boundary::Wrap,
        /// Where the mip filters get their levels.
        levels: Levels<'a, T> = Levels::Full,
    }
    output value: T;
    backward TextureGrads<'a, T>, from [value];
}

operator! {
    /// Looks a cube map up at each pixel, giving `[B, H, W, C]`, or `[B, H, W]` of vectors.
    ///
    /// The face is that of the direction's largest component, x before y before z on a tie. On it, filters, levels,
    /// gradients and errors are those of [`Texture`]. The footprint follows from `direction_da` by the chain rule, so
    /// the level depends on the direction too. A direction that is zero or not finite gives 0 and no gradient.
    ///
    /// The linear filters are seamless at every level: a texel off one side of a face is the one across that edge of
    /// the cube, and one off two sides is the mean of the other three in the lookup.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::sampling::*;
    /// let cpu = Device::cpu();
    /// let (sharp, blurred) = (cpu.full(Vec3::X, [6, 32, 32])?, cpu.full(Vec3::Y, [6, 16, 16])?);
    /// let (direction, bias) = (cpu.full(Vec3::Z, [1, 1, 1])?, cpu.full(0.25, [1, 1, 1])?);
    /// let levels = [blurred.view()];
    /// let op = CubeTexture::new(CubeTextureInputs { texture: sharp.view(), direction: direction.view() })
    ///     .filter(Filter::LinearMipmapLinear)
    ///     .levels(Levels::Supplied(&levels))
    ///     .bias(bias.view());
    /// assert_eq!(op.forward()?.item()?, Vec3::new(0.75, 0.25, 0.0));
    ///
    /// let (d_value, mut d_blurred) = (cpu.full(Vec3::ONE, [1, 1, 1])?, blurred.zeros_like()?);
    /// op.backward(d_value.view(), CubeTextureGrads::default().level(1, Grad::set(&mut d_blurred)))?;
    /// assert_eq!(d_blurred.to_vec()?.iter().sum::<Vec3>(), Vec3::splat(0.25));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct CubeTexture<T> as "cube_texture";
    inputs CubeTextureInputs {
        /// Level 0: `[B, 6, N, N, C]`, or `[1, 6, N, N, C]` or `[6, N, N, C]` if all images share it. The faces are those
        /// of [`cubemap`](crate::cubemap): +x, −x, +y, −y, +z and −z. Gets a gradient.
        ///
        /// Vectors leave out the last axis, but **`f32` needs it even if `C` is 1**: see [channels](super#channels).
        texture: View<'a, T>,
        /// `[B, H, W]`, of any length. Gets a gradient.
        direction: View<'a, Vec3>,
    }
    optional {
        /// `[B, H, W, 6]`: the pixel derivatives of `direction`. Gets a gradient.
        direction_da: View<'a, f32>,
        /// `[B, H, W]`: added to the level. Gets a gradient.
        bias: View<'a, f32>,
    }
    options {
        /// How texels are weighed.
        filter: Filter = Filter::Linear,
        /// Where the mip filters get their levels.
        levels: Levels<'a, T> = Levels::Full,
    }
    output value: T;
    backward CubeTextureGrads<'a, T>, from [value];
}

/// Gives a lookup operator its gradient requests and its passes.
macro_rules! lookup_passes {
    (
        $name:ident, $grads:ident, $kind:ident, |$op:ident| $boundary:expr,
        $at:ident: $at_type:ty, $da:ident: $da_type:ty = $da_axes:expr
    ) => {
        optional_fields!(
            concat!("The gradients wanted from [`", stringify!($name), "::backward`]; none by default."),
            $grads<T> of AnyGrad {
                "Asks for the gradient of `texture`.", texture: Grad<'a, T>,
                concat!("Asks for the gradient of `", stringify!($at), "`."), $at: Grad<'a, $at_type>,
                concat!("Asks for the gradient of `", stringify!($da), "`."), $da: Grad<'a, $da_type>,
                "Asks for the gradient of `bias`.", bias: Grad<'a, f32>,
            }
            per_level {
                "Asks for the gradient of one of [`Levels::Supplied`], the first of which is level 1.",
                level(grad): Grad<'a, T>,
                for levels from 1
            }
        );

        impl Kind for $kind {
            type Coordinates = $at_type;
            type Derivatives = $da_type;
            const DERIVATIVE_AXES: &[usize] = &$da_axes;
            const OP: &str = $name::<f32>::OP;
            const NAMES: [&str; 4] =
                [stringify!($at), stringify!($da), concat!("grads.", stringify!($at)), concat!("grads.", stringify!($da))];
        }

        impl<'a, T: Float> $name<'a, T> {
            fn lookup(&self) -> Result<Lookup<'a, $kind>> {
                let $op = self;
                Ok(Lookup {
                    texture: self.inputs.texture.open_channels()?,
                    coordinates: self.inputs.$at,
                    coordinates_da: self.$da,
                    bias: self.bias,
                    filter: self.filter,
                    boundary: $boundary,
                    levels: Coarser::new(self.levels)?,
                })
            }

            /// Looks up into a new tensor.
            pub fn forward(&self) -> Result<Tensor<T>> {
                let lookup = self.lookup()?;
                lookup.texture.device().produce(lookup.shape()?, |value| lookup.forward_into(value))?.close_channels()
            }

            /// Looks up into an existing view.
            pub fn forward_into(&self, value: ViewMut<'_, T>) -> Result<()> {
                self.lookup()?.forward_into(value.open_channels()?)
            }

            /// Turns `upstream`, the gradient of the values, into those asked for.
            pub fn backward(&self, upstream: View<'_, T>, grads: $grads<'_, T>) -> Result<()> {
                let $grads { texture, level, $at: coordinates, $da: coordinates_da, bias } = grads;
                let lookup = self.lookup()?;
                let open = |grad: Option<_>| grad.map(Grad::open_channels).transpose();
                let levels = level.into_list(Self::OP, "grads.level", 1..lookup.levels.supplied().len() + 1)?;
                let texture = open(texture)?;
                let levels = levels.into_iter().map(open).collect::<Result<_>>()?;
                let grads = LookupGrads { texture, levels, coordinates, coordinates_da, bias };
                lookup.backward(upstream.open_channels()?, grads)
            }
        }
    };
}

impl<T: Float> CubeTexture<'_, T> {
    /// Refuses what either pass would, from the shapes alone.
    pub(crate) fn check(&self) -> Result<()> {
        self.lookup()?.shape().map(drop)
    }
}

lookup_passes!(Texture, TextureGrads, Planar, |op| op.boundary, uv: Vec2, uv_da: Vec4 = []);
lookup_passes!(CubeTexture, CubeTextureGrads, Cube, |_op| Boundary::Clamp, direction: Vec3, direction_da: f32 = [6]);
