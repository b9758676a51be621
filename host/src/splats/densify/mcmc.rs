use gradiance_kernels::arithmetic::random::bits;
use gradiance_kernels::buffer::Input;
use gradiance_kernels::densify::{Draw, Jitter, Rule, Share, Weigh};

use super::claims::settle;
use super::rows::{Densified, GaussianViews, MAX_ROWS, logit, row_count};
use super::settings::settings;
use crate::call::Call;
use crate::error::require;
use crate::primitives::Scanner;
use crate::{Result, Vec3, Vec4, View, ViewMut};

const OP: &str = "mcmc";

settings! {
    /// Densifying to a budget, in place of [`Densify`](super::Densify): faint Gaussians wander, and dead ones are reused.
    ///
    /// A Gaussian is dead if its opacity is at most [`min_opacity`](Self::min_opacity), if it has a number that is not finite,
    /// or if its quaternion is 0. Every so often each dead one becomes a copy of a live one, drawn in proportion to
    /// opacity. Then more are added in the same way. One of opacity `o` that is now `n` copies, counted up to 51, shares
    /// itself among them, and their moments start at 0:
    ///
    /// ```text
    /// o′ = max(1 − (1 − o)^(1/n), min_opacity)          scales′ = scales · o / Σₖ₌₁ⁿ binom(n, k) (−1)ᵏ⁻¹ o′ᵏ / √k
    /// ```
    ///
    /// If none is live, nothing changes. Results depend only on the inputs, the seed, the step and the kind of device.
    ///
    /// Start from [`FromPoints::for_mcmc`](super::FromPoints::for_mcmc), add 0.01 times the mean opacity and the mean scale
    /// to the loss, and call [`after_step`](Self::after_step) and [`add_noise`](Self::add_noise) after every update. See
    /// Kheradmand et al., "3D Gaussian Splatting as Markov Chain Monte Carlo", NeurIPS 2024.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let points = cpu.upload(&(0..100).map(|x| x as f32 * Vec3::X).collect::<Vec<_>>(), [100])?;
    /// let mut gaussians = FromPoints::for_mcmc(1).build(points.view(), points.view())?;
    /// let mcmc = Mcmc::new(7).cap(108);
    /// for step in 0..1000 {
    ///     if let Some(densified) = mcmc.after_step(step, gaussians.views())? {
    ///         gaussians = densified.gaussians;
    ///     }
    ///     let Gaussians { means, quats, scales, opacities, .. } = &mut gaussians;
    ///     mcmc.add_noise(step, 1.6e-4, means.view_mut(), quats.view(), scales.view(), opacities.view())?;
    /// }
    /// assert_eq!(gaussians.count(), 108);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Mcmc;
    /// The schedule for a run of 30 000 steps.
    new(seed: u64);
    options {
        /// Gaussians are relocated and added only after this step.
        start: u64 = 500,
        /// They no longer are from this step on. The noise goes on.
        stop: u64 = 25_000,
        /// They are at the multiples of this step, or never if it is 0.
        every: u64 = 100,
        /// A Gaussian is dead at this opacity or below.
        min_opacity: f32 = 0.005,
        /// The share that is added each time. It is rounded down, but not to 0.
        growth: f64 = 0.05,
        /// The most Gaussians that it leaves, and never above 2²⁹. If there are too many already, the most opaque stay.
        cap: usize = 1_000_000,
        /// The strength of the noise, for a scene whose cameras are about 1 from what they face.
        noise: f32 = 5e5,
    }
}

/// What a step draws random numbers for.
#[derive(Clone, Copy)]
enum Purpose {
    Relocation,
    Growth,
    Noise,
}

impl Mcmc {
    fn seed(&self, step: u64, purpose: Purpose) -> u64 {
        bits(bits(self.seed, step), purpose as u64)
    }

