//! What each ray needs before it is sampled. These are maps, so their inputs broadcast.

use gradiance_kernels::volume as kernels;

use super::{Aabb, arguments};
use crate::call::{Arg, map};
use crate::{Result, Tensor, Vec3, View, ViewMut};

operator! {
    /// Where rays enter and leave a box.
    ///
    /// ```text
    /// t_start = clamp(maxₐ earlierₐ, near, far)        t_end = clamp(minₐ laterₐ, near, far)
    /// ```
    ///
    /// `earlierₐ` and `laterₐ` are the crossings of the two faces on axis `a`. An axis with `|dₐ| ≤ 2⁻⁴⁰ max |d|` is
    /// parallel, and has none. A ray that misses may have `t_start > t_end`. Both are `near` for a void ray, and for one
    /// outside the box on a parallel axis.
    ///
    /// # Gradients
    /// From both outputs to origins and directions, unless they are `near` or `far`. A tie goes to the first axis.
    ///
    /// # Shapes
    /// The inputs have one rank or one element, and size 1 along an axis repeats. The outputs have the common shape.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (origins, directions) = (cpu.upload(&[-3.0 * Vec3::X], [1])?, cpu.upload(&[2.0 * Vec3::X], [1])?);
    /// let inputs = InferTMinmaxInputs { origins: origins.view(), directions: directions.view(), bounds: Aabb::cube(1.0) };
    /// let span = InferTMinmax::new(inputs).forward()?;
    /// assert_eq!((span.t_start.item()?, span.t_end.item()?), (1.0, 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct InferTMinmax as "infer_t_minmax";
    inputs InferTMinmaxInputs {
        /// Where the rays start. Gets a gradient.
        origins: View<'a, Vec3>,
        /// Where they head. Gets a gradient.
        directions: View<'a, Vec3>,
        /// The box.
        bounds: Aabb,
    }
    options {
        /// The least `t`: finite.
        near: f32 = 0.0,
        /// The greatest `t`: at least `near`.
        far: f32 = f32::INFINITY,
    }
    outputs InferTMinmaxOutputs;
    backward InferTMinmaxGrads<'a>, upstream InferTMinmaxUpstream<'a>;
}

outputs!(InferTMinmaxOutputs, InferTMinmaxTargets for InferTMinmax {
    /// Where each ray enters.
    t_start: f32,
    /// Where it leaves.
    t_end: f32,
});
upstream!(InferTMinmaxUpstream for InferTMinmax { t_start: f32, t_end: f32 });
grads!(InferTMinmaxGrads for InferTMinmax { origins: Vec3, directions: Vec3 });

impl<'a> InferTMinmax<'a> {
    fn operands(&self) -> [Arg<'a>; 2] {
        [Arg::input("origins", self.inputs.origins), Arg::input("directions", self.inputs.directions)]
    }

    /// Clips into new tensors.
    pub fn forward(&self) -> Result<InferTMinmaxOutputs> {
        let (device, shape) = map::broadcast(Self::OP, &self.operands())?;
        let mut outputs = InferTMinmaxOutputs { t_start: device.unwritten(shape)?, t_end: device.unwritten(shape)? };
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Clips into existing views.
    pub fn forward_into(&self, targets: InferTMinmaxTargets<'_>) -> Result<()> {
        let outputs = [Arg::output("targets.t_start", targets.t_start), Arg::output("targets.t_end", targets.t_end)];
        map::forward(Self::OP, self.inputs.bounds.clip(Self::OP, self.near, self.far)?, &self.operands(), &outputs)
    }

    /// Turns the gradients of the outputs into those asked for.
    pub fn backward(&self, upstream: InferTMinmaxUpstream<'_>, grads: InferTMinmaxGrads<'_>) -> Result<()> {
        let clip = self.inputs.bounds.clip(Self::OP, self.near, self.far)?;
        let upstream =
            [Arg::optional("upstream.t_start", upstream.t_start), Arg::optional("upstream.t_end", upstream.t_end)];
        let grads = [Arg::grad("grads.origins", grads.origins), Arg::grad("grads.directions", grads.directions)];
        map::backward(Self::OP, clip, &self.operands(), &upstream, &grads)
    }
}

operator! {
    /// The number of samples on each ray: `max(1, ⌈(t_end − t_start) |d| / spacing⌉)`. There are no gradients.
    ///
    /// It saturates at 2³¹ − 1, and is 1 for a void direction and where the quotient is NaN.
    ///
    /// # Shapes
    /// The inputs have one rank or one element, and size 1 along an axis repeats. The output has the common shape.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (d, t_start, t_end) = (cpu.full(2.0 * Vec3::X, [1])?, cpu.full(1.0, [1])?, cpu.upload(&[2.0, 0.0], [2])?);
    /// let inputs = InferNSamplesInputs { directions: d.view(), t_start: t_start.view(), t_end: t_end.view(), spacing: 0.3 };
    /// assert_eq!(InferNSamples::new(inputs).forward()?.to_vec()?, [7, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct InferNSamples as "infer_n_samples";
    inputs InferNSamplesInputs {
        /// Where the rays head.
        directions: View<'a, Vec3>,
        /// Where sampling starts.
        t_start: View<'a, f32>,
        /// Where it ends.
        t_end: View<'a, f32>,
        /// The distance between samples, in world units: positive.
        spacing: f32,
    }
    output counts: i32;
}

impl<'a> InferNSamples<'a> {
    fn operands(&self) -> [Arg<'a>; 3] {
        let InferNSamplesInputs { directions, t_start, t_end, .. } = self.inputs;
        [Arg::input("directions", directions), Arg::input("t_start", t_start), Arg::input("t_end", t_end)]
    }

