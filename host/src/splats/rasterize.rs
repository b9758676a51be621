use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::splats::{Depth, PackSplats, UnpackSplats};

use super::blending::{Blending, Colors, Pictures, Unblending};
use super::plan::{Plan, State};
use crate::call::{Call, axes};
use crate::{Result, Vec2, Vec3, View};

operator! {
    /// Blends 2D Gaussians into an image with any number of channels, for each of `V` views.
    ///
    /// A Gaussian is drawn if its mean, conic, depth and opacity are finite and its conic is positive definite. Each pixel
    /// takes them by increasing depth, the lower row first among equals. With `(dx, dy)` from its centre to the mean, and
    /// from `T = 1`:
    ///
    /// ```text
    /// α = min(opacity exp(−(a dx² + c dy²) / 2 − b dx dy), 0.99)
    /// if α < 1/255: skip it         if T (1 − α) ≤ 1e-4: stop, without this one
    /// image += T α color            T ← T (1 − α)
    /// ```
    ///
    /// At the end `image += T background` and `alpha = 1 − T`. Tiles never show: no Gaussian is cut off at a box, and none
    /// is lost in a crowd. A colour counts only where it is blended, even if it is NaN. The result is the same on every
    /// run. Kerbl et al., "3D Gaussian Splatting for Real-Time Radiance Field Rendering", 2023.
    ///
    /// # Gradients
    /// From both outputs to all inputs but `depths`, with the order and the thresholds held. Where `α` is clamped, only the
    /// colour gets one. The gradient named `means2d_abs` is a [statistic](super#statistics).
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let (means2d, conics) = (cpu.full(Vec2::splat(0.5), [1, 1])?, cpu.full(Vec3::new(50.0, 0.0, 50.0), [1, 1])?);
    /// let (half, colors) = (cpu.full(0.5, [1, 1])?, cpu.full(8.0, [1, 1, 1])?);
    /// let (means2d, conics, depths, colors) = (means2d.view(), conics.view(), half.view(), colors.view());
    /// let inputs = RasterizeGaussiansInputs { means2d, conics, depths, opacities: depths, colors, height: 1, width: 2 };
    /// let (picture, state) = RasterizeGaussians::new(inputs).forward_saving()?;
    /// assert_eq!(picture.image.to_vec()?, [4.0, 0.0]);
    ///
    /// let (d_image, mut d_opacities) = (cpu.full(1.0, [1, 1, 2, 1])?, cpu.zeros([1, 1])?);
    /// let upstream = RasterizeGaussiansUpstream::default().image(d_image.view());
    /// let wanted = RasterizeGaussiansGrads::default().opacities(Grad::set(&mut d_opacities));
    /// RasterizeGaussians::new(inputs).saved_state(&state).backward(upstream, wanted)?;
    /// assert_eq!(d_opacities.item()?, 8.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct RasterizeGaussians as "rasterize_gaussians";
    inputs RasterizeGaussiansInputs {
        /// `[V, N]`: the centres in pixels. Gets a gradient.
        means2d: View<'a, Vec2>,
        /// `[V, N]`: `(a, b, c)`. Gets a gradient.
        conics: View<'a, Vec3>,
        /// `[V, N]`: they only set the order, and may be negative.
        depths: View<'a, f32>,
        /// `[V, N]`. Gets a gradient.
        opacities: View<'a, f32>,
        /// `[V, N, C]`. Gets a gradient.
        colors: View<'a, f32>,
        /// The rows of an image.
        height: usize,
        /// Its columns.
        width: usize,
    }
    optional {
        /// `[V, C]`; otherwise 0. Gets a gradient.
        background: View<'a, f32>,
        /// `[V, N]`: a probe, which is never read and gets a [statistic](super#statistics) as its gradient.
        means2d_abs: View<'a, Vec2>,
    }
    references {
        /// What the forward pass kept for the same inputs. Without it the backward pass sorts and blends again.
        saved_state: &'a RasterizeGaussiansState,
    }
    options {
        /// The room for [tile entries](super#tile-entries), or 0 for a default. It changes no result.
        entries: usize = 0,
    }
    outputs RasterizeGaussiansOutputs;
    saves state;
    backward RasterizeGaussiansGrads<'a>, upstream RasterizeGaussiansUpstream<'a>;
}

