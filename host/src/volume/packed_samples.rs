use gradiance_kernels::volume::{self as kernels, CountSamples, PerRay, RAYS_PER_GROUP};

use super::Aabb;
use super::arguments::{self, Packing, ray_count, read_rays, sample_limit};
use crate::call::Call;
use crate::{Result, Tensor, Vec3, View};

/// The most room that is taken for samples before their number is known: 168 MiB.
const MAX_EARLY_SAMPLES: usize = 1 << 23;

operator! {
    /// Evenly spaced, packed samples where rays pass through a box.
    ///
    /// ```text
    /// point = o + t_start d + k spacing d / |d|        k = 0, 1, .., counts − 1
    /// ```
    ///
    /// `t_start` and `t_end` are those of [`InferTMinmax`](super::InferTMinmax), and `counts` those of
    /// [`InferNSamples`](super::InferNSamples): the entry point is sampled, and the exit point is not. A ray that misses
    /// has one sample, marked as outside.
    ///
    /// The number of samples `M` depends on the data, so the forward pass waits for the device, and there is no
    /// `forward_into`. So that a GPU need not idle meanwhile, the outputs of a small batch keep room for every ray to run
    /// along the diagonal of the box: 168 MiB at most.
    ///
    /// # Gradients
    /// From all points, outside ones too, to origins and directions. By default `t_start` is fixed: samples move with their
    /// ray, and do not slide along it to stay on the box's face. That is the true derivative only where `t_start = near`;
    /// [`exact_gradients`](Self::exact_gradients) gives it everywhere. The outputs `t_start` and `t_end` pass no gradient,
    /// but those of [`InferTMinmax`](super::InferTMinmax) do.
    ///
    /// # Errors
    /// Those of [the family](super#errors). Too many samples are refused before room for them is allocated.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (o, d) = (cpu.full(-3.0 * Vec3::X, [2])?, cpu.upload(&[Vec3::X, Vec3::Y], [2])?);
    /// let (origins, directions) = (o.view(), d.view());
    /// let op = SamplePtsOnRays::new(SamplePtsOnRaysInputs { origins, directions, bounds: Aabb::cube(1.0), spacing: 1.0 });
    /// let samples = op.forward()?;
    /// assert_eq!(samples.points.to_vec()?[..2], [-Vec3::X, Vec3::ZERO]);
    /// assert_eq!((samples.ray_index.to_vec()?, samples.outside.to_vec()?), (vec![0, 0, 1], vec![0, 0, 1]));
    ///
    /// let (d_points, mut d_origins) = (cpu.full(Vec3::Z, [3])?, cpu.zeros([2])?);
    /// let wanted = SamplePtsOnRaysGrads::default().origins(Grad::set(&mut d_origins));
    /// op.saved_ray_index(samples.ray_index.view()).backward(d_points.view(), wanted)?;
    /// assert_eq!(d_origins.to_vec()?, [2.0 * Vec3::Z, Vec3::Z]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct SamplePtsOnRays as "sample_pts_on_rays";
    inputs SamplePtsOnRaysInputs {
        /// `[R]`. Gets a gradient.
        origins: View<'a, Vec3>,
        /// `[R]`. Gets a gradient.
        directions: View<'a, Vec3>,
        /// The box.
        bounds: Aabb,
        /// The distance between samples, in world units: positive.
        spacing: f32,
    }
    optional {
        /// The `ray_index` that the forward pass gave, for the backward pass. The forward pass ignores it.
        saved_ray_index: View<'a, i32>,
    }
    options {
        /// The least `t`: finite.
        near: f32 = 0.0,
        /// The greatest `t`: at least `near`.
        far: f32 = f32::INFINITY,
        /// Lets `t_start` move with the ray in the backward pass, so that the gradients are those of finite differences.
        exact_gradients: bool = false,
    }
    returns SamplePtsOnRaysOutputs;
    backward SamplePtsOnRaysGrads<'a>, from [points];
}