    /// Does what is due after the update of step number `step`, counted from 0.
    ///
    /// At most steps that is nothing, and it gives `None` at once. Otherwise it waits for the device at most once.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an option out of range. When something is due,
    /// [`Error::Shape`](crate::Error::Shape) or [`Error::Device`](crate::Error::Device) for tensors that do not agree, and
    /// [`Error::Limit`](crate::Error::Limit) for more than 2²⁹ Gaussians.
    pub fn after_step(&self, step: u64, gaussians: GaussianViews<'_>) -> Result<Option<Densified>> {
        let Self { growth, .. } = *self;
        let min_opacity = logit(OP, "min_opacity", self.min_opacity)?;
        require(OP, "growth", growth, (0.0..f64::INFINITY).contains(&growth), "a finite number that is not negative")?;
        if !(step > self.start && step < self.stop && step.is_multiple_of(self.every)) {
            return Ok(None);
        }
        let count = row_count(OP, "means", gaussians.means.shape())?;
        let cap = self.cap.min(MAX_ROWS);
        let relocation = Round { min_opacity, seed: self.seed(step, Purpose::Relocation), added: 0 };
        if count > cap {
            let trimmed = settle(OP, gaussians, None, Rule { prunes: true, ..Rule::KEEP }, cap, 0)?;
            return relocation.run(trimmed.gaussians.views(), Some(trimmed.sources.view())).map(Some);
        }
        let relocated = relocation.run(gaussians, None)?;
        let added = ((growth * count as f64) as usize).max(usize::from(growth > 0.0)).min(cap - count);
        if added == 0 {
            return Ok(Some(relocated));
        }
        let growth = Round { min_opacity, seed: self.seed(step, Purpose::Growth), added };
        growth.run(relocated.gaussians.views(), Some(relocated.sources.view())).map(Some)
    }

    /// Moves each mean, in place, by a fresh standard normal vector times this matrix, where `rate` is the means' learning
    /// rate at this step and `Q` the rotation. It does not wait.
    ///
    /// ```text
    /// noise · rate · sigmoid(100 (min_opacity − opacity)) · Q diag(scales²) Qᵀ
    /// ```
    ///
    /// The tensors are those of [`Gaussians`](crate::splats::Gaussians). A mean that would not be finite stays where it is. A
    /// replayed recording draws the same numbers again.
    ///
    /// # Errors
    /// As for [`after_step`](Self::after_step), and [`Error::Argument`](crate::Error::Argument) for a rate that is negative
    /// or not finite.
    pub fn add_noise(
        &self,
        step: u64,
        rate: f32,
        means: ViewMut<'_, Vec3>,
        quats: View<'_, Vec4>,
        scales: View<'_, Vec3>,
        opacities: View<'_, f32>,
    ) -> Result<()> {
        logit(OP, "min_opacity", self.min_opacity)?;
        for (name, value) in [("rate", rate), ("noise", self.noise)] {
            require(OP, name, value, (0.0..f32::INFINITY).contains(&value), "a finite number that is not negative")?;
        }
        let count = row_count(OP, "means", means.shape())?;
        let mut call = Call::new(OP, means.device());
        let kernel = Jitter {
            count,
            means: call.update("means", means, &[count])?,
            quats: call.read("quats", quats, &[count])?,
            scales: call.read("scales", scales, &[count])?,
            opacities: call.read("opacities", opacities, &[count])?,
            strength: self.noise * rate,
            faint: self.min_opacity,
            seed: self.seed(step, Purpose::Noise),
        };
        // SAFETY: every buffer has `count` rows.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}

/// Drawing live Gaussians: for `added` new rows, or if that is 0, for the dead ones.
struct Round {
    /// A logit.
    min_opacity: f32,
    seed: u64,
    added: usize,
}

impl Round {
    /// `sources` are those of these Gaussians, if an earlier stage made them.
    fn run(&self, gaussians: GaussianViews<'_>, sources: Option<View<'_, i32>>) -> Result<Densified> {
        let Self { min_opacity, seed, added } = *self;
        let (mut call, rows) = gaussians.read(OP)?;
        let sources = call.read("sources", sources, &[rows.count])?;
        let lots = call.scratch(&[rows.count])?;
        let parents = call.scratch(&[rows.count + added])?;
        let draws = call.zeroed_scratch(&[rows.count])?;
        let total = call.scratch(&[1])?;
        let scanner = Scanner::new(&mut call, rows.count)?;
        // All lots must fit a word, and each Gaussian's a float with bits to spare for the rounding.
        let most_lots = (u32::MAX as usize / rows.count.max(1)).min(1 << 20) as f32;
        // SAFETY: the buffers were made for these rows, and rows are added only if there are lots to draw.
        unsafe {
            call.launch(&Weigh { rows, min_opacity, most_lots, seed: !seed, lots, parents })?;
            scanner.scan(&call, lots.as_input(), Input::ABSENT, Input::ABSENT, total)?;
            let grows = added > 0 && call.download_count(total)? > 0;
            let parents = if grows { parents } else { parents.part(0, rows.count) };
            call.launch(&Draw { starts: scanner.sums.as_input(), total: total.as_input(), seed, parents, draws })?;
            gaussians.rebuild(OP, parents.count(), |new| {
                let draws = draws.as_input();
                call.launch(&Share { rows, sources, parents: parents.as_input(), draws, min_opacity, new })
            })
        }
    }
}
