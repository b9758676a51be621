//! A filter's tables on a device, and the three launches that apply them.

use std::fmt;

use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::cubemap::{COLUMNS, Filter, Fold, Lobe, PATCH, PATCH_TEXELS, Record, Scale, Table, Unfold};
use gradiance_kernels::math::Divisor;

use super::TexelArea;
use super::geometry::{energy_cutoff, texel_maps};
use super::layout::Layout;
use crate::call::{Call, require_shape};
use crate::error::{limit, require};
use crate::{Device, Result, Tensor, Vec3, View};

/// The greatest side of a cube map that can be filtered.
pub(super) const MAX_CUBE_SIZE: usize = 2048;

/// The most pairs of texels that one filter may weigh: about half a minute's work for two CPU cores.
const MAX_TEXEL_PAIRS: usize = 1 << 39;

/// Jobs that fill a large GPU twice over, and that keep a CPU's threads busy.
const GPU_JOBS: usize = 2112;
const CPU_JOBS: usize = 32;

/// The shape of a specular filter: a GGX lobe, and the cone at which it is cut off.
///
/// # Examples
/// ```
/// use gradiance::cubemap::SpecularLobe;
/// assert!((SpecularLobe::new(0.5).to_cos_cutoff()? - 0.446214).abs() < 3e-6);
/// # Ok::<(), gradiance::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct SpecularLobe {
    roughness: f32,
    cutoff: Cutoff,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cutoff {
    EnergyFraction(f64),
    Cosine(f64),
}

impl SpecularLobe {
    const OP: &'static str = "specular_cubemap";

    /// The lobe of a `roughness` in `[0.01, 1]`, cut off at an energy fraction of 0.99.
    pub fn new(roughness: f32) -> Self {
        Self { roughness, cutoff: Cutoff::EnergyFraction(0.99) }
    }

    /// Cuts it off at the angle below which lies the share `fraction`, in `(0, 1)`, of `∫ D dθ` over `[0, π/2]`.
    ///
    /// As in nvdiffrec, that angle is derived for the half vector but applied between texels, so less than this share
    /// of the lobe is kept.
    pub fn energy_fraction(self, fraction: f64) -> Self {
        Self { cutoff: Cutoff::EnergyFraction(fraction), ..self }
    }

    /// Cuts it off where the cosine between texels falls below `cos_cutoff`, in `[−1, 1]`.
    pub fn cos_cutoff(self, cos_cutoff: f64) -> Self {
        Self { cutoff: Cutoff::Cosine(cos_cutoff), ..self }
    }

    /// The roughness that it was made with.
    pub fn roughness(self) -> f32 {
        self.roughness
    }

    /// The cosine at which it is cut off.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) if the roughness or the cut-off is out of range.
    pub fn to_cos_cutoff(self) -> Result<f64> {
        require(Self::OP, "roughness", self.roughness, (0.01..=1.0).contains(&self.roughness), "a value in [0.01, 1]")?;
        match self.cutoff {
            Cutoff::Cosine(cos) => check_cos_cutoff(Self::OP, cos).map(|()| cos),
            Cutoff::EnergyFraction(fraction) => {
                require(Self::OP, "energy_fraction", fraction, fraction > 0.0 && fraction < 1.0, "a value in (0, 1)")?;
                Ok(energy_cutoff(self.roughness.into(), fraction))
            }
        }
    }
}

pub(super) fn check_cos_cutoff(op: &'static str, cos_cutoff: f64) -> Result<()> {
    require(op, "cos_cutoff", cos_cutoff, (-1.0..=1.0).contains(&cos_cutoff), "a value in [-1, 1]")
}

/// The tables of a [`DiffuseCubemap`](super::DiffuseCubemap) for one size and device.
#[derive(Debug)]
pub struct DiffusePlan(pub(super) Plan);

impl DiffusePlan {
    /// Builds the tables for cube maps `[6, size, size]`.
    ///
    /// # Errors
    /// [`Error::Limit`](crate::Error::Limit) for a `size` above 418.
    pub fn new(device: &Device, size: usize, area: TexelArea) -> Result<Self> {
        Plan::new("diffuse_cubemap", device, size, Lobe::DIFFUSE, 0.0, area).map(Self)
    }
}

/// The tables of a [`SpecularCubemap`](super::SpecularCubemap) for one size, lobe and device.
#[derive(Debug)]
pub struct SpecularPlan(pub(super) Plan);

