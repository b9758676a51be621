use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::cubemap::{Mip, MipBackward, MipShape};

use super::TexelArea;
use super::plan::{BoundFilter, DiffusePlan, MAX_CUBE_SIZE, Plan, SpecularLobe, SpecularPlan, Workspace};
use crate::call::Call;
use crate::error::{limit, require};
use crate::operator::PerLevel;
use crate::{Device, Result, Tensor, Vec3, View, ViewMut};

/// The side of the last level.
const COARSEST: usize = 16;
/// The roughness of the first level and of the last but one.
pub(crate) const ROUGHNESS_RANGE: (f64, f64) = (0.08, 0.5);

/// The tables of a [`PrefilterChain`] for one size and device.
#[derive(Debug)]
pub struct PrefilterPlan {
    roughness: Vec<f32>,
    /// The specular filter of each level, then the diffuse one.
    filters: Vec<Plan>,
}

impl PrefilterPlan {
    /// Builds the tables for cube maps `[6, size, size]`.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) unless `size` is a power of two and at least 64, and
    /// [`Error::Limit`](crate::Error::Limit) if it is above 2048.
    pub fn new(device: &Device, size: usize, area: TexelArea) -> Result<Self> {
        let valid = size.is_power_of_two() && size >= 4 * COARSEST;
        require(PrefilterChain::OP, "size", size, valid, "a power of two, at least 64")?;
        limit(PrefilterChain::OP, "the side of the cube map", size as u128, MAX_CUBE_SIZE)?;
        let last = (size / COARSEST).ilog2();
        let (low, high) = ROUGHNESS_RANGE;
        let ramp = (0..last).map(|level| (low + (high - low) * f64::from(level) / f64::from(last - 1)) as f32);
        let roughness: Vec<f32> = ramp.chain([1.0]).collect();
        let mut filters = Vec::new();
        for (level, &roughness) in roughness.iter().enumerate() {
            filters.push(SpecularPlan::new(device, size >> level, SpecularLobe::new(roughness), area)?.0);
        }
        filters.push(DiffusePlan::new(device, COARSEST, area)?.0);
        Ok(Self { roughness, filters })
    }

    /// The roughness of each specular level. Level `i` is `[6, size >> i, size >> i]`.
    pub fn roughness(&self) -> &[f32] {
        &self.roughness
    }

    fn levels(&self) -> usize {
        self.roughness.len()
    }

    /// The level that a filter reads.
    fn level_of(&self, filter: usize) -> usize {
        filter.min(self.levels() - 1)
    }

    /// The step from the level before `level` to it.
    fn mip_shape(&self, level: usize) -> MipShape {
        MipShape::new(self.filters[level].shape()[1], 3)
    }

