use super::pyramid::Pyramid;
use crate::call::{Call, require_shape};
use crate::error::require;
use crate::{Result, Tensor, View};

/// The levels after level 0 of one texture, from [`TextureMips`], for [`Levels::Prebuilt`](super::Levels::Prebuilt).
#[derive(Debug)]
pub struct MipChain {
    pub(super) pyramid: Pyramid,
    /// The gaps between levels are never written or read.
    pub(super) texels: Tensor<f32>,
}

impl MipChain {
    /// The number of the last level, which is 0 if the chain is empty.
    pub fn last_level(&self) -> usize {
        self.pyramid.last
    }

    /// One level, with the axes of the texture.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) unless `level` is from 1 to [`MipChain::last_level`].
    pub fn level(&self, level: usize) -> Result<View<'_, f32>> {
        let held = 1..=self.last_level();
        require(TextureMips::OP, "level", level, held.contains(&level), format_args!("one in {held:?}"))?;
        self.texels.view().slice(0, self.pyramid.span(level))?.reshape(self.pyramid.shape(level))
    }

    /// Refuses a texture of another shape than the chain was made for.
    pub(super) fn check_texture(&self, op: &'static str, texture: View<'_, f32>) -> Result<()> {
        let (found, expected) = (texture.shape(), self.pyramid.shape(0));
        require_shape(op, "texture", found, found[..] == expected, format_args!("{expected:?}, as the mip chain's was"))
    }
}

/// What [`TextureMips`] reads.
#[derive(Clone, Copy, Debug)]
pub struct TextureMipsInputs<'a> {
    /// `[.., height, width, C]`: a texture or a cube map, or a batch of either.
    pub texture: View<'a, f32>,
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
    pub struct TextureMips(TextureMipsInputs<'a>) as "texture_mips";
    options {
        /// The level to stop at, unless 1 × 1 comes first.
        max_level: usize = usize::MAX,
    }
}

impl TextureMips<'_> {
    fn pyramid(&self) -> Result<Pyramid> {
        Pyramid::new(Self::OP, self.inputs.texture.shape())?.up_to(Self::OP, self.max_level)
    }

    /// Builds a new chain.
    pub fn forward(&self) -> Result<MipChain> {
        let pyramid = self.pyramid()?;
        let mut chain = MipChain { pyramid, texels: self.inputs.texture.device().unwritten([pyramid.chain_len()])? };
        self.forward_into(&mut chain)?;
        Ok(chain)
    }

    /// Fills a chain again, which must have been made for this shape and last level.
    pub fn forward_into(&self, chain: &mut MipChain) -> Result<()> {
        let (texture, pyramid, last) = (self.inputs.texture, self.pyramid()?, chain.last_level());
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
