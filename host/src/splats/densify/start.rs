use gradiance_kernels::densify::Start;
use gradiance_kernels::splats::MAX_DEGREE;

use super::neighbors::{NeighborDistance, NeighborDistanceInputs};
use super::rows::{logit, row_count};
use super::settings::settings;
use crate::arithmetic::{Random, RandomInputs};
use crate::call::Call;
use crate::error::require;
use crate::splats::gaussians::Gaussians;
use crate::{Result, Vec3, View};

const OP: &str = "from_points";

settings! {
    /// The Gaussians that training starts from: a round one at each point, as large as the gaps around it.
    ///
    /// All three scales are the root of the point's [`NeighborDistance`]. The quaternion is uniform in `[0, 1)⁴`.
    /// Coefficient 0 is `(color − 0.5) / 0.28209479`, and the others are 0. A point that is not finite gives a Gaussian that is
    /// never drawn, and that densifying drops or relocates.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let points = cpu.upload(&[Vec3::ZERO, Vec3::X, Vec3::Y, Vec3::Z], [4])?;
    /// let colors = cpu.full(Vec3::splat(0.5), [4])?;
    /// let gaussians = FromPoints::new(7).build(points.view(), colors.view())?;
    /// assert_eq!(gaussians.coeffs.shape(), [4, 16, 3]);
    /// assert_eq!(gaussians.scales.to_vec()?[0], Vec3::ZERO);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct FromPoints;
    /// The start for [`Densify`](super::Densify). The seed chooses the quaternions.
    new(seed: u64);
    options {
        /// The opacity of each, above 0 and below 1.
        opacity: f32 = 0.1,
        /// A factor of the scales.
        scale_factor: f32 = 1.0,
        /// The least scale, which a lone point gets, and one that coincides with its neighbours.
        min_scale: f32 = 1e-7,
        /// The degree of the harmonics, from 0 to 4. `K` is `(degree + 1)²`.
        degree: usize = 3,
    }
}

impl FromPoints {
    /// The start for [`Mcmc`](super::Mcmc): an opacity of 0.5, and a tenth of the scales.
    pub fn for_mcmc(seed: u64) -> Self {
        Self::new(seed).opacity(0.5).scale_factor(0.1)
    }

    /// Makes a Gaussian for each of `points [N]`, whose `colors [N]` run from 0 to 1. It does not wait.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an option out of range, and those of [`NeighborDistance`].
    pub fn build(&self, points: View<'_, Vec3>, colors: View<'_, Vec3>) -> Result<Gaussians> {
        let Self { seed, opacity, scale_factor, min_scale, degree } = *self;
        require(OP, "opacity", opacity, opacity > 0.0 && opacity < 1.0, "a number above 0 and below 1")?;
        for (name, value) in [("scale_factor", scale_factor), ("min_scale", min_scale)] {
            require(OP, name, value, value > 0.0 && value.is_finite(), "a positive, finite number")?;
        }
        require(OP, "degree", degree, degree <= MAX_DEGREE as usize, format_args!("at most {MAX_DEGREE}"))?;
        let terms = (degree + 1).pow(2);
        let count = row_count(OP, "points", points.shape())?;
        let device = points.device();
        let mut call = Call::new(OP, device);
        let colors = call.read("colors", colors, &[count])?;
        let distances = NeighborDistance::new(NeighborDistanceInputs { points }).forward()?;
        let mut scales = device.unwritten::<Vec3>([count])?;
        let mut coeffs = device.zeros::<f32>([count, terms, 3])?;
        let kernel = Start {
            count,
            distances: call.read("distances", distances.view(), &[count])?,
            colors,
            scale_factor,
            min_scale,
            scales: call.write("scales", scales.view_mut(), &[count])?,
            coeffs: call.update("coeffs", coeffs.view_mut(), &[count, terms, 3])?,
            width: 3 * terms,
        };
        // SAFETY: every buffer has `count` rows, and a row of coefficients has at least three floats.
        unsafe { call.launch(&kernel)? };
        call.finish()?;
        Ok(Gaussians {
            means: points.to_storage(crate::Storage::F32)?,
            quats: Random::new(RandomInputs { device, shape: &[count, 4], seed }).forward()?.into_elements()?,
            scales,
            opacities: device.full(logit(OP, "opacity", opacity)?, [count])?,
            coeffs,
        })
    }
}
