use gradiance_kernels::buffer::Sink;
use gradiance_kernels::splats::{EllipseGradients, Project, ProjectBackward, Scene};

use super::scene::{CameraModel, Cameras, Shapes, viewmat_partials};
use crate::call::Call;
use crate::{Mat4, Result, Vec2, Vec3, Vec4, View};

operator! {
    /// Projects 3D Gaussians to ellipses on the screen, in each of `V` views.
    ///
    /// With `[R t]` a view matrix, `Q` the rotation of the normalised quaternion, and `J` the Jacobian of the pixel
    /// position by `R mean + t`:
    ///
    /// ```text
    /// M = J R Q diag(scales)      Σ = M Mᵀ + blur I      ρ = √max(det(M Mᵀ) / det Σ, 0.005²)
    /// radii = ⌈e √diag Σ⌉         e = √(2 ln(255 opacity)), or 3.33 without opacities
    /// ```
    ///
    /// With `antialias`, that opacity includes `ρ`. A pinhole's `J` is taken no further out than 15% of the image past its
    /// edges. Zwicker et al., "EWA Splatting", 2002; Yu et al., "Mip-Splatting", 2024.
    ///
    /// A Gaussian is *culled* in a view if it is outside `near..=far`, its box misses the image, its opacity is below
    /// 1/255, no radius is above `min_radius`, `Σ` is singular, its quaternion is 0, or anything about it is not finite.
    /// All its outputs are then 0.
    ///
    /// # Gradients
    /// From all outputs but `radii`, to `means`, `quats`, `scales` and `viewmats`. A culled Gaussian adds exactly 0,
    /// whatever its upstream gradient.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let cpu = Device::cpu();
    /// let (means, quats, scales) = (cpu.full(2.0 * Vec3::Z, [1])?, cpu.full(Vec4::X, [1])?, cpu.full(Vec3::ONE, [1])?);
    /// let (viewmats, intrinsics) = (cpu.full(Mat4::IDENTITY, [1])?, cpu.upload(&[[8.0, 8.0, 16.0, 12.0]], [1])?);
    /// let (means, quats, scales) = (means.view(), quats.view(), scales.view());
    /// let (viewmats, intrinsics) = (viewmats.view(), intrinsics.view());
    /// let inputs = ProjectGaussiansInputs { means, quats, scales, viewmats, intrinsics, height: 24, width: 32 };
    /// let ellipses = ProjectGaussians::new(inputs).forward()?;
    /// assert_eq!(ellipses.means2d.item()?, Vec2::new(16.0, 12.0));
    /// assert_eq!(ellipses.radii.to_vec()?, [14, 14]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct ProjectGaussians as "project_gaussians";
    inputs ProjectGaussiansInputs {
        /// `[N]`: the centres. Gets a gradient.
        means: View<'a, Vec3>,
        /// `[N]`: the rotations as **`(w, x, y, z)`**, unlike glam's, of any length but 0. Gets a gradient.
        quats: View<'a, Vec4>,
        /// `[N]`: the standard deviations along each Gaussian's own axes. Gets a gradient.
        scales: View<'a, Vec3>,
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
        /// `[N]`: only to cull, and to tighten `radii`.
        opacities: View<'a, f32>,
    }
    options {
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
    }
    outputs ProjectGaussiansOutputs;
    backward ProjectGaussiansGrads<'a>, upstream ProjectGaussiansUpstream<'a>;
}

outputs!(ProjectGaussiansOutputs, ProjectGaussiansTargets for ProjectGaussians {
    /// `[V, N, 2]`: the half sides of a bounding box in pixels, `x` first, each at most 2³⁰.
    radii: i32,
    /// `[V, N]`: the centres in pixels. The first pixel's centre is `(½, ½)`.
    means2d: Vec2,
    /// `[V, N]`: the centres' `z` in the camera's space.
    depths: f32,
    /// `[V, N]`: `(a, b, c)`, where `Σ⁻¹ = [a b; b c]`.
    conics: Vec3,
    /// `[V, N]` with `antialias`: `ρ`. Otherwise it is `[V, 0]`.
    compensations: f32,
});
upstream!(ProjectGaussiansUpstream for ProjectGaussians { means2d: Vec2, depths: f32, conics: Vec3, compensations: f32 });
grads!(ProjectGaussiansGrads for ProjectGaussians { means: Vec3, quats: Vec4, scales: Vec3, viewmats: Mat4 });