impl SpecularPlan {
    /// Builds the tables for cube maps `[6, size, size]`. It runs the filter once, to sum the weights.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for a lobe out of range, and [`Error::Limit`](crate::Error::Limit)
    /// past the [limits](super#accuracy-and-limits).
    pub fn new(device: &Device, size: usize, lobe: SpecularLobe, area: TexelArea) -> Result<Self> {
        // Texels behind the horizon weigh nothing.
        let cos_cutoff = lobe.to_cos_cutoff()?.max(0.0);
        let weights = Lobe::specular(lobe.roughness.into(), cos_cutoff);
        let mut plan = Plan::new(SpecularLobe::OP, device, size, weights, cos_cutoff, area)?;

        let shape = plan.shape();
        let ones = device.full(Vec3::ONE, plan.shape())?;
        plan.weight_sums = Some(device.produce(shape, |sums| {
            let mut call = Call::new(SpecularLobe::OP, device);
            let ones = call.read("ones", ones.view(), &shape)?;
            let sums = call.write("sums", sums, &shape)?;
            let workspace = Workspace::new(&mut call, [&plan])?;
            let filter = plan.bind(&mut call, workspace, false)?;
            // SAFETY: both maps have the plan's size, with three channels and one.
            unsafe { filter.forward(&call, ones, Sink::set(sums), 1)? };
            call.finish()
        })?);
        Ok(Self(plan))
    }
}

builder! {
    /// The tables of a `diffuse_cubemap`.
    BuildDiffusePlan(BuildDiffusePlanInputs {
        /// Where the tables are kept.
        device: &'a Device,
        /// The side `N` of the cube maps.
        size: usize,
        /// The weight of each texel.
        area: TexelArea,
    }) as "diffuse_plan"
    -> DiffusePlan = DiffusePlan::new(device, size, area);
}

builder! {
    /// The tables of a `specular_cubemap`.
    BuildSpecularPlan(BuildSpecularPlanInputs {
        /// Where the tables are kept.
        device: &'a Device,
        /// The side `N` of the cube maps.
        size: usize,
        /// In `[0.01, 1]`.
        roughness: f32,
        /// The weight of each texel.
        area: TexelArea,
    }) as "specular_plan"
    references {
        /// The share of the lobe at which it is cut off; 0.99 otherwise.
        energy_fraction: f64,
        /// The cosine at which it is cut off, in place of that share.
        cos_cutoff: f64,
    }
    -> SpecularPlan = {
        let lobe = SpecularLobe::new(roughness);
        let lobe = energy_fraction.map_or(lobe, |fraction| lobe.energy_fraction(fraction));
        SpecularPlan::new(device, size, cos_cutoff.map_or(lobe, |cosine| lobe.cos_cutoff(cosine)), area)
    };
}

/// The tables of either filter.
pub(super) struct Plan {
    size: usize,
    lobe: Lobe,
    parts: usize,
    tiles: Records,
    patches: Records,
    directions: Records,
    spans: Records,
    jobs: Records,
    maps: Records,
    /// `[size, size]`.
    areas: Tensor<f32>,
    /// `[6, size, size]`, for a specular filter.
    weight_sums: Option<Tensor<f32>>,
}

/// A [`Table`] on the device.
struct Records {
    words: Tensor<i32>,
    count: usize,
}

impl Records {
    fn upload<T: Record>(device: &Device, records: &[T]) -> Result<Self> {
        let words = Table::words(records);
        Ok(Self { words: device.upload(words, [words.len()])?, count: records.len() })
    }

    fn bind<'a, T: Record>(&'a self, call: &mut Call<'a>) -> Result<Table<T>> {
        call.read("plan", self.words.view(), &self.words.shape()).map(Table::new)
    }
}

impl Plan {
    fn new(
        op: &'static str,
        device: &Device,
        size: usize,
        lobe: Lobe,
        cos_cutoff: f64,
        area: TexelArea,
    ) -> Result<Self> {
        limit(op, "the side of the cube map", size as u128, MAX_CUBE_SIZE)?;
        let pairs = ((6 * size * size) as f64).powi(2) * (1.0 - cos_cutoff) / 2.0;
        limit(op, "the number of texel pairs within the cut-off", pairs as u128, MAX_TEXEL_PAIRS)?;
        let layout = Layout::new(size, cos_cutoff, if device.is_gpu() { GPU_JOBS } else { CPU_JOBS });
        Ok(Self {
            size,
            lobe,
            parts: layout.parts,
            tiles: Records::upload(device, &layout.tiles)?,
            patches: Records::upload(device, &layout.patches)?,
            directions: Records::upload(device, &layout.directions)?,
            spans: Records::upload(device, &layout.spans)?,
            jobs: Records::upload(device, &layout.jobs)?,
            maps: Records::upload(device, &texel_maps(size))?,
            areas: device.upload(&area.table(size), [size, size])?,
            weight_sums: None,
        })
    }

    /// The shape of the cube maps that it filters.
    pub fn shape(&self) -> [usize; 3] {
        [6, self.size, self.size]
    }