    /// Each filter's view, or `None`, with its name.
    fn by_filter<V>(
        &self,
        names: [&'static str; 2],
        specular: PerLevel<V>,
        diffuse: Option<V>,
    ) -> Result<Vec<(&'static str, Option<V>)>> {
        let specular = specular.into_list(PrefilterChain::OP, names[0], 0..self.levels())?;
        Ok(specular.into_iter().map(|view| (names[0], view)).chain([(names[1], diffuse)]).collect())
    }

    /// The filters, and scratch for every level after the first.
    fn bind<'a>(&'a self, call: &mut Call<'a>) -> Result<(Vec<BoundFilter>, Vec<Output<f32>>)> {
        let workspace = Workspace::new(call, &self.filters)?;
        let bind = |(index, plan): (usize, &'a Plan)| plan.bind(call, workspace, index < self.levels());
        let filters = self.filters.iter().enumerate().map(bind).collect::<Result<_>>()?;
        let mips = self.filters[1..self.levels()].iter().map(|plan| call.scratch(&[plan.shape().iter().product(), 3]));
        Ok((filters, mips.collect::<Result<_>>()?))
    }
}

builder! {
    /// The tables of a `prefilter_chain`.
    BuildPrefilterPlan(BuildPrefilterPlanInputs {
        /// Where the tables are kept.
        device: &'a Device,
        /// The side `N` of the cube maps.
        size: usize,
        /// The weight of each texel.
        area: TexelArea,
    }) as "prefilter_plan"
    -> PrefilterPlan = PrefilterPlan::new(device, size, area);
}

operator! {
    /// Everything that split-sum lighting looks up, from one environment map.
    ///
    /// [`CubemapMip`](super::CubemapMip) halves the map down to 16 × 16, giving levels 0 to `M`. Level `i < M` goes
    /// through [`SpecularCubemap`](super::SpecularCubemap) with a roughness of `0.08 + 0.42 i / (M − 1)`, and level
    /// `M` with 1, all cut off at an energy fraction of 0.99. The unfiltered level `M` also goes through
    /// [`DiffuseCubemap`](super::DiffuseCubemap).
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) for a map that is not of its level's size,
    /// [`Error::Argument`](crate::Error::Argument) for a level past `M`, and [`Error::Device`](crate::Error::Device)
    /// unless all maps are on the plan's device.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::cubemap::*;
    /// let cpu = Device::cpu();
    /// let plan = PrefilterPlan::new(&cpu, 64, TexelArea::Exact)?;
    /// let sky = cpu.full(Vec3::ONE, [6, 64, 64])?;
    /// let chain = PrefilterChain::new(PrefilterChainInputs { radiance: sky.view(), plan: &plan });
    /// let maps = chain.forward()?;
    /// assert_eq!(maps.specular[2].shape(), [6, 16, 16]);
    ///
    /// let (d_diffuse, mut d_sky) = (cpu.full(Vec3::ONE, [6, 16, 16])?, cpu.zeros(sky.shape())?);
    /// let upstream = PrefilterChainUpstream::default().diffuse(d_diffuse.view());
    /// chain.backward(upstream, PrefilterChainGrads::default().radiance(Grad::add(&mut d_sky)))?;
    /// # Ok::<(), Error>(())
    /// ```
    pub struct PrefilterChain as "prefilter_chain";
    inputs PrefilterChainInputs {
        /// `[6, N, N]`. Gets a gradient.
        radiance: View<'a, Vec3>,
        /// The tables for this `N` and device.
        plan: &'a PrefilterPlan,
    }
    outputs PrefilterChainOutputs;
    backward PrefilterChainGrads<'a>, upstream PrefilterChainUpstream<'a>;
}

grads!(PrefilterChainGrads for PrefilterChain { radiance: Vec3 });

results!(PrefilterChainOutputs for PrefilterChain {
    /// A map for each of [`PrefilterPlan::roughness`], from `[6, N, N]` down to `[6, 16, 16]`.
    specular: Vec<Tensor<Vec3>>,
    /// `[6, 16, 16]`.
    diffuse: Tensor<Vec3>,
});

impl PrefilterChainOutputs {
    /// All of these tensors as targets, to fill them again.
    pub fn targets(&mut self) -> PrefilterChainTargets<'_> {
        let specular = self.specular.iter_mut().map(Tensor::view_mut).enumerate().collect();
        PrefilterChainTargets { specular, diffuse: Some(self.diffuse.view_mut()) }
    }
}

