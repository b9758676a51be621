use super::densify::Densified;
use super::gaussians::Gaussians;
use crate::Result;

/// Gaussians that are being fitted to photographs, with Adam's state.
///
/// # Examples
/// ```
/// # use gradiance::{splats::*, *};
/// let cpu = Device::cpu();
/// let points = cpu.upload(&[Vec3::new(-0.1, 0.0, 1.0), Vec3::new(0.1, 0.1, 1.0), Vec3::new(0.0, -0.1, 1.1)], [3])?;
/// let photo = cpu.full(0.7, [16, 16, 3])?;
/// let (viewmat, intrinsics) = (cpu.full(Mat4::IDENTITY, [1])?, cpu.upload(&[[40.0, 40.0, 8.0, 8.0]], [1])?);
/// let shot = Shot::new(photo.view(), viewmat.view(), intrinsics.view());
///
/// let mut training = Training::new(FromPoints::new(0).build(points.view(), points.view())?)?;
/// let mut statistics = Statistics::new(&cpu, 3)?;
/// let densify = Densify::new(1.0, 0).start(10).every(20).stop(100);
/// let mut options = StepOptions::default();
/// options.means2d_gradient = Means2dGradient::Signed;
/// for step in 0..300 {
///     let outputs = training.step(shot, &options)?;
///     statistics.add(outputs.d_means2d.view(), outputs.radii.view(), 16, 16)?;
///     if let Some(densified) = densify.after_step(step, training.gaussians.views(), &mut statistics)? {
///         training.adopt(densified)?;
///     }
/// }
/// assert!(training.gaussians.count() > 3 && training.step(shot, &options)?.loss.item()? < 0.1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Training {
    /// The parameters.
    pub gaussians: Gaussians,
    /// The running mean of each one's gradient.
    pub mean: Gaussians,
    /// The running mean of its square.
    pub square: Gaussians,
    /// The steps taken so far.
    pub steps: u64,
}

impl Training {
    /// Before the first step.
    pub fn new(gaussians: Gaussians) -> Result<Self> {
        Ok(Self { mean: gaussians.zeros_like()?, square: gaussians.zeros_like()?, gaussians, steps: 0 })
    }

    /// Goes on with what densifying made of its Gaussians, and moves the moments to match. It does not wait.
    ///
    /// # Errors
    /// Those of [`Densified::carry`]. Nothing has then changed, so training can go on, with new
    /// [`Statistics`](super::Statistics) for the old number of Gaussians.
    pub fn adopt(&mut self, densified: Densified) -> Result<()> {
        (self.mean, self.square) = (densified.carry(self.mean.views())?, densified.carry(self.square.views())?);
        self.gaussians = densified.gaussians;
        Ok(())
    }
}
