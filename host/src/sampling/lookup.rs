//! The passes that planar textures and cube maps share.

use gradiance_kernels::buffer::Input;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::sampling::{
    self as kernels, ANY, BILINEAR, LookupAdjoint, PerPixel, Pixels, Projection, TRILINEAR, Texture, TextureBackward,
};

use super::rows;
use super::sampler::{Coarser, Sampler, uses_levels};
use super::{Boundary, Filter};
use crate::call::{Call, axes};
use crate::error::require;
use crate::{Float, Grad, Result, View, ViewMut};

/// A kind of texture: its types and the names of its arguments.
pub(super) trait Kind: Projection {
    type Coordinates: Float;
    type Derivatives: Float;
    /// The axes of the derivatives after `[B, H, W]`.
    const DERIVATIVE_AXES: &[usize];
    const OP: &str;
    /// The coordinates, their derivatives, and the gradients of both.
    const NAMES: [&str; 4];
}

pub(super) struct Lookup<'a, K: Kind> {
    pub texture: View<'a, f32>,
    pub coordinates: View<'a, K::Coordinates>,
    pub coordinates_da: Option<View<'a, K::Derivatives>>,
    pub bias: Option<View<'a, f32>>,
    pub filter: Filter,
    pub boundary: Boundary,
    pub levels: Coarser<'a>,
}

pub(super) struct LookupGrads<'a, K: Kind> {
    pub texture: Option<Grad<'a, f32>>,
    /// An entry for each supplied level.
    pub levels: Vec<Option<Grad<'a, f32>>>,
    pub coordinates: Option<Grad<'a, K::Coordinates>>,
    pub coordinates_da: Option<Grad<'a, K::Derivatives>>,
    pub bias: Option<Grad<'a, f32>>,
}

/// The checked sizes of a call.
struct Sizes<'a, K> {
    image: [usize; 3],
    pixels: Pixels,
    value: [usize; 4],
    derivatives: Vec<usize>,
    sampler: Sampler<'a, K>,
}

