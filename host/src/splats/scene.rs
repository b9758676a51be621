//! The Gaussians and the cameras, as projection and rendering take them.

use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::splats::{self as kernels, camera_groups};

use crate::call::{Call, axes};
use crate::error::{limit, require};
use crate::{Grad, Mat4, Result, Vec3, Vec4, View};

const MAX_PAIRS: usize = 1 << 30;
const MAX_VIEWS: usize = 1 << 20;
const MAX_SIDE: usize = 1 << 16;

/// How a point `(x, y, z)` in a camera's space lands on its image plane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CameraModel {
    /// At `(x, y) / z`.
    #[default]
    Pinhole,
    /// At `(x, y)`.
    Orthographic,
    /// The equidistant fisheye: in the direction of `(x, y)`, at the angle between the point and the axis.
    Fisheye,
}

choices!(CameraModel { Pinhole = "pinhole", Orthographic = "orthographic", Fisheye = "fisheye" });

/// `V N`, with all three within their limits.
pub(super) fn pair_count(op: &'static str, views: usize, count: usize) -> Result<usize> {
    limit(op, "the number of views", views as u128, MAX_VIEWS)?;
    limit(op, "the number of Gaussians", count as u128, MAX_PAIRS)?;
    limit(op, "the number of Gaussians in all views", views as u128 * count as u128, MAX_PAIRS)
}

pub(super) fn check_sides(op: &'static str, height: usize, width: usize) -> Result<()> {
    limit(op, "`height`", height as u128, MAX_SIDE)?;
    limit(op, "`width`", width as u128, MAX_SIDE).map(drop)
}

/// The cameras, and the options of projection.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cameras<'a> {
    pub viewmats: View<'a, Mat4>,
    pub intrinsics: View<'a, Vec4>,
    pub height: usize,
    pub width: usize,
    pub model: CameraModel,
    pub near: f32,
    pub far: f32,
    pub blur: f32,
    pub antialias: bool,
    pub min_radius: f32,
}

/// The buffers of `count` Gaussians.
pub(super) struct Shapes {
    pub means: Input<f32>,
    pub quats: Input<f32>,
    pub scales: Input<f32>,
    pub opacities: Input<f32>,
    pub count: usize,
    pub raw: bool,
}

impl Shapes {
    pub fn read<'a>(
        call: &mut Call<'a>,
        [means, scales]: [View<'a, Vec3>; 2],
        quats: View<'a, Vec4>,
        opacities: Option<View<'a, f32>>,
        raw: bool,
    ) -> Result<Self> {
        let [count] = axes(call.op(), "means", means.shape(), ["N"])?;
        Ok(Self {
            means: call.read("means", means, &[count])?,
            quats: call.read("quats", quats, &[count])?,
            scales: call.read("scales", scales, &[count])?,
            opacities: call.read("opacities", opacities, &[count])?,
            count,
            raw,
        })
    }
}

impl<'a> Cameras<'a> {
    /// Checks the options and the limits, and gives `[V, N]`.
    pub fn sizes(&self, op: &'static str, means: View<'_, Vec3>) -> Result<[usize; 2]> {
        let Self { near, far, blur, min_radius, .. } = *self;
        if self.model == CameraModel::Orthographic {
            require(op, "near", near, !near.is_nan(), "a number")?;
        } else {
            require(op, "near", near, near > 0.0, "a positive number")?;
        }
        require(op, "far", far, far >= near, format_args!("at least `near`, which is {near}"))?;
        require(op, "blur", blur, (0.0..f32::INFINITY).contains(&blur), "a finite number, not negative")?;
        require(op, "min_radius", min_radius, min_radius >= 0.0, "a number that is not negative")?;
        let [count] = axes(op, "means", means.shape(), ["N"])?;
        let [views] = axes(op, "viewmats", self.viewmats.shape(), ["V"])?;
        check_sides(op, self.height, self.width)?;
        pair_count(op, views, count).map(|_| [views, count])
    }

    /// [`Cameras::sizes`] must have passed.
    pub fn scene(&self, call: &mut Call<'a>, shapes: Shapes) -> Result<kernels::Scene> {
        let Self { near, far, blur, antialias, min_radius, .. } = *self;
        let Shapes { means, quats, scales, opacities, count, raw } = shapes;
        let views = self.viewmats.shape().count();
        Ok(kernels::Scene {
            means,
            quats,
            scales,
            opacities,
            viewmats: call.read("viewmats", self.viewmats, &[views])?,
            intrinsics: call.read("intrinsics", self.intrinsics, &[views])?,
            count,
            views,
            size: [self.width as f32, self.height as f32],
            near,
            far,
            blur,
            min_radius,
            model: match self.model {
                CameraModel::Pinhole => kernels::Model::Pinhole,
                CameraModel::Orthographic => kernels::Model::Orthographic,
                CameraModel::Fisheye => kernels::Model::Fisheye,
            },
            antialias,
            raw,
        })
    }
}

/// The partial sums of the view matrices' gradient, which are absent unless it is wanted.
pub(super) fn viewmat_partials<'a>(
    call: &mut Call<'a>,
    scene: &kernels::Scene,
    grad: Option<Grad<'a, Mat4>>,
) -> Result<Output<f32>> {
    let total = call.sink("grads.viewmats", grad, &[scene.views])?;
    let total = if scene.views == 0 { Sink::SKIP } else { total };
    call.partial_sums(camera_groups(scene.count, call.device().is_gpu()), total)
}
