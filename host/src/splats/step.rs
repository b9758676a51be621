//! A whole step of training in one call.

use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::optim::Rate;
use gradiance_kernels::splats::{Adam, Depth, Target};

use super::blending::{Blending, Unblending};
use super::harmonics::coefficients;
use super::plan::Plan;
use super::renderer::{Destinations, Renderer};
use super::scene::{CameraModel, Cameras, Shapes, viewmat_partials};
use super::ssim::{check_floats, photo_loss};
use super::training::Training;
use crate::call::{Call, axes, require_shape};
use crate::error::require;
use crate::{Float, Grad, Mat4, Result, Tensor, Vec2, Vec4, View};

const OP: &str = "training_step";

/// A photograph, and the camera that took it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Shot<'a> {
    /// `[H, W, C]`, with the channels of the coefficients.
    pub photo: View<'a, f32>,
    /// `[1]`: see [`RenderGaussiansInputs`](super::RenderGaussiansInputs).
    pub viewmat: View<'a, Mat4>,
    /// `[1]`: `(fx, fy, cx, cy)`.
    pub intrinsics: View<'a, Vec4>,
    /// `[1, C]`, or `None` for black.
    pub background: Option<View<'a, f32>>,
}

impl<'a> Shot<'a> {
    /// On black.
    pub fn new(photo: View<'a, f32>, viewmat: View<'a, Mat4>, intrinsics: View<'a, Vec4>) -> Self {
        Self { photo, viewmat, intrinsics, background: None }
    }

    /// The colour behind the Gaussians: `[1, C]`.
    #[must_use]
    pub fn background(self, background: impl Into<Option<View<'a, f32>>>) -> Self {
        Self { background: background.into(), ..self }
    }
}

/// Adam's learning rates. The defaults are those of Kerbl et al. at the first step, for a scene of radius 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rates {
    /// Default: 1.6e-4. Scale it by the scene's radius, and let it fall to a hundredth over the run.
    pub means: f32,
    /// Default: 1e-3.
    pub quats: f32,
    /// Default: 5e-3.
    pub scales: f32,
    /// Default: 5e-2.
    pub opacities: f32,
    /// Of the first coefficient. Default: 2.5e-3.
    pub colors: f32,
    /// Of the others. Default: 1.25e-4.
    pub harmonics: f32,
}

impl Default for Rates {
    fn default() -> Self {
        Self { means: 1.6e-4, quats: 1e-3, scales: 5e-3, opacities: 5e-2, colors: 2.5e-3, harmonics: 1.25e-4 }
    }
}

/// Which [statistic](super#statistics) a step gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Means2dGradient {
    /// None.
    #[default]
    None,
    /// The gradient of `means2d`.
    Signed,
    /// `means2d_abs`.
    Absolute,
}

/// The choices of [`Training::step`]. Start from the default, and set what differs.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepOptions {
    /// The highest degree of the harmonics that is used. Default: 3.
    pub degree: usize,
    /// The learning rates.
    pub rates: Rates,
    /// Adam's `β₁`. Default: 0.9.
    pub beta1: f32,
    /// Adam's `β₂`. Default: 0.999.
    pub beta2: f32,
    /// Adam's `ε`: at least 1e-18. Default: 1e-15.
    pub eps: f32,
    /// The share of SSIM in the loss. Default: 0.2.
    pub ssim_weight: f32,
    /// The weight of the mean opacity in the gradient; MCMC takes 0.01. Default: 0.
    pub opacity_penalty: f32,
    /// The weight of the mean scale in the gradient; MCMC takes 0.01. Default: 0.
    pub scale_penalty: f32,
    /// What to give for [`Statistics::add`](super::Statistics::add), and so for densifying. Default: nothing.
    pub means2d_gradient: Means2dGradient,
    /// Whether to give the view matrix's gradient, for refining poses. Default: no.
    pub viewmat_gradient: bool,
    /// See [`RenderGaussians::model`](super::RenderGaussians::model), which has the same default, as do those below.
    pub model: CameraModel,
    /// See [`RenderGaussians::near`](super::RenderGaussians::near).
    pub near: f32,
    /// See [`RenderGaussians::far`](super::RenderGaussians::far).
    pub far: f32,
    /// See [`RenderGaussians::blur`](super::RenderGaussians::blur).
    pub blur: f32,
    /// See [`RenderGaussians::antialias`](super::RenderGaussians::antialias).
    pub antialias: bool,
    /// See [`RenderGaussians::entries`](super::RenderGaussians::entries).
    pub entries: usize,
}

impl Default for StepOptions {
    fn default() -> Self {
        Self {
            degree: 3,
            rates: Rates::default(),
            beta1: 0.9,
            beta2: 0.999,
            eps: 1e-15,
            ssim_weight: 0.2,
            opacity_penalty: 0.0,
            scale_penalty: 0.0,
            means2d_gradient: Means2dGradient::None,
            viewmat_gradient: false,
            model: CameraModel::Pinhole,
            near: 0.01,
            far: 1e10,
            blur: 0.3,
            antialias: false,
            entries: 0,
        }
    }
}