optional_fields!(
    "Where [`PrefilterChain::forward_into`] writes. Outputs left out are not computed.",
    PrefilterChainTargets of AnyViewMut { "Asks for the diffuse map.", diffuse: ViewMut<'a, Vec3>, }
    per_level { "Asks for the specular map of one level.", specular(map): ViewMut<'a, Vec3>, }
);

optional_fields!(
    "The upstream gradients for [`PrefilterChain::backward`]. Those left out are zero, and cost nothing.",
    #[derive(Clone)]
    PrefilterChainUpstream of AnyView { "Gives the gradient of the diffuse map.", diffuse: View<'a, Vec3>, }
    per_level { "Gives the gradient of the specular map of one level.", specular(map): View<'a, Vec3>, }
);

impl PrefilterChain<'_> {
    /// Filters into new tensors.
    pub fn forward(&self) -> Result<PrefilterChainOutputs> {
        let plan = self.inputs.plan;
        let device = self.inputs.radiance.device();
        let specular = plan.filters[..plan.levels()].iter().map(|level| device.unwritten(level.shape()));
        let mut maps = PrefilterChainOutputs {
            specular: specular.collect::<Result<_>>()?,
            diffuse: device.unwritten([6, COARSEST, COARSEST])?,
        };
        self.forward_into(maps.targets())?;
        Ok(maps)
    }

    /// Filters into existing views.
    pub fn forward_into(&self, targets: PrefilterChainTargets<'_>) -> Result<()> {
        let plan = self.inputs.plan;
        let mut call = Call::new(Self::OP, self.inputs.radiance.device());
        let mut levels = vec![call.read("radiance", self.inputs.radiance, &plan.filters[0].shape())?];
        let views = plan.by_filter(["targets.specular", "targets.diffuse"], targets.specular, targets.diffuse)?;
        let targets =
            views.into_iter().zip(&plan.filters).map(|((name, view), filter)| call.write(name, view, &filter.shape()));
        let targets: Vec<Output<f32>> = targets.collect::<Result<_>>()?;
        let (filters, mips) = plan.bind(&mut call)?;

        // SAFETY: every buffer has the shape of its level, with three channels, and a level is made before it is read.
        unsafe {
            for (index, target) in targets.into_iter().enumerate().filter(|(_, target)| target.is_present()) {
                for level in levels.len()..=plan.level_of(index) {
                    call.launch(&Mip {
                        fine: levels[level - 1],
                        coarse: mips[level - 1],
                        shape: plan.mip_shape(level),
                    })?;
                    levels.push(mips[level - 1].as_input());
                }
                filters[index].forward(&call, levels[plan.level_of(index)], Sink::set(target), 3)?;
            }
        }
        call.finish()
    }

    /// Turns the gradients of the filtered maps into that of the radiance.
    pub fn backward(&self, upstream: PrefilterChainUpstream<'_>, grads: PrefilterChainGrads<'_>) -> Result<()> {
        let plan = self.inputs.plan;
        let mut call = Call::new(Self::OP, self.inputs.radiance.device());
        plan.filters[0].check_shape(Self::OP, self.inputs.radiance)?;
        let views = plan.by_filter(["upstream.specular", "upstream.diffuse"], upstream.specular, upstream.diffuse)?;
        let upstream =
            views.into_iter().zip(&plan.filters).map(|((name, view), filter)| call.read(name, view, &filter.shape()));
        let upstream: Vec<Input<f32>> = upstream.collect::<Result<_>>()?;
        let d_radiance = call.sink("grads.radiance", grads.radiance, &plan.filters[0].shape())?;
        let (filters, mips) = plan.bind(&mut call)?;
        if !d_radiance.is_wanted() {
            return Ok(());
        }

        // A level's sink turns from setting to adding once it has a term.
        let mut sinks: Vec<Sink> = [d_radiance].into_iter().chain(mips.into_iter().map(Sink::set)).collect();
        let next_term = |sink: &mut Sink| std::mem::replace(sink, Sink { write: Write::Add, ..*sink });
        // SAFETY: every buffer has the shape of its level, with three channels, and only levels with a term are read.
        unsafe {
            for (index, upstream) in upstream.into_iter().enumerate().filter(|(_, upstream)| upstream.is_present()) {
                filters[index].backward(&call, upstream, 3, next_term(&mut sinks[plan.level_of(index)]))?;
            }
            for level in (1..sinks.len()).rev() {
                if let Sink { target, write: Write::Add } = sinks[level] {
                    let d_fine = next_term(&mut sinks[level - 1]);
                    call.launch(&MipBackward { d_coarse: target.as_input(), d_fine, shape: plan.mip_shape(level) })?;
                }
            }
            if sinks[0].write == Write::Set {
                call.clear(d_radiance.target)?;
            }
        }
        call.finish()
    }
}
