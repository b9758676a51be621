use gradiance_kernels::densify::AddViews;

use crate::call::{Call, axes};
use crate::error::limit;
use crate::{Device, Result, Tensor, Vec2, View};

/// How hard the pictures have pulled on each of `N` Gaussians' places on the screen, for [`Densify`](super::Densify).
#[derive(Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// `[N]`: the sum over those views of the length of the gradient of `means2d` times `(W / 2, H / 2)`.
    pub gradients: Tensor<f32>,
    /// `[N]`: the number of views in which its radii were not 0.
    pub views: Tensor<i32>,
}

impl Statistics {
    /// Zeros for `count` Gaussians.
    pub fn new(device: &Device, count: usize) -> Result<Self> {
        Ok(Self { gradients: device.zeros([count])?, views: device.zeros([count])? })
    }

    /// Adds `V` views of `height` rows and `width` columns. It does not wait.
    ///
    /// `d_means2d [V, N]` is the gradient of `means2d`, or `means2d_abs`, and `radii [V, N, 2]` comes from the forward pass.
    /// A gradient whose length is not finite is left out, with its view. The usual thresholds expect a loss that is the
    /// mean over one view, so multiply a mean over several by `V`.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) or [`Error::Device`](crate::Error::Device) for tensors that do not agree, and
    /// [`Error::Limit`](crate::Error::Limit) if `V N` passes 2³⁰.
    pub fn add(&mut self, d_means2d: View<'_, Vec2>, radii: View<'_, i32>, height: usize, width: usize) -> Result<()> {
        const OP: &str = "statistics";
        let [views, _] = axes(OP, "d_means2d", d_means2d.shape(), ["V", "N"])?;
        let [count] = axes(OP, "gradients", self.gradients.shape(), ["N"])?;
        limit(OP, "the number of views times that of Gaussians", views as u128 * count as u128, 1 << 30)?;
        let mut call = Call::new(OP, d_means2d.device());
        let kernel = AddViews {
            views,
            d_means2d: call.read("d_means2d", d_means2d, &[views, count])?,
            radii: call.read("radii", radii, &[views, count, 2])?,
            half_size: [width, height].map(|side| side as f32 / 2.0),
            sums: call.update_f32("gradients", self.gradients.view_mut(), &[count])?,
            counts: call.update("views", self.views.view_mut(), &[count])?,
        };
        // SAFETY: the buffers were checked against these sizes.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}
