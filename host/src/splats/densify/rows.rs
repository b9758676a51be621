//! What the calls that change the rows of Gaussians take and give.

use gradiance_kernels::densify::{NewRows, Rows};

use crate::arithmetic::{Gather, GatherInputs};
use crate::call::{Call, axes};
use crate::error::{limit, require};
use crate::splats::gaussians::Gaussians;
use crate::{Float, Result, Shape, Tensor, Vec3, Vec4, View};

/// Three words for each must stay below the 2³¹ of a scan.
pub(super) const MAX_ROWS: usize = 1 << 29;

/// [`Gaussians`], borrowed from wherever their tensors are kept, such as a tape's parameters.
#[derive(Clone, Copy, Debug)]
pub struct GaussianViews<'a> {
    /// `[N]`: the centres.
    pub means: View<'a, Vec3>,
    /// `[N]`: the rotations as `(w, x, y, z)`.
    pub quats: View<'a, Vec4>,
    /// `[N]`: the logarithms of the standard deviations.
    pub scales: View<'a, Vec3>,
    /// `[N]`: the logits of the opacities.
    pub opacities: View<'a, f32>,
    /// `[N, K, C]`: the coefficients of the spherical harmonics, or anything else that a copy inherits.
    pub coeffs: View<'a, f32>,
}

impl Gaussians {
    /// Borrows them to read.
    pub fn views(&self) -> GaussianViews<'_> {
        GaussianViews {
            means: self.means.view(),
            quats: self.quats.view(),
            scales: self.scales.view(),
            opacities: self.opacities.view(),
            coeffs: self.coeffs.view(),
        }
    }
}

/// The Gaussians after densifying, and how an optimiser follows them.
///
/// Moments that you keep yourself follow through [`carry`](Self::carry). On a tape, give each tensor to
/// [`Adam::replace_rows`](crate::autodiff::Adam::replace_rows), as here the opacities:
///
/// ```
/// # use gradiance::{autodiff::*, splats::*, *};
/// # let cpu = Device::cpu();
/// # let points = cpu.upload(&[Vec3::ZERO, Vec3::X * 0.001], [2])?;
/// # let old = FromPoints::new(1).build(points.view(), points.view())?;
/// # let opacities = Parameter::new(old.opacities.view().to_tensor()?);
/// # let mut adam = Adam::new([Group::new(0.05).with(&opacities)])?;
/// # let mut statistics = Statistics::new(&cpu, 2)?;
/// # statistics.add(cpu.full(Vec2::X, [1, 2])?.view(), cpu.full(3, [1, 2, 2])?.view(), 480, 640)?;
/// # let densified = Densify::new(1.0, 7).after_step(3000, old.views(), &mut statistics)?.unwrap();
/// let Densified { gaussians, sources, opacities_were_reset, .. } = densified;
/// let inherited = if opacities_were_reset { cpu.full(-1, sources.shape())? } else { sources };
/// adam.replace_rows(&opacities, gaussians.opacities, inherited.view())?;
/// assert_eq!(adam.moments(&opacities)?.mean.to_vec()?, [0.0; 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Densified {
    /// The new Gaussians.
    pub gaussians: Gaussians,
    /// For each of them, the old row whose moments it takes over, or −1 if they start at 0.
    pub sources: Tensor<i32>,
    /// Whether the opacities were capped, so that all their moments start at 0 too.
    pub opacities_were_reset: bool,
    old_count: usize,
}

