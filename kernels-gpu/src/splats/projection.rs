//! A Gaussian's ellipse in a view, and its adjoint: Zwicker et al., "EWA Splatting", 2002.

use core::f32::consts::LN_2;

use glam::{Mat3, Vec2, Vec3};

use super::lens::{Imaged, Model, Slopes};
use super::splat::MIN_ALPHA;
use crate::buffer::Input;
use crate::math::float;

const MIN_COMPENSATION: f32 = 0.005;

/// `count` Gaussians, and the cameras of `views`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scene {
    pub means: Input<f32>,
    pub quats: Input<f32>,
    pub scales: Input<f32>,
    /// May be absent.
    pub opacities: Input<f32>,
    /// Column-major.
    pub viewmats: Input<f32>,
    pub intrinsics: Input<f32>,
    pub count: usize,
    pub views: usize,
    pub size: [f32; 2],
    pub near: f32,
    pub far: f32,
    pub blur: f32,
    pub min_radius: f32,
    pub model: Model,
    pub antialias: bool,
    /// Scales are logarithms, and opacities logits.
    pub raw: bool,
}

/// A unit quaternion, and the inverse of the length that it had. A quaternion of 0 gives NaN.
#[derive(Clone, Copy)]
pub struct Rotation {
    w: f32,
    v: Vec3,
    inverse_length: f32,
}

impl Rotation {
    #[inline(always)]
    pub fn new([w, x, y, z]: [f32; 4]) -> Self {
        // Scaling first keeps the squares in range.
        let scale = float::recip(w.abs().max(x.abs()).max(y.abs().max(z.abs())));
        let w = w * scale;
        let v = Vec3::new(x, y, z) * scale;
        let inverse = float::rsqrt(w * w + v.dot(v));
        Self { w: w * inverse, v: v * inverse, inverse_length: scale * inverse }
    }

    #[inline(always)]
    pub fn apply(self, vector: Vec3) -> Vec3 {
        let turned = 2.0 * self.v.cross(vector);
        vector + self.w * turned + self.v.cross(turned)
    }

    #[inline(always)]
    pub fn undo(self, vector: Vec3) -> Vec3 {
        Self { w: -self.w, ..self }.apply(vector)
    }

    /// The gradient of the stored quaternion, from that of a small turn about the Gaussian's own axes.
    #[inline(always)]
    pub fn backward(self, torque: Vec3) -> [f32; 4] {
        let scale = 2.0 * self.inverse_length;
        let v = (self.w * torque + self.v.cross(torque)) * scale;
        if torque == Vec3::ZERO { [0.0; 4] } else { [-self.v.dot(torque) * scale, v.x, v.y, v.z] }
    }
}

#[derive(Clone, Copy)]
pub struct Gaussian {
    pub mean: Vec3,
    pub rotation: Rotation,
    pub scales: Vec3,
    pub opacity: f32,
}

#[derive(Clone, Copy, Default)]
pub struct GaussianGradient {
    pub mean: Vec3,
    pub torque: Vec3,
    pub scales: Vec3,
    pub opacity: f32,
}

#[derive(Clone, Copy)]
pub struct Camera {
    pub rotation: Mat3,
    pub translation: Vec3,
    focal: Vec2,
    centre: Vec2,
    slopes: Slopes,
}

/// The gradient of the columns of `[R t]`.
pub type CameraGradient = [Vec3; 4];

/// What projection gives, or its gradient.
#[derive(Clone, Copy, Default)]
pub struct Ellipse {
    pub mean: Vec2,
    pub depth: f32,
    pub conic: Vec3,
    pub compensation: f32,
}

/// An ellipse, and the steps on the way to it.
pub struct Projection {
    pub ellipse: Ellipse,
    position: Vec3,
    imaged: Imaged,
    /// The rows of `J R Q`.
    local: [Vec3; 2],
    /// The diagonal of `Σ`.
    variance: Vec2,
    inverse_det: f32,
    /// What the blur adds to the determinant.
    added_det: f32,
}