results!(SamplePtsOnRaysOutputs for SamplePtsOnRays {
    /// `[M]`.
    points: Tensor<Vec3>,
    /// `[M]`: 1 for the single sample of a ray that misses, else 0.
    outside: Tensor<u8>,
    /// `[M]`: each sample's ray.
    ray_index: Tensor<i32>,
    /// `[M]`: its `k`.
    step_index: Tensor<i32>,
    /// `[R]`: each ray's number of samples.
    counts: Tensor<i32>,
    /// `[R]`: where it enters.
    t_start: Tensor<f32>,
    /// `[R]`: where it leaves.
    t_end: Tensor<f32>,
});

/// The outputs that have an element for each sample, and perhaps room for more.
struct Samples {
    points: Tensor<Vec3>,
    outside: Tensor<u8>,
    ray_index: Tensor<i32>,
    step_index: Tensor<i32>,
}

grads!(SamplePtsOnRaysGrads for SamplePtsOnRays { origins: Vec3, directions: Vec3 });

impl<'a> SamplePtsOnRays<'a> {
    fn start(self) -> Result<(Call<'a>, kernels::March)> {
        let SamplePtsOnRaysInputs { origins, directions, bounds, spacing } = self.inputs;
        let clip = bounds.clip(Self::OP, self.near, self.far)?;
        let spacing = arguments::spacing(Self::OP, spacing)?;
        let mut call = Call::new(Self::OP, origins.device());
        let rays = read_rays(Self::OP, &mut call, origins, directions)?;
        Ok((call, kernels::March { rays, clip, spacing }))
    }

    /// Samples into new tensors.
    pub fn forward(&self) -> Result<SamplePtsOnRaysOutputs> {
        let device = self.inputs.origins.device();
        let rays = [ray_count(Self::OP, self.inputs.origins)?];
        let groups = rays[0].div_ceil(RAYS_PER_GROUP);
        let mut counts = device.unwritten::<i32>(rays)?;
        let mut totals = device.unwritten::<i32>([groups, 2])?;
        let mut t_start = device.unwritten::<f32>(rays)?;
        let mut t_end = device.unwritten::<f32>(rays)?;
        let (mut call, march) = SamplePtsOnRays::start(*self)?;
        let kernel = CountSamples {
            march,
            counts: call.write("counts", counts.view_mut(), &rays)?,
            t_start: call.write("t_start", t_start.view_mut(), &rays)?,
            t_end: call.write("t_end", t_end.view_mut(), &rays)?,
            totals: call.write("totals", totals.view_mut(), &[groups, 2])?,
        };
        // SAFETY: the buffers have an element for each ray, or two for each group.
        unsafe { call.launch(&kernel)? };
        call.finish()?;

        let adds_totals = device.is_gpu() && groups <= kernels::PackedSamples::FEW_GROUPS;
        // A small batch does not wait for its count: it takes room for every ray to run along the diagonal.
        let likely_room = self.inputs.bounds.diagonal_steps(march.spacing).saturating_add(1).saturating_mul(rays[0]);
        let is_early = adds_totals && likely_room <= MAX_EARLY_SAMPLES;
        // SAFETY: the totals are those of the counts, and `is_early` holds only on a GPU and within the limit.
        let early = is_early.then(|| unsafe { self.write_samples(likely_room, counts.view(), totals.view(), None) });

        let mut group_starts = Vec::with_capacity(groups);
        let mut total = 0;
        for &halves in totals.to_vec()?.as_chunks().0 {
            group_starts.push(total as i32);
            total += CountSamples::total(halves);
        }
        // No f32 is 2³¹ − 1, so a lone ray with that count has saturated. Beside another, it passes the limit anyway.
        let is_saturated = rays[0] == 1 && total == i32::MAX as u64;
        let samples = sample_limit(Self::OP, u128::from(total) + u128::from(is_saturated))?;
        // An early attempt that found no memory, or too little room, is freed before the exact one.
        let written = if let Some(written) = early.and_then(Result::ok).filter(|_| samples <= likely_room) {
            written
        } else {
            let group_starts = (!adds_totals).then(|| device.upload(&group_starts, [groups])).transpose()?;
            let group_starts = group_starts.as_ref().map(Tensor::view);
            // SAFETY: the totals, the starts and the room all come from the counts, and only a GPU goes without starts.
            unsafe { self.write_samples(samples, counts.view(), totals.view(), group_starts)? }
        };
        Ok(SamplePtsOnRaysOutputs {
            points: written.points.into_first(samples)?,
            outside: written.outside.into_first(samples)?,
            ray_index: written.ray_index.into_first(samples)?,
            step_index: written.step_index.into_first(samples)?,
            counts,
            t_start,
            t_end,
        })
    }