    /// Counts into a new tensor.
    pub fn forward(&self) -> Result<Tensor<i32>> {
        let (device, shape) = map::broadcast(Self::OP, &self.operands())?;
        device.produce(shape, |counts| self.forward_into(counts))
    }

    /// Counts into an existing view.
    pub fn forward_into(&self, counts: ViewMut<'_, i32>) -> Result<()> {
        let kernel = kernels::StepCount { spacing: arguments::spacing(Self::OP, self.inputs.spacing)? };
        map::forward(Self::OP, kernel, &self.operands(), &[Arg::output("counts", Some(counts))])
    }
}

operator! {
    /// Each ray's first sample `o + t_start d` and its unit direction `d / |d|`. Both are 0 for a void ray.
    ///
    /// # Shapes
    /// The inputs have one rank or one element, and size 1 along an axis repeats. The outputs have the common shape.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (o, d, t) = (cpu.full(Vec3::Y, [1])?, cpu.full(2.0 * Vec3::X, [1])?, cpu.full(1.5, [1])?);
    /// let inputs = InferRayStartDirInputs { origins: o.view(), directions: d.view(), t_start: t.view() };
    /// let first = InferRayStartDir::new(inputs).forward()?;
    /// assert_eq!((first.starts.item()?, first.units.item()?), (Vec3::new(3.0, 1.0, 0.0), Vec3::X));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct InferRayStartDir as "infer_ray_start_dir";
    inputs InferRayStartDirInputs {
        /// Where the rays start. Gets a gradient.
        origins: View<'a, Vec3>,
        /// Where they head. Gets a gradient.
        directions: View<'a, Vec3>,
        /// Where sampling starts. Gets a gradient.
        t_start: View<'a, f32>,
    }
    outputs InferRayStartDirOutputs;
    backward InferRayStartDirGrads<'a>, upstream InferRayStartDirUpstream<'a>;
}

outputs!(InferRayStartDirOutputs, InferRayStartDirTargets for InferRayStartDir {
    /// The first samples.
    starts: Vec3,
    /// The unit directions.
    units: Vec3,
});
upstream!(InferRayStartDirUpstream for InferRayStartDir { starts: Vec3, units: Vec3 });
grads!(InferRayStartDirGrads for InferRayStartDir { origins: Vec3, directions: Vec3, t_start: f32 });

impl<'a> InferRayStartDir<'a> {
    fn operands(&self) -> [Arg<'a>; 3] {
        let InferRayStartDirInputs { origins, directions, t_start } = self.inputs;
        [Arg::input("origins", origins), Arg::input("directions", directions), Arg::input("t_start", t_start)]
    }

    /// Computes both outputs into new tensors.
    pub fn forward(&self) -> Result<InferRayStartDirOutputs> {
        let (device, shape) = map::broadcast(Self::OP, &self.operands())?;
        let mut outputs = InferRayStartDirOutputs { starts: device.unwritten(shape)?, units: device.unwritten(shape)? };
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Computes outputs into existing views.
    pub fn forward_into(&self, targets: InferRayStartDirTargets<'_>) -> Result<()> {
        let outputs = [Arg::output("targets.starts", targets.starts), Arg::output("targets.units", targets.units)];
        map::forward(Self::OP, kernels::StartAndUnit, &self.operands(), &outputs)
    }

    /// Turns the gradients of the outputs into those asked for.
    pub fn backward(&self, upstream: InferRayStartDirUpstream<'_>, grads: InferRayStartDirGrads<'_>) -> Result<()> {
        let upstream =
            [Arg::optional("upstream.starts", upstream.starts), Arg::optional("upstream.units", upstream.units)];
        let grads = [
            Arg::grad("grads.origins", grads.origins),
            Arg::grad("grads.directions", grads.directions),
            Arg::grad("grads.t_start", grads.t_start),
        ];
        map::backward(Self::OP, kernels::StartAndUnit, &self.operands(), &upstream, &grads)
    }
}