impl Gaussian {
    /// From the stored numbers, with scales as logarithms and the opacity as a logit if `raw`.
    #[inline(always)]
    pub fn new(mean: [f32; 3], quat: [f32; 4], scales: [f32; 3], opacity: f32, raw: bool) -> Self {
        let scales = Vec3::from(scales);
        Self {
            mean: mean.into(),
            rotation: Rotation::new(quat),
            scales: if raw { scales.map(float::exp) } else { scales },
            opacity: if raw { float::sigmoid(opacity) } else { opacity },
        }
    }
}

impl Scene {
    /// # Safety
    /// `index` must be below `count`.
    #[inline(always)]
    pub unsafe fn gaussian(&self, index: usize) -> Gaussian {
        // SAFETY: the caller's contract.
        unsafe {
            let opacity = if self.opacities.is_present() { self.opacities.read(index) } else { 1.0 };
            let mean = self.means.read_array(3 * index);
            let quat = self.quats.read_wide(4 * index);
            let scales = self.scales.read_array(3 * index);
            let mut gaussian = Gaussian::new(mean, quat, scales, opacity, self.raw);
            // An infinite logarithm or logit would pass for a finite value.
            gaussian.opacity += 0.0 * opacity + 0.0 * scales[0] + 0.0 * scales[1] + 0.0 * scales[2];
            gaussian
        }
    }

    /// # Safety
    /// `view` must be below `views`.
    #[inline(always)]
    pub unsafe fn camera(&self, view: usize) -> Camera {
        // SAFETY: the caller's contract.
        let ([fx, fy, cx, cy], columns) = unsafe {
            let column = |index: usize| Vec3::from_slice(&self.viewmats.read_wide::<4>(16 * view + 4 * index));
            (self.intrinsics.read_wide(4 * view), [column(0), column(1), column(2), column(3)])
        };
        let focal = Vec2::new(fx, fy);
        let centre = Vec2::new(cx, cy);
        let slope = |share: f32| (share * Vec2::from(self.size) - centre) * focal.map(float::recip);
        let rotation = Mat3::from_cols(columns[0], columns[1], columns[2]);
        Camera { rotation, translation: columns[3], focal, centre, slopes: [slope(-0.15), slope(1.15)] }
    }

    #[inline(always)]
    pub fn project(&self, gaussian: &Gaussian, camera: &Camera) -> Projection {
        let position = camera.rotation * gaussian.mean + camera.translation;
        let imaged = self.model.image(position, camera.slopes);
        let to_local = |row: Vec3, focal: f32| gaussian.rotation.undo(camera.rotation.transpose() * (row * focal));
        let local = [to_local(imaged.rows[0], camera.focal.x), to_local(imaged.rows[1], camera.focal.y)];
        let top = local[0] * gaussian.scales;
        let bottom = local[1] * gaussian.scales;
        let sharp = Vec2::new(top.dot(top), bottom.dot(bottom));
        // Unlike the usual difference of products, this keeps its digits for needles.
        let sharp_det = top.cross(bottom).length_squared();
        let added_det = self.blur * (sharp.x + sharp.y + self.blur);
        let inverse_det = float::recip(sharp_det + added_det);
        let variance = sharp + self.blur;
        let ellipse = Ellipse {
            mean: imaged.point * camera.focal + camera.centre,
            depth: position.z,
            conic: Vec3::new(variance.y, -top.dot(bottom), variance.x) * inverse_det,
            compensation: if self.antialias { float::sqrt(sharp_det * inverse_det).max(MIN_COMPENSATION) } else { 1.0 },
        };
        Projection { ellipse, position, imaged, local, variance, inverse_det, added_det }
    }

