use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::splats::{self as kernels, Coefficients};

use super::blending::{Blending, Colors, Unblending};
use super::harmonics::{coefficient_target, coefficients};
use super::plan::{Plan, State};
use super::renderer::{Destinations, Renderer};
use super::scene::{CameraModel, Cameras, Shapes, viewmat_partials};
use crate::call::Call;
use crate::error::require;
use crate::{Error, Mat4, Result, Vec2, Vec3, Vec4, View};

/// Which depth [`RenderGaussians`] gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depth {
    /// None.
    #[default]
    None,
    /// The centres' `z`, blended like a colour over a background of 0.
    Sum,
    /// That sum over `max(alpha, 1e-10)`.
    Expected,
}

choices!(Depth { None = "none", Sum = "sum", Expected = "expected" });

operator! {
    /// Renders 3D Gaussians from `V` cameras.
    ///
    /// It is [`ProjectGaussians`](super::ProjectGaussians), [`SphericalHarmonics`](super::SphericalHarmonics) and
    /// [`RasterizeGaussians`](super::RasterizeGaussians) in one, and faster than the three. Give it either `colors` or
    /// `coeffs`. From coefficients, a colour is `max(values + 0.5, 0)` in the direction from the eye, `mean + Rᵀ t`. With
    /// `antialias`, the opacity that is blended includes `ρ`.
    ///
    /// # Gradients
    /// From `image`, `alpha` and `depth` to the Gaussians, their colours, `background` and `viewmats`, with the order and
    /// the thresholds held. Those named `means2d` and `means2d_abs` are [statistics](super#statistics).
    ///
    /// # Errors
    /// Those of [the family](super#errors), and [`Error::Argument`] unless exactly one of `colors` and `coeffs` is given.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let (means, quats, scales) = (cpu.full(2.0 * Vec3::Z, [1])?, cpu.full(Vec4::X, [1])?, cpu.full(Vec3::ONE, [1])?);
    /// let (opacities, red) = (cpu.full(0.5, [1])?, cpu.upload(&[1.0, 0.0, 0.0], [1, 3])?);
    /// let (viewmats, intrinsics) = (cpu.full(Mat4::IDENTITY, [1])?, cpu.upload(&[[8.0, 8.0, 0.5, 0.5]], [1])?);
    /// let (means, quats, scales, opacities) = (means.view(), quats.view(), scales.view(), opacities.view());
    /// let (viewmats, intrinsics) = (viewmats.view(), intrinsics.view());
    /// let inputs = RenderGaussiansInputs { means, quats, scales, opacities, viewmats, intrinsics, height: 1, width: 1 };
    /// let picture = RenderGaussians::new(inputs).colors(red.view()).depth(Depth::Expected).forward()?;
    /// assert_eq!(picture.image.to_vec()?, [0.5, 0.0, 0.0]);
    /// assert_eq!(picture.depth.item()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct RenderGaussians as "render_gaussians";
    inputs RenderGaussiansInputs {
        /// `[N]`: the centres. Gets a gradient.
        means: View<'a, Vec3>,
        /// `[N]`: the rotations as **`(w, x, y, z)`**, unlike glam's, of any length but 0. Gets a gradient.
        quats: View<'a, Vec4>,
        /// `[N]`: the standard deviations along each Gaussian's own axes. Gets a gradient.
        scales: View<'a, Vec3>,
        /// `[N]`. Gets a gradient.
        opacities: View<'a, f32>,
        /// `[V]`: from the world to each camera, with OpenCV's axes. The last row is not read. Gets a gradient.
        viewmats: View<'a, Mat4>,
        /// `[V]`: `(fx, fy, cx, cy)` in pixels. A camera whose focal lengths are not positive sees nothing.
        intrinsics: View<'a, Vec4>,
        /// The rows of an image.
        height: usize,
        /// Its columns.
        width: usize,
    }
    optional {
        /// `[N, C]` or `[V, N, C]`. Gets a gradient.
        colors: View<'a, f32>,
        /// `[N, K, C]`: coefficients of spherical harmonics, with `K ≥ (degree + 1)²`. Gets a gradient.
        coeffs: View<'a, f32>,
        /// `[V, C]`; otherwise 0. Gets a gradient.
        background: View<'a, f32>,
        /// `[V, N]`: a probe, which is never read and gets a [statistic](super#statistics) as its gradient.
        means2d: View<'a, Vec2>,
        /// `[V, N]`: another.
        means2d_abs: View<'a, Vec2>,
    }
    references {
        /// What the forward pass kept for the same inputs. Without it the backward pass renders again.
        saved_state: &'a RenderGaussiansState,
    }
    options {
        /// The highest degree of `coeffs` that is used, from 0 to 4.
        degree: usize = 3,
        /// Whether `scales` holds logarithms and `opacities` logits, as in [`Gaussians`](super::Gaussians).
        raw: bool = false,
        /// Which depth to give.
        depth: Depth = Depth::None,
        /// How points land on the image plane.
        model: CameraModel = CameraModel::Pinhole,
        /// The least depth that is drawn: positive, unless the camera is orthographic.
        near: f32 = 0.01,
        /// The greatest depth that is drawn: at least `near`.
        far: f32 = 1e10,
        /// The variance that is added on the screen, in square pixels: finite, and not negative.
        blur: f32 = 0.3,
        /// Whether opacities are scaled by `ρ` to make up for the blur, as in Mip-Splatting.
        antialias: bool = false,
        /// Gaussians with no radius above this are culled: not negative.
        min_radius: f32 = 0.0,
        /// The room for [tile entries](super#tile-entries), or 0 for a default. It changes no result.
        entries: usize = 0,
    }
    outputs RenderGaussiansOutputs;
    saves state;
    backward RenderGaussiansGrads<'a>, upstream RenderGaussiansUpstream<'a>;
}

