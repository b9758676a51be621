use gradiance_kernels::points::{self as kernels, Discs};

use super::sizes::point_count;
use crate::call::{Call, axes};
use crate::{Result, Tensor, View, ViewMut};

operator! {
    /// Fades each disc towards its rim, which lets a loss on the image move it:
    /// `alphas = 1 - dist_sq / radius[indices]²`.
    ///
    /// The result is shaped like `indices`. An empty slot gets 0, and its distance and upstream gradient are ignored.
    ///
    /// # Errors
    /// [`Error::Limit`](crate::Error::Limit) for 2³¹ or more points, and the usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::points::*;
    /// let cpu = Device::cpu();
    /// let (indices, dist_sq) = (cpu.upload(&[0, -1], [2])?, cpu.upload(&[1.0, -1.0], [2])?);
    /// let (indices, dist_sq, radius) = (indices.view(), dist_sq.view(), cpu.full(2.0, [1])?);
    /// let op = DiscAlphas::new(DiscAlphasInputs { indices, dist_sq, radius: radius.view() });
    /// assert_eq!(op.forward()?.to_vec()?, [0.75, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct DiscAlphas as "disc_alphas";
    inputs DiscAlphasInputs {
        /// The point in each slot, in any shape. An index outside `0..P` marks an empty slot.
        indices: View<'a, i32>,
        /// Squared distances from the pixel centres, shaped like `indices`. Gets a gradient.
        dist_sq: View<'a, f32>,
        /// `[P]`. Gets a gradient through the fade, though none through which pixels the disc covers.
        radius: View<'a, f32>,
    }
    output alphas: f32;
    backward DiscAlphasGrads<'a>, from [alphas];
}

grads!(DiscAlphasGrads for DiscAlphas { dist_sq: f32, radius: f32 });

impl<'a> DiscAlphas<'a> {
    fn discs(&self, call: &mut Call<'a>) -> Result<Discs> {
        let DiscAlphasInputs { indices, dist_sq, radius } = self.inputs;
        let [points] = axes(Self::OP, "radius", radius.shape(), ["P"])?;
        Ok(Discs {
            slots: indices.shape().count(),
            points: point_count(Self::OP, points)?,
            idx: call.read("indices", indices, &indices.shape())?,
            dists: call.read("dist_sq", dist_sq, &indices.shape())?,
            radius: call.read("radius", radius, &[points])?,
        })
    }

    /// Computes `alphas` into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        point_count(Self::OP, self.inputs.radius.shape().count())?;
        self.inputs.indices.device().produce(self.inputs.indices.shape(), |alphas| self.forward_into(alphas))
    }

    /// Computes `alphas` into an existing view.
    pub fn forward_into(&self, alphas: ViewMut<'_, f32>) -> Result<()> {
        let mut call = Call::new(Self::OP, self.inputs.indices.device());
        let alphas = call.write("alphas", alphas, &self.inputs.indices.shape())?;
        let discs = self.discs(&mut call)?;
        // SAFETY: the buffers have the shapes that `discs` was made from.
        unsafe { call.launch(&kernels::DiscAlphas { discs, alphas })? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of `alphas`, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: DiscAlphasGrads<'_>) -> Result<()> {
        let mut call = Call::new(Self::OP, self.inputs.indices.device());
        let shape = self.inputs.indices.shape();
        let discs = self.discs(&mut call)?;
        let d_alphas = call.read("upstream", upstream, &shape)?;
        let d_dists = call.sink("grads.dist_sq", grads.dist_sq, &shape)?;
        let d_radius = call.scattered("grads.radius", grads.radius, &self.inputs.radius.shape())?;
        // SAFETY: the buffers have the shapes that `discs` was made from.
        unsafe {
            call.scatter([d_radius], |[d_radius], pass| kernels::DiscAlphasBackward {
                discs,
                d_alphas,
                d_dists: pass.sink(d_dists),
                d_radius,
            })?;
        }
        call.finish()
    }
}