    /// The half sides of the bounding box, unless the Gaussian is culled.
    #[inline(always)]
    pub fn radii(&self, gaussian: &Gaussian, camera: &Camera, projection: &Projection) -> Option<[i32; 2]> {
        let Ellipse { mean, depth, conic, compensation } = projection.ellipse;
        let opacity = gaussian.opacity * compensation;
        let extent = if self.opacities.is_present() {
            float::sqrt(2.0 * LN_2 * float::log2(255.0 * opacity).max(0.0))
        } else {
            3.33
        };
        let radii =
            projection.variance.map(|variance| float::ceil(extent * float::sqrt(variance)).min((1 << 30) as f32));
        let is_finite = (0.0 * conic + 0.0 * mean.extend(depth)).element_sum() + 0.0 * opacity == 0.0;
        let is_seen = is_finite
            & (projection.inverse_det > 0.0)
            & (camera.focal.min_element() > 0.0)
            & (depth >= self.near)
            & (depth <= self.far)
            & (opacity >= MIN_ALPHA)
            & (radii.max_element() > self.min_radius)
            & (mean + radii).cmpgt(Vec2::ZERO).all()
            & (mean - radii).cmplt(self.size.into()).all();
        is_seen.then_some([radii.x as i32, radii.y as i32])
    }

    /// Adds this view's share to the Gaussian's gradient, and returns the camera's.
    #[inline(always)]
    pub fn project_backward(
        &self,
        gaussian: &Gaussian,
        camera: &Camera,
        projection: &Projection,
        d: &Ellipse,
        sums: &mut GaussianGradient,
    ) -> CameraGradient {
        let Projection { ellipse, position, imaged, local, inverse_det, added_det, .. } = *projection;
        let top = local[0] * gaussian.scales;
        let bottom = local[1] * gaussian.scales;
        let normal = top.cross(bottom);

        let is_compensated = self.antialias & (ellipse.compensation > MIN_COMPENSATION);
        let d_ratio = if is_compensated { 0.5 * d.compensation * float::recip(ellipse.compensation) } else { 0.0 };
        let through_conic = -d.conic.dot(ellipse.conic);
        let d_sharp_det = through_conic + d_ratio * added_det * inverse_det;
        let d_trace = self.blur * (through_conic - d_ratio * ellipse.compensation * ellipse.compensation);
        let d_normal = normal * (2.0 * d_sharp_det * inverse_det);
        let d_top = (2.0 * (d.conic.z + d_trace) * top - d.conic.y * bottom) * inverse_det + bottom.cross(d_normal);
        let d_bottom = (2.0 * (d.conic.x + d_trace) * bottom - d.conic.y * top) * inverse_det + d_normal.cross(top);

        let d_local = [d_top * gaussian.scales, d_bottom * gaussian.scales];
        sums.scales += d_top * local[0] + d_bottom * local[1];
        sums.torque += d_local[0].cross(local[0]) + d_local[1].cross(local[1]);
        let d_world = [
            gaussian.rotation.apply(d_local[0]) * camera.focal.x,
            gaussian.rotation.apply(d_local[1]) * camera.focal.y,
        ];
        let d_imaged =
            Imaged { point: d.mean * camera.focal, rows: [camera.rotation * d_world[0], camera.rotation * d_world[1]] };
        let mut d_position = self.model.image_backward(position, camera.slopes, &imaged, &d_imaged);
        d_position.z += d.depth;
        sums.mean += camera.rotation.transpose() * d_position;

        let column = |axis: usize| {
            imaged.rows[0] * d_world[0][axis] + imaged.rows[1] * d_world[1][axis] + d_position * gaussian.mean[axis]
        };
        [column(0), column(1), column(2), d_position]
    }
}

impl Camera {
    /// From the eye to a point.
    #[inline(always)]
    pub fn direction_to(&self, point: Vec3) -> Vec3 {
        point + self.rotation.transpose() * self.translation
    }

    /// Adds the camera's share of the gradient of [`Camera::direction_to`].
    #[inline(always)]
    pub fn direction_backward(&self, d_direction: Vec3, sums: &mut CameraGradient) {
        for axis in 0..3 {
            sums[axis] += self.translation * d_direction[axis];
        }
        sums[3] += self.rotation * d_direction;
    }
}