outputs!(RasterizeGaussiansOutputs, RasterizeGaussiansTargets for RasterizeGaussians {
    /// `[V, H, W, C]`.
    image: f32,
    /// `[V, H, W]`.
    alpha: f32,
});
upstream!(RasterizeGaussiansUpstream for RasterizeGaussians { image: f32, alpha: f32 });
grads!(RasterizeGaussiansGrads for RasterizeGaussians {
    means2d: Vec2,
    conics: Vec3,
    opacities: f32,
    colors: f32,
    background: f32,
    means2d_abs: Vec2,
});

/// What [`RasterizeGaussians::forward_saving`] keeps for the backward pass: the sorted lists, and where each pixel ended.
#[derive(Debug)]
pub struct RasterizeGaussiansState(State);

prepared!(RasterizeGaussiansState from RasterizeGaussians::OP);

impl RasterizeGaussiansState {
    /// The [tile entries](super#tile-entries) that the pass needed, up to 2³² − 1. It waits for the device.
    pub fn entries(&self) -> Result<usize> {
        self.0.entries()
    }
}

/// The inputs' buffers.
struct Ellipses {
    means2d: Input<f32>,
    conics: Input<f32>,
    depths: Input<f32>,
    opacities: Input<f32>,
    colors: Colors,
    background: Input<f32>,
}

impl Ellipses {
    /// # Safety
    /// All buffers must come from `call`, and be of one plan's sizes.
    unsafe fn draw(&self, call: &Call<'_>, blending: &Blending, pictures: Pictures<Output<f32>>) -> Result<()> {
        let Self { means2d, conics, depths, opacities, colors, background } = *self;
        let intake = blending.intake;
        let count = Divisor::new(intake.grid.count as usize);
        let pack = PackSplats { means2d, conics, depths, opacities, count, intake };
        // SAFETY: the caller's contract.
        unsafe { blending.draw(call, || call.launch(&pack), Some(colors), background, pictures) }
    }
}

impl<'a> RasterizeGaussians<'a> {
    fn plan(&self) -> Result<Plan> {
        let RasterizeGaussiansInputs { means2d, colors, height, width, .. } = self.inputs;
        let pairs = axes(Self::OP, "means2d", means2d.shape(), ["V", "N"])?;
        let [_, _, channels] = axes(Self::OP, "colors", colors.shape(), ["V", "N", "C"])?;
        Plan::new(Self::OP, pairs, [height, width, channels], Depth::None, self.entries)
    }

    fn start(self, plan: &Plan) -> Result<(Call<'a>, Ellipses)> {
        let RasterizeGaussiansInputs { means2d, conics, depths, opacities, colors, .. } = self.inputs;
        let Plan { views, count, channels, .. } = *plan;
        let mut call = Call::new(Self::OP, means2d.device());
        self.means2d_abs.map_or(Ok(()), |probe| call.check("means2d_abs", &probe.raw, &[views, count]))?;
        let ellipses = Ellipses {
            means2d: call.read("means2d", means2d, &[views, count])?,
            conics: call.read("conics", conics, &[views, count])?,
            depths: call.read("depths", depths, &[views, count])?,
            opacities: call.read("opacities", opacities, &[views, count])?,
            colors: Colors { values: call.read("colors", colors, &[views, count, channels])?, rows: plan.pairs() },
            background: call.read("background", self.background, &[views, channels])?,
        };
        Ok((call, ellipses))
    }

