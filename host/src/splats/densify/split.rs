use gradiance_kernels::arithmetic::random::bits;
use gradiance_kernels::densify::Rule;

use super::claims::settle;
use super::rows::{Densified, GaussianViews, logit};
use super::settings::settings;
use super::statistics::Statistics;
use crate::Result;
use crate::error::require;

const OP: &str = "densify";

settings! {
    /// The usual way to add Gaussians where the pictures need them, and to drop those that do nothing.
    ///
    /// Every so often, each Gaussian whose mean gradient in the [`Statistics`] passes a threshold becomes two. A small one
    /// gains a copy. A large one is replaced by two smaller ones, centred on samples of it. Then the faint and the very large
    /// are dropped, with any that has a number that is not finite or a quaternion of 0. More rarely all opacities are capped,
    /// so that those which are not needed fade. See Kerbl et al., "3D Gaussian Splatting for Real-Time Radiance Field
    /// Rendering", ACM TOG 42(4), 2023.
    ///
    /// New rows follow the order of those that they come from, and depend only on the inputs, the seed and the step.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let points = cpu.upload(&[Vec3::ZERO, Vec3::X * 0.001], [2])?;
    /// let gaussians = FromPoints::new(1).build(points.view(), points.view())?;
    /// let mut statistics = Statistics::new(&cpu, 2)?;
    ///
    /// // A backward pass gives these.
    /// let d_means2d = cpu.upload(&[Vec2::X, Vec2::ZERO], [1, 2])?;
    /// let radii = cpu.full(3, [1, 2, 2])?;
    /// statistics.add(d_means2d.view(), radii.view(), 480, 640)?;
    ///
    /// let densify = Densify::new(1.0, 7);
    /// assert!(densify.after_step(599, gaussians.views(), &mut statistics)?.is_none());
    /// let densified = densify.after_step(600, gaussians.views(), &mut statistics)?.unwrap();
    /// assert_eq!(densified.sources.to_vec()?, [0, -1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Densify;
    /// The schedule for a run of 30 000 steps. `scene_size` is usually 1.1 times the greatest distance of a camera from the
    /// cameras' mean position.
    new(scene_size: f32, seed: u64);
    options {
        /// Gaussians are added and dropped only after this step.
        start: u64 = 500,
        /// Nothing happens from this step on.
        stop: u64 = 15_000,
        /// Gaussians are added and dropped at the multiples of this step, or never if it is 0.
        every: u64 = 100,
        /// The mean gradient that a Gaussian must pass to become two. With `means2d_abs` the usual value is 8e-4.
        threshold: f32 = 2e-4,
        /// A Gaussian is split, and not copied, if a scale is above this share of the scene's size.
        split_scale: f32 = 0.01,
        /// What splitting divides the scales by: at least 1.
        shrink: f32 = 1.6,
        /// Gaussians of a lower opacity are dropped.
        min_opacity: f32 = 0.005,
        /// Gaussians with a scale above this share of the scene's size are dropped.
        max_scale: f32 = 0.1,
        /// [`max_scale`](Self::max_scale) counts only after this step.
        max_scale_start: u64 = 3000,
        /// Opacities are capped at the multiples of this step but 0, or never if it is 0.
        reset_every: u64 = 3000,
        /// What they are capped at.
        reset_opacity: f32 = 0.01,
        /// The most Gaussians that adding and dropping leaves, and never above 2²⁹. If there is no room for all that would
        /// grow, those with the largest gradients do. If there are too many already, the most opaque stay.
        cap: usize = usize::MAX,
    }
}

impl Densify {
    /// Whether this step's gradients may still be needed in the [`Statistics`].
    pub fn needs_statistics(&self, step: u64) -> bool {
        step < self.stop
    }

    fn refines(&self, step: u64) -> bool {
        step > self.start && step < self.stop && step.is_multiple_of(self.every)
    }

    fn resets(&self, step: u64) -> bool {
        step > 0 && step < self.stop && step.is_multiple_of(self.reset_every)
    }

    fn rule(&self, step: u64) -> Result<Rule> {
        let Self { scene_size, threshold, split_scale, shrink, max_scale, reset_opacity, .. } = *self;
        require(OP, "scene_size", scene_size, scene_size > 0.0 && scene_size.is_finite(), "a positive, finite number")?;
        for (name, value) in [("threshold", threshold), ("split_scale", split_scale), ("max_scale", max_scale)] {
            require(OP, name, value, value >= 0.0, "a number that is not negative")?;
        }
        require(OP, "shrink", shrink, (1.0..f32::INFINITY).contains(&shrink), "a finite number of at least 1")?;
        let is_opacity = reset_opacity > 0.0 && reset_opacity < 1.0;
        require(OP, "reset_opacity", reset_opacity, is_opacity, "a number above 0 and below 1")?;
        Ok(Rule {
            prunes: self.refines(step),
            min_opacity: logit(OP, "min_opacity", self.min_opacity)?,
            max_scale: if step > self.max_scale_start { (max_scale * scene_size).ln() } else { f32::INFINITY },
            threshold,
            split_scale: (split_scale * scene_size).ln(),
            shrink: shrink.ln(),
            max_opacity: if self.resets(step) { logit(OP, "reset_opacity", reset_opacity)? } else { f32::INFINITY },
        })
    }

    /// Does what is due after the update of step number `step`, counted from 0.
    ///
    /// At most steps that is nothing, and it gives `None` at once. Otherwise it waits once for the device. If it has added
    /// and dropped Gaussians, `statistics` starts again from 0, with a row for each of the new ones.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an option out of range. When something is due,
    /// [`Error::Shape`](crate::Error::Shape) or [`Error::Device`](crate::Error::Device) for tensors that do not agree, and
    /// [`Error::Limit`](crate::Error::Limit) for more than 2²⁹ Gaussians.
    pub fn after_step(
        &self,
        step: u64,
        gaussians: GaussianViews<'_>,
        statistics: &mut Statistics,
    ) -> Result<Option<Densified>> {
        let rule = self.rule(step)?;
        let seed = bits(self.seed, step);
        let mut densified = if self.refines(step) {
            let densified = settle(OP, gaussians, Some(statistics), rule, self.cap, seed)?;
            *statistics = Statistics::new(densified.gaussians.device(), densified.gaussians.count())?;
            densified
        } else if self.resets(step) {
            settle(OP, gaussians, None, rule, usize::MAX, seed)?
        } else {
            return Ok(None);
        };
        densified.opacities_were_reset = self.resets(step);
        Ok(Some(densified))
    }
}
