//! The passes that planar textures and cube maps share.

use std::marker::PhantomData;

use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::sampling::{
    self as kernels, ANY, BILINEAR, HandOut, Level, MAX_LEVELS, PerPixel, Pixels, Projection, TRILINEAR, Texture,
    TextureBackward,
};

use super::mips::Chain;
use super::pyramid::Pyramid;
use super::rows;
use super::{Boundary, Filter, Levels};
use crate::call::{Call, axes};
use crate::error::require;
use crate::{Error, Float, Grad, Result, View, ViewMut};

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

/// [`Levels`] without their element type.
pub(super) enum Coarser<'a> {
    UpTo(usize),
    Prebuilt(&'a Chain),
    Supplied(Vec<View<'a, f32>>),
}

impl<'a> Coarser<'a> {
    pub fn new<T: Float>(levels: Levels<'a, T>) -> Result<Self> {
        Ok(match levels {
            Levels::Full => Self::UpTo(usize::MAX),
            Levels::UpTo(last) => Self::UpTo(last),
            Levels::Prebuilt(mips) => Self::Prebuilt(&mips.chain),
            Levels::Supplied(views) => {
                Self::Supplied(views.iter().map(|view| view.open_channels()).collect::<Result<_>>()?)
            }
        })
    }

    pub fn supplied(&self) -> &[View<'a, f32>] {
        if let Self::Supplied(levels) = self { levels } else { &[] }
    }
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
struct Sizes {
    image: [usize; 3],
    pixels: Pixels,
    value: [usize; 4],
    derivatives: Vec<usize>,
    textures: usize,
    filter: kernels::Filter,
    /// With the levels that the filter reads.
    pyramid: Pyramid,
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
    /// How many textures there are, for this many images.
    fn textures(&self, images: usize) -> Result<usize> {
        let shape = self.texture.shape();
        let batch = match shape[..] {
            [ref batch @ .., 6, height, width, _] if K::IS_CUBE && height == width => Some(batch),
            [ref batch @ .., _, _, _] if !K::IS_CUBE => Some(batch),
            _ => None,
        };
        match batch {
            Some([] | [1]) => Ok(1),
            Some(&[textures]) if textures == images => Ok(images),
            _ => {
                let one = if K::IS_CUBE { "6, N, N, C" } else { "height, width, C" };
                let source = K::NAMES[0];
                let expected =
                    format_args!("[{one}], [1, {one}] or [B, {one}] with B = {images} (taken from `{source}`)");
                Err(Error::shape(K::OP, "texture", &shape, expected))
            }
        }
    }

    fn sizes(&self) -> Result<Sizes> {
        let image @ [images, height, width] = axes(K::OP, K::NAMES[0], self.coordinates.shape(), ["B", "H", "W"])?;
        let textures = self.textures(images)?;
        let pyramid = Pyramid::new(K::OP, self.texture.shape())?;
        let derivatives = [&image, K::DERIVATIVE_AXES].concat();
        if let Some(view) = self.coordinates_da {
            rows::require_derivatives(K::OP, K::NAMES[1], view.shape(), &derivatives, "Interpolate")?;
        }
        let has_level = self.coordinates_da.is_some() || self.bias.is_some();
        let filter = self.filter.for_kernel(has_level);
        let uses_levels = matches!(filter, kernels::Filter::LinearMipmapNearest | kernels::Filter::LinearMipmapLinear);
        let expected = format_args!("`Nearest` or `Linear`, as neither `{}` nor `bias` was given", K::NAMES[1]);
        require(K::OP, "filter", self.filter, has_level || !uses_levels, expected)?;
        let supplied = self.levels.supplied().len();
        let most = pyramid.coarsest();
        let expected = format_args!("at most {most}, the last of which is 1 × 1");
        require(K::OP, "levels", format_args!("a list of {supplied}"), supplied <= most, expected)?;
        let last = match self.levels {
            Coarser::UpTo(last) => last,
            Coarser::Prebuilt(chain) => chain.check_texture(K::OP, self.texture).map(|()| chain.pyramid.last)?,
            Coarser::Supplied(_) => supplied,
        };
        Ok(Sizes {
            image,
            pixels: rows::pixels(K::OP, image)?,
            value: [images, height, width, pyramid.channels().count as usize],
            derivatives,
            textures,
            filter,
            pyramid: pyramid.up_to(K::OP, if uses_levels { last } else { 0 })?,
        })
    }

    /// The levels after level 0. Those that this call would have to build are left out unless `are_read`.
    fn coarser(
        &self,
        call: &mut Call<'a>,
        pyramid: &Pyramid,
        texture: Input<f32>,
        are_read: bool,
    ) -> Result<Vec<Input<f32>>> {
        let built = match self.levels {
            Coarser::Supplied(ref levels) => {
                let read = |(&view, level)| call.read("levels", view, &pyramid.shape(level));
                return levels.iter().zip(1..).map(read).collect();
            }
            Coarser::Prebuilt(chain) => {
                let texels = call.read("levels", chain.texels.view(), &chain.texels.shape())?;
                pyramid.split_chain(texels.address(0, pyramid.chain_len()).cast_mut())
            }
            Coarser::UpTo(_) if are_read && pyramid.last > 0 => {
                let chain = call.scratch(&[pyramid.chain_len()])?;
                // SAFETY: the pyramid is the texture's, and the scratch as long as its chain.
                unsafe { pyramid.build(call, self.texture.device().is_gpu(), texture, chain)? }
            }
            Coarser::UpTo(_) => Vec::new(),
        };
        Ok(built.into_iter().map(Output::as_input).collect())
    }

    fn bind(&self, call: &mut Call<'a>, sizes: &Sizes, reads_texels: bool) -> Result<kernels::Lookup<K>> {
        let pyramid = &sizes.pyramid;
        let texture = call.read("texture", self.texture, &self.texture.shape())?;
        let coordinates = call.read(K::NAMES[0], self.coordinates, &sizes.image)?;
        let coordinates_da = call.read(K::NAMES[1], self.coordinates_da, &sizes.derivatives)?;
        let bias = call.read("bias", self.bias, &sizes.image)?;
        let mut texels = [texture].into_iter().chain(self.coarser(call, pyramid, texture, reads_texels)?);
        let mut levels = [Level { texels: Input::ABSENT, first_row: 0 }; MAX_LEVELS];
        for (number, level) in levels[..=pyramid.last].iter_mut().enumerate() {
            *level =
                Level { texels: texels.next().unwrap_or(Input::ABSENT), first_row: pyramid.first_row(number) as u32 };
        }
        let if_levels = |input| if pyramid.last > 0 { input } else { Input::ABSENT };
        Ok(kernels::Lookup {
            levels,
            coordinates,
            coordinates_da: if_levels(coordinates_da),
            bias: if_levels(bias),
            extents: pyramid.extents(0),
            channels: pyramid.channels(),
            textures: sizes.textures as u32,
            last_level: pyramid.last as u32,
            levels_read: if sizes.filter == kernels::Filter::LinearMipmapLinear { 2 } else { 1 },
            filter: sizes.filter,
            boundary: self.boundary.for_kernel(),
            projection: PhantomData,
        })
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
        let pyramid = &sizes.pyramid;
        let pixels = sizes.pixels;
        let supplied = self.levels.supplied().len();
        rows::require_input(K::OP, K::NAMES[3], grads.coordinates_da.is_some(), self.coordinates_da.is_some())?;
        rows::require_input(K::OP, "grads.bias", grads.bias.is_some(), self.bias.is_some())?;

        let d_value = call.read("upstream", upstream, &sizes.value)?;
        let mut d_levels = vec![call.sink("grads.texture", grads.texture, &pyramid.shape(0))?];
        for (grad, level) in grads.levels.into_iter().zip(1..) {
            d_levels.push(call.sink("grads.level", grad, &pyramid.shape(level))?);
        }
        let sinks = [
            call.sink(K::NAMES[2], grads.coordinates, &sizes.image)?,
            call.sink(K::NAMES[3], grads.coordinates_da, &sizes.derivatives)?,
            call.sink("grads.bias", grads.bias, &sizes.image)?,
        ];
        let lookup = self.bind(&mut call, &sizes, sinks.iter().any(|sink| sink.is_wanted()))?;

        // A single level takes its gradient directly. Several share one buffer, which is handed out afterwards.
        let is_direct = pyramid.last == 0 || !d_levels.iter().any(|sink| sink.is_wanted());
        let channels = lookup.channels.count as usize;
        let rows = [pyramid.first_row(pyramid.last + 1), channels];
        let d_texels = if is_direct { d_levels[0] } else { Sink::set(call.scratch(&rows)?) };
        let d_texels = call.scattered_into(d_texels)?;
        macro_rules! scatter {
            ($width:expr, $case:expr) => {
                call.scatter([d_texels], |[d_texels], pass| {
                    let [d_coordinates, d_coordinates_da, d_bias] = sinks.map(|sink| pass.sink(sink));
                    let body = TextureBackward::<K, $width, $case> {
                        lookup,
                        d_value,
                        d_texels,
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
            match (channels, lookup.case()) {
                (3, TRILINEAR) => scatter!(3, TRILINEAR),
                _ => with_chunk_width!(lookup.channels, [1, 3], scatter!(W, ANY)),
            }
            let (used, unused) = d_levels.split_at(d_levels.len().min(pyramid.last + 1));
            for level in unused.iter().filter(|level| level.write == Write::Set) {
                call.clear(level.target)?;
            }
            if is_direct {
            } else if supplied > 0 {
                let starts = (0..).map(|level| pyramid.first_row(level) * channels);
                call.launch(&HandOut::new(
                    d_texels.buffer().as_input(),
                    used.iter().zip(starts).map(|(&level, start)| (start, level)),
                ))?;
            } else {
                pyramid.fold(&call, self.texture.device().is_gpu(), d_texels.buffer(), used[0])?;
            }
        }
        call.finish()
    }
}
