use gradiance_kernels::volume::{self as kernels, Lattice, MAX_STEPS, Occupancy, PerRay, RenderBackward};

use super::Aabb;
use super::arguments::{self, NODES, finite3, grid_size, not_negative, ray_count, read_rays};
use crate::call::Call;
use crate::error::limit;
use crate::{Result, Vec3, View};

operator! {
    /// Renders a voxel radiance field along rays, in one kernel for each pass.
    ///
    /// It stores no list of samples, so their total number is unlimited, and it never waits for the device. It equals
    /// this composition:
    ///
    /// 1. [`SamplePtsOnRays`](super::SamplePtsOnRays), less the samples that are outside.
    /// 2. With `occupancy`, less those that [`MaskcacheLookup`](super::MaskcacheLookup) finds empty.
    /// 3. `alpha` is [`Raw2Alpha`](super::Raw2Alpha) of [`GridSample`](super::GridSample) of `density`. If `cull > 0`,
    ///    samples with `alpha ≤ cull` are dropped.
    /// 4. [`Alpha2Weight`](super::Alpha2Weight) gives weights `w` and the final transmittance `T`.
    /// 5. If `cull > 0`, samples with `w ≤ cull` are dropped. They have dimmed the ray, and keep the gradient from that.
    /// 6. `c` is the sigmoid of `GridSample` of `color`, and `t` the ray's parameter at the sample.
    /// 7. The outputs are `color = Σ w c + T background` and `depth = Σ w t`.
    ///
    /// DVGO's settings are a `thickness` of 0.5 and a `bias` of `ln(a / (1 − a))`, with `a = 1e-6` and a `cull` of 1e-7
    /// in its coarse stage, and `a = 1e-2` and 1e-4 in its fine one.
    ///
    /// # Gradients
    /// From all three outputs to `density` and `color`. A node that no contributing sample touches gets exactly 0, as
    /// [`AdamStep::skip_zero`](crate::optim::AdamStep::skip_zero) needs.
    ///
    /// `origins` and `directions` get their true derivatives too, as from
    /// [`SamplePtsOnRays::exact_gradients`](super::SamplePtsOnRays::exact_gradients), so camera poses can be refined. That
    /// reads the grids a second time, and costs nothing unless it is asked for.
    ///
    /// # Errors
    /// Those of [the family](super#errors), and [`Error::Limit`](crate::Error::Limit) if the box's diagonal is more than
    /// 2²⁰ times `spacing`. A ray from so far away that rounding stretches its way through the box is cut off after twice
    /// the diagonal.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (o, d) = (cpu.full(-3.0 * Vec3::X, [2])?, cpu.upload(&[Vec3::X, Vec3::Y], [2])?);
    /// let (solid, grey) = (cpu.full(100.0, [8; 3])?, cpu.zeros([8; 3])?);
    /// let (origins, directions, density, color) = (o.view(), d.view(), solid.view(), grey.view());
    /// let inputs = RenderRaysInputs { origins, directions, density, color, bounds: Aabb::cube(1.0), spacing: 0.1 };
    /// let op = RenderRays::new(inputs).background(Vec3::Z);
    /// let picture = op.forward()?;
    /// assert_eq!(picture.color.to_vec()?, [Vec3::splat(0.5), Vec3::Z]);
    /// assert_eq!(picture.depth.to_vec()?, [2.0, 0.0]);
    ///
    /// let (d_picture, mut d_color) = (cpu.full(Vec3::X, [2])?, cpu.zeros([8; 3])?);
    /// let upstream = RenderRaysUpstream::default().color(d_picture.view());
    /// op.backward(upstream, RenderRaysGrads::default().color(Grad::set(&mut d_color)))?;
    /// assert_eq!(d_color.to_vec()?.iter().sum::<Vec3>(), 0.25 * Vec3::X);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct RenderRays as "render_rays";
    inputs RenderRaysInputs {
        /// `[R]`. Gets a gradient.
        origins: View<'a, Vec3>,
        /// `[R]`. Gets a gradient.
        directions: View<'a, Vec3>,
        /// `[X, Y, Z]`: raw densities. Gets a gradient.
        density: View<'a, f32>,
        /// `[X, Y, Z]`: colours before the sigmoid. Gets a gradient.
        color: View<'a, Vec3>,
        /// The box that the grids span.
        bounds: Aabb,
        /// The distance between samples, in world units: positive. DVGO takes half a voxel.
        spacing: f32,
    }
    optional {
        /// `[X′, Y′, Z′]`: the space worth sampling, over the same box; see [`UpdateOccupancy`](super::UpdateOccupancy).
        occupancy: View<'a, u8>,
    }
    options {
        /// The least `t`: finite.
        near: f32 = 0.0,
        /// The greatest `t`: at least `near`.
        far: f32 = f32::INFINITY,
        /// See [`Raw2Alpha::bias`](super::Raw2Alpha::bias).
        bias: f32 = 0.0,
        /// See [`Raw2Alpha::thickness`](super::Raw2Alpha::thickness).
        thickness: f32 = 1.0,
        /// See [`Alpha2Weight::stop`](super::Alpha2Weight::stop).
        stop: f32 = 1e-3,
        /// The alpha, and the weight, up to which a sample is dropped: finite, and not negative. With 0 none is.
        cull: f32 = 0.0,
        /// The colour behind everything: finite.
        background: Vec3 = Vec3::ZERO,
    }
    outputs RenderRaysOutputs;
    backward RenderRaysGrads<'a>, upstream RenderRaysUpstream<'a>;
}