outputs!(RenderGaussiansOutputs, RenderGaussiansTargets for RenderGaussians {
    /// `[V, H, W, C]`.
    image: f32,
    /// `[V, H, W]`.
    alpha: f32,
    /// `[V, H, W]`, or `[V, 0, 0]` with [`Depth::None`].
    depth: f32,
    /// `[V, N, 2]`: the half sides of each bounding box in pixels, or 0 where a Gaussian is culled.
    radii: i32,
});
upstream!(RenderGaussiansUpstream for RenderGaussians { image: f32, alpha: f32, depth: f32 });
grads!(RenderGaussiansGrads for RenderGaussians {
    means: Vec3,
    quats: Vec4,
    scales: Vec3,
    opacities: f32,
    viewmats: Mat4,
    colors: f32,
    coeffs: f32,
    background: f32,
    means2d: Vec2,
    means2d_abs: Vec2,
});

/// What [`RenderGaussians::forward_saving`] keeps for the backward pass: the sorted lists, and where each pixel ended.
#[derive(Debug)]
pub struct RenderGaussiansState(State);

prepared!(RenderGaussiansState from RenderGaussians::OP);

impl RenderGaussiansState {
    /// The [tile entries](super#tile-entries) that the pass needed, up to 2³² − 1. It waits for the device.
    pub fn entries(&self) -> Result<usize> {
        self.0.entries()
    }
}