impl<'a> ProjectGaussians<'a> {
    fn cameras(&self) -> Cameras<'a> {
        let ProjectGaussiansInputs { viewmats, intrinsics, height, width, .. } = self.inputs;
        let Self { model, near, far, blur, antialias, min_radius, .. } = *self;
        Cameras { viewmats, intrinsics, height, width, model, near, far, blur, antialias, min_radius }
    }

    /// The shape of most outputs, and that of `compensations`.
    fn shapes(&self) -> Result<[[usize; 2]; 2]> {
        let [views, count] = self.cameras().sizes(Self::OP, self.inputs.means)?;
        Ok([[views, count], [views, if self.antialias { count } else { 0 }]])
    }

    fn start(self) -> Result<(Call<'a>, Scene)> {
        let ProjectGaussiansInputs { means, quats, scales, .. } = self.inputs;
        let mut call = Call::new(Self::OP, means.device());
        let shapes = Shapes::read(&mut call, [means, scales], quats, self.opacities, false)?;
        self.cameras().scene(&mut call, shapes).map(|scene| (call, scene))
    }

    /// Projects into new tensors.
    pub fn forward(&self) -> Result<ProjectGaussiansOutputs> {
        let [pairs @ [views, count], compensated] = self.shapes()?;
        let device = self.inputs.means.device();
        let mut outputs = ProjectGaussiansOutputs {
            radii: device.unwritten([views, count, 2])?,
            means2d: device.unwritten(pairs)?,
            depths: device.unwritten(pairs)?,
            conics: device.unwritten(pairs)?,
            compensations: device.unwritten(compensated)?,
        };
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Projects into existing views.
    pub fn forward_into(&self, targets: ProjectGaussiansTargets<'_>) -> Result<()> {
        let [pairs @ [views, count], compensated] = self.shapes()?;
        let (mut call, scene) = self.start()?;
        let kernel = Project {
            scene,
            radii: call.write("targets.radii", targets.radii, &[views, count, 2])?,
            means2d: call.write("targets.means2d", targets.means2d, &pairs)?,
            depths: call.write("targets.depths", targets.depths, &pairs)?,
            conics: call.write("targets.conics", targets.conics, &pairs)?,
            compensations: call.write("targets.compensations", targets.compensations, &compensated)?.or_absent(),
        };
        // SAFETY: each output that is present has a row for each pair of the scene.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }

    /// Turns the gradients of the outputs into those asked for. It projects again, and needs nothing from `forward`.
    pub fn backward(&self, upstream: ProjectGaussiansUpstream<'_>, grads: ProjectGaussiansGrads<'_>) -> Result<()> {
        let [pairs @ [_, count], compensated] = self.shapes()?;
        let (mut call, scene) = self.start()?;
        let kernel = ProjectBackward {
            scene,
            upstream: EllipseGradients {
                means2d: call.read("upstream.means2d", upstream.means2d, &pairs)?,
                depths: call.read("upstream.depths", upstream.depths, &pairs)?,
                conics: call.read("upstream.conics", upstream.conics, &pairs)?,
                compensations: call.read("upstream.compensations", upstream.compensations, &compensated)?.or_absent(),
            },
            means: call.sink("grads.means", grads.means, &[count])?.into(),
            quats: call.sink("grads.quats", grads.quats, &[count])?.into(),
            scales: call.sink("grads.scales", grads.scales, &[count])?.into(),
            opacities: Sink::SKIP.into(),
            penalties: [0.0; 2],
            viewmat_partials: viewmat_partials(&mut call, &scene, grads.viewmats)?,
        };
        // SAFETY: each buffer that is present has the shape that the scene gives it.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}
