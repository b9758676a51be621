//! Drawing Gaussians from one camera.

use gradiance::camera::Pinhole;
use gradiance::splats::{Gaussians, RenderGaussians, RenderGaussiansInputs};
use gradiance::{Mat4, Result, Tensor, Vec3, Vec4};

/// Gaussians, and how they are drawn.
#[derive(Clone, Copy, Debug)]
pub struct Painter<'a> {
    /// What is drawn.
    pub gaussians: &'a Gaussians,
    /// The highest degree of their harmonics that is used.
    pub degree: usize,
    /// Whether they were trained with antialiasing.
    pub antialias: bool,
    /// The least depth that is drawn.
    pub near: f32,
}

pub(super) fn intrinsics(pinhole: Pinhole) -> Vec4 {
    (pinhole.focal, pinhole.principal).into()
}

impl Painter<'_> {
    /// A picture `[1, height, width]`. `view` leads from the world to a camera with OpenCV's axes.
    pub fn draw(&self, view: Mat4, pinhole: Pinhole, background: Vec3) -> Result<Tensor<Vec3>> {
        let Gaussians { means, quats, scales, opacities, coeffs } = self.gaussians;
        let device = self.gaussians.device();
        let viewmats = device.full(view, [1])?;
        let intrinsics = device.full(intrinsics(pinhole), [1])?;
        let background = device.full(background, [1])?.into_scalars()?;
        let render = RenderGaussians::new(RenderGaussiansInputs {
            means: means.view(),
            quats: quats.view(),
            scales: scales.view(),
            opacities: opacities.view(),
            viewmats: viewmats.view(),
            intrinsics: intrinsics.view(),
            height: pinhole.height,
            width: pinhole.width,
        });
        let render = render.coeffs(coeffs.view()).degree(self.degree).raw(true).background(background.view());
        render.antialias(self.antialias).near(self.near).forward()?.image.into_elements()
    }
}