    fn draw(&self, targets: RasterizeGaussiansTargets<'_>, state: Option<&mut State>) -> Result<()> {
        let plan = self.plan()?;
        let (mut call, ellipses) = self.start(&plan)?;
        let image = call.write("targets.image", targets.image, &plan.image())?;
        let alpha = call.write("targets.alpha", targets.alpha, &plan.pixels())?;
        let parts = plan.room(&mut call, state)?;
        let blending = Blending::new(&mut call, plan, parts)?;
        // SAFETY: all buffers were checked against, or made for, the plan.
        unsafe { ellipses.draw(&call, &blending, [image, alpha, Output::ABSENT])? };
        call.finish()
    }

    fn draw_new(&self, state: Option<&mut State>) -> Result<RasterizeGaussiansOutputs> {
        let plan = self.plan()?;
        let device = self.inputs.means2d.device();
        let mut outputs = RasterizeGaussiansOutputs {
            image: device.unwritten(plan.image())?,
            alpha: device.unwritten(plan.pixels())?,
        };
        self.draw(outputs.targets(), state).map(|()| outputs)
    }

    /// Blends into new tensors.
    pub fn forward(&self) -> Result<RasterizeGaussiansOutputs> {
        self.draw_new(None)
    }

    /// Blends into existing views.
    pub fn forward_into(&self, targets: RasterizeGaussiansTargets<'_>) -> Result<()> {
        self.draw(targets, None)
    }

    /// Like [`forward`](Self::forward), at the same cost, and keeps what spares the backward pass from doing it again.
    pub fn forward_saving(&self) -> Result<(RasterizeGaussiansOutputs, RasterizeGaussiansState)> {
        let mut state = State::unwritten(self.inputs.means2d.device(), self.plan()?)?;
        Ok((self.draw_new(Some(&mut state))?, RasterizeGaussiansState(state)))
    }

    /// Turns the gradients of the outputs into those asked for.
    pub fn backward(&self, upstream: RasterizeGaussiansUpstream<'_>, grads: RasterizeGaussiansGrads<'_>) -> Result<()> {
        let plan @ Plan { views, count, channels, .. } = self.plan()?;
        let (mut call, ellipses) = self.start(&plan)?;
        let d_image = call.read("upstream.image", upstream.image, &plan.image())?;
        let d_alpha = call.read("upstream.alpha", upstream.alpha, &plan.pixels())?;
        let unblending = Unblending::new(&mut call, plan)?;
        let unpack = UnpackSplats {
            rows: unblending.rows,
            pairs: plan.pairs(),
            opacities: ellipses.opacities,
            d_means2d: call.sink("grads.means2d", grads.means2d, &[views, count])?,
            d_means2d_abs: call.sink("grads.means2d_abs", grads.means2d_abs, &[views, count])?,
            d_conics: call.sink("grads.conics", grads.conics, &[views, count])?,
            d_opacities: call.sink("grads.opacities", grads.opacities, &[views, count])?,
        };
        let d_colors = call.sink("grads.colors", grads.colors, &[views, count, channels])?;
        let d_background = call.scattered("grads.background", grads.background, &[views, channels])?;
        let (parts, again) = Blending::unless_saved(&mut call, plan, self.saved_state.map(|saved| &saved.0))?;
        let canvas = plan.canvas(&parts, ellipses.background);
        // SAFETY: all buffers were checked against, or made for, the plan, and a forward pass fills the canvas.
        unsafe {
            again.map_or(Ok(()), |blending| ellipses.draw(&call, &blending, [Output::ABSENT; 3]))?;
            let d_pictures = [d_image, d_alpha, Input::ABSENT];
            unblending.sum(&mut call, canvas, d_pictures, d_background, unpack.d_means2d_abs.is_wanted())?;
            call.launch(&unpack)?;
            unblending.unpack_colors(&call, plan.pairs(), d_colors)?;
        }
        call.finish()
    }
}
