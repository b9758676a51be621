use gradiance_kernels::cubemap::{Mip, MipBackward, MipShape};

use crate::call::{Call, axes, require_shape};
use crate::error::limit;
use crate::{Float, Result, Tensor, View, ViewMut};

operator! {
    /// The mean of each 2 × 2 block of a cube map: `coarse [6, N/2, N/2, C]`.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) for an odd `N`, [`Error::Limit`](crate::Error::Limit) for a map of 2³²
    /// floats or more, and the usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::cubemap::*;
    /// let fine = Device::cpu().upload(&[1.0, 2.0, 3.0, 6.0].repeat(6), [6, 2, 2, 1])?;
    /// assert_eq!(CubemapMip::new(CubemapMipInputs { fine: fine.view() }).forward()?.to_vec()?, [3.0; 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct CubemapMip<T> as "cubemap_mip";
    inputs CubemapMipInputs {
        /// `[6, N, N, C]` with `N` even, or `[6, N, N]` of vectors, which are their own
        /// [channels](crate::sampling#channels). Gets a gradient.
        fine: View<'a, T>,
    }
    output coarse: T;
    backward CubemapMipGrads<'a, T>, from [coarse];
}

grads!(CubemapMipGrads<T> for CubemapMip { fine: T });

impl<T: Float> CubemapMip<'_, T> {
    fn coarse_shape(&self) -> Result<[usize; 4]> {
        let fine = self.inputs.fine.open_channels()?.shape();
        let [faces, size, width, channels] = axes(Self::OP, "fine", fine, ["6", "N", "N", "C"])?;
        require_shape(
            Self::OP,
            "fine",
            fine,
            faces == 6 && size == width && size % 2 == 0,
            "[6, N, N, C] with N even",
        )?;
        limit(Self::OP, "the number of floats in `fine`", fine.count() as u128, u32::MAX as usize)?;
        Ok([6, size / 2, size / 2, channels])
    }

    /// Averages into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        let shape = &self.coarse_shape()?[..self.inputs.fine.shape().len()];
        self.inputs.fine.device().produce(shape, |coarse| self.forward_into(coarse))
    }

    /// Averages into an existing view.
    pub fn forward_into(&self, coarse: ViewMut<'_, T>) -> Result<()> {
        let shape = self.coarse_shape()?;
        let mut call = Call::new(Self::OP, self.inputs.fine.device());
        let fine = call.read("fine", self.inputs.fine, &self.inputs.fine.shape())?;
        let coarse = call.write("coarse", coarse.open_channels()?, &shape)?;
        // SAFETY: the buffers have the shapes that the kernel is told, within its limit.
        unsafe { call.launch(&Mip { fine, coarse, shape: MipShape::new(shape[1], shape[3]) })? };
        call.finish()
    }

    /// Gives each fine texel a quarter of `upstream`, the gradient of the coarse map.
    pub fn backward(&self, upstream: View<'_, T>, grads: CubemapMipGrads<'_, T>) -> Result<()> {
        let shape = self.coarse_shape()?;
        let mut call = Call::new(Self::OP, self.inputs.fine.device());
        let d_coarse = call.read("upstream", upstream.open_channels()?, &shape)?;
        let d_fine = call.sink("grads.fine", grads.fine, &self.inputs.fine.shape())?;
        // SAFETY: the buffers have the shapes that the kernel is told, within its limit.
        unsafe { call.launch(&MipBackward { d_coarse, d_fine, shape: MipShape::new(shape[1], shape[3]) })? };
        call.finish()
    }
}
