//! A texture with its levels and its filter: the part of a lookup that does not depend on the coordinates.

use std::marker::PhantomData;

use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::sampling::{self as kernels, HandOut, Level, MAX_LEVELS, Projection};

use super::mips::Chain;
use super::pyramid::Pyramid;
use super::{Boundary, Levels};
use crate::call::{Call, Scattered};
use crate::error::require;
use crate::{Error, Float, Grad, Result, View};

/// [`Levels`] without their element type.
#[derive(Clone)]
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

/// It has been checked.
pub(super) struct Sampler<'a, P> {
    texture: View<'a, f32>,
    levels: Coarser<'a>,
    textures: usize,
    filter: kernels::Filter,
    boundary: Boundary,
    /// With the levels that the filter reads.
    pyramid: Pyramid,
    projection: PhantomData<P>,
}

/// The gradients of a texture and of its supplied levels, on their way through one call.
pub(super) struct TexelSums {
    d_levels: Vec<Sink>,
    /// What the kernel adds to. A single level takes its gradient directly, and several share one buffer.
    pub d_texels: Scattered,
    is_direct: bool,
}

pub(super) fn uses_levels(filter: kernels::Filter) -> bool {
    matches!(filter, kernels::Filter::LinearMipmapNearest | kernels::Filter::LinearMipmapLinear)
}

impl<'a, P: Projection> Sampler<'a, P> {
    /// `images` is their number, and the argument that gave it.
    pub fn new(
        op: &'static str,
        (texture, levels): (View<'a, f32>, Coarser<'a>),
        images: (usize, &str),
        (filter, boundary): (kernels::Filter, Boundary),
    ) -> Result<Self> {
        let textures = Self::textures(op, texture, images)?;
        let pyramid = Pyramid::new(op, texture.shape())?;
        let supplied = levels.supplied().len();
        let most = pyramid.coarsest();
        let expected = format_args!("at most {most}, the last of which is 1 × 1");
        require(op, "levels", format_args!("a list of {supplied}"), supplied <= most, expected)?;
        let last = match levels {
            Coarser::UpTo(last) => last,
            Coarser::Prebuilt(chain) => chain.check_texture(op, texture).map(|()| chain.pyramid.last)?,
            Coarser::Supplied(_) => supplied,
        };
        let pyramid = pyramid.up_to(op, if uses_levels(filter) { last } else { 0 })?;
        Ok(Self { texture, levels, textures, filter, boundary, pyramid, projection: PhantomData })
    }

    /// How many textures there are, for this many images.
    fn textures(op: &'static str, texture: View<'_, f32>, (images, source): (usize, &str)) -> Result<usize> {
        let shape = texture.shape();
        let batch = match shape[..] {
            [ref batch @ .., 6, height, width, _] if P::IS_CUBE && height == width => Some(batch),
            [ref batch @ .., _, _, _] if !P::IS_CUBE => Some(batch),
            _ => None,
        };
        match batch {
            Some([] | [1]) => Ok(1),
            Some(&[textures]) if textures == images => Ok(images),
            _ => {
                let one = if P::IS_CUBE { "6, N, N, C" } else { "height, width, C" };
                let expected =
                    format_args!("[{one}], [1, {one}] or [B, {one}] with B = {images} (taken from `{source}`)");
                Err(Error::shape(op, "texture", &shape, expected))
            }
        }
    }

    pub fn channels(&self) -> usize {
        self.pyramid.channels().count as usize
    }

    pub fn has_levels(&self) -> bool {
        self.pyramid.last > 0
    }

    /// The levels after level 0. Those that this call would have to build are left out unless `are_read`.
    fn coarser(&self, call: &mut Call<'a>, texture: Input<f32>, are_read: bool) -> Result<Vec<Input<f32>>> {
        let pyramid = &self.pyramid;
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

    /// A lookup that has no coordinates yet.
    pub fn bind(&self, call: &mut Call<'a>, reads_texels: bool) -> Result<kernels::Lookup<P>> {
        let pyramid = &self.pyramid;
        let texture = call.read("texture", self.texture, &self.texture.shape())?;
        let mut texels = [texture].into_iter().chain(self.coarser(call, texture, reads_texels)?);
        let mut levels = [Level { texels: Input::ABSENT, first_row: 0 }; MAX_LEVELS];
        for (number, level) in levels[..=pyramid.last].iter_mut().enumerate() {
            *level =
                Level { texels: texels.next().unwrap_or(Input::ABSENT), first_row: pyramid.first_row(number) as u32 };
        }
        Ok(kernels::Lookup {
            levels,
            coordinates: Input::ABSENT,
            coordinates_da: Input::ABSENT,
            bias: Input::ABSENT,
            has_derivatives: false,
            extents: pyramid.extents(0),
            channels: pyramid.channels(),
            textures: self.textures as u32,
            last_level: pyramid.last as u32,
            levels_read: if self.filter == kernels::Filter::LinearMipmapLinear { 2 } else { 1 },
            filter: self.filter,
            boundary: self.boundary.for_kernel(),
            projection: PhantomData,
        })
    }

    /// `levels` has an entry for each supplied level.
    pub fn sums(
        &self,
        call: &mut Call<'a>,
        texture: Option<Grad<'a, f32>>,
        levels: Vec<Option<Grad<'a, f32>>>,
    ) -> Result<TexelSums> {
        let pyramid = &self.pyramid;
        let mut d_levels = vec![call.sink("grads.texture", texture, &pyramid.shape(0))?];
        for (grad, level) in levels.into_iter().zip(1..) {
            d_levels.push(call.sink("grads.level", grad, &pyramid.shape(level))?);
        }
        let is_direct = pyramid.last == 0 || !d_levels.iter().any(|sink| sink.is_wanted());
        let rows = [pyramid.first_row(pyramid.last + 1), self.channels()];
        let d_texels = if is_direct { d_levels[0] } else { Sink::set(call.scratch(&rows)?) };
        Ok(TexelSums { d_levels, d_texels: call.scattered_into(d_texels)?, is_direct })
    }

    /// Passes the sums on to the gradients that were asked for.
    ///
    /// # Safety
    /// They must come from this sampler and `call`, and a kernel have been scattered into them.
    pub unsafe fn hand_out(
        &self,
        call: &Call<'_>,
        TexelSums { d_levels, d_texels, is_direct }: TexelSums,
    ) -> Result<()> {
        let pyramid = &self.pyramid;
        let (used, unused) = d_levels.split_at(d_levels.len().min(pyramid.last + 1));
        // SAFETY: the caller's contract.
        unsafe {
            for level in unused.iter().filter(|level| level.write == Write::Set) {
                call.clear(level.target)?;
            }
            if is_direct {
                Ok(())
            } else if self.levels.supplied().is_empty() {
                pyramid.fold(call, call.device().is_gpu(), d_texels.buffer(), used[0])
            } else {
                let starts = (0..).map(|level| pyramid.first_row(level) * self.channels());
                call.launch(&HandOut::new(d_texels.buffer().as_input(), starts.zip(used.iter().copied())))
            }
        }
    }
}
