use std::marker::PhantomData;

use super::pyramid::Pyramid;
use crate::call::{Call, require_shape};
use crate::error::require;
use crate::{Float, Result, Tensor, View};

/// The levels after level 0 of one texture, from [`TextureMips`], for [`Levels::Prebuilt`](super::Levels::Prebuilt).
#[derive(Debug)]
pub struct MipChain<T: Float> {
    pub(super) chain: Chain,
    element: PhantomData<T>,
}

prepared!(MipChain<T> from TextureMips::<T>::OP);

/// A [`MipChain`] without its element type.
#[derive(Debug)]
pub(super) struct Chain {
    pub pyramid: Pyramid,
    /// The gaps between levels are never written or read.
    pub texels: Tensor<f32>,
}

impl<T: Float> MipChain<T> {
    /// The number of the last level, which is 0 if the chain is empty.
    pub fn last_level(&self) -> usize {
        self.chain.pyramid.last
    }

    /// One level, with the axes of the texture.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) unless `level` is from 1 to [`MipChain::last_level`].
    pub fn level(&self, level: usize) -> Result<View<'_, T>> {
        let held = 1..=self.last_level();
        require(TextureMips::<T>::OP, "level", level, held.contains(&level), format_args!("one in {held:?}"))?;
        let Chain { pyramid, texels } = &self.chain;
        texels.view().slice(0, pyramid.span(level))?.reshape(pyramid.shape(level))?.close_channels()
    }
}

impl Chain {
    /// Refuses a texture of another shape than the chain was made for.
    pub fn check_texture(&self, op: &'static str, texture: View<'_, f32>) -> Result<()> {
        let found = texture.shape();
        let expected = self.pyramid.shape(0);
        require_shape(op, "texture", found, found[..] == expected, format_args!("{expected:?}, as the mip chain's was"))
    }
}

operator! {
    /// Builds a texture's mip chain once, for any number of lookups and both of their passes.
    ///
    /// Each level comes from the one before, face by face and axis by axis. A side of 1 is kept, and an even side
    /// averages pairs. An odd side `n = 2m + 1` gives texel `i` the weights `(m − i, m, i + 1) / n` on texels `2i`,
    /// `2i + 1` and `2i + 2`, which are the areas that it covers.
    ///
    /// It has no backward pass of its own: that of a lookup carries the levels' gradients on to the texture.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) for fewer than three axes or a side of 0, and
    /// [`Error::Limit`](crate::Error::Limit) past the [limits](super#limits).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::sampling::*;
    /// let texture = Device::cpu().upload(&[1.0, 3.0, 5.0, 7.0], [1, 4, 1])?;
    /// let chain = TextureMips::new(TextureMipsInputs { texture: texture.view() }).forward()?;
    /// assert_eq!(chain.level(1)?.to_vec()?, [2.0, 6.0]);
    /// assert_eq!(chain.level(chain.last_level())?.to_vec()?, [4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct TextureMips<T> as "texture_mips";
    inputs TextureMipsInputs {
        /// `[.., height, width, C]`: a texture or a cube map, or a batch of either. Vectors leave out the last axis: see
        /// [channels](super#channels).
        texture: View<'a, T>,
    }
    options {
        /// The level to stop at, unless 1 × 1 comes first.
        max_level: usize = usize::MAX,
    }
    builds chain: MipChain<T>;
}

impl<'a, T: Float> TextureMips<'a, T> {
    fn open_channels(&self) -> Result<TextureMips<'a, f32>> {
        let inputs = TextureMipsInputs { texture: self.inputs.texture.open_channels()? };
        Ok(TextureMips { inputs, max_level: self.max_level })
    }

    /// Builds a new chain.
    pub fn forward(&self) -> Result<MipChain<T>> {
        let pyramid = self.open_channels()?.pyramid()?;
        let texels = self.inputs.texture.device().unwritten([pyramid.chain_len()])?;
        let mut chain = MipChain { chain: Chain { pyramid, texels }, element: PhantomData };
        self.forward_into(&mut chain)?;
        Ok(chain)
    }

    /// Fills a chain again, which must have been made for this shape and last level.
    pub fn forward_into(&self, chain: &mut MipChain<T>) -> Result<()> {
        self.open_channels()?.build(&mut chain.chain)
    }
}

impl TextureMips<'_, f32> {
    fn pyramid(&self) -> Result<Pyramid> {
        Pyramid::new(Self::OP, self.inputs.texture.shape())?.up_to(Self::OP, self.max_level)
    }

    fn build(&self, chain: &mut Chain) -> Result<()> {
        let texture = self.inputs.texture;
        let pyramid = self.pyramid()?;
        let last = chain.pyramid.last;
        chain.check_texture(Self::OP, texture)?;
        let expected = format_args!("one that ends at level {}", pyramid.last);
        require(Self::OP, "chain", format_args!("one that ends at level {last}"), last == pyramid.last, expected)?;
        let mut call = Call::new(Self::OP, texture.device());
        let texels = call.read("texture", texture, &texture.shape())?;
        let chain = call.write("chain", chain.texels.view_mut(), &[pyramid.chain_len()])?;
        // SAFETY: both buffers were checked against the pyramid.
        unsafe { pyramid.build(&call, texture.device().is_gpu(), texels, chain)? };
        call.finish()
    }
}
