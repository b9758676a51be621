//! Samplers that give every ray the same number of points.

use gradiance_kernels::buffer::Sink;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::math::Divisor;
use gradiance_kernels::volume::{self as kernels, DenseCurve, DenseSamples, RayGradients};

use super::Aabb;
use super::arguments::{finite, ray_count, read_rays, sample_limit};
use crate::call::Call;
use crate::error::require;
use crate::{Grad, Result, Tensor, Vec3, View, ViewMut};

/// `[R, N]`.
fn points_shape(op: &'static str, origins: View<'_, Vec3>, samples: usize) -> Result<[usize; 2]> {
    require(op, "samples", samples, samples >= 1, "at least 1")?;
    let rays = ray_count(op, origins)?;
    sample_limit(op, rays.max(1) as u128 * samples as u128)?;
    Ok([rays, samples])
}

/// A checked call, whose curve has the rays and samples of `shape`.
struct Sampler<'a, C> {
    call: Call<'a>,
    curve: C,
    shape: [usize; 2],
}

impl<'a, C: DenseCurve> Sampler<'a, C>
where
    DenseSamples<C>: Entry,
    RayGradients<C>: Entry,
{
    fn forward(
        self,
        (name, points): (&'static str, Option<ViewMut<'a, Vec3>>),
        outside: Option<ViewMut<'a, u8>>,
    ) -> Result<()> {
        let Self { mut call, curve, shape } = self;
        let points = call.write(name, points, &shape)?;
        let outside = call.write("targets.outside", outside, &shape)?;
        // SAFETY: the outputs have an element for each of the curve's samples.
        unsafe { call.launch(&DenseSamples { curve, samples: Divisor::new(shape[1]), points, outside })? };
        call.finish()
    }

    fn backward(self, upstream: View<'a, Vec3>, [origins, directions]: [Option<Grad<'a, Vec3>>; 2]) -> Result<()> {
        let Self { mut call, curve, shape } = self;
        let kernel = RayGradients {
            curve,
            upstream: call.read("upstream", upstream, &shape)?,
            d_origins: call.sink("grads.origins", origins, &shape[..1])?,
            d_directions: call.sink("grads.directions", directions, &shape[..1])?,
        };
        // SAFETY: `upstream` has an element for each of the curve's samples, and the sinks for each of its rays.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}

operator! {
    /// `N` points from `o` to `o + d`, for forward-facing scenes in normalised device coordinates.
    ///
    /// Point `k` is `o + d k / (N − 1)`, or `o` if `N = 1`. Origins and directions get gradients.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (o, d) = (cpu.zeros([1])?, cpu.full(2.0 * Vec3::Z, [1])?);
    /// let inputs = SampleNdcPtsOnRaysInputs { origins: o.view(), directions: d.view(), bounds: Aabb::cube(1.0), samples: 3 };
    /// let samples = SampleNdcPtsOnRays::new(inputs).forward()?;
    /// assert_eq!(samples.points.to_vec()?, [Vec3::ZERO, Vec3::Z, 2.0 * Vec3::Z]);
    /// assert_eq!(samples.outside.to_vec()?, [0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct SampleNdcPtsOnRays as "sample_ndc_pts_on_rays";
    inputs SampleNdcPtsOnRaysInputs {
        /// `[R]`. Gets a gradient.
        origins: View<'a, Vec3>,
        /// `[R]`. Gets a gradient.
        directions: View<'a, Vec3>,
        /// The box that points are tested against.
        bounds: Aabb,
        /// The number of samples `N` on each ray: at least 1.
        samples: usize,
    }
    outputs SampleNdcPtsOnRaysOutputs;
    backward SampleNdcPtsOnRaysGrads<'a>, from [points];
}

outputs!(SampleNdcPtsOnRaysOutputs, SampleNdcPtsOnRaysTargets for SampleNdcPtsOnRays {
    /// `[R, N]`.
    points: Vec3,
    /// `[R, N]`: 0 for a point in the box or on it, else 1.
    outside: u8,
});
grads!(SampleNdcPtsOnRaysGrads for SampleNdcPtsOnRays { origins: Vec3, directions: Vec3 });

impl<'a> SampleNdcPtsOnRays<'a> {
    fn sampler(self) -> Result<Sampler<'a, kernels::Ndc>> {
        let SampleNdcPtsOnRaysInputs { origins, directions, bounds, samples } = self.inputs;
        let shape = points_shape(Self::OP, origins, samples)?;
        let mut call = Call::new(Self::OP, origins.device());
        let rays = read_rays(Self::OP, &mut call, origins, directions)?;
        Ok(Sampler {
            call,
            curve: kernels::Ndc { rays, bounds: bounds.checked(Self::OP)?, samples: samples as u32 },
            shape,
        })
    }

    /// Samples into new tensors.
    pub fn forward(&self) -> Result<SampleNdcPtsOnRaysOutputs> {
        let device = self.inputs.origins.device();
        let shape = points_shape(Self::OP, self.inputs.origins, self.inputs.samples)?;
        let mut outputs =
            SampleNdcPtsOnRaysOutputs { points: device.unwritten(shape)?, outside: device.unwritten(shape)? };
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Samples into existing views.
    pub fn forward_into(&self, targets: SampleNdcPtsOnRaysTargets<'_>) -> Result<()> {
        self.sampler()?.forward(("targets.points", targets.points), targets.outside)
    }

    /// Turns `upstream`, the gradient of the points, into those asked for.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: SampleNdcPtsOnRaysGrads<'_>) -> Result<()> {
        self.sampler()?.backward(upstream, [grads.origins, grads.directions])
    }
}