outputs!(RenderRaysOutputs, RenderRaysTargets for RenderRays {
    /// `[R]`.
    color: Vec3,
    /// `[R]`: the weighted sum of `t`, which is not divided by the sum of the weights.
    depth: f32,
    /// `[R]`: the share of the background that shows.
    final_transmittance: f32,
});
upstream!(RenderRaysUpstream for RenderRays { color: Vec3, depth: f32, final_transmittance: f32 });
grads!(RenderRaysGrads for RenderRays { origins: Vec3, directions: Vec3, density: f32, color: Vec3 });

impl<'a> RenderRays<'a> {
    /// The most steps of a ray, and the nodes of the grids and of the mask, all within their limits.
    fn sizes(&self) -> Result<(usize, [[u32; 3]; 2])> {
        let RenderRaysInputs { origins, density, bounds, spacing, .. } = self.inputs;
        bounds.checked(Self::OP)?;
        ray_count(Self::OP, origins)?;
        let steps = bounds.diagonal_steps(arguments::spacing(Self::OP, spacing)?);
        let steps =
            limit(Self::OP, "the number of steps of `spacing` along the box's diagonal", steps as u128, MAX_STEPS)?;
        let nodes = grid_size(Self::OP, "density", density.shape(), NODES, 3)?;
        let mask_nodes =
            self.occupancy.map_or(Ok(nodes), |mask| grid_size(Self::OP, "occupancy", mask.shape(), NODES, 1))?;
        Ok(((2 * steps).min(MAX_STEPS), [nodes, mask_nodes]))
    }

    fn start(self) -> Result<(Call<'a>, kernels::Scene)> {
        let RenderRaysInputs { origins, directions, density, color, bounds, spacing } = self.inputs;
        let clip = bounds.clip(Self::OP, self.near, self.far)?;
        let (max_steps, [nodes, mask_nodes]) = self.sizes()?;

        let shape = density.shape();
        let mut call = Call::new(Self::OP, origins.device());
        let mask_shape = self.occupancy.map_or(shape, |mask| mask.shape());
        let scene = kernels::Scene {
            max_steps: max_steps as u32,
            lattice: Lattice::new(nodes, clip.bounds),
            opacity: arguments::opacity(Self::OP, self.bias, self.thickness)?,
            stop: arguments::stop(Self::OP, self.stop)?,
            cull: not_negative(Self::OP, "cull", self.cull)?,
            background: finite3(Self::OP, "background", self.background)?,
            march: kernels::March { rays: read_rays(Self::OP, &mut call, origins, directions)?, clip, spacing },
            density: call.read("density", density, &shape)?,
            color: call.read("color", color, &shape)?,
            occupancy: Occupancy::spanning(
                call.read("occupancy", self.occupancy, &mask_shape)?,
                mask_nodes,
                clip.bounds,
            ),
        };
        Ok((call, scene))
    }

    /// Renders into new tensors.
    pub fn forward(&self) -> Result<RenderRaysOutputs> {
        self.sizes()?;
        let device = self.inputs.origins.device();
        let rays = [ray_count(Self::OP, self.inputs.origins)?];
        let mut outputs = RenderRaysOutputs {
            color: device.unwritten(rays)?,
            depth: device.unwritten(rays)?,
            final_transmittance: device.unwritten(rays)?,
        };
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Renders into existing views.
    pub fn forward_into(&self, targets: RenderRaysTargets<'_>) -> Result<()> {
        let (mut call, scene) = self.start()?;
        let rays = [scene.march.rays.count];
        let kernel = kernels::Render {
            scene,
            rgb: call.write("targets.color", targets.color, &rays)?,
            depth: call.write("targets.depth", targets.depth, &rays)?,
            final_transmittance: call.write("targets.final_transmittance", targets.final_transmittance, &rays)?,
        };
        // SAFETY: the grids have the shapes that the scene was made from, and the outputs an element for each ray.
        unsafe { call.launch(&PerRay(kernel))? };
        call.finish()
    }

    /// Turns the gradients of the outputs into those asked for. It marches again, and needs nothing from `forward`.
    pub fn backward(&self, upstream: RenderRaysUpstream<'_>, grads: RenderRaysGrads<'_>) -> Result<()> {
        let (mut call, scene) = self.start()?;
        let rays = [scene.march.rays.count];
        let shape = self.inputs.density.shape();
        let d_rgb = call.read("upstream.color", upstream.color, &rays)?;
        let d_depth = call.read("upstream.depth", upstream.depth, &rays)?;
        let d_final_transmittance = call.read("upstream.final_transmittance", upstream.final_transmittance, &rays)?;
        let targets = [
            call.scattered("grads.density", grads.density, &shape)?,
            call.scattered("grads.color", grads.color, &shape)?,
        ];
        let d_origins = call.sink("grads.origins", grads.origins, &rays)?;
        let d_directions = call.sink("grads.directions", grads.directions, &rays)?;
        macro_rules! scatter {
            ($to_rays:literal) => {
                call.scatter(targets, |[d_density, d_color], pass| {
                    PerRay(RenderBackward::<$to_rays> {
                        scene,
                        d_rgb,
                        d_depth,
                        d_final_transmittance,
                        d_density,
                        d_color,
                        d_origins: pass.sink(d_origins),
                        d_directions: pass.sink(d_directions),
                    })
                })?
            };
        }
        // SAFETY: as in the forward pass, and the gradients have the shapes of their inputs.
        unsafe {
            if d_origins.is_wanted() || d_directions.is_wanted() {
                scatter!(true);
            } else if targets.iter().any(|target| target.is_wanted()) {
                scatter!(false);
            }
        }
        call.finish()
    }
}