impl<'a> RenderGaussians<'a> {
    fn cameras(&self) -> Cameras<'a> {
        let RenderGaussiansInputs { viewmats, intrinsics, height, width, .. } = self.inputs;
        let Self { model, near, far, blur, antialias, min_radius, .. } = *self;
        Cameras { viewmats, intrinsics, height, width, model, near, far, blur, antialias, min_radius }
    }

    /// Also describes the coefficients, which are yet to be read.
    fn plan(&self) -> Result<(Plan, Coefficients)> {
        let RenderGaussiansInputs { means, height, width, .. } = self.inputs;
        let pairs @ [views, count] = self.cameras().sizes(Self::OP, means)?;
        let coefficients = match (self.colors, self.coeffs) {
            (None, Some(coeffs)) => coefficients(Self::OP, coeffs.shape(), self.degree)?,
            (Some(colors), None) => match colors.shape()[..] {
                [.., channels]
                    if colors.shape()[..] == [count, channels] || colors.shape()[..] == [views, count, channels] =>
                {
                    Coefficients { values: Input::ABSENT, terms: 0, channels, degree: 0 }
                }
                _ => {
                    let expected = format_args!("[{count}, C] or [{views}, {count}, C]");
                    return Err(Error::shape(Self::OP, "colors", &colors.shape(), expected));
                }
            },
            (colors, _) => {
                let found = if colors.is_some() { "given with `coeffs`" } else { "missing, and so is `coeffs`" };
                return Err(Error::argument(Self::OP, "colors", format_args!("{found}"), "exactly one of the two"));
            }
        };
        let depth = match self.depth {
            Depth::None => kernels::Depth::None,
            Depth::Sum => kernels::Depth::Sum,
            Depth::Expected => kernels::Depth::Expected,
        };
        Ok((Plan::new(Self::OP, pairs, [height, width, coefficients.channels], depth, self.entries)?, coefficients))
    }

    fn start(self) -> Result<(Call<'a>, Renderer)> {
        let RenderGaussiansInputs { means, quats, scales, opacities, .. } = self.inputs;
        let (plan @ Plan { views, count, channels, .. }, mut coefficients) = self.plan()?;
        let mut call = Call::new(Self::OP, means.device());
        for (name, probe) in [("means2d", self.means2d), ("means2d_abs", self.means2d_abs)] {
            probe.map_or(Ok(()), |probe| call.check(name, &probe.raw, &[views, count]))?;
        }
        let shapes = Shapes::read(&mut call, [means, scales], quats, Some(opacities), self.raw)?;
        let scene = self.cameras().scene(&mut call, shapes)?;
        coefficients.values = call.read("coeffs", self.coeffs, &[count, coefficients.terms, channels])?;
        let mut colors = None;
        if let Some(view) = self.colors {
            let rows = if view.shape().len() == 2 { count } else { plan.pairs() };
            colors = Some(Colors { values: call.read("colors", view, &view.shape())?, rows });
        }
        let background = call.read("background", self.background, &[views, channels])?;
        Ok((call, Renderer { plan, scene, coefficients, colors, background }))
    }

    fn draw(&self, targets: RenderGaussiansTargets<'_>, state: Option<&mut State>) -> Result<()> {
        let (mut call, renderer @ Renderer { plan, .. }) = self.start()?;
        let pictures = [
            call.write("targets.image", targets.image, &plan.image())?,
            call.write("targets.alpha", targets.alpha, &plan.pixels())?,
            call.write("targets.depth", targets.depth, &plan.depth_image())?.or_absent(),
        ];
        let radii = call.write("targets.radii", targets.radii, &[plan.views, plan.count, 2])?;
        let parts = plan.room(&mut call, state)?;
        let blending = Blending::new(&mut call, plan, parts)?;
        // SAFETY: all buffers were checked against, or made for, the plan.
        unsafe { renderer.draw(&call, &blending, radii, pictures)? };
        call.finish()
    }

    fn draw_new(&self, state: Option<&mut State>) -> Result<RenderGaussiansOutputs> {
        let (plan, _) = self.plan()?;
        let device = self.inputs.means.device();
        let mut outputs = RenderGaussiansOutputs {
            image: device.unwritten(plan.image())?,
            alpha: device.unwritten(plan.pixels())?,
            depth: device.unwritten(plan.depth_image())?,
            radii: device.unwritten([plan.views, plan.count, 2])?,
        };
        self.draw(outputs.targets(), state).map(|()| outputs)
    }

    /// Renders into new tensors.
    pub fn forward(&self) -> Result<RenderGaussiansOutputs> {
        self.draw_new(None)
    }

    /// Renders into existing views.
    pub fn forward_into(&self, targets: RenderGaussiansTargets<'_>) -> Result<()> {
        self.draw(targets, None)
    }

    /// Like [`forward`](Self::forward), at the same cost, and keeps what spares the backward pass from doing it again.
    pub fn forward_saving(&self) -> Result<(RenderGaussiansOutputs, RenderGaussiansState)> {
        let mut state = State::unwritten(self.inputs.means.device(), self.plan()?.0)?;
        Ok((self.draw_new(Some(&mut state))?, RenderGaussiansState(state)))
    }

    /// Turns the gradients of the outputs into those asked for.
    pub fn backward(&self, upstream: RenderGaussiansUpstream<'_>, grads: RenderGaussiansGrads<'_>) -> Result<()> {
        let (mut call, renderer @ Renderer { plan, .. }) = self.start()?;
        let Plan { views, count, channels, .. } = plan;
        let (name, is_wanted) = match self.colors {
            Some(_) => ("grads.coeffs", grads.coeffs.is_some()),
            None => ("grads.colors", grads.colors.is_some()),
        };
        require(Self::OP, name, format_args!("asked for"), !is_wanted, "none, since that input is not given")?;
        let shades = self.colors.or(self.coeffs).map(|view| view.shape().to_vec()).unwrap_or_default();
        let upstream = [
            call.read("upstream.image", upstream.image, &plan.image())?,
            call.read("upstream.alpha", upstream.alpha, &plan.pixels())?,
            call.read("upstream.depth", upstream.depth, &plan.depth_image())?.or_absent(),
        ];
        let destinations = Destinations {
            means: call.sink("grads.means", grads.means, &[count])?.into(),
            quats: call.sink("grads.quats", grads.quats, &[count])?.into(),
            scales: call.sink("grads.scales", grads.scales, &[count])?.into(),
            opacities: call.sink("grads.opacities", grads.opacities, &[count])?.into(),
            coeffs: coefficient_target(&mut call, grads.coeffs, &shades, views)?,
            constant_step_size: 0.0,
            penalties: [0.0; 2],
            colors: call.sink("grads.colors", grads.colors, &shades)?,
            background: call.scattered("grads.background", grads.background, &[views, channels])?,
            viewmat_partials: viewmat_partials(&mut call, &renderer.scene, grads.viewmats)?,
            means2d: call.sink("grads.means2d", grads.means2d, &[views, count])?,
            means2d_abs: call.sink("grads.means2d_abs", grads.means2d_abs, &[views, count])?,
        };
        let unblending = Unblending::new(&mut call, plan)?;
        let (parts, again) = Blending::unless_saved(&mut call, plan, self.saved_state.map(|saved| &saved.0))?;
        // SAFETY: all buffers were checked against, or made for, the plan, and a forward pass fills the parts.
        unsafe {
            again.map_or(Ok(()), |blending| renderer.draw(&call, &blending, Output::ABSENT, [Output::ABSENT; 3]))?;
            renderer.undraw(&mut call, &parts, &unblending, upstream, &destinations)?;
        }
        call.finish()
    }
}
