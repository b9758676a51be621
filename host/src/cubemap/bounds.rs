use gradiance_kernels::cubemap::Bounds;
use gradiance_kernels::math::Divisor;

use super::geometry::cone;
use super::plan::{MAX_CUBE_SIZE, check_cos_cutoff};
use crate::call::Call;
use crate::error::limit;
use crate::{Device, Result, Tensor, ViewMut};

/// About half a minute's search for two CPU cores.
const MAX_SEARCH: usize = 1 << 27;

operator! {
    /// For each texel `i` and each face, the smallest box that holds that face's texels with `cᵢⱼ ≥ cos_cutoff`.
    ///
    /// The result is `[6, N, N, 6, 4]`. A box is `(x_min, x_max, y_min, y_max)`, inclusive, or `(0, −1, 0, −1)` if
    /// there are no such texels. A pair within 1e-6 of the cut-off may fall on either side. The filters of this
    /// module do not need the boxes.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for a cut-off out of range. [`Error::Limit`](crate::Error::Limit)
    /// for `N` above 2048, or if the search, `N³ min(1, 20 (1 − cos_cutoff))`, is above 2²⁷: every cut-off is
    /// accepted up to `N = 512`.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::cubemap::*;
    /// let boxes = SpecularBounds::new(SpecularBoundsInputs { device: &Device::cpu(), size: 1, cos_cutoff: 0.5 }).forward()?;
    /// assert_eq!(boxes.to_vec()?[..8], [0, 0, 0, 0, 0, -1, 0, -1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct SpecularBounds as "specular_bounds";
    inputs SpecularBoundsInputs {
        /// Where the boxes are made.
        device: &'a Device,
        /// The side `N` of the cube map.
        size: usize,
        /// In `[−1, 1]`, such as [`SpecularLobe::to_cos_cutoff`](super::SpecularLobe::to_cos_cutoff) gives.
        cos_cutoff: f64,
    }
    output boxes: i32;
}

impl SpecularBounds<'_> {
    fn shape(&self) -> Result<[usize; 5]> {
        let SpecularBoundsInputs { size, cos_cutoff, .. } = self.inputs;
        check_cos_cutoff(Self::OP, cos_cutoff)?;
        limit(Self::OP, "the side of the cube map", size as u128, MAX_CUBE_SIZE)?;
        // A cone that crosses an edge of a face is searched line by line.
        let search = (size as f64).powi(3) * (20.0 * (1.0 - cos_cutoff)).min(1.0);
        limit(Self::OP, "the search, size³ min(1, 20 (1 - cos_cutoff)),", search as u128, MAX_SEARCH)?;
        Ok([6, size, size, 6, 4])
    }

    /// Finds the boxes, into a new tensor.
    pub fn forward(&self) -> Result<Tensor<i32>> {
        self.inputs.device.produce(self.shape()?, |boxes| self.forward_into(boxes))
    }

    /// Finds the boxes, into an existing view.
    pub fn forward_into(&self, boxes: ViewMut<'_, i32>) -> Result<()> {
        let SpecularBoundsInputs { device, size, cos_cutoff } = self.inputs;
        let mut call = Call::new(Self::OP, device);
        let boxes = call.write("boxes", boxes, &self.shape()?)?;
        if size > 0 {
            // SAFETY: `boxes` has the shape that goes with `size`.
            unsafe { call.launch(&Bounds { boxes, size: Divisor::new(size), cone: cone(cos_cutoff) })? };
        }
        call.finish()
    }
}