impl Densified {
    /// One of Adam's moments for the new Gaussians, from that for the old ones. It does not wait.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless the moment has a row for each old Gaussian and `sources` one for each new
    /// one, and those of [`Gather`].
    pub fn carry(&self, moment: GaussianViews<'_>) -> Result<Gaussians> {
        let sources = self.sources.view();
        let call = Call::new("carry", self.gaussians.device());
        call.check("moment.means", &moment.means.raw, &[self.old_count])?;
        call.check("moment.quats", &moment.quats.raw, &[self.old_count])?;
        call.check("moment.scales", &moment.scales.raw, &[self.old_count])?;
        call.check("moment.opacities", &moment.opacities.raw, &[self.old_count])?;
        let coeffs = self.gaussians.coeffs.shape();
        let row = coeffs.iter().skip(1).copied();
        call.check("moment.coeffs", &moment.coeffs.raw, &Vec::from_iter([self.old_count].into_iter().chain(row)))?;
        call.check("sources", &sources.raw, &[self.gaussians.count()])?;
        let opacities = self.opacities_were_reset.then(|| self.gaussians.opacities.zeros_like());
        Ok(Gaussians {
            means: gather(moment.means, sources)?,
            quats: gather(moment.quats, sources)?,
            scales: gather(moment.scales, sources)?,
            opacities: opacities.unwrap_or_else(|| gather(moment.opacities, sources))?,
            coeffs: gather(moment.coeffs, sources)?,
        })
    }
}

fn gather<T: Float>(table: View<'_, T>, indices: View<'_, i32>) -> Result<Tensor<T>> {
    Gather::new(GatherInputs { table, indices }).forward()
}

/// The `N` of a shape `[N]`.
pub(super) fn row_count(op: &'static str, argument: &'static str, shape: Shape) -> Result<usize> {
    let [count] = axes(op, argument, shape, ["N"])?;
    limit(op, "the number of rows", count as u128, MAX_ROWS)
}

/// The logit of an option that is an opacity.
pub(super) fn logit(op: &'static str, argument: &'static str, opacity: f32) -> Result<f32> {
    require(op, argument, opacity, (0.0..1.0).contains(&opacity), "a number in [0, 1)")?;
    Ok((f64::from(opacity) / (1.0 - f64::from(opacity))).ln() as f32)
}

impl<'a> GaussianViews<'a> {
    /// Starts a call on them.
    pub(super) fn read(self, op: &'static str) -> Result<(Call<'a>, Rows)> {
        let count = row_count(op, "means", self.means.shape())?;
        let [_, terms, channels] = axes(op, "coeffs", self.coeffs.shape(), ["N", "K", "C"])?;
        let width = limit(op, "the number of coefficients in a row", terms as u128 * channels as u128, 1 << 24)?;
        let mut call = Call::new(op, self.means.device());
        let rows = Rows {
            count,
            means: call.read("means", self.means, &[count])?,
            quats: call.read("quats", self.quats, &[count])?,
            scales: call.read("scales", self.scales, &[count])?,
            opacities: call.read("opacities", self.opacities, &[count])?,
            coeffs: call.read("coeffs", self.coeffs, &[count, terms, channels])?,
            width,
        };
        Ok((call, rows))
    }

    /// Makes `count` Gaussians, all of whose rows `write` must fill. Each gets its parent's coefficients.
    pub(super) fn rebuild(
        self,
        op: &'static str,
        count: usize,
        write: impl FnOnce(NewRows) -> Result<()>,
    ) -> Result<Densified> {
        let device = self.means.device();
        let mut means = device.unwritten([count])?;
        let mut quats = device.unwritten([count])?;
        let mut scales = device.unwritten([count])?;
        let mut opacities = device.unwritten([count])?;
        let mut parents = device.unwritten::<i32>([count])?;
        let mut sources = device.unwritten([count])?;
        let mut call = Call::new(op, device);
        write(NewRows {
            means: call.write::<Vec3>("means", means.view_mut(), &[count])?,
            quats: call.write::<Vec4>("quats", quats.view_mut(), &[count])?,
            scales: call.write::<Vec3>("scales", scales.view_mut(), &[count])?,
            opacities: call.write::<f32>("opacities", opacities.view_mut(), &[count])?,
            parents: call.write("parents", parents.view_mut(), &[count])?,
            sources: call.write::<i32>("sources", sources.view_mut(), &[count])?,
        })?;
        call.finish()?;
        let gaussians = Gaussians { means, quats, scales, opacities, coeffs: gather(self.coeffs, parents.view())? };
        Ok(Densified { gaussians, sources, opacities_were_reset: false, old_count: self.means.shape().count() })
    }
}