/// What [`Training::step`] returns, all of it for the Gaussians as they were before the step.
#[derive(Debug)]
#[non_exhaustive]
pub struct StepOutputs {
    /// `[1]`, without the penalties.
    pub loss: Tensor<f32>,
    /// `[1, H, W, C]`.
    pub image: Tensor<f32>,
    /// `[1, N, 2]` if `d_means2d` is asked for, else `[1, 0, 2]`.
    pub radii: Tensor<i32>,
    /// `[1, N]` if [`StepOptions::means2d_gradient`] asks for it, else `[1, 0]`.
    pub d_means2d: Tensor<Vec2>,
    /// `[1]` if it is asked for, else `[0]`.
    pub d_viewmat: Tensor<Mat4>,
    /// `[1]`: the [tile entries](super#tile-entries) that it needed, up to 2³¹ − 1. Read it when you wait anyway, and
    /// keep [`StepOptions::entries`] above it.
    pub entries: Tensor<i32>,
}

impl StepOptions {
    fn check(&self) -> Result<()> {
        let Rates { means, quats, scales, opacities, colors, harmonics } = self.rates;
        let is_size = |value: &f32| (0.0..f32::INFINITY).contains(value);
        let are_rates = [means, quats, scales, opacities, colors, harmonics].iter().all(is_size);
        require(OP, "rates", self.rates, are_rates, "finite numbers, not negative")?;
        for (name, penalty) in [("opacity_penalty", self.opacity_penalty), ("scale_penalty", self.scale_penalty)] {
            require(OP, name, penalty, is_size(&penalty), "a finite number, not negative")?;
        }
        let weight = self.ssim_weight;
        require(OP, "ssim_weight", weight, (0.0..=1.0).contains(&weight), "a number from 0 to 1")?;
        for (name, beta) in [("beta1", self.beta1), ("beta2", self.beta2)] {
            require(OP, name, beta, (0.0..1.0).contains(&beta), "a number in [0, 1)")?;
        }
        require(OP, "eps", self.eps, self.eps >= 1e-18, "at least 1e-18")
    }

    fn cameras<'a>(&self, shot: Shot<'a>, [height, width]: [usize; 2]) -> Cameras<'a> {
        let Self { model, near, far, blur, antialias, .. } = *self;
        let Shot { viewmat: viewmats, intrinsics, .. } = shot;
        Cameras { viewmats, intrinsics, height, width, model, near, far, blur, antialias, min_radius: 0.0 }
    }
}

/// Makes Adam's targets for one step.
struct Optimiser<'o> {
    options: &'o StepOptions,
    step: u64,
}

impl Optimiser<'_> {
    fn step_size(&self, lr: f32) -> f32 {
        let StepOptions { beta1, beta2, .. } = *self.options;
        Rate { lr, beta1, beta2 }.at(self.step)
    }

    fn target<'a, T: Float>(
        &self,
        call: &mut Call<'a>,
        name: &'static str,
        [value, mean, square]: [&'a mut Tensor<T>; 3],
        shape: &[usize],
        lr: f32,
    ) -> Result<Target> {
        let StepOptions { beta1, beta2, .. } = *self.options;
        let adam = Adam {
            value: call.update_f32(name, value.view_mut(), shape)?.or_absent(),
            mean: call.update_f32("mean", mean.view_mut(), shape)?,
            square: call.update_f32("square", square.view_mut(), shape)?,
            step_size: self.step_size(lr),
            beta1,
            beta2,
            eps: self.options.eps,
        };
        Ok(Target { sink: Sink::SKIP, adam })
    }
}