impl<'a, K: Kind> Lookup<'a, K>
where
    PerPixel<Texture<K, 1, ANY>>: Entry,
    PerPixel<Texture<K, 3, ANY>>: Entry,
    PerPixel<Texture<K, 3, BILINEAR>>: Entry,
    PerPixel<Texture<K, 3, TRILINEAR>>: Entry,
    PerPixel<Texture<K, 4, ANY>>: Entry,
    PerPixel<Texture<K, 4, BILINEAR>>: Entry,
    PerPixel<Texture<K, 4, TRILINEAR>>: Entry,
    PerPixel<TextureBackward<K, 1, ANY>>: Entry,
    PerPixel<TextureBackward<K, 3, ANY>>: Entry,
    PerPixel<TextureBackward<K, 3, TRILINEAR>>: Entry,
    PerPixel<TextureBackward<K, 4, ANY>>: Entry,
{
    fn sizes(&self) -> Result<Sizes<'a, K>> {
        let image @ [images, height, width] = axes(K::OP, K::NAMES[0], self.coordinates.shape(), ["B", "H", "W"])?;
        let has_level = self.coordinates_da.is_some() || self.bias.is_some();
        let filter = self.filter.for_kernel(has_level);
        let texels = (self.texture, self.levels.clone());
        let sampler = Sampler::new(K::OP, texels, (images, K::NAMES[0]), (filter, self.boundary))?;
        let derivatives = [&image, K::DERIVATIVE_AXES].concat();
        if let Some(view) = self.coordinates_da {
            rows::require_derivatives(K::OP, K::NAMES[1], view.shape(), &derivatives, "Interpolate")?;
        }
        let expected = format_args!("`Nearest` or `Linear`, as neither `{}` nor `bias` was given", K::NAMES[1]);
        require(K::OP, "filter", self.filter, has_level || !uses_levels(filter), expected)?;
        let value = [images, height, width, sampler.channels()];
        Ok(Sizes { image, pixels: rows::pixels(K::OP, image)?, value, derivatives, sampler })
    }

    fn bind(&self, call: &mut Call<'a>, sizes: &Sizes<'a, K>, reads_texels: bool) -> Result<kernels::Lookup<K>> {
        let if_levels = |input| if sizes.sampler.has_levels() { input } else { Input::ABSENT };
        let coordinates = call.read(K::NAMES[0], self.coordinates, &sizes.image)?;
        let coordinates_da = if_levels(call.read(K::NAMES[1], self.coordinates_da, &sizes.derivatives)?);
        let bias = if_levels(call.read("bias", self.bias, &sizes.image)?);
        let (has_derivatives, lookup) = (coordinates_da.is_present(), sizes.sampler.bind(call, reads_texels)?);
        Ok(kernels::Lookup { coordinates, coordinates_da, bias, has_derivatives, ..lookup })
    }

    /// The shape of the values.
    pub fn shape(&self) -> Result<[usize; 4]> {
        Ok(self.sizes()?.value)
    }

    pub fn forward_into(&self, value: ViewMut<'_, f32>) -> Result<()> {
        let sizes = self.sizes()?;
        let mut call = Call::new(K::OP, self.texture.device());
        let value = call.write("value", value, &sizes.value)?;
        let pixels = sizes.pixels;
        let lookup = self.bind(&mut call, &sizes, true)?;
        macro_rules! launch {
            ($width:expr, $case:expr) => {
                call.launch(&PerPixel { pixels, body: Texture::<K, $width, $case> { lookup, value } })?
            };
        }
        // SAFETY: every buffer was checked against the sizes that `pixels` and `lookup` hold, and the case is its own.
        unsafe {
            match (lookup.channels.width(), lookup.case()) {
                (3, BILINEAR) => launch!(3, BILINEAR),
                (3, TRILINEAR) => launch!(3, TRILINEAR),
                (4, BILINEAR) => launch!(4, BILINEAR),
                (4, TRILINEAR) => launch!(4, TRILINEAR),
                _ => with_chunk_width!(lookup.channels, [1, 3], launch!(W, ANY)),
            }
        }
        call.finish()
    }

    pub fn backward(&self, upstream: View<'_, f32>, grads: LookupGrads<'_, K>) -> Result<()> {
        let sizes = self.sizes()?;
        let mut call = Call::new(K::OP, self.texture.device());
        let pixels = sizes.pixels;
        rows::require_input(K::OP, K::NAMES[3], grads.coordinates_da.is_some(), self.coordinates_da.is_some())?;
        rows::require_input(K::OP, "grads.bias", grads.bias.is_some(), self.bias.is_some())?;

        let d_value = call.read("upstream", upstream, &sizes.value)?;
        let sums = sizes.sampler.sums(&mut call, grads.texture, grads.levels)?;
        let sinks = [
            call.sink(K::NAMES[2], grads.coordinates, &sizes.image)?,
            call.sink(K::NAMES[3], grads.coordinates_da, &sizes.derivatives)?,
            call.sink("grads.bias", grads.bias, &sizes.image)?,
        ];
        let lookup = self.bind(&mut call, &sizes, sinks.iter().any(|sink| sink.is_wanted()))?;
        macro_rules! scatter {
            ($width:expr, $case:expr) => {
                call.scatter([sums.d_texels], |[d_texels], pass| {
                    let [d_coordinates, d_coordinates_da, d_bias] = sinks.map(|sink| pass.sink(sink));
                    let body = TextureBackward::<K, $width, $case> {
                        adjoint: LookupAdjoint { lookup, d_value, d_texels },
                        d_coordinates,
                        d_coordinates_da,
                        d_bias,
                    };
                    PerPixel { pixels, body }
                })?
            };
        }
        // SAFETY: every buffer was checked against, or made with, the sizes of `pixels`, `lookup` and the pyramid.
        unsafe {
            match (lookup.channels.count, lookup.case()) {
                (3, TRILINEAR) => scatter!(3, TRILINEAR),
                _ => with_chunk_width!(lookup.channels, [1, 3], scatter!(W, ANY)),
            }
            sizes.sampler.hand_out(&call, sums)?;
        }
        call.finish()
    }
}
