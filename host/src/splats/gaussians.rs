use crate::{Device, Result, Tensor, Vec3, Vec4};

/// The parameters of `N` Gaussians, as they are trained and as a PLY file stores them.
///
/// Render them with [`RenderGaussians::raw`](super::RenderGaussians::raw).
#[derive(Debug)]
pub struct Gaussians {
    /// `[N]`: the centres.
    pub means: Tensor<Vec3>,
    /// `[N]`: the rotations as `(w, x, y, z)`, of any length but 0.
    pub quats: Tensor<Vec4>,
    /// `[N]`: the logarithms of the standard deviations.
    pub scales: Tensor<Vec3>,
    /// `[N]`: the logits of the opacities.
    pub opacities: Tensor<f32>,
    /// `[N, K, 3]`: the coefficients of the spherical harmonics.
    pub coeffs: Tensor<f32>,
}

impl Gaussians {
    /// The device that holds them.
    pub fn device(&self) -> &Device {
        self.means.device()
    }

    /// `N`.
    pub fn count(&self) -> usize {
        self.means.shape().count()
    }

    /// Zeros of the same shapes, as gradients and moments start.
    pub fn zeros_like(&self) -> Result<Self> {
        Ok(Self {
            means: self.means.zeros_like()?,
            quats: self.quats.zeros_like()?,
            scales: self.scales.zeros_like()?,
            opacities: self.opacities.zeros_like()?,
            coeffs: self.coeffs.zeros_like()?,
        })
    }
}