impl Training {
    /// Renders one view, compares it with its photograph, and takes a step of Adam on every Gaussian, seen or not.
    ///
    /// The loss is `(1 − w) mean |image − photo| + w (1 − ssim)`, with [`Padding::Valid`](super::Padding::Valid). It gives
    /// the values of [`RenderGaussians`](super::RenderGaussians) with `raw`, [`Ssim`](super::Ssim) and
    /// [`AdamStep`](crate::optim::AdamStep), but no gradient of a Gaussian is ever stored. It does not wait for the device.
    ///
    /// # Errors
    /// Those of [the family](super#errors), and [`Error::Argument`](crate::Error::Argument) for Gaussians in 16 bits,
    /// which small steps would not move, or while the device is recording, since the step number would not advance.
    /// The Gaussians are then unchanged.
    pub fn step(&mut self, shot: Shot<'_>, options: &StepOptions) -> Result<StepOutputs> {
        let device = &self.gaussians.device().clone();
        require(OP, "self", format_args!("within a recorded step"), !device.is_recording(), "a call outside it")?;
        options.check()?;
        let [height, width, channels] = axes(OP, "photo", shot.photo.shape(), ["H", "W", "C"])?;
        check_floats(OP, shot.photo)?;
        require_shape(OP, "viewmat", shot.viewmat.shape(), shot.viewmat.shape()[..] == [1], "[1]")?;
        let cameras = options.cameras(shot, [height, width]);
        let pairs @ [_, count] = cameras.sizes(OP, self.gaussians.means.view())?;
        let mut coefficients = coefficients(OP, self.gaussians.coeffs.shape(), options.degree)?;
        let plan = Plan::new(OP, pairs, [height, width, channels], Depth::None, options.entries)?;

        let counted = if options.means2d_gradient == Means2dGradient::None { 0 } else { count };
        let mut outputs = StepOutputs {
            loss: device.unwritten([1])?,
            image: device.unwritten(plan.image())?,
            radii: device.unwritten([1, counted, 2])?,
            d_means2d: device.unwritten([1, counted])?,
            d_viewmat: device.unwritten([usize::from(options.viewmat_gradient)])?,
            entries: device.unwritten([1])?,
        };
        let mut d_image = device.unwritten(plan.image())?;
        let mut call = Call::new(OP, device);
        call.check("photo", &shot.photo.raw, &[height, width, coefficients.channels])?;

        let adam = Optimiser { options, step: self.steps.saturating_add(1) };
        let rates = options.rates;
        let Self { gaussians, mean, square, .. } = self;
        macro_rules! target {
            ($field:ident, $shape:expr, $lr:expr) => {{
                let tensors = [&mut gaussians.$field, &mut mean.$field, &mut square.$field];
                adam.target(&mut call, stringify!($field), tensors, &$shape, $lr)?
            }};
        }
        let means = target!(means, [count], rates.means);
        let quats = target!(quats, [count], rates.quats);
        let scales = target!(scales, [count], rates.scales);
        let opacities = target!(opacities, [count], rates.opacities);
        let coeffs = target!(coeffs, [count, coefficients.terms, channels], rates.harmonics);

        let value = |target: Target| target.adam.value.as_input();
        let shapes = Shapes {
            means: value(means),
            quats: value(quats),
            scales: value(scales),
            opacities: value(opacities),
            count,
            raw: true,
        };
        coefficients.values = value(coeffs);
        let scene = cameras.scene(&mut call, shapes)?;
        let background = call.read("background", shot.background, &[1, channels])?;
        let renderer = Renderer { plan, scene, coefficients, colors: None, background };

        let radii = call.write("radii", outputs.radii.view_mut(), &[1, counted, 2])?.or_absent();
        let statistic = Sink::set(call.write("d_means2d", outputs.d_means2d.view_mut(), &[1, counted])?);
        let statistic_if = |kind| if options.means2d_gradient == kind { statistic } else { Sink::SKIP };
        let d_viewmat = options.viewmat_gradient.then(|| Grad::set(&mut outputs.d_viewmat));
        let destinations = Destinations {
            means,
            quats,
            scales,
            opacities,
            coeffs,
            constant_step_size: adam.step_size(rates.colors),
            penalties: [options.opacity_penalty / count as f32, options.scale_penalty / (3 * count) as f32],
            colors: Sink::SKIP,
            background: call.scattered_into(Sink::SKIP)?,
            viewmat_partials: viewmat_partials(&mut call, &scene, d_viewmat)?,
            means2d: statistic_if(Means2dGradient::Signed),
            means2d_abs: statistic_if(Means2dGradient::Absolute),
        };
        let parts = plan.room(&mut call, None)?;
        let mut blending = Blending::new(&mut call, plan, parts)?;
        blending.needed = call.write("entries", outputs.entries.view_mut(), &[1])?;
        let unblending = Unblending::new(&mut call, plan)?;

        // The image has a call of its own, which ends its borrow before the loss reads it.
        let mut drawing = Call::new(OP, device);
        let image = drawing.write("image", outputs.image.view_mut(), &plan.image())?;
        // SAFETY: all buffers were checked against, or made for, the plan, by two calls that are both still open.
        unsafe { renderer.draw(&call, &blending, radii, [image, Output::ABSENT, Output::ABSENT])? };
        drawing.finish()?;
        let photo = shot.photo.broadcast(plan.image())?;
        photo_loss(OP, outputs.image.view(), photo, options.ssim_weight, outputs.loss.view_mut(), d_image.view_mut())?;
        let d_image = call.read("d_image", d_image.view(), &plan.image())?;
        // SAFETY: the same, with one view, and the parts are filled. A thread reads a value before it steps it.
        unsafe {
            renderer.undraw(&mut call, &parts, &unblending, [d_image, Input::ABSENT, Input::ABSENT], &destinations)?
        };
        call.finish()?;
        self.steps = adam.step;
        Ok(outputs)
    }
}
