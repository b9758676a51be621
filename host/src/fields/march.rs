use gradiance_kernels::buffer::Input;
use gradiance_kernels::fields::{self as kernels, Cascade, STEPS_PER_WORD, Steps};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::volume::PerRay;

use crate::call::{Call, axes, require_shape};
use crate::error::{limit, require};
use crate::primitives::Scanner;
use crate::volume::Aabb;
use crate::volume::arguments::{not_negative, ray_count, read_rays, sample_limit, spacing};
use crate::{Result, Shape, Tensor, Vec3, View};

const MAX_LEVELS: usize = 16;
const MAX_STEPS: usize = 1 << 20;

/// The cascade that an occupancy `[L, S, S, S]` describes.
pub(super) fn cascade(op: &'static str, shape: Shape) -> Result<Cascade> {
    let [levels, side, height, depth] = axes(op, "occupancy", shape, ["L", "S", "S", "S"])?;
    let is_valid = (1..=MAX_LEVELS).contains(&levels) && side > 0 && [height, depth] == [side; 2];
    require_shape(op, "occupancy", shape, is_valid, format_args!("1 to {MAX_LEVELS} cubes of at least one cell"))?;
    limit(op, "the number of cells", shape.count() as u128, i32::MAX as usize)?;
    Ok(Cascade { levels: levels as u32, side: Divisor::new(side) })
}

operator! {
    /// Packed samples where rays pass through occupied cells, with steps that grow with distance: Müller et al.,
    /// "Instant Neural Graphics Primitives with a Multiresolution Hash Encoding", SIGGRAPH 2022, appendix E.
    ///
    /// Level `k` of the occupancy cuts the cube `[−2ᵏ, 2ᵏ]³` into `S³` cells, and a point belongs to the finest level
    /// that holds it. So place the subject in `[−1, 1]³`, as for [`Contract`](super::Contract).
    /// [`OccupancyGrid`](super::OccupancyGrid) keeps the cells up to date.
    ///
    /// Distances `t` are from a ray's origin and in world units, whatever the length of its direction. A step there is
    ///
    /// ```text
    /// spacing · 2ʲ, for the largest j ≥ 0 that keeps it within growth · t, or else j = 0
    /// ```
    ///
    /// and one that straddles a doubling takes its share of each. Steps lie end to end, from `near` or from where the ray
    /// enters the last level. Each gives a sample if its middle is before `far`, within the last level and in an occupied
    /// cell. A [void](crate::volume) ray has none. Both devices give the same bits.
    ///
    /// The number of samples `M` depends on the data, so the pass waits for the device unless it is given
    /// a [`capacity`](Self::capacity), and there is no `forward_into`.
    /// There are no gradients: to move rays, compute the points again from `lower`, `upper` and `ray_index`.
    ///
    /// # Errors
    /// Those of [`volume`](crate::volume#errors), [`Error::Shape`](crate::Error::Shape) past 16 levels, and
    /// [`Error::Limit`](crate::Error::Limit) from 2³¹ cells or if crossing the last level could take over 2²⁰ steps.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{fields::*, *};
    /// let cpu = Device::cpu();
    /// // Three levels of one cell each, of which the second is empty.
    /// let occupancy = cpu.upload(&[1u8, 0, 1], [3, 1, 1, 1])?;
    /// let (o, d) = (cpu.zeros([1])?, cpu.full(Vec3::X, [1])?);
    /// let inputs = MarchRaysInputs { origins: o.view(), directions: d.view(), occupancy: occupancy.view(), spacing: 0.5 };
    /// let samples = MarchRays::new(inputs).growth(0.5).forward()?;
    /// assert_eq!(samples.lower.to_vec()?, [0.0, 0.5, 2.0, 3.0]);
    /// assert_eq!(samples.upper.to_vec()?, [0.5, 1.0, 3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct MarchRays as "march_rays";
    inputs MarchRaysInputs {
        /// `[R]`.
        origins: View<'a, Vec3>,
        /// `[R]`.
        directions: View<'a, Vec3>,
        /// `[L, S, S, S]`: not 0 in the cells to sample, by level, `x`, `y` and `z`.
        occupancy: View<'a, u8>,
        /// The shortest step: positive.
        spacing: f32,
    }
    optional {
        /// `[R]`: the share of a step by which each ray's first is put off, clamped to `[0, 1]`. Draw it anew for training.
        jitter: View<'a, f32>,
        /// `[R]`: the most samples for each ray, which keeps its nearest. With [`Alpha2Weight`](crate::volume::Alpha2Weight)'s
        /// `used`, that drops those which no light reaches.
        limits: View<'a, i32>,
    }
    options {
        /// The longest step over its distance, in `[0, 1]`. With 0 all steps are even.
        growth: f32 = 0.0,
        /// The least `t`: finite, and not negative.
        near: f32 = 0.0,
        /// The greatest `t`: at least `near`.
        far: f32 = f32::INFINITY,
        /// Unless it is 0 or there are no rays, `M` is this and the pass does not wait. Spare samples are dealt out among the
        /// rays, as steps of no length at their far ends. **If the rays need more, the last rays lose theirs**: see `needed`.
        capacity: usize = 0,
    }
    returns MarchRaysOutputs;
}