operator! {
    /// `[R, N]` points beyond the cube `[−1, 1]³`, folded into the shell between the cubes of half-width 1 and `b`.
    ///
    /// ```text
    /// q = o + (t_end + k / (N − k)) d        m = maxₐ |qₐ|        point = (q / m) (b + (1 − b) / m)
    /// ```
    ///
    /// Origins, directions and `t_end` get gradients, and a tie in `m` goes to the first axis. If `m < 1e-18`, the point is 0
    /// and passes no gradient.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (o, d, t) = (cpu.zeros([1])?, cpu.full(Vec3::X, [1])?, cpu.full(1.0, [1])?);
    /// let inputs = SampleBgPtsOnRaysInputs { origins: o.view(), directions: d.view(), t_end: t.view(), inner: 0.5, samples: 2 };
    /// assert_eq!(SampleBgPtsOnRays::new(inputs).forward()?.to_vec()?, [Vec3::X, 0.75 * Vec3::X]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct SampleBgPtsOnRays as "sample_bg_pts_on_rays";
    inputs SampleBgPtsOnRaysInputs {
        /// `[R]`. Gets a gradient.
        origins: View<'a, Vec3>,
        /// `[R]`. Gets a gradient.
        directions: View<'a, Vec3>,
        /// `[R]`: where each ray leaves the cube. Gets a gradient.
        t_end: View<'a, f32>,
        /// The half-width `b` of the cube that infinity is folded to: finite.
        inner: f32,
        /// The number of samples `N` on each ray: at least 1.
        samples: usize,
    }
    output points: Vec3;
    backward SampleBgPtsOnRaysGrads<'a>, from [points];
}

grads!(SampleBgPtsOnRaysGrads for SampleBgPtsOnRays { origins: Vec3, directions: Vec3, t_end: f32 });

impl<'a> SampleBgPtsOnRays<'a> {
    fn sampler(self) -> Result<Sampler<'a, kernels::Background>> {
        let SampleBgPtsOnRaysInputs { origins, directions, t_end, inner, samples } = self.inputs;
        let shape = points_shape(Self::OP, origins, samples)?;
        let mut call = Call::new(Self::OP, origins.device());
        let curve = kernels::Background {
            rays: read_rays(Self::OP, &mut call, origins, directions)?,
            t_end: call.read("t_end", t_end, &shape[..1])?,
            d_t_end: Sink::SKIP,
            inner: finite(Self::OP, "inner", inner)?,
            samples: samples as u32,
        };
        Ok(Sampler { call, curve, shape })
    }

    /// Samples into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Vec3>> {
        let shape = points_shape(Self::OP, self.inputs.origins, self.inputs.samples)?;
        self.inputs.origins.device().produce(shape, |points| self.forward_into(points))
    }

    /// Samples into an existing view.
    pub fn forward_into(&self, points: ViewMut<'_, Vec3>) -> Result<()> {
        self.sampler()?.forward(("points", Some(points)), None)
    }

    /// Turns `upstream`, the gradient of the points, into those asked for.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: SampleBgPtsOnRaysGrads<'_>) -> Result<()> {
        let mut sampler = self.sampler()?;
        sampler.curve.d_t_end = sampler.call.sink("grads.t_end", grads.t_end, &sampler.shape[..1])?;
        sampler.backward(upstream, [grads.origins, grads.directions])
    }
}