    /// Makes `room` for samples, and writes those that fit.
    ///
    /// # Safety
    /// `totals` and `group_starts` must be those of `counts`. Only a GPU may go without `group_starts`, and only then
    /// may `room` be less than the sum of the counts, in which case it is at most [`MAX_EARLY_SAMPLES`].
    unsafe fn write_samples(
        &self,
        room: usize,
        counts: View<'_, i32>,
        totals: View<'_, i32>,
        group_starts: Option<View<'_, i32>>,
    ) -> Result<Samples> {
        let device = totals.device();
        let groups = totals.shape()[0];
        let mut points = device.unwritten([room])?;
        let mut outside = device.unwritten([room])?;
        let mut ray_index = device.unwritten([room])?;
        let mut step_index = device.unwritten([room])?;
        let (mut call, march) = SamplePtsOnRays::start(*self)?;
        let kernel = kernels::PackedSamples {
            march,
            counts: call.read("counts", counts, &[march.rays.count])?,
            totals: call.read("totals", totals, &[groups, 2])?,
            group_starts: call.read("group_starts", group_starts, &[groups])?,
            points: call.write("points", points.view_mut(), &[room])?,
            outside: call.write("outside", outside.view_mut(), &[room])?,
            ray_index: call.write("ray_index", ray_index.view_mut(), &[room])?,
            step_index: call.write("step_index", step_index.view_mut(), &[room])?,
        };
        // SAFETY: the caller's contract, and each output has `room` elements.
        unsafe { call.launch(&PerRay(kernel))? };
        call.finish()?;
        Ok(Samples { points, outside, ray_index, step_index })
    }

    /// Turns `upstream`, the gradient of the points, into those asked for. Without
    /// [`saved_ray_index`](Self::saved_ray_index) it samples again, and so waits for the device.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: SamplePtsOnRaysGrads<'_>) -> Result<()> {
        match self.saved_ray_index {
            Some(ray_index) => self.backward_through(ray_index, upstream, grads),
            None => self.backward_through(self.forward()?.ray_index.view(), upstream, grads),
        }
    }

    fn backward_through(
        &self,
        ray_index: View<'_, i32>,
        upstream: View<'_, Vec3>,
        grads: SamplePtsOnRaysGrads<'_>,
    ) -> Result<()> {
        let (mut call, march) = SamplePtsOnRays::start(*self)?;
        let packing = Packing::new(Self::OP, ray_index, march.rays.count)?;
        let kernel = kernels::RayGradients {
            upstream: call.read("upstream", upstream, &[packing.samples])?,
            d_origins: call.sink("grads.origins", grads.origins, &[packing.rays])?,
            d_directions: call.sink("grads.directions", grads.directions, &[packing.rays])?,
            curve: kernels::PackedCurve {
                march,
                // SAFETY: the packing was made for these rays.
                segments: unsafe { packing.marched_segments(&mut call, march)? },
                slides: self.exact_gradients,
            },
        };
        // SAFETY: the segments lie within `upstream`, and the sinks have an element for each ray.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}