results!(MarchRaysOutputs for MarchRays {
    /// `[M]`: the middle of each step. In one that straddles a doubling, it is up to a sixth of the step early.
    points: Tensor<Vec3>,
    /// `[M]`: the `t` at which it starts.
    lower: Tensor<f32>,
    /// `[M]`: the `t` at which it ends.
    upper: Tensor<f32>,
    /// `[M]`: its ray.
    ray_index: Tensor<i32>,
    /// `[R]`: each ray's number of samples, before any padding or cut.
    counts: Tensor<i32>,
    /// `[1]`: their sum, which is `M` unless there is a `capacity`. It is negative from 2³¹ on.
    needed: Tensor<i32>,
});

impl MarchRays<'_> {
    /// Samples into new tensors.
    pub fn forward(&self) -> Result<MarchRaysOutputs> {
        let MarchRaysInputs { origins, directions, occupancy, .. } = self.inputs;
        let rays = [ray_count(Self::OP, origins)?];
        let cascade = cascade(Self::OP, occupancy.shape())?;
        let reach = (1 << (cascade.levels - 1)) as f32;
        let clip = Aabb::cube(reach).clip(Self::OP, not_negative(Self::OP, "near", self.near)?, self.far)?;
        require(Self::OP, "growth", self.growth, (0.0..=1.0).contains(&self.growth), "a number in [0, 1]")?;
        let steps = Steps::new(spacing(Self::OP, self.inputs.spacing)?, self.growth.abs());
        // Steps only grow, so no ray has more than one that starts in a corner. The rest is for rounding.
        let most = steps.count((12f32.sqrt() * reach).min(self.far - self.near)) + 2.0;
        let most = limit(Self::OP, "the number of steps on a ray", most.min(f32::MAX) as u128, MAX_STEPS)?;
        let words = (most as u32).div_ceil(STEPS_PER_WORD);

        let capacity = sample_limit(Self::OP, self.capacity as u128)?;

        let device = origins.device();
        let (mut counts, mut needed) = (device.unwritten::<i32>(rays)?, device.unwritten::<i32>([1])?);
        let mut call = Call::new(Self::OP, device);
        let marcher = kernels::Marcher {
            rays: read_rays(Self::OP, &mut call, origins, directions)?,
            jitter: call.read("jitter", self.jitter, &rays)?,
            clip,
            steps,
            words,
        };
        let find = kernels::FindSteps {
            marcher,
            cascade,
            occupancy: call.read("occupancy", occupancy, &occupancy.shape())?,
            limits: call.read("limits", self.limits, &rays)?,
            notes: call.scratch(&[rays[0], words as usize])?,
            counts: call.write("counts", counts.view_mut(), &rays)?.cast(),
        };
        let scanner = Scanner::new(&mut call, rays[0])?;
        let sum = call.write("needed", needed.view_mut(), &[1])?.cast::<u32>();
        // SAFETY: the buffers have the sizes just given, and the scan writes the one word that is downloaded.
        let total = unsafe {
            call.launch(&PerRay(find))?;
            scanner.scan(&call, find.counts.as_input(), Input::ABSENT, Input::ABSENT, sum)?;
            if capacity > 0 && rays[0] > 0 { capacity } else { call.download_count(sum)? }
        };

        let samples = [sample_limit(Self::OP, total as u128)?];
        let mut points = device.unwritten::<Vec3>(samples)?;
        let mut lower = device.unwritten::<f32>(samples)?;
        let mut upper = device.unwritten::<f32>(samples)?;
        let mut ray_index = device.unwritten::<i32>(samples)?;
        let write = kernels::WriteSteps {
            marcher,
            notes: find.notes.as_input(),
            counts: find.counts.as_input(),
            starts: scanner.sums.as_input(),
            total: sum.as_input(),
            points: call.write("points", points.view_mut(), &samples)?,
            lower: call.write("lower", lower.view_mut(), &samples)?,
            upper: call.write("upper", upper.view_mut(), &samples)?,
            ray_index: call.write("ray_index", ray_index.view_mut(), &samples)?,
        };
        // SAFETY: the notes, the counts and their sums are those just found, and the kernel keeps to the outputs' length.
        unsafe { call.launch(&PerRay(write))? };
        call.finish()?;
        Ok(MarchRaysOutputs { points, lower, upper, ray_index, counts, needed })
    }
}