    /// Refuses radiance of another size, in a pass that does not read it.
    pub fn check_shape(&self, op: &'static str, radiance: View<'_, Vec3>) -> Result<()> {
        require_shape(
            op,
            "radiance",
            radiance.shape(),
            radiance.shape() == self.shape(),
            format_args!("{:?}", self.shape()),
        )
    }

    /// Readies the filter for one call. `workspace` must have been made for this plan, among others.
    pub fn bind<'a>(&'a self, call: &mut Call<'a>, workspace: Workspace, normalize: bool) -> Result<BoundFilter> {
        let size = self.size as u32;
        let maps = self.maps.bind(call)?;
        let tiles = self.tiles.bind(call)?;
        let weight_sums = call.read("plan", self.weight_sums.as_ref().map(Tensor::view), &self.shape())?;
        Ok(BoundFilter {
            fold: Fold {
                cube: Input::ABSENT,
                folded: workspace.folded,
                scale: Scale::times(call.read("plan", self.areas.view(), &[self.size; 2])?),
                maps,
                patches: self.patches.bind(call)?,
                patch_count: self.patches.count,
                size,
                channels: 3,
            },
            filter: Filter {
                folded: workspace.folded,
                sums: workspace.sums,
                directions: self.directions.bind(call)?,
                tiles,
                spans: self.spans.bind(call)?,
                jobs: self.jobs.bind(call)?,
                job_count: self.jobs.count,
                parts: Divisor::new(self.parts),
                width: self.patches.count * PATCH,
                lobe: self.lobe,
            },
            unfold: Unfold {
                sums: workspace.sums.as_input(),
                cube: Sink::SKIP,
                scale: if normalize { Scale::over(weight_sums) } else { Scale::ONE },
                fourth: weight_sums,
                maps,
                tiles,
                tile_count: self.tiles.count,
                parts: self.parts,
                size,
                channels: 3,
            },
        })
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} on {:?}", self.shape(), self.areas.device())
    }
}

/// Scratch for the rows between a filter's launches. Filters that run one after another share it.
#[derive(Clone, Copy)]
pub(super) struct Workspace {
    folded: Output<f32>,
    sums: Output<f32>,
}

impl Workspace {
    pub fn new<'p>(call: &mut Call<'_>, plans: impl IntoIterator<Item = &'p Plan>) -> Result<Self> {
        let (patches, jobs) = (plans.into_iter())
            .fold((0, 0), |(patches, jobs), plan| (plan.patches.count.max(patches), plan.jobs.count.max(jobs)));
        Ok(Self {
            folded: call.scratch(&[patches, PATCH_TEXELS, COLUMNS])?,
            sums: call.scratch(&[jobs, PATCH_TEXELS, COLUMNS])?,
        })
    }
}

/// The kernels of a forward pass, lacking only the cube maps at its ends.
#[derive(Clone, Copy)]
pub(super) struct BoundFilter {
    fold: Fold,
    filter: Filter,
    unfold: Unfold,
}

impl BoundFilter {
    /// # Safety
    /// Both maps must come from `call` and have the plan's size: `radiance` with three channels, and `filtered` with
    /// `channels`, which is 1, 3 or, for a specular plan, 4.
    pub unsafe fn forward(&self, call: &Call<'_>, radiance: Input<f32>, filtered: Sink, channels: u32) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            self.run(call, Fold { cube: radiance, ..self.fold }, Unfold { cube: filtered, channels, ..self.unfold })
        }
    }

    /// The transposed filter: the weights are symmetric, so only the factors at its ends change places.
    ///
    /// # Safety
    /// Both maps must come from `call` and have the plan's size: `upstream` with `channels`, which is 3 or 4, and
    /// `d_radiance` with three.
    pub unsafe fn backward(
        &self,
        call: &Call<'_>,
        upstream: Input<f32>,
        channels: u32,
        d_radiance: Sink,
    ) -> Result<()> {
        let fold = Fold { cube: upstream, channels, scale: self.unfold.scale, ..self.fold };
        // SAFETY: the caller's contract.
        unsafe { self.run(call, fold, Unfold { cube: d_radiance, scale: self.fold.scale, ..self.unfold }) }
    }

    /// # Safety
    /// As for [`BoundFilter::forward`] or [`BoundFilter::backward`], whose maps `fold` and `unfold` hold.
    unsafe fn run(&self, call: &Call<'_>, fold: Fold, unfold: Unfold) -> Result<()> {
        if !unfold.cube.is_wanted() {
            return Ok(());
        }
        // SAFETY: the tables are one `Layout`'s and the workspace has room for it; the caller vouches for the maps.
        // Each kernel writes all that the next one reads.
        unsafe {
            call.launch(&fold)?;
            call.launch(&self.filter)?;
            call.launch(&unfold)
        }
    }
}
